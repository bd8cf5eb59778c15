"""One record to an item. Bad bytes raise one of `MALFORMED`."""

from __future__ import annotations

import json
import struct
from typing import Any

import numpy as np

from framefeed.annotations import kinds
from framefeed.annotations.kinds import Annotation, Bbox
from framefeed.datasets.formats.datumaro import model
from framefeed.datasets.formats.datumaro.binary import byte_layout, stand_ins
from framefeed.datasets.formats.datumaro.binary.byte_layout import BBOX, NO_LABEL
from framefeed.datasets.formats.datumaro.media import Image, Media, PointCloud, Video, VideoFrame
from framefeed.datasets.formats.datumaro.media_files import MediaFiles

_u32 = byte_layout.U32.unpack_from
_start, _box = byte_layout.START.unpack_from, byte_layout.BOX.unpack_from
_new = object.__new__
_parse = json.JSONDecoder().raw_decode  # twice as fast as json.loads on a small object
_MAX_REMEMBERED, _MAX_REMEMBERED_BYTES = 4096, 512
_SCALARS = {str, int, float, bool, type(None)}


def parse_object(text: bytes) -> dict[str, Any]:
    if not text:
        return {}
    decoded = text.decode().strip()
    try:
        value, end = _parse(decoded)
    except json.JSONDecodeError as error:
        raise ValueError(f"the JSON there is not valid ({error.msg})") from None
    if type(value) is not dict or end != len(decoded):
        raise ValueError("the JSON there is not one object")
    return value


class RecordDecoder:
    """Decodes the records of one file, which `scan_blob` has stepped over."""

    def __init__(self, files: MediaFiles, has_object_ids: bool) -> None:
        self._files, self._has_object_ids = files, has_object_ids
        # Attributes repeat, and copying a flat dict is many times faster than parsing it.
        self._flat: dict[bytes, dict[str, Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordDecoder, (self._files, self._has_object_ids)

    def item(self, data: bytes, at: int, stop: int) -> model.Item:
        name, at = _text(data, at)
        subset, at = _text(data, at)
        if not name:
            raise ValueError("the item has no id")
        media, at = self._media(data, at, name)
        end = at + 4 + _u32(data, at)[0]
        attributes = parse_object(data[at + 4 : end])
        at = end + 4
        annotations: list[Annotation] = []
        known, has_object_ids, object_id = self._flat.get, self._has_object_ids, -1
        for _ in range(_u32(data, end)[0]):
            if has_object_ids:
                number, own_id, group, object_id, length = _start(data, at)
                at += 25 + length
            else:
                number, own_id, group, length = byte_layout.START_BEFORE_1_5.unpack_from(data, at)
                at += 21 + length
            text = data[at - length : at]
            flat = known(text)
            annotation: Any
            if number == BBOX:  # by far the most common, so it is built without calls
                annotation = _new(Bbox)
                label, annotation.z_order, _, *annotation.points = _box(data, at)
                annotation.label = None if label == NO_LABEL else label
                at += 28
            else:
                annotation, at = _body(data, at, number)
            annotation.id, annotation.group, annotation.object_id = own_id, group, object_id
            annotation.attributes = self._attributes(text) if flat is None else flat.copy()
            if number != BBOX and text.startswith(stand_ins.MARK):
                annotation = stand_ins.restored(annotation)
            annotations.append(annotation)
        if at != stop:
            raise IndexError
        return model.Item(name.replace("\\", "/"), subset, media, attributes, annotations)

    def _attributes(self, text: bytes) -> dict[str, Any]:
        value = parse_object(text)
        room = len(self._flat) < _MAX_REMEMBERED and len(text) < _MAX_REMEMBERED_BYTES
        if room and _SCALARS.issuperset(map(type, value.values())):
            self._flat[text] = value.copy()
        return value

    def _media(self, data: bytes, at: int, item_id: str) -> tuple[Media | None, int]:
        files = self._files
        (kind,) = _u32(data, at)
        if kind == model.NO_MEDIA:
            return None, at + 4
        stored, at = _text(data, at + 4)
        if kind == model.VIDEO_FRAME:
            return VideoFrame(files.video(stored), _u32(data, at)[0], files=files), at + 4
        if kind == model.IMAGE:
            return Image(files.image(stored), _size(data, at), files=files), at + 8
        if kind == model.VIDEO:
            step, start, end = byte_layout.CLIP.unpack_from(data, at)
            path, end = files.video(stored, whole=True), None if end == byte_layout.NO_END else end
            return Video(path, step, start, end, files=files), at + 12
        cloud = PointCloud(files.point_cloud(stored), files=files)
        at += 4
        for _ in range(_u32(data, at - 4)[0]):
            stored, at = _text(data, at + 4)
            path = files.related_image(stored, item_id)
            cloud.extra_images.append(Image(path, _size(data, at), files=files, is_related=True))
            at += 8
        return cloud, at


def _text(data: bytes, at: int) -> tuple[str, int]:
    end = at + 4 + _u32(data, at)[0]
    return data[at + 4 : end].decode(), end


def _size(data: bytes, at: int) -> tuple[int, int] | None:
    height, width = byte_layout.SIZE.unpack_from(data, at)
    if (height, width) == byte_layout.UNKNOWN_SIZE:
        return None
    if height <= 0 or width <= 0:
        raise ValueError(f"an image cannot be {width}x{height} pixels")
    return height, width


def _label(number: int) -> int | None:
    return None if number == NO_LABEL else number


def _body(data: bytes, at: int, number: int) -> tuple[Annotation, int]:
    if number == byte_layout.LABEL:
        (label,) = byte_layout.I32.unpack_from(data, at)
        if label == NO_LABEL:
            raise ValueError("a label annotation has no label")
        return kinds.Label(label), at + 4
    if number == byte_layout.CAPTION:
        caption, at = _text(data, at)
        return kinds.Caption(caption), at
    if number == byte_layout.MASK:
        label, z_order, *size, _ = byte_layout.MASK_START.unpack_from(data, at)
        counts, at = _text(data, at + 16)
        return kinds.Mask.from_rle(counts, size, label=_label(label), z_order=z_order), at
    if number == byte_layout.CUBOID_3D:
        label, _, *singles = byte_layout.CUBOID.unpack_from(data, at)
        values = [float(str(np.float32(each))) for each in singles]  # 1.11, as it was written
        return kinds.Cuboid3d(values[:3], values[3:6], values[6:], label=_label(label)), at + 44
    if number not in byte_layout.CLASSES:
        raise ValueError(f"an annotation is of the unknown type {number}")
    shape: Any = _new(byte_layout.CLASSES[number])
    label, shape.z_order, count = byte_layout.SHAPE.unpack_from(data, at)
    shape.label, shape.points = _label(label), list(struct.unpack_from(f"<{count}f", data, at + 12))
    at += 12 + 4 * count
    if isinstance(shape, kinds.Points):
        shape.visibility = list(struct.unpack_from(f"<{count // 2}i", data, at + 4))
        if not set(shape.visibility) <= {0, 1, 2}:
            raise ValueError("a point's visibility is not 0, 1 or 2")
        at += 4 + 2 * count
    return shape, at
