"""The files below a folder, sorted by what they are to a dataset."""

from __future__ import annotations

from contextlib import closing

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.folder import counted, is_image_name, is_video_name
from framefeed.datasets.formats.metadata_folder import metadata_files
from framefeed.datasets.formats.shards.grouping import is_shard_name
from framefeed.datasets.formats.sidecars import SIDECAR_FIELDS
from framefeed.errors import SourceNotFoundError, VideoError
from framefeed.sources import as_source, locations
from framefeed.video.demuxer import Demuxer

_SOMETIMES_VIDEO = (".ogg", ".ogx", ".swf", ".mod", ".ps")  # or sound, vector art or source code
_PREVIEWS = (".lrv", ".lrf", ".glv")  # the small copies that cameras save beside their videos


class FolderListing:
    """Every path is relative to `root` and every list is sorted. `shards` are absolute."""

    def __init__(self, folder: str) -> None:
        self.name, self.root = folder, locations.absolute(folder)
        self.files = locations.files_below(self.root)
        self.videos: list[str] = []
        self.stills: list[str] = []
        self.others: list[str] = []
        for path in self.files:
            if is_video_name(path):
                self.videos.append(path)
            else:
                (self.stills if is_image_name(path) else self.others).append(path)
        for ending in {path[path.rfind(".") :].lower() for path in self.others}:
            if ending in _SOMETIMES_VIDEO and self._is_video(self._ending_in(ending)[0]):
                self._take_as_videos(ending)
        self.shards = [locations.join(self.root, it) for it in self.others if is_shard_name(it)]
        if not (self.videos or self.shards):
            self._take_as_videos(*_PREVIEWS)
        self.tables = metadata_files(self.root, self.others) if self.videos or self.stills else []
        """The metadata files of Hugging Face's layout."""

    def _ending_in(self, *endings: str) -> list[str]:
        return [path for path in self.others if path.lower().endswith(endings)]

    def _take_as_videos(self, *endings: str) -> None:
        self.videos = sorted(self.videos + self._ending_in(*endings))
        self.others = [path for path in self.others if not path.lower().endswith(endings)]

    def _is_video(self, path: str) -> bool:
        try:
            with (
                closing(as_source(locations.join(self.root, path))) as source,
                Demuxer(source) as demuxer,
            ):
                return bool(demuxer.films)
        except (VideoError, SourceNotFoundError):
            return False

    def report_stills(self) -> str:
        """Warn of stills that seem to be meant as samples, and say how many are passed over."""
        if not self.stills:
            return ""
        videos = set(map(_stem, self.videos))
        loose = [path for path in self.stills if _stem(path) not in videos]  # not thumbnails
        fields = (path for path in self.others if path.rpartition(".")[2].lower() in SIDECAR_FIELDS)
        described = set(map(_stem, fields))
        captioned = [path for path in loose if _stem(path) in described]
        if captioned or len(loose) >= len(self.videos):
            warn(
                f"{self.name}: only its videos are read, and images such as "
                f"{(captioned or loose)[0]!r} ({len(loose):,}) are not. To take each as a sample "
                "too, pass images=True."
            )
        return f"; {counted(len(self.stills), 'image')} left out"

    def report_previews(self) -> str:
        """Say how many of a camera's preview copies are passed over."""
        count = len(self._ending_in(*_PREVIEWS))
        return f"; {counted(count, 'camera preview')} left out" * bool(count)


def _stem(path: str) -> str:
    return path.rpartition(".")[0]
