"""Writes a file of the `datumaro` format."""

from __future__ import annotations

import json
from typing import Any, BinaryIO

from framefeed.annotations.json_form import plain, to_json
from framefeed.datasets.formats.datumaro.media import Image, Media, PointCloud, Video, VideoFrame
from framefeed.datasets.formats.datumaro.model import VERSION, Header, Item

_dumps = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class JsonWriter:
    """Has the methods of `BinaryWriter`. Each item gets a line."""

    extension = ".json"
    _separator = b"\n"

    def add(self, item: Item, body: BinaryIO) -> None:
        form: dict[str, Any] = {"id": item.id, "annotations": list(map(to_json, item.annotations))}
        if item.attributes:
            form["attr"] = plain(item.attributes)
        body.write(self._separator + _dumps(form | _media(item.media)).encode())
        self._separator = b",\n"

    def end(self, body: BinaryIO) -> None:
        body.write(b"\n]}\n")

    def start(self, header: Header) -> bytes:
        form = {
            "dm_format_version": VERSION,
            "media_type": header.media_type,
            "infos": header.infos,
            "categories": header.categories,
            "items": [],
        }
        return _dumps(form).removesuffix("]}").encode()


def _media(media: Media | None) -> dict[str, Any]:
    if isinstance(media, Image):
        return {"image": _image(media)}
    if isinstance(media, VideoFrame):
        return {"video_frame": {"video_path": media.path, "frame_index": media.index}}
    if isinstance(media, Video):
        form = {"path": media.path, "step": media.step, "start_frame": media.start_frame}
        return {"video": form if media.end_frame is None else form | {"end_frame": media.end_frame}}
    if isinstance(media, PointCloud):
        images = list(map(_image, media.extra_images))
        related = {"related_images": images} if images else {}
        return {"point_cloud": {"path": media.path}} | related
    return {}


def _image(image: Image) -> dict[str, Any]:
    return {"path": image.path} | ({} if image.size is None else {"size": image.size})
