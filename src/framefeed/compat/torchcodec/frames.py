"""Pictures with their times, which are seconds on the container's clock."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(repr=False)
class Frame:
    """One picture. It unpacks: `data, pts_seconds, duration_seconds = frame`."""

    data: Tensor
    pts_seconds: float
    duration_seconds: float

    def __iter__(self) -> Iterator[Any]:
        return iter((self.data, self.pts_seconds, self.duration_seconds))

    def __repr__(self) -> str:
        return _summary(self)


@dataclass(repr=False)
class FrameBatch:
    """Several pictures, with float64 times. Indexing and iterating give `FrameBatch`es."""

    data: Tensor
    pts_seconds: Tensor
    duration_seconds: Tensor

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, key: Any) -> FrameBatch:
        return FrameBatch(self.data[key], self.pts_seconds[key], self.duration_seconds[key])

    def __iter__(self) -> Iterator[FrameBatch]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return _summary(self)


def _summary(result: Frame | FrameBatch) -> str:
    return (
        f"{type(result).__name__}(data of shape {tuple(result.data.shape)}, "
        f"pts_seconds={result.pts_seconds}, duration_seconds={result.duration_seconds})"
    )
