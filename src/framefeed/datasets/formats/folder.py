"""A folder of videos, stills or frame folders, with a class for each subfolder."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from framefeed.datasets.dataset import Dataset, warn
from framefeed.datasets.formats.interface import Format
from framefeed.datasets.formats.sidecars import SIDECAR_FIELDS, SidecarFields
from framefeed.datasets.sample import Sample
from framefeed.datasets.string_table import Texts
from framefeed.errors import DatasetError, SourceError
from framefeed.sources import Source, is_url, locations
from framefeed.video.images.image_sequence import DEFAULT_FPS, ImageSequence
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
IMAGES_ADVICE = (
    "To take each image as a sample, pass images=True. To read images as the frames of one video, "
    "use ImageSequence."
)
SPLIT_NAMES = frozenset(
    {"train", "training", "val", "valid", "validate", "validation", "test", "testing"}
)
_ALL_VIDEO_EXTENSIONS = VIDEO_EXTENSIONS | RARER_VIDEO_EXTENSIONS


def is_video_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in _ALL_VIDEO_EXTENSIONS and "." in name


def counted(count: int, noun: str, plural: str = "s") -> str:
    return f"{count:,} {noun}{plural * (count != 1)}"


class FolderDataset(Dataset):
    """A sample for each of `paths`. Those outside any subfolder have no label.

    Args:
        paths: The videos and stills, relative to the folder.
        others: The folder's other files, among which may be the samples' fields.
    """

    def __init__(
        self, folder: str, paths: list[str], others: list[str], *, images: bool = False
    ) -> None:
        self.name, self._has_stills = folder, images
        self._root = locations.absolute(folder)
        self._paths = Texts(paths)
        self.classes = []
        if with_videos := _top_folders(paths):
            # An empty subfolder stays a class, or a split that lacks one would shift its labels.
            self.classes = sorted(
                with_videos | (locations.subfolders(self._root) - _top_folders(others))
            )
            self._report_doubts(others)
        self._labels = {name: label for label, name in enumerate(self.classes)}
        self._sidecars = self._find_sidecars(paths, others)
        self.recognised = f"a folder of {self._contents(paths)}"

    def _find_sidecars(self, paths: Collection[str], others: Iterable[str]) -> dict[str, Texts]:
        """By field, the extension of each sample's file as it is spelt, or "" if it has none."""
        spellings: dict[str, dict[str, str]] = {field: {} for field in SIDECAR_FIELDS}
        for stem, _, extension in (path.rpartition(".") for path in others):
            if extension.lower() in spellings:
                spellings[extension.lower()][stem] = extension
        return {
            field: Texts(by_key.get(self._key(path), "") for path in paths)
            for field, by_key in spellings.items()
            if by_key and not by_key.keys().isdisjoint(map(self._key, paths))
        }

    def _contents(self, paths: list[str]) -> str:
        fields = " and ".join(f".{field}" for field in self._sidecars)
        classes = counted(len(self.classes), "class", "es") if self.classes else "no classes"
        return f"{self._counts(paths)}, {classes}" + f"; fields from {fields} files" * bool(fields)

    def _counts(self, paths: list[str]) -> str:
        stills = sum(map(is_image_name, paths)) if self._has_stills else 0
        counts = {"video": len(paths) - stills, "image": stills}
        return " and ".join(counted(count, noun) for noun, count in counts.items() if count)

    def _report_doubts(self, others: list[str]) -> None:
        are_splits = len(self.classes) > 1 and SPLIT_NAMES.issuperset(map(str.lower, self.classes))
        if are_splits and any(path.count("/") > 1 for path in self._paths):
            warn(
                f"{self.name}: its classes are {self.classes}, which look like subsets. To label "
                f"by the folders inside one, pass subset={self.classes[0]!r}."
            )
        for name in (path for path in others if "/" not in path):
            if os.path.islink(link := locations.join(self._root, name)) and not os.path.exists(
                link
            ):
                warn(
                    f"{self.name}: the link {name!r} leads nowhere. If it is a class, the labels "
                    "after it are shifted. Repair or remove it."
                )

    def __len__(self) -> int:
        return len(self._paths)

    def _key(self, path: str) -> str:
        return path.rpartition(".")[0]

    def _video(self, position: int) -> str | Source:
        return locations.join(self._root, self._paths[position])

    def _sample(self, position: int) -> Sample:
        path = self._paths[position]
        key = self._key(path)
        top, nested, _ = path.partition("/")
        return Sample(
            self._video(position),
            key=key,
            label=self._labels[top] if nested else None,
            fields=self._fields(position) if self._sidecars else None,
        )

    def _stem(self, position: int) -> str:
        """The location of a sample's field files, less their extensions."""
        return locations.join(self._root, self._key(self._paths[position]))

    def _fields(self, position: int) -> SidecarFields | None:
        files = {
            field: f"{self._stem(position)}.{extension}"
            for field, extensions in self._sidecars.items()
            if (extension := extensions[position])
        }
        return SidecarFields(files) if files else None


class FrameFolderDataset(FolderDataset):
    """Its `paths` are folders, each of which holds the frames of one clip."""

    def _counts(self, paths: list[str]) -> str:
        return f"{counted(len(paths), 'frame folder')} at {DEFAULT_FPS} frames a second"

    def _key(self, path: str) -> str:
        return path

    def _video(self, position: int) -> Source:
        return ImageSequence.unlisted(locations.join(self._root, self._paths[position]))


class VideosDataset(FolderDataset):
    """Videos named one by one, as if they were alone in the folder that they have in common."""

    def __init__(self, videos: list[str], name: str, *, images: bool = False) -> None:
        self.name, self._has_stills = name, images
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
        if not images and (still := next(filter(is_image_name, paths), None)):
            raise DatasetError(f"{name}: {still} is an image, not a video. {IMAGES_ADVICE}")
        self._sidecars = self._find_sidecars(self._videos, _files_beside(self._videos))
        self.recognised = self._contents(paths)

    def _video(self, position: int) -> str:
        return self._videos[position]  # with any query, which a signed URL needs

    def _stem(self, position: int) -> str:
        return self._key(self._videos[position])


VIDEOS = Format(
    "video",
    lambda it: is_video_name(it.name) or is_image_name(it.name),
    VideosDataset,
    options=("images",),
    records_listing=True,
)


def _files_beside(videos: Iterable[str]) -> Iterator[str]:
    """The files in the folders of the local videos. A server may not allow a listing."""
    for folder in {os.path.dirname(video) for video in videos if not is_url(video)}:
        names = []
        # Unrecorded, or any new file there would outdate the saved index of a few named videos.
        with locations.recording(), suppress(SourceError):
            names = locations.files_in(folder)
        yield from (os.path.join(folder, name) for name in names)


def _top_folders(paths: list[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths if "/" in path}
