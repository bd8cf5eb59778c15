"""Checks a corpus file against start-to-end decodes by both ffmpeg and PyAV."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np

from tests.support.barcodes import (
    CLICK_TOLERANCE,
    COLOUR_TOLERANCE,
    TIME_TOLERANCE,
    Image,
    Size,
    colour_error,
    read_barcode,
)
from tests.support.make_corpus.steps import ffmpeg
from tests.support.reference import decode_all


def _decode_with_ffmpeg(path: Path, stream: int, size: Size) -> list[Image]:
    """Upright frames from the command-line tool, all at the size of the first."""
    output = ["-fps_mode", "passthrough", "-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    raw = ffmpeg("-threads", "1", "-i", path, "-map", f"0:{stream}", *output)
    return list(np.frombuffer(raw, dtype=np.uint8).reshape(-1, *size, 3))


def _click_times(path: Path) -> list[float]:
    """Times, on the file's own clock, at which the tone bursts start."""
    clicks: list[float] = []
    with av.open(str(path)) as container:
        resampler = av.AudioResampler(format="fltp")
        for decoded in container.decode(audio=0):
            for frame in resampler.resample(decoded):
                loud = np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.3)
                if loud.size:
                    time = frame.time + int(loud[0]) / frame.sample_rate
                    if not clicks or time - clicks[-1] > 0.1:
                        clicks.append(time)
    return clicks


def _observed_error(path: Path) -> str | None:
    try:
        with av.open(str(path)) as container:
            return None if container.streams.video else "no_video_stream"
    except (av.FFmpegError, OSError):
        return "unreadable"


def _close(got: Sequence[float], origin: float, want: Sequence[float], slack: float) -> bool:
    return len(got) == len(want) and np.allclose(np.subtract(got, origin), want, 0, slack)


def verify(path: Path, entry: dict[str, Any]) -> Iterator[str]:
    """Yield each way in which start-to-end decodes disagree with a manifest entry."""
    if entry["expect"] == "error":
        if (error := _observed_error(path)) != entry["error"]:
            yield f"expected {entry['error']}, got {error}"
        return
    size = entry["height"], entry["width"]
    sizes = {size, *map(tuple, entry["other_sizes"])}
    sound = entry["expect"] == "frames"
    wanted = [entry["barcodes"][position] for position in entry["intact"]]
    by_av, times = decode_all(path, entry["video_stream"], skip_damage=True)
    by_ffmpeg = _decode_with_ffmpeg(path, entry["video_stream"], size)
    if not (by_av and by_ffmpeg):
        yield "no frames decoded"
        return
    for decoder, images in (("av", by_av), ("ffmpeg", by_ffmpeg)):
        codes = [read_barcode(image) for image in images]
        if not (codes == wanted if sound else set(wanted) <= set(codes)):
            yield f"{decoder} barcodes {codes}"
        if not sound and codes == entry["barcodes"]:
            yield f"{decoder} shows no damage"
        if stray := {image.shape[:2] for image in images} - sizes:
            yield f"{decoder} sizes {stray}"
    worst = max(map(colour_error, by_ffmpeg))
    if sound and entry["check_colour"] and worst > COLOUR_TOLERANCE:
        yield f"colours are off by {worst:.1f}"
    if sound and entry["times"] and not _close(times, times[0], entry["times"], TIME_TOLERANCE):
        yield f"times {times}"
    clicks = _click_times(path) if entry["clicks"] else []
    if not _close(clicks, times[0], entry["clicks"], CLICK_TOLERANCE):
        yield f"clicks at {clicks}, first frame at {times[0]}"
