"""Colour matrices: from the planes of a picture to the channels of a result."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Matrix coefficients as ITU-T H.273 numbers them, which FFmpeg follows.
_YCGCO = 8
_BT601 = (0.299, 0.114)
_RED_AND_BLUE_SHARE = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
    10: (0.2627, 0.0593),
}

BT709, UNSPECIFIED_MATRIX, BT2020 = 1, 2, 9
FULL_RANGE = 2  # as FFmpeg numbers colour ranges

Row = tuple[float, float, float, float]


@lru_cache(maxsize=256)
def colour_rows(
    model: str, depth: int, matrix: int, full_range: bool, color: str
) -> tuple[Row, ...]:
    """For each output channel, three plane weights and an offset that give values in [0, 1].

    The weights apply to samples scaled to [-0.5, 0.5). `model` is "yuv", "gbr" or "gray".
    """
    steps = 1 << depth
    if full_range or model == "gbr":
        luma_gain = chroma_gain = steps / (steps - 1)
        black = 0.0
    else:
        luma_gain, chroma_gain, black = 256 / 219, 256 / 224, 16 / 256
    luma_offset = luma_gain * (0.5 - black)

    mix = _mix(model, matrix, color)
    if model == "gbr":
        weights, offsets = mix * luma_gain, mix.sum(axis=1) * luma_offset
    else:
        weights, offsets = mix * (luma_gain, chroma_gain, chroma_gain), mix[:, 0] * luma_offset
    return tuple(map(tuple, np.column_stack([weights, offsets]).tolist()))


def _mix(model: str, matrix: int, color: str) -> NDArray[np.float64]:
    rgb: list[list[float]]
    if model == "gbr":
        red, blue = _RED_AND_BLUE_SHARE.get(matrix, _BT601)
        gray = [1 - red - blue, blue, red]
        rgb = [[0.0, 0, 1], [1, 0, 0], [0, 1, 0]]
    else:
        gray = [1.0, 0, 0]
        rgb = [gray] * 3 if model == "gray" else _yuv_to_rgb(matrix)
    return np.array({"gray": [gray], "rgb": rgb, "bgr": rgb[::-1]}[color], dtype=np.float64)


def _yuv_to_rgb(matrix: int) -> list[list[float]]:
    if matrix == _YCGCO:
        return [[1, -1, 1], [1, 1, 0], [1, -1, -1]]
    red, blue = _RED_AND_BLUE_SHARE.get(matrix, _BT601)
    green = 1 - red - blue
    to_red, to_blue = 2 * (1 - red), 2 * (1 - blue)
    return [[1, 0, to_red], [1, -to_blue * blue / green, -to_red * red / green], [1, to_blue, 0]]
