"""Finds where a blob's records start, by stepping over them. It is all that opening costs."""

from __future__ import annotations

from collections.abc import Callable

from framefeed.annotations import AnnotationType
from framefeed.annotations.json_form import type_of
from framefeed.datasets.formats.datumaro import model
from framefeed.datasets.formats.datumaro.binary import byte_layout, stand_ins
from framefeed.datasets.formats.datumaro.binary.byte_layout import BBOX, CLASSES
from framefeed.datasets.formats.datumaro.binary.record_decoding import parse_object
from framefeed.datasets.formats.datumaro.model import VIDEO, VIDEO_FRAME, Table

_u32: Callable[[bytes, int], tuple[int, ...]] = byte_layout.U32.unpack_from
_two_u32: Callable[[bytes, int], tuple[int, ...]] = byte_layout.TWO_U32.unpack_from


class BadRecord(Exception):
    """Its arguments are the number of the blob, the record's place in it, and the cause."""


def scan_blob(data: bytes, blob: int, has_object_ids: bool) -> Table:
    """No count is trusted: each step moves on, and reading past the end raises."""
    table = Table()
    fixed = (byte_layout.START if has_object_ids else byte_layout.START_BEFORE_1_5).size
    paths: dict[bytes, int] = {}
    numbers: set[int] = set()
    at = start = 0
    try:
        while at < len(data):
            start = at
            at += 4 + _u32(data, at)[0]  # id
            at += 4 + _u32(data, at)[0]  # subset
            kind, length = _two_u32(data, at)
            if kind == VIDEO_FRAME and has_object_ids:
                at += 12 + length
                (frame,) = _u32(data, at - 4)
                video = paths.setdefault(data[at - 4 - length : at - 4], len(paths))
            else:
                if kind == VIDEO:
                    table.whole_videos.add(data[at + 8 : at + 8 + length].decode(errors="replace"))
                at, video, frame = _after_media(data, at, has_object_ids), -1, 0
            at += 8 + _u32(data, at)[0]  # attributes, and the count that follows
            for _ in range(_u32(data, at - 4)[0]):
                number, attributes = data[at], at + fixed
                at = attributes + _u32(data, attributes - 4)[0]
                if number == BBOX and _u32(data, at + 8)[0] == 4:
                    at += 28
                elif data.startswith(stand_ins.MARK, attributes, at):
                    table.add_type(_carried_type(number, data[attributes:at]))
                    at = _after_body(data, at, number)
                    continue
                else:
                    at = _after_body(data, at, number)
                numbers.add(number)
            if at > len(data):
                raise IndexError
            table.starts.append(start)
            table.videos.append(video)
            table.frames.append(frame)
            table.kinds.add(kind)
    except model.MALFORMED as error:
        raise BadRecord(blob, start, error) from None
    table.video_paths = {path.decode(errors="surrogateescape"): n for path, n in paths.items()}
    table.ann_types |= {CLASSES[number].type for number in numbers}
    return table


def _carried_type(number: int, attributes: bytes) -> str:
    if number == byte_layout.POINTS:
        return AnnotationType.skeleton
    return type_of(parse_object(attributes)[stand_ins.KEY])


def _after_media(data: bytes, at: int, may_be_video: bool) -> int:
    kind, length = _two_u32(data, at)
    if kind == model.NO_MEDIA:
        return at + 4
    at += 8 + length
    if kind == model.IMAGE:
        return at + 8
    if kind == VIDEO and may_be_video:
        return at + 12
    if kind != model.POINT_CLOUD:
        raise ValueError(f"the item's media is of the unknown kind {kind}")
    at += 4
    for _ in range(_u32(data, at - 4)[0]):
        kind, length = _two_u32(data, at)
        if kind != model.IMAGE:
            raise ValueError(f"a point cloud's image is of the kind {kind}")
        at += 16 + length
    return at


def _after_body(data: bytes, at: int, number: int) -> int:
    if number not in CLASSES:
        raise ValueError(f"an annotation is of the unknown type {number}")
    if number == byte_layout.LABEL:
        return at + 4
    if number in (byte_layout.CAPTION, byte_layout.MASK):
        at += 0 if number == byte_layout.CAPTION else 16
        (length,) = _u32(data, at)
        return at + 4 + length
    at += 4 if number == byte_layout.CUBOID_3D else 8
    (length,) = _u32(data, at)
    if length != byte_layout.FLOAT_COUNTS.get(number, length - length % 2):
        raise ValueError(f"a {CLASSES[number].type} annotation has {length:,} coordinates")
    at += 4 + 4 * length
    if number == byte_layout.POINTS:
        if _u32(data, at)[0] != length // 2:
            raise ValueError("the points and their visibilities differ in number")
        at += 4 + 2 * length
    return at
