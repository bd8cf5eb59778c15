"""What every reader hands on: some rows, by column."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from framefeed.datasets.formats.rows.roles import Columns

Row = dict[str, Any]
CHUNK_ROWS = 256  # a row is two objects, and 700 new ones would start the garbage collector


class Chunk(NamedTuple):
    """Rows that have the same columns."""

    columns: Columns
    texts: Sequence[str]
    """Each row in the form in which it is kept. The picklable `unpack` makes a `Row` of one."""
    unpack: Callable[[str], Row]
    prefix: str
    """With one of `numbers` it says where a row stands, such as `train.csv, line 3`."""
    numbers: Sequence[int]
    classes: dict[str, list[str]] | None = None
    """The names of the classes in their order, for the columns that declare them."""

    def place(self, at: int) -> str:
        return f"{self.prefix} {self.numbers[at]}"


def chunks_of(rows: Iterable[tuple[int, Row]], prefix: str) -> Iterator[Chunk]:
    """Numbered rows as chunks, each of adjacent rows that have the same keys."""
    for (names, _), run in groupby(rows, lambda each: (tuple(each[1]), each[0] // CHUNK_ROWS)):
        numbers, found = zip(*run, strict=True)
        texts = [json.dumps(row, ensure_ascii=False, default=str) for row in found]
        columns = {name: [row[name] for row in found] for name in names}
        yield Chunk(columns, texts, json.loads, prefix, numbers)
