"""A sample to tar members, by WebDataset's conventions wherever they can hold it."""

from __future__ import annotations

import io
import json
import numbers
import re
import zipfile
from collections.abc import Mapping
from contextlib import closing
from typing import Any

import numpy as np

from framefeed.annotations import Placement
from framefeed.datasets import Sample
from framefeed.datasets.formats.pack.notes import (
    EPISODE_FIELD,
    NOTE_VERSION,
    ROW_NOTE_VERSION,
    SAMPLE_NOTE,
    SPAN_NOTE_VERSION,
    TIMELINE_FIELD,
)
from framefeed.datasets.formats.pack.packed_annotations import annotation_entries
from framefeed.datasets.formats.pack.packed_episodes import has_row_values, row_entries
from framefeed.datasets.formats.shards import MemberFields
from framefeed.datasets.formats.shards.fields import decode_field
from framefeed.datasets.formats.shards.grouping import camera_names
from framefeed.errors import DatasetError, OptionError, OptionTypeError
from framefeed.packing.files import pieces

_PLAIN_FIELD = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}(\.[a-z0-9_-]{1,31}){0,2}")
# A dot would start the field. The rest is skipped by readers, or unsafe to extract.
_UNSAFE_IN_KEY = re.compile(r"[.%\\\x00-\x1f\x7f\ud800-\udfff]|^/|/$|(?<=/)/|^_(?=_)")
_MAX_NAME_BYTES = 140  # with a field, within the 255 that file systems allow
_MAX_KEY_BYTES = 1000


class MemberKeys:
    """Gives each sample a key that WebDataset reads back whole, and that no other has."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def add(self, key: object, position: int) -> str:
        text = _UNSAFE_IN_KEY.sub(_escaped, "" if key is None else str(key))
        encoded = text.encode()
        longest = max(map(len, encoded.split(b"/")))
        if not 0 < longest <= _MAX_NAME_BYTES or len(encoded) > _MAX_KEY_BYTES:
            text = f"{position:09}"
        unique = text
        while unique in self._uses:
            self._uses[text] += 1
            unique = f"{text}~{self._uses[text]}"
        self._uses[unique] = 1
        return unique


def _escaped(match: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in match[0].encode("utf-8", "surrogatepass"))


def to_json_bytes(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), default=_plain).encode()


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"a pack cannot hold the {type(value).__name__} {value!r:.60}")


class SampleMembers:
    """All that a pack stores of a sample but the bytes of its videos, timeline and episode.

    Args:
        extensions: Of the stored videos, by their names in the sample.
        placements: By video name, where resizing has moved the pixels that annotations describe.
        linked: By video name, the path of an earlier member that holds its bytes.
    """

    def __init__(
        self,
        sample: Sample,
        key: str,
        extensions: Mapping[str | None, str],
        placements: Mapping[str | None, Placement] | None = None,
        linked: Mapping[str | None, str] | None = None,
    ) -> None:
        self.data: dict[str, bytes] = {}
        """By field."""
        self.videos: dict[str | None, str] = {}
        """The field of each video."""
        self._taken = {"cls", SAMPLE_NOTE, TIMELINE_FIELD, EPISODE_FIELD}
        self._note: dict[str, Any] = {} if sample.key == key else {"key": sample.key}
        for name, extension in extensions.items():
            self.videos[name] = self._claim(extension if name is None else f"{name}.{extension}")
        try:
            self._add_label(sample.label)
            for name in () if has_row_values(sample) else sample.fields:
                self._add_field(name, sample.fields)
            self._note |= annotation_entries(sample, placements or {}) | row_entries(sample)
            self._add_note(sample, linked or {})
        except OptionError as error:
            raise OptionError(f"{sample!r}: {error}.") from error
        except (TypeError, ValueError, RecursionError) as error:
            if isinstance(error, OSError | DatasetError):
                raise
            raise OptionTypeError(
                f"{sample!r}: {error}. Labels and fields must be JSON values or arrays of "
                "numbers; a field may also be bytes."
            ) from error

    def _claim(self, field: str) -> str:
        """The field, or another with the ending that tells readers how to decode it."""
        *_, before, ending = f".{field.lower()}".split(".")
        ending = f"{before}.gz".lstrip(".") if ending == "gz" else ending
        number = 0
        while field in self._taken or not _PLAIN_FIELD.fullmatch(field):
            field = f"field{number}.{ending if _PLAIN_FIELD.fullmatch(ending) else 'bin'}"
            number += 1
        self._taken.add(field)
        return field

    def _add_label(self, label: Any) -> None:
        if isinstance(label, numbers.Integral) and not isinstance(label, bool):
            self.data["cls"] = str(int(label)).encode()
        elif _is_array(label):
            self._note["label_field"] = field = self._claim("label.npy")
            self.data[field] = _npy(label)
        elif label is not None:
            self._note["label"] = label

    def _add_field(self, name: str, fields: Mapping[str, Any]) -> None:
        if not isinstance(name, str):
            raise TypeError(f"the name of the field {name!r} is not text")
        member = _stored(name, fields) or _encoded(name, fields[name])
        if member is None:
            self._note.setdefault("fields", {})[name] = fields[name]
            return
        field, data = member
        if field != "cls" or self.data.get("cls") != data.strip():
            field = self._claim(field)
            self.data[field] = data
        if field != name or field == "cls":
            self._note.setdefault("members", {})[name] = field

    def _add_note(self, sample: Sample, linked: Mapping[str | None, str]) -> None:
        note = self._note
        cameras = {field: name for name, field in self.videos.items()}
        if camera_names([*cameras, *self.data]) != cameras:
            note["videos"] = cameras
        if linked:
            note["links"] = {self.videos[name]: path for name, path in linked.items()}
        spans = {
            "frame_range": sample.frame_range,
            "time_range": sample.time_range,
            "anchor": sample.anchor,
        }
        note |= {entry: value for entry, value in spans.items() if value is not None}
        if note:
            version = SPAN_NOTE_VERSION if "time_range" in note else NOTE_VERSION
            version = ROW_NOTE_VERSION if "row" in note else version
            self.data[SAMPLE_NOTE] = to_json_bytes({"version": version, **note})


def _stored(name: str, fields: Mapping[str, Any]) -> tuple[str, bytes] | None:
    """A shard's member as it is, which spares decoding it and keeps it exact."""
    if not isinstance(fields, MemberFields) or name in fields.note.get("fields", {}):
        return None
    field = fields.note.get("members", {}).get(name, name)
    with closing(fields.members[field].copy()) as member:
        return field, b"".join(pieces(member))


def _encoded(name: str, value: Any) -> tuple[str, bytes] | None:
    """A member for a value; None if it belongs in the note."""
    if isinstance(value, bytes | bytearray | memoryview):
        return name if _stays_bytes(name) else f"{name}.bin", bytes(value)
    if _is_array(value):
        ending, data = "npy", _npy(value)
    elif isinstance(value, Mapping) and value and all(map(_is_array, value.values())):
        ending, data = "npz", _npz(value)
    elif name.rpartition(".")[2] == "json":
        return name, to_json_bytes(value)
    elif name.rpartition(".")[2] == "txt" and isinstance(value, str):
        return name, value.encode()
    else:
        return None
    return name if name.rpartition(".")[2] == ending else f"{name}.{ending}", data


def _stays_bytes(field: str) -> bool:
    try:
        return isinstance(decode_field(field.lower(), b"0", field), bytes)
    except DatasetError:
        return False


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, np.generic)


def _npy(value: Any) -> bytes:
    if np.ma.is_masked(value):
        raise TypeError("a masked array would lose its mask")
    array, file = np.asarray(value), io.BytesIO()
    if array.dtype.hasobject:
        raise TypeError("an array of objects would have to be pickled")
    np.save(file, array)
    return file.getvalue()


def _npz(arrays: Mapping[Any, Any]) -> bytes:
    """Not `np.savez`, which takes the names `file` and `allow_pickle` for its own arguments."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), _npy(array))
    return file.getvalue()
