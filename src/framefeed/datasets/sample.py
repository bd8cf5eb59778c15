"""`Sample`: one item of a dataset."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from framefeed.errors import OptionError, OptionTypeError
from framefeed.sources import Source, SourceLike, as_source, redact
from framefeed.video import VideoDecoder
from framefeed.video.decoder import decoder_of
from framefeed.video.index.tables import VideoIndex
from framefeed.video.indexed_video import IndexedVideo

FrameRange: TypeAlias = tuple[int, int | None]


class Sample:
    """A video, or several cameras' videos, and what is known about it.

    Any sequence of samples is a dataset.

    Args:
        video: Any source that `VideoDecoder` takes, or a dict of names to sources.
        key: What batches and messages call the sample.
        label: Usually a class number.
        fields: Anything else that should travel with the sample.
        annotations: Shapes and labels, in the coordinates of the upright picture.
        frame_range: The half-open `(start, stop)` that samplers draw from; `stop=None` is the
            end. For named videos it may be a dict by name.
        anchor: The frame, counted in the whole video, around which `Window` reads. For named
            videos it may be a dict by name.
    """

    subset: str | None = None
    """The part of its dataset that it belongs to, where the format says."""

    frame_step: int = 1
    """Samplers see only every so many frames of `frame_range`."""

    timeline: Any = None
    """The annotations of its video's other frames, if it stands for one annotated frame."""

    def __init__(
        self,
        video: SourceLike | Mapping[str, SourceLike],
        *,
        key: str | None = None,
        label: Any = None,
        fields: Mapping[str, Any] | None = None,
        annotations: Sequence[Any] = (),
        frame_range: FrameRange | range | Mapping[str, FrameRange | range] | None = None,
        anchor: int | Mapping[str, int] | None = None,
    ) -> None:
        self.video = video
        self.key = key
        self.label = label
        self.fields = {} if fields is None else fields
        self.annotations = annotations
        self.anchor = anchor
        self.frame_range: FrameRange | dict[str, FrameRange] | None = None
        if isinstance(video, Mapping) and not video:
            raise OptionError(f"{self!r}: the dict of videos is empty. Name at least one.")
        if isinstance(video, Mapping) and not all(isinstance(name, str) for name in video):
            raise OptionTypeError(f"{self!r}: the names of videos must be text. Use str() on them.")
        for option, given in (("frame_range", frame_range), ("anchor", anchor)):
            if isinstance(given, Mapping) and (unknown := set(given) - set(self.video_names)):
                raise OptionError(
                    f"{self!r}: {option} names {sorted(unknown)}, which are not among its videos."
                )
        if isinstance(frame_range, Mapping):
            self.frame_range = {name: self._checked(span) for name, span in frame_range.items()}
        elif frame_range is not None:
            self.frame_range = self._checked(frame_range)

    def open(
        self, name: str | None = None, *, backend: str | None = None, threads: int | None = None
    ) -> VideoDecoder:
        """A decoder of the whole video. `name` chooses among several."""
        return decoder_of(self.open_indexed(name, backend=backend, threads=threads))

    def open_indexed(
        self, name: str | None = None, *, backend: str | None = None, threads: int | None = None
    ) -> IndexedVideo:
        """`open`, for the library's own layers."""
        source = self.open_source(name)
        return IndexedVideo(
            source, self.saved_index(name, source), backend=backend, threads=threads
        )

    @property
    def encrypted(self) -> bool:
        """Whether any of its videos comes from an encrypted dataset."""
        videos = self.video.values() if isinstance(self.video, Mapping) else [self.video]
        return any(isinstance(video, Source) and video.encrypted for video in videos)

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
        """A stored index that is known to describe `source` as it is now. Subclasses have them."""
        return None

    def _checked(self, span: Any) -> FrameRange:
        try:
            if isinstance(span, range) and span.step == 1:
                span = span.start, span.stop
            start, stop = span
            start, stop = operator.index(start), None if stop is None else operator.index(stop)
        except (TypeError, ValueError):
            raise OptionTypeError(
                f"{self!r}: frame_range={span!r} must be (start, stop), in whole frames."
            ) from None
        if start < 0 or (stop is not None and stop <= start):
            raise OptionError(
                f"{self!r}: frame_range={span!r} holds no frame. It needs 0 <= start < stop."
            )
        return start, stop

    def __repr__(self) -> str:
        name = self.key if self.key is not None else _short(self.video)
        return f"Sample({name!r}{'' if self.label is None else f', label={self.label!r}'})"


def _short(video: Any) -> str:
    if isinstance(video, Mapping):
        return ", ".join(map(str, video))
    if isinstance(video, bytes | bytearray | memoryview):
        return f"<{len(video):,} bytes>"
    return video.name if isinstance(video, Source) else redact(str(video))
