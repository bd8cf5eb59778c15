"""What the values in a depth camera's pictures mean."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_LARGEST_CODE = 4095
_MILLIMETRES = {"m": 1000.0, "mm": 1.0}
DEPTH_UNITS = tuple(_MILLIMETRES)


class DepthCoding(NamedTuple):
    """A video holds codes of 12 bits for depths from `least` to `most` metres; an image, depths."""

    is_coded: bool
    least: float = 0.01
    most: float = 10.0
    shift: float = 3.5
    is_logarithmic: bool = True
    stored_unit: str | None = None
    """That of an image, if the dataset states it. Otherwise its values are left as they are."""
    unit: str = "mm"

    def depths(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        """The depths, in `unit`, of a picture's values."""
        if self.is_coded:
            return _depth_of_each_code(self).take(stored, mode="clip")
        values = stored.astype(np.float32)
        if self.stored_unit not in (None, self.unit):
            values *= _MILLIMETRES[self.stored_unit or self.unit]
            values /= _MILLIMETRES[self.unit]
        return values


@lru_cache(maxsize=16)
def _depth_of_each_code(coding: DepthCoding) -> NDArray[np.float32]:
    least, most, shift = coding.least, coding.most, coding.shift
    share = np.arange(_LARGEST_CODE + 1) / _LARGEST_CODE
    if coding.is_logarithmic:
        metres = (least + shift) * ((most + shift) / (least + shift)) ** share - shift
    else:
        metres = least + (most - least) * share
    metres = metres.clip(least, most)
    return np.asarray(metres if coding.unit == "m" else np.rint(metres * 1000), np.float32)
