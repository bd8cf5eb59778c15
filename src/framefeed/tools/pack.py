"""`pack`: a dataset to shards."""

from __future__ import annotations

import errno
import os
import time
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, get_args

from framefeed._support.arguments import number, one_of, whole, whole_or_none
from framefeed._support.job_pool import worker_count
from framefeed.datasets.dataset import describe
from framefeed.errors import DatasetError, FramefeedError, OptionError
from framefeed.packing.first_release import LACKS_NEWER_CONTENT, as_first_packed
from framefeed.packing.manifest import Manifest, PackError, ShardRecord
from framefeed.packing.pack_folder import PackFolder
from framefeed.packing.packer import Packer
from framefeed.packing.plan import SampleGroup, plan
from framefeed.packing.staging import PackSettings
from framefeed.packing.transcode.profiles import Profile
from framefeed.sources import is_url, redact
from framefeed.tools.inputs import Data, as_dataset
from framefeed.tools.progress import Progress, no_progress

DEFAULT_SHARD_BYTES = 256_000_000

_SETTINGS = {
    "short_side": "A short side",
    "crf": "A quality",
    "profile": "A profile",
    "tone_map": "Tone mapping",
    "square_pixels": "Asking for square pixels",
}


@dataclass(frozen=True)
class LeftOut:
    """A sample that is not in the pack. `sample_index` is its position in the source."""

    sample_index: int
    key: str | None
    reason: str


@dataclass(frozen=True)
class PackReport:
    """What a pack holds, including the shards of earlier runs."""

    path: Path
    shards: list[str]
    num_samples: int
    num_videos: int
    """A video that several samples share counts once."""
    source_bytes: int
    """The size of those videos in the source."""
    packed_bytes: int
    """The size of the shards."""
    psnr_db: float | None
    """The videos' mean PSNR, in YUV against the resized source. None if they were copied."""
    worst_psnr_db: float | None
    left_out: list[LeftOut]
    warnings: list[str]
    """What did not survive, such as bit depth."""
    kept_shards: int
    """How many shards an earlier run had finished."""
    seconds: float


def pack(
    source: Data,
    out: str | os.PathLike[str],
    *,
    transcode: bool = False,
    profile: Profile = "compact",
    short_side: int | None = None,
    crf: float | None = None,
    tone_map: bool = False,
    square_pixels: bool = False,
    shard_bytes: int = DEFAULT_SHARD_BYTES,
    workers: int | None = None,
    executor: Executor | None = None,
    overwrite: bool = False,
    decrypt: bool = False,
    progress: Progress = no_progress,
    **dataset_options: Any,
) -> PackReport:
    """Write a dataset to a folder as WebDataset shards, with their index.

    After an interruption, the same call continues. Samples that cannot be read are left out, and
    listed in the report. The same source and settings give the same bytes with any workers.

        pack("videos", "packed", transcode=True, short_side=256)
        dataset = open_dataset("packed")

    Args:
        source: What `open_dataset` takes, or any sequence of samples.
        out: A new or empty folder, or one that holds this pack.
        transcode: Encode the videos again for cheap random access, instead of copying them.
        profile: "compact" is H.264 of about the source's size. "fast" is MPEG-2, which takes
            about twice those bytes, and far less time both to write and to read.
        short_side: Shrink larger pictures to this many pixels on their shorter side.
        crf: One quality for all, from 1 (best) to 51; six less about doubles the bytes. By default
            each video gets at least 38 dB and, if that allows, about the bytes of its source.
        tone_map: Store HLG and PQ videos as BT.709 SDR. Other videos are untouched.
        square_pixels: Stretch pictures to the shape that a player shows. Annotations follow.
        shard_bytes: How many bytes of video a shard may hold, unless one sample needs more.
        workers: The number of processes; by default one for each core. 0 works in the caller.
        executor: Does that work instead, as `RayExecutor` does on a cluster.
        overwrite: Replace the shards of an earlier pack that has another source or settings.
        decrypt: Allow an encrypted dataset to be written in the clear.
        dataset_options: Those of `open_dataset`, such as `subset`, `root`, `columns` and `images`.

    Raises:
        PackError: The folder is not ours to write to, or the disk is full.
        DatasetError: No sample can be read.
    """
    started = time.perf_counter()
    settings = _settings(
        PackSettings(bool(transcode), short_side, crf, profile, bool(tone_map), bool(square_pixels))
    )
    shard_bytes = whole("shard_bytes", shard_bytes)
    workers = worker_count(workers)
    if is_url(out):
        raise OptionError(f"{redact(str(out))}: pack into a local folder, and then upload that.")
    path = Path(os.path.abspath(os.path.expanduser(out)))
    for each in source if isinstance(source, list | tuple) else [source]:
        _check_outside(path, each)
    dataset = as_dataset(source, dataset_options)
    about = describe(dataset)
    _check_outside(path, about.name)
    if not (total := len(dataset)):
        raise DatasetError("The dataset has no samples, so there is nothing to pack.")
    wanted = Manifest(settings.recorded(), list(map(str, about.classes)))
    try:
        with PackFolder(path, wanted).locked() as folder:
            listed = partial(plan, decrypt=decrypt, advance=lambda n: progress("Listing", n, total))
            groups, kept = listed(dataset), None
            may_be_finished = not overwrite and folder.num_earlier_groups == len(groups)
            if may_be_finished and not folder.holds(groups, wanted.classes):
                kept = as_first_packed(dataset, folder, listed)
            if kept is not None:
                dataset, groups, wanted.classes = kept, listed(kept), kept.classes
            _check_not_holding(path, groups)
            folder.resume(groups, overwrite=overwrite)
            packer = Packer(dataset, groups, folder, settings, progress)
            packer.run(shard_bytes, workers, executor)
    except OSError as error:
        if isinstance(error, FramefeedError):
            raise
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        raise PackError(
            f"{path}: cannot be written: {error.strerror or error}. "
            f"{'Make room' if is_full else 'Mend that'}, and the same command will continue."
        ) from error
    report = _report(path, wanted.shards, packer.kept_shards, time.perf_counter() - started)
    report.left_out.extend(LeftOut(*each) for each in packer.unrecorded)
    report.warnings.extend([LACKS_NEWER_CONTENT] * (kept is not None))
    return report


def _settings(given: PackSettings) -> PackSettings:
    """The checked settings."""
    one_of("profile", given.profile, get_args(Profile))
    for name, unset in PackSettings(False, None, None)._asdict().items():
        if not given.transcode and getattr(given, name) != unset:
            raise OptionError(
                f"{_SETTINGS[name]} has no effect on videos that are copied unchanged. Pass "
                "transcode=True as well."
            )
    return given._replace(
        short_side=whole_or_none("short_side", given.short_side),
        crf=None if given.crf is None else number("crf", given.crf, 1, 51),
    )


def _check_outside(out: Path, source: object) -> None:
    if isinstance(source, str | os.PathLike):
        folder = os.path.expanduser(source)
        if os.path.isdir(folder) and out.resolve().is_relative_to(os.path.realpath(folder)):
            raise PackError(
                f"{out}: this is within the source, {folder}, which packing must not change. "
                "Name a folder outside it."
            )


def _check_not_holding(out: Path, groups: list[SampleGroup]) -> None:
    folders = {os.path.dirname(video.path) for group in groups for video in group.videos()} - {""}
    if os.path.realpath(out) in map(os.path.realpath, folders):
        raise PackError(
            f"{out}: the videos to be packed are in this folder, and packing must not change "
            "them. Name another."
        )


def _report(path: Path, shards: list[ShardRecord], kept: int, seconds: float) -> PackReport:
    videos = sum(each.videos for each in shards)
    worst = min((each.psnr_min for each in shards if each.psnr_min is not None), default=None)
    losses: dict[str, tuple[int, str]] = {}
    for shard in shards:
        for loss, (count, key) in shard.losses.items():
            before, key = losses.get(loss, (0, key))
            losses[loss] = before + count, key
    return PackReport(
        path=path,
        shards=[each.name for each in shards],
        num_samples=sum(each.samples for each in shards),
        num_videos=videos,
        source_bytes=sum(each.source_bytes for each in shards),
        packed_bytes=sum(each.bytes for each in shards),
        psnr_db=None if worst is None else sum(each.psnr_sum for each in shards) / videos,
        worst_psnr_db=worst,
        left_out=[LeftOut(*each) for shard in shards for each in shard.left_out],
        warnings=[
            f"{key}{f' and {count - 1:,} more' if count > 1 else ''}: {loss}."
            for loss, (count, key) in losses.items()
        ],
        kept_shards=kept,
        seconds=seconds,
    )
