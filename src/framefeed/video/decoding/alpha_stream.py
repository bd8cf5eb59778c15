"""The alpha of VP8 and VP9 in WebM: a second video, stored beside each packet of the first."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np
from av import VideoFrame

from framefeed._support.pyav import packet_side_data
from framefeed.backends.pictures import copy_into
from framefeed.errors import DamagedFrameError
from framefeed.pixels import FrameWriter, Geometry, array_dtype
from framefeed.pixels.colour import FULL_RANGE
from framefeed.pixels.frame_writer import alpha_options
from framefeed.sources import BufferSource, Source
from framefeed.video.decoding.clips import Clip, places_in
from framefeed.video.decoding.frame_reader import FrameReader
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import VideoIndex

_IVF_TAGS = {"vp8": b"VP80", "vp9": b"VP90"}
_IVF_HEADER, _IVF_PACKET = struct.Struct("<4s2H4s2H2I8x"), struct.Struct("<IQ")
_ALPHA_ADDITION = (1).to_bytes(8)


def has_alpha_stream(index: VideoIndex) -> bool:
    return index.info.appearance.has_alpha_stream and index.info.spec.codec in _IVF_TAGS


class AlphaStream:
    """Gathers those packets in memory as an IVF file, and reads that as any other video."""

    def __init__(self, source: Source, index: VideoIndex) -> None:
        spec, self._name = index.info.spec, source.name
        size = spec.width, spec.height
        parts = [_IVF_HEADER.pack(b"DKIF", 0, _IVF_HEADER.size, _IVF_TAGS[spec.codec], *size, 1, 1)]
        positions, numbers = [], []  # by packet of the file; -1 for one without alpha
        with Demuxer.for_pictures(source) as demuxer:
            for packet in demuxer.packets(demuxer.video_stream(index.info.stream_index)):
                addition = packet_side_data(packet, "matroska_block_additional") or b""
                data = addition[8:] if addition.startswith(_ALPHA_ADDITION) else b""
                positions.append(packet.pos or 0)
                numbers.append(len(parts) - 1 if data else -1)
                if data:
                    parts.append(_IVF_PACKET.pack(len(data), numbers[-1]) + data)
        found = np.searchsorted(positions, index.offsets[index.frame_packets], "right") - 1
        self._packets = np.array(numbers)[found]  # by frame of the video
        alpha = BufferSource(b"".join(parts), f"{source.name} (its alpha)")
        self._reader = FrameReader(alpha, build_index(alpha), 1) if parts[1:] else None

    def fill(self, clips: Sequence[Clip], geometry: Geometry, *, read_on: bool) -> None:
        """Write the fourth channel of RGBA clips, except in frames that have no alpha."""
        if self._reader is None:
            return
        grays, targets = [], []
        for clip in clips:
            rows = [row for row, frame in enumerate(clip.indices) if self._packets[frame] >= 0]
            frames = [self._own_frame(self._reader.index, clip.indices[row]) for row in rows]
            pixels = alpha_options(clip.pixels)._replace(layout="TCHW")
            out = np.empty(pixels.shape(len(rows)), array_dtype(pixels.dtype))
            grays.append(Clip(frames, pixels, out))
            for row, plane in zip(rows, out, strict=True):
                place = tuple({"T": row, "C": 3}.get(it, slice(None)) for it in clip.pixels.layout)
                targets.append((clip.out[place], plane[0]))
        places = places_in(grays, geometry._replace(hdr=None), FrameWriter)

        def write(frame: int, picture: VideoFrame) -> None:
            picture.color_range = FULL_RANGE  # whatever its header says
            for writer, position in places[frame]:
                writer.write(picture, position)

        if places:
            self._reader.read(sorted(places), write, read_on=read_on)
        for target, plane in targets:
            copy_into(target, plane)

    def _own_frame(self, index: VideoIndex, frame: int) -> int:
        packet = self._packets[frame]
        if packet < len(index.packet_frames) and index.packet_frames[packet] >= 0:
            return int(index.packet_frames[packet])
        raise DamagedFrameError(
            f'{self._name}: the alpha of frame {frame} is damaged. color="rgb" does not need it.'
        )
