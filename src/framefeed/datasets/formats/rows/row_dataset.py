"""Rows as a dataset. A row becomes a sample on demand."""

import json
import os
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import Any

from framefeed.datasets.dataset import Dataset
from framefeed.datasets.formats.rows.roles import SPANS, is_media
from framefeed.datasets.formats.rows.row_checking import RowChecker, RowGroup, RowSource, videos_of
from framefeed.datasets.formats.rows.span_cells import span_of
from framefeed.datasets.sample import Sample
from framefeed.datasets.string_table import Texts
from framefeed.sources import Source, locations, redact


class RowDataset(Dataset):
    """A sample for each row of some sources, in order. Keys start from `folder` if it is given."""

    def __init__(
        self, sources: Iterable[RowSource], name: str, subset: Any, columns: Any, folder: str = ""
    ) -> None:
        self.name, self._folder = name, folder
        self._rows, self._codes, self._starts = Texts(), array("i"), array("q")
        self._runs: list[RowGroup] = []
        checker = RowChecker(name, subset, columns)
        for source in sources:
            for run, texts, codes in checker.read(source):
                if self._runs[-1:] != [run]:
                    self._runs.append(run)
                    self._starts.append(len(self._rows))
                self._rows.extend(texts)
                self._codes.fromlist(codes)
        self.recognised = checker.report(len(self))
        self._labels, self.classes = checker.labels.resolve(checker.folder)
        self.shares_videos = any(run.roles.get(role) for run in self._runs for role in SPANS)

    def __len__(self) -> int:
        return len(self._rows)

    def _sample(self, position: int) -> Sample:
        roles, unpack, finder, subset, has_found = self._runs[
            bisect_right(self._starts, position) - 1
        ]
        found, text = self._rows[position].split("\0", 1) if has_found else ("", "")
        row = unpack(text or self._rows[position])
        column, videos = videos_of(row, roles)
        looked_up, keys = json.loads(found) if found else {}, []
        for camera, video in videos.items():
            if isinstance(video, Source):
                keys.append(os.path.splitext(video.name)[0])
            elif camera in looked_up:
                videos[camera], key = looked_up[camera]
                keys.append(os.path.splitext(key)[0] if videos[camera].endswith(f"/{key}") else key)
            else:
                videos[camera] = finder.locate(video)
                key = locations.relative(videos[camera], self._folder or finder.folder)
                key = redact(key.partition("?")[0]) if "://" in key else key
                keys.append(key.rpartition(".")[0] if is_media(key) else key)
        used = {*column, None if roles["label"] == "template" else roles["label"]}
        cells = [row.get(roles.get(role, "")) for role in SPANS]
        sample = Sample(
            videos if len(videos) > 1 else videos.popitem()[1],
            key=keys[0],
            label=self._labels[self._codes[position]],
            fields={name: _loaded(value) for name, value in row.items() if name not in used},
            time_range=span_of(cells[0], cells[1], False),
            frame_range=span_of(cells[2], cells[3], True),
        )
        return sample if subset is None else sample.replace(subset=subset)


def _loaded(value: Any) -> Any:
    return value.read(0, value.size) if isinstance(value, Source) else value
