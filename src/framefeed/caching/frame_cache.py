"""`Cache`: where the copies lie, and how large they are."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from framefeed._support.arguments import whole_or_none
from framefeed.errors import OptionError, OptionTypeError
from framefeed.sources import is_url, redact


@dataclass(frozen=True, init=False)
class Cache:
    """A folder of fast copies, each made the first time that a part of a video is needed.

        cache = Cache("/scratch/clips", short_side=256, max_bytes=200 * 10**9)
        loader = Loader(dataset, RandomClip(16), transform=[RandomResizedCrop(224)], cache=cache)

    Shapes, frame indices, times, crops, metadata, sound and annotations are the source's. Only
    pixel values differ: a copy has a PSNR of at least 38 dB, in YUV 4:2:0 at the copy's size.
    Batches never depend on what the folder holds, and any number of workers, ranks and runs may
    share it. A kill, a full disk or a damaged file costs only time.

    Args:
        folder: A local folder, which is made if need be. Other files in it are left alone.
        short_side: Larger pictures are reduced until their shorter side has this many pixels.
        max_bytes: The most that the copies take up. Those read longest ago are deleted first.
        decrypt: Allow an encrypted dataset to be written in the clear.
    """

    folder: Path
    short_side: int | None
    max_bytes: int | None
    decrypt: bool

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        short_side: int | None = None,
        max_bytes: int | None = None,
        decrypt: bool = False,
    ) -> None:
        if isinstance(max_bytes, float) and max_bytes.is_integer():  # such as 200e9
            max_bytes = int(max_bytes)
        vars(self).update(
            folder=_checked_folder(folder),
            short_side=whole_or_none("short_side", short_side),
            max_bytes=whole_or_none("max_bytes", max_bytes),
            decrypt=bool(decrypt),
        )

    def encryption_error(self, name: str) -> OptionError:
        """The error for encrypted data that has this name."""
        return OptionError(
            f"{name}: this is encrypted, and a cache is not. To write it in the clear to "
            f"{self.folder}, pass decrypt=True to Cache."
        )


def _checked_folder(folder: object) -> Path:
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder):
        raise OptionTypeError(f"Cache takes the path of a folder, not {folder!r:.200}.")
    if is_url(text := os.fsdecode(folder)):
        raise OptionError(f"{redact(text)}: a cache cannot lie at a URL. Give a local folder.")
    path = Path(os.path.expanduser(text)).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if not nearest.is_dir():
        raise OptionError(f"{nearest}: this is a file. Give Cache a folder, which may be new.")
    return path
