"""Checks the rows of one list when it is opened, and looks up the videos that have only a name."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from framefeed.datasets.formats.rows.chunks import Chunk, Row
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.known_layouts import layout_of
from framefeed.datasets.formats.rows.roles import CHAT, SPANS, Roles, find_roles, is_media
from framefeed.datasets.formats.rows.row_report import RowReport
from framefeed.datasets.formats.rows.span_cells import span_columns, span_of
from framefeed.errors import DatasetError
from framefeed.sources import Source, is_url, locations


class RowChecker:
    """Checks one list. `kind` says what sort of list it is, such as "a JSON list"."""

    def __init__(
        self, name: str, finder: VideoFinder, report: RowReport, kind: str, chunks: Iterable[Chunk]
    ) -> None:
        self.name, self.finder, self._report = name, finder, report
        self._kind, self._chunks = kind, chunks
        self._list_name = locations.base_name(name).partition(".")[0]
        self._paths: list[tuple[str, str]] = []  # places and paths, spread through the list
        self._missing: tuple[str, str] | None = None  # the first name that no video has
        self._has_found = False

    def __iter__(self) -> Iterator[tuple[Chunk, Roles, list[str]]]:
        """Each chunk, its roles, and what `_look_up` says of each row."""
        for whole in self._chunks:
            layout = layout_of(whole, self._report.given)
            self._report.kinds[self._kind + (layout.name and f" ({layout.name})")] = None
            for chunk in layout.plain_chunks(whole):
                roles = self._roles(chunk, layout.roles)
                rows = self._in_subset(chunk, roles)
                if any(map(roles.get, SPANS)):
                    rows = [*self._with_spans(chunk, roles, rows, is_published=bool(layout.name))]
                yield chunk, roles, self._with_videos(chunk, roles, rows)
        self._check_root()

    def _roles(self, chunk: Chunk, defaults: Roles) -> Roles:
        report, names = self._report, tuple(chunk.columns)
        if names not in report.roles:
            if span_columns(report.given)[2]:  # frames replace a layout's times
                defaults = defaults | {"start": None, "end": None}
            roles, doubts = find_roles(chunk.columns, defaults | report.given, chunk.place(0))
            if not self.finder.is_root:  # only files under root win over a URL
                roles.pop("id", None)
            report.roles[names], report.doubts = roles, doubts | report.doubts
        return report.roles[names]

    def _in_subset(self, chunk: Chunk, roles: Roles) -> Sequence[int]:
        if (subset := self._report.subset) is None:
            return range(len(chunk.texts))
        cells = chunk.columns.get(roles["subset"], [None])
        names = ["" if cell is None else str(cell).strip().lower() for cell in cells]
        self._report.subsets.update(names)
        return [at for at, name in enumerate(names) if name == subset.lower()]

    def _with_spans(
        self, chunk: Chunk, roles: Roles, rows: Sequence[int], *, is_published: bool
    ) -> Iterator[int]:
        start, end, in_frames = span_columns(roles)
        starts, ends = (chunk.columns.get(each) for each in (start, end))
        for at in rows:
            try:
                span_of(starts and starts[at], ends and ends[at], in_frames)
            except ValueError as error:
                if not is_published:  # which is not for its user to correct
                    raise DatasetError(f"{chunk.place(at)}: {error}. Correct it.") from None
                self._report.note("rows have no valid span and are left out", chunk.place(at))
            else:
                yield at

    def _with_videos(self, chunk: Chunk, roles: Roles, rows: Sequence[int]) -> list[str]:
        cells = chunk.columns.get(roles["video"], ()) if isinstance(roles["video"], str) else ()
        is_plain = cells and not roles.get("id") and self.finder.are_plain(cells)
        found = [""] * len(chunk.texts)
        for at in rows:
            found[at] = "{}"
        # Plain paths need no look, except for a few that are to test the root.
        for at in rows[: 1 if self._paths else 3] if is_plain else rows:
            found[at] = self._look_up(chunk, roles, at, is_probe=at == rows[0])
        return found

    def _look_up(self, chunk: Chunk, roles: Roles, at: int, *, is_probe: bool) -> str:
        """As JSON, the location and key of each video that has only a name. Empty drops the row."""
        finder, place, found = self.finder, chunk.place(at), {}
        row = {name: cells[at] for name, cells in chunk.columns.items()}
        columns, videos = videos_of(row, roles)
        if not videos and row.keys() & CHAT:
            self._report.note("rows have only text and are left out", place)
            return ""
        hints = [str(row.get(roles["subset"])), str(row.get(roles["label"])), self._list_name]
        for camera, name in (videos or {"": None}).items():
            if isinstance(name, Source):
                continue
            if not isinstance(name, str) or not name:
                cause = f"its {columns[0]} is {name!r:.80}, which names no video"
                raise DatasetError(f"{place}: {cause}. Correct or remove it.")
            if is_url(name) and (ids := roles.get("id")):
                if video := finder.search(key := str(row[ids]).strip(), hints, place):
                    found[camera] = video, _key(key, video)
                    continue
                what = f"videos are not in {finder.folder}, so their URLs are used"
                advice = f"To leave them out, pass columns={self._report.given | {'video': ids}}"
                self._report.note(what, f"{place}. {advice}")
            if refusal := finder.refusal(name):
                raise DatasetError(f"{place}: {name!r:.200} {refusal}.")
            if is_media(name) or is_url(name):
                if is_probe or len(self._paths) < 3:
                    self._paths.append((place, name))
            elif video := finder.search(name, hints, place):
                found[camera] = video, _key(name, video)
                self._has_found = True
            else:
                self._missing = self._missing or (place, name)
                what = f"videos are not in {finder.folder} and are left out"
                self._report.note(what, f"{name!r} ({place})")
                return ""
        return json.dumps(found)

    def _check_root(self) -> None:
        """Some videos may be gone, but not all. Among paths, a name without a file is a mistake."""
        local = [(place, path) for place, path in self._paths if not is_url(path)]
        probes = local[:3] + local[3 :: len(local) // 16 + 1]
        if probes and not any(self.finder.exists(path) for _, path in probes):
            raise self._not_found(*probes[0], "no such file, nor do the others tried exist")
        if self._missing and self._paths:
            raise self._not_found(*self._missing, "not the name of a video. Correct the line")
        if self._missing and not self._has_found:
            raise self._not_found(*self._missing, "no video has this name, or any other listed")

    def _not_found(self, place: str, path: str, cause: str) -> DatasetError:
        folder, advice = self.finder.folder, "The paths' folder can be passed as root"
        for other in os.path.dirname(folder), os.path.join(folder, "videos"), os.getcwd():
            if not is_url(folder) and VideoFinder(other).exists(path):
                advice = f"It is in {other}, so pass root={other!r}"
        return DatasetError(f"{place}: {path!r:.200} in {folder}: {cause}. {advice}.")


def _key(name: str, location: str) -> str:
    """The name as listed, less its extension if it has one."""
    name = name.replace("\\", "/").removeprefix("./")
    return os.path.splitext(name)[0] if location.endswith(f"/{name}") else name


def videos_of(row: Row, roles: Roles) -> tuple[list[str], dict[str, Any]]:
    """The columns that hold a row's videos, and those videos by camera."""
    if isinstance(columns := roles["video"], list):
        videos = {column.removesuffix("_file_name"): row.get(column) for column in columns}
    else:
        is_still = row.get(columns) in (None, "", []) and roles["image"]
        columns = [roles["image"] if is_still else columns]
        cell = row.get(columns[0])
        several = cell if isinstance(cell, list) else [cell]
        videos = {} if cell is None else {str(at): video for at, video in enumerate(several)}
    texts = {key: str(video).strip() for key, video in videos.items() if type(video) in (str, int)}
    return columns, videos | texts
