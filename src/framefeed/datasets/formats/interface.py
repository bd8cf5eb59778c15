"""What a format supplies, and what it is told about a source."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from framefeed.datasets.dataset import Dataset


class SourcePath(NamedTuple):
    """One path or URL that a source stands for.

    The formats are first asked without `start`, so that many remote files cost no request each.
    Only if none recognises the name is the file read, once, and are they all asked again.
    """

    location: str
    name: str
    """The last part of the location, without a URL's query."""
    is_folder: bool
    is_alone: bool
    """Whether the user named exactly this, with no pattern and nothing beside it."""
    start: bytes | None = None
    """The first 512 bytes of a file."""


class Format(NamedTuple):
    """One line of `formats.table.FORMATS`."""

    noun: str
    """What messages call one of its files or folders, such as "shard"."""
    recognises: Callable[[SourcePath], bool]
    open: Callable[..., Dataset]
    """Takes the recognised locations, a name for messages, and each of `options` by keyword."""
    options: tuple[str, ...] = ()
    """The options of `open_dataset` that it takes. Any other is refused, except `workers`."""
    several_subsets: bool = False
    """Whether `subset` may be a list of names."""
    records_listing: bool = False
    """Whether `open` tells `locations.consulted` of all that its samples depend on.

    A saved index then stands in for `open`. Otherwise it only supplies the videos' packet tables.
    """
    recognises_object: Callable[[object], bool] = lambda source: False
    """Whether it takes a source that is in memory, which `open` gets in place of the locations."""


def name_of(locations: list[str]) -> str:
    """What messages call some paths, URLs or patterns."""
    return locations[0] + (f" and {len(locations) - 1:,} more" if len(locations) > 1 else "")
