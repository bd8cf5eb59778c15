"""Ray: an executor for `pack` and `index`, and clips as a Ray Data dataset."""

from __future__ import annotations

import contextlib
import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, InvalidStateError
from concurrent.futures import wait as wait_for
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np

from framefeed._support.arguments import check_dataset, one_of, whole
from framefeed._support.jobs import TaskLostError
from framefeed._support.warning import warn
from framefeed.caching import Cache
from framefeed.datasets import Mix, Sample
from framefeed.datasets.dataset import samples_of
from framefeed.datasets.mixing.recipe import Recipe
from framefeed.errors import BackendError
from framefeed.integrations._ray_loopback import on_loopback_only
from framefeed.loading import Buckets, WorkerError
from framefeed.loading.order.bucket_table import bucket_table
from framefeed.loading.order.ordering import order_for, step_places
from framefeed.loading.order.steps import OrderOptions, Place
from framefeed.loading.reading.clip_audio import AudioLike
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.reading.result import PER_VIDEO
from framefeed.loading.reading.sample_reader import SampleReader, new_arrays
from framefeed.loading.samplers import SamplerLike
from framefeed.loading.skip_limit import TRIED_IN_VAIN, nothing_read
from framefeed.loading.transforms import TransformLike
from framefeed.pixels.options import Color, DType, Layout

__all__ = ["RayExecutor", "read_clips", "start_ray"]

T = TypeVar("T")

_RETRIES = 3
_MAX_READ_TASKS = 10_000
_MOST_TRIED = 1000  # samples, to learn whether any can be read


def _import_ray() -> Any:
    try:
        import ray
    except ImportError as error:
        raise BackendError("Ray is not installed. Install framefeed[ray].") from error
    return ray


def start_ray(address: str | None = None, **options: Any) -> bool:
    """Connect to Ray, unless this process already has, and return whether it did so now.

    With no address, here or in `RAY_ADDRESS`, it starts a Ray of its own that listens on loopback
    only, with no dashboard and no usage reporting. `options` go to `ray.init`.

        start_ray(num_cpus=4)
    """
    ray = _import_ray()
    if ray.is_initialized():
        return False
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    options = {"logging_level": logging.ERROR, "log_to_driver": False, **options}
    try:
        if address != "local":
            ray.init(address, **options)
            return True
        with on_loopback_only(ray):
            ray.init("local", _node_ip_address="127.0.0.1", include_dashboard=False, **options)
    except BackendError:
        raise
    except (OSError, ValueError, RuntimeError) as error:
        raise BackendError(
            f"Ray at {address!r} cannot be used: {error} Check the address, or leave it out to "
            "start a Ray on this machine."
        ) from error
    return True


class RayExecutor(Executor):
    """Runs each call as a Ray task on one CPU. A task whose worker dies is run again.

        with RayExecutor("auto") as executor:
            pack("videos", "packed", transcode=True, executor=executor)

    The arguments are those of `start_ray`. It disconnects at the end only if it connected.
    """

    def __init__(self, address: str | None = None, **options: Any) -> None:
        self._ray = _import_ray()
        self._connected = start_ray(address, **options)
        self._task = self._ray.remote(num_cpus=1, max_retries=_RETRIES)(_call)
        self._unfinished: set[Future[Any]] = set()

    @property
    def workers(self) -> int:
        """How many tasks the cluster can run at once."""
        return max(int(self._ray.cluster_resources().get("CPU", 0)), 1)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Start `fn(*args, **kwargs)`. Its future can be cancelled even while it runs."""
        if not self._ray.is_initialized():  # Ray would start itself, open to the network
            raise BackendError("Ray has been shut down. Make a new RayExecutor.")
        reference = self._task.remote(partial(fn, *args, **kwargs))
        future: Future[T] = Future()
        self._unfinished.add(future)
        future.add_done_callback(partial(self._forget, [reference]))
        reference.future().add_done_callback(partial(_settle, future))
        return future

    def _forget(self, references: list[Any], future: Future[Any]) -> None:
        reference = references.pop()  # or Ray would keep the result for as long as the future
        self._unfinished.discard(future)
        if future.cancelled():
            future.set_running_or_notify_cancel()
            if self._ray.is_initialized():
                self._ray.cancel(reference)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        unfinished = list(self._unfinished)
        if cancel_futures:
            for future in unfinished:
                future.cancel()
        if wait:
            wait_for(unfinished)
        if self._connected and (wait or cancel_futures):
            self._connected = False
            self._ray.shutdown()

    def __exit__(self, kind: object, *exception: object) -> None:
        self.shutdown(cancel_futures=kind is not None)


def _call(function: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """An error is returned, as Ray would wrap a raised one and put its traceback in the message."""
    try:
        return function(), None
    except Exception as error:
        return None, error


def _settle(future: Future[Any], task: Future[Any]) -> None:
    try:
        value, error = task.result()
    except BaseException as failure:
        reason = str(failure).strip().rpartition("\n")[2]
        if isinstance(failure, _import_ray().exceptions.WorkerCrashedError):
            error = TaskLostError(f"its Ray worker died {1 + _RETRIES} times")
        else:
            error = WorkerError(
                f"A Ray task could not finish ({type(failure).__name__}: {reason}). Check that "
                "every node has framefeed and enough memory."
            )
        error.__cause__ = failure
    with contextlib.suppress(InvalidStateError):  # cancelled meanwhile
        if error is None:
            future.set_result(value)
        else:
            future.set_exception(error)


def read_clips(
    dataset: Sequence[Sample],
    sampler: SamplerLike = None,
    *,
    transform: TransformLike | Sequence[TransformLike] | None = (),
    shuffle: bool = False,
    seed: int = 0,
    epoch: int = 0,
    layout: Layout = "THWC",
    color: Color = "rgb",
    dtype: DType = None,
    tone_map: bool = False,
    square_pixels: bool = False,
    audio: AudioLike = False,
    extras: bool = False,
    on_error: str = "raise",
    block_size: int = 8,
    cache: Cache | None = None,
    buckets: Buckets | None = None,
) -> Any:
    """A lazy `ray.data.Dataset` with a row for each sample: the clips that a `Loader` would give.

    The columns are `frames`, `frame_indices`, `timestamps`, `is_padding`, `label`, `key` and
    `sample_index`, and `audio` and `audio_lengths` if asked for. Named videos have columns such
    as `frames.left`. A `mix` adds `dataset_index`, and `buckets` add `bucket`, which is equal
    for clips of one shape.

        clips = read_clips(open_dataset("videos"), UniformFrames(8), transform=CenterCrop(224))
        first = clips.take_batch(4)["frames"]

    Args:
        epoch: With `seed`, it decides the order and the random draws.
        extras: Add `fields` and `annotations`, as columns of Python objects.
        on_error: "raise", or "skip" to leave out an unreadable sample with a warning.
        block_size: The samples that are read together. Those of one video share its decode.
            With `buckets` it is their batch size, and a block has one bucket.

    The other arguments are those of `Loader`.
    """
    check_dataset(dataset)
    reader = SampleReader(
        sampler,
        transform,
        layout=layout,
        color=color,
        dtype=dtype,
        tone_map=tone_map,
        square_pixels=square_pixels,
        audio=audio,
        annotations=extras,
        backend="CPU",
        cache=cache,
    )
    reader.check_encryption(dataset)
    seed, block_size = whole("seed", seed, None), whole("block_size", block_size)
    on_error = one_of("on_error", on_error, ("raise", "skip"))
    table = bucket_table(dataset, buckets, sampler, on_error, square_pixels)
    order = order_for(dataset, OrderOptions(seed, bool(shuffle), block_size, buckets=table))
    job = ReadingJob(samples_of(dataset), reader, order, on_error, table)
    recipe = dataset.recipe if isinstance(dataset, Mix) else None
    start = Place(whole("epoch", epoch, 0), 0)
    ray = _import_ray()
    start_ray()
    blocks = len(order.step_positions(start))
    numbers = ray.data.range(blocks, override_num_blocks=min(max(blocks, 1), _MAX_READ_TASKS))
    arguments = [ray.put((job, recipe))], start.epoch, extras
    return numbers.map_batches(_read_blocks, fn_args=arguments, batch_size=None)


@lru_cache(maxsize=2)  # a worker keeps the dataset, and the indexes it has built, between tasks
def _fetch(reference: Any, epoch: int) -> tuple[ReadingJob, Recipe | None, Callable[[int], Place]]:
    job, recipe = _import_ray().get(reference)
    return job, recipe, step_places(job.order, epoch)


def _read_blocks(
    numbers: dict[str, Any], references: list[Any], epoch: int, extras: bool
) -> Iterator[dict[str, Any]]:
    job, recipe, place_of = _fetch(references[0], epoch)
    for block in numbers["id"].tolist():
        rows = list(_read_rows(job, place_of(block), extras))
        if not rows and block == 0:
            _check_readable(job, place_of, epoch)
        for row in rows:
            if recipe is not None:
                row["dataset_index"] = int(recipe.sources_of(row["sample_index"]))
            if job.buckets is not None:
                row["bucket"] = int(job.buckets.numbers[row["sample_index"]])
        if rows:
            names = dict.fromkeys(name for row in rows for name in row)
            yield {name: _column(name, [row.get(name) for row in rows]) for name in names}


def _check_readable(job: ReadingJob, place_of: Callable[[int], Place], epoch: int) -> None:
    """No task sees an epoch's end, so the first tries samples from all over it for one to read."""
    blocks, tried = len(job.order.step_positions(Place(epoch, 0))), 0
    for block in range(0, blocks, math.ceil(job.order.length / _MOST_TRIED)):
        results = job.read([(draw, new_arrays) for draw in job.order.step(place_of(block)).draws])
        if not all(result.skipped for result in results):
            return
        tried += len(results)
    if tried >= TRIED_IN_VAIN:
        raise nothing_read(tried, epoch, "", f"The last error was: {results[-1].skipped[0].error}")


def _read_rows(job: ReadingJob, place: Place, extras: bool) -> Iterator[dict[str, Any]]:
    for result in job.read([(draw, new_arrays) for draw in job.order.step(place).draws]):
        if result.error is not None:
            raise result.error
        if result.skipped:
            warn(f"A sample is skipped: {result.skipped[0].error}")
            continue
        yield {
            column if video is None else f"{column}.{video}": array
            for column in PER_VIDEO
            for video, array in getattr(result, column).items()
        } | result.about(extras)


def _column(name: str, values: list[Any]) -> Any:
    if name in ("fields", "annotations"):
        return np.fromiter(map(_Opaque, values), object)
    if all(isinstance(each, np.ndarray) and each.shape == values[0].shape for each in values):
        return np.stack(values)
    return values


@dataclass
class _Opaque:
    """Unpickles as its value. Arrow would give each dict the keys of all others, or refuse it."""

    value: Any

    def __reduce__(self) -> tuple[Any, ...]:
        return _unwrap, (self.value,)


def _unwrap(value: Any) -> Any:
    return value
