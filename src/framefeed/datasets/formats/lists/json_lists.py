"""Lists in JSON: an array of objects, one object a line, or one object that holds them."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from framefeed.datasets.formats.foreign import conversion_advice
from framefeed.datasets.formats.rows.chunks import Chunk, Row, chunks_of
from framefeed.datasets.formats.rows.roles import CHAT, IMAGE_NAMES, PATH_NAMES, is_media, named
from framefeed.errors import DatasetError

STARTS_AS_JSON = re.compile(r"""\s*(?:(?:#|//).*\n\s*)*(?:\{\s*["'}]|\[\s*["'{\[\]])""")
_BETWEEN_VALUES = re.compile(r"(?:[\s,\x1e]|(?:#|//).*)*")
_ARRAY_A_LINE = re.compile(r"\[.*\]\s*\n\s*\[")
_MEDIA_KEY = re.compile(r'"(?:video|image)(?:s|_path|_file)?"\s*:')
_decode = json.JSONDecoder().raw_decode


def read_objects(text: str, name: str) -> Iterator[Chunk]:
    values, prefix = _values(text, name), f"{name}, line"
    first = [*islice(values, 2)]
    values = chain(first, values)
    if len(first) == 1 and (inner := _rows_inside(first[0][1], name)) is not None:
        values, prefix = enumerate(inner, 1), f"{name}, entry"
    has_media = _MEDIA_KEY.search(text) is not None
    rows = ((at, _as_row(value, f"{prefix} {at}", has_media)) for at, value in values)
    return chunks_of(rows, prefix)


def _as_row(value: Any, place: str, has_media: bool) -> Row:
    if isinstance(value, str):
        return {"path": value}
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
        return {"path": value[0], "label": value[1]}
    if not isinstance(value, dict) or not value:
        raise DatasetError(f'{place}: {value!r:.80} is no sample. Write {{"path": "a.mp4"}}.')
    if has_media and value.keys() & CHAT and not named(value, PATH_NAMES + IMAGE_NAMES):
        return value | {"video": None}  # or the conversation's id would pass for a video's name
    return value


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each value at the top, or in an array at the top, with the line on which it starts."""

    def skip(at: int) -> int:
        return match.end() if (match := _BETWEEN_VALUES.match(text, at)) else at

    in_array = text[skip(0)] == "[" and not _ARRAY_A_LINE.match(text, skip(0))
    at, line, counted = skip(skip(0) + in_array), 1, 0
    try:
        while at < len(text) and not (in_array and text[at] == "]"):
            line, counted = line + text.count("\n", counted, at), at
            value, at = _decode(text, at)
            yield line, value
            at = skip(at)
        if in_array and at == len(text):
            raise json.JSONDecodeError("the array is not closed", text, at)
        if in_array and skip(at + 1) < len(text):
            raise json.JSONDecodeError("more text follows the array", text, at)
    except (ValueError, RecursionError) as error:
        line, cause = getattr(error, "lineno", line), getattr(error, "msg", str(error))
        raise DatasetError(f"{name}, line {line}: not valid JSON: {cause}. Repair it.") from None


def _rows_inside(value: Any, name: str) -> list[Any] | None:
    """The rows in a file's only object, if it is not a row itself."""
    if not isinstance(value, dict) or not value:
        return None
    arrays = {key: each for key, each in value.items() if isinstance(each, list)}
    if any(is_media(each) for key, each in value.items() if key not in arrays):
        return None
    if arrays.keys() >= {"images", "annotations"}:
        raise DatasetError(f"{name}: {conversion_advice('COCO')}")
    if arrays.keys() >= {"videos", "sentences"}:
        return _msr_vtt(arrays["videos"], arrays["sentences"], name)
    if all(map(is_media, value)):
        rows = [each if isinstance(each, dict) else {"label": each} for each in value.values()]
        return [{"path": path} | row for path, row in zip(value, rows, strict=True)]
    by_id = value.get("database", value)  # as in ActivityNet
    if isinstance(by_id, dict) and all(isinstance(each, dict) for each in by_id.values()):
        return [{"video_id": key} | each for key, each in by_id.items()]
    is_wrapper = arrays.keys() & {"data", "videos", "samples", "items", "annotations"}
    is_described = value.keys() & {"id", "label", "caption", "text", "question"}
    is_row = value.keys() & CHAT or (is_described and any(map(is_media, arrays.values())))
    return arrays.popitem()[1] if is_wrapper and len(arrays) == 1 and not is_row else None


def _msr_vtt(videos: list[Row], sentences: list[Row], name: str) -> list[Row]:
    """A row for each sentence, and for each video that has none."""
    try:
        by_id = {video["video_id"]: video for video in videos}
        rows = [by_id.get(each["video_id"], {}) | each for each in sentences]
    except (TypeError, KeyError):
        raise DatasetError(f"{name}: each video and sentence needs a video_id.") from None
    captioned = {row["video_id"] for row in rows}
    return rows + [video | {"sen_id": None} for key, video in by_id.items() if key not in captioned]
