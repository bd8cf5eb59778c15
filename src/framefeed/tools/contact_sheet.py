"""Lays frames out as one picture."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from PIL.Image import Image

_GAP = 4
_LINE = 18
_PAPER, _INK = (24, 24, 28), (235, 235, 235)


class Strip(NamedTuple):
    """One row of a sheet."""

    title: str
    frames: Sequence[NDArray[np.uint8]]  # RGB, (H, W, 3)
    captions: Sequence[str]  # one for each frame


def draw_sheet(strips: Sequence[Strip], cell: tuple[int, int]) -> Image:
    """A row for each strip, its frames shrunk to fit `cell`, a (height, width)."""
    from PIL import Image, ImageDraw, ImageFont

    step_y, step_x = cell[0] + 2 * _LINE + _GAP, cell[1] + _GAP
    columns = max(len(strip.frames) for strip in strips)
    sheet = Image.new("RGB", (columns * step_x + _GAP, len(strips) * step_y + _GAP), _PAPER)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(13)
    for row, strip in enumerate(strips):
        top = _GAP + row * step_y
        draw.text((_GAP, top), strip.title, _INK, font)
        for column, (frame, caption) in enumerate(zip(strip.frames, strip.captions, strict=True)):
            left = _GAP + column * step_x
            picture = Image.fromarray(frame)
            picture.thumbnail(cell[::-1])
            sheet.paste(picture, (left, top + _LINE))
            draw.text((left, top + _LINE + cell[0]), caption, _INK, font)
    return sheet
