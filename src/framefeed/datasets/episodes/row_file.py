"""A table whose rows can be read without reading the others, which Parquet's cannot.

    "FFROWS", the version (2 bytes), and the offset and length of the description (8 bytes each)
    a record for each row: its numbers, and the offset and length of each of its other cells
    the other cells, as bytes or as JSON
    the description, in JSON: {"columns": [[name, kind, shape], ...], "notes": ...}

A kind is "<f4", "<i8", "|b1", "bytes" or "json". All numbers are little-endian.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import lru_cache
from typing import IO, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.errors import DatasetError
from framefeed.sources import Source

ROW_FILE_VERSION = 1
_MAGIC = b"FFROWS"
_HEADER = struct.Struct("<6sHQQ")
_NUMBERS = {"f": "<f4", "i": "<i8", "u": "<i8", "b": "|b1"}  # as LeRobot's items have them
_CELLS = ("bytes", "json")

TableColumns: TypeAlias = dict[str, NDArray[Any]]
"""Arrays with a row on their first axis. What is not a number of a fixed shape is an object."""


class StoredColumn(NamedTuple):
    name: str
    kind: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, name: str, values: NDArray[Any]) -> StoredColumn:
        if values.dtype.kind in _NUMBERS:
            return cls(name, _NUMBERS[values.dtype.kind], values.shape[1:])
        return cls(name, "bytes" if isinstance(values[0], bytes) else "json", ())


def objects(values: Sequence[Any]) -> NDArray[Any]:
    """A column of any values, even lists."""
    return np.fromiter(values, object, len(values))


@lru_cache(maxsize=64)
def _record_type(columns: tuple[StoredColumn, ...]) -> np.dtype[Any]:
    return np.dtype(
        [
            (name, "<i8", (2,)) if kind in _CELLS else (name, _NUMBERS[kind[1]], shape)
            for name, kind, shape in columns
        ]
    )


def write_rows(
    file: IO[bytes], count: int, parts: Iterable[Mapping[str, NDArray[Any]]], notes: Any = None
) -> None:
    """Write `count` rows, which come in parts that are alike. `notes` are stored after them."""
    columns: tuple[StoredColumn, ...] = ()
    at = end = _HEADER.size
    for part in parts:
        if not columns:
            columns = tuple(StoredColumn.of(name, values) for name, values in part.items())
            end += count * _record_type(columns).itemsize
        records = np.empty(len(part[columns[0].name]), _record_type(columns))
        file.seek(end)
        for name, kind, _ in columns:
            if kind not in _CELLS:
                records[name] = part[name]
                continue
            cells = part[name] if kind == "bytes" else map(_json, part[name])
            sizes = np.array([file.write(cell) for cell in cells])
            records[name] = np.stack([end + sizes.cumsum() - sizes, sizes], axis=1)
            end += int(sizes.sum())
        file.seek(at)
        at += file.write(records.tobytes())
    file.seek(end)
    length = file.write(_json({"columns": columns, "notes": notes}))
    file.seek(0)
    file.write(_HEADER.pack(_MAGIC, ROW_FILE_VERSION, end, length))


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=str).encode()


class RowFile:
    """Reads what `write_rows` has written. It keeps no file open, and no row in memory."""

    def __init__(self, source: Source) -> None:
        self._source = source
        try:
            with closing(source.copy()) as file:
                magic, version, offset, length = _HEADER.unpack(file.read(0, _HEADER.size))
                if (magic, version) != (_MAGIC, ROW_FILE_VERSION):
                    raise ValueError(f"this release reads only format version {ROW_FILE_VERSION}")
                description = json.loads(file.read(offset, length))
            columns = description["columns"]
            self._columns = tuple(StoredColumn(a, b, tuple(c)) for a, b, c in columns)
            self._record = _record_type(self._columns)
            self.notes = description["notes"]
        except (ValueError, LookupError, TypeError, struct.error) as error:
            raise self._damaged(error) from error

    @property
    def names(self) -> list[str]:
        return [column.name for column in self._columns]

    def read(self, start: int, stop: int) -> TableColumns:
        """The rows from `start` up to `stop`."""
        size = self._record.itemsize
        with closing(self._source.copy()) as file:
            data = file.read(_HEADER.size + start * size, (stop - start) * size)
            try:
                records = np.frombuffer(data, self._record, stop - start)
                return {
                    name: _cells(file, records[name], kind)
                    if kind in _CELLS
                    else records[name].copy()
                    for name, kind, _ in self._columns
                }
            except ValueError as error:
                raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> DatasetError:
        return DatasetError(
            f"{self._source.name}: not a table that can be read: {error}. If it is part of a pack, "
            "upgrade framefeed or pack the dataset again; otherwise delete it."
        )


def _cells(file: Source, places: NDArray[np.int64], kind: str) -> NDArray[Any]:
    first, last = int(places[:, 0].min()), int(places.sum(axis=1).max())
    data = file.read(first, last - first)
    cells = [data[offset - first : offset - first + size] for offset, size in places.tolist()]
    return objects(cells if kind == "bytes" else list(map(json.loads, cells)))
