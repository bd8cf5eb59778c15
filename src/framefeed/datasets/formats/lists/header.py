"""The layout of a text table that has a header."""

import re
from itertools import chain, filterfalse, zip_longest
from statistics import median

from framefeed.datasets.formats.lists.layout import (
    BLANKS,
    PATH_END,
    SEPARATORS,
    TableLayout,
    is_comment,
    is_empty,
)
from framefeed.datasets.formats.rows import roles
from framefeed.datasets.formats.rows.roles import VIDEO_NAMES, Roles, column_of, named, plain
from framefeed.errors import DatasetError

_PROSE = re.compile(r"[,;|:]|\s(and|for|list|of|per|the|with)(\s|$)", re.IGNORECASE)
_TWO_WORDS = re.compile(
    r"(?<=video|class|label) (?=id|name)|(?<=file) (?=name|path)", re.IGNORECASE
)


def find_header(head: list[str], name: str, given: Roles) -> TableLayout | None:
    """The line with the most names of columns, among a list's first lines.

    It lies above the first video's path, and names the video's column unless it is right above.
    """
    asked = chain(*(each if isinstance(each, list | tuple) else [each] for each in given.values()))
    wanted = [plain(each) for each in asked if isinstance(each, str) and not each.isdigit()]
    lines = {at: line for at, line in enumerate(head) if not is_empty(line)}
    header, most = None, (0, False)
    for at, line in lines.items():
        if PATH_END.search(line) and not is_comment(line):
            break
        below = [lines[n] for n in lines if n > at]
        is_right_above = bool(PATH_END.search(next(filterfalse(is_comment, below), "")))
        cells, separator, count = _headings(line, below or [line], wanted)
        has_video = named(cells, VIDEO_NAMES + wanted if "video" in given else VIDEO_NAMES)
        if count and (has_video or is_right_above) and (count, is_right_above) > most:
            header = TableLayout(separator, cells, start=at + 1, has_header=True)
            most = count, is_right_above
        if most[0] > 1 and not is_comment(line):  # rows may follow that have only ids
            break
    return header and _completed(header, head, f"{name}, line {header.start}", given)


def _headings(line: str, below: list[str], wanted: list[str]) -> tuple[list[str], str, int]:
    """A line's cells, its separator, and how many cells name a column. A title has none."""
    row = next(filterfalse(is_comment, below), below[0]).strip(" \n")
    for separator in (*SEPARATORS, BLANKS):
        cells = TableLayout(separator, [], video=-1).split(line.lstrip("# "))
        if separator == BLANKS and _TWO_WORDS.search(words := " ".join(cells)):
            rows = TableLayout(BLANKS, []).rows(filterfalse(is_comment, below))
            if median([*map(len, rows)] or [0]) < len(cells):  # so `Video ID` is one name
                cells = _TWO_WORDS.sub("_", words).split()
        known = {cell for cell in cells if roles.is_known(cell) or plain(cell) in wanted}
        # In `fps,30` no cell names a column: that is a note above the table.
        count = len(known.union(filter(roles.is_no_label, cells if known else cells[1:])))
        if separator != BLANKS:
            fits = any(cells[1:]) and separator in ("".join(below) if count > 1 else row)
        elif cells[1:]:  # a title is words too, so more is asked of this header
            fits = len(known) > 1 and len(row.split()) > 1 and not _PROSE.search(line)
        else:
            fits = not _PROSE.search(line) and not re.search(r"[\s,;|]|::", row.strip())
        if fits and count:
            return cells, separator, count
    return [], BLANKS, 0


def _completed(header: TableLayout, head: list[str], place: str, given: Roles) -> TableLayout:
    """The rows below a header tell the column of the videos."""
    names = [re.sub(r"\W+", "_", cell).strip("_").lower() for cell in header.names]
    if twice := [each for each in names if each and names.count(each) > 1]:
        raise DatasetError(f"{place}: two columns are named {twice[0]!r}. Rename one.")
    likely = [column_of(names, given.get("video")), *named(names, VIDEO_NAMES)]
    video = next((each for each in likely if each in names), names[0])
    layout = header._replace(names=names, video=names.index(video))
    columns = dict(zip(names, zip_longest(*layout.rows(head[header.start :])), strict=False))
    if found := roles.find_video(columns, given, place):
        video = found[0] if isinstance(found, list) else found
    has_ids = not any(map(roles.is_media, columns.get(video, ())))
    return layout._replace(video=names.index(video), has_ids=has_ids)
