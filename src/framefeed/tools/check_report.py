"""What `check` found, as a file, and as a way to leave samples out."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from framefeed._support.arguments import check_dataset
from framefeed.datasets import Dataset, Sample
from framefeed.datasets.dataset import Selection
from framefeed.errors import DatasetError, SourceError
from framefeed.packing.files import write_output

_FORMAT_VERSION = 1
_MISPLACED_VERSION = 2  # a reader of version 1 would leave out such samples, which are sound
KINDS = ("unreadable", "damaged", "slow")
NOTE_KINDS = ("HDR", "not square", "sound")
READABLE_KINDS = ("slow", "misplaced")


@dataclass(frozen=True)
class Problem:
    """What is wrong with one video of one sample."""

    sample_index: int
    key: str | None
    kind: str
    """"unreadable", "damaged" or "slow"; in a report's `notes`, "HDR", "not square" or "sound".

    "misplaced" marks the first row of a robot's episode that is read correctly in spite of a wrong
    offset or pointer.
    """
    message: str


def version_for(problems: Sequence[Problem]) -> int:
    """The lowest version of the format that can hold these."""
    is_misplaced = any(problem.kind == "misplaced" for problem in problems)
    return _MISPLACED_VERSION if is_misplaced else _FORMAT_VERSION


@dataclass(frozen=True)
class CheckReport:
    """What `check` found. It can be saved, and used later to leave the bad samples out.

    Example:
        >>> check("videos").save("report.json")
        >>> dataset = CheckReport.load("report.json").usable(open_dataset("videos"))
    """

    num_samples: int
    num_videos: int
    """There are fewer videos than samples if those share them, and more if they have several."""
    quick: bool
    problems: tuple[Problem, ...]
    format_version: int = _FORMAT_VERSION
    notes: tuple[Problem, ...] = ()
    """Usable videos that need `tone_map` or `square_pixels`, or have an unreadable extra track."""

    @property
    def ok(self) -> bool:
        """Whether every sample can be read, though perhaps slowly."""
        return all(problem.kind in READABLE_KINDS for problem in self.problems)

    def usable(self, dataset: Sequence[Sample], *, slow: bool = True) -> Dataset:
        """The checked dataset without its unreadable and damaged samples.

        Labels, `classes` and a Datumaro dataset's `categories` and `infos` stay as they are.
        `slow=False` leaves out the slow samples too.

        Raises:
            DatasetError: This is not the dataset that was checked.
        """
        check_dataset(dataset)
        advice = "It is another dataset, or has changed since. Run check again."
        if len(dataset) != self.num_samples:
            raise DatasetError(
                f"The report is of {self.num_samples:,} samples, but the dataset has "
                f"{len(dataset):,}. {advice}"
            )
        kept = np.ones(len(dataset), bool)
        for problem in self.problems:
            key = None if problem.key is None else dataset[problem.sample_index].key
            if key != problem.key:
                raise DatasetError(
                    f"Sample {problem.sample_index} is {problem.key!r} in the report, but {key!r} "
                    f"in the dataset. {advice}"
                )
            if problem.kind not in READABLE_KINDS or (problem.kind == "slow" and not slow):
                kept[problem.sample_index] = False
        return Selection(dataset, kept)  # `Dataset.select`, for any sequence

    def to_dict(self) -> dict[str, Any]:
        """The report as it is saved, which has `notes` only if there are any."""
        return {name: value for name, value in asdict(self).items() if value or name != "notes"}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as the JSON that `framefeed check --json` prints."""
        try:
            write_output(
                Path(path).expanduser(), f"{json.dumps(self.to_dict(), indent=2)}\n".encode()
            )
        except OSError as error:
            raise SourceError(f"{path}: cannot be written: {error.strerror}.") from error

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a report that `save` or `framefeed check --json` wrote."""
        try:
            content = Path(path).expanduser().read_bytes()
        except OSError as error:
            raise SourceError(f"{path}: cannot be read: {error.strerror}.") from error
        try:
            saved = json.loads(content)
            version, problems = saved["format_version"], tuple[Problem, ...]()
            if version in (_FORMAT_VERSION, _MISPLACED_VERSION):
                problems = tuple(Problem(**problem) for problem in saved["problems"])
            if version != version_for(problems):
                raise ValueError(f"its format version is {version!r}")
            for problem in problems:
                index = problem.sample_index
                if type(index) is not int or not 0 <= index < saved["num_samples"]:
                    raise ValueError(f"it has no sample {index!r}")
            notes = tuple(Problem(**note) for note in saved.get("notes", ()))
            counts = saved["num_samples"], saved["num_videos"]
            return cls(*counts, saved["quick"], problems, version, notes)
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DatasetError(
                f"{path}: not a report that this release can read: {cause}. Make one with "
                "`framefeed check SOURCE --out FILE`."
            ) from None
