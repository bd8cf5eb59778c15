"""What an item shows: `sample.media`."""

from __future__ import annotations

import os
from contextlib import closing
from dataclasses import dataclass, field
from typing import ClassVar

from framefeed.datasets.formats.datumaro.media_files import DecryptedSource, MediaFiles
from framefeed.errors import SourceNotFoundError
from framefeed.sources import Source, as_source
from framefeed.video import VideoDecoder


@dataclass(slots=True)
class Media:
    """A file that an item names. `path` is None if the media was never in a file."""

    kind: ClassVar[str]
    path: str | None
    files: MediaFiles | None = field(default=None, repr=False, compare=False, kw_only=True)

    @property
    def exists(self) -> bool:
        return self.path is not None and os.path.isfile(self.path)

    def read_bytes(self) -> bytes:
        """The content of the file, decrypted if need be."""
        with closing(as_source(self.source())) as source:
            return source.read(0, source.size)

    def source(self) -> str | Source:
        """What to open for its content: a path within the dataset, or a source that decrypts."""
        if self.path is None:
            where = "" if self.files is None else f"{self.files.root}: "
            raise SourceNotFoundError(
                f"{where}this {self.kind} was not saved. Export the dataset again with its media."
            )
        return self.path if self.files is None else self.files.checked(self.path)


@dataclass(slots=True)
class Pictures(Media):
    """Media that can be decoded."""

    def open(self) -> VideoDecoder:
        """A decoder of the whole file. An image has one frame."""
        return VideoDecoder(self.source())


@dataclass(slots=True)
class Image(Pictures):
    """A still picture, which opens as a video of one frame."""

    kind = "image"
    size: tuple[int, int] | None = None
    """Height and width, if the dataset states them."""
    is_related: bool = field(default=False, repr=False, compare=False, kw_only=True)

    def source(self) -> str | Source:
        path = Media.source(self)
        key = None if self.files is None or self.is_related else self.files.image_key
        return path if key is None else DecryptedSource(str(path), key)


@dataclass(slots=True)
class VideoFrame(Pictures):
    """The frame `index` of a video, counted from 0. `open` gives the whole video."""

    kind = "video_frame"
    index: int
    size: tuple[int, int] | None = field(default=None, repr=False, kw_only=True)
    """Height and width, if the item was exported as an image and bound to the video."""


@dataclass(slots=True)
class Video(Pictures):
    """Every `step`-th frame from `start_frame` to `end_frame` inclusive; None is the last."""

    kind = "video"
    step: int = 1
    start_frame: int = 0
    end_frame: int | None = None

    def __post_init__(self) -> None:
        start, end = self.start_frame, self.end_frame
        if self.step < 1 or start < 0 or (end is not None and end < start):
            raise ValueError(f"frames {start} to {end} in steps of {self.step} are no clip")


@dataclass(slots=True)
class PointCloud(Media):
    """A point cloud's file, and the camera images that belong to it."""

    kind = "point_cloud"
    extra_images: list[Image] = field(default_factory=list)
