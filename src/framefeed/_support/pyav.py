"""All that differs between the releases of PyAV, from 15 on.

What an old release does not wrap is asked of the FFmpeg that it has loaded, so that every release
makes the same index and the same pictures. Those releases no longer change, and new ones never
come this way.
"""

from __future__ import annotations

import ctypes
import re
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint, c_void_p
from functools import cache, partial
from typing import Any, Literal, TypeAlias, cast

import av
import av.filter
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import SideDataContainer
from av.stream import Stream
from numpy.typing import NDArray

VERSION = tuple(map(int, av.__version__.split(".")[:2]))
CUDA_VERSION = (18, 1)
"""The first release that the CUDA back end works with."""

ONE_THREAD: dict[str, Any] = {"threads": 1} if VERSION >= (17, 0) else {}
"""Arguments for `reformat` and `to_ndarray`. Earlier releases have one thread anyway."""

TURNS_ALL_IMAGES = av.library_versions["libavcodec"] >= (62, 28, 0)
"""Whether FFmpeg is 8.1 or later. Earlier ones read an EXIF orientation from JPEG only."""

_IS_FFMPEG_7 = av.library_versions["libavcodec"] < (62, 0, 0)
ROUNDS_PALETTES = _IS_FFMPEG_7
"""Whether swscale takes a palette's colours to planar RGB by way of YUV."""
INVENTS_HEVC_REFERENCES = _IS_FFMPEG_7
"""Whether the H.265 decoder puts a grey picture in place of a missing one, and flags nothing."""
DROPS_DAMAGED_FLV_TAGS = _IS_FFMPEG_7
"""Whether the FLV demuxer withholds the packet in which damage begins."""

Plane: TypeAlias = NDArray[np.uint8]
SideDataKind: TypeAlias = Literal[
    "palette", "new_extradata", "quality_stats", "matroska_block_additional"
]
_SIDE_DATA_CODES = {
    "palette": 0,
    "new_extradata": 1,
    "quality_stats": 8,
    "matroska_block_additional": 15,
}
_DISCARD_DEFAULT, _DISCARD_ALL = 0, 48
_TWO_NAMES_OF_BT601 = 5, 6
_DISPLAY_MATRIX = 6
# Their headers list every stream.
_FIXED_FORMATS = re.compile(r"mov|matroska|ivf|yuv4mpegpipe|h26.|hevc|m4v|mjpeg|gif|apng|.*_pipe")


class _FrameSideData(ctypes.Structure):
    _fields_ = (("type", c_int), ("data", c_void_p), ("size", c_size_t))


class _IndexEntry(ctypes.Structure):
    _fields_ = (("pos", c_int64), ("timestamp", c_int64), ("flags", c_uint, 2), ("size", c_int, 30))


@cache
def _ffmpeg() -> ctypes.PyDLL:
    library = ctypes.PyDLL(av.stream.__file__)  # finds symbols in what the module is linked to
    for name, result, *arguments in (
        ("av_packet_get_side_data", c_void_p, c_void_p, c_int, POINTER(c_size_t)),
        ("av_packet_new_side_data", c_void_p, c_void_p, c_int, c_size_t),
        ("av_frame_get_side_data", POINTER(_FrameSideData), c_void_p, c_int),
        ("avformat_index_get_entries_count", c_int, c_void_p),
        ("avformat_index_get_entry", POINTER(_IndexEntry), c_void_p, c_int),
        ("av_opt_get_int", c_int, c_void_p, c_char_p, c_int, POINTER(c_int64)),
        ("av_opt_set_int", c_int, c_void_p, c_char_p, c_int64, c_int),
    ):
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def _wrapped(wrapper: av.Packet[Any] | av.VideoFrame | av.CodecContext | Stream) -> c_void_p:
    """FFmpeg's own structure, which is the first field, after Cython's table of methods."""
    return c_void_p.from_address(id(wrapper) + object.__basicsize__ + ctypes.sizeof(c_void_p))


def open_container(file: Any, options: dict[str, str]) -> InputContainer:
    """Open a file with `options` for its demuxer and for the decoders that probe its streams."""
    open_file = partial(av.open, file, "r", metadata_errors="ignore")
    if VERSION >= (17, 1):
        return open_file(options=options)
    # Given options for decoders, old releases corrupt memory if the probe finds a new stream.
    fixed = ",".join(filter(_FIXED_FORMATS.fullmatch, options["format_whitelist"].split(",")))
    try:
        return open_file(options=options | {"format_whitelist": fixed})
    except ValueError:  # another format
        file.seek(0)
        return open_file(container_options=options)


def stored_display_matrix(frame: av.VideoFrame) -> bytes | None:
    if VERSION >= (18, 1):
        # Built directly: the cached `frame.side_data` would tie the frame up in a reference cycle.
        matrix = SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        return None if matrix is None else bytes(matrix)
    # Old releases fail on a frame with side data that they have no name for, such as EXIF.
    found = _ffmpeg().av_frame_get_side_data(_wrapped(frame), _DISPLAY_MATRIX)
    return ctypes.string_at(found[0].data, found[0].size) if found else None


def may_have_side_data(packet: av.Packet[Any]) -> bool:
    """This takes a fraction of the time of asking for any one kind."""
    return VERSION < (16, 1) or next(packet.iter_sidedata(), None) is not None


def packet_side_data(packet: av.Packet[Any], kind: SideDataKind) -> bytes | None:
    if VERSION >= (16, 1):
        return bytes(packet.get_sidedata(kind)) if packet.has_sidedata(kind) else None
    size = c_size_t()
    data = _ffmpeg().av_packet_get_side_data(_wrapped(packet), _SIDE_DATA_CODES[kind], size)
    return ctypes.string_at(data, size.value) if data else None


def set_packet_side_data(packet: av.Packet[Any], kind: str, content: bytes) -> None:
    if VERSION >= (17, 0):
        code = av.packet.packet_sidedata_type_from_literal(cast(Any, kind))
        entry = cast(Any, av.packet.PacketSideData)(code, len(content))
        entry.update(content)
        packet.set_sidedata(entry, move=True)
        return
    data = _ffmpeg().av_packet_new_side_data(_wrapped(packet), _SIDE_DATA_CODES[kind], len(content))
    if not data:
        raise MemoryError
    ctypes.memmove(data, content, len(content))


def listed_packets(stream: Stream, *, last: bool = False) -> list[tuple[int, int, int]]:
    """The position, size and time of each packet in the container's own index, or of the last."""
    is_wrapped = VERSION >= (17, 0)
    if is_wrapped:
        wrapped = stream.index_entries
        count = len(wrapped)
    else:
        count = _ffmpeg().avformat_index_get_entries_count(_wrapped(stream))
    entries = (
        wrapped[at] if is_wrapped else _ffmpeg().avformat_index_get_entry(_wrapped(stream), at)[0]
        for at in range(count)[-1 if last else 0 :]
    )
    return [(entry.pos, entry.size, entry.timestamp) for entry in entries]


def set_discarded(stream: Stream, discarded: bool) -> None:
    """Say whether the demuxer is to pass over a stream's packets without reading them."""
    level = _DISCARD_ALL if discarded else _DISCARD_DEFAULT
    if VERSION >= (17, 1):
        stream.discard = av.stream.Discard(level)
    else:
        _ffmpeg().av_opt_set_int(_wrapped(stream), b"discard", level, 0)


def codec_level(context: av.VideoCodecContext) -> int:
    if VERSION >= (18, 1):
        return context.level
    level = c_int64()
    _ffmpeg().av_opt_get_int(_wrapped(context), b"level", 0, level)
    return level.value


def new_filter_graph() -> av.filter.Graph:
    """A graph that starts no threads, where PyAV lets one choose."""
    graph = av.filter.Graph()
    if VERSION >= (17, 1):
        graph.threads = 1
    return graph


def planar_rgb_frame(red: Plane, green: Plane, blue: Plane) -> av.VideoFrame:
    """A frame of these planes; on their own memory, where PyAV can do that."""
    if VERSION >= (18, 1):
        return av.VideoFrame.from_dlpack((green, blue, red), format="gbrp")
    return av.VideoFrame.from_ndarray(np.dstack((red, green, blue)), format="gbrp")


def colour_tags(frame: av.VideoFrame, stream: av.VideoStream) -> tuple[int, int]:
    """A frame's primaries and transfer curve, or its probed stream's where frames show none."""
    tagged = frame if VERSION >= (17, 0) else stream.codec_context
    return int(tagged.color_primaries), int(tagged.color_trc)


def scaler_matrices(source: int, target: int) -> tuple[int, int]:
    """The colour matrices to give `reformat`, for it to heed the ranges that it is given."""
    # With equal matrices and ranges, old releases let swscale guess the ranges from the formats.
    return _TWO_NAMES_OF_BT601 if source == target and VERSION < (17, 0) else (source, target)
