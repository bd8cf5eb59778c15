"""Binary masks as COCO's run-length text: alternating runs, column by column, zeros first."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.errors import OptionError

_MAX_GROUPS = 12  # of five bits; more would overflow


def runs_of_image(image: NDArray[Any]) -> NDArray[np.int64]:
    pixels = image.ravel(order="F") != 0
    changes = np.flatnonzero(np.diff(pixels, prepend=False))
    return np.diff(changes, prepend=0, append=pixels.size)


def runs_to_text(runs: NDArray[np.int64]) -> str:
    numbers = runs.copy()
    numbers[3:] -= runs[1:-2]
    text = bytearray()
    for number in numbers.tolist():
        while not -16 <= number < 16:
            text.append(48 + 32 + (number & 31))
            number >>= 5
        text.append(48 + (number & 31))
    return text.decode()


def runs_of_text(text: str, pixels: int) -> NDArray[np.int64]:
    """The runs of a mask with this many pixels. Raises OptionError if the text is not that."""
    groups = np.frombuffer(text.encode(errors="surrogatepass"), np.uint8).astype(np.int64) - 48
    if not groups.size or groups.min() < 0 or groups.max() > 63 or groups[-1] & 32:
        raise OptionError("the mask's counts are not run-length text")
    lasts = np.flatnonzero(groups < 32)
    lengths = np.diff(lasts, prepend=-1)
    if lengths.max() > _MAX_GROUPS:
        raise OptionError("the mask's counts hold an absurd number")
    firsts = lasts + 1 - lengths
    shifts = 5 * (np.arange(groups.size) - firsts.repeat(lengths))
    runs: NDArray[np.int64] = np.add.reduceat((groups & 31) << shifts, firsts)
    runs -= (groups[lasts] >> 4) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    if runs.min() < 0 or sum(runs.tolist()) != pixels:
        raise OptionError(f"the mask's runs do not add up to its {pixels:,} pixels")
    return runs
