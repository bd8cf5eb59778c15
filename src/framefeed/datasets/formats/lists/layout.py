"""A text table's separator, header and columns, from its first lines.

A header is a line of known names above the first video. Without one, the separator is whatever
stands next to the videos' names.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

from framefeed.datasets.formats.foreign import conversion_advice
from framefeed.datasets.formats.rows import roles
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.roles import MEDIA_ENDING
from framefeed.errors import DatasetError
from framefeed.sources import is_url

BLANKS = " "
_SEPARATORS = ("\t", ",", ";", "|", "::")
_ENDING = rf"(?<=\S){MEDIA_ENDING}"
_PATH_END = re.compile(rf"{_ENDING}(?:\?\S*)?(?=\s|$)", re.IGNORECASE)
_AFTER = r"""(?:\?[^\s,;|"']*)?["']?(?:\s*?([\t,;|]|::(?!\w+://))|\s|$)"""
_MENTION = re.compile(_ENDING + _AFTER, re.IGNORECASE)
_WORD = re.compile(r""""([^"]*)"(?=\s|$)|'([^']*)'(?=\s|$)|(\S+)""")
_FILE_NAME = re.compile(r".*[^\s.]\.[A-Za-z]\w{1,3}")
_PROSE = re.compile(r"[,;|:]|\s(and|for|list|of|per|the|with)(\s|$)", re.IGNORECASE)
_MOT = re.compile(r"(-?[\d.]+, ?){8,9}-?[\d.]+\s*")
_KINETICS = ["label", "youtube_id", "time_start", "time_end", "split"]


class TableLayout(NamedTuple):
    separator: str
    names: list[str]
    """Of each column; empty for one that must hold nothing."""
    video: int = 0
    start: int = 0
    """How many lines come before the first sample."""
    header: str = ""
    has_ids: bool = False
    """Whether it names its videos without extensions."""

    def split(self, line: str) -> list[str]:
        """One line's cells. Between blanks, only the video and the last cell may hold blanks."""
        if self.separator != BLANKS:
            line = line.replace("::", "\x1f") if self.separator == "::" else line
            cells = next(csv.reader([line], **self.dialect), [])
            return [cell.strip() for cell in cells]
        cells, text = [], line.strip()
        while text and (word := _WORD.match(text)):
            is_quoted, stop = word[3] is None, word.end()
            if len(cells) == len(self.names) - 1 and stop < len(text):
                is_quoted, stop = False, len(text)
            elif len(cells) == self.video and not is_quoted and (end := _PATH_END.search(text)):
                stop = end.end()
            cells.append(text[1 : stop - 1] if is_quoted else text[:stop])
            text = text[stop:].lstrip()
        return cells + [""] * line.endswith("\t\n")

    @property
    def dialect(self) -> dict[str, Any]:
        """For `csv`, which takes no separator of two characters."""
        return {"delimiter": self.separator.replace("::", "\x1f"), "skipinitialspace": True}


def find_layout(head: list[str], name: str, finder: VideoFinder, given: roles.Roles) -> TableLayout:
    lines = {at: each for at, each in enumerate(head) if re.search(r"[^-=+|:,;\s]", each)}
    data = {at: line for at, line in lines.items() if not line.lstrip().startswith("#")}
    samples = {at: line for at, line in data.items() if _MENTION.search(line)}
    if not lines:
        raise DatasetError(f"{name}: no video, as the list is empty. Check the path.")
    if header := _header(lines, data, min(samples, default=len(head)), given):
        return _with_header(header, head[header.start :], name, given)
    is_path: Callable[[str], Any] = roles.is_media if samples else finder.matches
    layout = _separated([*(samples or data).values()], finder, given)
    rows = {at: [each.strip("'") for each in layout.split(line)] for at, line in lines.items()}
    if not samples and (kinetics := [at for at in data if _is_kinetics(rows[at])]):
        return layout._replace(names=_KINETICS, video=1, start=kinetics[0])
    if not given and all(_MOT.fullmatch(line) for line in lines.values()):
        raise DatasetError(f"{name}: {conversion_advice('MOT')}")
    found = [at for at in samples or data if any(map(is_path, rows[at]))]
    first = (found or [*lines])[0]
    place = f"{name}, line {first + 1}: {lines[first].strip()!r:.120}"
    if not found:
        raise DatasetError(
            f"{place} names no video in {finder.folder}, nor do the lines after it. Write paths "
            "with extensions, add a header such as path,label, or pass the videos' folder as root."
        )
    columns = [*zip_longest(*(rows[at] for at in found), fillvalue="")]
    counts = [len(set(filter(is_path, cells))) for cells in columns]
    video = counts.index(max(counts))
    video = (
        int(given["video"]) if str(given.get("video")) in map(str, range(len(columns))) else video
    )
    others = [at for at, cells in enumerate(columns) if at != video and any(cells)]
    label = max(others, key=lambda at: sum(map(bool, columns[at])), default=None)
    labels = () if label is None else columns[label]
    names = [{video: "path", label: "label"}.get(at, "") for at in range(len(columns))]
    if _is_by_position(given):
        names = [str(at) if at != video else "path" for at in range(len(columns))]
        if len(others) == 1 and not {"label"} & given.keys() and len(given) == 1:
            names[others[0]] = "label"
    elif given.get("label") == "labels":
        names = [each.replace("label", "labels") for each in names]
    elif (is_twice := not samples and any(counts[:video])) or (
        sum(map(bool, rows[first])) > 2
        or any(map(_MENTION.search, labels[:1]))
        or (layout.separator == BLANKS and not {*'"\t'} & {*lines[first]} and _are_two(labels))
    ):
        cause = "more than one column that names videos" if is_twice else "more than a path"
        raise DatasetError(
            f"{place} has {cause} and a label, and no header says which is which. Add one, such "
            "as path,label,frames, or pass positions, as in columns={'video': 0, 'label': 2}."
        )
    layout = TableLayout(layout.separator, names, video, first, has_ids=not samples)
    for at in (at for at in lines if at < first):  # an odd first sample must not pass for a title
        path, text = ("".join(rows[at][each : each + 1]) for each in (video, label or 0))
        is_file = _FILE_NAME.fullmatch(path) and (rows[at][1:] or finder.exists(path))
        is_id = not samples and (not labels or text.isdigit() or text in labels)
        is_alike = at in samples or (len(rows[at]) == len(columns) and (is_file or is_id))
        if is_alike if at in data else "." in path and finder.exists(path):
            return layout._replace(start=at)
    return layout


def _header(
    lines: dict[int, str], data: dict[int, str], stop: int, given: roles.Roles
) -> TableLayout | None:
    """The line above `stop` that names the most columns, with a separator that the next has."""
    names = [e for each in given.values() for e in (each if isinstance(each, list) else [each])]
    wanted = {roles.plain(each) for each in names if isinstance(each, str) and not each.isdigit()}
    best, most = None, (0, False)
    for at in (at for at in lines if at < stop):
        line, after = lines[at].lstrip("# "), min((n for n in data if n > at), default=stop)
        below = "".join(lines[n] for n in lines if n > at) or line
        for separator in (*(each for each in _SEPARATORS if each in line), BLANKS):
            layout = TableLayout(separator, [], -1, at + 1, header=line.strip())
            cells, row = layout.split(line), data.get(after, line)
            known = [e for e in cells if roles.is_known(e) or roles.plain(e) in wanted]
            # In `fps,30` no cell names a column: that is a note above the table.
            count = len({*known, *filter(roles.is_no_label, cells if known else cells[1:])})
            fits = any(cells[1:]) and separator in (below if count > 1 else row)
            if separator == BLANKS:  # a title is words too, so more is asked of this header
                is_alone = not re.search(r"[\s,;|]|::", row.strip())
                fits = len(known) > 1 and len(row.split()) > 1 if cells[1:] else is_alone
                fits = fits and not _PROSE.search(line)
            has_video = roles.named(cells, "video") or ("video" in given and known)
            is_next = after == stop and stop in data
            if fits and count and (is_next or has_video) and (count, is_next) > most:
                best, most = layout._replace(names=cells), (count, is_next)
                break
        if best and most[0] > 1 and at in data and roles.named(best.names, "video"):
            break
    return best


def _with_header(layout: TableLayout, lines: list[str], name: str, given: Any) -> TableLayout:
    names = [re.sub(r"\W+", "_", cell).strip("_").lower() for cell in layout.names]
    place = f"{name}, line {layout.start}"
    if twice := [each for each in names if each and names.count(each) > 1]:
        raise DatasetError(f"{place}: two columns are named {twice[0]!r}. Rename one.")
    asked = [roles.column_of(names, given.get("video")), *roles.named(names, "video")]
    layout = layout._replace(
        names=names, video=next((names.index(e) for e in asked if e in names), 0)
    )
    is_csv = layout.separator not in (BLANKS, "::")
    rows = csv.reader(lines, **layout.dialect) if is_csv else map(layout.split, lines)
    columns = dict(zip(names, zip_longest(*rows), strict=False))
    video = roles.find_video(columns, given, place)
    video = (video[0] if isinstance(video, list) else video) or names[layout.video]
    has_ids = not any(map(roles.is_media, columns.get(video, ())))
    return layout._replace(video=names.index(video), has_ids=has_ids)


def _separated(lines: list[str], finder: VideoFinder, given: roles.Roles) -> TableLayout:
    """How lines without a header divide. The names only say how many cells there may be."""
    ends = [found for line in lines if (found := _MENTION.search(line.strip(" \n")))]
    votes = Counter(each[1] or BLANKS for each in ends if each[1] or each.end() < len(each.string))
    few = [line.strip() for line in lines[:5]]
    exists = finder.exists if ends else finder.matches
    if votes:
        separator = votes.most_common(1)[0][0]
        is_aligned = BLANKS in votes or any(re.fullmatch(r"[^\t]+\t\t+[^\t]+\n", e) for e in lines)
        separator = BLANKS if separator == "\t" and is_aligned else separator
    elif any(exists(line) for line in few if re.search(r"[\s,;|:]", line)):
        return TableLayout(BLANKS, [""])
    else:
        common = (each for each in _SEPARATORS if 2 * sum(each in e for e in lines) > len(lines))
        separator = next(common, BLANKS)
    is_last = bool(ends) and not votes
    tails = [line[at.end() :].strip("\"'") for line in few for at in re.finditer(r"\s+", line)]
    if separator == BLANKS and is_last and not any(is_url(e) or finder.exists(e) for e in tails):
        return TableLayout(BLANKS, [""])
    layout = TableLayout(separator, [], int(is_last))
    return layout._replace(names=[] if _is_by_position(given) else ["", ""])


def _is_by_position(given: roles.Roles) -> bool:
    return any(re.fullmatch(r"[][\d, ]+", str(each)) for each in given.values())


def _are_two(labels: tuple[str, ...]) -> bool:
    """`0 train` and `cat 0` are two columns, but `class 0` beside `class 1` is a name."""
    if not all(" " in each for each in labels) or not labels:
        return False
    firsts, lasts = ({each.split()[at] for each in labels} for at in (0, -1))
    return all(map(str.isdigit, firsts)) or (all(map(str.isdigit, lasts)) and len(firsts) > 1)


def _is_kinetics(cells: list[str]) -> bool:
    return len(cells) == 5 and len(cells[1]) == 11 and (cells[2] + cells[3]).isdecimal()
