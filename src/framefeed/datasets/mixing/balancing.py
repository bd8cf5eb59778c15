"""The recipe of `Dataset.balanced`."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from framefeed.datasets.mixing.recipe import Recipe
from framefeed.datasets.mixing.relabelling import is_class_number
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError


def recipe_by_class(
    samples: Iterable[Sample], classes: Sequence[str], name: str, length: int | None
) -> Recipe:
    """A source for each of `classes`, or else for each label in sorted order."""
    members: dict[Any, array[int]] = {label: array("I") for label in range(len(classes))}
    for position, sample in enumerate(samples):
        label = sample.label.tolist() if hasattr(sample.label, "tolist") else sample.label
        is_class = isinstance(label, int | str) and (not classes or label in members)
        if not is_class:
            raise DatasetError(
                f"{name}: {sample!r} does not have one class as its label, so the classes cannot "
                "be balanced. Leave such samples out with filter(), or mix() selections."
            )
        if label not in members:
            members[label] = array("I")
        members[label].append(position)
    labels = sorted(members, key=lambda label: (not is_class_number(label), label))
    return Recipe(
        [np.array(members[label], np.uint32) for label in labels],
        [f"The class {classes[label] if classes else label!r} of {name}" for label in labels],
        [Fraction(bool(members[label])) for label in labels],
        length,
    )
