"""Parquet files from any source, and their columns as NumPy arrays."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.formats.arrow.arrow_tables import ArrowFile, using_pyarrow
from framefeed.datasets.formats.lerobot.info import understanding
from framefeed.errors import SourceNotFoundError
from framefeed.sources import BufferSource, as_source

_BUFFER_BYTES = 1 << 20  # for each column
_FETCHED_WHOLE_BYTES = 16 << 20  # a request for each column of each row group would cost more


@contextmanager
def open_parquet(location: str) -> Iterator[Any]:
    """A `ParquetFile` that reads a little at a time."""
    with (
        using_pyarrow(location) as arrow,
        understanding(location),
        closing(as_source(location)) as source,
    ):
        if source.is_remote and source.size <= _FETCHED_WHOLE_BYTES:
            file: Any = ArrowFile(BufferSource(source.read(0, source.size)))
        elif source.is_remote:
            file = io.BufferedReader(ArrowFile(source), _BUFFER_BYTES)
        else:
            file = ArrowFile(source)
        try:
            yield arrow.parquet.ParquetFile(file, pre_buffer=False, buffer_size=_BUFFER_BYTES)
        finally:
            arrow.default_memory_pool().release_unused()


def as_numbers(column: Any) -> NDArray[Any] | None:
    """A column of numbers, or of lists of them that have one shape; None for any other."""
    import pyarrow.types as kinds

    values = column.combine_chunks() if hasattr(column, "chunks") else column
    values, shape = getattr(values, "storage", values), [len(values)]
    lists = kinds.is_list, kinds.is_large_list, kinds.is_fixed_size_list
    while any(is_list(values.type) for is_list in lists):
        if values.null_count:
            return None
        if kinds.is_fixed_size_list(values.type):
            lengths = {values.type.list_size}
        else:
            ends = _as_array(values.offsets)
            lengths = set((ends[1:] - ends[:-1]).tolist())
        if len(lengths) != 1:
            return None
        shape.append(lengths.pop())
        values = values.flatten()
    is_whole = kinds.is_integer(values.type) or kinds.is_boolean(values.type)
    if not (kinds.is_floating(values.type) or (is_whole and not values.null_count)):
        return None
    return _as_array(values).reshape(shape)


def _as_array(values: Any) -> NDArray[Any]:
    """`to_numpy` imports pandas, which costs each worker a second and tens of megabytes."""
    if values.null_count or not len(values):  # floats, whose gaps become NaN
        return np.array(values.to_pylist(), np.float64)
    data, part = values.buffers()[1], slice(values.offset, values.offset + len(values))
    name = str(values.type)
    if name == "bool":
        return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")[part].view(bool)
    dtype = name if "int" in name else f"float{values.type.bit_width}"
    return np.frombuffer(data, dtype, part.stop)[part]


def numbered_files(location_of: Callable[[int, int], str]) -> Iterator[str]:
    """The files of each chunk and number from 0 up, for servers that list no folders."""
    chunk = number = 0
    last = None
    while (location := location_of(chunk, number)) != last:
        if _exists(last := location):
            yield location
            number += 1
        elif number:
            chunk, number = chunk + 1, 0


def _exists(location: str) -> bool:
    try:
        with closing(as_source(location)) as source:
            return source.size >= 0
    except SourceNotFoundError:
        return False
