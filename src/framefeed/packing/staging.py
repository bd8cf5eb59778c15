"""The work on one video, which runs in a worker process or on another machine.

Its result waits in the pack's work folder until its shard is written, and so outlives a kill.
"""

from __future__ import annotations

import hashlib
import json
import os
import tempfile
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from framefeed._support.atomic import partial_path, publish
from framefeed.annotations import Placement
from framefeed.annotations.fitting import drawn_on, own_region
from framefeed.datasets import Sample
from framefeed.datasets.formats.folder import VIDEO_EXTENSIONS
from framefeed.errors import DatasetError, LimitError, VideoError
from framefeed.packing.files import pieces, write_whole
from framefeed.packing.plan import PlannedSample, SourceVideo
from framefeed.packing.transcode.profiles import Profile
from framefeed.packing.transcode.transcoder import transcode
from framefeed.pixels import Geometry
from framefeed.sources import FileSource, Source
from framefeed.video.display import Display, square_size
from framefeed.video.indexed_video import IndexedVideo

_EXTENSIONS = {
    **{"matroska": "mkv", "mpegts": "ts", "mpeg": "mpg", "mpegvideo": "m2v", "asf": "wmv"},
    **{"ogg": "ogv", "yuv4mpegpipe": "y4m", "live_flv": "flv", "jpeg_pipe": "jpg"},
    "image_sequence": "mov",
}


class PackSettings(NamedTuple):
    """All that decides a stored video's bytes."""

    transcode: bool
    short_side: int | None
    crf: float | None
    profile: Profile = "compact"
    tone_map: bool = False
    square_pixels: bool = False

    def recorded(self) -> dict[str, Any]:
        """What a manifest says. Defaults are left out, so that earlier packs still match."""
        defaults = self._field_defaults.items()
        return dict(each for each in self._asdict().items() if each not in defaults)


@dataclass
class StagedVideo:
    """What became of a video."""

    problem: str | None = None
    """Why it cannot be packed."""
    has_file: bool = False
    """If not, its bytes are to be read from the source."""
    extension: str = "mp4"
    bytes: int = 0
    num_frames: int = 0
    source: Geometry = field(default=Geometry(0, 0))
    """The source's picture without any option, and its size with square pixels."""
    square_size: tuple[int, int] = (0, 0)
    size: tuple[int, int] = (0, 0)
    psnr: float | None = None
    losses: list[str] = field(default_factory=list)

    def placement_for(self, sample: Sample) -> Placement | None:
        """How the sample's shapes must move to lie on the stored picture, if they must."""
        drawn = drawn_on(sample, self.source, self.square_size)
        if drawn == self.source and drawn[:2] == self.size:
            return None
        return Placement.of(drawn[:2], self.size, crop=own_region(drawn, self.source))


class StagingTask(NamedTuple):
    """One video for a worker, and where its result is to wait."""

    source: Source
    path: Path
    settings: PackSettings


class StagingArea(dict[SourceVideo, StagedVideo]):
    """The videos that are ready for a shard. Their files lie in the folder `work`."""

    def __init__(self, work: Path, settings: PackSettings) -> None:
        self._work, self.settings = work, settings

    def path_of(self, video: SourceVideo) -> Path:
        """Another path for each version of a video and each setting, so that none is mistaken."""
        digest = hashlib.sha256(ascii((video, self.settings)).encode()).hexdigest()
        return self._work / f"{digest[:32]}.video"

    def add(self, video: SourceVideo, staged: StagedVideo, data: bytes | None) -> None:
        """Take a result of `stage`, and store the bytes if it had to send them back."""
        self[video] = staged
        if data is not None:
            write_whole(self.path_of(video), data, self._work)
            _record(self.path_of(video), staged)

    def discard(self, video: SourceVideo) -> None:
        """Remove a video once its shard is written."""
        del self[video]
        self.path_of(video).with_suffix(".json").unlink(missing_ok=True)
        self.path_of(video).unlink(missing_ok=True)

    def problem_of(self, entry: PlannedSample) -> str | None:
        """Why a sample must be left out, if it must."""
        problems = (self[video].problem for video in entry.videos.values())
        return entry.problem or next(filter(None, problems), None)


def stage(task: StagingTask) -> tuple[StagedVideo, bytes | None]:
    """Check, fetch or transcode a video, unless that is done already.

    A machine that does not see the work folder returns the file's bytes instead.

    Raises:
        OSError: The source has become unreachable, or the result cannot be written.
    """
    source, path, settings = task
    with closing(source):
        if path.parent.is_dir():
            return _recorded(path) or _stage(source, path, settings), None
        with tempfile.TemporaryDirectory(prefix="framefeed-") as folder:
            path = Path(folder, path.name)
            staged = _stage(source, path, settings)
            return staged, path.read_bytes() if staged.has_file else None


def _recorded(path: Path) -> StagedVideo | None:
    """What an earlier run has staged at this path, if it is whole."""
    try:
        saved = json.loads(path.with_suffix(".json").read_bytes())
        sizes = {name: tuple(saved[name]) for name in ("square_size", "size")}
        height, width, rotation, mirrored, margins, _ = saved["source"]
        source = Geometry(height, width, rotation, mirrored, tuple(margins))
        staged = StagedVideo(**saved | sizes | {"source": source})
        return staged if path.stat().st_size == staged.bytes else None
    except (OSError, ValueError, TypeError, KeyError):
        return None


def _record(path: Path, staged: StagedVideo) -> None:
    write_whole(path.with_suffix(".json"), json.dumps(asdict(staged)).encode(), path.parent)


def _stage(source: Source, path: Path, settings: PackSettings) -> StagedVideo:
    with ExitStack() as stack:
        result = None
        try:
            if source.is_remote:  # one long request instead of many short ones
                result = stack.enter_context(partial_path(path.parent))
                source = _download(source, result)
            display = Display(settings.tone_map, settings.square_pixels)
            with IndexedVideo(source, backend="CPU", threads=1, display=display) as video:
                staged = _describe(video)
                if settings.transcode:
                    result = stack.enter_context(partial_path(path.parent))
                    staged.size, staged.psnr, losses = transcode(
                        video,
                        os.fspath(result),
                        settings.short_side,
                        settings.crf,
                        settings.profile,
                    )
                    staged.extension = "mp4"
                    staged.losses += losses
        except (VideoError, LimitError, DatasetError) as error:
            return StagedVideo(problem=str(error))
        if result is not None:
            staged.has_file, staged.bytes = True, result.stat().st_size
            publish(result, path)
            _record(path, staged)
        return staged


def _download(source: Source, path: Path) -> Source:
    with path.open("wb") as file:
        file.writelines(pieces(source))
    local = FileSource(os.fspath(path))
    local.name = source.name
    return local


def _describe(video: IndexedVideo) -> StagedVideo:
    about, info = video.metadata, video.index.info
    extension = video.name.rpartition(".")[2].lower()
    if extension not in VIDEO_EXTENSIONS:
        extension = _EXTENSIONS.get(about.container, about.container.removesuffix("_pipe"))
    return StagedVideo(
        extension=extension,
        bytes=video.source.size,
        num_frames=about.num_frames,
        source=info.geometry,
        square_size=square_size(info),
        size=info.geometry[:2],
        losses=["a file that ends early is packed as far as it goes"] * about.truncated,
    )
