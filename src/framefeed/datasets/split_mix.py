"""Random numbers that no release of NumPy can change under a saved state. They are SplitMix64."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

_MASK = (1 << 64) - 1
_GOLDEN = 0x9E3779B97F4A7C15
_ROUNDS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_PIECE = 1 << 16


def hash_numbers(*numbers: int) -> int:
    """64 random bits that depend only on `numbers`."""
    state = 0
    for number in numbers:
        state = (state + _GOLDEN + number) & _MASK
        for shift, factor in _ROUNDS:
            state = (state ^ state >> shift) * factor & _MASK
    return state


def hash_each(numbers: NDArray[np.uint64], seed: int) -> NDArray[np.uint64]:
    """64 random bits for each number, no two of them equal. `seed` comes from `hash_numbers`."""
    keys = numbers * np.uint64(_GOLDEN) + np.uint64(seed)
    for shift, factor in _ROUNDS:
        keys = (keys ^ keys >> np.uint64(shift)) * np.uint64(factor)
    return keys


def pieces(length: int) -> Iterator[slice]:
    """Cuts a long array up, so that arithmetic on it stays in the CPU's cache."""
    return (slice(start, min(start + _PIECE, length)) for start in range(0, length, _PIECE))


def numbers_in(piece: slice) -> NDArray[np.uint64]:
    return np.arange(piece.start, piece.stop, dtype=np.uint64)
