"""Copies media into a new dataset: each file once, and each under a name of its own."""

from __future__ import annotations

import operator
import os
import re
import unicodedata
from collections.abc import Hashable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

from framefeed.datasets.formats.datumaro import releases
from framefeed.datasets.formats.datumaro.datumaro_dataset import DatumaroSample
from framefeed.datasets.formats.datumaro.keys import Key
from framefeed.datasets.formats.datumaro.media import Image, Media, PointCloud, Video, VideoFrame
from framefeed.datasets.sample import Sample
from framefeed.errors import OptionError, VideoError
from framefeed.sources import Source, as_source, identity_of
from framefeed.video.images.image_sequence import ImageSequence

_CHUNK_BYTES = 4 << 20
_FOLDERS = {"image": "images", "point_cloud": "point_clouds"}  # and otherwise videos
_USUAL_EXTENSIONS = {"image": ".jpg", "point_cloud": ".pcd"}
_IMAGE_EXTENSIONS = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_MAGIC = {b"\x89PNG": ".png", b"\xff\xd8": ".jpg", b"BM": ".bmp", b"\x1a\x45\xdf\xa3": ".mkv"}


class MediaCopier:
    """Fills the media folders below `root`. With a `key`, image items are encrypted."""

    def __init__(self, root: str, release: releases.Release, key: Key | None) -> None:
        self._root, self._release, self._key = root, release, key
        self._names: dict[Hashable, str] = {}
        self._taken: dict[str, bool] = {}  # whether each path is a folder
        self._numbers: dict[str, int] = {}
        self._last_frames: dict[Hashable, int | None] = {}
        self.copied = 0
        self.missing: list[str] = []
        self.left_plain = 0

    def copy(self, sample: Sample, item_id: str, subset: str) -> Media | None:
        """The sample's media, with paths as the new dataset stores them."""
        if isinstance(sample, DatumaroSample) and not sample.is_redirected:
            return None if sample.media is None else self._copy_media(sample.media, item_id, subset)
        if isinstance(sample.video, Mapping):
            raise OptionError("an item has one video; make a sample of each")
        with closing(sample.open_source(None)) as source:
            name = _file_name(source, item_id)
            media = _media_of(sample, os.path.splitext(name)[1].lower())
            identity = identity_of(sample.video), source.version
            place = self._folder(media, subset), identity
            if place not in self._names:
                self._names[place] = self._store(source, place[0], name, isinstance(media, Image))
        if isinstance(media, Video) and media.end_frame is not None:
            # A frame_range may overshoot the video, but Datumaro fails on a clip that does.
            last = self._last_frame(sample, identity)
            if last is not None and media.start_frame <= last < media.end_frame:
                media.end_frame = last
        return replace(media, path=self._names[place])

    def _last_frame(self, sample: Sample, identity: Hashable) -> int | None:
        if identity not in self._last_frames:
            self._last_frames[identity] = None
            with suppress(VideoError), sample.open(backend="CPU") as video:
                self._last_frames[identity] = len(video) - 1
        return self._last_frames[identity]

    def _copy_media(self, media: Media, item_id: str, subset: str) -> Media:
        folder = self._folder(media, subset)
        secret = isinstance(media, Image) and not media.is_related
        place = folder, media.path or item_id, secret
        if place not in self._names:
            name = _safe(item_id) + _USUAL_EXTENSIONS.get(media.kind, ".mp4")
            if media.path is not None:
                name_of = os.path.basename if media.files is None else media.files.name_of
                name = _safe(name_of(media.path))
            if media.exists:
                with closing(as_source(media.source())) as source:
                    self._names[place] = self._store(source, folder, name, secret)
            else:
                self._names[place] = self._reserve(folder, name)
                self.missing.append(media.path or item_id)
        stored = replace(media, path=self._names[place])
        if isinstance(stored, PointCloud):
            images: Any = [self._copy_media(each, item_id, subset) for each in stored.extra_images]
            stored.extra_images = images
        return stored

    def _folder(self, media: Media, subset: str) -> str:
        if media.kind in _FOLDERS:
            return f"{_FOLDERS[media.kind]}/{subset}"
        if isinstance(media, Video):
            self._release.require(releases.WITH_VIDEOS, "whole videos")
        self._release.require(releases.WITH_VIDEO_FRAMES, "video frames")
        return f"videos/{subset}" if self._release >= releases.WITH_VIDEOS_BY_SUBSET else "videos"

    def _store(self, source: Source, folder: str, name: str, secret: bool) -> str:
        name = self._reserve(folder, name)
        path = os.path.join(self._root, folder, name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "xb") as file:
            if secret and self._key is not None:
                file.write(self._key.encrypt(source.read(0, source.size)))
            else:
                for offset in range(0, source.size, _CHUNK_BYTES):
                    file.write(source.read(offset, _CHUNK_BYTES))
                self.left_plain += 1
        self.copied += 1
        return name

    def _reserve(self, folder: str, name: str) -> str:
        """`name`, or one like it that is free even where file names ignore case."""
        if any(self._taken.get(parent) is False for parent in _parents(folder, name)):
            name = name.replace("/", "_")
        stem, extension = os.path.splitext(name)
        wanted = _folded(f"{folder}/{name}")
        while _folded(f"{folder}/{name}") in self._taken:
            self._numbers[wanted] = self._numbers.get(wanted, 1) + 1
            name = f"{stem}-{self._numbers[wanted]}{extension}"
        self._taken |= dict.fromkeys(_parents(folder, name), True)
        self._taken[_folded(f"{folder}/{name}")] = False
        return name


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _parents(folder: str, name: str) -> list[str]:
    return [_folded(f"{folder}/{name[: slash.start()]}") for slash in re.finditer("/", name)]


def _safe(name: str) -> str:
    """A relative path that stays in its folder."""
    name = name.encode(errors="replace").decode().replace("\0", "_")
    return "/".join(part for part in re.split(r"[/\\]", name) if part.strip(".")) or "media"


def _file_name(source: Source, item_id: str) -> str:
    if isinstance(source, ImageSequence):
        return f"{_safe(item_id)}.mov"
    path = source.name.partition("?")[0] if "://" in source.name else source.name
    name = re.split(r"[/\\:]", path)[-1]
    if re.search(r".\.\w{1,5}$", name):
        return _safe(name)
    head = source.read(0, 4)
    endings = (extension for magic, extension in _MAGIC.items() if head.startswith(magic))
    return _safe(item_id) + next(endings, ".mp4")


def _media_of(sample: Any, extension: str) -> Media:
    if extension in _IMAGE_EXTENSIONS:
        return Image(None)
    if extension == ".pcd":
        return PointCloud(None)
    if sample.anchor is not None:
        if operator.index(sample.anchor) < 0:
            raise OptionError(f"anchor={sample.anchor} must count from the start of the video")
        return VideoFrame(None, operator.index(sample.anchor))
    start, stop = sample.frame_range or (0, None)
    if sample.time_range is not None:
        with sample.open(backend="CPU") as video:
            frames = sample.frames_in(None, video.timestamps, video.metadata.duration_seconds)
        start, stop = frames.start, frames.stop
    return Video(None, sample.frame_step, start, None if stop is None else stop - 1)
