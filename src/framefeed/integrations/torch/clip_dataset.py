"""A map-style dataset, for those who keep PyTorch's `DataLoader`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from framefeed._support.arguments import check_dataset, one_of, whole
from framefeed._support.warning import warn
from framefeed.caching import Cache
from framefeed.datasets import Mix, Sample
from framefeed.datasets.dataset import samples_of
from framefeed.integrations.torch.renaming import Keys
from framefeed.loading.batch import to_tensors, unnamed
from framefeed.loading.order.frameworks import accelerate_loops
from framefeed.loading.order.mixed import MixedOrder
from framefeed.loading.order.ordering import order_for
from framefeed.loading.order.steps import Draw, OrderOptions
from framefeed.loading.reading.clip_audio import AudioLike
from framefeed.loading.reading.job import ReadingJob
from framefeed.loading.reading.result import PER_VIDEO, SampleResult
from framefeed.loading.reading.sample_reader import INDEX_CACHE_BYTES, SampleReader, new_arrays
from framefeed.loading.samplers import SamplerLike
from framefeed.loading.transforms import TransformLike
from framefeed.pixels.options import Color, DType, Layout

try:
    import torch
except ImportError as error:
    raise ImportError("This integration needs PyTorch. Install framefeed[torch].") from error

from framefeed.integrations.torch.collation import SampleFields, kept_whole

_EPOCH, _HOST_SEED = 0, 1
_NO_SEED = -1
_SEEDS = 1 << 62


class ClipDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples as dicts of tensors, which PyTorch's default collation can batch.

        clips = ClipDataset(open_dataset("train"), RandomClip(16), transform=[CenterCrop(224)])
        for batch in DataLoader(clips, batch_size=32, shuffle=True, num_workers=8):
            train(batch["frames"], batch["label"])

    An item has `frames`, `frame_indices`, `timestamps`, `is_padding` and `sample_index`; `label`
    and `key` unless they are None; and `audio` and `audio_lengths` if asked for.

    Items of a `mix` also have `dataset_index`. Call `set_epoch` before each of its epochs, or every
    one has the samples of the first.

    Args:
        seed: None draws afresh each time, from PyTorch's generator. A number gives the clips that
            a `Loader` with that seed would; then call `set_epoch` before each epoch. Under
            Trainer, the draws follow its epoch, and its seed if this is None.
        extras: Add `fields` and `annotations`. The latter collate to a list by sample.
        on_error: What an unreadable sample does: "raise", or "replace" (another is drawn, with a
            warning).
        rename: Keeps only these keys, under new names, such as `{"frames": "pixel_values"}`.

    The other arguments are those of `Loader`.
    """

    def __init__(
        self,
        dataset: Sequence[Sample],
        sampler: SamplerLike = None,
        *,
        transform: TransformLike | Sequence[TransformLike] | None = (),
        seed: int | None = None,
        layout: Layout = "THWC",
        color: Color = "rgb",
        dtype: DType = None,
        tone_map: bool = False,
        square_pixels: bool = False,
        audio: AudioLike = False,
        backend: str | None = None,
        extras: bool = False,
        on_error: Literal["raise", "replace"] | str = "raise",
        rename: Mapping[str, str] | None = None,
        index_cache_bytes: int = INDEX_CACHE_BYTES,
        cache: Cache | None = None,
    ) -> None:
        check_dataset(dataset)
        self.dataset = dataset
        self._keys = Keys(rename, extras)
        self._reader = SampleReader(
            sampler,
            transform,
            layout=layout,
            color=color,
            dtype=dtype,
            tone_map=tone_map,
            square_pixels=square_pixels,
            audio=audio,
            backend=backend,
            index_cache_bytes=index_cache_bytes,
            cache=cache,
            tensors=True,
            annotations="annotations" in self._keys,
        )
        self._reader.check_encryption(dataset)
        self._seed = None if seed is None else whole("seed", seed, None)
        self._on_error = one_of("on_error", on_error, ("raise", "replace"))
        self._refusals: set[str] = set()
        # In shared memory, so that persistent workers see them change.
        with torch.inference_mode(False):  # Lightning's hooks may run in it
            self._shared = torch.tensor([0, _NO_SEED], dtype=torch.int64, device="cpu")
        self._shared.share_memory_()  # type: ignore[no-untyped-call]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the draws of a seeded dataset depend on."""
        self._shared[_EPOCH] = whole("epoch", epoch, 0)

    def __len__(self) -> int:
        # A sampler asks for the length as each epoch starts, before any worker gets an index.
        if torch.utils.data.get_worker_info() is None:
            self._follow_accelerate()
        return len(self.dataset)

    def _follow_accelerate(self) -> None:
        """Accelerate gives the epoch to its seeded sampler, and then often not to the dataset."""
        seed = _NO_SEED
        for loop in accelerate_loops():
            if getattr(loop, "dataset", None) is self and not loop.end_of_dataloader:
                batches = loop.batch_sampler
                while hasattr(batches, "batch_sampler"):
                    batches = batches.batch_sampler
                if hasattr(sampler := getattr(batches, "sampler", None), "initial_seed"):
                    seed = sampler.initial_seed % _SEEDS  # type: ignore[union-attr]
                    self.set_epoch(loop.iteration)
        self._shared[_HOST_SEED] = seed

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """A `DataLoader`'s whole batch, so that samples of one video share its decode."""
        positions = range(len(self.dataset))
        rows = [(self._draw(positions[index]), new_arrays) for index in indices]
        order = order_for(self.dataset, OrderOptions(seed=0, shuffle=False, batch_size=1))
        samples = samples_of(self.dataset)
        job = ReadingJob(samples, self._reader, order, self._on_error, refusals=self._refusals)
        return [self._as_dict(result) for result in job.read(rows)] if rows else []

    def _draw(self, index: int) -> Draw:
        epoch, seed = self._shared.tolist()
        if self._seed is not None:
            seed = self._seed
        is_seeded = self._seed is not None or seed != _NO_SEED
        draw = Draw(seed, epoch, index)
        if isinstance(self.dataset, Mix):
            options = OrderOptions(seed if is_seeded else 0, shuffle=True, batch_size=1)
            (draw,) = MixedOrder(self.dataset.recipe, options).draws(epoch, [index])
        return (
            draw if is_seeded else draw._replace(seed=int(torch.randint(_SEEDS, (), device="cpu")))
        )

    def _as_dict(self, result: SampleResult) -> dict[str, Any]:
        if result.error is not None:
            raise result.error
        for skipped in result.skipped:
            warn(f"Sample {skipped.sample_index} is replaced by another. {skipped.error}")
        values = {name: to_tensors(unnamed(getattr(result, name))) for name in PER_VIDEO}
        values |= result.about(extras=True)
        values["dataset_index"] = 0 if self._keys.are_chosen else None
        if isinstance(self.dataset, Mix):
            values["dataset_index"] = int(self.dataset.recipe.sources_of(result.sample_index))
        if "fields" in self._keys:
            values["fields"] = SampleFields(result.fields)
        if "annotations" in self._keys:
            values["annotations"] = kept_whole(result.annotations)
        return self._keys.select(values)
