"""`Loader`: a dataset as epochs of batches."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from time import perf_counter
from typing import Any, Literal, Self

from framefeed._support.arguments import check_dataset, one_of, positive, whole
from framefeed._support.warning import warn
from framefeed.backends.choice import check_device, device_of
from framefeed.backends.pictures import torch_device
from framefeed.caching import Cache
from framefeed.datasets import Sample
from framefeed.datasets.dataset import Mix, samples_of
from framefeed.errors import FramefeedError, OptionError
from framefeed.loading.batch import Batch, Legend, emptied, set_legend
from framefeed.loading.buckets import Buckets
from framefeed.loading.order import frameworks
from framefeed.loading.order.bucket_table import bucket_table
from framefeed.loading.order.ordering import Checkpoints, order_for
from framefeed.loading.order.ranks import Ranks, default_workers
from framefeed.loading.order.steps import Dealing, OrderOptions, Place
from framefeed.loading.reading.clip_audio import AudioLike
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.reading.result import Skipped
from framefeed.loading.reading.sample_reader import INDEX_CACHE_BYTES, SampleReader
from framefeed.loading.samplers import SamplerLike
from framefeed.loading.skip_limit import SkipLimit
from framefeed.loading.tally import Tally
from framefeed.loading.transforms import Transforms
from framefeed.loading.workers.in_caller import InCaller
from framefeed.loading.workers.pending_batch import Delivery, read_here
from framefeed.loading.workers.prefetch import Prefetcher
from framefeed.loading.workers.shared_memory import PrivateBuffers
from framefeed.loading.workers.starting import start_pool
from framefeed.loading.workers.video_groups import Grouper
from framefeed.pixels.options import Color, DType, Layout


class Loader:
    """Batches of clips that depend only on the dataset, the seed and the epoch.

    The number of workers, and how they are started, never change a batch.

        with Loader(dataset, RandomClip(16), transform=[RandomResizedCrop(224)]) as loader:
            for batch in loader:
                train(batch.frames, batch.labels)

    Each loop runs one epoch, and a loop that is left early is continued by the next. Inside
    Lightning, Trainer or Accelerate, use `framefeed.integrations.torch.DataLoader`.

    Args:
        dataset: Any sequence of `Sample`s.
        sampler: Chooses each sample's frames. None takes its whole `frame_range`.
        transform: Transforms, then any functions of `(clip, rng)`; or a dict of such by camera.
        batch_size: The number of samples in each batch of this rank.
        workers: The number of processes; 0 reads in the caller, and None is this rank's share of
            the cores, up to 16, or up to 4 with a hardware back end.
        layout, color, dtype: As in `VideoDecoder.get_frames_at`.
        tone_map, square_pixels: As in `VideoDecoder`. Annotations follow the stretch.
        audio: True, or a dict of `sample_rate`, `channels` and `track`, adds each clip's sound.
        backend: Where frames are decoded; by default as `set_video_backend` chose.
        device: Gives batches of PyTorch tensors there; "cpu" copies nothing. If that device also
            decodes, the frames stay on it, and the workers are threads of this process.
        drop_last: Leave out a last step that would not fill every rank's batch.
        rank, world_size: By default from `torch.distributed`, or from RANK and WORLD_SIZE, as
            they are when a loop starts.
        collate: "stack", or "list" where shapes differ.
        on_error: What an unreadable sample does: "raise", "skip" (the batch is shorter, perhaps
            empty) or "replace" (another is drawn). Both warn, and an epoch in which 100 or more
            samples were tried and none could be read ends in a `DatasetError`.
        max_skipped: A stricter limit on an epoch's unreadable samples, over all ranks: an int is
            their number, and a float their share of the epoch.
        timeout: After this many seconds without any progress the workers count as stalled.
        prefetch: How many batches are read ahead; by default enough to keep the workers busy.
        start_method: "fork" or "spawn"; by default a fork where that is safe. While a file, such
            as a `TarFile`, is open for reading, workers are spawned and each opens it anew.
        index_cache_bytes: How much each worker keeps of the indexes of videos it has opened.
        cache: A `Cache`, from whose fast copies the frames then come, decoded on the CPU.
        buckets: A `Buckets`, in place of a sampler, for batches by aspect and length. `transform`
            then follows their crop.
    """

    _gives_annotations = True
    _watches_skips = True
    _host_ranks: Callable[[], tuple[int, int] | None] | None = None
    prefetch_factor = None  # so that skip_first_batches gets as far as our own error

    def __init__(
        self,
        dataset: Sequence[Sample],
        sampler: SamplerLike = None,
        *,
        transform: Transforms | Mapping[str, Transforms] = (),
        batch_size: int = 1,
        workers: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        layout: Layout = "THWC",
        color: Color = "rgb",
        dtype: DType = None,
        tone_map: bool = False,
        square_pixels: bool = False,
        audio: AudioLike = False,
        backend: str | None = None,
        device: Any = None,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        collate: Literal["stack", "list"] | str = "stack",
        on_error: Literal["raise", "skip", "replace"] | str = "raise",
        max_skipped: float | None = None,
        timeout: float | None = 300.0,
        prefetch: int | None = None,
        start_method: Literal["fork", "spawn"] | str | None = None,
        index_cache_bytes: int = INDEX_CACHE_BYTES,
        cache: Cache | None = None,
        buckets: Buckets | None = None,
    ) -> None:
        check_dataset(dataset)
        self._device = None if device is None else torch_device("Loader", device)
        decoder = device_of(backend, self._device)
        if start_method == "fork" and not decoder.backend.survives_fork:
            raise OptionError(
                f'start_method="fork" cannot be used with {decoder.backend.name}, which does not '
                "survive a fork. Leave start_method out."
            )
        check_device(decoder)
        reader = SampleReader(
            sampler,
            transform,
            layout=layout,
            color=color,
            dtype=dtype,
            tone_map=tone_map,
            square_pixels=square_pixels,
            audio=audio,
            backend=str(decoder),  # with its number, as workers cannot ask the caller's PyTorch
            index_cache_bytes=index_cache_bytes,
            cache=cache,
            tensors=device is not None,
            annotations=self._gives_annotations,
        )
        reader.check_encryption(dataset)
        reader.check_keys(dataset)
        on_error = one_of("on_error", on_error, ("raise", "skip", "replace"))
        self._ranks = Ranks(rank, world_size, self._host_ranks)
        self._options = options = OrderOptions(
            whole("seed", seed, None),
            bool(shuffle),
            whole("batch_size", batch_size),
            bool(drop_last),
            *self._ranks.guess(),
            buckets=bucket_table(dataset, buckets, sampler, on_error, square_pixels),
        )
        self._dataset, self._checkpoints = dataset, Checkpoints(dataset)
        order = order_for(dataset, options)
        self._job = ReadingJob(samples_of(dataset), reader, order, on_error, options.buckets)
        self._legend = Legend(
            reader.pixels, getattr(dataset, "classes", ()), reader.steps.pixels_by_name
        )
        self._batch_size = options.batch_size
        if workers is None:
            workers = default_workers()
            workers = min(workers, decoder.backend.max_default_workers or workers)
        self._workers = whole("workers", workers, 0)
        self._stack = one_of("collate", collate, ("stack", "list")) == "stack"
        self._timeout = None if timeout is None else positive("timeout", timeout)
        self._prefetch = None if prefetch is None else whole("prefetch", prefetch, 0)
        self._start_method = one_of("start_method", start_method, (None, "fork", "spawn"))
        self._place = Place(0, 0)
        self._just_loaded = False
        self._has_warned = False
        self._prefetcher: Prefetcher | None = None
        self._in_caller: InCaller | None = None
        self._empty: Batch | None = None
        self._tally = Tally()
        self._skip_limit = SkipLimit(on_error if self._watches_skips else "raise", max_skipped)

    @property
    def dataset(self) -> Sequence[Sample]:
        """The dataset, as it was given."""
        return self._dataset

    @property
    def epoch(self) -> int:
        """The epoch under way, or the next if a loop has just run to its end."""
        return self._place.epoch

    @property
    def skipped(self) -> list[Skipped]:
        """The `sample_index`, `key` and `error` of each sample skipped or replaced so far.

        It starts with the samples that no bucket takes, up to a thousand.
        """
        unplaced = () if self._job.buckets is None else self._job.buckets.unplaced
        return [*map(Skipped._make, unplaced), *self._tally.skipped.values()]

    @property
    def stats(self) -> dict[str, float]:
        """Totals over the delivered batches.

        `wait_seconds` is how long the caller waited for them. The other times say where the work
        went, summed over the workers.
        """
        return dict(self._tally.stats)

    def __len__(self) -> int:
        """The number of steps in the whole of this epoch, which is the same on every rank."""
        rank, world_size = self._ranks.guess()
        if world_size != self._options.world_size:
            self._reorder(rank=rank, world_size=world_size)
        self._share_buckets()
        return self._steps_left(Place(self.epoch, 0))

    def _find_rank(self, dealing: Dealing = "cards") -> None:
        rank, world_size = self._ranks.find()
        self._reorder(rank=rank, world_size=world_size, dealing=dealing)
        self._share_buckets()
        if world_size > 1 and self._options.buckets is not None:
            self._options.buckets.warn_if_unshared()

    def _share_buckets(self) -> None:
        """Plan from the same table as the other ranks, as soon as they can be asked."""
        if (own := self._options.buckets) is None or self._ranks.guess()[1] == 1:
            return
        if (table := own.shared()) is not own:
            self.close()  # the workers have a copy of the table
            self._options = self._options._replace(buckets=table)
            order = order_for(self.dataset, self._options)
            self._job = replace(self._job, order=order, buckets=table)

    def _reorder(self, **changes: Any) -> None:
        """Change how an epoch is cut into steps. The workers need not know."""
        if (options := self._options._replace(**changes)) != self._options:
            order = order_for(self.dataset, options).restored(self._job.order.state())
            self._options, self._job = options, replace(self._job, order=order)

    def _steps_left(self, place: Place) -> int:
        return len(self._job.order.step_positions(place))

    def __iter__(self) -> Iterator[Batch]:
        self._find_rank()
        if frameworks.accelerate_needs_last_batch():
            self._warn_of_framework(
                "Accelerate cannot see where a Loader's epoch ends, so gather_for_metrics keeps "
                "repeated samples and the last accumulation step is not synchronised."
            )
        if self._is_spent():
            self._place = Place(self.epoch + 1, 0)
        self._just_loaded = False
        while self._steps_left(self._place):
            yield self._next_batch()
        self._place = Place(self.epoch + 1, 0)
        self._just_loaded = False
        self._skip_limit.raise_error()

    def _is_spent(self) -> bool:
        """Whether a loop was left after its last batch. A resumed run still has that to end."""
        place = self._place
        return place.position > 0 and not self._steps_left(place) and not self._just_loaded

    def set_epoch(self, epoch: int) -> None:
        """Go to the start of an epoch. Naming the one under way keeps the place in it."""
        if whole("epoch", epoch, 0) != self.epoch or self._is_spent():
            self._place = Place(int(epoch), 0)

    @cached_property
    def sampler(self) -> Any:
        """Where frameworks look for `set_epoch`. It is not the sampler that chooses frames."""
        return frameworks.epoch_setter(self._start_epoch)

    @cached_property
    def batch_sampler(self) -> Any:
        """The same as `sampler`, for frameworks that expect both."""
        return frameworks.epoch_setter(self._start_epoch)

    def _start_epoch(self, epoch: int) -> None:
        """A framework names the epoch before a loop, and expects all of it unless it resumes."""
        self.set_epoch(epoch)
        if self._place.position and not self._just_loaded:
            self._place = Place(self.epoch, 0)
            self._warn_of_framework(
                "A framework left a loop over a Loader early. Its epoch starts again, as the "
                "framework has named it, but other loops go on where the last one stopped."
            )

    def _warn_of_framework(self, problem: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warn(f"{problem} {frameworks.ADVICE}")

    def state_dict(self) -> dict[str, Any]:
        """The progress so far, as small JSON. Ranks that are in step have equal states.

        It counts the batches that you were given, and none that were read ahead.

            checkpoint["loader"] = loader.state_dict()
        """
        self._share_buckets()
        return self._checkpoints.save(self._job.order, self._place)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved state, with its seed, under any world size and batch size.

        The next loop gives exactly the samples that were left of the saved epoch.

            loader.load_state_dict(checkpoint["loader"])

        Raises:
            DatasetError: The dataset has another length, or its samples have changed order.
            OptionError: The state was saved with other weights or other buckets.
        """
        self._share_buckets()
        order, self._place = self._checkpoints.load(state, self._job.order)
        if order != self._job.order:
            self.close()  # the workers draw substitutes from their copy of the order
            self._job = replace(self._job, order=order)
        self._just_loaded = True

    def _next_batch(self) -> Batch:
        started = perf_counter()
        self._skip_limit.before_step(self._job.order, self._options, self._place)
        delivery = self._read()
        batch = delivery.batch
        if not len(batch):
            batch = self._empty_batch(batch)
        elif self._empty is None:
            self._empty = emptied(batch)
        if isinstance(self._dataset, Mix):
            batch.dataset_indices = self._dataset.recipe.sources_of(batch.sample_indices)
        set_legend(batch, self._legend)
        if self._device is not None:
            batch = batch.to_torch(self._device)
        self._skip_limit.after_step(self._job.order, self._options, delivery)
        self._tally.add(delivery, perf_counter() - started)
        self._place, self._just_loaded = delivery.after, False
        return batch

    def _read(self) -> Delivery:
        if self._prefetcher is not None and self._prefetcher.pool.pid != os.getpid():
            self._prefetcher = None  # this is a forked copy, and those workers are another's
        try:
            if self._workers and self._prefetcher is None:
                self._start_workers()
            if self._prefetcher is not None:
                return self._prefetcher.read(self._job.order, self._place)
        except BaseException:  # Ctrl-C too may have come between any two lines of bookkeeping
            self.close()
            raise
        if self._in_caller is None:
            self._in_caller = InCaller(self._job, self._device, self._batch_size, stack=self._stack)
        return self._in_caller.read(self._job, self._place)

    def _start_workers(self) -> None:
        pool = start_pool(self._job, self._workers, self._start_method, self._timeout, self._device)
        if pool is None:
            self._workers = 0
            return
        self._stop = weakref.finalize(self, pool.close)
        grouper = Grouper(pool.dataset)
        self._prefetcher = Prefetcher(pool, grouper, prefetch=self._prefetch, stack=self._stack)

    def _empty_batch(self, shapeless: Batch) -> Batch:
        """A step whose samples were all skipped still counts, and has the usual shapes."""
        if self._empty is None or self._job.buckets is not None:  # each has shapes of its own
            step = self._job.order.step(self._place)
            first = step._replace(draws=step.draws[:1])
            # A server that is down takes long over each substitute.
            job = replace(self._job, on_error="replace", substitute_seconds=5.0)
            try:
                other = read_here(job, first, PrivateBuffers(0).lend, stack=self._stack)
                self._empty = emptied(other.batch)
            except FramefeedError:
                self._empty = shapeless
        return emptied(self._empty)

    def close(self) -> None:
        """End the workers. Batches stay valid, and another loop would start new workers."""
        self._in_caller = None
        self._job.ahead.drop()
        if self._prefetcher is not None:
            self._prefetcher = None
            self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        state = {
            name: value
            for name, value in vars(self).items()
            if not isinstance(value, frameworks.EpochSetter)  # a copy makes its own
        }
        return {**state, "_prefetcher": None, "_in_caller": None, "_stop": None}

    def __repr__(self) -> str:
        return (
            f"<Loader: {self._job.order.length:,} samples in {len(self):,} steps, "
            f"epoch {self.epoch}, {self._workers} workers>"
        )
