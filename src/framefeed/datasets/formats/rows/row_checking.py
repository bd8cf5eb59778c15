"""Checks rows by column, looks up names, and says what was assumed and left out."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import compress, islice
from typing import Any, NamedTuple

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.rows.chunks import Chunk, Row, plain_chunks
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.labels import Labels
from framefeed.datasets.formats.rows.roles import SPANS, Roles, find_roles, is_media
from framefeed.datasets.formats.rows.span_cells import are_spans, span_of
from framefeed.errors import DatasetError, OptionError
from framefeed.sources import Source, is_url, locations

_ROLES = ("video", "label", "subset", *SPANS)


class RowSource(NamedTuple):
    """One list or table. `subset` is that of all its rows."""

    name: str
    kind: str
    chunks: Iterable[Chunk]
    finder: VideoFinder
    subset: str | None = None


class RowGroup(NamedTuple):
    """What adjacent samples share. Where names were looked up, a row's text starts with those."""

    roles: Roles
    unpack: Callable[[str], Row]
    finder: VideoFinder
    subset: str | None
    has_found: bool


class RowChecker:
    """Checks the rows of each source, and says at the end what was assumed and left out."""

    def __init__(self, name: str, subset: str | None, columns: Any) -> None:
        self._name, self._subset, self._given = name, subset, checked_columns(columns)
        self.labels, self.folder = Labels(), ""
        self._roles: dict[tuple[str, ...], Roles] = {}
        self._doubts: Roles = {}
        self._splits: set[str] = set()
        self._kinds: dict[str, None] = {}
        self._notes: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def read(self, source: RowSource) -> Iterable[tuple[RowGroup, Sequence[str], list[int]]]:
        finder = source.finder
        self.folder = self.folder or locations.parent(source.name)
        self._source, self._found = source, 0
        self._paths: list[tuple[str, str]] = []  # places and paths, spread through the list
        self._missing: list[tuple[str, str]] = []
        for whole in source.chunks:
            layout, defaults, chunks = plain_chunks(whole, self._given)
            if any(self._given.get(role) is not None for role in SPANS[2:]):
                defaults = defaults | dict.fromkeys(SPANS[:2])  # frames replace a layout's times
            self._kinds[f"{source.kind} ({layout})" if layout else source.kind] = None
            for chunk in chunks:
                if (roles := self._roles.get(names := tuple(chunk.columns))) is None:
                    roles, doubts = find_roles(
                        chunk.columns, defaults | self._given, chunk.place(0)
                    )
                    roles["id"] = finder.is_root and roles.get("id")  # only root wins over a URL
                    self._roles[names], self._doubts = roles, doubts | self._doubts
                texts, codes, has_found = self._checked(chunk, roles, bool(layout))
                if texts:
                    yield (
                        RowGroup(roles, chunk.unpack, finder, source.subset, has_found),
                        texts,
                        codes,
                    )
        local = [each for each in self._paths if not is_url(each[1])]
        probes = local[:3] + local[3 :: len(local) // 16 + 1]
        if probes and not any(finder.exists(path) for _, path in probes):
            raise self._not_found(*probes[0], "no such file, nor do the others tried exist")
        if self._missing and self._paths:
            raise self._not_found(*self._missing[0], "not the name of a video. Correct the line")
        if self._missing and not self._found:
            raise self._not_found(*self._missing[0], "no video has this name, or any other listed")

    def _checked(self, chunk: Chunk, roles: Roles, is_known: bool) -> tuple[Any, list[int], bool]:
        """The texts and labels of the rows that are kept, and whether names were looked up."""
        count, source = len(chunk.texts), self._source
        codes = self.labels.add(chunk, roles["label"])  # every subset has the same classes
        splits = [source.subset] * count if source.subset else chunk.columns.get(roles["subset"])
        kept = [True] * count
        if self._subset is not None:
            names = ["" if e is None else str(e).strip().lower() for e in splits or [""] * count]
            self._splits.update(names)
            kept = [each == self._subset.lower() for each in names]
        for unit in 0, 2:
            starts, ends = (chunk.columns.get(roles.get(role, "")) for role in SPANS[unit:][:2])
            is_doubtful = (starts or ends) and not are_spans(starts, ends, int if unit else float)
            for at in compress(range(count), kept) if is_doubtful else ():
                try:
                    span_of(starts and starts[at], ends and ends[at], unit)
                except ValueError as error:
                    if not is_known:  # a published list is not for its user to correct
                        raise DatasetError(f"{chunk.place(at)}: {error}. Correct it.") from None
                    self._note("rows have no valid span and are left out", chunk.place(at))
                    kept[at] = False
        cells = chunk.columns.get(roles["video"], ()) if type(roles["video"]) is str else ()
        if cells and not roles.get("id") and source.finder.are_plain(cells):
            rows = [*islice(compress(range(count), kept), 1 if self._paths else 3)]
            self._paths += [(chunk.place(at), cells[at].strip()) for at in rows]
            if all(kept):
                return chunk.texts, codes, False
            return [*compress(chunk.texts, kept)], [*compress(codes, kept)], False
        found = {at: self._looked_up(chunk, roles, at) for at in compress(range(count), kept)}
        rows = [at for at in found if found[at] is not None]
        return [f"{found[at]}\0{chunk.texts[at]}" for at in rows], [codes[at] for at in rows], True

    def _looked_up(self, chunk: Chunk, roles: Roles, at: int) -> str | None:
        """As JSON, the location and key of each video that has only a name. None drops the row."""
        finder, place, found = self._source.finder, chunk.place(at), {}
        row = {name: cells[at] for name, cells in chunk.columns.items()}
        columns, videos = videos_of(row, roles)
        if not videos and row.keys() & {"conversations", "messages"}:
            self._note("rows have only text and are left out", place)
            return None
        list_name = locations.base_name(self._source.name).partition(".")[0]
        hints = [str(row.get(roles["subset"])), str(row.get(roles["label"])), list_name]
        for camera, name in (videos or {"": None}).items():
            if isinstance(name, Source):
                continue
            if not isinstance(name, str) or not name:
                cause = f"its {columns[0]} is {name!r:.80}, which names no video"
                raise DatasetError(f"{place}: {cause}. Correct or remove it.")
            if is_url(name) and roles.get("id"):
                if video := finder.search(key := str(row[roles["id"]]).strip(), hints, place):
                    found[camera] = video, key
                    continue
                note = f"videos are not in {finder.folder}, so their URLs are used"
                advice = f". To leave them out, pass columns={self._given | {'video': roles['id']}}"
                self._note(note, place + advice)
            if refusal := finder.refusal(name):
                raise DatasetError(f"{place}: {name!r:.200} {refusal}.")
            if is_media(name) or "://" in name[:16]:
                self._paths += [(place, name)] * (at == 0 or len(self._paths) < 3)
            elif video := finder.search(name, hints, place):
                found[camera] = video, name.replace("\\", "/").removeprefix("./")
                self._found += 1
            else:
                self._missing = self._missing or [(place, name)]
                note = f"videos are not in {finder.folder} and are left out"
                self._note(note, f"{name!r} ({place})")
                return None
        return json.dumps(found) if found else ""

    def _note(self, what: str, example: str) -> None:
        self._notes[what] += 1
        self._examples.setdefault(what, example)

    def _not_found(self, place: str, path: str, cause: str) -> DatasetError:
        folder, advice = self._source.finder.folder, "The paths' folder can be passed as root"
        for other in os.path.dirname(folder), os.path.join(folder, "videos"), os.getcwd():
            if not is_url(folder) and VideoFinder(other).exists(path):
                advice = f"It is in {other}, so pass root={other!r}"
        return DatasetError(f"{place}: {path!r:.200} in {folder}: {cause}. {advice}.")

    def report(self, count: int) -> str:
        """Refuse an empty result, give the warnings, and return `Dataset.recognised`."""
        every = [*self._roles.values()]
        used = {role: each[role] for each in every[::-1] for role in _ROLES if each.get(role)}
        if every and (
            lost := [e for r, e in self._given.items() if e is not None and r not in used]
        ):
            names = [*dict.fromkeys(name for names in self._roles for name in names)]
            raise OptionError(f"{self._name}: no column {lost[0]!r}. Choose one of {names}.")
        if not count:
            cause = "no video, as the list is empty. Check the path"
            if splits := sorted(self._splits - {""}):
                cause = f"no sample is in the subset {self._subset!r}. Choose one of {splits}"
            elif self._splits:
                cause = f"no split or subset column to find {self._subset!r} in. Leave subset out"
            raise DatasetError(f"{self._name}: {cause}.")
        left_out = sum(n for what, n in self._notes.items() if what.endswith("left out"))
        for what, n in self._notes.items():
            example = self._examples[what]
            warn(f"{self._name}: {n:,} of {count + left_out:,} {what}, such as {example}.")
        if ids := next((each["id"] for each in every if each["id"]), None):
            used["video"] = f"{ids} or else {used['video']}"
        roles = ", ".join(f"{role}={name}" for role, name in used.items())
        roles += ", no label" * ("label" not in used)
        if doubts := self._doubts:
            nones = {role: None for role in doubts if role != "video"}
            other = f", or with None for a role that has no column: columns={self._given | nones}"
            units = " Times are in seconds, and end_frame is excluded."
            warn(
                f"{self._name}: it is read with {roles}, but its columns could mean something "
                f"else. Say what they mean, as in columns={self._given | doubts}"
                f"{other * bool(nones)}.{units * bool(doubts.keys() & SPANS)}"
            )
        rows = f"{left_out:,} row{'s' * (left_out != 1)}"
        return f"{' and '.join(self._kinds)}: {roles}; {rows} left out"


def checked_columns(columns: Any) -> Roles:
    given = dict(columns) if hasattr(columns, "keys") else {} if columns is None else {"": ""}
    if given.keys() - _ROLES or given.get("video", "") in (None, [], ()):
        raise OptionError(
            f"columns={columns!r} must be a dict from roles to columns, such as {{'video': 'id', "
            f"'label': None}}. The roles are {', '.join(_ROLES)}, and video cannot be None."
        )
    spans = [role for role in SPANS if given.get(role) is not None]
    if len({role.endswith("frame") for role in spans}) > 1:
        raise OptionError(f"columns={columns!r} has both times and frames. Give only one kind.")
    return given


def videos_of(row: Row, roles: Roles) -> tuple[list[str], dict[str, Any]]:
    """The columns that hold a row's videos, and those videos by camera."""
    if isinstance(columns := roles["video"], list):
        videos = {name.removesuffix("_file_name"): row.get(name) for name in columns}
    else:
        is_still = row.get(columns) in (None, "", []) and roles["image"]
        name = roles["image"] if is_still else columns
        columns, value = [name], row.get(name)
        many = value if isinstance(value, list) else [] if value is None else [value]
        videos = {str(at): each for at, each in enumerate(many)}
    return columns, {k: str(v).strip() if type(v) in (str, int) else v for k, v in videos.items()}
