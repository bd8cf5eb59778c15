"""The ways in which lines of text may divide into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from framefeed.datasets.formats.folder import VIDEO_EXTENSIONS
from framefeed.errors import DatasetError

SEPARATORS = ("\t", ",", ";", "|", "::")
BLANKS = " "

_ENDING = rf"\.(?:{'|'.join(sorted(VIDEO_EXTENSIONS))})"
_PATH_END = re.compile(rf"{_ENDING}(?:\?\S*)?(?=\s|$)", re.IGNORECASE)
_MENTIONS_VIDEO = re.compile(rf"{_ENDING}\b", re.IGNORECASE)
_WORD = re.compile(r""""([^"]*)"(?=\s|$)|'([^']*)'(?=\s|$)|(\S+)""")
_UNIT = "\x1f"  # stands in for a separator of two characters, which `csv` does not take


class TextRow(NamedTuple):
    line: int
    cells: list[str]
    text: str
    """Its first line, as written."""

    @property
    def is_commented(self) -> bool:
        return self.text.lstrip().startswith("#")


def mentions_video(text: str) -> bool:
    return _MENTIONS_VIDEO.search(text) is not None


def split_rows(lines: Sequence[str], start: int, separator: str, name: str) -> Iterator[TextRow]:
    """The rows from `lines[start]` on that are not blank. Quoting is that of CSV."""
    delimiter = separator if len(separator) == 1 else _UNIT
    fed = (lines[at].replace(separator, delimiter) + "\n" for at in range(start, len(lines)))
    reader = csv.reader(fed, delimiter=delimiter, skipinitialspace=True)
    at = start
    try:
        for cells in reader:
            if any(cells := [_unwrapped(cell.strip()) for cell in cells]):
                yield TextRow(at + 1, cells, lines[at])
            at = start + reader.line_num
    except csv.Error as error:
        raise DatasetError(
            f"{name}, line {at + 1}: cannot be read: {error}. Close any open quote."
        ) from None


def _unwrapped(cell: str) -> str:
    """Spreadsheets are made to keep a cell as text with `="007"`, and Python prints `'a'`."""
    if cell[-1:] == "'" == cell[0] and cell.count("'") == 2:
        return cell[1:-1]
    return cell[2:-1] if cell[:2] == '="' and cell[-1] == '"' else cell


def split_words(lines: Sequence[str], start: int, path: int, width: int) -> Iterator[TextRow]:
    """Rows of at most `width` cells with blanks between. The path and the last may hold blanks."""
    for at in range(start, len(lines)):
        if text := lines[at].strip():
            yield TextRow(at + 1, _cells(text, path, width), text)


def words(text: str) -> list[str]:
    return [match[match.lastindex or 0] for match in _WORD.finditer(text)]


def _cells(text: str, path: int, width: int) -> list[str]:
    cells: list[str] = []
    while text and (word := _WORD.match(text)):
        is_quoted, stop = word[3] is None, word.end()
        if len(cells) == width - 1 and stop < len(text):
            is_quoted, stop = False, len(text)
        elif len(cells) == path and not is_quoted and (end := _PATH_END.search(text)):
            stop = end.end()
        cells.append(text[1 : stop - 1] if is_quoted else text[:stop])
        text = text[stop:].lstrip()
    return cells
