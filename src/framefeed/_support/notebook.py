"""Lets an object show itself in a notebook without importing the layer that draws it."""

from __future__ import annotations

from functools import singledispatch


@singledispatch
def notebook_png(value: object) -> bytes | None:
    """A picture of `value`, or None. `framefeed.preview` registers what it can draw."""
    return None
