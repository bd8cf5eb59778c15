"""`meta/info.json`: a dataset's features, and the names of its files."""

from __future__ import annotations

import io
import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from string import Formatter
from typing import Any

from framefeed._support.text import decode_likely_utf8
from framefeed.datasets.episodes.depth_coding import DEPTH_UNITS, DepthCoding
from framefeed.datasets.saved.index_paths import leaves_folder
from framefeed.errors import DatasetError, FramefeedError
from framefeed.sources import as_source, locations, redact

INFO_PATH = "meta/info.json"
_VERSIONS = ("v2.0", "v2.1", "v3.0")
_NUMBER_FORMAT = re.compile(r"(0?[0-9]{1,2})?d?")


@contextmanager
def understanding(location: str) -> Iterator[None]:
    """Turns what goes wrong with the values in a file into an error that names it."""
    try:
        yield
    except FramefeedError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DatasetError(
            f"{redact(location)}: not as LeRobot writes it: {cause}. Repair it, or fetch it again."
        ) from error


def read_file(location: str) -> bytes:
    with closing(as_source(location)) as source:
        return source.read(0, source.size)


def _read_text(location: str) -> str:
    return decode_likely_utf8(read_file(location), redact(location))


def read_json(location: str) -> Any:
    return json.loads(_read_text(location))


def json_lines(location: str) -> Iterator[Any]:
    for number, line in enumerate(io.StringIO(_read_text(location), newline=None), 1):
        try:
            if line.strip():
                yield json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not one JSON value ({error.msg})") from None


class RobotInfo:
    """What the dataset in the absolute folder `root` says about itself, checked."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.location = locations.join(root, INFO_PATH)
        with understanding(self.location):
            self.stated: dict[str, Any] = read_json(self.location)
            self._parse(self.stated)

    def _parse(self, stated: dict[str, Any]) -> None:
        self.version: str = stated["codebase_version"]
        if self.version not in _VERSIONS or stated.get("storage_format") == "lance":
            layout = f"{self.version} {stated.get('storage_format') or ''}".strip()
            raise DatasetError(
                f"{redact(self.location)}: LeRobot's format {layout} is not read, only "
                f"{', '.join(_VERSIONS)} with Parquet tables. Convert the dataset with LeRobot."
            )
        self.shares_files = self.version == "v3.0"
        """Whether a file may hold several episodes."""
        self.fps: float = stated["fps"]
        self.chunk_size = int(stated.get("chunks_size") or 1000)
        if not (isinstance(self.fps, int | float) and 0 < self.fps < math.inf):
            raise ValueError(f"fps is {self.fps!r}, not a positive number")
        self.features: dict[str, dict[str, Any]] = stated["features"]
        for feature in self.features.values():
            feature["shape"] = tuple(feature["shape"])
        self.videos = self.keys_of("video")
        self.cameras = self.keys_of("video", "image")
        self.depth = {
            key: _depth_coding(self.features[key])
            for key in self.cameras
            if _is_depth(self.features[key])
        }
        names = ("chunk_index", "file_index")
        self._numbers = names if self.shares_files else ("episode_chunk", "episode_index")
        _check_template(stated["data_path"], self._numbers)
        self.inside(self._path(0, 0, None))
        for key in self.videos:
            _check_template(stated["video_path"], (*self._numbers, "video_key"))
            self.inside(self._path(0, 0, key))

    def keys_of(self, *kinds: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature["dtype"] in kinds]

    def file(self, chunk: int, number: int, camera: str | None = None) -> str:
        """The location of a table, or of a camera's video. In v2, `number` is the episode's."""
        return locations.join(self.root, self._path(chunk, number, camera))

    def _path(self, chunk: int, number: int, camera: str | None) -> str:
        template: str = self.stated["data_path" if camera is None else "video_path"]
        names = self._numbers
        return template.format_map({names[0]: chunk, names[1]: number, "video_key": camera})

    def inside(self, path: str) -> str:
        """The location of a path that the dataset names, which must not lead out of it."""
        if leaves_folder(path.replace("\\", "/")):
            raise DatasetError(
                f"{redact(self.root)}: it names the file {path!r}, which is outside its folder "
                "and is not read. Move the file into the dataset, and correct the path."
            )
        return locations.join(self.root, path)


def _check_template(template: str, names: tuple[str, ...]) -> None:
    """Python's format strings can also look into objects, and pad to gigabytes."""
    for _, name, form, conversion in Formatter().parse(template):
        is_plain = name in names and not conversion and _NUMBER_FORMAT.fullmatch(form or "")
        if name is not None and not is_plain:
            raise ValueError(f"the path {template!r:.200} may only fill in {', '.join(names)}")


def _is_depth(feature: Mapping[str, Any]) -> bool:
    info, older = feature.get("info") or {}, feature.get("video_info") or {}
    key = "video.is_depth_map"
    return bool(info.get("is_depth_map") or info.get(key) or older.get(key))


def _depth_coding(feature: Mapping[str, Any]) -> DepthCoding:
    info = (feature.get("video_info") or {}) | (feature.get("info") or {})
    if feature["dtype"] == "image":
        if (unit := info.get("depth_unit")) not in (None, *DEPTH_UNITS):
            raise ValueError(f"depth_unit is {unit!r}")
        return DepthCoding(False, stored_unit=unit)
    names = {"least": "video.depth_min", "most": "video.depth_max", "shift": "video.shift"}
    given: dict[str, Any] = {
        ours: float(info[theirs]) for ours, theirs in names.items() if info.get(theirs) is not None
    }
    coding = DepthCoding(True, **given, is_logarithmic=bool(info.get("video.use_log", True)))
    if not coding.least < coding.most or (coding.is_logarithmic and coding.least <= -coding.shift):
        raise ValueError(f"no depths lie from {coding.least} to {coding.most}")
    return coding
