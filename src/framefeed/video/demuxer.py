"""The one place where FFmpeg opens a container."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import av
from av.stream import Disposition, Stream
from av.video.stream import VideoStream

from framefeed._support.pyav import open_container, set_discarded
from framefeed._support.shortage import is_shortage
from framefeed.bitstream.boxes import looks_like_mp4
from framefeed.errors import NoVideoStreamError, VideoError
from framefeed.limits import PICTURE_PIXELS
from framefeed.sources import GuardedStream, Source
from framefeed.video.fragments import PatchedSource, find_holes
from framefeed.video.refusals import refuse_if_webm_segment, why_unreadable

# Formats that hold their own media. Playlists and scripts (HLS, DASH, concat) name other files.
_FORMATS = (
    "mov,matroska,avi,asf,flv,live_flv,mpegts,mpeg,ogg,mxf,nut,rm,dv,ivf,wtv,swf,gxf,dhav,"
    "yuv4mpegpipe,h264,hevc,vvc,obu,av1,m4v,mpegvideo,h261,h263,vc1,dirac,dnxhd,mjpeg,mpjpeg,"
    "gif,apng,png_pipe,jpeg_pipe,bmp_pipe,tiff_pipe,webp_pipe,ppm_pipe,pgm_pipe,gif_pipe,"
    "j2k_pipe,pbm_pipe,pam_pipe,sunrast_pipe,"
    "wav,w64,mp3,flac,aac,ac3,eac3,aiff,caf"
)
_MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
_NOT_A_FILM = Disposition.attached_pic | Disposition.timed_thumbnails
_JPEG_IN_TIFF = (6, 7)
_MAX_FAILED_READS = 64
_FRAMED_BY_START_CODES = frozenset({"mpeg1video", "mpeg2video", "vc1"})  # by FFmpeg, even in MP4


class Demuxer:
    """An open container. With `light`, formats that have a full header are not probed.

    Without `parse`, packets come as the container stores them. Without `probe`, streams are as
    the header describes them, in any format.
    """

    @classmethod
    def for_pictures(cls, source: Source) -> Self:
        """A light demuxer that gives an MP4's samples as one packet each, even damaged ones."""
        demuxer = cls(source, light=True)
        codecs = {each.codec_context.name for each in demuxer.films if each.codec_context}
        if demuxer.format != "mp4" or not codecs & _FRAMED_BY_START_CODES:
            return demuxer
        demuxer.close()
        return cls(source, light=True, parse=False)

    def __init__(
        self, source: Source, *, light: bool = False, parse: bool = True, probe: bool = True
    ) -> None:
        self._name = source.name
        head = source.read(0, 264)
        _refuse_if_misread(source, head)
        refuse_if_webm_segment(source, head)
        self.holes = find_holes(source) if looks_like_mp4(head) else []
        self._stream = GuardedStream(PatchedSource(source, self.holes) if self.holes else source)
        options = {
            "format_whitelist": _FORMATS,
            "protocol_whitelist": "none",
            # A made-up timestamp would pass for a stored one.
            "fflags": "-genpts" if parse else "-genpts+noparse",
            "max_pixels": str(min(PICTURE_PIXELS.value, 2**31 - 1)),
            "threads": "1",
        }
        self.light = light and (looks_like_mp4(head) or head.startswith(_MATROSKA_MAGIC))
        if self.light or not probe:
            # With no codec allowed, FFmpeg cannot decode a picture just to describe the stream.
            options |= {"probesize": "32", "analyzeduration": "1", "codec_whitelist": "none"}
        try:
            self.container = open_container(self._stream, options)
        except av.FFmpegError as error:
            self._stream.check()
            raise VideoError(f"{self._name}: {why_unreadable(source, head, error)}") from None
        self._stream.check()

    @property
    def format(self) -> str:
        name = self.container.format.name.partition(",")[0]
        return "mp4" if name == "mov" else name  # one family, better known by this name

    @property
    def films(self) -> list[VideoStream]:
        """The video streams that are not cover art or thumbnails."""
        return [each for each in self.container.streams.video if not each.disposition & _NOT_A_FILM]

    def video_stream(self, stream_index: int | None) -> VideoStream:
        """The stream at an index among all streams, or the one that a player would show."""
        streams = self.container.streams
        if stream_index is None:
            films = self.films
            if not films:
                kinds = ", ".join(sorted({each.type for each in streams})) or "nothing"
                raise NoVideoStreamError(
                    f"{self._name}: the file has no video stream; it holds {kinds}. "
                    "Check that it is the file you meant."
                )
            best = streams.best("video")
            return next((each for each in films if each is best), films[0])
        for stream in streams.video:
            if stream.index == stream_index:
                return stream
        raise NoVideoStreamError(
            f"{self._name}: stream_index={stream_index} is not a video stream. The video streams "
            f"are {[each.index for each in streams.video]}; leave it out to get the default one."
        )

    def packets(self, stream: Stream) -> Iterator[av.Packet[Any]]:
        """The stream's packets from the current position, going on past unreadable spots."""
        for other in self.container.streams:
            set_discarded(other, other is not stream)
        failures, unreadable = 0, av.FFmpegError  # `av` may be gone when this is closed at exit
        while failures < _MAX_FAILED_READS:
            try:
                for packet in self.container.demux(stream):
                    self._stream.check()
                    if packet.size:
                        failures = 0
                        yield packet
                return
            except IndexError:  # PyAV, at the end of a file in which streams appeared late
                return
            except unreadable as error:
                if is_shortage(error):  # or the rest of the video would seem to be missing
                    raise MemoryError(f"{self._name}: there is not enough memory.") from error
                failures += 1
            finally:
                self._stream.check()

    def seek(self, stream: Stream, position: int, *, in_bytes: bool = False) -> bool:
        """Go to about a tick or a byte offset, and say whether the demuxer agreed."""
        try:
            self.container.seek(position, stream=stream, unsupported_byte_offset=in_bytes)
        except av.FFmpegError:
            return False
        finally:
            self._stream.check()
        return True

    def close(self) -> None:
        self.container.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _refuse_if_misread(source: Source, head: bytes) -> None:
    """FFmpeg opens these files without complaint, and makes wrong pictures of them."""
    if head[257:262] == b"ustar":
        raise VideoError(
            f"{source.name}: this is a tar archive, not a video. open_dataset() reads shards."
        )
    if head[:4] in (b"II*\0", b"MM\0*") and _tiff_compression(source, head) in _JPEG_IN_TIFF:
        raise VideoError(
            f"{source.name}: a TIFF with JPEG compression cannot be decoded correctly. Save it as "
            "PNG or JPEG."
        )


def _tiff_compression(source: Source, head: bytes) -> int:
    number = partial(int.from_bytes, byteorder="little" if head[:2] == b"II" else "big")
    tags = source.read(number(head[4:8]) + 2, 32 * 12)  # in ascending order, so it comes early
    starts = (at for at in range(0, len(tags), 12) if number(tags[at : at + 2]) == 259)
    return next((number(tags[at + 8 : at + 10]) for at in starts), 0)
