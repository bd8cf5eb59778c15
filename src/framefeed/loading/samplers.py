"""Samplers: which frames of a sample make a clip."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from framefeed._support.arguments import positive, whole
from framefeed.errors import OptionError, OptionTypeError
from framefeed.video import selection
from framefeed.video.decoding.snapping import Floats, Snapper, costs_of
from framefeed.video.index.tables import VideoIndex
from framefeed.video.selection import TIME_SLACK, checked_snap

Indices: TypeAlias = NDArray[np.int64]


class Span(NamedTuple):
    """The frames that a sampler may choose from."""

    name: str
    timestamps: NDArray[np.float64]
    end_seconds: float  # when the last of them leaves the screen
    anchor: int | None  # counted from the first of them


class Sampler(ABC):
    """The base of the samplers here. A user's own is a function of `(timestamps, rng)`."""

    snap: float | None = None

    @abstractmethod
    def _choose(self, span: Span, rng: Generator) -> Indices:
        """Indices into the span, shaped (T,) or (views, T). Those outside it mean padding."""

    def _times(self, span: Span, chosen: Indices) -> Floats:
        """The times that `snap` moves."""
        return span.timestamps[np.minimum(chosen, len(span.timestamps) - 1)]

    def _move(
        self, span: Span, chosen: Indices, snapper: Snapper, shifts: Floats | None
    ) -> Indices:
        is_padded = chosen[-1] >= len(span.timestamps)  # then every frame is taken
        return chosen if is_padded else snapper.move_frames(chosen, shifts=shifts)


SamplerLike: TypeAlias = Sampler | Callable[[NDArray[np.float64], Generator], ArrayLike] | None


@dataclass
class ClipSampler(Sampler):
    """`n` evenly spaced frames. Subclasses say where each clip starts."""

    n: int
    stride: int = 1
    _: KW_ONLY
    fps: float | None = None
    views: int | None = None

    def __post_init__(self) -> None:
        self.n, self.stride = whole("n", self.n), whole("stride", self.stride)
        if self.views is not None:
            self.views = whole("views", self.views)
        if self.fps is not None:
            self.fps = positive("fps", self.fps)
            if self.stride != 1:
                raise OptionError(f"{self!r}: stride and fps both set the spacing. Give one.")

    @abstractmethod
    def _starts(self, last: int, rng: Generator) -> Indices:
        """The first frame of each view, from 0 to `last`."""

    def _choose(self, span: Span, rng: Generator) -> Indices:
        clips = self._clips_at(span, self._starts(self._last_start(span), rng))
        return clips[0] if self.views is None else clips

    def _last_start(self, span: Span) -> int:
        if self.fps is None:
            return max(len(span.timestamps) - 1 - (self.n - 1) * self.stride, 0)
        length = (self.n - 1) / self.fps + TIME_SLACK
        return max(int(span.timestamps.searchsorted(span.end_seconds - length)) - 1, 0)

    def _clips_at(self, span: Span, starts: Indices) -> Indices:
        if self.fps is None:
            return starts[:, None] + np.arange(0, self.n * self.stride, self.stride)
        wanted = span.timestamps[starts][:, None] + (np.arange(self.n) / self.fps + TIME_SLACK)
        clips: Indices = span.timestamps.searchsorted(wanted, side="right") - 1
        clips[:, 1:] += wanted[:, 1:] >= span.end_seconds
        return clips


@dataclass
class RandomClip(ClipSampler):
    """A clip of `n` frames whose start is uniformly random.

    A sample that is too short repeats its last frame, and `batch.is_padding` marks the repeats.

        RandomClip(16, stride=4)  # every fourth of 61 frames

    Args:
        stride: Take every `stride`-th frame.
        fps: Instead, take the frame on screen every `1 / fps` seconds.
        views: Draw this many clips, on an axis of their own.
        snap: The drawn start may move this many seconds, to where decoding is cheapest.
    """

    _: KW_ONLY
    snap: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.snap = checked_snap(self.snap)

    def _starts(self, last: int, rng: Generator) -> Indices:
        # Scaling one draw keeps cameras with different frame rates at the same moment.
        return (rng.random(self.views or 1) * (last + 1)).astype(np.int64)

    def _times(self, span: Span, chosen: Indices) -> Floats:
        return span.timestamps[np.atleast_2d(chosen)[:, 0]]

    def _move(
        self, span: Span, chosen: Indices, snapper: Snapper, shifts: Floats | None
    ) -> Indices:
        starts, clips_at = np.atleast_2d(chosen)[:, 0], partial(self._clips_at, span)
        moved = snapper.move_clips(starts, self._last_start(span), clips_at, shifts=shifts)
        return clips_at(moved).reshape(chosen.shape)


class EvenClips(ClipSampler):
    """The middle clip or, with `views`, clips spread evenly from the first to the last.

    Nothing is random, which suits evaluation. The arguments are those of `RandomClip`, but for
    `snap`.

        EvenClips(16, stride=4, views=5)  # five clips for each sample
    """

    def _starts(self, last: int, rng: Generator) -> Indices:
        return _spread(last, self.views) if self.views and self.views > 1 else np.array([last // 2])


@dataclass
class UniformFrames(Sampler):
    """`n` frames spread evenly from the first to the last.

    With `fps`, their number is the duration in seconds times `fps`, rounded, and at most `n`.

        UniformFrames(64, fps=2)  # two frames a second, but no more than 64

    Args:
        minimum: The fewest frames. A sample that has fewer repeats its frames evenly.
        multiple_of: Their number is rounded down to a multiple of this, but not below `minimum`.
        snap: Each frame may move this many seconds, to where decoding is cheapest.
    """

    n: int | None = None
    _: KW_ONLY
    fps: float | None = None
    minimum: int = 1
    multiple_of: int = 1
    snap: float | None = None

    def __post_init__(self) -> None:
        self.snap = checked_snap(self.snap)
        if self.n is None and self.fps is None:
            raise OptionError("UniformFrames needs a number of frames. Give n, fps or both.")
        self.n = None if self.n is None else whole("n", self.n)
        self.fps = None if self.fps is None else positive("fps", self.fps)
        self.minimum = whole("minimum", self.minimum)
        self.multiple_of = whole("multiple_of", self.multiple_of)
        if self.n is not None and self.n < self._fewest:
            raise OptionError(
                f"{self!r}: minimum and multiple_of ask for at least {self._fewest} frames. Raise "
                "n, or lower them."
            )

    @property
    def _fewest(self) -> int:
        return self.minimum + -self.minimum % self.multiple_of

    def _choose(self, span: Span, rng: Generator) -> Indices:
        counts = [] if self.n is None else [self.n]
        if self.fps is not None:
            counts.append(round((span.end_seconds - span.timestamps[0]) * self.fps))
        count = min(counts) // self.multiple_of * self.multiple_of
        return _spread(len(span.timestamps) - 1, max(count, self._fewest))


@dataclass
class Segments(Sampler):
    """One frame from each of `n` equal parts of the sample: a random one, or the middle.

        Segments(8, random=False)  # the middle frame of each eighth

    Args:
        snap: Each frame may move this many seconds, to where decoding is cheapest.
    """

    n: int
    _: KW_ONLY
    random: bool = True
    snap: float | None = None

    def __post_init__(self) -> None:
        self.n, self.snap = whole("n", self.n), checked_snap(self.snap)

    def _choose(self, span: Span, rng: Generator) -> Indices:
        count = len(span.timestamps)
        if count <= self.n:
            return np.arange(self.n)
        if not self.random:
            return np.arange(1, 2 * self.n, 2) * count // (2 * self.n)
        edges = np.arange(self.n + 1) * count // self.n
        return edges[:-1] + (rng.random(self.n) * np.diff(edges)).astype(np.int64)


class AllFrames(Sampler):
    """What `sampler=None` means."""

    def _choose(self, span: Span, rng: Generator) -> Indices:
        return np.arange(len(span.timestamps))


@dataclass
class _Function(Sampler):
    function: Callable[..., Any]

    def _choose(self, span: Span, rng: Generator) -> Indices:
        given = self.function(span.timestamps, rng)
        try:
            chosen = np.asarray(given)
        except ValueError:  # ragged
            chosen = np.empty(0)
        if chosen.ndim not in (1, 2) or not chosen.size or chosen.dtype.kind not in "iu":
            raise OptionTypeError(
                f"{span.name}: the sampler returned {given!r:.200}. It must return whole frame "
                "indices, shaped (T,) or (views, T)."
            )
        valid = selection.checked_indices(span.name, chosen.ravel(), len(span.timestamps))
        return np.array(valid, np.int64).reshape(chosen.shape)


class Candidates(NamedTuple):
    """A sampler, the frames that it chooses from, and where those lie in the video."""

    sampler: Sampler
    span: Span
    frames: int | Indices  # their indices in the video; only the first, if they are adjacent

    def choose(self, rng: Generator) -> Indices:
        """Indices into the span, shaped (T,) or (views, T). Those outside it mean padding."""
        return self.sampler._choose(self.span, rng)

    def snapped(self, chosen: Indices, index: VideoIndex, moves: list[Floats]) -> Indices:
        """What `choose` gave, moved as far as the sampler's `snap` allows.

        `moves` starts empty for each sample. Its first camera moves to where decoding is cheapest
        and notes there by how many seconds, and the other cameras follow.
        """
        sampler, span = self.sampler, self.span
        if not sampler.snap:
            return chosen
        snapper = Snapper(sampler.snap, span.timestamps, lambda f: costs_of(index, self.indices(f)))
        times = sampler._times(span, chosen)
        shifts = moves[0][_spread(len(moves[0]) - 1, len(times))] if moves else None
        moved = sampler._move(span, chosen, snapper, shifts)
        moves.append(sampler._times(span, moved) - times)
        return moved

    def indices(self, chosen: Indices) -> Indices:
        """The indices in the video of frames that are counted in the span."""
        return self.frames[chosen] if isinstance(self.frames, np.ndarray) else chosen + self.frames


def candidates_around(frame: int, sampler: ClipSampler, whole_video: Span) -> Candidates:
    """Frames with the sampler's spacing, of which any `n` neighbours include `frame`."""
    name, times, end, _ = whole_video
    steps = np.arange(1 - sampler.n, sampler.n)
    if sampler.fps is None:
        frames = frame + steps * sampler.stride
        frames = frames[(frames >= 0) & (frames < len(times))]
    else:
        wanted = times[frame] + steps / sampler.fps + TIME_SLACK
        frames = times.searchsorted(wanted, side="right") - 1
        frames[steps == 0] = frame
        frames = frames[(steps == 0) | ((wanted >= times[0]) & (wanted < end))]
    adjacent = replace(sampler, stride=1, fps=None)
    return Candidates(adjacent, Span(name, times[frames], end, None), frames)


def as_sampler(sampler: Any) -> Sampler:
    """The sampler for whatever `sampler=` takes."""
    if sampler is None:
        return AllFrames()
    if isinstance(sampler, Sampler):
        return sampler
    if callable(sampler) and not isinstance(sampler, type):
        return _Function(sampler)
    raise OptionTypeError(
        f"sampler={sampler!r} must be a sampler such as RandomClip(16), a function of "
        "(timestamps, rng), or None. Pass Buckets as buckets=."
    )


def _spread(last: int, count: int) -> Indices:
    return np.linspace(0, last, count).round().astype(np.int64)
