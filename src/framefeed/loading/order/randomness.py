"""Random numbers that no release of NumPy can change under a saved state. They are SplitMix64."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

_MASK = (1 << 64) - 1
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))


def hash_numbers(*numbers: int) -> int:
    """64 random bits that depend only on `numbers`."""
    state = 0
    for number in numbers:
        state = (state + _GOLDEN + number) & _MASK
        for shift, factor in _ROUNDS:
            state = (state ^ state >> shift) * factor & _MASK
    return state


@lru_cache(maxsize=2)
def permutation(length: int, *seeds: int) -> NDArray[np.intp]:
    """The numbers below `length`, shuffled by sorting their hashes."""
    keys = np.arange(length, dtype=np.uint64) * np.uint64(_GOLDEN) + np.uint64(hash_numbers(*seeds))
    for shift, factor in _ROUNDS:  # a bijection, so there are no ties
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys.argsort()
