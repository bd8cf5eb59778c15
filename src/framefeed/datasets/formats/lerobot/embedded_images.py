"""A camera whose pictures are image files in the rows of a table."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from framefeed.datasets.formats.lerobot.frame_tables import FrameTables, StatedRows
from framefeed.datasets.formats.lerobot.info import read_file
from framefeed.datasets.formats.lerobot.unpacked import NAMED
from framefeed.errors import DamagedFrameError
from framefeed.sources import BufferSource, Source, redact
from framefeed.video.images.image_sequence import ImageSequence


class EmbeddedImages(ImageSequence):
    """One episode of such a camera, as a video. Making it reads nothing."""

    def __init__(self, tables: FrameTables, rows: StatedRows, camera: str) -> None:
        root = tables.info.root
        self._start(f"{redact(root)}: {camera} of episode {rows.episode}", tables.info.fps)
        self.identity = f"{root}\0{camera}\0{rows.episode}"
        self._tables, self._rows, self._camera = tables, rows, camera
        self._wanted = tables.wanted(camera, are_images=True)

    def __len__(self) -> int:
        return self._rows.length

    def __eq__(self, other: object) -> bool:
        """Each row makes its own, and a pack must not read the episode again for each."""
        return isinstance(other, EmbeddedImages) and other.identity == self.identity

    def __hash__(self) -> int:
        return hash(self.identity)

    def image(self, frame: int) -> Source:
        name = f"{self.name}, image {frame}"
        (cell,) = self._tables.read(self._rows, self._wanted, frame, frame + 1)[self._camera]
        data = cell[1:]
        if cell.startswith(NAMED):
            data = read_file(self._tables.info.inside(data.decode()))
        if self._camera in self._tables.info.depth:
            data = _without_float_tiff(data, name)
        return BufferSource(data, name)

    @property
    def version(self) -> Any:
        return ",".join(run.table.version for run in self._tables.find(self._rows, self._wanted))


def _without_float_tiff(data: bytes, name: str) -> bytes:
    """FFmpeg cannot decode a TIFF of floats, so each float's four bytes become a pixel of a PNG."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=["TIFF", "PNG"]) as image:
            if len(image.getbands()) > 1:
                raise ValueError(f"its pixels are {image.mode}")
            if image.mode != "F":
                return data
            pixels = Image.frombytes("RGBA", image.size, np.asarray(image, "<f4").tobytes())
        pixels.save(file := io.BytesIO(), "PNG", compress_level=0)
        return file.getvalue()
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DamagedFrameError(f"{name}: not a depth map: {error}. Fetch it again.") from error
