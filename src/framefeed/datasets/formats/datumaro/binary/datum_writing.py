"""Writes a `.datum` file. Values that do not fit raise one of `MALFORMED`."""

from __future__ import annotations

import json
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO

from framefeed.annotations import kinds
from framefeed.annotations.json_form import plain
from framefeed.datasets.formats.datumaro import model, releases
from framefeed.datasets.formats.datumaro.binary import byte_layout
from framefeed.datasets.formats.datumaro.binary.byte_layout import I32, SIGNATURE, U32
from framefeed.datasets.formats.datumaro.binary.stand_ins import stand_in
from framefeed.datasets.formats.datumaro.keys import Key
from framefeed.datasets.formats.datumaro.media import Image, Media, PointCloud, Video, VideoFrame

BLOB_BYTES = 1 << 20
_NUMBERS = {kind.type: number for number, kind in byte_layout.CLASSES.items()}
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class BinaryWriter:
    """Gives `body` what follows the header, which is known only once all items are."""

    extension = ".datum"

    def __init__(self, release: releases.Release, key: Key | None, media_encryption: bool) -> None:
        self._release, self._key, self._media_encryption = release, key, media_encryption
        self._blob = bytearray()
        self._lengths: list[int] = []

    def add(self, item: model.Item, body: BinaryIO) -> None:
        self._blob += _record(item, self._release)
        if len(self._blob) > BLOB_BYTES:
            self.end(body)

    def end(self, body: BinaryIO) -> None:
        if self._blob:
            self._lengths.append(body.write(self._encrypted(bytes(self._blob))))
            self._blob.clear()

    def start(self, header: model.Header) -> bytes:
        version = {"dm_format_version": model.VERSION, "media_encryption": self._media_encryption}
        sections = [
            _object(header.infos),
            _object(header.categories),
            _object({"media_type": header.media_type}),
            _array("I", self._lengths),
        ]
        check = b"" if self._key is None else self._key.check_token()
        blocks = [_object(version), check, *map(self._encrypted, sections)]
        return SIGNATURE + b"".join(map(_block, blocks))

    def _encrypted(self, data: bytes) -> bytes:
        return data if self._key is None else self._key.encrypt(data)


def _block(data: bytes) -> bytes:
    return U32.pack(len(data)) + data


def _object(value: Any) -> bytes:
    return _block(_dumps(plain(value)).encode() if value else b"")


def _record(item: model.Item, release: releases.Release) -> bytes:
    """The paths of the item's media are written as they are."""
    parts = [_text(item.id), _text(item.subset), _media(item.media), _object(item.attributes)]
    parts.append(U32.pack(len(item.annotations)))
    has_object_ids = release >= releases.WITH_OBJECT_IDS
    for each in map(stand_in, item.annotations):
        number = _NUMBERS[each.type]
        if number == byte_layout.CUBOID_2D and release < releases.WITH_CUBOID_2D_AS_15:
            number = byte_layout.CUBOID_2D_BEFORE_1_12
        parts.append(struct.pack("<Bqq", number, each.id, each.group))
        if has_object_ids:
            parts.append(I32.pack(each.object_id))
        parts += _object(each.attributes), _body(each)
    return b"".join(parts)


def _text(text: str | None) -> bytes:
    return _block(str(text).encode())


def _media(media: Media | None) -> bytes:
    if media is None:
        return U32.pack(model.NO_MEDIA)
    start = U32.pack(model.MEDIA_NUMBERS[media.kind]) + _text(media.path)
    if isinstance(media, Image):
        return start + byte_layout.SIZE.pack(*(media.size or byte_layout.UNKNOWN_SIZE))
    if isinstance(media, VideoFrame):
        return start + U32.pack(media.index)
    if isinstance(media, Video):
        end = byte_layout.NO_END if media.end_frame is None else media.end_frame
        return start + byte_layout.CLIP.pack(media.step, media.start_frame, end)
    assert isinstance(media, PointCloud)
    return start + U32.pack(len(media.extra_images)) + b"".join(map(_media, media.extra_images))


def _body(annotation: Any) -> bytes:
    if isinstance(annotation, kinds.Caption):
        return _text(annotation.caption)
    label = I32.pack(byte_layout.NO_LABEL if annotation.label is None else annotation.label)
    if isinstance(annotation, kinds.Label):
        return label
    if isinstance(annotation, kinds.Cuboid3d):
        return label + _array("f", [*annotation.position, *annotation.rotation, *annotation.scale])
    start = label + I32.pack(annotation.z_order)
    if isinstance(annotation, kinds.Mask):
        return start + byte_layout.SIZE.pack(*annotation.size) + _text(annotation.counts)
    start += _array("f", annotation.points)
    return start + _array("i", annotation.visibility) if annotation.type == "points" else start


def _array(code: str, values: Sequence[float]) -> bytes:
    return struct.pack(f"<I{len(values)}{code}", len(values), *values)
