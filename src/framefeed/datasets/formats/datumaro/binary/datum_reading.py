"""A `.datum` file: its header, and its items on demand."""

from __future__ import annotations

import itertools
import os
import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from framefeed._support.job_pool import JobPool
from framefeed._support.jobs import TaskLostError
from framefeed.annotations.json_form import member
from framefeed.datasets.formats.datumaro import keys, model
from framefeed.datasets.formats.datumaro.binary.byte_layout import SIGNATURE, U32
from framefeed.datasets.formats.datumaro.binary.record_decoding import RecordDecoder, parse_object
from framefeed.datasets.formats.datumaro.binary.scanning import BadRecord, scan_blob
from framefeed.datasets.formats.datumaro.media_files import MediaFiles
from framefeed.datasets.formats.datumaro.model import Header, Item, SubsetFile, Table, damaged
from framefeed.errors import AlteredDataError, DatasetError, MissingKeyError, WrongKeyError

_T = TypeVar("_T")
_KEPT_BYTES = 256 << 20  # of decrypted blobs, for a file that is read out of order


class _Extent(NamedTuple):
    offset: int
    length: int


class BinaryFile(SubsetFile):
    def __init__(self, path: str, files: MediaFiles, key: keys.Key | None, workers: int) -> None:
        super().__init__(path, files)
        self._key: keys.Key | None = None
        self._kept: dict[int, bytes] = {}
        self._blobs = self._read_header(key)
        try:
            has_object_ids, tables = True, self._scan(True, workers)
        except BadRecord as failure:
            try:  # nothing but the content tells a file from before release 1.5
                has_object_ids, tables = False, self._scan(False, workers)
            except BadRecord as other:
                blob, at, cause = max(failure.args, other.args, key=lambda each: each[:2])
                raise self._bad_record(blob, at, cause) from None
        self._decoder = RecordDecoder(files, has_object_ids)
        self._firsts = [0, *itertools.accumulate(len(table.starts) for table in tables)]
        self.table = _joined(tables)
        if not model.media_type_allows(self.header.media_type, self.table.kinds):
            stated = model.MEDIA_NAMES[self.header.media_type]
            raise damaged(path, f"offset {self._media_type_at}", f"not all media is {stated}")

    def item(self, position: int) -> Item:
        blob = bisect_right(self._firsts, position) - 1
        start = self.table.starts[position]
        stop = None if position + 1 == self._firsts[blob + 1] else self.table.starts[position + 1]
        if self._key is None:
            offset, length = self._blobs[blob]
            data = self._read(offset + start, (stop or length) - start)
        else:
            data = self._kept_blob(blob)[start:stop]
        try:
            return self._decoder.item(data, 0, len(data))
        except model.MALFORMED as error:
            raise self._bad_record(blob, start, error) from None

    def items(self) -> Iterator[Item]:
        for blob, (first, last) in enumerate(itertools.pairwise(self._firsts)):
            data = self._content(self._blobs[blob])
            for start, stop in itertools.pairwise([*self.table.starts[first:last], len(data)]):
                try:
                    item = self._decoder.item(data, start, stop)
                except model.MALFORMED as error:
                    raise self._bad_record(blob, start, error) from None
                yield item

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}}

    def _kept_blob(self, blob: int) -> bytes:
        data = self._kept.get(blob)
        if data is None:
            if sum(map(len, list(self._kept.values()))) > _KEPT_BYTES:
                self._kept.pop(next(iter(list(self._kept)), blob), None)
            data = self._kept[blob] = self._content(self._blobs[blob])
        return data

    def _content(self, extent: _Extent) -> bytes:
        data = self._read(*extent)
        plain = data if self._key is None else self._key.decrypt(data)
        if plain is None:
            raise self._altered(extent)
        return plain

    def _altered(self, extent: _Extent) -> AlteredDataError:
        return AlteredDataError(
            f"{self.path}: the key is right, but the {extent.length:,} bytes from offset "
            f"{extent.offset} were altered after they were encrypted. Copy the dataset again."
        )

    def _bad_record(self, blob: int, at: int, cause: BaseException) -> DatasetError:
        offset = self._blobs[blob].offset
        place = f"the item at offset {offset + at}"
        if self._key is not None:
            place = f"the item at byte {at} of the encrypted blob at offset {offset}"
        return damaged(self.path, place, cause)

    def _scan(self, has_object_ids: bool, workers: int) -> list[Table]:
        scan, count = partial(self._scan_blobs, has_object_ids), len(self._blobs)
        if (workers := min(workers, count)) < 2:
            return scan(range(count))
        parts = [range(count * n // workers, count * (n + 1) // workers) for n in range(workers)]
        try:
            with JobPool(processes=workers, may_fork=True) as pool:
                return [table for tables in pool.map(scan, parts) for table in tables]
        except (BrokenExecutor, TaskLostError) as error:
            cause = "a process that was opening the dataset died"
            raise DatasetError(f"{self.path}: {cause}. Try workers=0.") from error

    def _scan_blobs(self, has_object_ids: bool, blobs: range) -> list[Table]:
        return [scan_blob(self._content(self._blobs[n]), n, has_object_ids) for n in blobs]

    def _read_header(self, key: keys.Key | None) -> list[_Extent]:
        """Set the header and the key, and return where the blobs are."""
        _check_signature(self.path, self._read(0, 64))
        version, check, infos, categories, media_type, table = self._blocks()
        media_encryption = self._parsed(version, _version)
        self._key = self._verified(key, check, infos)
        self.encrypted = self._key is not None
        self.files.image_key = self._key if media_encryption else None
        self._media_type_at = media_type.offset
        self.header = Header(
            self._parsed(infos, _object),
            self._parsed(categories, lambda data: model.complete_categories(_object(data))),
            self._parsed(media_type, _media_type),
        )
        lengths = self._parsed(table, _lengths)
        offsets = list(itertools.accumulate(lengths, initial=table.offset + table.length))
        size, end = self._source.size, offsets.pop()
        if end != size:
            cause = "it is truncated" if size < end else "more bytes follow its last item"
            cause += f" (its header promises {end:,} bytes, and it has {size:,})"
            raise damaged(self.path, f"offset {min(size, end)}", cause)
        return list(map(_Extent, offsets, lengths))

    def _blocks(self) -> Iterator[_Extent]:
        at, size = len(SIGNATURE), self._source.size
        for name in ("version", "key check", "infos", "categories", "media type", "blob table"):
            length = int.from_bytes(self._read(at, 4), "little")
            if at + 4 + length > size:
                cause = f"the section of the {name} leads past the end, as if it were truncated"
                raise damaged(self.path, f"offset {at}", cause)
            yield _Extent(at + 4, length)
            at += 4 + length

    def _parsed(self, extent: _Extent, parse: Callable[[bytes], _T]) -> _T:
        data = self._content(extent)
        try:
            return parse(data)
        except model.MALFORMED as error:
            raise damaged(self.path, f"offset {extent.offset}", error) from None

    def _verified(self, key: keys.Key | None, check: _Extent, infos: _Extent) -> keys.Key | None:
        if not check.length:
            return None
        key = key or keys.key_from_environment()
        if key is None:
            left = os.path.join(self.files.root, keys.KEY_FILE)
            raise MissingKeyError(
                f"{self.path}: the dataset is encrypted, and no key was given. "
                + (f"Datumaro left the key in {left}. " if os.path.exists(left) else "")
                + f"Pass encryption_key=, or set {keys.KEY_VARIABLE} or {keys.KEY_FILE_VARIABLE}."
            )
        if key.passes(self._read(*check)):
            return key
        if key.decrypt(self._read(*infos)) is not None:
            raise self._altered(check)
        raise WrongKeyError(
            f"{self.path}: wrong key: the dataset was encrypted with another. Use the one that "
            "was saved when it was exported."
        )


def _check_signature(path: str, head: bytes) -> None:
    if head.startswith(b"version https://git-lfs"):
        raise DatasetError(f"{path}: this is a Git LFS pointer, not the data. Run `git lfs pull`.")
    if not head.startswith(SIGNATURE):
        is_cut = SIGNATURE.startswith(head)
        cause = "it is truncated" if is_cut else "Datumaro's signature is missing"
        raise damaged(path, "offset 0", cause)


def _object(data: bytes) -> dict[str, Any]:
    if U32.unpack_from(data)[0] != len(data) - 4:
        raise ValueError("the two lengths of a section disagree")
    return parse_object(data[4:])


def _version(data: bytes) -> bool:
    """Whether media is encrypted, should the file be."""
    version = _object(data)
    model.check_version(version.get("dm_format_version"))
    return bool(version.get("media_encryption"))


def _media_type(data: bytes) -> int:
    return model.checked_media_type(member(_object(data), "media_type", int))


def _lengths(data: bytes) -> Sequence[int]:
    (count,) = U32.unpack_from(data)
    if 4 + 4 * count != len(data):
        raise ValueError("the two lengths of the blob table disagree")
    return struct.unpack_from(f"<{count}I", data, 4)


def _joined(tables: list[Table]) -> Table:
    whole = Table()
    for table in tables:
        paths = whole.video_paths
        numbers = [paths.setdefault(path, len(paths)) for path in table.video_paths]
        videos = np.array([*numbers, -1], np.int32)[np.frombuffer(table.videos, np.int32)]
        whole.videos.frombytes(videos.tobytes())
        whole.starts += table.starts
        whole.frames += table.frames
        whole.whole_videos |= table.whole_videos
        whole.kinds |= table.kinds
        whole.ann_types |= table.ann_types
        whole.unknown_types |= table.unknown_types
    return whole
