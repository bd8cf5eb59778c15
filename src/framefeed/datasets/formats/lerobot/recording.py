"""The episodes of a LeRobot dataset, each made when it is asked for."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from framefeed.datasets.episodes.episode import Episode
from framefeed.datasets.episodes.footage import Footage
from framefeed.datasets.episodes.row_file import TableColumns, objects
from framefeed.datasets.formats.lerobot.embedded_images import EmbeddedImages
from framefeed.datasets.formats.lerobot.episode_list import check_count, read_episodes, read_texts
from framefeed.datasets.formats.lerobot.frame_tables import FrameTables, StatedRows
from framefeed.datasets.formats.lerobot.info import RobotInfo, understanding
from framefeed.datasets.formats.lerobot.video_places import place_columns, video_places
from framefeed.errors import DatasetError, SourceNotFoundError
from framefeed.sources import locations, redact

_FIXED_COLUMNS = ("timestamp", "frame_index", "episode_index", "index", "task_index")
_DATA_POINTERS = ("data/chunk_index", "data/file_index")
_RANGE = ("dataset_from_index", "dataset_to_index")


class EpisodeReader:
    """What all of a dataset's episodes need to read their rows."""

    def __init__(self, info: RobotInfo) -> None:
        self.tables = FrameTables(info)
        self.name = redact(info.root)
        self.texts = {"task": read_texts(info, "task")}
        """By column, the text of each number in the column `<name>_index`."""
        if "subtask_index" in info.features:
            with suppress(SourceNotFoundError):
                self.texts["subtask"] = read_texts(info, "subtask")
        stored = [key for key in info.features if key not in info.cameras]
        self.wanted = self.tables.wanted(*dict.fromkeys([*stored, *_FIXED_COLUMNS]))
        self.columns = list(dict.fromkeys([*self.wanted.names, *self.texts]))


class RecordedEpisode(Episode):
    def __init__(self, reader: EpisodeReader, rows: StatedRows) -> None:
        info = reader.tables.info
        self._reader, self._rows = reader, rows
        self.name = f"episode {rows.episode}"
        self.identity = f"{info.root}\0{rows.episode}"
        self.length, self.fps, self.columns = rows.length, info.fps, reader.columns
        self.cameras: dict[str, Footage] = {}
        self.videos: dict[str, Any] = {}
        self.repointed: list[str] = []
        """The cameras whose stated video is not the one that holds it."""
        self.stated_range: list[int] | None = None
        """What is said to be the range of its rows' `index`. Reading does not rest on it."""

    def read(self, start: int, stop: int) -> TableColumns:
        reader = self._reader
        columns = reader.tables.read(self._rows, reader.wanted, start, stop)
        for noun, texts in reader.texts.items():
            try:
                numbers = columns[f"{noun}_index"].ravel().tolist()
                columns[noun] = objects([texts[number] for number in numbers])
            except KeyError as error:
                raise DatasetError(
                    f"{reader.name}: {self.name} has the {noun}_index {error}, which is not among "
                    f"the {noun}s in `meta`. Add it there, or leave the episode out with episodes=."
                ) from None
        return columns

    def faults(self) -> list[str]:
        tables, rows = self._reader.tables, self._rows
        found = [
            f"{redact(self.videos[camera])}: it holds {self.name}, which is said to be in another"
            for camera in self.repointed
        ]
        run, info = tables.find(rows, self._reader.wanted)[0], tables.info
        holds = f"{redact(run.location)}: it holds {self.name}, which is said to"
        if run.location != (stated := info.file(rows.chunk, rows.file)):
            found.append(f"{holds} be in {locations.relative(stated, info.root)}")
        if self.stated_range not in (
            None,
            true := [run.first_index, run.first_index + self.length],
        ):
            found.append(f"{holds} have the range of index {self.stated_range}, but has {true}")
        for camera in self.cameras:
            rate = (info.features[camera].get("info") or {}).get("video.fps", self.fps)
            if rate == int(self.fps) != self.fps:
                found.append(f"{redact(info.location)}: the video.fps of {camera} is cut to {rate}")
        return found


class Recording:
    """All episodes of a dataset in the order of `episode_index`, as some cameras saw them."""

    def __init__(self, info: RobotInfo, cameras: Sequence[str]) -> None:
        self.info, self.cameras = info, list(cameras)
        videos = [camera for camera in cameras if camera in info.videos]
        columns = [*_DATA_POINTERS, *(key for camera in videos for key in place_columns(camera))]
        table = read_episodes(info, [*columns, *_RANGE] if info.shares_files else [])
        self.numbers, self.lengths = table["episode_index"], table["length"]
        check_count(info, len(self.numbers))
        with understanding(info.inside("meta/episodes")):
            files = [self.numbers // info.chunk_size, self.numbers]
            if info.shares_files:
                files = [table[key].astype(np.int64) for key in _DATA_POINTERS]
            self._rows = np.stack([self.numbers, self.lengths, *files], axis=1)
            ranges = [table[key] for key in _RANGE if key in table]
            self._ranges = np.stack(ranges, axis=1) if ranges else None
            self._places = {camera: video_places(info, table, camera) for camera in videos}
        self.reader = EpisodeReader(info)

    def episode(self, at: int) -> RecordedEpisode:
        """The episode at a position in `numbers`."""
        rows = StatedRows(*self._rows[at].tolist())
        episode = RecordedEpisode(self.reader, rows)
        episode.stated_range = None if self._ranges is None else self._ranges[at].tolist()
        for camera in self.cameras:
            depth = self.info.depth.get(camera)
            if camera not in self._places:
                episode.videos[camera] = EmbeddedImages(self.reader.tables, rows, camera)
                episode.cameras[camera] = Footage(0.0, None, 0, rows.length, False, True, depth)
                continue
            chunk, file, is_repointed, start, following, *counts = self._places[camera].item(at)
            following = None if math.isnan(following) else following
            episode.videos[camera] = self.info.file(chunk, file, camera)
            episode.cameras[camera] = Footage(start, following, *counts)._replace(depth=depth)
            episode.repointed += [camera] * is_repointed
        return episode
