"""Makes the benchmark's videos from a folder of footage, or from synthetic scenes."""

from __future__ import annotations

import hashlib
import itertools
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

CACHE = Path(__file__).parent.parent / "bench-videos"
FPS = 30

_EXTENSIONS = {".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi"}
# Below these, a file is likely a test pattern or a stub rather than footage.
_MIN_SIDE, _MIN_SECONDS, _MIN_BITS_PER_SECOND = 240, 2.5, 100_000
_MAX_CANDIDATES = 200


class Recipe(NamedTuple):
    """How to encode an input. Whatever `options` leaves out is the encoder's default."""

    height: int
    width: int
    seconds: int
    encoder: str = "libx264"
    extension: str = "mp4"
    options: tuple[tuple[str, str], ...] = ()

    @property
    def frames(self) -> int:
        return self.seconds * FPS


H264_256P = Recipe(256, 456, 10)
H264_360P = Recipe(360, 640, 40)
H264_720P = Recipe(720, 1280, 10)


@dataclass(frozen=True)
class _Film:
    path: Path
    side: int
    size: int

    @property
    def name(self) -> str:
        return f"{self.path.stem}-{self.size}"

    def pictures(self) -> Iterator[av.VideoFrame]:
        while True:
            with av.open(self.path, metadata_errors="ignore") as container:
                yield from container.decode(container.streams.best("video"))


@dataclass(frozen=True)
class _Scene:
    """A camera that pans over a texture, while patches of it move on their own."""

    seed: int

    @property
    def name(self) -> str:
        return f"synthetic-{self.seed}"

    def pictures(self) -> Iterator[av.VideoFrame]:
        rng = np.random.default_rng(self.seed)
        layers = [_noise(rng, cell) * weight for cell, weight in ((96, 0.6), (24, 0.25), (6, 0.15))]
        texture = np.sum(layers, axis=0).astype(np.uint8)
        speeds, phases = rng.uniform(0.005, 0.03, (7, 2)), rng.uniform(0, 6, (7, 2))
        for tick in itertools.count():
            camera, *patches = (1 + np.sin(speeds * tick + phases)) / 2
            top, left = (camera * (360, 640)).astype(int)
            picture = texture[top : top + 720, left : left + 1280].copy()
            for number, place in enumerate(patches):
                top, left = (place * (560, 1120)).astype(int)
                picture[top : top + 160, left : left + 160] = texture[160 * number :][:160, :160]
            yield av.VideoFrame.from_ndarray(picture, format="rgb24")


def _noise(rng: np.random.Generator, cell: int) -> np.ndarray:
    coarse = rng.integers(0, 256, (1080 // cell, 1920 // cell, 3), dtype=np.uint8)
    frame = av.VideoFrame.from_ndarray(coarse, format="rgb24")
    return frame.to_ndarray(width=1920, height=1080, interpolation="BICUBIC")


class Inputs:
    """Encodes videos on first use and keeps them in `CACHE`."""

    def __init__(self, folder: Path | None) -> None:
        self._films = [] if folder is None else _find_films(folder)
        self.kind = "synthetic footage" if folder is None else "real footage"

    def videos(self, recipe: Recipe, count: int) -> list[Path]:
        """`count` videos, each of other footage as far as it goes; short footage is looped.

        Footage that needs the least enlarging comes first, and then the largest files.
        """
        films = sorted(self._films, key=lambda film: (-min(film.side, recipe.height), -film.size))
        footage = films or [_Scene(seed) for seed in range(count)]
        return [_cached(each, recipe) for each in itertools.islice(itertools.cycle(footage), count)]

    def folder(self, videos: list[Path], copies: int) -> Path:
        """A dataset with a class for each video, which holds `copies` hard links to it."""
        root = CACHE / f"folder-{_digest([video.name for video in videos], copies)}"
        for (label, video), copy in itertools.product(enumerate(videos), range(copies)):
            link = root / f"class{label:02}" / f"{copy:04}{video.suffix}"
            link.parent.mkdir(parents=True, exist_ok=True)
            if not link.exists():
                link.hardlink_to(video)
        return root


def _find_films(folder: Path) -> list[_Film]:
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in _EXTENSIONS)
    films = list(itertools.islice(filter(None, map(_as_film, paths)), _MAX_CANDIDATES))
    if not films:
        raise SystemExit(
            f"{folder} holds no video of at least {_MIN_SIDE}p, {_MIN_SECONDS} s and "
            f"{_MIN_BITS_PER_SECOND // 1000} kbit/s. Give another folder, or none for synthetic "
            "footage."
        )
    return films


def _as_film(path: Path) -> _Film | None:
    try:
        with av.open(path, metadata_errors="ignore") as container:
            first = next(container.decode(container.streams.best("video") or []), None)
            seconds = (container.duration or 0) / av.time_base
    except (av.FFmpegError, IndexError):
        return None
    if not isinstance(first, av.VideoFrame) or seconds < _MIN_SECONDS:
        return None
    film = _Film(path, min(first.height, first.width), path.stat().st_size)
    usable = film.side >= _MIN_SIDE and 8 * film.size >= _MIN_BITS_PER_SECOND * seconds
    return film if usable else None


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:8]


def _cached(footage: _Film | _Scene, recipe: Recipe) -> Path:
    path = CACHE / f"{footage.name}-{recipe.height}p-{_digest(*recipe)}.{recipe.extension}"
    if not path.exists():
        print(f"encoding {path.name}", file=sys.stderr)
        CACHE.mkdir(exist_ok=True)
        partial = path.with_stem(f".{os.getpid()}")
        try:
            _encode(footage.pictures(), recipe, partial)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    return path


def _encode(pictures: Iterator[av.VideoFrame], recipe: Recipe, path: Path) -> None:
    os.environ.setdefault("SVT_LOG", "1")  # errors only
    with av.open(path, "w") as container:
        stream = container.add_stream(recipe.encoder, rate=FPS, options=dict(recipe.options))
        stream.height, stream.width, stream.pix_fmt = recipe.height, recipe.width, "yuv420p"
        stream.thread_type = "FRAME"  # PyAV's default makes x264 cut each picture into slices
        for number, picture in enumerate(itertools.islice(pictures, recipe.frames)):
            frame = picture.reformat(
                recipe.width,
                recipe.height,
                "yuv420p",
                interpolation="BICUBIC",
                dst_color_range="MPEG",
            )
            frame.pts, frame.time_base = number, Fraction(1, FPS)
            frame.pict_type = av.video.frame.PictureType.NONE  # or the source's are copied
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
