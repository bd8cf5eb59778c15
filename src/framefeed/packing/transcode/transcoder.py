"""Encodes a video again, so that any clip of it costs few and cheap decodes."""

from __future__ import annotations

import math
from contextlib import nullcontext
from fractions import Fraction
from itertools import chain

import av
from av import VideoFrame, VideoStream

from framefeed._support.pyav import colour_tags
from framefeed.errors import VideoError
from framefeed.packing.transcode.clock import FrameTimes
from framefeed.packing.transcode.encoder import Encoder
from framefeed.packing.transcode.picture_conversion import (
    BT709,
    ColourTags,
    PictureConverter,
    Size,
    packed_size,
)
from framefeed.packing.transcode.profiles import Profile, encoder_for
from framefeed.packing.transcode.quality import (
    FixedQuality,
    QualityControl,
    RateControl,
    SteadyQuality,
)
from framefeed.packing.transcode.sound import AudioTrackWriter
from framefeed.packing.transcode.source_pictures import source_pictures
from framefeed.pixels.tone_mapping import HLG, PQ
from framefeed.sources import FileSource
from framefeed.video.decoding.alpha_stream import has_alpha_stream
from framefeed.video.demuxer import Demuxer
from framefeed.video.images.animated_webp import ANIMATED_WEBP
from framefeed.video.indexed_video import IndexedVideo

_HDR_CURVES = {PQ: "PQ", HLG: "HLG"}
_OPAQUE = 250  # lossy alpha may fall a little short of 255


def transcode(
    video: IndexedVideo, path: str, short_side: int | None, crf: float | None, profile: Profile
) -> tuple[Size, float, list[str]]:
    """Write every frame, upright and at its time, and the sound, to an MP4 at an absolute path.

    `video` must have one thread. Without a `crf`, the quality is chosen to suit the video.
    Returns the pictures' size, their PSNR in dB against the resized source, and what was lost.

    Raises:
        VideoError: The video is damaged, or cannot be stored so.
        OSError: The file cannot be written.
    """
    size = packed_size(video.geometry.height, video.geometry.width, short_side)
    kind, index = encoder_for(profile, size), None
    while index is not video.index:  # decoding may prove an index wrong, and replace it
        index = video.index
        clock = FrameTimes(video.name, index, kind.b_frames + 2)
        try:
            psnr, losses = _write(video, path, clock, size, kind, _quality(video, crf, profile))
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            raise VideoError(
                f"{video.name}: cannot be encoded again ({error.strerror}). Pack it without "
                "transcoding."
            ) from error
    with IndexedVideo(FileSource(path), backend="CPU", threads=1) as written:
        if not clock.matches(written.index):
            raise VideoError(
                f"{video.name}: its frame times do not survive in an MP4. Pack it without "
                "transcoding."
            )
    return size, psnr, losses


def _write(
    video: IndexedVideo,
    path: str,
    clock: FrameTimes,
    size: Size,
    kind: type[Encoder],
    quality: QualityControl,
) -> tuple[float, list[str]]:
    info, count, times = video.index.info, len(video), video.timestamps
    pictures, geometry = source_pictures(video, range(count), size)
    first = next(pictures)
    timescale = str(clock.time_base.denominator)
    options = {
        # Other tools can then read it from a pipe, and MPEG-2's colours are known from the header.
        "movflags": "+faststart+write_colr" if kind.plain else "+faststart",
        "fflags": "+bitexact",
        "video_track_timescale": timescale,
        "movie_timescale": timescale,
    }
    has_streams = info.container != ANIMATED_WEBP
    with (
        Demuxer(video.source) if has_streams else nullcontext() as demuxer,
        av.open(path, "w", "mp4", options) as output,
    ):
        stream = demuxer.video_stream(info.stream_index) if demuxer else None
        tags = _tags(video, first, stream)
        converter = PictureConverter(first, geometry, size, tags, plain=kind.plain)
        encoder = kind(output, converter, info.average_rate, _aspect(video, stream), quality)
        sound = AudioTrackWriter(video, demuxer, output)
        for number, packet in enumerate(encoder.packets(chain([first], pictures))):
            clock.stamp(packet, last=number == count - 1)
            output.mux(packet)
            sound.write_until(times[number])
        sound.write_until(math.inf)
    return encoder.psnr, _losses(video) + sound.losses


def _quality(video: IndexedVideo, crf: float | None, profile: Profile) -> QualityControl:
    if crf is not None:
        return FixedQuality(crf)
    if profile == "fast":
        return SteadyQuality()
    return RateControl(int(video.index.sizes.sum()), len(video))


def _tags(video: IndexedVideo, first: VideoFrame, stream: VideoStream | None) -> ColourTags:
    if video.geometry.hdr:
        return BT709
    # The picture may not be a decoder's, or may lack tags that only the container has.
    if stream is None or video.geometry.margins or video.metadata.is_hdr:
        appearance = video.index.info.appearance
        return ColourTags(appearance.primaries, appearance.transfer)
    return ColourTags(*colour_tags(first, stream))


def _aspect(video: IndexedVideo, stream: VideoStream | None) -> Fraction | None:
    """That of the upright picture's pixels."""
    if stream is None or video.display.square_pixels:
        return None
    aspect = video.index.info.appearance.pixel_aspect or stream.sample_aspect_ratio
    return 1 / aspect if aspect and video.geometry.rotation % 180 else aspect


def _is_transparent(video: IndexedVideo) -> bool:
    """Whether the first frame is. Many files have an alpha channel that is opaque throughout."""
    layout = av.VideoFormat(video.metadata.pixel_format or "yuv420p")
    has_alpha = layout.has_palette or any(each.is_alpha for each in layout.components)
    if not (has_alpha or has_alpha_stream(video.index)):
        return False
    return bool(video.read([0], video.pixels(color="rgba"))[..., 3].min() < _OPAQUE)


def _losses(video: IndexedVideo) -> list[str]:
    losses = []
    if _is_transparent(video):
        losses.append("transparency is dropped. Pack without transcoding to keep it")
    if video.geometry.hdr:
        return losses  # SDR was asked for
    if (depth := video.metadata.bit_depth) > 8:
        losses.append(
            f"{depth}-bit video is reduced to 8 bits. Pack without transcoding to keep it"
        )
    if curve := _HDR_CURVES.get(video.index.info.appearance.transfer):
        losses.append(
            f"HDR ({curve}) is not tone-mapped: it keeps its colour tags, but loses its mastering "
            "data and may show banding. Pack without transcoding to keep it, or pass tone_map=True"
        )
    return losses
