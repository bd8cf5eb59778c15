"""A video as a strip of a contact sheet. It loads Pillow, so import it lazily."""

from __future__ import annotations

from collections.abc import Callable

from PIL import Image

from framefeed.errors import DamagedFrameError
from framefeed.preview.sheets import Cell, Strip, as_png, draw_sheet, fitted, notice, spread
from framefeed.video.decoder import VideoDecoder


def video_png(video: VideoDecoder) -> bytes:
    """What a notebook shows."""
    return as_png(draw_sheet([video_strip(video, frames=12, side=160)], columns=6))


def video_strip(
    video: VideoDecoder,
    *,
    frames: int,
    side: int,
    progress: Callable[[str, float, float], None] = lambda stage, done, total: None,
) -> Strip:
    """Evenly spread frames, whose longer side is `side`. Damaged ones are marked as such."""
    about = video.metadata
    size = fitted(about.height, about.width, side)
    cells = []
    for index in spread(len(video), frames):
        try:
            picture = Image.fromarray(video.get_frames_at([index], size=size)[0])
        except DamagedFrameError:
            picture = notice("damaged", size)
        cells.append(Cell(picture, frame_caption(index, video.timestamps[index]), index))
        progress("Reading frames", len(cells), min(frames, len(video)))
    facts = f"{about.num_frames:,} frames, {about.width}x{about.height}, {about.codec}"
    return Strip(f"{video.name}: {facts}, {about.duration_seconds:.2f} s", cells)


def frame_caption(index: int, seconds: float) -> str:
    return f"#{index}, {seconds:.2f} s"
