"""Lists that are text tables: `path label` lines, CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Iterator

from framefeed.datasets.formats.lists.columns import ListEntry, is_video_path, plain
from framefeed.datasets.formats.lists.finding import VideoFinder
from framefeed.datasets.formats.lists.layout import TableLayout, find_layout
from framefeed.datasets.formats.lists.splitting import BLANKS, TextRow, mentions_video
from framefeed.errors import DatasetError
from framefeed.sources import is_url

_FILE_NAME = re.compile(r".*[^\s.]\.[A-Za-z]\w{1,3}")
_RULE = re.compile(r"[-=+|:\s]+")  # under a header, as Markdown and databases print


def read_table(text: str, name: str, finder: VideoFinder) -> Iterator[ListEntry]:
    lines = text.split("\n")
    layout = _with_early_samples(find_layout(lines, name, finder), lines, name, finder)
    names, roles, path = layout.names, layout.roles, layout.path
    header = [plain(each) for each in names if each]
    needed = 1 + max(path, names.index(roles.label) if roles.label else 0)
    # A first column without a name is a row number, as pandas writes it.
    unnamed = [at for at, each in enumerate(names) if not each and (at or not layout.has_header)]
    for row in layout.rows(lines, name):
        place, cells = f"{name}, line {row.line}", row.cells
        if row.is_commented and _is_comment(row, layout, finder, place):
            continue
        if path < len(cells) and not is_video_path(cells[path]):
            is_header = [plain(cell) for cell in cells if cell] == header
            if is_header or _RULE.fullmatch(row.text):
                continue
        if '"' in row.text:
            _check_quotes(cells, layout, place)
        is_extra = any(cells[len(names) :]) or any(cells[at] for at in unnamed if at < len(cells))
        if is_extra or len(cells) < needed:
            raise _misshapen(row, layout, place)
        if path and layout.separator == BLANKS and " " in cells[path] and '"' not in row.text:
            cells[path - 1 : path + 1] = _divided(cells[path - 1], cells[path], finder, place)
        values = {column: cell for column, cell in zip(names, cells, strict=False) if column}
        yield ListEntry(place, values, roles)


def _with_early_samples(
    layout: TableLayout, lines: list[str], name: str, finder: VideoFinder
) -> TableLayout:
    """Without a header, a first sample of an odd name or shape must not pass for a title."""
    if not layout.has_header:
        for row in layout._replace(start=0).rows(lines[: layout.start], name):
            path = "".join(row.cells[layout.path :][:1])
            is_full = len(row.cells) == len(layout.names)
            is_file = _FILE_NAME.fullmatch(path) and (row.cells[1:] or finder.exists(path))
            is_alike = mentions_video(row.text) or (is_full and is_file)
            if finder.exists(path) if row.is_commented else is_alike:
                return layout._replace(start=row.line - 1)
    return layout


def _is_comment(row: TextRow, layout: TableLayout, finder: VideoFinder, place: str) -> bool:
    if row.cells[0] == "#NAME?":  # what a spreadsheet makes of an id that starts with "-"
        return False
    if layout.path == 0:
        return not finder.exists(row.cells[0])
    if len(row.cells) != len(layout.names) or row.text.lstrip()[1:2] in " #":
        return True
    raise DatasetError(
        f"{place}: {row.text!r:.80} could be a comment or a sample. Put a space after the #, or "
        "quotes around the cell."
    )


def _divided(before: str, path: str, finder: VideoFinder, place: str) -> tuple[str, str]:
    """In `big dog a b.mp4`, only the file that exists tells where the path begins."""
    written = f"{before} {path}"
    while not is_url(finder.folder) and not finder.exists(path):
        word, _, path = path.partition(" ")
        before = f"{before} {word}"
        if not path:
            raise DatasetError(
                f"{place}: no ending of {written!r:.120} is a file in {finder.folder}, so it is "
                "unclear where the path begins. Put it in quotes, or pass its folder as root."
            )
    return before, path


def _check_quotes(cells: list[str], layout: TableLayout, place: str) -> None:
    """A quote that is never closed swallows the lines after it."""
    for column, cell in zip(layout.names, cells, strict=False):
        _, _, later_lines = cell.partition("\n")
        separators = later_lines.partition("\n")[0].count(layout.separator)
        is_row = mentions_video(later_lines) or separators >= max(len(layout.names) - 1, 2)
        if later_lines and (is_row or column in layout.roles):
            raise DatasetError(
                f"{place}: a quote is not closed on this line, so {cell!r:.80} runs into the next. "
                'Close it, or write a quote inside quotes as "".'
            )


def _misshapen(row: TextRow, layout: TableLayout, place: str) -> DatasetError:
    between = "blanks" if layout.separator == BLANKS else repr(layout.separator)
    return DatasetError(
        f"{place}: {row.text!r:.120} has {len(row.cells)} cell{'s' * (len(row.cells) != 1)}, but "
        f"the list has {', '.join(filter(None, layout.names))} with {between} between. Complete "
        "or remove the line, or quote a value that holds the separator."
    )
