"""Chooses the part that `Dataset.split` holds out.

The choice must stay the same in every release, so it draws from a hash and not from NumPy.
"""

from __future__ import annotations

import hashlib
import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.sample import Sample
from framefeed.errors import FramefeedError
from framefeed.sources import identity_of


def groups_and_strata(samples: Iterable[Sample], stratify: bool) -> tuple[list[int], list[Any]]:
    """For each sample, the first of those that shared videos tie it to, and its stratum."""
    leaders: list[int] = []
    strata = []
    first_use: dict[Hashable, int] = {}

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    for position, sample in enumerate(samples):
        leaders.append(position)
        strata.append(_stratum(sample.label) if stratify else None)
        for identity in _identities(sample):
            earlier = first_use.setdefault(identity, position)
            low, high = sorted((leader(earlier), leader(position)))
            leaders[high] = low
    return list(map(leader, range(len(leaders)))), strata


def _identities(sample: Sample) -> list[Hashable]:
    if sample.row is not None:  # one file may hold all of a dataset's episodes
        return [sample.row.episode.identity]
    try:
        videos = sample.video.values() if isinstance(sample.video, Mapping) else [sample.video]
        identities = [identity_of(each) for each in videos if each is not None]
    except FramefeedError:  # its video cannot be named, and so is never read
        return []
    # Links are not followed, as another machine may have copies in their place.
    return [os.path.normpath(each) if isinstance(each, str) else each for each in identities]


def _stratum(label: Any) -> Hashable:
    label = label.tolist() if hasattr(label, "tolist") else label
    return repr(label) if isinstance(label, list | dict) or label != label else label


def hold_out(groups: list[int], strata: list[Any], fraction: float, seed: int) -> NDArray[np.bool_]:
    """A mask of whole groups that comes near `fraction` of the samples, and of each stratum."""
    members: dict[int, list[Any]] = {}
    for group, stratum in zip(groups, strata, strict=True):
        members.setdefault(group, []).append(stratum)
    leaders = list(members)
    draws = hashlib.shake_128(f"split {seed}".encode()).digest(8 * len(leaders))
    order = [leaders[at] for at in np.frombuffer(draws, "<u8").argsort(kind="stable").tolist()]

    total = int(fraction * len(groups) + 0.5)
    needs_both = 0 < fraction < 1 and len(order) > 1
    total = min(max(total, 1), len(groups) - 1) if needs_both else total
    lacking = _quotas(Counter(each for group in order for each in members[group]), total)
    taken: set[int] = set()

    def gain(group: int) -> int:
        """By how much the group would lessen the squared misses of the quotas."""
        return sum(n * (2 * lacking[each] - n) for each, n in Counter(members[group]).items())

    def fits(group: int) -> bool:
        own = members[group]
        return lacking[own[0]] > 0 and all(n <= lacking[each] for each, n in Counter(own).items())

    def is_nearer(group: int) -> bool:
        return len(members[group]) < 2 * total

    for is_wanted in (fits, lambda group: is_nearer(group) and gain(group) > 0, is_nearer):
        for group in order:
            has_room = total > 0 and len(taken) + needs_both < len(order)
            if has_room and group not in taken and is_wanted(group):
                taken.add(group)
                total -= len(members[group])
                lacking.subtract(members[group])
    if needs_both and not taken:
        taken.add(min(order, key=lambda group: len(members[group])))
    return np.fromiter((group in taken for group in groups), np.bool_, len(groups))


def _quotas(sizes: Counter[Any], total: int) -> Counter[Any]:
    """`total` shared out by size. The largest remainders get one more, the earlier ones first."""
    count = sizes.total()
    quotas = Counter({each: size * total // count for each, size in sizes.items()})
    by_remainder = sorted(sizes, key=lambda each: -(sizes[each] * total % count))
    quotas.update(by_remainder[: total - quotas.total()])
    return quotas
