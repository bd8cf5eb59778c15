"""Lists in JSON: an array of objects, or one object a line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from framefeed.datasets.formats.lists.columns import ListEntry, Roles, find_roles, is_video_path
from framefeed.errors import DatasetError

_START = re.compile(r"""\s*(?:(?:#|//).*\n\s*)*(?:\{\s*["'}]|\[\s*["'{\[\]])""")
_BETWEEN = re.compile(r"(?:[\s,\x1e]|(?:#|//).*)*")
_WRAPPERS = ("data", "videos", "samples", "items", "annotations")
_decode = json.JSONDecoder().raw_decode


def is_json(text: str) -> bool:
    return _START.match(text) is not None


def read_objects(text: str, name: str) -> Iterator[ListEntry]:
    known: dict[tuple[str, ...], Roles] = {}
    for place, value in _values(text, name):
        if isinstance(value, str):
            value = {"path": value}
        elif isinstance(value, list) and len(value) == 2 and isinstance(value[0], str):
            value = {"path": value[0], "label": value[1]}
        if not isinstance(value, dict):
            raise DatasetError(
                f'{place}: {value!r:.80} is no sample. Write {{"path": "a.mp4", "label": 0}}.'
            )
        if (names := tuple(value)) not in known:
            with_videos = [key for key, each in value.items() if is_video_path(each)]
            if (roles := find_roles(names, with_videos, place)) is None:
                raise DatasetError(
                    f"{place}: none of the keys {list(names[:8])} names a video. Call that one "
                    '"path".'
                )
            known[names] = roles
        yield ListEntry(place, value, known[names])


def _values(text: str, name: str) -> Iterator[tuple[str, Any]]:
    """Each value at the top, or in an array at the top, with the line on which it starts."""
    at = _skip(text, 0)
    in_array = text[at] == "[" and not re.compile(r"\[.*\]\s*\n\s*\[").match(text, at)
    at = _skip(text, at + in_array)
    line, counted, is_first = 1, 0, True
    while at < len(text) and not (in_array and text[at] == "]"):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = _decode(text, at)
        except (ValueError, RecursionError) as error:
            raise DatasetError(
                f"{name}, line {getattr(error, 'lineno', line)}: not valid JSON: "
                f"{getattr(error, 'msg', error)}, in the sample that starts on line {line}. "
                "Repair it."
            ) from None
        at = _skip(text, at)
        if is_first and at == len(text) and (wrapped := _unwrap(value)) is not None:
            yield from ((f"{name}, entry {n}", each) for n, each in enumerate(wrapped, 1))
        else:
            yield f"{name}, line {line}", value
        is_first = False
    if in_array and (at == len(text) or _skip(text, at + 1) < len(text)):
        line += text.count("\n", counted, at)
        cause = "the array is not closed" if at == len(text) else "more text follows the array"
        raise DatasetError(f"{name}, line {line}: not valid JSON: {cause}. Repair it.")


def _skip(text: str, at: int) -> int:
    match = _BETWEEN.match(text, at)
    return match.end() if match else at


def _unwrap(value: Any) -> list[Any] | None:
    """The samples in a file's only object, if it is not a sample itself."""
    if not isinstance(value, dict) or any(map(is_video_path, value.values())):
        return None
    if value and all(map(is_video_path, value)):
        return [
            {"path": path, **(each if isinstance(each, dict) else {"label": each})}
            for path, each in value.items()
        ]
    arrays = [each for each in value.values() if isinstance(each, list)]
    is_wrapper = len(arrays) == 1 and any(isinstance(value.get(key), list) for key in _WRAPPERS)
    return arrays[0] if is_wrapper else None
