"""A list's labels, as written, to class numbers."""

import json
import re
import unicodedata
from contextlib import closing, suppress
from typing import Any

from framefeed._support.text import decode_text
from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.rows.chunks import Chunk
from framefeed.datasets.formats.rows.roles import plain
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import as_source, locations

_NUMBER = r"[-+]?(?:\d{1,99}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_SEVERAL = re.compile(rf"\[?{_NUMBER}(?:[\s,;|]+{_NUMBER})+\]?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"})


class Labels:
    """Numbers stay as they are. Names are numbered in sorted order, and become `classes`."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self._written: list[Any] = []  # each distinct label
        self._places: list[str] = []  # and where it first stands
        self._columns: set[str] = set()
        self._declared: list[str] = []

    def add(self, chunk: Chunk, column: str | None) -> list[int]:
        """For each row, which of the values that `resolve` returns is its label."""
        cells = chunk.columns[column] if column else [""] * len(chunk.texts)
        self._columns.add(kind := plain(column or ""))
        self._declared = self._declared or (chunk.classes or {}).get(column or "", [])
        with suppress(KeyError, TypeError):  # all have been seen
            return [*map(self._codes.__getitem__, cells)]
        # Lists are no keys, and True would equal 1.
        keys = [cell if isinstance(cell, str) else (repr(cell),) for cell in cells]
        for at, key in enumerate(keys):
            if self._codes.setdefault(key, len(self._written)) == len(self._written):
                if isinstance(label := cells[at], str) and not self._declared:
                    label = re.sub(r"[][]", "", label) if kind == "template" else label
                    label = unicodedata.normalize("NFC", " ".join(label.split()))
                self._written.append(None if label == "" else label)
                self._places.append(chunk.place(at))
        return [self._codes[key] for key in keys]

    def resolve(self, folder: str) -> tuple[list[Any], list[str]]:
        """The distinct labels, and the classes. `folder` is the list's."""
        if self._declared or self._columns & {"classname", "labelname", "categoryname"}:
            values = [None if each is None else str(each) for each in self._written]
        else:
            values = self._several() or self._single()
        names = {value: self._places[at] for at, value in enumerate(values) if type(value) is str}
        classes = self._declared or ("template" in self._columns and _templates(folder))
        numbers = {name: number for number, name in enumerate(classes or sorted(names))}
        if lost := [name for name in names if name not in numbers]:
            raise DatasetError(
                f"{names[lost[0]]}: the {max(self._columns)} {lost[0]!r} is not among the classes "
                f"declared in {folder}. Use the files that came with this list."
            )
        _warn_if_alike(names)
        return [numbers[each] if isinstance(each, str) else each for each in values], [*numbers]

    def _several(self) -> list[Any]:
        """A list of numbers for each label, if a column called `labels` has such lists."""
        texts = [each for each in self._written if isinstance(each, str)]
        if "labels" not in self._columns or not any(map(_SEVERAL.fullmatch, texts)):
            return []
        words = [re.findall(r"[^][\s,;|]+", str(each or "")) for each in self._written]
        rows = [[*map(_as_number, row)] for row in words]
        return [] if any(isinstance(each, str) for row in rows for each in row) else rows

    def _single(self) -> list[Any]:
        """All names, all whole numbers, or all decimals."""
        values = [*map(_as_number, self._written)]
        if numbers := [each for each in values if isinstance(each, int | float)]:
            values = [None if str(each).lower() in _MISSING else each for each in values]
        decimals = {at: each for at, each in enumerate(values) if isinstance(each, float)}
        texts = [self._written[at] for at in decimals]
        are_grouped = all(isinstance(each, str) and _THOUSANDS.fullmatch(each) for each in texts)
        for place, text, value in zip(self._places, self._written, values, strict=True):
            if isinstance(value, str) and _SEVERAL.fullmatch(value):
                cause = "could be several labels, several columns or one number. For several, pass "
                cause += "columns={'label': 'labels'} (a header must call it so), or use JSON"
            elif isinstance(value, str) and numbers:
                cause = f"is a name, but others are numbers, such as {numbers[0]}. Correct it, or "
                cause += "call the column class_name if all are names"
            elif isinstance(value, float) and are_grouped and len(numbers) > len(decimals):
                cause = f"could be a decimal or thousands. Write {text}0 or {text.replace('.', '')}"
            else:
                continue
            raise DatasetError(f"{place}: the label {text!r:.80} {cause}.")
        if all(each.is_integer() for each in decimals.values()):  # pandas writes 3.0 beside a gap
            return [int(each) if isinstance(each, float) else each for each in values]
        return [float(each) if isinstance(each, int) else each for each in values]


def _as_number(label: Any) -> Any:
    """The number that text spells, None for NaN, and anything else as it is."""
    if isinstance(label, str) and re.fullmatch(_NUMBER, text := label.replace("\u2212", "-")):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return None if label != label else label


def _warn_if_alike(places: dict[str, str]) -> None:
    seen: dict[str, str] = {}
    for name, place in places.items():
        loose = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip(".")
        if len(name) > 1 and seen.setdefault(loose, name) != name:
            pair = f"{name!r} and {seen[loose]!r}"
            warn(f"{place}: {pair} are two classes. If not, spell them alike.")
            return


def _templates(folder: str) -> list[str]:
    """Something-Something's own numbering, which is not quite the sorted one."""
    for name in "labels.json", "something-something-v2-labels.json":
        locations.consulted(location := locations.join(folder, name))
        try:
            with suppress(SourceNotFoundError), closing(as_source(location)) as source:
                numbers = json.loads(decode_text(source.read(0, source.size), location))
                names = {int(number): each for each, number in numbers.items()}
                return [re.sub(r"[][]", "", names[number]) for number in range(len(names))]
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            message = 'must number the templates from 0 up, as {"Holding something": "0"} does'
            raise DatasetError(f"{location}: this {message}. Repair or remove it.") from None
    return []
