"""The lists of well-known datasets, and what makes plain rows of theirs."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from framefeed.datasets.formats.rows.chunks import Chunk, Row, chunks_of
from framefeed.datasets.formats.rows.roles import SPANS, Roles, is_media, plain
from framefeed.datasets.formats.rows.span_cells import as_number
from framefeed.errors import DatasetError


class KnownLayout(NamedTuple):
    name: str
    signs: str
    """The plain names of the columns that tell it."""
    roles: Roles
    rewrite: Callable[[Row], Iterator[Row]] | None = None

    def plain_chunks(self, chunk: Chunk) -> Iterable[Chunk]:
        if self.rewrite is None:
            return [chunk]
        rows = []
        for at, text in enumerate(chunk.texts):
            try:
                rows += [(chunk.numbers[at], row) for row in self.rewrite(chunk.unpack(text))]
            except (ValueError, TypeError, LookupError, SyntaxError, RecursionError) as error:
                cause = f"not a row of {self.name}: {error}. Correct or remove it."
                raise DatasetError(f"{chunk.place(at)}: {cause}") from None
        return chunks_of(rows, chunk.prefix)


def _kinetics(row: Row) -> Iterator[Row]:
    keys = {plain(key): key for key in row}
    name, start, end = keys["youtubeid"], keys["timestart"], keys["timeend"]
    for key in start, end:
        if (seconds := as_number(row[key])) is None or seconds % 1:
            raise ValueError("a Kinetics file is named by whole seconds")
        row[key] = int(seconds)
    yield row | {"path": row[name] and f"{row[name]}_{row[start]:06d}_{row[end]:06d}"}


def _segments(row: Row) -> Iterator[Row]:
    """One list has pairs of times, and every list of that length has a value for each pair."""
    printed = [key for key, each in row.items() if isinstance(each, str) and each.startswith("[")]
    row |= {key: ast.literal_eval(row[key]) for key in printed}
    spans = row.pop("timestamp", None) or row.pop("timestamps", None) or [(None, None)]
    lists = [key for key, each in row.items() if isinstance(each, list) and len(each) == len(spans)]
    shared = {key: each for key, each in row.items() if key not in lists}
    for at, (start, end) in enumerate(spans):
        own = {key.replace("sentences", "sentence"): row[key][at] for key in lists}
        yield shared | own | {"start": start, "end": end}


def _activitynet(row: Row) -> Iterator[Row]:
    for each in row.pop("annotations") or [{"segment": (None, None), "label": None}]:
        yield row | {"start": each["segment"][0], "end": each["segment"][1], "label": each["label"]}


_TIMES = {"start": "start", "end": "end"}
_WHOLE = dict.fromkeys(SPANS)  # their times are those of the video that the file was cut from
_PANDA = _TIMES | {"video": "videoID", "label": None}  # its URLs are of web pages
_MSR_VTT = _WHOLE | {"video": "video_id", "label": "category"}
_EPIC = {"start": "start_timestamp", "end": "stop_timestamp"}
_LAYOUTS = [
    KnownLayout("Kinetics", "youtubeid timestart timeend", _WHOLE, _kinetics),
    KnownLayout("Something-Something", "id template", {"label": "template"}),
    KnownLayout("Panda-70M", "videoid url timestamp caption", _PANDA, _segments),
    KnownLayout("ActivityNet Captions", "videoid timestamps sentences", _TIMES, _segments),
    KnownLayout("ActivityNet", "videoid annotations subset duration", _TIMES, _activitynet),
    KnownLayout("MSR-VTT", "videoid senid starttime", _MSR_VTT),
    KnownLayout("EPIC-Kitchens", "narrationid starttimestamp stoptimestamp", _EPIC),
]
_OTHER = KnownLayout("", "", {})


def layout_of(chunk: Chunk, given: Roles) -> KnownLayout:
    """A list that has been given a column of paths is its user's own, and is not rewritten."""
    names = set(map(plain, chunk.columns))
    layout = next((each for each in _LAYOUTS if names.issuperset(each.signs.split())), _OTHER)
    firsts = [cells[0] for key, cells in chunk.columns.items() if "url" not in plain(key)]
    paths = [*filter(is_media, firsts)] if layout.rewrite else []
    if layout.name == "Kinetics" and re.search(r"_\d{6}_\d{6}\.", str(paths)):
        return _OTHER._replace(roles=_WHOLE)  # the files are cut already
    is_uncut = layout.name == "Kinetics" and given.keys() & {"video", *SPANS}
    return _OTHER if paths or is_uncut else layout
