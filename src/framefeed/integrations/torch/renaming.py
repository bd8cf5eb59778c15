"""Which keys an item or a batch has, and under what names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from framefeed._support.arguments import one_of
from framefeed.errors import OptionError, OptionTypeError
from framefeed.loading.reading.result import PER_VIDEO

_USUAL = (*PER_VIDEO, "label", "key", "sample_index", "dataset_index")
_EXTRAS = ("fields", "annotations")


class Keys:
    """The arguments `rename` and `extras`, checked. `more` are keys beside the usual ones."""

    def __init__(
        self, rename: Mapping[str, str] | None, extras: bool, more: Sequence[str] = ()
    ) -> None:
        self.are_chosen = rename is not None
        if rename is None:
            rename = {name: name for name in (*_USUAL, *more, *(_EXTRAS if extras else ()))}
        if not isinstance(rename, Mapping):
            raise OptionTypeError(
                f'rename={rename!r} must be a dict, such as {{"frames": "pixel_values"}}.'
            )
        for name in rename:
            one_of("A key of rename", name, (*_USUAL, *more, *_EXTRAS))
        if not rename or len(set(rename.values())) < len(rename):
            raise OptionError(f"rename={rename!r} must keep some keys, each under its own name.")
        self._names = dict(rename)

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def select(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The wanted values under their new names, less those that are None."""
        return {new: values[old] for old, new in self._names.items() if values[old] is not None}
