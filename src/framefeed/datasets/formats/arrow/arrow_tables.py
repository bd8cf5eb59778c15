"""Parquet files, Arrow tables, pandas frames and Hugging Face datasets, through pyarrow.

Rows stay in their table, and a dataset keeps only their numbers. Bytes are read when asked for.
"""

from __future__ import annotations

import io
import json
import os
import sys
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import cached_property, lru_cache
from itertools import accumulate
from typing import Any

from framefeed.datasets.formats.rows.chunks import CHUNK_ROWS, Chunk, Row
from framefeed.errors import DatasetError, FramefeedError
from framefeed.sources import Source, as_source, locations, redact
from framefeed.sources.guarded_stream import SourceFile

_TABLES = {
    "pyarrow": ("Table", "RecordBatch"),
    "pandas": ("DataFrame",),
    "datasets": ("Dataset", "DatasetDict", "IterableDataset", "IterableDatasetDict"),
}


def is_table(source: object) -> bool:
    """Whoever holds a table has imported its library, so none is imported here."""
    return any(_is_a(source, module, *names) for module, names in _TABLES.items())


def _is_a(source: object, module: str, *names: str) -> bool:
    return isinstance(source, tuple(getattr(sys.modules.get(module), name, ()) for name in names))


def is_parquet(location: str) -> bool:
    if locations.is_list_name(locations.base_name(location)):
        return False
    with closing(as_source(location)) as source:
        return source.read(0, 4) == b"PAR1"


@contextmanager
def using_pyarrow(name: str) -> Iterator[Any]:
    """The module, whose errors become ours."""
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        message = f"{name}: reading it needs pyarrow. Run: pip install 'framefeed[arrow]'"
        raise DatasetError(message) from None
    try:
        yield pyarrow
    except FramefeedError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        message = f"{name}: cannot be read as a table: {error}. Repair it, or drop that column."
        raise DatasetError(redact(message)) from None


def read_table_in_memory(table: Any, name: str) -> Iterator[Chunk]:
    if _is_a(table, "datasets", *_TABLES["datasets"][1:]):
        raise DatasetError(
            f"{name}: a {type(table).__name__} has no rows to index. Pass one split that is not "
            "streamed, such as dataset['train']."
        )
    with using_pyarrow(name) as arrow:
        if _is_a(table, "pandas", "DataFrame"):  # an index with a name is a column like any other
            table = table.apply(_paths_as_text) if len(table) else table
            table = arrow.Table.from_pandas(table, preserve_index=any(table.index.names))
        if _is_a(table, "datasets", "Dataset"):  # this format leaves a Video column undecoded
            yield from _TableRows(table.with_format("arrow"), table.features.arrow_schema, name)
        else:
            yield from _TableRows(table, table.schema, name)


def _paths_as_text(column: Any) -> Any:
    """Arrow has no type for `pathlib.Path`."""
    is_paths = isinstance(column.iloc[0], os.PathLike)
    return column.map(str, na_action="ignore") if is_paths else column


def read_parquet(location: str) -> Iterator[Chunk]:
    locations.consulted(location)
    with using_pyarrow(location):
        yield from _ParquetRows(locations.absolute(location))


class TableCell(Source):
    """The bytes in one cell of a table, which are fetched on first use."""

    def __init__(self, rows: _TableRows, column: str, number: int, path: str | None) -> None:
        self._rows, self._column, self._number = rows, column, number
        self.name = path or f"{rows.stem}/{number}"
        self.identity = rows.token, column, number

    @cached_property
    def _data(self) -> Any:
        return self._rows.bytes_at(self._column, self._number)

    @property
    def version(self) -> str:
        return self._rows.token

    @property
    def size(self) -> int:
        return len(self._data)

    def read(self, offset: int, length: int) -> bytes:
        return bytes(self._data[offset : offset + length])

    def close(self) -> None:
        vars(self).pop("_data", None)

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle holds the one video, or the file's name, but never a whole table."""
        return self._rows.pickled(self, self._column, self._number)


class _TableRows:
    """The rows of anything whose slices are Arrow tables."""

    def __init__(self, table: Any, schema: Any, name: str) -> None:
        self._table, self._name = table, name
        self.stem, self.token = "table", uuid.uuid4().hex
        self._names: list[str] = schema.names
        if twice := [each for each in self._names if self._names.count(each) > 1]:
            raise DatasetError(f"{name}: two columns are named {twice[0]!r}. Rename one.")
        self._binary = [field.name for field in schema if _holds_bytes(field.type)]
        about = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
        self._classes = {
            column: list(map(str, feature["names"]))
            for column, feature in about.get("info", {}).get("features", {}).items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }

    def __iter__(self) -> Iterator[Chunk]:
        for start in range(0, len(self._table), CHUNK_ROWS):
            numbers = range(start, min(start + CHUNK_ROWS, len(self._table)))
            columns, prefix = self._columns(numbers), f"{self._name}, row"
            yield Chunk(columns, [*map(str, numbers)], self.row, prefix, numbers, self._classes)

    def row(self, text: str) -> Row:
        columns = self._columns(range(int(text), int(text) + 1))
        return {name: cells[0] for name, cells in columns.items()}

    def _columns(self, numbers: range) -> dict[str, list[Any]]:
        part = self._table[numbers.start : numbers.stop]
        return {name: self._cells(name, part[name], numbers) for name in self._names}

    def _cells(self, name: str, column: Any, numbers: range) -> list[Any]:
        if name in self._binary:
            return [
                TableCell(self, name, number, path) if has_bytes else path
                for number, (has_bytes, path) in zip(numbers, self._outline(column), strict=True)
            ]
        cells: list[Any] = column.to_pylist()
        if names := self._classes.get(name):  # -1 stands for no label
            return [names[each] if each in range(len(names)) else None for each in cells]
        if str(column.type).startswith("duration"):
            return [each.total_seconds() if isinstance(each, timedelta) else each for each in cells]
        if "struct<bytes" in str(column.type):  # a list of Hugging Face's Video or Image
            return [each and [_path_or_bytes(item) for item in each] for each in cells]
        return cells

    def _outline(self, column: Any) -> Iterator[tuple[bool, str | None]]:
        """For each cell, whether it has bytes, and its path."""
        data, paths = _parts(column)
        return zip(data.is_valid().to_pylist(), paths or [None] * len(data), strict=True)

    def bytes_at(self, column: str, number: int) -> Any:
        return _parts(self._table[number : number + 1][column])[0][0].as_buffer()

    def pickled(self, cell: TableCell, column: str, number: int) -> tuple[Any, ...]:
        return as_source, (cell.read(0, cell.size),), {"name": cell.name}


class _ParquetRows(_TableRows):
    """A file's other columns are held in memory, and in place of its bytes only their outline."""

    def __init__(self, location: str) -> None:
        self._location = location
        with _parquet_file(location) as (arrow, file, version):
            super().__init__(None, file.schema_arrow, location)
            self._version, self.token = version, f"{redact(location)} {version or self.token}"
            self.stem = locations.base_name(location).partition(".")[0]
            groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
            self._starts = [0, *accumulate(group.num_rows for group in groups)]
            small = [name for name in self._names if name not in self._binary]
            columns = dict(zip(small, file.read(small, use_threads=False).columns, strict=True))
            for name in self._binary:
                cells = [e for at in range(len(groups)) for e in self._in_group(file, at, name)]
                columns[name] = arrow.array([{"has": has, "path": path} for has, path in cells])
            self._table = arrow.table(columns)

    def _in_group(self, file: Any, at: int, name: str) -> Iterator[tuple[bool, str | None]]:
        """The bytes are read only where the statistics do not say that every row has some."""
        group = file.metadata.row_group(at)
        leaves = {each.path_in_schema: each for each in map(group.column, range(group.num_columns))}
        counts = (leaves.get(name) or leaves[f"{name}.bytes"]).statistics
        if counts is None or not counts.has_null_count or counts.null_count:
            return super()._outline(file.read_row_group(at, [name], use_threads=False)[name])
        paths = [None] * group.num_rows
        if f"{name}.path" in leaves:
            found = file.read_row_group(at, [f"{name}.path"], use_threads=False)
            paths = found.flatten().column(0).to_pylist()
        return ((True, path) for path in paths)

    def _outline(self, column: Any) -> Iterator[tuple[bool, str | None]]:
        return ((each["has"], each["path"]) for each in column.to_pylist())

    def bytes_at(self, column: str, number: int) -> Any:
        group = bisect_right(self._starts, number) - 1
        cells = _row_group(self._location, self._version, self.token, group, column)
        return cells[number - self._starts[group]].as_py()


@lru_cache(maxsize=2)
def _row_group(location: str, version: str | None, token: str, group: int, column: str) -> Any:
    """Parquet is read a group of rows at a time. `token` tells apart files without a version."""
    with _parquet_file(location) as (_, file, now):
        if now != version:
            message = f"{redact(location)}: it has changed since it was opened. Open it again."
            raise DatasetError(message)
        return _parts(file.read_row_group(group, [column], use_threads=False)[column])[0]


class ArrowFile(SourceFile, io.RawIOBase):  # type: ignore[misc]
    """pyarrow asks a file object for more than FFmpeg does."""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


@contextmanager
def _parquet_file(location: str) -> Iterator[tuple[Any, Any, str | None]]:
    with using_pyarrow(location) as arrow, closing(as_source(location)) as source:
        file = arrow.parquet.ParquetFile(ArrowFile(source), pre_buffer=False)
        yield arrow, file, source.fingerprint


def _holds_bytes(kind: Any) -> bool:
    """Whether a type is binary, or a struct of `bytes` and `path` as Hugging Face's Video is."""
    if str(kind).startswith("struct"):
        return {field.name for field in kind} == {"bytes", "path"}
    return str(kind) in ("binary", "large_binary", "binary_view")


def _parts(column: Any) -> tuple[Any, list[str | None] | None]:
    """A column's bytes, which are not copied, and its paths if it has any."""
    if not str(column.type).startswith("struct"):
        return column, None
    parts = dict(zip((field.name for field in column.type), column.flatten(), strict=True))
    return parts["bytes"], parts["path"].to_pylist()


def _path_or_bytes(item: Any) -> Any:
    if not isinstance(item, dict) or item.keys() != {"bytes", "path"}:
        return item
    return item["path"] if item["bytes"] is None else as_source(item["bytes"])
