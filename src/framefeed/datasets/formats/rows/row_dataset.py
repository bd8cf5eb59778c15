"""Rows as a dataset. A row becomes a sample on demand."""

import json
import os
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable
from itertools import compress
from operator import add
from typing import Any

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.formats.rows.chunks import Row
from framefeed.datasets.formats.rows.finding import VideoFinder
from framefeed.datasets.formats.rows.labels import Labels
from framefeed.datasets.formats.rows.roles import SPANS, Roles, is_media
from framefeed.datasets.formats.rows.row_checking import RowChecker, videos_of
from framefeed.datasets.formats.rows.row_report import RowReport
from framefeed.datasets.formats.rows.span_cells import span_columns, span_of
from framefeed.datasets.sample import Sample
from framefeed.datasets.string_table import Texts
from framefeed.sources import Source, locations, redact

_decode = json.JSONDecoder().raw_decode


class RowDataset(Dataset):
    """A sample for each row of some lists, in order. Keys start from `folder` if it is given."""

    def __init__(self, lists: Iterable[RowChecker], report: RowReport, folder: str) -> None:
        self.name, self._folder = report.name, folder
        self._rows = Texts()  # as JSON the videos that were looked up, and then the row
        self._codes = array("i")
        # What adjacent rows share, and the position of the first of them.
        self._runs: list[tuple[Roles, Callable[[str], Row], VideoFinder]] = []
        self._starts = array("q")
        labels, first_list = Labels(), ""
        for checker in lists:
            first_list = first_list or checker.name
            for chunk, roles, found in checker:
                codes = labels.add(chunk, roles["label"])  # all rows, so that subsets share classes
                if any(found) and self._runs[-1:] != [run := (roles, chunk.unpack, checker.finder)]:
                    self._runs.append(run)
                    self._starts.append(len(self))
                self._rows.extend([*compress(map(add, found, chunk.texts), found)])
                self._codes.fromlist([*compress(codes, found)])
        self.recognised = report.finish(len(self))
        self._labels, self.classes = labels.resolve(locations.parent(first_list))
        self.shares_videos = any(roles.get(role) for roles, _, _ in self._runs for role in SPANS)

    def __len__(self) -> int:
        return len(self._rows)

    def _sample(self, position: int) -> Sample:
        roles, unpack, finder = self._runs[bisect_right(self._starts, position) - 1]
        looked_up, end = _decode(text := self._rows[position])
        row = unpack(text[end:])
        columns, names = videos_of(row, roles)
        videos, keys = {}, {}
        for camera, name in names.items():
            videos[camera], keys[camera] = looked_up.get(camera) or self._located(name, finder)
        # A template is Something-Something's label, and a field too.
        used = {*columns, None if roles["label"] == "template" else roles["label"]}
        start, end, in_frames = span_columns(roles)
        span = span_of(row.get(start), row.get(end), in_frames)
        return Sample(
            videos if len(videos) > 1 else videos.popitem()[1],
            key=next(iter(keys.values())),
            label=self._labels[self._codes[position]],
            fields={name: _loaded(value) for name, value in row.items() if name not in used},
            time_range=None if in_frames else span,
            frame_range=span if in_frames else None,
        )

    def _located(self, video: str | Source, finder: VideoFinder) -> tuple[str | Source, str]:
        """A video that needed no looking up, and its key."""
        if isinstance(video, Source):
            return video, os.path.splitext(video.name)[0]
        location = finder.locate(video)
        key = locations.relative(location, self._folder or finder.folder)
        key = redact(key.partition("?")[0]) if "://" in key else key
        return location, key.rpartition(".")[0] if is_media(key) else key


def _loaded(value: Any) -> Any:
    return value.read(0, value.size) if isinstance(value, Source) else value
