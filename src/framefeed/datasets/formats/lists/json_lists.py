"""Lists in JSON: an array of objects, one object a line, or one object that holds them."""

import json
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from framefeed.datasets.formats.foreign import conversion_advice
from framefeed.datasets.formats.rows.chunks import Chunk, Row, chunks_of
from framefeed.datasets.formats.rows.roles import is_media, named
from framefeed.errors import DatasetError

STARTS_AS_JSON = re.compile(r"""\s*(?:(?:#|//).*\n\s*)*(?:\{\s*["'}]|\[\s*["'{\[\]])""")
_BETWEEN = re.compile(r"(?:[\s,\x1e]|(?:#|//).*)*")
_MEDIA = re.compile(r'"(?:video|image)(?:s|_path|_file)?"\s*:')
_CHAT = {"conversations", "messages"}
_decode = json.JSONDecoder().raw_decode


def read_objects(text: str, name: str) -> Iterator[Chunk]:
    values, unit = _values(text, name), "line"
    values = chain(first := [*islice(values, 2)], values)
    if len(first) == 1 and (inner := _unwrapped(first[0][1], name)) is not None:
        values, unit = enumerate(inner, 1), "entry"
    has_media = _MEDIA.search(text) is not None
    rows = ((at, _as_row(each, f"{name}, {unit} {at}", has_media)) for at, each in values)
    return chunks_of(rows, f"{name}, {unit}")


def _as_row(value: Any, place: str, has_media: bool) -> Row:
    if isinstance(value, str):
        return {"path": value}
    if isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
        return {"path": value[0], "label": value[1]}
    if not isinstance(value, dict) or not value:
        raise DatasetError(f'{place}: {value!r:.80} is no sample. Write {{"path": "a.mp4"}}.')
    is_chat = has_media and value.keys() & _CHAT and not value.keys() & {"video", "image"}
    # The id of a conversation that has no video must not pass for a video's name.
    return value | {"video": None} if is_chat and not named(value, "video", slice(6)) else value


def _values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each value at the top, or in an array at the top, with the line on which it starts."""

    def skip(at: int) -> int:
        return match.end() if (match := _BETWEEN.match(text, at)) else at

    in_array = text[skip(0)] == "[" and not re.compile(r"\[.*\]\s*\n\s*\[").match(text, skip(0))
    at, line, counted = skip(skip(0) + in_array), 1, 0
    try:
        while at < len(text) and not (in_array and text[at] == "]"):
            line, counted = line + text.count("\n", counted, at), at
            value, at = _decode(text, at)
            yield line, value
            at = skip(at)
        if in_array and (at == len(text) or skip(at + 1) < len(text)):
            cause = "the array is not closed" if at == len(text) else "more text follows the array"
            raise json.JSONDecodeError(cause, text, at)
    except (ValueError, RecursionError) as error:
        place, cause = getattr(error, "lineno", line), getattr(error, "msg", str(error))
        raise DatasetError(f"{name}, line {place}: not valid JSON: {cause}. Repair it.") from None


def _unwrapped(value: Any, name: str) -> list[Any] | None:
    """The rows in a file's only object, if it is not a row itself."""
    if not isinstance(value, dict) or not value:
        return None
    arrays = {key: each for key, each in value.items() if isinstance(each, list)}
    if any(is_media(each) for key, each in value.items() if key not in arrays):
        return None
    if arrays.keys() >= {"images", "annotations"}:
        raise DatasetError(f"{name}: {conversion_advice('COCO')}")
    if arrays.keys() >= {"videos", "sentences"}:  # MSR-VTT: a row for each caption
        try:
            videos = {each["video_id"]: each for each in arrays["videos"]}
            rows = [videos.get(each["video_id"], {}) | each for each in arrays["sentences"]]
        except (TypeError, KeyError):
            raise DatasetError(f"{name}: each video and sentence needs a video_id.") from None
        captioned = {row["video_id"] for row in rows}
        return rows + [each | {"sen_id": None} for n, each in videos.items() if n not in captioned]
    if all(map(is_media, value)):
        rows = [each if isinstance(each, dict) else {"label": each} for each in value.values()]
        return [{"path": path} | row for path, row in zip(value, rows, strict=True)]
    by_id = value.get("database", value)  # as in ActivityNet
    if isinstance(by_id, dict) and all(isinstance(each, dict) for each in by_id.values()):
        return [{"video_id": key} | each for key, each in by_id.items()]
    is_wrapper = arrays.keys() & {"data", "videos", "samples", "items", "annotations"}
    is_described = value.keys() & {"id", "label", "caption", "text", "question"}
    is_row = value.keys() & _CHAT or (is_described and any(map(is_media, arrays.values())))
    return arrays.popitem()[1] if is_wrapper and len(arrays) == 1 and not is_row else None
