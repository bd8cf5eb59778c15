"""How the lines of a text table divide into cells."""

import re
from collections.abc import Iterable
from importlib.util import find_spec, module_from_spec
from operator import methodcaller
from typing import Any, NamedTuple

from framefeed.datasets.formats.rows.roles import MEDIA_ENDING

SEPARATORS = ("\t", ",", ";", "|", "::")
BLANKS = " "
"""Stands for any run of spaces and tabs, where there is no other separator."""
_SEPARATOR = r"[\t,;|]|::(?!\w+://)"
PATH_END = re.compile(
    rf"""(?<=\S){MEDIA_ENDING}(?:\?[^\s,;|"']*)?["']?(?:\s*?({_SEPARATOR})|\s|$)""", re.IGNORECASE
)
"""The end of a video's path in a line, and the separator after it."""

_EMPTY = re.compile(r'[-=+|:,;"\s]*')
_QUOTED = """"([^"]*)"|'([^']*)'"""
_WORD = re.compile(rf"(?:{_QUOTED}|(\S+))(?:\s+|$)")
_PATH = re.compile(rf"(?:{_QUOTED}|(.*?\S{MEDIA_ENDING}(?:\?\S*)?|\S+))(?:\s+|$)", re.IGNORECASE)
_REST = re.compile(rf"(?:{_QUOTED}|(.+))$")
_WRAPPED = re.compile("""="([^"]+)"|'([^']*)'""")

# The limit on a cell's size is shared by all who import `csv`, so it is lifted in a copy.
_spec: Any = find_spec("_csv")
_spec.loader.exec_module(own_csv := module_from_spec(_spec))
own_csv.field_size_limit(2**31 - 1)


class TableLayout(NamedTuple):
    separator: str
    names: list[str]
    """Of each column; empty for one that must hold nothing."""
    video: int = 0
    start: int = 0
    """How many lines come before the first sample."""
    has_header: bool = False
    has_ids: bool = False
    """Whether it names its videos without extensions."""

    def rows(self, lines: Iterable[str], *, strict: bool = False) -> Any:
        """Iterates over each row's cells. If `strict`, a misplaced quote raises `own_csv.Error`."""
        if (delimiter := self.separator) == BLANKS:
            return map(self._words, lines)
        if delimiter == "::":  # `csv` takes only one character
            delimiter, lines = "\x1f", map(methodcaller("replace", "::", "\x1f"), lines)
        return own_csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def split(self, line: str) -> list[str]:
        return [cell.strip() for cell in next(self.rows([line]))]

    def _words(self, line: str) -> list[str]:
        """Only the video and the last cell may hold blanks, unless they are in quotes."""
        if len(cells := line.split()) == len(self.names) and '"' not in line and "'" not in line:
            return cells
        cells, rest = [], line.strip()
        patterns = {self.video: _PATH, len(self.names) - 1: _REST}
        while cell := patterns.get(len(cells), _WORD).match(rest):
            cells.append(cell[cell.lastindex or 0])
            rest = rest[cell.end() :]
        return [*cells, ""] if line.endswith("\t\n") else cells


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#")


def is_empty(line: str) -> bool:
    """Whether it has only separators, or is drawn under a header as in Markdown."""
    return _EMPTY.fullmatch(line) is not None


def unwrapped(cell: str) -> str:
    """Spreadsheets are made to keep a cell as text with `="007"`, and Python prints `'a'`."""
    inside = _WRAPPED.fullmatch(cell)
    return inside[inside.lastindex or 0] if inside else cell
