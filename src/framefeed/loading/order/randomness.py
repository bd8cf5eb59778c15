"""The shuffle of an epoch, which no release of NumPy can change under a saved state."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.split_mix import hash_each, hash_numbers, numbers_in, pieces

__all__ = ["hash_numbers", "permutation"]


@lru_cache(maxsize=2)
def permutation(length: int, *seeds: int) -> NDArray[np.intp]:
    """The numbers below `length`, shuffled by sorting their hashes."""
    keys, seed = np.empty(length, np.uint64), hash_numbers(*seeds)
    for piece in pieces(length):
        keys[piece] = hash_each(numbers_in(piece), seed)
    return keys.argsort()
