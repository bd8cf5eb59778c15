"""Lists that are text tables: `path label` lines, CSV and TSV."""

import csv
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, islice, repeat, zip_longest

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.lists.layout import BLANKS, TableLayout, find_layout
from framefeed.datasets.formats.rows.chunks import CHUNK_ROWS, Chunk, Row
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.roles import Roles, column_of, is_media, named, plain
from framefeed.errors import DatasetError
from framefeed.sources import is_url

_RULE = r"[-=+|:,;\"\s]*"  # a blank row, or a line under a header as Markdown and databases print
_IS_ODD = re.compile(rf"\n(?:[ \t]*#|{_RULE}\n)").search
_limit_lock = threading.RLock()


def read_table(
    text: Iterable[str], name: str, finder: VideoFinder, given: Roles
) -> Iterator[Chunk]:
    lines, head, filled = chain.from_iterable(_lines(text)), [], 0
    while filled < 200 and (line := next(lines, "")):
        head.append(line)
        filled += line.strip()[:1] not in ("", "#")
    with _cells_of_any_size():
        layout = find_layout(head, name, finder, given)
    reader = _TableReader(layout, chain(head[layout.start :], lines), name, finder, given)
    while True:
        with _cells_of_any_size():
            rows, numbers = reader.read()
        if not rows:
            return
        cells = chain(zip_longest(*rows, fillvalue=""), repeat(("",) * len(rows)))
        columns = {key: each for key, each in zip(layout.names, cells, strict=False) if key}
        yield Chunk(columns, [*map("\0".join, rows)], reader.unpack, f"{name}, line", numbers)


def _lines(pieces: Iterable[str]) -> Iterator[list[str]]:
    rest = ""
    for piece in chain(pieces, ["\n"]):
        whole, end, rest = (rest + piece).rpartition("\n")
        yield (whole + end).replace("\n", "\n\0").split("\0")[:-1]


@contextmanager
def _cells_of_any_size() -> Iterator[None]:
    """The limit is the whole process's, so it is lifted only while some rows are read."""
    with _limit_lock:
        before = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(before)


def _unpack(names: list[str], text: str) -> Row:
    return {name: cell.strip() for name, cell in zip(names, text.split("\0"), strict=False) if name}


class _TableReader:
    def __init__(
        self,
        layout: TableLayout,
        lines: Iterator[str],
        name: str,
        finder: VideoFinder,
        given: Roles,
    ) -> None:
        self._layout, self._lines, self._name, self._finder = layout, lines, name, finder
        self._done, self._has_warned = layout.start, False
        self._waiting: deque[str] = deque()
        self.unpack = partial(_unpack, names := layout.names)
        label = column_of(names, given.get("label", next(iter(named(names, "label")), None)))
        self._label = names.index(label) if label in names else -1
        self._roles = {layout.video, self._label} - {-1}
        self._header = [plain(each) for each in names if each]
        # A first column without a name is a row number, as pandas writes it.
        self._empty = [at for at, e in enumerate(names) if not e and (at or not layout.header)]

    def read(self) -> tuple[list[list[str]], Sequence[int]]:
        """The next rows and their lines; none only at the end."""
        rows: list[list[str]] = []
        numbers: list[int] = []
        while not rows and (lines := [*islice(self._lines, CHUNK_ROWS)]):
            if rows := self._regular(lines):
                self._done += len(rows)
                return rows, range(self._done - len(rows) + 1, self._done + 1)
            self._waiting.extend(lines)
            while self._waiting:
                number, line = self._done + 1, self._waiting[0]
                place = f"{self._name}, line {number}"
                if cells := self._checked(self._next_row(place), line, place):
                    rows.append(cells)
                    numbers.append(number)
        return rows, numbers

    def _regular(self, lines: list[str]) -> list[list[str]]:
        """The rows, if it shows at a glance that each line is a whole one and no more."""
        layout, text, rows = self._layout, "".join(["\n", *lines]), []
        if _IS_ODD(text) or '="' in text or re.search(r"\.\w+'", lines[0]):
            return []
        if layout.header and layout.header.lower() in text.lower():
            return []
        if layout.separator == BLANKS:
            rows = [] if '"' in text or "'" in text else [*map(str.split, lines)]
        elif layout.separator != "::":
            with suppress(csv.Error):
                rows = [*csv.reader(lines, strict=True, **layout.dialect)]
        if len(rows) != len(lines) or set(map(len, rows)) != {len(layout.names)}:
            return []
        return [] if any(row[at] for at in self._empty for row in rows) else rows

    def _next_row(self, place: str) -> list[str]:
        """Quotes count as in CSV where they are well formed and swallow no row."""
        layout, taken = self._layout, [self._waiting.popleft()]

        def fed() -> Iterator[str]:
            while taken[-1]:
                yield taken[-1].replace(layout.separator, layout.dialect["delimiter"])
                taken.append(self._waiting.popleft() if self._waiting else next(self._lines, ""))

        self._done += 1
        if layout.separator == BLANKS or '"' not in taken[0]:
            return layout.split(taken[0])
        with suppress(csv.Error):
            cells = next(csv.reader(fed(), strict=True, **layout.dialect))
            is_whole = not any("\n" in "".join(cells[at:][:1]) for at in self._roles)
            if is_whole and not any(map(self._is_row, taken[1:])):
                self._done += len(taken) - 1
                return [cell.strip() for cell in cells]
            if layout.separator == "\t" and not self._has_warned:
                self._has_warned = True
                warn(
                    f"{place}: its quote is read as text, but it could open a cell that ends on "
                    f"line {self._done + len(taken) - 1}. If it does, save the list as JSON Lines."
                )
        self._waiting.extendleft(filter(None, taken[:0:-1]))
        if layout.separator == "\t" or taken[0].lstrip().startswith("#"):
            return [cell.strip() for cell in taken[0].split(layout.separator)]
        if not taken[1:]:
            return layout.split(taken[0])
        raise DatasetError(
            f"{place}: a quote is not closed on this line, so {taken[0].strip()!r:.80} runs into "
            'the next. Close it, or write a quote inside quotes as "".'
        )

    def _is_row(self, line: str) -> bool:
        """Whether a later line of a quoted cell would be a row of its own."""
        cells = [cell.strip() for cell in line.split(self._layout.separator)]
        is_after_quote = '"' in "".join(cells[: self._layout.video + 1])
        is_full = len(cells) >= len(self._layout.names) and not is_after_quote
        return is_full and self._is_video(cells[self._layout.video])

    def _is_video(self, cell: str) -> bool:
        return is_media(cell) or bool(self._layout.has_ids and cell and self._finder.matches(cell))

    def _checked(self, cells: list[str], line: str, place: str) -> list[str]:
        """The cells of a sample. Blank rows, comments and repeated headers have none."""
        layout, names, at = self._layout, self._layout.names, self._layout.video
        # Spreadsheets are made to keep a cell as text with `="007"`, and Python prints `'a'`.
        wrapped = (
            r"""="([^"]+)"|'([^']*)'""" if "".join(cells[at:][:1])[:1] == "'" else '="([^"]+)"()'
        )
        found = [cell in line and re.fullmatch(wrapped, cell) for cell in cells]
        cells = [m[1] or m[2] or "" if m else cell for m, cell in zip(found, cells, strict=True)]
        path, line = "".join(cells[at:][:1]), line.strip()
        is_header = not is_media(path) and [plain(each) for each in cells if each] == self._header
        if is_header or re.fullmatch(_RULE, "".join(cells)):
            return []
        if line[:1] == "#" and cells[0] != "#NAME?":  # a spreadsheet's take on an id like -abc
            is_sample = self._is_video(path) and (len(cells) == len(names) or not at)
            is_sample = is_sample if at or layout.has_ids else self._finder.exists(path)
            if not is_sample or (self._label == 0 and line[1:2] in " #"):
                return []
            if self._label == 0:
                raise DatasetError(
                    f"{place}: {line!r:.80} could be a comment or a sample. Put a space after the "
                    "#, or quotes around the cell."
                )
        is_extra = any(cells[len(names) :]) or any(cells[e] for e in self._empty if e < len(cells))
        if is_extra or len(cells) <= max(at, self._label):
            between = "blanks" if layout.separator == BLANKS else repr(layout.separator)
            raise DatasetError(
                f"{place}: {line!r:.120} has {len(cells)} cell{'s' * (len(cells) != 1)}, but the "
                f"list has {', '.join(filter(None, names))} with {between} between. Complete or "
                "remove the line, or quote a value that holds the separator."
            )
        # In `big dog a b.mp4`, only the file that exists tells where the path begins.
        is_unclear = at and layout.separator == BLANKS and " " in path and '"' not in line
        while is_unclear and not is_url(self._finder.folder) and not self._finder.exists(cells[at]):
            word, _, cells[at] = cells[at].partition(" ")
            cells[at - 1] += f" {word}"
            if not cells[at]:
                raise DatasetError(
                    f"{place}: no ending of {line!r:.120} is a file in {self._finder.folder}, so "
                    "it is unclear where the path begins. Quote it, or pass its folder as root."
                )
        return cells[: len(names)]
