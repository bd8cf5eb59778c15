"""`SampleReader`: one sample to its clips. Everything that loads data goes through it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from framefeed._support.arguments import whole
from framefeed.backends import CPU, backend_name
from framefeed.caching import Cache, CopyReader
from framefeed.datasets import Sample
from framefeed.datasets.dataset import describe
from framefeed.datasets.sample import for_video
from framefeed.errors import OptionError
from framefeed.limits import RESULT_BYTES
from framefeed.loading.buckets import Bucket
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.camera_steps import CameraSteps, VideoSteps
from framefeed.loading.reading.clip_annotations import (
    annotated_views,
    output_annotations,
)
from framefeed.loading.reading.clip_audio import AudioLike, audio_options, read_audio
from framefeed.loading.reading.clip_depth import fill_depth
from framefeed.loading.reading.clip_frames import FrameChoice
from framefeed.loading.reading.episode_rows import check_window
from framefeed.loading.reading.result import (
    Arrays,
    Name,
    SampleResult,
    Shapes,
    dtype_name,
    frames_dtype,
)
from framefeed.loading.reading.sharing import sharing_groups
from framefeed.loading.samplers import (
    ClipSampler,
    SamplerLike,
    as_sampler,
)
from framefeed.loading.transforms import View
from framefeed.loading.window import Window
from framefeed.pixels import Pixels
from framefeed.pixels.options import Color, DType, Layout
from framefeed.video.cache import BorrowedVideo, VideoCache
from framefeed.video.decoding.clips import Clip
from framefeed.video.display import Display
from framefeed.video.indexed_video import IndexedVideo

INDEX_CACHE_BYTES = 256 << 20

Allocate: TypeAlias = Callable[[Shapes], Arrays]


def new_arrays(shapes: Shapes) -> Arrays:
    return {name: np.empty(shape, frames_dtype(dtype)) for name, (shape, dtype) in shapes.items()}


class Request(NamedTuple):
    sample: Sample
    draw: Draw
    allocate: Allocate = new_arrays  # gives the C-contiguous arrays that the frames go in
    bucket: Bucket | None = None  # takes the sampler's place, and gives the clip its size


_Videos: TypeAlias = dict[Hashable, BorrowedVideo]  # by identity and version, or a row's path


class _VideoClips(NamedTuple):
    """What one sample wants from one video."""

    name: Name
    video: IndexedVideo
    rng: Generator
    steps: VideoSteps
    clips: list[Clip]

    def pixels_of(self, view: View) -> Pixels:
        # Rounding in the folded crop must not carry it past the edge.
        (top, left, height, width), (rows, columns) = view.crop, view.upright
        crop = top, left, min(height, rows - top), min(width, columns - left)
        return Pixels(crop, view.size, view.interpolation, view.flip, *self.steps.after.decoded[4:])


class SampleReader:
    """Applies a sampler and transforms to samples. It is for one thread at a time.

    `tensors` says that the caller passes the frames through `to_tensors`, which bfloat16 needs.
    Without `annotations`, results have none. The other arguments are those of `Loader`.
    """

    def __init__(
        self,
        sampler: SamplerLike = None,
        transform: Any = (),
        *,
        layout: Layout = "THWC",
        color: Color = "rgb",
        dtype: DType = None,
        tone_map: bool = False,
        square_pixels: bool = False,
        audio: AudioLike = False,
        backend: str | None = None,
        index_cache_bytes: int = INDEX_CACHE_BYTES,
        cache: Cache | None = None,
        tensors: bool = False,
        annotations: bool = True,
    ) -> None:
        self._sampler = as_sampler(sampler)
        self.steps = CameraSteps(
            transform, tensors=tensors, layout=layout, color=color, dtype=dtype
        )
        self.pixels = self.steps.pixels
        if self.pixels.dtype == "bfloat16" and not tensors:
            raise OptionError(
                'dtype="bfloat16" needs tensors, because NumPy has no such type. Use "float16", or '
                'a Loader with a device such as device="cpu".'
            )
        self._annotations = annotations
        self.audio = audio_options(audio)
        self.index_cache_bytes = whole("index_cache_bytes", index_cache_bytes, 0)
        self.display = Display(bool(tone_map), bool(square_pixels))
        self._cache = VideoCache(self.index_cache_bytes, self.display)
        self.copies = None if cache is None else CopyReader(cache, index_cache_bytes // 8)
        """Where the frames come from, if there is a cache."""
        self._misses: set[int] = set()  # the requests under way that the cache could not serve
        self.backend = backend_name(backend)
        if cache is not None:  # so that all machines make and read the same copies
            self.backend = CPU.name
        self.seconds: dict[str, float] = defaultdict(float)
        """The time spent in each stage, for the caller to collect."""
        self.announce: Callable[[str], object] = str
        """It is called with the name of each video before work on it starts."""

    def check_encryption(self, dataset: object) -> None:
        """Refuse at once a dataset that the cache would refuse sample by sample."""
        if self.copies is None or self.copies.cache.decrypt:
            return
        if (about := describe(dataset)).encrypted:
            raise self.copies.cache.encryption_error(about.name or "The dataset")

    def check_keys(self, dataset: Sequence[Sample]) -> None:
        """Refuse at once a `Window` or transforms by name that do not fit a robot dataset."""
        if hasattr(dataset, "cameras") and len(dataset):
            self._check_keys(dataset[0])

    def _check_keys(self, sample: Sample) -> None:
        check_window(self._sampler, sample)
        self.steps.check(sample)

    def read(self, requests: Sequence[Request]) -> list[SampleResult]:
        """`try_to_read`, which raises the first error."""
        results = self.try_to_read(requests)
        for result in results:
            if result.error is not None:
                raise result.error
        return results

    def try_to_read(
        self, requests: Sequence[Request], deadline: float = math.inf
    ) -> list[SampleResult]:
        """A result for each request, perhaps an error. Those of one video share its decode.

        Only a few videos are open at a time, however many requests there are. Once
        `perf_counter` has passed `deadline`, the remaining videos are left untried.
        """
        self._mark = perf_counter()
        results = [SampleResult(request.draw.sample_index) for request in requests]
        samples: dict[int, Sample] = {}
        for number, request in enumerate(requests):
            try:
                samples[number] = self._sample_of(request)
            except Exception as error:
                results[number].error = error
        for group in sharing_groups(samples):
            together = {each: Request(samples[each], *requests[each][1:]) for each in group}
            self._read_together(together, results)
            if self._mark > deadline:
                break
        return results

    def _sample_of(self, request: Request) -> Sample:
        sample = request.sample
        if not isinstance(sample, Sample):
            raise TypeError(
                f"Item {request.draw.sample_index} of the dataset is {sample!r:.200}, not a "
                "Sample. Wrap each video in framefeed.Sample, or use open_dataset()."
            )
        is_clip = request.bucket is not None or isinstance(self._sampler, Window | ClipSampler)
        return sample.with_neighbours() if is_clip else sample

    def _read_together(self, requests: dict[int, Request], results: list[SampleResult]) -> None:
        """Open the videos of some requests, fill in their results, and close the videos."""
        videos: _Videos = {}
        parts: dict[int, list[_VideoClips]] = {}  # by request
        try:
            for number, request in requests.items():
                try:
                    parts[number] = self._plan(request, results[number], videos)
                except Exception as error:
                    results[number].error = error
            for borrowed in videos.values():
                self._decode(borrowed.video, parts, results)
            for number, own in parts.items():
                if results[number].error is None:
                    try:
                        self._finish(requests[number], results[number], own)
                    except Exception as error:
                        results[number].error = error
        finally:
            last, pause = len(results) - 1, []
            # If the last sample is only part of a video, the next may go on from there.
            if last in parts and not _is_whole(requests[last].sample):
                pause = [part.video for part in parts[last]]
            self._cache.give_back(videos.values(), pause, keep_paused=last not in requests)
        if self.copies is not None:
            read = {number for number in requests if results[number].error is None}
            self.seconds["cache_hits"] += len(read - self._misses)
            self.seconds["cache_misses"] += len(read & self._misses)
            self._misses.clear()
        self._lap("open")

    def _lap(self, stage: str) -> None:
        before, self._mark = self._mark, perf_counter()
        self.seconds[stage] += self._mark - before

    def _open(self, sample: Sample, name: Name, videos: _Videos) -> IndexedVideo:
        # Many rows of a batch name the same few files, each of which is looked at once.
        path = None if sample.row is None else for_video(sample.video, name)
        if isinstance(path, str) and path in videos:
            return videos[path].video
        source = sample.open_source(name)
        self.announce(source.name)
        try:
            key = path if isinstance(path, str) else (source.identity, source.version)
            if key in videos:
                source.close()
            else:
                saved_index = partial(sample.saved_index, name)
                if self.copies is not None:
                    saved_index = partial(self.copies.find_index, saved_index)
                videos[key] = self._cache.borrow(source, saved_index, self.backend, threads=1)
        except BaseException:
            source.close()
            raise
        finally:
            self._lap("open")
        return videos[key].video

    def _plan(self, request: Request, result: SampleResult, videos: _Videos) -> list[_VideoClips]:
        """Open the sample's videos, choose its frames, and find memory for them."""
        sample, draw, allocate, _ = request
        if self.copies is not None and sample.encrypted and not self.copies.cache.decrypt:
            result.may_skip = False
            raise self.copies.cache.encryption_error(repr(sample))
        result.key, result.label, result.may_skip = sample.key, sample.label, False
        self._check_keys(sample)
        result.may_skip = True
        choice = self.choice_for(request)
        if (row := choice.row) is None:
            result.fields = dict(sample.fields)
        else:
            result.fields, result.single_frames = row.fields(sample.fields), row.single_frames()
        parts, views, shapes = [], {}, {}
        for name, rng in zip(sample.video_names, self._generators(draw), strict=False):
            video = self._open(sample, name, videos)
            part = _VideoClips(name, video, rng, self.steps.of(sample, name), [])
            views[name] = self._choose(choice, request.bucket, part, result)
            dtype = part.steps.after.decoded.dtype
            *leading, length = result.frame_indices[name].shape
            shape = (*leading, *part.pixels_of(views[name][0]).shape(length))
            size = math.prod(shape) * frames_dtype(dtype).itemsize
            RESULT_BYTES.check(size, video.name, "the sample (use a sampler, or a Resize)")
            shapes[name] = shape, dtype
            result.metadata[name] = video.metadata
            parts.append(part)
            self._lap("sample")
        if self._annotations and parts:
            drawn = {it.name: annotated_views(sample, it.video, views[it.name]) for it in parts}
            result.annotations = output_annotations(
                sample, result.frame_indices, drawn, choice.sampler
            )
            if self.steps.has_functions:
                self._check_annotations(sample, result, parts)
        stored = [each for part in parts if isinstance(each := part.video.source.identity, str)]
        result.identities = tuple(stored) if len(stored) == len(parts) else ()
        if self.steps.has_functions:
            result.frames = new_arrays(shapes)
        else:
            result.written, result.frames = (shapes,), allocate(shapes)
        for part in parts:
            indices, out = result.frame_indices[part.name], result.frames[part.name]
            if shapes[part.name][1] == "bfloat16" and isinstance(out, np.ndarray):
                out = out.view(np.uint16)
            if indices.ndim == 1:
                indices, out = indices[None], out[None]
            pixels = map(part.pixels_of, views[part.name])
            part.clips.extend(map(Clip, indices.tolist(), pixels, out))
        self._lap("sample")
        return parts

    def _generators(self, draw: Draw) -> Iterator[Generator]:
        """Generators that start alike, one for each camera, which keeps the cameras in step."""
        while self.steps.has_functions:  # they draw later, each from its own camera's
            yield draw.rng()
        rng = draw.rng()
        start = rng.bit_generator.state  # going back to it is far quicker than seeding
        while True:
            yield rng
            rng.bit_generator.state = start

    def _check_annotations(
        self, sample: Sample, result: SampleResult, parts: list[_VideoClips]
    ) -> None:
        try:
            for part in parts:
                part.steps.check_annotations(sample, part.name, result.annotations)
        except OptionError:
            result.may_skip = False  # or exactly the annotated samples would be left out
            raise

    def _choose(
        self, choice: FrameChoice, bucket: Bucket | None, part: _VideoClips, result: SampleResult
    ) -> list[View]:
        """Note in `result` which frames are read, and draw how each view of them is cut."""
        name, video, rng, steps, _ = part
        candidates, wanted = choice.wanted(name, video, rng)
        span, cover = candidates.span, bucket.size if bucket else None
        clips = 1 if wanted.ndim == 1 else len(wanted)
        length = wanted.shape[-1]
        views = [
            view for _ in range(clips) for view in steps.pipeline.draw(video, length, rng, cover)
        ]
        if len({view.size for view in views}) > 1:
            raise TypeError(f"{video.name}: Resize's function must give all views one size.")
        if len(views) > clips:
            wanted = np.atleast_2d(wanted).repeat(len(views) // clips, axis=0)
        found = np.minimum(np.maximum(wanted, 0), len(span.timestamps) - 1)
        result.frame_indices[name] = candidates.indices(found)
        result.timestamps[name] = span.timestamps[found]
        result.is_padding[name] = found != wanted
        if bucket is not None:
            bucket.check_filled(video.name, result.is_padding[name])
        return views

    def choice_for(self, request: Request) -> FrameChoice:
        sampler = request.bucket.sampler if request.bucket else self._sampler
        return FrameChoice(request.sample, sampler)

    def _decode(
        self, video: IndexedVideo, parts: dict[int, list[_VideoClips]], results: list[SampleResult]
    ) -> None:
        """Fill every clip of one video. If that fails, find out which samples are to blame."""
        wanted = {
            number: clips
            for number, own in parts.items()
            if (clips := [clip for part in own if part.video is video for clip in part.clips])
        }
        self.announce(video.name)
        try:
            all_clips = [clip for clips in wanted.values() for clip in clips]
            users = (part for own in parts.values() for part in own if part.video is video)
            if depth := next((part.steps.depth for part in users), None):
                fill_depth(video, depth, all_clips)  # a cache's copy would not be exact
            elif self.copies is None:
                video.fill(all_clips)
            else:
                owners = [number for number, clips in wanted.items() for _ in clips]
                self._misses.update(owners[each] for each in self.copies.fill(video, all_clips))
        except Exception as error:
            for number in wanted:
                if len(wanted) == 1:
                    results[number].error = error
                else:
                    self._decode(video, {number: parts[number]}, results)
        finally:
            self._lap("decode")

    def _finish(self, request: Request, result: SampleResult, parts: list[_VideoClips]) -> None:
        if self.audio is not None:
            for name, video, *_ in parts:
                sound = read_audio(video, result.frame_indices[name], self.audio)
                result.audio[name], result.audio_lengths[name] = sound
            self._lap("audio")
        if self.steps.has_functions:
            outputs = {part.name: self._call_functions(part, request.draw) for part in parts}
            shapes: Shapes = {
                name: (
                    (*result.frame_indices[name].shape[:-1], *views[0].shape),
                    dtype_name(views[0].dtype),
                )
                for name, views in outputs.items()
            }
            result.written, result.frames = (shapes,), request.allocate(shapes)
            for name, views in outputs.items():
                np.stack(views, out=result.frames[name].reshape(len(views), *views[0].shape))
            self._lap("transform")

    def _call_functions(self, part: _VideoClips, draw: Draw) -> list[NDArray[Any]]:
        self.announce(part.video.name)
        views = [
            part.steps.after.apply(part.video.name, clip.out, part.rng, *draw, number)
            for number, clip in enumerate(part.clips)
        ]
        if len(shapes := {view.shape for view in views}) > 1:
            raise TypeError(
                f"{part.video.name}: the transform returned the shapes {sorted(shapes)}. It must "
                "return an array of numbers, of one shape for all views."
            )
        return views


def _is_whole(sample: Sample) -> bool:
    return sample.anchor is None and sample.frame_range is None and sample.time_range is None
