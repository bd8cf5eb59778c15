"""Lays captioned pictures out as a contact sheet. It loads Pillow, so import it lazily."""

from __future__ import annotations

import io
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

_GAP, _LINE = 4, 18
_MIN_CELL_WIDTH, _MIN_STRIP_WIDTH = 64, 150  # room for a caption, and for a title
_PAPER, _INK, _FADED = (24, 24, 28), (240, 240, 240), (175, 175, 180)
_ALARM, _QUOTE = (110, 24, 28), (240, 220, 150)
_CAPTION_LINES = 3
_PUNCTUATION = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014", "''\"\"--")


class Cell(NamedTuple):
    picture: Image.Image
    caption: str
    frame_index: int


class Strip(NamedTuple):
    """Cells that belong together, under one title and any caption of their sample."""

    title: str
    cells: Sequence[Cell]
    caption: str = ""


def fitted(height: int, width: int, side: int) -> tuple[int, int]:
    """The (height, width) of these proportions whose longer side is `side`."""
    scale = side / max(height, width)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def spread(length: int, count: int) -> list[int]:
    """At most `count` distinct positions below `length`, evenly from the first to the last."""
    count = min(count, length)
    return [round(step * (length - 1) / max(count - 1, 1)) for step in range(count)]


def notice(text: str, size: tuple[int, int]) -> Image.Image:
    """What stands where a picture is missing, so that it cannot be taken for one."""
    picture = Image.new("RGB", size[::-1], _ALARM)
    ImageDraw.Draw(picture).text((size[1] / 2, size[0] / 2), text, _INK, font(), anchor="mm")
    return picture


@cache
def font(size: int = 13) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def legible(text: str) -> str:
    """One line that the built-in font can draw: beyond ASCII it has only empty boxes."""
    line = unicodedata.normalize("NFKD", " ".join(text.split()).translate(_PUNCTUATION))
    plain = re.sub(r"(?<=[A-Za-z])[\u0300-\u036f]+", "", line)  # accents
    return unicodedata.normalize("NFC", plain).encode("ascii", "backslashreplace").decode()


def draw_sheet(strips: Sequence[Strip], columns: int) -> Image.Image:
    """Strips wrap after `columns` cells, and short ones stand side by side."""
    rows: list[list[Image.Image]] = []
    free = 0
    for strip in strips:
        if len(strip.cells) > free:
            rows.append([])
            free = columns
        rows[-1].append(_draw_strip(strip, columns))
        free -= len(strip.cells)
    widths = [sum(block.width for block in row) for row in rows]
    heights = [max(block.height for block in row) for row in rows]
    sheet = Image.new("RGB", (max(widths) + _GAP, sum(heights) + _GAP), _PAPER)
    top = _GAP
    for row, height in zip(rows, heights, strict=True):
        left = _GAP
        for block in row:
            sheet.paste(block, (left, top))
            left += block.width
        top += height
    return sheet


def as_png(sheet: Image.Image) -> bytes:
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()


def _draw_strip(strip: Strip, columns: int) -> Image.Image:
    width = max(_MIN_CELL_WIDTH, *(cell.picture.width for cell in strip.cells))
    step_x, step_y = width + _GAP, max(cell.picture.height for cell in strip.cells) + _LINE + _GAP
    across, down = min(len(strip.cells), columns), -(-len(strip.cells) // columns)
    full_width = max(across * step_x, _MIN_STRIP_WIDTH)
    lines = _wrapped(strip.caption, full_width - _GAP)
    heading = _LINE * (1 + len(lines))
    block = Image.new("RGB", (full_width, heading + down * step_y), _PAPER)
    draw = ImageDraw.Draw(block)
    draw.text((0, 0), _shortened(strip.title, block.width - _GAP), _INK, font())
    for number, line in enumerate(lines, 1):
        draw.text((0, number * _LINE), line, _QUOTE, font())
    for number, cell in enumerate(strip.cells):
        left, top = number % columns * step_x, heading + number // columns * step_y
        block.paste(cell.picture, (left, top))
        caption = _shortened(cell.caption, width, keep_end=False)
        draw.text((left, top + cell.picture.height + 1), caption, _FADED, font())
    return block


def _wrapped(text: str, width: int) -> list[str]:
    """A few lines that fit, broken at spaces. The last is shortened if the text goes on."""
    rest, lines = legible(text[: _CAPTION_LINES * width]), list[str]()
    while rest and len(lines) < _CAPTION_LINES - 1:
        lengths = range(1, min(len(rest), width) + 1)
        fits = bisect_right(lengths, float(width), key=lambda n: font().getlength(rest[:n]))
        space = rest.rfind(" ", 0, fits + 1)
        end = space if fits < len(rest) and space > 0 else fits
        lines.append(rest[:end])
        rest = rest[end:].lstrip()
    return [*lines, _shortened(rest, width, keep_end=False)] if rest else lines


def _shortened(text: str, width: int, *, keep_end: bool = True) -> str:
    """The text, less as much of its start (or its end) as makes it fit."""
    text = legible(text)
    if font().getlength(text) <= width:
        return text
    for length in range(min(len(text), width // 3), 0, -1):
        short = f"...{text[-length:]}" if keep_end else f"{text[:length]}..."
        if font().getlength(short) <= width:
            return short
    return ""
