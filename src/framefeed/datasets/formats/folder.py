"""A folder of videos, with a class for each subfolder."""

from __future__ import annotations

import os

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.interface import Format
from framefeed.datasets.sample import Sample
from framefeed.datasets.string_table import Texts
from framefeed.sources import locations
from framefeed.video.images.image_sequence import is_image_name as is_image_name

VIDEO_EXTENSIONS = frozenset(
    {"mp4", "m4v", "mov", "qt", "3gp", "3g2", "f4v", "mkv", "webm", "avi", "wmv", "asf", "flv"}
    | {"ts", "mts", "m2ts", "mpg", "mpeg", "m2v", "vob", "ogv", "mxf", "dv", "nut", "gif"}
    | {"h264", "264", "avc", "h265", "265", "hevc", "ivf", "y4m", "mjpeg", "mjpg"}
)
RARER_VIDEO_EXTENSIONS = frozenset(
    {"rm", "rmvb", "dav", "insv", "360", "mqv", "mj2", "mjp2", "ismv", "3gpp", "3gp2", "3gpp2"}
    | {"mp4v", "mpg4", "cmfv", "mk3d", "divx", "xvid", "wm", "dvr-ms", "wtv", "ogm", "gxf", "dif"}
    | {"m2t", "tp", "trp", "tod", "mpe", "m1v", "mpv", "mp2v", "m2p", "mpeg2", "vro", "evo"}
    | {"h26l", "h266", "266", "vvc", "obu", "av1", "h261", "h263", "263", "vc1", "drc", "dnxhd"}
    | {"dnxhr", "apng"}
)
_SPLITS = frozenset(
    {"train", "training", "val", "valid", "validate", "validation", "test", "testing"}
)


def is_video_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in VIDEO_EXTENSIONS and "." in name


class FolderDataset(Dataset):
    """The videos among a folder's `files`, which are relative paths.

    Those outside any subfolder have no label.
    """

    def __init__(self, folder: str, files: list[str]) -> None:
        self.name = folder
        self._root = locations.absolute(folder)
        paths = [path for path in files if is_video_name(path)]
        self._paths = Texts(paths)
        self.classes = []
        if with_videos := _top_folders(paths):
            # An empty subfolder stays a class, or a split that lacks one would shift its labels.
            self.classes = sorted(
                with_videos | (locations.subfolders(self._root) - _top_folders(files))
            )
            self._report_doubts(files)
        self._labels = {name: label for label, name in enumerate(self.classes)}

    def _report_doubts(self, files: list[str]) -> None:
        are_splits = len(self.classes) > 1 and _SPLITS.issuperset(map(str.lower, self.classes))
        if are_splits and any(path.count("/") > 1 for path in self._paths):
            warn(
                f"{self.name}: its classes are {self.classes}, which look like subsets. To label "
                f"by the folders inside one, pass subset={self.classes[0]!r}."
            )
        for name in (path for path in files if "/" not in path and not is_video_name(path)):
            if os.path.islink(link := locations.join(self._root, name)) and not os.path.exists(
                link
            ):
                warn(
                    f"{self.name}: the link {name!r} leads nowhere. If it is a class, the labels "
                    "after it are shifted. Repair or remove it."
                )

    def __len__(self) -> int:
        return len(self._paths)

    def _video(self, position: int) -> str:
        return locations.join(self._root, self._paths[position])

    def _sample(self, position: int) -> Sample:
        path = self._paths[position]
        top, nested, _ = path.partition("/")
        return Sample(
            self._video(position),
            key=path.rpartition(".")[0],
            label=self._labels[top] if nested else None,
        )


class VideosDataset(FolderDataset):
    """Videos named one by one, as if they were alone in the folder that they have in common."""

    def __init__(self, videos: list[str], name: str) -> None:
        self.name = name
        self._videos = Texts(map(locations.absolute, videos))
        self._root = locations.common_folder(self._videos)
        is_place = self._root.strip("/")[-1:] not in ("", ":")  # not a mix of hosts or of protocols
        paths = [
            locations.relative(video, self._root) if is_place else locations.base_name(video)
            for video in self._videos
        ]
        self._paths = Texts(paths)
        self.classes = sorted(_top_folders(paths))
        self._labels = {name: label for label, name in enumerate(self.classes)}

    def _video(self, position: int) -> str:
        return self._videos[position]  # with any query, which a signed URL needs


VIDEOS = Format("video", lambda it: is_video_name(it.name), VideosDataset, records_listing=True)


def _top_folders(paths: list[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths if "/" in path}
