"""The `.txt` and `.json` files that lie beside a video and have its name."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, MutableMapping
from contextlib import closing
from typing import Any

from framefeed._support.text import decode_likely_utf8
from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.shards.fields import FIELD_BYTES
from framefeed.errors import DatasetError, SourceError
from framefeed.sources import as_source, is_url

SIDECAR_FIELDS = ("txt", "json")


class SidecarFields(MutableMapping[str, Any]):
    """Fields that are each read from a file when first asked for. Others may be added."""

    def __init__(self, files: Mapping[str, str], known: Mapping[str, Any] | None = None) -> None:
        self.files = dict(files)
        """The path or URL of each field that comes from a file."""
        self.known = dict(known or {})
        """The other fields."""
        self._read: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self.files:
            return self.known[name]
        if name not in self._read:
            self._read[name] = _read_field(name, self.files[name])
        return self._read[name]

    def __setitem__(self, name: str, value: Any) -> None:
        self.files.pop(name, None)
        self.known[name] = value

    def __delitem__(self, name: str) -> None:
        if self.files.pop(name, None) is None:
            del self.known[name]

    def __contains__(self, name: object) -> bool:
        return name in self.files or name in self.known

    def __iter__(self) -> Iterator[str]:
        return iter([*self.files, *self.known])

    def __len__(self) -> int:
        return len(self.files) + len(self.known)

    def __or__(self, other: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **other}

    def copy(self) -> SidecarFields:
        return SidecarFields(self.files, self.known)

    def __repr__(self) -> str:
        return f"<fields {', '.join(self)}>"


def _read_field(field: str, location: str) -> Any:
    """A bad file costs a warning and not the sample, since the field may not be wanted at all."""
    try:
        with closing(as_source(location)) as source:
            FIELD_BYTES.check(source.size, source.name, "the field")
            data = source.read(0, source.size)
    except SourceError as error:
        if is_url(location):  # a server's bad moment is for the loader's on_error
            raise
        warn(f"fields[{field!r}] is None. {error}")
        return None
    try:
        text = decode_likely_utf8(data, source.name)
    except DatasetError as error:
        warn(f"{error} Until then, fields[{field!r}] has escapes such as \\xff for those bytes.")
        return data.decode("utf-8", "backslashreplace")
    try:
        return json.loads(text) if field == "json" else text
    except (ValueError, RecursionError) as error:
        warn(f"{source.name}: not valid JSON: {error}. Until it is, fields['json'] is its text.")
        return text
