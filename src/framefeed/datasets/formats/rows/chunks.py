"""What every reader hands on: some rows, by column. The well-known layouts become plain rows."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from framefeed.datasets.formats.rows.roles import SPANS, Columns, Roles, is_media, plain
from framefeed.errors import DatasetError

Row = dict[str, Any]
CHUNK_ROWS = 512  # so few that they are gone before the garbage collector looks at them


class Chunk(NamedTuple):
    """Rows that have the same columns."""

    columns: Columns
    texts: Sequence[str]
    """Each row in the form in which it is kept. The picklable `unpack` makes a `Row` of one."""
    unpack: Callable[[str], Row]
    prefix: str
    """With one of `numbers` it says where a row stands, such as `train.csv, line 3`."""
    numbers: Sequence[int]
    classes: dict[str, list[str]] | None = None
    """The names of the classes in their order, for the columns that declare them."""

    def place(self, at: int) -> str:
        return f"{self.prefix} {self.numbers[at]}"


def chunks_of(rows: Iterable[tuple[int, Row]], prefix: str) -> Iterator[Chunk]:
    for (names, _), run in groupby(rows, lambda each: (tuple(each[1]), each[0] // CHUNK_ROWS)):
        numbers, found = zip(*run, strict=True)
        texts = [json.dumps(row, ensure_ascii=False, default=str) for row in found]
        columns = {name: [row[name] for row in found] for name in names}
        yield Chunk(columns, texts, json.loads, prefix, numbers)


def _kinetics(row: Row) -> Iterator[Row]:
    keys = {plain(key): key for key in row}
    name, start, end = keys["youtubeid"], keys["timestart"], keys["timeend"]
    if not all(times := [re.fullmatch(r"(\d+)([.,]0*)?", str(row[key])) for key in (start, end)]):
        raise ValueError("a Kinetics file is named by whole seconds")
    first, last = (int(each[1]) for each in times if each)
    yield row | {start: first, end: last, "path": f"{row[name]}_{first:06d}_{last:06d}"}


def _segments(row: Row) -> Iterator[Row]:
    """One list has pairs of times, and every list of that length has a value for each pair."""
    is_printed = {key: isinstance(each, str) and each[:1] == "[" for key, each in row.items()}
    row = {key: ast.literal_eval(each) if is_printed[key] else each for key, each in row.items()}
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
_MSR_VTT = _WHOLE | {"video": "video_id", "label": "category"}
# Its URLs are of web pages, so a video that is not at hand cannot be fetched.
_PANDA = _TIMES | {"video": "videoID", "label": None}
_EPIC = {"start": "start_timestamp", "end": "stop_timestamp"}
# A layout's name, the plain names that tell it, its roles, and what makes plain rows of its rows.
_LAYOUTS: list[tuple[str, set[str], Roles, Callable[[Row], Iterator[Row]] | None]] = [
    ("Kinetics", {"youtubeid", "timestart", "timeend"}, _WHOLE, _kinetics),
    ("Something-Something", {"id", "template"}, {"label": "template"}, None),
    ("Panda-70M", {"videoid", "url", "timestamp", "caption"}, _PANDA, _segments),
    ("ActivityNet Captions", {"videoid", "timestamps", "sentences"}, _TIMES, _segments),
    ("ActivityNet", {"videoid", "annotations", "subset", "duration"}, _TIMES, _activitynet),
    ("MSR-VTT", {"videoid", "senid", "starttime"}, _MSR_VTT, None),
    ("EPIC-Kitchens", {"narrationid", "starttimestamp", "stoptimestamp"}, _EPIC, None),
]


def plain_chunks(chunk: Chunk, given: Roles) -> tuple[str, Roles, Iterable[Chunk]]:
    """The name of a chunk's layout if it is a known one, that layout's roles, and its rows."""
    names = set(map(plain, chunk.columns))
    for name, signs, roles, rewrite in _LAYOUTS:
        if signs <= names and rewrite is None:
            return name, roles, [chunk]
        if signs <= names and rewrite is not None:
            is_cut = given.keys() & {"video", *SPANS}
            firsts = [cells[0] for key, cells in chunk.columns.items() if "url" not in plain(key)]
            if not (paths := [*filter(is_media, firsts)]) and not (rewrite is _kinetics and is_cut):
                return name, roles, chunks_of(_rewritten(chunk, name, rewrite), chunk.prefix)
            if rewrite is _kinetics and re.search(r"_\d{6}_\d{6}\.", str(paths)):
                return "", roles, [chunk]  # the files are cut already
    return "", {}, [chunk]


def _rewritten(chunk: Chunk, name: str, rewrite: Callable[[Row], Iterator[Row]]) -> Iterator[Any]:
    for at, text in enumerate(chunk.texts):
        try:
            yield from ((chunk.numbers[at], row) for row in rewrite(chunk.unpack(text)))
        except (ValueError, TypeError, LookupError, SyntaxError, RecursionError) as error:
            message = f"{chunk.place(at)}: not a row of {name}: {error}. Correct or remove it."
            raise DatasetError(message) from None
