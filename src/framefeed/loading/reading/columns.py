"""Samples' values as columns, which cost far less to pickle and to collate than one by one.

A column is a list with a value for each sample. If the values are small arrays of one form it may
be one array, and if they are dicts with the same keys, a dict of columns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from framefeed.loading.reading.result import SampleResult
from framefeed.video import VideoMetadata

Column: TypeAlias = Any
Columns: TypeAlias = dict[str, Column]  # by attribute of `SampleResult`

_ATTRIBUTES = [each.name for each in fields(SampleResult)]
_MAX_STACKED_BYTES = 16 << 10  # beyond this, copying a value costs more than pickling it alone
_MAX_DEPTH = 3  # of dicts within dicts


def as_columns(results: Sequence[SampleResult]) -> Columns:
    """A list for each attribute."""
    return {name: [getattr(result, name) for result in results] for name in _ATTRIBUTES}


def packed(values: list[Any], depth: int = _MAX_DEPTH) -> Column:
    """The column that travels fastest. `listed` gives equal values of the same types back."""
    if not values or values[0] is values[-1]:  # a pickle holds a shared value only once
        return values
    first = values[0]
    if any(type(each) is not type(first) for each in values):
        return values
    if type(first) is VideoMetadata:
        return _MetadataColumn(values)
    if type(first) is dict and first and depth:
        keys = list(first)
        # Other keys may be equal and yet differ, as 1 and True do. None stands for a single video.
        are_names = all(key is None or type(key) is str for key in keys)
        if are_names and all(list(each) == keys for each in values):
            return {key: packed([each[key] for each in values], depth - 1) for key in keys}
    elif isinstance(first, np.generic) or (type(first) is np.ndarray and first.ndim):
        is_small = first.dtype.kind in "biufc" and first.nbytes <= _MAX_STACKED_BYTES
        if is_small and len({(each.shape, each.dtype) for each in values}) == 1:
            return np.array(values, first.dtype)
    return values


class _MetadataColumn(list[VideoMetadata]):
    """It arrives as a plain list. As objects, metadata took longer to unpickle than all else."""

    def __reduce__(self) -> tuple[Any, ...]:
        distinct: dict[tuple[Any, ...], int] = {}
        rows = [distinct.setdefault(tuple(vars(each).values()), len(distinct)) for each in self]
        return _metadata_column, (list(self[0]), list(distinct), rows)


def _metadata_column(
    names: list[str], distinct: list[tuple[Any, ...]], rows: list[int]
) -> list[VideoMetadata]:
    made = [object.__new__(VideoMetadata) for _ in distinct]  # a frozen `__init__` is slow
    for each, values in zip(made, distinct, strict=True):
        vars(each).update(zip(names, values, strict=True))
    return [made[row] for row in rows]


def listed(column: Column) -> list[Any]:
    """A value for each sample."""
    if isinstance(column, dict):
        rows = zip(*map(listed, column.values()), strict=True)
        return [dict(zip(column, row, strict=True)) for row in rows]
    return column if isinstance(column, list) else list(column)


def by_key(column: Column) -> dict[Any, Column]:
    """A column of one or more dicts that have the same keys, as a dict of columns."""
    if isinstance(column, dict):
        return column
    return {key: [each[key] for each in column] for key in column[0]}


def joined(parts: Sequence[Column]) -> Column:
    """The columns end to end."""
    first = parts[0]
    if len(set(map(type, parts))) == 1:
        if isinstance(first, list):
            return list(chain.from_iterable(parts))
        if isinstance(first, dict) and all(list(part) == list(first) for part in parts):
            return {key: joined([part[key] for part in parts]) for key in first}
        if isinstance(first, np.ndarray) and len({(p.shape[1:], p.dtype) for p in parts}) == 1:
            return np.concatenate(parts, dtype=first.dtype)
    return [value for part in parts for value in listed(part)]


def selected(column: Column, rows: list[int]) -> Column:
    """Some rows of a column, in that order."""
    if isinstance(column, dict):
        return {key: selected(each, rows) for key, each in column.items()}
    return [column[row] for row in rows] if isinstance(column, list) else column[rows]
