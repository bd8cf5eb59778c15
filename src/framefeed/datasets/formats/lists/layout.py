"""Works out a text table's separator, header and columns from its first lines.

Every way to read them is tried. The one that names the most files that exist wins.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from framefeed.datasets.formats.lists import splitting
from framefeed.datasets.formats.lists.columns import (
    Roles,
    count_headings,
    find_roles,
    is_known,
    is_video_path,
)
from framefeed.datasets.formats.lists.finding import VideoFinder
from framefeed.errors import DatasetError
from framefeed.sources import is_url

_HEAD_LINES = 200
_REMOTE_PROBES = 5
_PROSE = re.compile(r"[,;|:]|\s(and|for|list|of|per|the|with)(\s|$)", re.IGNORECASE)
_KINETICS = ["label", "youtube_id", "time_start", "time_end", "split"]


class TableLayout(NamedTuple):
    separator: str
    start: int
    """How many lines come before the first sample."""
    names: list[str]
    """Of each column; empty for one that holds nothing."""
    roles: Roles
    has_header: bool

    @property
    def path(self) -> int:
        return self.names.index(self.roles.path)

    def rows(self, lines: Sequence[str], name: str) -> Iterator[splitting.TextRow]:
        if self.separator == splitting.BLANKS:
            return splitting.split_words(lines, self.start, self.path, len(self.names))
        return splitting.split_rows(lines, self.start, self.separator, name)


class _Candidate(NamedTuple):
    """A way to read the first lines."""

    layout: TableLayout | DatasetError  # an error counts only if this reading wins
    paths: list[str]  # of the rows that make sense in it
    has_known_columns: bool = False


def find_layout(lines: Sequence[str], name: str, finder: VideoFinder) -> TableLayout:
    filled = (at for at, line in enumerate(lines) if line.strip()[:1] not in ("", "#"))
    head = lines[: next(itertools.islice(filled, _HEAD_LINES, None), None)]
    if (first := next((at for at, line in enumerate(head) if line.strip()), None)) is None:
        raise DatasetError(f"{name}: no video, as the list is empty. Check the path.")
    # Names without an extension are known only by listing the folder, so that comes last.
    readings = [*_readings(head, name, is_video_path)] or [*_readings(head, name, finder.knows)]
    if not readings:
        raise DatasetError(
            f"{name}, line {first + 1}: neither {head[first]!r:.80} nor the lines after it name a "
            f"video in {finder.folder}. Write a path with its extension on each line, add a header "
            "such as path,label, or pass the videos' folder as root."
        )
    agreed = set.intersection(*(set(reading.paths) for reading in readings))

    def merit(reading: _Candidate) -> tuple[int, bool, int]:
        disputed = [path for path in reading.paths if path not in agreed and is_video_path(path)]
        probes = disputed[:_REMOTE_PROBES] if is_url(finder.folder) else disputed
        found = sum(is_url(path) or finder.exists(path) for path in probes)
        return found, reading.has_known_columns, len(reading.paths)

    if isinstance(layout := max(readings, key=merit).layout, DatasetError):
        raise layout
    return layout


def _readings(
    head: Sequence[str], name: str, is_path: Callable[[str], bool]
) -> Iterator[_Candidate]:
    """In order of preference."""
    for separator in splitting.SEPARATORS:
        if any(separator in line for line in head):
            rows = list(splitting.split_rows(head, 0, separator, name))
            if (at := _header_position(rows)) is not None:
                yield from _with_header(rows[at], rows[at + 1 :], separator, name)
            yield from _without_header(rows, separator, name, is_path)
    yield from _with_header_of_words(head, name)
    for path, width in (0, 2), (0, 1), (1, 2):
        yield from _without_header(
            list(splitting.split_words(head, 0, path, width)), splitting.BLANKS, name, is_path
        )


def _is_sample(row: splitting.TextRow, is_path: Callable[[str], bool]) -> bool:
    return not row.is_commented and any(map(is_path, row.cells))


def _header_position(rows: list[splitting.TextRow]) -> int | None:
    """The row above the samples that has the most known names. One word alone is a title."""
    above = itertools.takewhile(lambda row: not _is_sample(row, is_video_path), rows)
    known = [count_headings(row.cells) if any(row.cells[1:]) else 0 for row in above]
    if not any(known):
        return None
    best = [at for at, count in enumerate(known) if count == max(known)]
    return best[-1] if len(known) < len(rows) else best[0]


def _with_header_of_words(head: Sequence[str], name: str) -> Iterator[_Candidate]:
    """A title is splitting.words too, so more is asked of this header than of others."""
    for at, line in enumerate(
        itertools.takewhile(lambda line: not splitting.mentions_video(line), head)
    ):
        names = splitting.words(line.lstrip("# "))
        if sum(map(is_known, names)) < min(len(names), 2) or _PROSE.search(line):
            continue
        for path in range(len(names)):
            rows = list(splitting.split_words(head, at + 1, path, len(names)))
            cells = [len(row.cells) for row in rows if not row.is_commented]
            is_whole = len(names) > 1 or not any(" " in row.text for row in rows)
            is_separated = any(
                cell in splitting.SEPARATORS for row in rows[:1] for cell in row.cells
            )
            if is_whole and not is_separated and 2 * cells.count(len(names)) >= len(cells):
                for reading in _with_header(
                    splitting.TextRow(at + 1, names, line), rows, splitting.BLANKS, name
                ):
                    if not isinstance(reading.layout, TableLayout) or reading.layout.path == path:
                        yield reading


def _with_header(
    header: splitting.TextRow, rows: list[splitting.TextRow], separator: str, name: str
) -> Iterator[_Candidate]:
    names = [re.sub(r"\W+", "_", cell).strip("_").lower() for cell in header.cells]
    place = f"{name}, line {header.line}"
    is_certain = sum(map(is_known, names)) > 1
    columns = {column: _column(rows, at) for at, column in enumerate(names) if column}
    videos = {column: [*filter(is_video_path, cells)] for column, cells in columns.items()}
    with_videos = [
        column
        for column, cells in columns.items()
        if videos[column] and 2 * len(videos[column]) >= sum(map(bool, cells))
    ]
    try:
        if twice := [each for each in names if each and names.count(each) > 1]:
            raise DatasetError(f"{place}: two columns are named {twice[0]!r}. Rename one.")
        roles = find_roles(columns, with_videos, place)
    except DatasetError as error:
        yield _Candidate(error, max(videos.values(), key=len), is_certain)
        return
    if roles is not None:
        layout = TableLayout(separator, header.line, names, roles, has_header=True)
        if with_videos:
            yield _Candidate(layout, videos[roles.path], is_certain)
        elif is_certain or not any(splitting.mentions_video(row.text) for row in rows):
            yield _Candidate(layout, columns[roles.path], is_certain)


def _without_header(
    rows: list[splitting.TextRow], separator: str, name: str, is_path: Callable[[str], bool]
) -> Iterator[_Candidate]:
    if kinetics := [row for row in rows if _is_kinetics(row.cells)]:
        roles = Roles("youtube_id", "label", "split", ("time_start", "time_end"))
        layout = TableLayout(separator, kinetics[0].line - 1, _KINETICS, roles, has_header=False)
        yield _Candidate(layout, _column(kinetics, 1), has_known_columns=True)
    if not (samples := [row for row in rows if _is_sample(row, is_path)]):
        return
    columns = [_column(samples, at) for at in range(max(len(row.cells) for row in samples))]
    path = max(range(len(columns)), key=lambda at: len(set(filter(is_path, columns[at]))))
    paths = list(filter(is_path, columns[path]))
    others = [at for at, cells in enumerate(columns) if at != path and any(cells)]
    label = max(others, key=lambda at: sum(map(bool, columns[at])), default=None)
    labels = [] if label is None else columns[label]
    first = samples[0]
    if separator == "\t" and len(others) > 1 and all(_filled(row) <= 2 for row in samples):
        return  # aligned with runs of tabs, which are blanks
    if is_path is not is_video_path and any(any(map(is_path, each)) for each in columns[:path]):
        error = DatasetError(
            f"{name}, line {first.line}: in {first.text!r:.120}, more than one column names "
            "videos. Add a header, such as id,label."
        )
        yield _Candidate(error, paths)
        return
    if (
        _filled(first) > 2
        or any(map(splitting.mentions_video, labels[:1]))
        or (separator == splitting.BLANKS and '"' not in first.text and _hold_a_column(labels))
    ):
        error = DatasetError(
            f"{name}, line {first.line}: {first.text!r:.120} has more than a path and a label, "
            "and no header says which is which. Add one, such as path,label,frames, or quote a "
            "value that holds the separator."
        )
        yield _Candidate(error, paths)
        return
    names = [{path: "path", label: "label"}.get(at, "") for at in range(len(columns))]
    roles = Roles("path", None if label is None else "label")
    yield _Candidate(TableLayout(separator, first.line - 1, names, roles, has_header=False), paths)


def _filled(row: splitting.TextRow) -> int:
    return sum(map(bool, row.cells))


def _column(rows: list[splitting.TextRow], at: int) -> list[str]:
    return [row.cells[at] for row in rows if at < len(row.cells)]


def _hold_a_column(labels: list[str]) -> bool:
    """`0 train` and `cat 0` are two columns, but `class 0` beside `class 1` is a name."""
    parts = [label.split() for label in labels]
    if not parts or min(map(len, parts)) < 2:
        return False
    if all(each[0].isdigit() for each in parts):
        return True
    return all(each[-1].isdigit() for each in parts) and len({each[0] for each in parts}) > 1


def _is_kinetics(cells: list[str]) -> bool:
    return len(cells) == 5 and len(cells[1]) == 11 and (cells[2] + cells[3]).isdecimal()
