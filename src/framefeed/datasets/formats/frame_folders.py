"""Tells folders that each hold the frames of one clip from folders of unrelated images."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.folder import SPLIT_NAMES

_NUMBER = re.compile(r"[0-9]+")
STILLS_ADVICE = "To take each image as a sample, pass images=True."


def clip_folders(name: str, images: list[str]) -> list[str]:
    """The subfolders that are clips, or none if most of the `images` do not look like frames.

    The names of a clip's frames differ only in their numbers.
    """
    by_folder = defaultdict(list)
    for path in images:
        folder, _, file = path.rpartition("/")
        by_folder[folder].append(file.rpartition(".")[0])
    clips = {
        folder: stems for folder, stems in by_folder.items() if folder and _are_numbered(stems)
    }
    uneven = [folder for folder, stems in clips.items() if not _are_evenly_spaced(stems)]
    count = sum(map(len, clips.values()))
    # A folder for each class of numbered photographs looks the same as one for each clip.
    is_flat = not any(map(_has_class, clips))
    if count == len(clips) or 2 * count < len(images) or (is_flat and 2 * len(uneven) > len(clips)):
        return []
    if is_flat:
        warn(
            f"{name}: each subfolder, such as {next(iter(clips))!r}, is read as the frames of one "
            f"clip, and not as a class. {STILLS_ADVICE}"
        )
    if len(tops := {clip.partition("/")[0] for clip in clips}) > 1 and "JPEGImages" in tops:
        warn(
            f"{name}: {sorted(tops)} are read as classes, but in datasets such as DAVIS they are "
            "the frames and their masks. To read the frames, open the folder JPEGImages."
        )
    if uneven:
        warn(
            f"{name}: the numbers of the frames have gaps or repeats in {uneven[0]!r} "
            f"({len(uneven):,} of {len(clips):,} clips). The images that are there are read as "
            "consecutive frames. Check that none is missing."
        )
    if count < len(images):
        example = next(path for path in images if path.rpartition("/")[0] not in clips)
        warn(
            f"{name}: images such as {example!r} ({len(images) - count:,}) are left out, as their "
            "folder is not one series of numbered frames. To read some as a clip, pass a pattern "
            "of them to ImageSequence."
        )
    return sorted(clips)


def _has_class(clip: str) -> bool:
    """Whether a folder lies in another, and that is not just a subset such as `train`."""
    above = clip.rpartition("/")[0]
    return bool(above) and above.lower() not in SPLIT_NAMES


def _are_numbered(stems: Iterable[str]) -> bool:
    patterns = {_NUMBER.sub("0", stem) for stem in stems}
    return len(patterns) == 1 and "0" in patterns.pop()


def _are_evenly_spaced(stems: list[str]) -> bool:
    """Whether one of the numbers in the names rises in equal steps."""
    for column in zip(*map(_NUMBER.findall, stems), strict=True):
        steps = {after - before for before, after in pairwise(sorted(map(int, column)))}
        if len(steps) <= 1 and 0 not in steps:
            return True
    return False
