"""Binds an export that has no media to the video that was annotated."""

from __future__ import annotations

import os
import re
from array import array
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from framefeed.datasets.formats.datumaro import model
from framefeed.datasets.formats.datumaro.media import Image, Media, Video, VideoFrame
from framefeed.datasets.formats.datumaro.model import Item, SubsetFile
from framefeed.errors import DatasetError, OptionError, OptionTypeError, SourceNotFoundError

_Path: TypeAlias = str | os.PathLike[str]
VideoPaths: TypeAlias = _Path | Mapping[str, _Path]

_FRAME_ID = re.compile(r"frame_([0-9]{1,9})")


def checked_videos(video: VideoPaths) -> str | dict[str, str]:
    """The value of `video=`, with absolute paths of files that exist."""
    if isinstance(video, Mapping):
        return {name: _checked_path(path) for name, path in video.items()}
    return _checked_path(video)


def _checked_path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise OptionTypeError(f"video={path!r:.80} must be the path of a file, or a dict of paths.")
    if not os.path.isfile(found := os.path.abspath(os.path.expanduser(path))):
        raise SourceNotFoundError(f"{path}: no such file. Give video= a file on a local disk.")
    return found


class BoundFile(SubsetFile):
    """A subset whose items show the caller's videos, whatever media the file names."""

    def __init__(self, file: SubsetFile, videos: str | dict[str, str]) -> None:
        super().__init__(file.path, file.files)
        self._file, self._videos = file, videos
        self.header, self.encrypted = file.header, file.encrypted
        self.table = table = replace(
            file.table, videos=array("i"), frames=array("I"), video_paths={}, kinds=set()
        )
        owners: dict[tuple[int, int], str] = {}
        for item in file.items():
            media, video, frame = self._media(item), -1, 0
            if isinstance(media, VideoFrame):
                video = table.video_paths.setdefault(str(media.path), len(table.video_paths))
                frame = media.index
                if (owner := owners.setdefault((video, frame), item.id)) != item.id:
                    raise DatasetError(
                        f"{self.path}: the items {owner!r} and {item.id!r} are both frame {frame}, "
                        "so they are of different videos. Give video= a dict by the folders in the "
                        "ids, or export one task at a time."
                    )
            table.kinds.add(model.MEDIA_NUMBERS[media.kind])
            table.videos.append(video)
            table.frames.append(frame)
        self.header = file.header._replace(media_type=model.narrowest_media_type(table.kinds))

    def item(self, position: int) -> Item:
        item = self._file.item(position)
        return item._replace(media=self._media(item))

    def _media(self, item: Item) -> Media:
        path = self._video_of(item)
        if isinstance(item.media, VideoFrame | Video):
            return replace(item.media, path=path, files=None)
        size = item.media.size if isinstance(item.media, Image) else None
        return VideoFrame(path, self._frame_of(item), size=size)

    def _video_of(self, item: Item) -> str:
        if isinstance(self._videos, str):
            return self._videos
        names = [name for name in (item.id.rpartition("/")[0], item.subset) if name]
        for name in names:
            if name in self._videos:
                return self._videos[name]
        raise OptionError(
            f"{self.path}: video= has no video for the item {item.id!r}. Add one under the name "
            f"{' or '.join(map(repr, names))}, or choose others with subset=."
        )

    def _frame_of(self, item: Item) -> int:
        if match := _FRAME_ID.fullmatch(item.id.rpartition("/")[2]):
            return int(match[1])
        frame = item.attributes.get("frame")
        if type(frame) is int and 0 <= frame < 2**32:
            return frame
        raise DatasetError(
            f"{self.path}: the item {item.id!r} does not say which frame it is, by an id such as "
            'frame_000012 or by a "frame" attribute. Leave video= out, and give each sample its '
            "video and anchor with replace()."
        )
