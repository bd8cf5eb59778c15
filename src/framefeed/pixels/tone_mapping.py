"""From HLG and PQ to BT.709 SDR, as tables for the kernel.

The steps are those of ITU-R BT.2408's display-light mapping:

1. The signal becomes display light (BT.2100), in units of the reference white of 203 cd/m2. HLG is
   shown at 1000 cd/m2, with the system gamma applied to each channel, as FFmpeg's zscale does.
2. The primaries become BT.709's, and colours outside them are clipped.
3. Highlights are compressed by the curve of BT.2446's method C: a straight line, then a logarithm.
   Its constants leave the light below the knee as it is, put the reference white at 95 to 96% of
   the signal, and the peak at 100%. It follows the largest channel, which keeps the hue.
4. The light is encoded for a BT.1886 display.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Transfer characteristics and primaries, as ITU-T H.273 numbers them.
PQ, HLG = 16, 18
_BT709, _BT2020 = 1, 9
_CHROMATICITIES = {  # of red, green and blue
    _BT709: ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06)),
    5: ((0.64, 0.33), (0.29, 0.60), (0.15, 0.06)),
    **dict.fromkeys([6, 7], ((0.63, 0.34), (0.31, 0.595), (0.155, 0.07))),
    _BT2020: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),
    **dict.fromkeys([11, 12], ((0.68, 0.32), (0.265, 0.69), (0.15, 0.06))),
}
_D65 = (0.3127, 0.3290)
_WHITE_NITS = 203
_PEAK_NITS = {PQ: 10_000, HLG: 1000}
_KNEE = 0.85  # of the reference white's light
_GAMMA = 2.4

# The sizes of the kernel's tables; see Tone in kernel.h.
_SIGNAL_STEPS, _STEPS_PER_OCTAVE, _OCTAVES = 4096, 512, range(-24, 7)

Floats = NDArray[np.float64]


class HdrColours(NamedTuple):
    """How an HDR picture's colours are coded."""

    transfer: int  # PQ or HLG
    primaries: int


@cache
def tone_tables(hdr: HdrColours) -> NDArray[np.float32]:
    """The members of the kernel's Tone, one after another."""
    signal = np.linspace(0, 1, _SIGNAL_STEPS)
    nits = _PEAK_NITS[hdr.transfer] * (_pq_light if hdr.transfer == PQ else _hlg_light)(signal)
    centres = 1 + (np.arange(_STEPS_PER_OCTAVE) + 0.5) / _STEPS_PER_OCTAVE
    light = np.outer(np.exp2(_OCTAVES), centres).ravel()
    encoded = light ** (1 / _GAMMA)
    gain = _compressed(light, _PEAK_NITS[hdr.transfer] / _WHITE_NITS) ** (1 / _GAMMA) / encoded
    encoded[0] = 0
    own = _CHROMATICITIES.get(hdr.primaries, _CHROMATICITIES[_BT2020])
    gamut = np.linalg.solve(_to_xyz(_CHROMATICITIES[_BT709]), _to_xyz(own)).round(6)
    return np.concatenate([gamut.ravel(), nits / _WHITE_NITS, encoded, gain], dtype=np.float32)


def _pq_light(signal: Floats) -> Floats:
    root = signal ** (32 / 2523)
    return (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)


def _hlg_light(signal: Floats) -> Floats:
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2


def _compressed(light: Floats, peak: float) -> Floats:
    scale = 1.0
    for _ in range(30):  # settles where the curve reaches 1 at the peak
        scale = (1 - _KNEE) / np.log1p((peak - _KNEE) / scale)
    shoulder = _KNEE + scale * np.log1p(np.maximum(light - _KNEE, 0) / scale)
    return np.where(light < _KNEE, light, np.minimum(shoulder, 1))


def _to_xyz(primaries: tuple[tuple[float, float], ...]) -> Floats:
    *colours, white = ([x / y, 1, (1 - x - y) / y] for x, y in (*primaries, _D65))
    columns = np.transpose(colours)
    return np.asarray(columns * np.linalg.solve(columns, white), np.float64)
