"""`SampleReader`: one sample to its clips. Everything that loads data goes through it."""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike, NDArray

from framefeed._support.arguments import whole
from framefeed.backends import backend_name
from framefeed.datasets import Sample
from framefeed.errors import FrameNotFoundError, OptionTypeError
from framefeed.limits import RESULT_BYTES
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.clip_annotations import frames_on_offer, output_annotations
from framefeed.loading.reading.clip_audio import AudioLike, audio_options, read_audio
from framefeed.loading.samplers import SamplerLike, Span, as_sampler
from framefeed.loading.transforms import Pipeline, View
from framefeed.pixels import Geometry, Pixels, resolve_pixels
from framefeed.video.cache import BorrowedVideo, VideoCache
from framefeed.video.decoding.clips import Clip
from framefeed.video.indexed_video import IndexedVideo

INDEX_CACHE_BYTES = 256 << 20

Name: TypeAlias = str | None  # of a sample's video; None for a single one
Arrays: TypeAlias = dict[Name, NDArray[Any]]
Shapes: TypeAlias = dict[Name, tuple[tuple[int, ...], str]]  # the shape and dtype of the frames
Allocate: TypeAlias = Callable[[Shapes], Arrays]


def new_arrays(shapes: Shapes) -> Arrays:
    return {name: np.empty(shape, dtype) for name, (shape, dtype) in shapes.items()}


class Request(NamedTuple):
    sample: Sample
    draw: Draw
    allocate: Allocate = new_arrays  # gives the C-contiguous arrays that the frames go in


@dataclass(slots=True)
class Item:
    """A sample as it was read: one row of a batch."""

    sample_index: int
    key: str | None
    label: Any
    fields: dict[str, Any]
    annotations: Any = ()
    frames: Arrays = field(default_factory=dict)
    frame_indices: Arrays = field(default_factory=dict)
    timestamps: Arrays = field(default_factory=dict)
    is_padding: Arrays = field(default_factory=dict)
    audio: Arrays = field(default_factory=dict)
    audio_lengths: Arrays = field(default_factory=dict)


_Videos: TypeAlias = dict[Hashable, BorrowedVideo]  # by identity and version


class _Part(NamedTuple):
    """What one sample wants from one video."""

    name: Name
    video: IndexedVideo
    rng: Generator
    clips: list[Clip]


class SampleReader:
    """Applies a sampler and transforms to samples. It is for one thread at a time.

    The arguments are those of `Loader`.
    """

    def __init__(
        self,
        sampler: SamplerLike = None,
        transform: Any = (),
        *,
        layout: str = "THWC",
        color: str = "rgb",
        dtype: DTypeLike | None = None,
        audio: AudioLike = False,
        backend: str | None = None,
        index_cache_bytes: int = INDEX_CACHE_BYTES,
    ) -> None:
        self._sampler = as_sampler(sampler)
        self._pipeline = Pipeline.of(transform)
        self._pixels = _common_pixels(self._pipeline, layout=layout, color=color, dtype=dtype)
        self._audio = audio_options(audio)
        self._cache = VideoCache(whole("index_cache_bytes", index_cache_bytes, 0))
        self.backend = backend_name(backend)
        self.seconds: dict[str, float] = defaultdict(float)
        """The time spent in each stage, for the caller to collect."""
        self.announce: Callable[[str], object] = str
        """Is told the name of each video before work on it starts."""

    def read(self, sample: Sample, draw: Draw) -> Item:
        """Read one sample into new arrays."""
        (result,) = self.read_many([Request(sample, draw)])
        if isinstance(result, Exception):
            raise result
        return result

    def read_many(self, requests: Sequence[Request]) -> list[Item | Exception]:
        """An item or an error for each request. Those that name one video share its decode."""
        if not requests:
            return []
        videos: _Videos = {}
        results: dict[int, Item | Exception] = {}
        parts: dict[int, list[_Part]] = {}
        self._mark = perf_counter()
        try:
            for number, request in enumerate(requests):
                try:
                    results[number], parts[number] = self._plan(request, videos)
                except Exception as error:
                    results[number] = error
            for borrowed in videos.values():
                results |= self._decode(borrowed.video, parts)
            for number, result in results.items():
                if isinstance(result, Item):
                    try:
                        self._finish(requests[number], result, parts[number])
                    except Exception as error:
                        results[number] = error
        finally:
            # If the last sample is only part of a video, the next may go on from there.
            last, own = requests[-1].sample, parts.get(len(requests) - 1, ())
            is_part = own and (last.anchor is not None or last.frame_range is not None)
            self._cache.give_back(videos.values(), [part.video for part in own] if is_part else ())
        self._lap("open")
        return list(results.values())

    def _lap(self, stage: str) -> None:
        before, self._mark = self._mark, perf_counter()
        self.seconds[stage] += self._mark - before

    def _open(self, sample: Sample, name: Name, videos: _Videos) -> IndexedVideo:
        source = sample.open_source(name)
        self.announce(source.name)
        try:
            key = source.identity, source.version
            if key in videos:
                source.close()
            else:
                saved_index = partial(sample.saved_index, name)
                videos[key] = self._cache.borrow(source, saved_index, self.backend, threads=1)
        finally:
            self._lap("open")
        return videos[key].video

    def _plan(self, request: Request, videos: _Videos) -> tuple[Item, list[_Part]]:
        sample, draw, allocate = request
        if not isinstance(sample, Sample):
            raise TypeError(
                f"Item {draw.sample_index} of the dataset is {sample!r:.200}, not a Sample. Wrap "
                "each video in framefeed.Sample, or use open_dataset()."
            )
        item = Item(draw.sample_index, sample.key, sample.label, dict(sample.fields))
        parts, views, shapes = [], {}, {}
        for name in sample.video_names:
            video = self._open(sample, name, videos)
            rng = draw.rng()  # the same for each camera, which keeps them in step
            views[name] = self._choose(sample, name, video, rng, item)
            *leading, length = item.frame_indices[name].shape
            shape = (*leading, *self._pixels_of(views[name][0]).shape(length))
            size = math.prod(shape) * np.dtype(self._pixels.dtype).itemsize
            RESULT_BYTES.check(size, video.name, "the sample (use a sampler, or a Resize)")
            shapes[name] = shape, self._pixels.dtype
            parts.append(_Part(name, video, rng, []))
            self._lap("sample")
        item.annotations = output_annotations(sample, item.frame_indices, views, self._sampler)
        item.frames = new_arrays(shapes) if self._pipeline.functions else allocate(shapes)
        for name, _, _, clips in parts:
            indices, out = item.frame_indices[name], item.frames[name]
            if indices.ndim == 1:
                indices, out = indices[None], out[None]
            clips += map(Clip, indices.tolist(), map(self._pixels_of, views[name]), out)
        self._lap("sample")
        return item, parts

    def _choose(
        self, sample: Sample, name: Name, video: IndexedVideo, rng: Generator, item: Item
    ) -> list[View]:
        """Note in `item` which frames are read, and draw how each view of them is cut."""
        offer = frames_on_offer(sample, self._sampler, video, *_span(sample, name, video))
        span = offer.span
        wanted = offer.sampler._choose(span, rng)
        clips = 1 if wanted.ndim == 1 else len(wanted)
        views = [view for _ in range(clips) for view in self._pipeline.draw(video, rng)]
        if len({view.size for view in views}) > 1:
            raise TypeError(f"{video.name}: Resize's function must give all views one size.")
        if len(views) > clips:
            wanted = np.atleast_2d(wanted).repeat(len(views) // clips, axis=0)
        found = np.minimum(np.maximum(wanted, 0), len(span.timestamps) - 1)
        item.frame_indices[name] = offer.indices(found)
        item.timestamps[name] = span.timestamps[found]
        item.is_padding[name] = found != wanted
        return views

    def _pixels_of(self, view: View) -> Pixels:
        # Rounding in the folded crop must not carry it past the edge.
        (top, left, height, width), (rows, columns) = view.crop, view.upright
        crop = top, left, min(height, rows - top), min(width, columns - left)
        return Pixels(crop, view.size, view.interpolation, view.flip, *self._pixels[4:])

    def _decode(self, video: IndexedVideo, parts: dict[int, list[_Part]]) -> dict[int, Exception]:
        """Fill every clip of one video, and return the errors by request."""
        wanted = {
            number: clips
            for number, own in parts.items()
            if (clips := [clip for part in own if part.video is video for clip in part.clips])
        }
        self.announce(video.name)
        try:
            video.fill([clip for clips in wanted.values() for clip in clips])
        except Exception as error:
            if len(wanted) == 1:
                return dict.fromkeys(wanted, error)
            alone = [self._decode(video, {number: parts[number]}) for number in wanted]
            return {number: blame for errors in alone for number, blame in errors.items()}
        finally:
            self._lap("decode")
        return {}

    def _finish(self, request: Request, item: Item, parts: list[_Part]) -> None:
        if self._audio is not None:
            for name, video, _, _ in parts:
                sound = read_audio(video, item.frame_indices[name], self._audio)
                item.audio[name], item.audio_lengths[name] = sound
            self._lap("audio")
        if self._pipeline.functions:
            results = {part.name: self._call_functions(part) for part in parts}
            shapes: Shapes = {
                name: ((*item.frame_indices[name].shape[:-1], *views[0].shape), views[0].dtype.name)
                for name, views in results.items()
            }
            item.frames = request.allocate(shapes)
            for name, views in results.items():
                np.stack(views, out=item.frames[name].reshape(len(views), *views[0].shape))
            self._lap("transform")

    def _call_functions(self, part: _Part) -> list[NDArray[Any]]:
        self.announce(part.video.name)
        views = []
        for clip in part.clips:
            frames: Any = clip.out
            for function in self._pipeline.functions:
                frames = function(frames, part.rng)
            views.append(np.asarray(frames))
            if views[-1].dtype.kind not in "biufc" or views[-1].shape != views[0].shape:
                raise TypeError(
                    f"{part.video.name}: the transform returned {frames!r:.200}. It must return "
                    "an array of numbers, of one shape for all views."
                )
        return views


def _common_pixels(pipeline: Pipeline, **options: Any) -> Pixels:
    """The options that all clips share, checked before any video is opened."""
    geometry = Geometry(1, 1)
    pixels = resolve_pixels("Loader", geometry, **options)
    for step in pipeline.normalizations:
        own = resolve_pixels(repr(step), geometry, mean=step.mean, std=step.std, **options)
        mean = np.add(pixels.mean, np.multiply(own.mean, pixels.std))
        std = np.multiply(pixels.std, own.std)
        pixels = own._replace(mean=tuple(mean.tolist()), std=tuple(std.tolist()))
    return pixels


def _by_name(value: Any, name: Name) -> Any:
    return value.get(name) if isinstance(value, Mapping) else value


def _span(sample: Sample, name: Name, video: IndexedVideo) -> tuple[int, Span]:
    """The first frame of the sample's range, and the range as far as the video has it."""
    start, stop = _by_name(sample.frame_range, name) or (0, None)
    times = video.timestamps
    if start >= len(times):
        raise FrameNotFoundError(
            f"{video.name}: the sample's frame_range starts at {start}, but the video has "
            f"{len(times)} frames. Correct the range."
        )
    ends_early = stop is not None and stop < len(times)
    end_seconds = float(times[stop]) if ends_early else video.metadata.duration_seconds
    anchor = _by_name(sample.anchor, name)
    try:
        anchor = None if anchor is None else operator.index(anchor) - start
    except TypeError:
        raise OptionTypeError(f"{video.name}: anchor={anchor!r} must be a frame index.") from None
    return start, Span(video.name, times[start:stop], end_seconds, anchor)
