"""Lists that are text tables: `path label` lines, CSV and TSV."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice, repeat, tee, zip_longest

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.folder import counted
from framefeed.datasets.formats.lists.header import find_header
from framefeed.datasets.formats.lists.headerless import find_columns
from framefeed.datasets.formats.lists.layout import (
    BLANKS,
    TableLayout,
    is_comment,
    is_empty,
    own_csv,
    unwrapped,
)
from framefeed.datasets.formats.rows.chunks import CHUNK_ROWS, Chunk, Row
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.roles import Roles, find_label, is_media, plain
from framefeed.errors import DatasetError
from framefeed.sources import is_url

_HEAD_ROWS = 200
_SINGLE_QUOTES = re.compile(r"'(?!\w)")  # as they close a cell, and not as in `it's`


def read_table(
    lines: Iterator[str], name: str, finder: VideoFinder, given: Roles
) -> Iterator[Chunk]:
    head, filled = [], 0
    while filled < _HEAD_ROWS and (line := next(lines, "")):
        head.append(line)
        filled += not (line.isspace() or is_comment(line))
    if all(map(is_empty, head)):
        raise DatasetError(f"{name}: no video, as the list is empty. Check the path.")
    layout = find_header(head, name, given) or find_columns(head, name, finder, given)
    rows = _TableReader(layout, name, finder, given).rows(chain(head[layout.start :], lines))
    unpack = partial(_unpack, layout.names)
    while by_line := dict(islice(rows, CHUNK_ROWS)):
        cells = by_line.values()
        filled_up = chain(zip_longest(*cells, fillvalue=""), repeat([""] * len(cells)))
        columns = {key: each for key, each in zip(layout.names, filled_up, strict=False) if key}
        yield Chunk(columns, [*map("\0".join, cells)], unpack, f"{name}, line", [*by_line])


def _unpack(names: list[str], text: str) -> Row:
    return {name: cell.strip() for name, cell in zip(names, text.split("\0"), strict=False) if name}


class _TableReader:
    def __init__(self, layout: TableLayout, name: str, finder: VideoFinder, given: Roles) -> None:
        self._layout, self._name, self._finder = layout, name, finder
        self._exists = finder.matches if layout.has_ids else finder.exists
        label = find_label(layout.names, given)
        self._label = layout.names.index(label) if label else layout.video
        self._header = [plain(each) for each in layout.names if each]
        # Under a header, a first column without a name is a row number, as pandas writes it.
        unnamed = [at for at, each in enumerate(layout.names) if not each]
        self._unnamed = [at for at in unnamed if at or not layout.has_header]
        self._has_warned = False

    def rows(self, lines: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        """The line number and the cells of each sample."""
        video, width = self._layout.video, len(self._layout.names)
        is_path_after_words = video and self._layout.separator == BLANKS
        lines = tee(lines, 1)[0]  # so that `_read_quoted` can look ahead
        numbered = enumerate(lines, self._layout.start + 1)
        current: list[str] = []
        parser = self._layout.rows(iter(current.pop, None), strict=True)
        for number, line in numbered:
            current.append(line)
            try:
                cells = next(parser)
            except (own_csv.Error, IndexError):  # the line is no whole row of CSV
                cells, more = self._read_quoted(number, line, tee(lines)[1])
                for _ in range(more):
                    next(numbered)
            if ("=" in line and '="' in line) or ("'" in line and _SINGLE_QUOTES.search(line)):
                cells = self._unwrapped(cells, line)
            path = cells[video] if video < len(cells) else ""
            if "." not in path and self._is_filler(cells):
                continue
            if "#" in line and self._is_comment(number, line, cells, path.strip()):
                continue
            if len(cells) != width or self._unnamed:
                self._check_length(number, line, cells)
            if is_path_after_words and " " in path and '"' not in line:
                self._find_path(number, line, cells)
            yield number, cells

    def _read_quoted(self, number: int, line: str, ahead: Iterator[str]) -> tuple[list[str], int]:
        """A row's cells, and how many more lines it has. Its quotes may swallow no other row."""
        layout, again, cells = self._layout, tee(ahead)[1], []
        parser = layout.rows(chain([line], ahead, [""]), strict=True)
        with suppress(own_csv.Error):
            cells = next(parser)
        more = [*islice(again, parser.line_num - 1)]
        one_line = [cell for at, cell in enumerate(cells) if at in (layout.video, self._label)]
        if cells and "\n" not in "".join(one_line) and not any(map(self._is_row, more)):
            return cells, len(more)
        if cells and layout.separator == "\t" and not self._has_warned:
            self._has_warned = True
            warn(
                f"{self._name}, line {number}: its quote is read as text, but it could open a cell "
                f"that ends on line {number + len(more)}. If it does, save the list as JSON Lines."
            )
        if layout.separator == "\t" or is_comment(line):
            return [cell.strip() for cell in line.split(layout.separator)], 0
        if parser.line_num == 1:  # the quote is closed, but text follows it
            return layout.split(line), 0
        cause = 'runs on, as a quote is not closed. Close it, or write a quote in quotes as ""'
        raise self._error(number, line, cause)

    def _is_row(self, line: str) -> bool:
        """Whether a later line of a quoted cell would be a row of its own."""
        cells, video = line.split(self._layout.separator), self._layout.video
        is_full = len(cells) >= len(self._layout.names) and '"' not in "".join(cells[: video + 1])
        return is_full and self._is_video(cells[video].strip())

    def _is_video(self, cell: str) -> bool:
        return is_media(cell) or bool(self._layout.has_ids and cell and self._exists(cell))

    def _unwrapped(self, cells: list[str], line: str) -> list[str]:
        """A field keeps its single quotes, unless the video has them too."""
        cells = [cell.strip() for cell in cells]
        is_printed = "".join(cells[self._layout.video :]).startswith("'")
        for at, cell in enumerate(cells):
            if (is_printed or at == self._label or cell.startswith("=")) and cell in line:
                cells[at] = unwrapped(cell)
        return cells

    def _is_filler(self, cells: list[str]) -> bool:
        """Whether a row is empty or repeats the header."""
        return is_empty("".join(cells)) or [*filter(None, map(plain, cells))] == self._header

    def _is_comment(self, number: int, line: str, cells: list[str], path: str) -> bool:
        """A line that starts with `#` is one, unless it is a whole row or the path of a file."""
        if not is_comment(line) or cells[0] == "#NAME?":  # a spreadsheet's take on an id like -abc
            return False
        if self._layout.video == 0:
            return not self._exists(path)
        if len(cells) != len(self._layout.names) or not self._is_video(path):
            return True
        if self._label == 0 and line.strip()[1:2] not in " #":
            cause = "could be a comment or a sample. Put a space after the #, or quote the cell"
            raise self._error(number, line, cause)
        return self._label == 0

    def _check_length(self, number: int, line: str, cells: list[str]) -> None:
        """A row may lack its last fields, and may have empty cells where there is no column."""
        layout, width = self._layout, len(self._layout.names)
        extra = [cell for at, cell in enumerate(cells) if at >= width or at in self._unnamed]
        if len(cells) <= max(layout.video, self._label) or "".join(extra).strip():
            between = "blanks" if layout.separator == BLANKS else repr(layout.separator)
            names, has = ", ".join(filter(None, layout.names)), counted(len(cells), "cell")
            cause = f"has {has}, but the list has {names} with {between} between. Complete or "
            cause += "remove the line, or quote a value that holds the separator"
            raise self._error(number, line, cause)

    def _find_path(self, number: int, line: str, cells: list[str]) -> None:
        """In `big dog a b.mp4`, only the file that exists tells where the path begins."""
        folder, video = self._finder.folder, self._layout.video
        while not is_url(folder) and not self._exists(cells[video]):
            word, _, cells[video] = cells[video].partition(" ")
            cells[video - 1] += f" {word}"
            if not cells[video]:
                cause = f"ends in no file of {folder}, so it is unclear where the path begins"
                raise self._error(number, line, f"{cause}. Quote it, or pass its folder as root")

    def _error(self, number: int, line: str, cause: str) -> DatasetError:
        return DatasetError(f"{self._name}, line {number}: {line.strip()!r:.120} {cause}.")
