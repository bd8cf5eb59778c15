"""Encodes a video again, so that any clip of it costs few and cheap decodes."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import chain
from typing import Any, NamedTuple

import av
import numpy as np
from av import VideoFrame
from av.container import OutputContainer
from av.video.stream import VideoStream

from framefeed.errors import VideoError
from framefeed.packing.clock import Clock
from framefeed.packing.pictures import PictureConverter, Size, packed_size, planes_of
from framefeed.packing.sound import Sound
from framefeed.video import VideoDecoder
from framefeed.video.demuxer import Demuxer

DEFAULT_CRF = 23

_B_FRAMES = 7
_PRESET = "faster"
_X264 = (
    # Only every eighth frame is a reference, so a read decodes those and its own frames.
    f"keyint=33:scenecut=0:bframes={_B_FRAMES}:b-adapt=0:b-pyramid=none:ref=1",
    # Tools that cost the decoder far more time than they save bytes.
    "cabac=0:no-deblock=1:weightp=0:weightb=0",
    # The viewer is a model: spend bits on fidelity, not on what looks sharp.
    "psy=0:aq-mode=0:subme=7",
    # Videos of one size and rate get equal headers, and can then share a decoder.
    "stitchable=1",
    # Without it the bytes differ between processors, and on some even between runs.
    "cpu-independent=1",
)
_FRAMES_AT_ONCE = 8
_PSNR_FRAMES = 8
_MAX_PSNR = 60.0  # a flat picture comes out exact, which would make any mean infinite


class Transcoded(NamedTuple):
    size: Size
    psnr: float
    """Of a few frames against the resized source, over all three planes, in dB."""
    losses: list[str]


def transcode(
    video: VideoDecoder,
    path: str,
    *,
    short_side: int | None = None,
    crf: float = DEFAULT_CRF,
) -> Transcoded:
    """Write every frame, upright and at its time, and the sound, to an MP4 at an absolute path.

    `video` must have one thread.

    Raises:
        VideoError: The video is damaged, or cannot be stored so.
        OSError: The file cannot be written.
    """
    index = None
    while index is not video._index:  # decoding may prove an index wrong, and replace it
        index = video._index
        clock = Clock(video.name, index, _B_FRAMES + 2)
        try:
            converter, originals, losses = _write(video, path, clock, short_side, crf)
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            raise VideoError(
                f"{video.name}: cannot be encoded as H.264 ({error.strerror}). Pack it without "
                "transcoding."
            ) from error
    with VideoDecoder(path, backend="CPU", threads=1) as written:
        if not clock.matches(written._index):
            raise VideoError(
                f"{video.name}: its frame times do not survive in an MP4. Pack it without "
                "transcoding."
            )
        return Transcoded(converter.size, _psnr(written, originals), losses)


def _write(
    video: VideoDecoder,
    path: str,
    clock: Clock,
    short_side: int | None,
    crf: float,
) -> tuple[PictureConverter, dict[int, VideoFrame], list[str]]:
    """Also returns a few of the pictures that the encoder was given, and what was lost."""
    info, count, times = video._index.info, len(video), video.timestamps
    pictures = _pictures(video)
    first = next(pictures)
    size = packed_size(info.geometry.height, info.geometry.width, short_side)
    converter = PictureConverter(first, info.geometry, size)
    # Seeded and not evenly spaced, which could fall on keyframes only.
    judged = set(np.random.default_rng(count).permutation(count)[:_PSNR_FRAMES].tolist())
    originals: dict[int, VideoFrame] = {}

    def packets(stream: VideoStream) -> Iterator[av.Packet[Any]]:
        for number, picture in enumerate(chain([first], pictures)):
            frame = converter.convert(picture)
            frame.pts = number  # so that pauses and repeated times do not sway the encoder
            if number in judged:
                originals[number] = frame
            yield from stream.encode(frame)
        yield from stream.encode(None)

    timescale = str(clock.time_base.denominator)
    options = {
        "movflags": "+faststart",  # other tools can then read it from a pipe
        "fflags": "+bitexact",
        "video_track_timescale": timescale,
        "movie_timescale": timescale,
    }
    with Demuxer(video._source) as demuxer, av.open(path, "w", "mp4", options) as output:
        stream = _add_stream(output, converter, info.average_rate, crf)
        if aspect := demuxer.video_stream(info.stream_index).sample_aspect_ratio:
            turned = info.geometry.rotation % 180
            stream.codec_context.sample_aspect_ratio = 1 / aspect if turned else aspect
        sound = Sound(video, demuxer, output)
        for number, packet in enumerate(packets(stream)):
            clock.stamp(packet, last=number == count - 1)
            output.mux(packet)
            sound.write_until(times[number])
        sound.write_until(math.inf)
    return converter, originals, converter.losses + sound.losses


def _pictures(video: VideoDecoder) -> Iterator[VideoFrame]:
    for start in range(0, len(video), _FRAMES_AT_ONCE):
        numbers = list(range(start, min(start + _FRAMES_AT_ONCE, len(video))))
        found: dict[int, VideoFrame] = {}  # a picture is proven only once its read has ended
        video._reader.read(numbers, found.__setitem__, read_on=True)
        yield from map(found.pop, numbers)


def _add_stream(
    output: OutputContainer, converter: PictureConverter, rate: Fraction, crf: float
) -> VideoStream:
    rate = min(max(rate, Fraction(1)), Fraction(1000)).limit_denominator(1001)
    options = {"preset": _PRESET, "crf": str(crf), "x264-params": ":".join(_X264)}
    stream = output.add_stream("libx264", rate, options)
    assert isinstance(stream, VideoStream)
    context = stream.codec_context
    context.time_base = 1 / rate
    context.thread_count = 1  # also makes the bytes the same on any number of cores
    context.height, context.width = converter.size
    context.pix_fmt = converter.format
    context.colorspace, context.color_range = converter.matrix, converter.range
    context.color_primaries, context.color_trc = converter.primaries, converter.transfer
    return stream


def _psnr(written: VideoDecoder, originals: dict[int, VideoFrame]) -> float:
    decoded: dict[int, VideoFrame] = {}
    written._reader.read(sorted(originals), decoded.__setitem__)
    error = samples = 0
    for number, original in originals.items():
        for ours, theirs in zip(planes_of(decoded[number]), planes_of(original), strict=True):
            error += int(np.square(ours.astype(np.int32) - theirs).sum())
            samples += ours.size
    return min(10 * math.log10(255**2 * samples / max(error, 1e-9)), _MAX_PSNR)
