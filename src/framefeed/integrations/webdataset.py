"""Sampled clips inside an existing `webdataset` pipeline."""

from __future__ import annotations

import json
import random
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from framefeed.datasets import Sample
from framefeed.datasets.formats.folder import RARER_VIDEO_EXTENSIONS
from framefeed.datasets.formats.pack.notes import SAMPLE_NOTE, parse_note
from framefeed.datasets.formats.shards.grouping import camera_names, video_fields
from framefeed.errors import DatasetError
from framefeed.loading.batch import unnamed
from framefeed.loading.order.steps import Draw
from framefeed.loading.reading.clip_audio import AudioLike
from framefeed.loading.reading.result import PER_VIDEO, SampleResult
from framefeed.loading.reading.sample_reader import Request, SampleReader
from framefeed.loading.samplers import SamplerLike
from framefeed.loading.transforms import TransformLike
from framefeed.pixels.options import Color, DType, Layout
from framefeed.sources import BufferSource, redact

__all__ = ["ClipDecoder"]


class ClipDecoder:
    """A handler for `WebDataset.decode` that turns each video's bytes into a clip, as an array.

        clips = ClipDecoder(RandomClip(16, stride=4), transform=[RandomResizedCrop(224)])
        dataset = webdataset.WebDataset(urls).decode(clips).to_tuple("mp4", "cls")

    Random choices come from Python's `random`, which `DataLoader` seeds for each worker and epoch.
    The arguments are those of `Loader`. It is for one thread at a time.
    """

    def __init__(
        self,
        sampler: SamplerLike = None,
        *,
        transform: TransformLike | Sequence[TransformLike] | None = (),
        layout: Layout = "THWC",
        color: Color = "rgb",
        dtype: DType = None,
        tone_map: bool = False,
        square_pixels: bool = False,
        audio: AudioLike = False,
        backend: str | None = None,
    ) -> None:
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
        )

    def __call__(self, field: str, data: bytes) -> NDArray[Any] | None:
        """The clip of one member, or None, for the next handler, if it is no video."""
        if not video_fields([field.lower()]) or _is_doubtful_text(field, data):
            return None
        return self._read(Sample(BufferSource(data, f"<{field.lstrip('.')} member>"))).frames[None]

    def decode_sample(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        """For `WebDataset.map`: a copy of a sample in which each video is replaced by its clip.

        Unlike a handler it sees the whole sample, so cameras stay in step and a pack's
        ranges and anchors hold. It adds `frame_indices`, `timestamps` and `is_padding`, and
        `audio` and `audio_lengths` if asked for; with several cameras, each is a dict by name.
        """
        name = f"{redact(sample.get('__url__', '<shard>'))}:{sample.get('__key__')}"
        note = sample.get(SAMPLE_NOTE, {})
        note = parse_note(note if isinstance(note, bytes) else json.dumps(note).encode(), name)
        encoded = [field for field, value in sample.items() if isinstance(value, bytes)]
        cameras = note.get("videos") or camera_names(encoded)
        if not cameras or not cameras.keys() <= set(encoded):
            fields = [field for field in sample if not field.startswith("__")]
            raise DatasetError(
                f"{name}: no video's bytes among its fields {fields}. Map before any other video "
                "decoder. A pack whose samples share a video needs open_dataset()."
            )
        videos: dict[Any, BufferSource] = {
            camera: BufferSource(sample[field], f"{name}.{field}")
            for field, camera in cameras.items()
        }
        result = self._read(
            Sample(
                videos.get(None, videos),
                frame_range=note.get("frame_range"),
                time_range=note.get("time_range"),
                anchor=note.get("anchor"),
            )
        )
        extras = {each: unnamed(getattr(result, each)) for each in PER_VIDEO if each != "frames"}
        clips = {field: result.frames[camera] for field, camera in cameras.items()}
        extras = {each: value for each, value in extras.items() if value is not None}
        return {**extras, **sample, **clips}  # a member named `timestamps` is not lost

    def _read(self, sample: Sample) -> SampleResult:
        return self._reader.read([Request(sample, Draw(random.getrandbits(62), 0, 0))])[0]


def _is_doubtful_text(field: str, data: bytes) -> bool:
    """A member such as `ts`, `video` or `rm` is often a timestamp, a name or a score."""
    is_doubtful = field.lower().rpartition(".")[2] in {"ts", "video", *RARER_VIDEO_EXTENSIONS}
    return is_doubtful and data[:256].isascii() and b"\0" not in data[:256]
