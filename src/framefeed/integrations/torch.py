"""A map-style dataset, for those who keep PyTorch's `DataLoader`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from framefeed._support.arguments import check_dataset, whole
from framefeed.datasets import Sample
from framefeed.loading.batch import to_tensors, unnamed
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.clip_audio import AudioLike
from framefeed.loading.reading.result import PER_VIDEO, SampleResult
from framefeed.loading.reading.sample_reader import INDEX_CACHE_BYTES, Request, SampleReader
from framefeed.loading.samplers import SamplerLike
from framefeed.loading.transforms import TransformLike
from framefeed.pixels.options import Color, DType, Layout

try:
    import torch
except ImportError as error:
    raise ImportError("ClipDataset needs PyTorch. Install framefeed[torch].") from error

__all__ = ["ClipDataset"]


class ClipDataset(torch.utils.data.Dataset[dict[str, Any]]):
    """Samples as dicts of tensors, which PyTorch's default collation can batch.

        clips = ClipDataset(open_dataset("train"), RandomClip(16), transform=[CenterCrop(224)])
        for batch in DataLoader(clips, batch_size=32, shuffle=True, num_workers=8):
            train(batch["frames"], batch["label"])

    An item has `frames`, `frame_indices`, `timestamps`, `is_padding` and `sample_index`; `label`
    and `key` unless they are None; and `audio` and `audio_lengths` if asked for.

    Args:
        seed: None draws afresh each time, from PyTorch's generator. A number gives the clips that
            a `Loader` with that seed would; then call `set_epoch` before each epoch.
        extras: Add `fields` and `annotations`, which usually need a `collate_fn` of your own.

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
        audio: AudioLike = False,
        backend: str | None = None,
        extras: bool = False,
        index_cache_bytes: int = INDEX_CACHE_BYTES,
    ) -> None:
        check_dataset(dataset)
        self.dataset = dataset
        self._reader = SampleReader(
            sampler,
            transform,
            layout=layout,
            color=color,
            dtype=dtype,
            audio=audio,
            backend=backend,
            index_cache_bytes=index_cache_bytes,
        )
        self._seed = None if seed is None else whole("seed", seed, None)
        self._extras = extras
        # In shared memory, so that persistent workers see it change.
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu")
        self._epoch.share_memory_()  # type: ignore[no-untyped-call]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the draws of a seeded dataset depend on."""
        self._epoch.fill_(whole("epoch", epoch, 0))

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """A `DataLoader`'s whole batch, so that samples of one video share its decode."""
        positions = [range(len(self))[index] for index in indices]
        requests = [Request(self.dataset[each], self._draw(each)) for each in positions]
        return [self._as_dict(result) for result in self._reader.read(requests)]

    def _draw(self, index: int) -> Draw:
        seed = int(torch.randint(1 << 62, (), device="cpu")) if self._seed is None else self._seed
        return Draw(seed, int(self._epoch), index)

    def _as_dict(self, result: SampleResult) -> dict[str, Any]:
        values = {name: to_tensors(unnamed(getattr(result, name))) for name in PER_VIDEO}
        values |= result.about(self._extras)
        return {name: value for name, value in values.items() if value is not None}
