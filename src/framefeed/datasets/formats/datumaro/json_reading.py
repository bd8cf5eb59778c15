"""The `datumaro` format: a JSON file, of which only the places of the items are kept."""

from __future__ import annotations

import codecs
import json
import re
from array import array
from collections.abc import Iterator
from typing import Any

from framefeed._support.text import decode_text
from framefeed.annotations.json_form import from_json, member, size_of, type_of
from framefeed.datasets.formats.datumaro import model
from framefeed.datasets.formats.datumaro.media import Image, Media, PointCloud, Video, VideoFrame
from framefeed.datasets.formats.datumaro.media_files import MediaFiles
from framefeed.datasets.formats.datumaro.model import Header, Item, SubsetFile, Table, damaged
from framefeed.sources import BufferSource

_SPACE = re.compile(r"[ \t\r\n]*")
_MARKS = re.compile(rb'"dm_format_version"|"categories"\s*:\s*\{|"items"\s*:\s*\[\s*\{\s*"id"')
_MEDIA_KEYS = ("image", "video_frame", "video", "point_cloud")
_parse_at = json.JSONDecoder().raw_decode


class NotDatumaro(Exception):
    """The file is JSON of another kind."""


def looks_like_datumaro(head: bytes) -> bool:
    return bool(_MARKS.search(head.replace(b"\0", b"")))  # also in UTF-16 and UTF-32


class _JsonWalker:
    """Walks JSON one value at a time, so that all items are never in memory together."""

    def __init__(self, data: bytes) -> None:
        self.text = data.decode("latin-1")  # one character a byte, so positions are offsets
        self.at = self.start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0

    def peek(self) -> str:
        self.at = _SPACE.match(self.text, self.at).end()  # type: ignore[union-attr]
        return self.text[self.at : self.at + 1]

    def expect(self, mark: str) -> None:
        if self.peek() != mark:
            raise json.JSONDecodeError(f"Expecting {mark or 'the end'!r}", self.text, self.at)
        self.at += 1

    def value(self) -> Any:
        self.peek()
        self.start = self.at
        value, self.at = _parse_at(self.text, self.start)
        piece = self.text[self.start : self.at]
        return value if piece.isascii() else json.loads(piece.encode("latin-1").decode())

    def members(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each member of an object or a list, which the caller reads."""
        self.expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() != closing:
                self.expect(",")
                yield
        self.expect(closing)


class JsonFile(SubsetFile):
    def __init__(self, path: str, files: MediaFiles, subset: str) -> None:
        super().__init__(path, files)
        self._subset = subset
        self.table, self._stops = Table(), array("q")
        data = self._read(0, self._source.size)
        if b"\0" in data[:4]:  # UTF-16, as Windows PowerShell saves text; UTF-8 is read in place
            data = decode_text(data, path).encode()
            self._source, self._fingerprint = BufferSource(data, path), None
        walker = _JsonWalker(data)
        try:
            self._scan(walker)
        except json.JSONDecodeError as error:
            cause = f"not valid JSON ({error.msg})"
            if error.pos >= len(walker.text.rstrip()) or error.msg.startswith("Unterminated"):
                cause = "it is truncated"
            raise damaged(path, f"offset {error.pos} (line {error.lineno})", cause) from None
        except model.MALFORMED as error:
            line = data.count(b"\n", 0, walker.start) + 1
            raise damaged(path, f"offset {walker.start} (line {line})", error) from None

    def _scan(self, walker: _JsonWalker) -> None:
        if walker.peek() == "[":
            raise NotDatumaro
        seen, media_type = set(), model.IMAGE
        infos: dict[str, Any] = {}
        categories: dict[str, Any] = {}
        for _ in walker.members("{", "}"):
            key = str(walker.value())
            walker.expect(":")
            if key in seen:
                raise ValueError(f'"{key}" is there twice')
            seen.add(key)
            if key == "items":
                for _ in walker.members("[", "]"):
                    self._add_item(walker.value(), walker.start, walker.at)
                continue
            part = {key: walker.value()}
            if key == "dm_format_version":
                model.check_version(part[key])
            elif key == "infos":
                infos = member(part, key, dict, {})
            elif key == "media_type":
                media_type = model.checked_media_type(member(part, key, int, model.IMAGE))
            elif key == "categories" and not isinstance(part[key], list):  # a list is COCO's
                categories = model.complete_categories(member(part, key, dict, {}))
        walker.expect("")
        if "items" not in seen:
            raise ValueError('"items" is missing') if "dm_format_version" in seen else NotDatumaro
        if "media_type" not in seen and self.table.kinds == {model.NO_MEDIA}:
            media_type = model.NO_MEDIA
        self.header = Header(infos, categories, media_type)

    def _add_item(self, form: Any, start: int, stop: int) -> None:
        table, video, frame = self.table, -1, 0
        for annotation in member(form, "annotations", list, []):
            table.add_type(type_of(annotation))
        kind = _media_key(form)
        if kind == "video_frame":
            stored, frame = _frame(form[kind])
            video = table.video_paths.setdefault(stored, len(table.video_paths))
        elif kind == "video":
            table.whole_videos.add(member(form[kind], "path", str))
        table.kinds.add(model.MEDIA_NUMBERS[kind or "none"])
        table.videos.append(video)
        table.frames.append(frame)
        table.starts.append(start)
        self._stops.append(stop)

    def item(self, position: int) -> Item:
        start = self.table.starts[position]
        data = self._read(start, self._stops[position] - start)
        try:
            form = json.loads(data)
            name = str(form["id"]) if type(form.get("id")) is int else member(form, "id", str)
            if not name:
                raise ValueError("the item has no id")
            name = name.replace("\\", "/")
            annotations = [from_json(each) for each in member(form, "annotations", list, [])]
            attributes = member(form, "attr", dict, {})
            return Item(name, self._subset, self._media(form, name), attributes, annotations)
        except model.MALFORMED as error:
            raise damaged(self.path, f"item {position}, offset {start}", error) from None

    def _media(self, form: dict[str, Any], name: str) -> Media | None:
        files, kind = self.files, _media_key(form)
        if kind is None:
            return None
        about = form[kind]
        if kind == "video_frame":
            stored, frame = _frame(about)
            return VideoFrame(files.video(stored), frame, files=files)
        if kind == "image":
            stored = member(about, "path", str, "") or f"{name}.jpg"
            return Image(files.image(stored), _size(about), files=files)
        stored = member(about, "path", str)
        if kind == "video":
            step, start = member(about, "step", int, 1), member(about, "start_frame", int, 0)
            end = member(about, "end_frame", int, None)
            return Video(files.video(stored, whole=True), step, start, end, files=files)
        cloud = PointCloud(files.point_cloud(stored), files=files)
        for image in member(form, "related_images", list, []):
            path = files.related_image(member(image, "path", str), name)
            cloud.extra_images.append(Image(path, _size(image), files=files, is_related=True))
        return cloud


def _media_key(form: dict[str, Any]) -> str | None:
    keys = [key for key in _MEDIA_KEYS if form.get(key)]
    if form.get("point_cloud") == {"path": ""} and not form.get("related_images"):
        keys.remove("point_cloud")  # which CVAT writes for any item that has no media
    if len(keys) > 1:
        raise ValueError(f"the item has more than one kind of media: {', '.join(keys)}")
    return keys[0] if keys else None


def _frame(about: Any) -> tuple[str, int]:
    stored, index = member(about, "video_path", str), member(about, "frame_index", int)
    if not 0 <= index < 2**32:
        raise ValueError(f'"frame_index" cannot be {index}')
    return stored, index


def _size(image: dict[str, Any]) -> tuple[int, int] | None:
    return None if image.get("size") is None else size_of(image)
