"""Finds the text that describes a sample among its fields."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from framefeed.errors import FramefeedError

_NAMES = (
    *("caption", "txt", "text", "sentence", "narration", "description", "prompt", "task"),
    *("conversation", "message", "value", "content"),  # chats, and the turns in them
    *("json", "title", "name"),  # WebVid's caption is its `name`
)
_RANKS = {form: rank for rank, name in enumerate(_NAMES) for form in (name, f"{name}s")}
_MAX_DEPTH = 5
_MAX_ITEMS = 20


def caption_of(value: Any, depth: int = 0) -> str:
    """The text of the field that is most likely a caption, or "". A list's texts are joined."""
    if isinstance(value, str) or depth > _MAX_DEPTH:
        return value.strip() if isinstance(value, str) else ""
    if isinstance(value, list | tuple):
        return " / ".join(filter(None, (caption_of(it, depth + 1) for it in value[:_MAX_ITEMS])))
    if isinstance(value, Mapping):
        ranks = {name: rank for name in value if (rank := _rank(name)) is not None}
        for name in sorted(ranks, key=ranks.__getitem__):
            with suppress(FramefeedError):  # a field is read only now, and may be damaged
                if text := caption_of(value[name], depth + 1):
                    return text
    return ""


def _rank(name: object) -> int | None:
    """`caption` comes before `caption_en`, `short_caption` and `en.txt`; None is no caption."""
    name = str(name).lower()
    if name in _RANKS:
        return 2 * _RANKS[name]
    words = {"caption", "captions", "txt"}.intersection(re.split(r"[^a-z]+", name))
    return 2 * min(map(_RANKS.__getitem__, words)) + 1 if words else None
