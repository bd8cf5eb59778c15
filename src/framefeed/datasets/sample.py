"""`Sample`: one item of a dataset."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import whole
from framefeed.annotations import Timeline
from framefeed.annotations.kinds import only_label
from framefeed.datasets.episodes.depth_coding import DepthCoding
from framefeed.datasets.episodes.episode import EpisodeRow, RowValues, stated_places
from framefeed.datasets.ranges import (
    FrameRange,
    TimeRange,
    checked_frames,
    checked_times,
    frames_in,
)
from framefeed.errors import FrameNotFoundError, OptionError, OptionTypeError
from framefeed.sources import Source, SourceLike, as_source, redact
from framefeed.video import VideoDecoder
from framefeed.video.decoder import decoder_of
from framefeed.video.display import AS_STORED, Display
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

NO_FRAME = -1
_PLACES = ("frame_range", "time_range", "anchor")
_ARGUMENTS = {"video", "key", "label", "fields", "annotations", *_PLACES}
_PLAIN = {*_ARGUMENTS, "subset"}
_REPLACEABLE = sorted({*_PLAIN, "frame_step"})


class IndexTables(Protocol):
    """The packet tables that a saved index holds."""

    def find(self, source: Source) -> VideoIndex | None:
        """The saved index of a video, if it describes the bytes that are there now."""


class Sample:
    """A video, or several cameras' videos, and what is known about it.

    Making a sample opens nothing. Any sequence of samples is a dataset.

    Args:
        video: Any source that `VideoDecoder` takes, or a dict of names to sources.
        key: What batches and messages call the sample.
        label: Usually a class number.
        fields: Anything else that should travel with the sample.
        annotations: Shapes and labels, in the coordinates of the upright picture.
        frame_range: The half-open `(start, stop)` that samplers draw from; `stop=None` is the
            end. For named videos it may be a dict by name.
        time_range: The same in seconds from the video's first frame: the frames that start in
            `[start, stop)`, or the one on screen at `start` if none does. A `stop` that is None
            or past the end is the end. With `frame_range` too, the frames that are in both.
        anchor: The frame, counted in the whole video, around which `Window` reads. For named
            videos it may be a dict by name.

    Example:
        >>> sample = Sample("cat.mp4", label=0, frame_range=(0, 50))
        >>> with sample.open() as video:
        ...     first = video[0]
        >>> jump = Sample("cat.mp4", time_range=(1.5, 4.0))
    """

    time_range: TimeRange | dict[str, TimeRange] | None = None

    subset: str | None = None
    """The part of its dataset that it belongs to, where the format says."""

    frame_step: int = 1
    """Samplers see only every so many frames of its range."""

    timeline: Timeline | None = None
    """The annotations of its video's other frames, if it stands for one annotated frame."""

    annotated_frame: int | None = None
    """The frame of the timeline that `annotations` are of. None is `anchor`; -1 is no frame."""

    stated_size: tuple[int, int] | None = None
    """The height and width of the picture that the shapes were drawn on, if the format says."""

    index_tables: IndexTables | None = None
    """The packet tables of its dataset's saved index."""

    row: EpisodeRow | None = None
    """The time step that it stands for in a robot dataset's episode, whose frames are its range."""

    def __init__(
        self,
        video: SourceLike | Mapping[str, SourceLike],
        *,
        key: str | None = None,
        label: Any = None,
        fields: Mapping[str, Any] | None = None,
        annotations: Sequence[Any] = (),
        frame_range: FrameRange | range | Mapping[str, FrameRange | range] | None = None,
        time_range: TimeRange | Mapping[str, TimeRange] | None = None,
        anchor: int | Mapping[str, int] | None = None,
    ) -> None:
        self.video = video
        self.key = key
        self.label = label
        self.fields = {} if fields is None else fields
        self.annotations = annotations
        self.anchor = anchor
        self.frame_range: FrameRange | dict[str, FrameRange] | None = None
        self._place_in_video(frame_range, time_range)

    @classmethod
    def of_row(cls, row: EpisodeRow, videos: Mapping[str, SourceLike], key: str | None) -> Self:
        """A time step of an episode, for the library's own formats. It may have no camera."""
        sample = cls(b"", key=key, fields=RowValues(row))
        sample.video, sample.row = videos, row
        sample.frame_range, sample.anchor = stated_places(row)
        return sample

    def depth_coding(self, name: str | None) -> DepthCoding | None:
        """What the values of one of its videos mean, if that is a robot's depth camera."""
        footage = None if self.row is None else self.row.episode.cameras.get(str(name))
        return None if footage is None else footage.depth

    def replace(self, **changes: Any) -> Self:
        """A copy with some values changed, which keeps all else.

        The copy has the same class, saved index, encryption and per-frame annotations, and any
        attributes of your own. You can change the constructor's arguments, `subset` and
        `frame_step`.

        A sample that stands for one annotated frame, as Datumaro's do, moves as a whole. With a
        new `anchor` or a new one-frame `frame_range`, the other follows, and `annotations` become
        those stored for that frame, as does a `label` that came from them. New `annotations` apply
        to the sample's own frame only. A new `video` is taken to show the same pictures, unless new
        `annotations` come with it; then the annotations of the other frames are dropped.

        A row of a robot dataset that is given another range or anchor becomes a plain sample. It
        keeps the row's values as its fields.

        Raises:
            OptionError: A name is unknown, or the constructor would refuse a value.

        Example:
            >>> start = dataset[0].replace(label=1, frame_range=(0, 25))
        """
        if unknown := [name for name in changes if name not in _REPLACEABLE]:
            raise OptionTypeError(
                f"{self!r}: {unknown[0]!r} cannot be replaced. Choose from {_REPLACEABLE}."
            )
        if "frame_step" in changes:
            changes["frame_step"] = whole("frame_step", changes["frame_step"])
        if changes.get("fields", ()) is None:
            changes["fields"] = {}
        new = copy.copy(self)
        for name, value in changes.items():
            setattr(new, name, value)
        if changes.keys() & {"video", *_PLACES}:
            new._place_in_video(new.frame_range, new.time_range)
        if self.row is not None and changes.keys() & {*_PLACES}:
            new.row = None
        if changes.keys() >= {"video", "annotations"}:
            new.stated_size, new.timeline = None, None if self.timeline is None else {}
        if self.timeline is not None and changes.keys() & {"frame_range", "anchor", "annotations"}:
            new._follow_frame(self, changes)
        return new

    def _follow_frame(self, old: Sample, changes: Mapping[str, Any]) -> None:
        """Keep the anchor, range and annotations of a changed frame sample on one frame."""
        if isinstance(self.anchor, Mapping) or isinstance(self.frame_range, Mapping):
            raise OptionError(f"{self!r} is one annotated frame. Give it one anchor and one range.")
        frame = None if self.anchor is None else whole("anchor", self.anchor, 0)
        start, stop = self.frame_range or (0, None)
        if stop == start + 1 and frame != start:
            if frame is None or "anchor" not in changes:
                frame, self.anchor = start, None if frame is None else start
            elif "frame_range" not in changes:
                self.frame_range = frame, frame + 1
            else:
                raise OptionError(
                    f"{self!r}: anchor={frame} is not the one frame of frame_range="
                    f"{self.frame_range}. Give only one of them."
                )
        self.annotated_frame = old.own_frame
        if frame is not None and "annotations" in changes:
            self.annotated_frame = frame
        elif frame is not None and frame != old.own_frame:
            found = old.annotations_at(frame)
            self.annotations = list(found or ())
            self.annotated_frame = NO_FRAME if found is None else frame
            is_class = isinstance(old.label, int | None) and "label" not in changes
            if is_class and old.label == only_label(old.annotations):
                self.label = only_label(self.annotations)

    def with_neighbours(self) -> Self:
        """An image of a video's frame as that frame of an `ImageSequence`; else the sample itself.

        Such images come from a CVAT video task. Samplers of clips and windows call this for you.

        Example:
            >>> frame = dataset[7].with_neighbours()
            >>> before = frame.replace(anchor=frame.anchor - 1)
        """
        return self

    @property
    def own_frame(self) -> Any:
        """The frame of the timeline that `annotations` are of."""
        return self.anchor if self.annotated_frame is None else self.annotated_frame

    def annotations_at(self, frame: int) -> Sequence[Any] | None:
        """The annotations on a frame of the whole video, or None if that frame has no record."""
        if self.timeline is None or frame == self.own_frame:
            return self.annotations
        return self.timeline.get(frame)

    def frames_in(
        self, name: str | None, timestamps: NDArray[np.float64], duration: float
    ) -> range:
        """Its frames in one of its videos, whose frames start at `timestamps` seconds.

        The range is never empty and never passes the video's end. It leaves `frame_step` out.

        Raises:
            FrameNotFoundError: The video has none of its frames.
        """
        frames, times = self.frame_range, self.time_range
        if frames is None and times is None:
            return range(len(timestamps))
        try:
            return frames_in(for_video(frames, name), for_video(times, name), timestamps, duration)
        except FrameNotFoundError as error:
            raise FrameNotFoundError(
                f"{short_name(for_video(self.video, name))}: {error}"
            ) from None

    def _place_in_video(self, frame_range: Any, time_range: Any) -> None:
        """Check the videos' names against those in the anchor and ranges, and set the ranges."""
        video = self.video
        if isinstance(video, Mapping) and not video:
            raise OptionError(f"{self!r}: the dict of videos is empty. Name at least one.")
        if isinstance(video, Mapping) and not all(isinstance(name, str) for name in video):
            raise OptionTypeError(f"{self!r}: the names of videos must be text. Use str() on them.")
        for option, given in zip(_PLACES, (frame_range, time_range, self.anchor), strict=True):
            if given is None or not isinstance(given, Mapping):
                continue
            if unknown := set(given) - set(self.video_names):
                raise OptionError(
                    f"{self!r}: {option} names {sorted(unknown)}, which are not among its videos."
                )
        if frame_range is not None:
            self.frame_range = by_name(partial(checked_frames, self), frame_range)
        if time_range is not None:
            time_range = by_name(partial(checked_times, self), time_range)
        self.time_range = time_range

    def open(
        self,
        name: str | None = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
        tone_map: bool = False,
        square_pixels: bool = False,
    ) -> VideoDecoder:
        """A decoder of the whole video, whatever its range is, for the caller to close.

        It uses the saved index, if there is one. `name` chooses among several videos. The other
        arguments are those of `VideoDecoder`.
        """
        display = Display(bool(tone_map), bool(square_pixels))
        video = self.open_indexed(name, backend=backend, threads=threads, display=display)
        return decoder_of(video)

    def open_indexed(
        self,
        name: str | None = None,
        *,
        backend: str | None = None,
        threads: int | None = None,
        display: Display = AS_STORED,
    ) -> IndexedVideo:
        """`open`, for the library's own layers."""
        source = self.open_source(name)
        return IndexedVideo(
            source,
            self.saved_index(name, source),
            backend=backend,
            threads=threads,
            display=display,
        )

    @property
    def encrypted(self) -> bool:
        """Whether any of its videos comes from an encrypted dataset."""
        videos = self.video.values() if isinstance(self.video, Mapping) else [self.video]
        return any(isinstance(video, Source) and video.encrypted for video in videos)

    @property
    def is_plain(self) -> bool:
        """Whether its video, key, label, fields, ranges, anchor and subset are all it holds."""
        return type(self) is Sample and vars(self).keys() <= _PLAIN and not self.annotations

    @property
    def video_names(self) -> list[str | None]:
        """The names of the videos; `[None]` for a single one without a name."""
        return list(self.video) if isinstance(self.video, Mapping) else [None]

    def open_source(self, name: str | None) -> Source:
        """The bytes of one video, for the caller to close."""
        names = self.video_names
        if name is None and len(names) == 1:
            name = names[0]
        if name not in names:
            choice = "Leave the name out" if names == [None] else f"Choose one of {names}"
            raise OptionError(f"{self!r} has no video named {name!r}. {choice}.")
        return as_source(self.video[str(name)] if isinstance(self.video, Mapping) else self.video)

    def saved_index(self, name: str | None, source: Source) -> VideoIndex | None:
        """A stored index that is known to describe `source` as it is now, if there is one."""
        return None if self.index_tables is None else self.index_tables.find(source)

    def __repr__(self) -> str:
        name = self.key if self.key is not None else short_name(self.video)
        return f"Sample({name!r}{'' if self.label is None else f', label={self.label!r}'})"


def for_video(value: Any, name: str | None) -> Any:
    """One video's part of a sample's value, which may be a dict by name or common to all."""
    return value.get(name) if isinstance(value, Mapping) else value


def by_name(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply a function to a value, or to each camera's."""
    if isinstance(value, Mapping):
        return {name: function(each) for name, each in value.items()}
    return function(value)


def short_name(video: Any) -> str:
    """What a message calls a sample's `video`, without opening it or showing credentials."""
    if isinstance(video, Mapping):
        return ", ".join(map(str, video))
    if isinstance(video, bytes | bytearray | memoryview):
        return f"<{len(video):,} bytes>"
    return video.name if isinstance(video, Source) else redact(str(video))
