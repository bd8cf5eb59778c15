"""Steps that create a video with the ffmpeg program, or alter one."""

import shlex
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import av
import numpy as np

from tests.support.barcodes import SIZE, Size, render

Step = Callable[[Path], None]  # creates the file at a path, or alters it in place

FRAMES = 60
FRAME_MS = 40
CLICKS_MS = (800, 1400, 2000)


def ffmpeg(*args: str | Path, stdin: bytes = b"", cwd: Path | None = None) -> bytes:
    """Run ffmpeg and return its standard output."""
    command = ["ffmpeg", "-v", "error", "-y", *map(str, args)]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=cwd, check=False)
    if done.returncode:
        raise RuntimeError(f"{shlex.join(command)}\n{done.stderr.decode(errors='replace')}")
    return done.stdout


def x264(params: str = "", *, gop: int = 15, bframes: int = 3) -> str:
    """H.264 options with a fixed frame pattern."""
    fixed = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes={bframes}:b-adapt=0"
    return f"-c:v libx264 -preset veryfast -crf 20 -x264-params {fixed}:{params}".rstrip(":")


def x265(params: str = "open-gop=0", *, gop: int = 15) -> str:
    """HEVC options with a fixed frame pattern."""
    fixed = f"keyint={gop}:min-keyint={gop}:scenecut=0:bframes=3:b-adapt=0"
    quiet = "log-level=error:pools=none:frame-threads=1:info=0"
    return f"-c:v libx265 -preset superfast -crf 20 -x265-params {fixed}:{quiet}:{params}"


def encode(
    options: str,
    *,
    numbers: Sequence[int] = range(FRAMES),
    size: Size = SIZE,
    rate: str = "25",
    times_ms: Sequence[int] | None = None,
    filters: str = "format=yuv420p",
    turns: int = 0,
    audio_ms: tuple[int, int] | None = None,
    two_pass: bool = False,
) -> Step:
    """Encode barcode pictures with the given ffmpeg output options.

    `turns` stores them turned anticlockwise by quarter turns. `audio_ms` adds a click
    track (second input) that starts and ends at those times on the video's clock.
    """

    def step(path: Path) -> None:
        pictures = np.stack([np.rot90(render(number, size), turns) for number in numbers])
        height, width = pictures.shape[1:3]
        args = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -framerate {rate} -i -".split()
        if audio_ms:
            args += _click_input(*audio_ms)
        graph = filters
        if times_ms:
            table = "+".join(f"eq(N,{index})*{ms}" for index, ms in enumerate(times_ms))
            graph = f"settb=1/1000,setpts='{table}',{filters}"
            args += ["-enc_time_base:v", "1:1000"]
        args += ["-vf", graph, "-fps_mode", "passthrough", "-threads", "1"]
        args += ["-fflags", "+bitexact", *shlex.split(options)]
        raw = pictures.tobytes()
        with tempfile.TemporaryDirectory() as scratch:
            if two_pass:
                ffmpeg(*args, "-pass", "1", "-f", "null", "-", stdin=raw, cwd=Path(scratch))
                args += ["-pass", "2"]
            ffmpeg(*args, path, stdin=raw, cwd=Path(scratch))

    return step


def _click_input(start_ms: int, end_ms: int) -> list[str]:
    """An ffmpeg input: silence with a 5 ms tone burst at each of CLICKS_MS."""
    offsets = [(ms - start_ms) / 1000 for ms in CLICKS_MS]
    gate = "+".join(f"between(t,{offset},{offset + 0.005})" for offset in offsets)
    source = f"aevalsrc='0.9*sin(4000*PI*t)*({gate})':s=48000:d={(end_ms - start_ms) / 1000}"
    return ["-itsoffset", str(start_ms / 1000), "-f", "lavfi", "-i", source]


def chain(*steps: Step) -> Step:
    """Run steps in turn on one file."""

    def step(path: Path) -> None:
        for each in steps:
            each(path)

    return step


def remux(*sources: tuple[str, Step], before: str = "", after: str = "") -> Step:
    """Build each (suffix, step) source, then stream-copy them into one file."""

    def step(path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            inputs: list[str | Path] = []
            for index, (suffix, build) in enumerate(sources):
                source = Path(scratch, f"{index}{suffix}")
                build(source)
                inputs += ["-i", source]
            copy = ["-c", "copy", "-fflags", "+bitexact", *shlex.split(after)]
            ffmpeg(*shlex.split(before), *inputs, *copy, path)

    return step


def join(suffix: str, *parts: Step) -> Step:
    """Build parts and stream-copy them end to end."""

    def step(path: Path) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            names = [f"{index}{suffix}" for index in range(len(parts))]
            for name, build in zip(names, parts, strict=True):
                build(Path(scratch, name))
            listing = Path(scratch, "parts.txt")
            listing.write_text("".join(f"file {name}\n" for name in names))
            ffmpeg("-f", "concat", "-i", listing, "-c", "copy", "-fflags", "+bitexact", path)

    return step


def write(content: bytes) -> Step:
    """Write fixed bytes."""

    def step(path: Path) -> None:
        path.write_bytes(content)

    return step


def mp4_boxes(data: bytes | bytearray, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    """Yield (type, start, end) for the MP4 boxes in a byte range."""
    while start < end:
        length, kind = struct.unpack_from(">I4s", data, start)
        yield kind, start, start + length
        start += length


def mp4_find(data: bytes | bytearray, *kinds: bytes) -> tuple[int, int]:
    """The byte range of the content of the first MP4 box along a path of box types."""
    start, end = 0, len(data)
    for wanted in kinds:
        boxes = mp4_boxes(data, start, end)
        start, end = next((at + 8, stop) for kind, at, stop in boxes if kind == wanted)
    return start, end


def rotate(degrees: int) -> Step:
    """Mark the first MP4 track as to be shown turned clockwise, as phones do."""

    def step(path: Path) -> None:
        data = bytearray(path.read_bytes())
        _, end = mp4_find(data, b"moov", b"trak", b"tkhd")
        cos, sin = {90: (0, 1), 180: (-1, 0), 270: (0, -1)}[degrees]
        matrix = (cos << 16, sin << 16, 0, -sin << 16, cos << 16, 0, 0, 0, 1 << 30)
        struct.pack_into(">9i", data, end - 44, *matrix)
        path.write_bytes(data)

    return step


def tags_first(path: Path) -> None:
    """Move the MP4 tags ahead of the tracks, which makes cover art stream 0."""
    data = bytearray(path.read_bytes())
    start, end = mp4_find(data, b"moov")
    order = {b"mvhd": 0, b"udta": 1}
    boxes = sorted(mp4_boxes(data, start, end), key=lambda box: order.get(box[0], 2))
    data[start:end] = b"".join(data[at:stop] for _, at, stop in boxes)
    path.write_bytes(data)


def _packet_middle(path: Path, index: int) -> int:
    """File offset of the middle of a video packet, counted in decoding order."""
    with av.open(str(path)) as container:
        spans = [(packet.pos or 0, packet.size) for packet in container.demux(video=0)]
    position, size = spans[index]
    return position + size // 2


def truncate(packet: int) -> Step:
    """End the file in the middle of a video packet."""

    def step(path: Path) -> None:
        path.write_bytes(path.read_bytes()[: _packet_middle(path, packet)])

    return step


def zero_out(first_packet: int, last_packet: int) -> Step:
    """Blank the bytes from the middle of one packet to the middle of a later one."""

    def step(path: Path) -> None:
        data = bytearray(path.read_bytes())
        start, end = _packet_middle(path, first_packet), _packet_middle(path, last_packet)
        data[start:end] = bytes(end - start)
        path.write_bytes(data)

    return step
