"""The layout of a text table without a header, which has a video and perhaps a label."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import zip_longest

from framefeed.datasets.formats.foreign import conversion_advice
from framefeed.datasets.formats.lists.layout import (
    BLANKS,
    PATH_END,
    SEPARATORS,
    TableLayout,
    is_comment,
    is_empty,
    unwrapped,
)
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.roles import Roles, is_media
from framefeed.errors import DatasetError
from framefeed.sources import is_url

_MOT = re.compile(r"(-?[\d.]+, ?){8,9}-?[\d.]+\s*")
_FILE_NAME = re.compile(r".*[^\s.]\.[A-Za-z]\w{1,3}")
_ALIGNED_WITH_TABS = re.compile(r"[^\t]+\t\t+[^\t]+\n")
_KINETICS = ["label", "youtube_id", "time_start", "time_end", "split"]


def find_columns(head: list[str], name: str, finder: VideoFinder, given: Roles) -> TableLayout:
    """The layout of a list's first lines. The column with the most videos is the video's."""
    lines = {at: line for at, line in enumerate(head) if not is_empty(line)}
    if not given and all(map(_MOT.fullmatch, lines.values())):
        raise DatasetError(f"{name}: {conversion_advice('MOT')}")
    data = [at for at, line in lines.items() if not is_comment(line)]
    with_paths = [at for at in data if PATH_END.search(lines[at])]
    layout = _find_separator([lines[at] for at in with_paths or data], finder)
    if _is_by_position(given) and layout.names[1:]:
        layout = layout._replace(names=[])  # which lets a line have any number of words
    rows = {at: [*map(unwrapped, layout.split(lines[at]))] for at in with_paths or data}
    if not with_paths and (kinetics := [at for at in rows if _is_kinetics(rows[at])]):
        return layout._replace(names=_KINETICS, video=1, start=kinetics[0])

    is_video: Callable[[str], object] = is_media if with_paths else finder.matches
    samples = [at for at in rows if any(map(is_video, rows[at]))]
    first = min(samples or lines)
    place = f"{name}, line {first + 1}: {lines[first].strip()!r:.120}"
    if not samples:
        raise DatasetError(
            f"{place} names no video in {finder.folder}, nor do the lines after it. Write paths "
            "with extensions, add a header such as path,label, or pass the videos' folder as root."
        )
    columns = [*zip_longest(*(rows[at] for at in samples), fillvalue="")]
    counts = [len(set(filter(is_video, cells))) for cells in columns]
    names = _names(columns, counts.index(max(counts)), given)
    layout = TableLayout(layout.separator, names, names.index("path"), has_ids=not with_paths)

    if "label" in names and not _is_by_position(given):
        labels = columns[names.index("label")]
        are_words = layout.separator == BLANKS and not re.search('["\t]', lines[first])
        has_more = sum(map(bool, rows[first])) > 2 or (are_words and _are_two_cells(labels))
        if layout.has_ids and any(counts[: layout.video]):
            raise _needs_header(place, "more than one column that names videos")
        if has_more or PATH_END.search(labels[0]):
            raise _needs_header(place, "more than a path and a label")
    early = (at for at in lines if at < first and _is_row(lines[at], layout, columns, finder))
    return layout._replace(start=min([*early, first, *with_paths]))


def _find_separator(lines: list[str], finder: VideoFinder) -> TableLayout:
    """The separator is what follows most paths, or else one that most lines have."""
    path_alone, two_cells = TableLayout(BLANKS, ["path"]), ["", ""]
    ends = [end for line in lines if (end := PATH_END.search(line.strip(" \n")))]
    if after := Counter(end[1] or BLANKS for end in ends if end[1] or end.end() < len(end.string)):
        separator = after.most_common(1)[0][0]
        is_aligned = BLANKS in after or any(map(_ALIGNED_WITH_TABS.fullmatch, lines))
        return TableLayout(BLANKS if separator == "\t" and is_aligned else separator, two_cells)

    def exists(path: str) -> object:
        return (is_url(path) or finder.exists(path)) if ends else finder.matches(path)

    # Only the files tell `a, b.mp4` and `1 x.mp4` from a label and a path.
    few = [line.strip() for line in lines[:5] if re.search(r"[\s,;|:]", line.strip())]
    if any(map(exists, few)):
        return path_alone
    for separator in SEPARATORS:
        if 2 * sum(separator in line for line in lines) > len(lines):
            return TableLayout(separator, two_cells)
    if not ends:
        return TableLayout(BLANKS, two_cells)
    tails = [line[gap.end() :].strip("\"'") for line in few for gap in re.finditer(r"\s+", line)]
    return TableLayout(BLANKS, two_cells, video=1) if any(map(exists, tails)) else path_alone


def _is_by_position(given: Roles) -> bool:
    return any(re.fullmatch(r"[][\d, ]+", str(column)) for column in given.values())


def _names(columns: Sequence[Sequence[str]], video: int, given: Roles) -> list[str]:
    """The fullest column beside the video's is the label, unless positions say more."""
    positions = [str(at) for at in range(len(columns))]
    video = int(given["video"]) if str(given.get("video")) in positions else video
    others = [at for at, cells in enumerate(columns) if at != video and any(cells)]
    if _is_by_position(given):
        names = positions
        if len(others) == 1 and given.keys() == {"video"}:
            names[others[0]] = "label"
    else:
        names = [""] * len(columns)
        label = min(others, key=lambda at: columns[at].count(""), default=video)
        names[label] = "labels" if given.get("label") == "labels" else "label"
    names[video] = "path"
    return names


def _is_row(
    line: str, layout: TableLayout, columns: Sequence[Sequence[str]], finder: VideoFinder
) -> bool:
    """Whether a line above the first video is no title, but a row whose video is odd or gone."""
    if len(cells := layout.split(line)) != len(columns):
        return False
    path, label = cells[layout.video], 1 if layout.video == 0 else 0
    if is_comment(line):
        return "." in path and finder.exists(path)
    if len(cells) == 1:
        return " " not in path if layout.has_ids else finder.exists(path)
    text, labels = cells[label], columns[label]
    is_label = text in labels or (text.isdigit() and labels[0].isdigit())
    return bool(_FILE_NAME.fullmatch(path)) or (layout.has_ids and is_label)


def _are_two_cells(labels: Sequence[str]) -> bool:
    """`0 train` and `cat 0` are two cells, but `class 0` beside `class 1` is a name."""
    if not all(" " in label for label in labels):
        return False
    firsts, lasts = ({label.split()[at] for label in labels} for at in (0, -1))
    return all(map(str.isdigit, firsts)) or (all(map(str.isdigit, lasts)) and len(firsts) > 1)


def _is_kinetics(cells: list[str]) -> bool:
    return len(cells) == 5 and len(cells[1]) == 11 and (cells[2] + cells[3]).isdecimal()


def _needs_header(place: str, cause: str) -> DatasetError:
    return DatasetError(
        f"{place} has {cause}, and no header says which is which. Add one, such as "
        "path,label,frames, or pass positions, as in columns={'video': 0, 'label': 2}."
    )
