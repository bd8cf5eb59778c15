"""The index file. docs/saved-index.md describes its format."""

from __future__ import annotations

import io
import json
import mmap
import os
import sys
import tempfile
import zlib
from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.formats.pack.contents import is_transcoded
from framefeed.datasets.saved.checksums import digest
from framefeed.datasets.saved.dependencies import Dependency
from framefeed.datasets.saved.index_paths import INDEX_NAME, within
from framefeed.datasets.saved.npz import UnusableIndexError, map_arrays, write_arrays
from framefeed.datasets.saved.records import VideoRecord, checked
from framefeed.sources import Source, redact
from framefeed.sources.member import MemberSource
from framefeed.video.index.tables import VideoIndex

FORMAT = "framefeed-index"
VERSION = 1  # also to be raised when a release numbers the frames of some video differently
EXTENDED_VERSION = 1.1
"""That of an index with rows that hold more than a reader of version 1 knows, such as a span."""
LISTING_RULES = 2
"""To be raised when a release makes other samples of the same list or folder."""

_METADATA = "metadata_"
_PIECE_BYTES = 16 << 20
_MISTIMED = (
    "the first release of framefeed transcoded this pack. Its sound is up to a frame late where a "
    "source was an MP4 cut between two frames, and misplaced where that had wrong timestamps. Run "
    "the same `framefeed pack` command again, which rewrites only the shards with such videos. If "
    f"it rewrites none, the sound is right: delete {INDEX_NAME} and run it once more to end this "
    "warning."
)


class ByteRows:
    """A sequence of byte strings that are stored end to end."""

    def __init__(self, data: memoryview, bounds: memoryview) -> None:
        self._data, self._bounds = data, bounds.cast("q")

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def __getitem__(self, row: int) -> memoryview:
        return self._data[self._bounds[row] : self._bounds[row + 1]]


class IndexFile:
    """A mapped index. Opening it reads none of its samples or packet tables."""

    def __init__(self, path: str) -> None:
        self.path = path
        # These have checksums of their own, which are compared when they are read.
        arrays = map_arrays(path, unchecked=("samples", "videos", _METADATA))
        try:
            about = json.loads(bytes(arrays["about"]))
            is_known = about["format"] == FORMAT and about["version"] in (VERSION, EXTENDED_VERSION)
            if not is_known or sys.byteorder != "little":
                raise UnusableIndexError(
                    f"{path}: the saved index has format version {about['version']}, but this "
                    f"release reads version {VERSION} or {EXTENDED_VERSION}. Run `framefeed index` "
                    "again."
                )
            self.classes: list[str] = about["classes"]
            self.shares_videos: bool = about["shares_videos"]
            self.listing_id: str | None = about["listing_id"]
            """A digest of the samples; None if only packet tables were saved."""
            self.dependencies = [Dependency(*each) for each in about["witnesses"]]
            self.listing_rules: int = about.get("rules", 1)
            self.recognised: str = about.get("recognised", "")
            self.warnings: list[str] = about.get("warnings", [])
            """Those that listing the samples gave, with a NUL for the dataset's folder."""
            self.names_checksum: int | None = about.get("names_checksum")
            """Of the names of all the samples, in their order, if there are many."""
            self.robot: dict[str, Any] | None = about.get("robot")
            self._follows_first_release: bool = about.get("first_release", False)
            self._metadata_checksum = about.get("metadata_checksum")
            self._metadata = {
                name.removeprefix(_METADATA): content
                for name, content in arrays.items()
                if name.startswith(_METADATA)
            }
            self.samples = ByteRows(arrays["samples"], arrays["sample_bounds"])
            self._videos = ByteRows(arrays["videos"], arrays["video_bounds"])
            self._keys = arrays["video_keys"].cast("Q")
            self._rows = arrays["video_rows"].cast("q")
        except UnusableIndexError:
            raise
        except (KeyError, TypeError, ValueError):
            raise UnusableIndexError.damaged(path) from None

    def verified(self, row: memoryview) -> memoryview:
        """One of its samples or videos, with the checksum that it starts with."""
        if checked(row) is None:
            raise UnusableIndexError.damaged(self.path)
        return row

    def _row(self, key: int) -> int | None:
        at = bisect_left(self._keys, key)
        return self._rows[at] if at < len(self._keys) and self._keys[at] == key else None

    def video(self, key: int) -> memoryview | None:
        return None if (row := self._row(key)) is None else self._videos[row]

    @cached_property
    def metadata(self) -> dict[str, memoryview] | None:
        """The arrays behind `Dataset.metadata`, unless they are absent or damaged."""
        is_whole = _checksum(self._metadata, self.release_pages) == self._metadata_checksum
        return self._metadata if is_whole else None

    @property
    def is_of_first_release(self) -> bool:
        """Whether that release wrote it, or the index that it has taken the place of."""
        record = VideoRecord.parse(self._videos[0]) if len(self._videos) else None
        return self._follows_first_release or (record is not None and record.revision == 0)

    def release_pages(self) -> None:
        """Let what has been read of the file stop counting as this process's memory."""
        cast(mmap.mmap, self._keys.obj).madvise(mmap.MADV_DONTNEED)

    def videos(self) -> Iterator[tuple[int, memoryview]]:
        for at in np.argsort(self._rows).tolist():
            yield self._keys[at], self._videos[self._rows[at]]


def _checksum(arrays: Mapping[str, Any], after_piece: Callable[[], object] = int) -> int:
    value = 0
    for name in sorted(arrays):
        value, data = zlib.crc32(name.encode(), value), np.frombuffer(arrays[name], np.uint8)
        for start in range(0, len(data), _PIECE_BYTES):
            value = zlib.crc32(data[start : start + _PIECE_BYTES].data, value)
            after_piece()
    return value


def video_key(folder: str, source: Source) -> int | None:
    """The number under which an index files a video. Decrypted bytes and buffers get none."""
    if source.location is None:
        return None
    offset = source.offset if isinstance(source, MemberSource) else -1
    return digest(within(folder, source.location), offset)


class SavedTables:
    """Finds the packet tables of videos in some indexes. It pickles as their paths."""

    def __init__(self, files: Sequence[IndexFile], folder: str) -> None:
        self._paths = [file.path for file in files]
        self._folder = folder
        self._files = list(files)

    @cached_property
    def _files(self) -> list[IndexFile]:
        files = []
        for path in self._paths:
            with suppress(OSError, UnusableIndexError):  # as on another machine
                files.append(IndexFile(path))
        return files

    def records(self, source: Source) -> Iterator[VideoRecord]:
        """Each record for the place of a video, even if that has changed since."""
        if (key := video_key(self._folder, source)) is None:
            return
        for file in self._files:
            if (data := file.video(key)) and (record := VideoRecord.parse(data)):
                yield record

    def find(self, source: Source) -> VideoIndex | None:
        """The saved index of a video, if it describes the bytes that are there now."""
        for record in self.records(source):
            if record.describes(source):
                index = record.current_index(source)
                if isinstance(source, MemberSource) and index.info.has_audio and self.is_mistimed:
                    message = f"{redact(self._folder)}: {_MISTIMED}"
                    return replace(index, info=replace(index.info, sound_warning=message))
                return index
        return None

    @cached_property
    def is_mistimed(self) -> bool:
        """Whether the folder is a pack that the first release transcoded, and none has checked."""
        files = self._files
        with suppress(OSError, UnusableIndexError):  # the pack's own tells, whichever is in use
            files = [IndexFile(os.path.join(self._folder, INDEX_NAME))]
        return any(file.is_of_first_release for file in files) and is_transcoded(self._folder)

    def __getstate__(self) -> dict[str, Any]:
        return {"_paths": self._paths, "_folder": self._folder}


class _SpooledRows:
    def __init__(self, folder: str) -> None:
        self.file = tempfile.TemporaryFile(prefix=".", dir=folder)  # noqa: SIM115
        self.bounds = array("q", [0])

    def append(self, row: bytes | memoryview) -> None:
        self.bounds.append(self.bounds[-1] + self.file.write(row))


class IndexWriter:
    """Collects rows on disk. Nothing shows in the folder until `save`."""

    def __init__(self, path: str) -> None:
        self._path = os.path.abspath(path)
        self._samples = _SpooledRows(os.path.dirname(self._path))
        self._videos = _SpooledRows(os.path.dirname(self._path))
        self._keys = array("Q")
        self._listing_id = 0

    def add_sample(self, row: bytes | memoryview) -> None:
        self._samples.append(row)
        self._listing_id = digest(self._listing_id, bytes(row[:4]))  # the row's checksum

    def add_video(self, key: int, record: bytes | memoryview) -> None:
        self._videos.append(record)
        self._keys.append(key)

    def videos(self) -> Iterator[tuple[int, bytes]]:
        """What `add_video` was given. No video may be added afterwards."""
        file, bounds = self._videos.file, self._videos.bounds
        file.seek(0)
        for row, key in enumerate(self._keys):
            yield key, file.read(bounds[row + 1] - bounds[row])

    def save(
        self,
        classes: Sequence[str],
        dependencies: Sequence[Dependency] | None,
        *,
        shares_videos: bool,
        notes: Mapping[str, Any] | None = None,
        metadata: Mapping[str, NDArray[Any]] | None = None,
    ) -> None:
        """Without `dependencies`, the samples could not be trusted later, so they are left out.

        `notes` are further entries of `about`.
        """
        is_listed = dependencies is not None
        about = {
            "format": FORMAT,
            "version": VERSION,
            "classes": list(classes) if is_listed else [],
            "shares_videos": shares_videos,
            "listing_id": f"{self._listing_id:016x}" if is_listed else None,
            "witnesses": dependencies or [],
            **(notes or {}),
        }
        more = {}
        if metadata is not None:
            about["metadata_checksum"] = _checksum(metadata)
            for name, values in metadata.items():
                more[_METADATA + name] = values.dtype.str, io.BytesIO(values.tobytes())
        keys = np.array(self._keys, "<u8")
        rows = keys.argsort(kind="stable")
        arrays = {
            "about": ("|u1", io.BytesIO(json.dumps(about).encode())),
            "sample_bounds": ("<i8", _numbers(self._samples.bounds if is_listed else [0])),
            "video_keys": ("<u8", io.BytesIO(keys[rows].tobytes())),
            "video_rows": ("<i8", _numbers(rows)),
            "video_bounds": ("<i8", _numbers(self._videos.bounds)),
            "samples": ("|u1", self._samples.file if is_listed else io.BytesIO()),
            "videos": ("|u1", self._videos.file),
        }
        write_arrays(self._path, arrays | more)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._samples.file.close()
        self._videos.file.close()


def _numbers(values: Any) -> io.BytesIO:
    return io.BytesIO(np.array(values, "<i8").tobytes())
