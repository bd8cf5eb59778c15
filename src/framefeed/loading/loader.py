"""`Loader`: a dataset as epochs of batches."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Any, Literal, Self

from framefeed._support.arguments import check_dataset, one_of, positive, whole
from framefeed._support.warning import warn
from framefeed.backends import backend_for, get_video_backend
from framefeed.backends.choice import device_of
from framefeed.backends.pictures import torch_device
from framefeed.datasets import Sample
from framefeed.datasets.dataset import describe
from framefeed.errors import FramefeedError
from framefeed.loading.batch import Batch, Legend, emptied, set_legend
from framefeed.loading.devices import DeviceBuffers, loader_backend
from framefeed.loading.order.ordering import order_for
from framefeed.loading.order.ranks import default_workers, find_rank
from framefeed.loading.order.state import load_state, save_state
from framefeed.loading.order.steps import OrderOptions, Place
from framefeed.loading.reading.clip_audio import AudioLike
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.reading.result import Skipped
from framefeed.loading.reading.sample_reader import INDEX_CACHE_BYTES, SampleReader
from framefeed.loading.samplers import SamplerLike
from framefeed.loading.transforms import TransformLike
from framefeed.loading.workers.pool import Pool, WorkerError
from framefeed.loading.workers.prefetch import Delivery, Prefetcher, read_here
from framefeed.loading.workers.processes import start_methods
from framefeed.loading.workers.shared_memory import PrivateBuffers
from framefeed.loading.workers.video_groups import Grouper
from framefeed.pixels.options import Color, DType, Layout

_STAGES = ("wait", "dataset", "open", "sample", "decode", "audio", "transform")
_READ_HERE = (
    "The dataset or a transform holds an open file, and the workers cannot each be given their own "
    "({}). So samples are read in this process, which is slower. Open the file when a sample is "
    "read, or pass workers=0."
)
_UNSAFE_FORK = (
    "The workers are forked although other threads, CUDA or another library's open files make that "
    "unsafe, so they may hang or read wrong bytes. Spawning them has failed."
)


class Loader:
    """Batches of clips that depend only on the dataset, the seed and the epoch.

    The number of workers, and how they are started, never change a batch.

        with Loader(dataset, RandomClip(16), transform=[RandomResizedCrop(224)]) as loader:
            for batch in loader:
                train(batch.frames, batch.labels)

    Each loop runs one epoch, and a loop that is left early is continued by the next.

    Args:
        dataset: Any sequence of `Sample`s.
        sampler: Chooses each sample's frames. None takes its whole `frame_range`.
        transform: Transforms, then any functions of `(clip, rng)`.
        batch_size: The number of samples in each batch of this rank.
        workers: The number of processes; 0 reads in the caller, and None is this rank's share of
            the cores, up to 16, or up to 4 with a hardware back end.
        layout, color, dtype: As in `VideoDecoder.get_frames_at`.
        audio: True, or a dict of `sample_rate` and `channels`, adds each clip's sound.
        backend: Where frames are decoded; by default as `set_video_backend` chose.
        device: Gives batches of PyTorch tensors there; "cpu" copies nothing.
        drop_last: Leave out a last step that would not fill every rank's batch.
        rank, world_size: By default from `torch.distributed`, or from RANK and WORLD_SIZE.
        collate: "stack", or "list" where shapes differ.
        on_error: What an unreadable sample does: "raise", "skip" (the batch is shorter, perhaps
            empty) or "replace" (another is drawn).
        timeout: After this many seconds without any result the workers count as stalled.
        prefetch: How many batches are read ahead; by default enough to keep the workers busy.
        start_method: "fork" or "spawn"; by default a fork where that is safe. A dataset that holds
            an open file, `TarFile` or `ZipFile` is never forked: each worker opens the file anew.
        index_cache_bytes: How much each worker keeps of the indexes of videos it has opened.
    """

    def __init__(
        self,
        dataset: Sequence[Sample],
        sampler: SamplerLike = None,
        *,
        transform: TransformLike | Sequence[TransformLike] | None = (),
        batch_size: int = 1,
        workers: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        layout: Layout = "THWC",
        color: Color = "rgb",
        dtype: DType = None,
        audio: AudioLike = False,
        backend: str | None = None,
        device: Any = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        collate: Literal["stack", "list"] | str = "stack",
        on_error: Literal["raise", "skip", "replace"] | str = "raise",
        timeout: float | None = 300.0,
        prefetch: int | None = None,
        start_method: Literal["fork", "spawn"] | str | None = None,
        index_cache_bytes: int = INDEX_CACHE_BYTES,
    ) -> None:
        check_dataset(dataset)
        self._device = None if device is None else torch_device("Loader", device)
        backend = loader_backend(backend, self._device, start_method)
        reader = SampleReader(
            sampler,
            transform,
            layout=layout,
            color=color,
            dtype=dtype,
            audio=audio,
            backend=backend,
            index_cache_bytes=index_cache_bytes,
        )
        on_error = one_of("on_error", on_error, ("raise", "skip", "replace"))
        options = OrderOptions(
            whole("seed", seed, None),
            bool(shuffle),
            whole("batch_size", batch_size),
            bool(drop_last),
            *find_rank(rank, world_size),
        )
        self._job = ReadingJob(dataset, reader, order_for(dataset, options), on_error)
        about = describe(dataset)
        self._legend, self._shares_videos = (
            Legend(reader.pixels, about.classes),
            about.shares_videos,
        )
        self._batch_size = options.batch_size
        if workers is None:
            workers = default_workers()
            workers = min(workers, backend_for(backend).max_default_workers or workers)
        self._workers = whole("workers", workers, 0)
        self._stack = one_of("collate", collate, ("stack", "list")) == "stack"
        self._timeout = None if timeout is None else positive("timeout", timeout)
        self._prefetch = None if prefetch is None else whole("prefetch", prefetch, 0)
        self._start_method = one_of("start_method", start_method, (None, "fork", "spawn"))
        self._place = Place(0, 0)
        self._just_loaded = False
        self._prefetcher: Prefetcher | None = None
        self._private: Any = None  # lends the memory of batches that are read in this process
        self._empty: Batch | None = None
        self._skipped: dict[int, Skipped] = {}
        self._stats: dict[str, float] = dict.fromkeys(("batches", "samples", "skipped"), 0)
        self._stats |= {f"{stage}_seconds": 0.0 for stage in _STAGES}

    @property
    def dataset(self) -> Sequence[Sample]:
        """The dataset, as it was given."""
        return self._job.dataset

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next if a loop has just run to its end."""
        return self._place.epoch

    @property
    def skipped(self) -> list[Skipped]:
        """The `sample_index`, `key` and `error` of each sample skipped or replaced so far."""
        return list(self._skipped.values())

    @property
    def stats(self) -> dict[str, float]:
        """Totals over the delivered batches.

        `wait_seconds` is how long the caller waited for them. The other times say where the work
        went, summed over the workers.
        """
        return dict(self._stats)

    def __len__(self) -> int:
        """The number of steps in a whole epoch, which is the same on every rank."""
        return self._steps_left(0)

    def _steps_left(self, position: int) -> int:
        return len(self._job.order.step_positions(Place(self.epoch, position)))

    def __iter__(self) -> Iterator[Batch]:
        if self._is_spent():
            self._place = Place(self.epoch + 1, 0)
        self._just_loaded = False
        while self._steps_left(self._place.position):
            yield self._next_batch()
        self._place = Place(self.epoch + 1, 0)
        self._just_loaded = False

    def _is_spent(self) -> bool:
        """Whether a loop was left after its last batch. A resumed run still has that to end."""
        position = self._place.position
        return position > 0 and not self._steps_left(position) and not self._just_loaded

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the one under way keeps the place in it."""
        if whole("epoch", epoch, 0) != self.epoch or self._is_spent():
            self._place = Place(int(epoch), 0)

    def state_dict(self) -> dict[str, Any]:
        """The progress so far, as small JSON. Ranks that are in step have equal states.

        It counts the batches that you were given, and none that were read ahead.

            checkpoint["loader"] = loader.state_dict()
        """
        return save_state(self._job.order, self._place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state, with its seed, under any world size and batch size.

        The next loop gives exactly the samples that were left of the saved epoch.

            loader.load_state_dict(checkpoint["loader"])

        Raises:
            DatasetError: The state is of a dataset with another length.
        """
        order, self._place = load_state(state, self._job.order)
        if order != self._job.order:
            self.close()  # the workers draw substitutes from their copy of the order
            self._job = replace(self._job, order=order)
        self._just_loaded = True

    def _next_batch(self) -> Batch:
        started = perf_counter()
        batch, after, skipped, seconds = self._read()
        if not len(batch):
            batch = self._empty_batch(batch)
        elif self._empty is None:
            self._empty = emptied(batch)
        set_legend(batch, self._legend)
        if self._device is not None:
            batch = batch.to_torch(self._device)
        self._skipped |= {each.sample_index: each for each in skipped}
        self._stats["batches"] += 1
        self._stats["samples"] += len(batch)
        self._stats["skipped"] += len(skipped)
        for stage, spent in {**seconds, "wait": perf_counter() - started}.items():
            self._stats[f"{stage}_seconds"] += spent
        self._place, self._just_loaded = after, False
        return batch

    def _read(self) -> Delivery:
        try:
            if self._workers and not (
                self._prefetcher and self._prefetcher.pool.pid == os.getpid()
            ):
                self._prefetcher = self._start()
            if self._prefetcher is not None:
                return self._prefetcher.read(self._job.order, self._place)
        except BaseException:  # Ctrl-C too may have come between any two lines of bookkeeping
            self.close()
            raise
        if self._private is None:
            self._private = self._own_buffers()
        step = self._job.order.step(self._place)
        return read_here(self._job, step, self._private, stack=self._stack)

    def _own_buffers(self) -> PrivateBuffers | DeviceBuffers:
        """Frames stay on the device that decodes them, unless something needs them as arrays."""
        reader, decoder = self._job.reader, device_of(self._job.reader.backend)
        needs_arrays = self._job.on_error != "raise" or reader.pipeline.functions
        device = decoder.torch_name
        if device == self._device and not (decoder.backend.in_host_memory or needs_arrays):
            return DeviceBuffers(device)
        return PrivateBuffers(2 * (1 if self._stack else self._batch_size))

    def _start(self) -> Prefetcher | None:
        """Start the workers, or give them up for good if they could not read the right bytes."""
        self._job.default_backend = get_video_backend()
        methods = start_methods(self._job, self._start_method)
        for method in methods:
            try:
                pool = Pool(self._job, self._workers, method, self._timeout)
                break
            except WorkerError as error:
                if method == "reopen":
                    warn(_READ_HERE.format(error.__cause__ or error))
                    self._workers = 0
                    return None
                if method == methods[-1]:
                    raise
                warn(f"{_UNSAFE_FORK} {error}")
        self._stop = weakref.finalize(self, pool.close)
        grouper = Grouper(self.dataset, self._shares_videos)
        return Prefetcher(
            pool, grouper, workers=self._workers, prefetch=self._prefetch, stack=self._stack
        )

    def _empty_batch(self, shapeless: Batch) -> Batch:
        """A step whose samples were all skipped still counts, and has the usual shapes."""
        if self._empty is None:
            step = self._job.order.step(self._place)
            first = step._replace(draws=step.draws[:1])
            job = replace(self._job, on_error="replace")
            try:
                other = read_here(job, first, PrivateBuffers(0), stack=self._stack)
                self._empty = emptied(other.batch)
            except FramefeedError:
                self._empty = shapeless
        return emptied(self._empty)

    def close(self) -> None:
        """End the workers. Batches stay valid, and another loop would start new workers."""
        self._private = None
        if self._prefetcher is not None:
            self._prefetcher = None
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prefetcher": None, "_private": None, "_stop": None}

    def __repr__(self) -> str:
        return (
            f"<Loader: {self._job.order.length:,} samples in {len(self):,} steps, "
            f"epoch {self.epoch}, {self._workers} workers>"
        )
