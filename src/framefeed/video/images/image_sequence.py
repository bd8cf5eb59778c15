"""`ImageSequence`: still images as the source of one video."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
from bisect import bisect_right
from collections.abc import Hashable, Iterable, Sequence
from contextlib import closing
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeAlias

from framefeed._support.arguments import number
from framefeed.errors import OptionError, OptionTypeError, SourceError, SourceNotFoundError
from framefeed.limits import FRAME_COUNT
from framefeed.sources import Source, as_source, is_url, locations, redact
from framefeed.sources.remote.listing import is_meant_as_pattern
from framefeed.sources.source import read_fully
from framefeed.video.images.image_movie import movie_header
from framefeed.video.images.still import first_still

ImageLike: TypeAlias = "str | os.PathLike[str] | bytes | Source"

DEFAULT_FPS = 30
IMAGE_EXTENSIONS = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "png", "bmp", "tif", "tiff", "webp"}
    | {"ppm", "pgm", "pbm", "pnm", "pam", "jp2", "j2k"}
)
_DIGITS = re.compile(r"([0-9]+)")
# A name that is a float as programs print it, which `1.10` (a scene and a frame) is not.
_SECONDS = re.compile(r"(^|/)[0-9]+(\.0|\.[0-9]*[1-9])?\.[A-Za-z]\w*$")


def is_image_name(name: str) -> bool:
    return name.rpartition(".")[2].lower() in IMAGE_EXTENSIONS and "." in name


def _by_number(name: str) -> tuple[list[Any], str]:
    parts: list[Any] = _DIGITS.split(name.rpartition(".")[0].lower())
    parts[1::2] = map(int, parts[1::2])
    return parts, name


class _Movie(NamedTuple):
    """The sequence as one file, with the images as they were when it was first asked for."""

    header: bytes
    bounds: list[int]  # where each image starts, and the last ends
    fingerprints: list[str | None]


class ImageSequence(Source):
    """Still images as one video, which can be passed wherever a video's path can.

    Frame `i` has the pixels that image `i` gives alone, turned upright by its own EXIF data.
    Formats may be mixed. An image of another size than the first is stretched to that size, and a
    missing or broken one raises `DamagedFrameError` only when its frame is read. The images are
    chosen now, but each is read only when its frame is wanted, and is never cached.

    Args:
        folder_or_images: A folder or a pattern such as `"take/*.png"`, local or remote, whose
            images are sorted by number (`2.jpg` before `10.jpg`). Or the paths, URLs or bytes of
            image files, in the order in which they are to be shown.
        fps: Frames per second.

    Raises:
        SourceNotFoundError: The folder is missing, or holds no image.

    Example:
        >>> with VideoDecoder(ImageSequence("frames", fps=25)) as video:
        ...     clip = video.get_frames_at([0, 1, 2], size=224)
    """

    folder: str | None = None
    """The absolute path or the URL of the folder, if the sequence is all the images in one."""

    def __init__(
        self,
        folder_or_images: str | os.PathLike[str] | Iterable[ImageLike],
        fps: float = DEFAULT_FPS,
    ) -> None:
        given = folder_or_images
        if isinstance(given, str | os.PathLike):
            path = locations.as_text(given, "The folder")
            is_folder = not is_meant_as_pattern(path) if is_url(path) else os.path.isdir(path)
            self._start(_name_of_folder(path) if is_folder else redact(path), fps)
            if is_folder:
                self.folder = locations.absolute(path)
            else:
                found = map(locations.absolute, locations.expand(path))
                self._images = self._sorted(found)
        elif isinstance(given, Iterable) and not isinstance(given, bytes | bytearray):
            self._images = list(map(_checked, given))
            if not self._images:
                raise OptionError("The list of images is empty. Name at least one.")
            first = as_source(self._images[0]).name
            self._start(f"{first} and {len(self) - 1:,} more" if len(self) > 1 else first, fps)
            self.encrypted = any(isinstance(it, Source) and it.encrypted for it in self._images)
        else:
            raise OptionTypeError(
                f"ImageSequence takes a folder or a list of images, not {type(given).__name__}."
            )
        FRAME_COUNT.check(len(self), self.name, "the sequence")
        self.identity = self._identity()

    @classmethod
    def unlisted(cls, folder: str, fps: float = DEFAULT_FPS) -> Self:
        """The images of an absolute folder, which is listed only when they are first needed."""
        sequence = cls.__new__(cls)
        sequence._start(_name_of_folder(folder), fps)
        sequence.folder = folder
        sequence.identity = f"{folder}\0images\0{sequence.rate}"
        return sequence

    def _start(self, name: str, fps: float) -> None:
        self.name = name
        self.fps = number("fps", fps, 0.001, 100_000, name=name)
        self.rate = Fraction(self.fps).limit_denominator(10_000)
        self._movie: _Movie | None = None

    @cached_property
    def _images(self) -> Sequence[str | bytes | Source]:
        """Names within `folder`, if there is one."""
        assert self.folder is not None
        return self._sorted(locations.files_in(self.folder))

    def _sorted(self, paths: Iterable[str]) -> list[str]:
        if images := sorted(filter(is_image_name, paths), key=_by_number):
            if all(map(_SECONDS.search, images)) and len(set(map(os.path.dirname, images))) == 1:
                images.sort(key=lambda image: float(os.path.basename(image).rpartition(".")[0]))
            return images
        raise SourceNotFoundError(
            f"{self.name}: no image such as a .jpg or .png lies directly there. Check the path. "
            "open_dataset() reads a folder that has a subfolder for each clip."
        )

    def _identity(self) -> Hashable:
        names = [each for each in self._images if isinstance(each, str)]
        if len(names) < len(self):
            return object()
        return f"{self.folder or names[0]}\0images\0{self.rate}\0{_digest(names)}"

    def __len__(self) -> int:
        return len(self._images)

    def image(self, frame: int) -> Source:
        """The file of one frame, for the caller to close."""
        given = self._images[frame]
        return as_source(given if self.folder is None else locations.join(self.folder, str(given)))

    @property
    def version(self) -> None:
        """None, because only a look at every image could tell."""

    @property
    def fingerprint(self) -> str | None:
        each = self._as_movie().fingerprints
        return None if None in each else f"{self.rate}:{_digest(map(str, each))}"

    @property
    def size(self) -> int:
        return self._as_movie().bounds[-1]

    def read(self, offset: int, length: int) -> bytes:
        """The bytes of the sequence as one file, which is how packs and exports store it."""
        return read_fully(self._read_part, offset, min(length, self.size - offset))

    def _read_part(self, offset: int, length: int) -> bytes:
        header, bounds, fingerprints = self._as_movie()
        if offset < len(header):
            return header[offset : offset + length]
        frame = bisect_right(bounds, offset) - 1
        with closing(self.image(frame)) as image:
            if image.fingerprint != fingerprints[frame]:
                raise SourceError(f"{image.name}: it changed while it was copied. Try again.")
            return image.read(offset - bounds[frame], min(length, bounds[frame + 1] - offset))

    def _as_movie(self) -> _Movie:
        if self._movie is None:
            sizes, fingerprints = [], []
            for frame in range(len(self)):
                with closing(self.image(frame)) as image:
                    sizes.append(image.size)
                    fingerprints.append(image.fingerprint)
            picture, _, codec, _ = first_still(self.name, self.image, len(self))
            header = movie_header(sizes, self.rate, codec, picture.height, picture.width)
            bounds = list(itertools.accumulate(sizes, initial=len(header)))
            self._movie = _Movie(header, bounds, fingerprints)
        return self._movie

    def close(self) -> None:
        self._movie = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_movie": None}  # a copy looks at the images anew


def _name_of_folder(folder: str) -> str:
    return f"{redact(folder).rstrip('/')}/*"


def _checked(image: Any) -> str | bytes | Source:
    if isinstance(image, str | os.PathLike):
        return locations.absolute(locations.as_text(image, "An image"))
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, Source):
        return image
    raise OptionTypeError(
        "Each image of an ImageSequence must be the path, URL or bytes of a file such as a JPEG, "
        f"not {type(image).__name__}. Save it as one."
    )


def _digest(texts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode("utf-8", "surrogatepass")).hexdigest()[:32]
