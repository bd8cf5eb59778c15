"""A list's labels, as written, to class numbers."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from array import array
from typing import Any

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.lists.columns import ListEntry
from framefeed.datasets.formats.lists.lines import read_text
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources.locations import join

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?"
_IS_NUMBER = re.compile(_NUMBER).fullmatch
_IS_SEVERAL = re.compile(rf"\[?{_NUMBER}(?:[\s,;|]+{_NUMBER})+\]?").fullmatch
_MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"})
_TEMPLATE_FILES = ("labels.json", "something-something-v2-labels.json")


class Labels:
    """Numbers stay as they are. Names are numbered in sorted order, and become `classes`."""

    def __init__(self) -> None:
        self._codes: dict[str, int] = {}
        self._written: list[Any] = []
        self._places: list[str] = []
        self._are_names = False
        self._has_templates = False
        self.of_samples = array("i")
        """For each sample, which of the values that `resolve` returns is its label."""

    def add(self, record: ListEntry, *, is_kept: bool) -> None:
        """Samples that are not kept count too, so that every subset has the same classes."""
        roles = record.roles
        label = record.values.get(roles.label) if roles.label else None
        if (code := self._codes.get(text := repr(label))) is None:
            code = self._codes[text] = len(self._written)
            self._are_names |= roles.has_class_names
            self._has_templates |= roles.has_templates
            if isinstance(label, str):
                label = unicodedata.normalize("NFC", " ".join(label.split())) or None
            if isinstance(label, str) and roles.has_templates:
                label = _without_brackets(label)
            self._written.append(label)
            self._places.append(record.place)
        if is_kept:
            self.of_samples.append(code)

    def resolve(self, folder: str) -> tuple[list[Any], list[str]]:
        """The distinct labels, and the classes. `folder` is the list's."""
        if self._are_names:
            values = [None if each is None else str(each) for each in self._written]
        else:
            values = self._parsed()
        names = {value for value in values if isinstance(value, str)}
        classes = (self._has_templates and names and _template_classes(folder)) or sorted(names)
        if unknown := names.difference(classes):
            raise DatasetError(
                f"{self._places[values.index(min(unknown))]}: the template {min(unknown)!r} is not "
                f"in the labels file in {folder}. Use the file that came with this list."
            )
        self._report_lookalikes(values)
        numbers = {name: number for number, name in enumerate(classes)}
        return [numbers[each] if isinstance(each, str) else each for each in values], classes

    def _report_lookalikes(self, values: list[Any]) -> None:
        first: dict[str, str] = {}
        for place, name in zip(self._places, values, strict=True):
            if isinstance(name, str) and len(name) > 1:  # letters are classes in both cases
                loose = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip(".")
                if (other := first.setdefault(loose, name)) != name:
                    warn(
                        f"{place}: {name!r} and {other!r} are two classes. If they are one, "
                        "spell them alike."
                    )
                    return

    def _parsed(self) -> list[Any]:
        values = list(map(as_number, self._written))
        numbers = [each for each in values if isinstance(each, int | float)]
        if numbers:
            values = [None if str(each).lower() in _MISSING else each for each in values]
        for place, value in zip(self._places, values, strict=True):
            if isinstance(value, str) and _IS_SEVERAL(value):
                raise DatasetError(
                    f"{place}: the label {value!r:.80} could be several labels, several columns "
                    "or one number. Add a header that names each column, write decimals with a "
                    "point, or give several labels as an array in JSON Lines."
                )
            if isinstance(value, str) and numbers:
                raise DatasetError(
                    f"{place}: the label {value!r:.80} is a name, but others are numbers, such as "
                    f"{numbers[0]}. Correct it, or call the column class_name if all are names."
                )
        decimals = [at for at, each in enumerate(values) if isinstance(each, float)]
        grouped = [at for at in decimals if _is_grouped(self._written[at])]
        if grouped and len(numbers) > len(decimals) == len(grouped):
            text = str(self._written[grouped[0]])
            raise DatasetError(
                f"{self._places[grouped[0]]}: among whole numbers, the label {text} could be a "
                f"decimal or thousands. Write {text}0 or {text.replace('.', '')}."
            )
        # pandas writes 3.0 for 3 in a column that has gaps.
        if all(float(each).is_integer() for each in numbers if isinstance(each, float)):
            return [int(each) if isinstance(each, float) else each for each in values]
        return [float(each) if isinstance(each, int) else each for each in values]


def as_number(label: Any) -> Any:
    """The number that text spells; anything else as it is."""
    if (
        isinstance(label, str)
        and len(label) < 100
        and _IS_NUMBER(text := label.replace("\u2212", "-"))
    ):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return None if isinstance(label, float) and math.isnan(label) else label


def _is_grouped(label: Any) -> bool:
    return isinstance(label, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", label) is not None


def _without_brackets(template: str) -> str:
    return template.replace("[", "").replace("]", "")


def _template_classes(folder: str) -> list[str]:
    """Something-Something's own numbering, which is not quite the sorted one."""
    for name in _TEMPLATE_FILES:
        location = join(folder, name)
        try:
            text = read_text(location)
        except SourceNotFoundError:
            continue
        try:
            by_number = {int(number): name for name, number in json.loads(text).items()}
            return [_without_brackets(by_number[number]) for number in range(len(by_number))]
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            raise DatasetError(
                f"{location}: this must give each template a number from 0 up, as "
                '{"Holding something": "0"} does. Repair or remove it.'
            ) from None
    return []
