"""Many strings in little memory."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import accumulate


class Texts(Sequence[str]):
    """A list of strings in two buffers: quick to pickle, and never copied by a forked reader."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._data = bytearray()
        self._bounds = array("q", [0])
        for text in texts:
            self.append(text)

    def append(self, text: str) -> None:
        self._data += text.encode("utf-8", "surrogatepass")
        self._bounds.append(len(self._data))

    def extend(self, texts: Sequence[str]) -> None:
        """Many times as fast as `append` for each."""
        joined = "".join(texts)
        sized = texts if joined.isascii() else [t.encode("utf-8", "surrogatepass") for t in texts]
        self._bounds.fromlist([*accumulate(map(len, sized), initial=self._bounds.pop())])
        self._data += joined.encode("utf-8", "surrogatepass")

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, position: int) -> str:  # type: ignore[override]
        """The string at a position from 0 up."""
        start, stop = self._bounds[position], self._bounds[position + 1]
        return self._data[start:stop].decode("utf-8", "surrogatepass")
