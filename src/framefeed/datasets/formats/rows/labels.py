"""A list's labels, as written, to class numbers."""

import json
import re
import unicodedata
from contextlib import suppress
from typing import Any

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.rows.chunks import Chunk
from framefeed.datasets.formats.rows.lines import read_text
from framefeed.datasets.formats.rows.roles import plain
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources.locations import join

_NUMBER = r"[-+]?(?:\d{1,99}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,3})?"
_IS_SEVERAL = re.compile(rf"\[?{_NUMBER}(?:[\s,;|]+{_NUMBER})+\]?").fullmatch
_MISSING = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "-", "\\n"})


class Labels:
    """Numbers stay as they are. Names are numbered in sorted order, and become `classes`."""

    def __init__(self) -> None:
        self._codes: dict[Any, int] = {}
        self._written: list[Any] = []
        self._places: list[str] = []
        self._columns: set[str] = set()
        self._declared: list[str] = []

    def add(self, chunk: Chunk, column: str | None) -> list[int]:
        """For each row, which of the values that `resolve` returns is its label."""
        cells = chunk.columns[column] if column else [""] * len(chunk.texts)
        self._columns.add(kind := plain(column or ""))
        self._declared = self._declared or (chunk.classes or {}).get(column or "", [])
        with suppress(KeyError, TypeError):
            return [*map(self._codes.__getitem__, cells)]
        # Lists are no keys, and True would equal 1.
        keys = [cell if isinstance(cell, str) else (repr(cell),) for cell in cells]
        for at, key in enumerate(keys):
            if self._codes.setdefault(key, len(self._written)) == len(self._written):
                if isinstance(label := cells[at], str) and not self._declared:
                    label = re.sub(r"[][]", "", label) if kind == "template" else label
                    label = unicodedata.normalize("NFC", " ".join(label.split()))
                self._written.append(None if label in ("", None) else label)
                self._places.append(chunk.place(at))
        return [*map(self._codes.__getitem__, keys)]

    def resolve(self, folder: str) -> tuple[list[Any], list[str]]:
        """The distinct labels, and the classes. `folder` is the list's."""
        are_names = self._declared or self._columns & {"classname", "labelname", "categoryname"}
        as_names = [each if each is None else str(each) for each in self._written]
        values = as_names if are_names else self._parsed()
        names = {value: at for at, value in enumerate(values) if isinstance(value, str)}
        classes = self._declared or ("template" in self._columns and _templates(folder))
        numbers = {name: number for number, name in enumerate(classes or sorted(names))}
        alike: dict[str, str] = {}
        for name, at in names.items():
            if name not in numbers:
                raise DatasetError(
                    f"{self._places[at]}: the {max(self._columns)} {name!r} is not among the "
                    f"classes declared in {folder}. Use the files that came with this list."
                )
            loose = unicodedata.normalize("NFKC", name).casefold().replace("_", " ").strip(".")
            if len(name) > 1 and alike.get("") is None and alike.setdefault(loose, name) != name:
                pair = alike[""] = f"{name!r} and {alike[loose]!r}"
                warn(f"{self._places[at]}: {pair} are two classes. If not, spell them alike.")
        return [numbers[each] if isinstance(each, str) else each for each in values], [*numbers]

    def _parsed(self) -> list[Any]:
        if "labels" in self._columns and any(_IS_SEVERAL(e) for e in self._codes if type(e) is str):
            rows = [re.findall(r"[^][\s,;|]+", str(each or "")) for each in self._written]
            if not any(isinstance(_as_number(each), str) for row in rows for each in row):
                return [list(map(_as_number, row)) for row in rows]
        values = list(map(_as_number, self._written))
        if numbers := [each for each in values if isinstance(each, int | float)]:
            values = [None if str(each).lower() in _MISSING else each for each in values]
        decimals = [at for at, each in enumerate(values) if isinstance(each, float)]
        are_grouped = len(numbers) > len(decimals) and all(
            re.fullmatch(r"'[1-9]\d{0,2}\.\d{3}'", repr(self._written[at])) for at in decimals
        )
        for place, text, value in zip(self._places, self._written, values, strict=True):
            if isinstance(value, str) and _IS_SEVERAL(value):
                cause = "could be several labels, several columns or one number. For several, pass "
                cause += "columns={'label': 'labels'} (a header must call it so), or use JSON"
            elif isinstance(value, str) and numbers:
                cause = f"is a name, but others are numbers, such as {numbers[0]}. Correct it, or "
                cause += "call the column class_name if all are names"
            elif isinstance(value, float) and are_grouped:
                cause = f"could be a decimal or thousands. Write {text}0 or {text.replace('.', '')}"
            else:
                continue
            raise DatasetError(f"{place}: the label {text!r:.80} {cause}.")
        # pandas writes 3.0 for 3 in a column that has gaps.
        if all(values[at].is_integer() for at in decimals):
            return [int(each) if isinstance(each, float) else each for each in values]
        return [float(each) if isinstance(each, int) else each for each in values]


def _as_number(label: Any) -> Any:
    """The number that text spells; anything else as it is."""
    if isinstance(label, str) and re.fullmatch(_NUMBER, text := label.replace("\u2212", "-")):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return None if label != label else label


def _templates(folder: str) -> list[str]:
    """Something-Something's own numbering, which is not quite the sorted one."""
    for location in (join(folder, f"{s}labels.json") for s in ("", "something-something-v2-")):
        try:
            with suppress(SourceNotFoundError):
                names = {int(n): k for k, n in json.loads("".join(read_text(location))).items()}
                return [re.sub(r"[][]", "", names[number]) for number in range(len(names))]
        except (ValueError, TypeError, AttributeError, KeyError, RecursionError):
            message = 'must number the templates from 0 up, as {"Holding something": "0"} does'
            raise DatasetError(f"{location}: this {message}. Repair or remove it.") from None
    return []
