"""A Datumaro dataset as a sequence of samples."""

from __future__ import annotations

import contextlib
import copy
import itertools
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from framefeed.annotations import Annotation, Placement, Timeline
from framefeed.annotations.kinds import only_label
from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.datumaro import model
from framefeed.datasets.formats.datumaro.frame_images import ImageRun, frame_of, image_runs
from framefeed.datasets.formats.datumaro.media import Image, Media, PointCloud, Video, VideoFrame
from framefeed.datasets.formats.datumaro.model import Item, SubsetFile
from framefeed.datasets.mixing.relabelling import RelabelledTimeline
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import Source
from framefeed.video import VideoDecoder
from framefeed.video.cache import VideoCache
from framefeed.video.decoder import video_of


class DatumaroDataset(Dataset):
    """The items of the chosen subsets, ordered by subset name and then as in the file.

    Attributes:
        subsets: Their names.
        infos: Free-form facts about the dataset.
        categories: The `label`, `mask` and `points` categories, as Datumaro stores them.
        ann_types: The types of annotation that occur. An unknown one is there by its name.
        media_type: "image", "video_frame", "video", "point_cloud", "media_element" for a mixture,
            or "none" if the files state no type and no item has media.
        encrypted: Whether the files are.
    """

    def __init__(self, name: str, files: dict[str, SubsetFile], *, turn: bool = False) -> None:
        self.name, self.subsets = name, list(files)
        self._parts = [_OpenSubset(file, turn) for file in files.values()]
        self._firsts = [0, *itertools.accumulate(map(len, files.values()))]
        first = self._parts[0].file
        self.infos, self.categories, media_type = first.header
        self.classes = model.class_names(self.categories)
        self.encrypted = first.encrypted
        self.ann_types = {each for file in files.values() for each in file.table.ann_types}
        if unknown := {each for file in files.values() for each in file.table.unknown_types}:
            self.ann_types |= unknown
            warn(
                f"{name}: annotations of the unknown types {sorted(unknown)!r:.200} are kept as "
                "UnknownAnnotation. They do not follow a crop, resize or flip."
            )
        kinds = {each for file in files.values() for each in file.table.kinds}
        if not model.media_type_allows(media_type, kinds):  # old JSON files do not state it
            media_type = model.narrowest_media_type(kinds)
        self.media_type = model.MEDIA_NAMES[media_type]
        self.shares_videos = bool(kinds & {model.VIDEO_FRAME, model.VIDEO})
        self._videos = VideoCache()
        self.recognised = f"a Datumaro dataset with the subsets {', '.join(self.subsets)}"
        if model.IMAGE in kinds and any(part.starts_with_frame() for part in self._parts):
            self.recognised += "; clips run over the images of consecutive frames"

    def __len__(self) -> int:
        return self._firsts[-1]

    def _sample(self, position: int) -> DatumaroSample:
        number = bisect_right(self._firsts, position) - 1
        part, position = self._parts[number], position - self._firsts[number]
        return DatumaroSample(part.upright(part.file.item(position)), self, part, position)

    def __iter__(self) -> Iterator[DatumaroSample]:
        for part in self._parts:
            for position, item in enumerate(part.file.items()):
                yield DatumaroSample(part.upright(item), self, part, position)


class DatumaroSample(Sample):
    """An item. `key` is its id, and `fields` are its attributes.

    A video frame has the whole video as `video`, its index as `anchor`, and that one frame as
    `frame_range`. `label` is that of the item's only `Label` annotation, or else None.
    `media` is what the file says, and does not follow a change to the sample.
    """

    def __init__(
        self, item: Item, dataset: DatumaroDataset, part: _OpenSubset, position: int
    ) -> None:
        self.key, self.subset, self.media, self.fields, self.annotations = item
        self.dataset, self._part, self._position = dataset, part, position
        self.index_tables = dataset.index_tables
        self.label = only_label(item.annotations)
        self.frame_range = self.anchor = None
        media = item.media
        self._has_run = frame_of(item) is not None
        if isinstance(media, VideoFrame | Image):
            frame = media.index if isinstance(media, VideoFrame) else 0
            self.frame_range, self.anchor, self.annotated_frame = (frame, frame + 1), frame, frame
            self.stated_size = media.size
        elif isinstance(media, Video):
            stop = None if media.end_frame is None else media.end_frame + 1
            self.frame_range, self.frame_step = (media.start_frame, stop), media.step
        self._place = self.frame_range, self.anchor, self.frame_step

    @property
    def id(self) -> str | None:
        return self.key

    @property
    def attributes(self) -> Mapping[str, Any]:
        return self.fields

    @property
    def encrypted(self) -> bool:
        return self.dataset.encrypted

    @cached_property
    def video(self) -> Any:  # type: ignore[override]
        """The source of the pictures: a dict for a point cloud's images, None if there are none.

        It is found on first use, so that the annotations are readable whatever the path.
        """
        return self._own_video

    @property
    def is_redirected(self) -> bool:
        """Whether the caller has named other pictures than `media` does."""
        found = vars(self)
        other_video = found.get("video") is not found.get("_own_video")
        other_place = (self.frame_range, self.anchor, self.frame_step) != self._place
        return other_video or other_place or self.time_range is not None

    @cached_property
    def _own_video(self) -> Any:
        media = self.media
        if isinstance(media, PointCloud):
            images = enumerate(media.extra_images)
            return {f"extra_image_{n}": each.source() for n, each in images if each.path} or None
        return None if media is None or media.path is None else media.source()

    def open(
        self,
        name: str | None = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
        tone_map: bool = False,
        square_pixels: bool = False,
    ) -> VideoDecoder:
        """A decoder of the whole video, which goes on from where the last one was closed."""
        is_file = isinstance(self.media, VideoFrame | Video) and isinstance(self.video, str)
        if tone_map or square_pixels or not is_file:  # the dataset keeps videos as they are stored
            return super().open(
                name,
                backend=backend,
                threads=threads,
                tone_map=tone_map,
                square_pixels=square_pixels,
            )
        saved_index = partial(self.saved_index, name)
        return self.dataset._videos.open(self.open_source(name), saved_index, backend, threads)

    @cached_property
    def timeline(self) -> Timeline | None:  # type: ignore[override]
        if isinstance(self.media, VideoFrame):
            return _SubsetTimeline(self._part, self._part.file.table.videos[self._position])
        return {} if isinstance(self.media, Image) else None

    def with_neighbours(self) -> Self:
        if not self._has_run or self.is_redirected or self._position not in self._part.runs:
            return self
        run, frame = self._part.runs[self._position]
        new = copy.copy(self)
        new.video = new._own_video = run.sequence
        new.timeline, new._has_run = _RunTimeline(self._part, run), False
        if isinstance(self.timeline, RelabelledTimeline):  # by a mix
            new.timeline = RelabelledTimeline(new.timeline, self.timeline.labels)
        new.frame_range, new.anchor, new.annotated_frame = (frame, frame + 1), frame, frame
        new._place = new.frame_range, new.anchor, new.frame_step
        return new

    def open_source(self, name: str | None) -> Source:
        if self.video is None:
            raise DatasetError(
                f"{self._part.file.path}: the item {self.key!r} has no image or video. Name the "
                "annotated video with open_dataset's video=, leave such items out, or give the "
                'Loader on_error="skip".'
            )
        return super().open_source(name)


class _OpenSubset:
    """A subset's file, and what is learnt about its videos when first needed."""

    def __init__(self, file: SubsetFile, turn: bool) -> None:
        self.file, self._turn = file, turn
        file.files.whole_videos = file.table.whole_videos
        self._turns: dict[str | None, Placement | None] = {}

    @cached_property
    def by_frame(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """Each item's video and frame as one number, sorted, and the items in that order."""
        table = self.file.table
        keys = np.array(table.videos, np.int64) << 32 | np.array(table.frames, np.int64)
        order = keys.argsort(kind="stable")
        return keys[order], order

    def starts_with_frame(self) -> bool:
        """Whether the first item is an image of a video's frame."""
        return any(frame_of(item) for _, item in self._sound_items(min(len(self.file), 1)))

    def _sound_items(self, count: int) -> Iterator[tuple[int, Item]]:
        """A damaged item raises only when it is itself asked for."""
        for position in range(count):
            with contextlib.suppress(DatasetError):
                yield position, self.file.item(position)

    @cached_property
    def runs(self) -> dict[int, tuple[ImageRun, int]]:
        return image_runs(self._sound_items(len(self.file)))

    def upright(self, item: Item) -> Item:
        """The item with its annotations on the upright picture."""
        media = item.media
        if not (self._turn and item.annotations and (placement := self._placement(media))):
            return item
        if placement.transposed and isinstance(media, Image | VideoFrame) and media.size:
            media.size = media.size[::-1]
        return item._replace(annotations=[a.transformed(placement) for a in item.annotations])

    def _placement(self, media: Media | None) -> Placement | None:
        if not isinstance(media, Image | VideoFrame | Video):
            return None
        if media.path not in self._turns:
            placement = None
            with contextlib.suppress(SourceNotFoundError), media.open() as video:
                geometry = video_of(video).geometry
                if geometry.rotation or geometry.mirrored:
                    placement = Placement.upright(geometry)
            self._turns[media.path] = placement
        return self._turns[media.path]


@dataclass(frozen=True)
class _SubsetTimeline:
    """The annotations of the frames of one video, within one subset."""

    part: _OpenSubset
    video: int

    def get(self, frame: int) -> list[Annotation] | None:
        """None if no item stands for the frame."""
        part, key = self.part, self.video << 32 | frame
        keys, order = part.by_frame
        first, stop = keys.searchsorted([key, key + 1])
        items = [part.upright(part.file.item(at)) for at in order[first:stop].tolist()]
        return [each for item in items for each in item.annotations] if items else None


@dataclass(frozen=True)
class _RunTimeline:
    """The annotations of the images that are the frames of one video."""

    part: _OpenSubset
    run: ImageRun

    def get(self, frame: int) -> list[Annotation] | None:
        if not 0 <= frame < len(self.run.positions):
            return None
        return list(self.part.upright(self.part.file.item(self.run.positions[frame])).annotations)
