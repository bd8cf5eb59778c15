"""Recognises the packs of the first release, which passed over some data and mistimed some."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress

from framefeed.datasets import Dataset, Sample
from framefeed.datasets.dataset import SampleList, describe
from framefeed.datasets.formats.pack.contents import MANIFEST_NAME
from framefeed.datasets.formats.sidecars import SidecarFields
from framefeed.errors import VideoError
from framefeed.packing.pack_folder import PackFolder
from framefeed.packing.plan import SampleGroup
from framefeed.video.audio.track import AudioTrack
from framefeed.video.indexed_video import IndexedVideo

LACKS_NEWER_CONTENT = (
    "This pack lacks what an earlier release passed over: the fields in .txt and .json files, or "
    "the class names of a slice. To add them, pass overwrite=True."
)


def as_first_packed(
    samples: Sequence[Sample], folder: PackFolder, plan: Callable[[Dataset], list[SampleGroup]]
) -> Dataset | None:
    """The samples less what that release passed over, if that is what the folder holds."""
    then = _AsFirstReleased(samples, (folder.path / MANIFEST_NAME).stat().st_mtime)
    return then if folder.holds(plan(then), then.classes) else None


def were_mistimed(samples: Sequence[Sample], groups: Sequence[SampleGroup]) -> bool:
    """Whether that release wrote wrong times when it transcoded one of these groups' videos."""
    for position, name in (use for group in groups for use in group.videos().values()):
        with suppress(VideoError), samples[position].open_indexed(name, backend="CPU") as video:
            if _has_field_pairs(video) or (video.metadata.has_audio and _had_wrong_sound(video)):
                return True
    return False


def _has_field_pairs(video: IndexedVideo) -> bool:
    info = video.index.info
    return info.spec.codec == "h264" and not info.skippable and len(video.index.sizes) > len(video)


def _had_wrong_sound(video: IndexedVideo) -> bool:
    with closing(AudioTrack(video.source, video.index)) as track:
        return track.is_counted or video.index.info.edit_lead > 0


class _AsFirstReleased(Dataset):
    """It has no fields from the files beside its videos, and no classes if it is a slice.

    A file that was written after the time `packed` is a change, and stays.
    """

    def __init__(self, samples: Sequence[Sample], packed: float) -> None:
        about = describe(samples)
        self.name, self.encrypted = about.name or "The dataset", about.encrypted
        self.classes = [] if isinstance(samples, SampleList) else list(map(str, about.classes))
        self._samples, self._packed = samples, packed

    def __len__(self) -> int:
        return len(self._samples)

    def _sample(self, position: int) -> Sample:
        sample = self._samples[position]
        if not isinstance(fields := sample.fields, SidecarFields):
            return sample
        local = filter(os.path.exists, fields.files.values())
        is_changed = any(os.path.getmtime(path) > self._packed for path in local)
        return sample if is_changed else sample.replace(fields=fields.known)
