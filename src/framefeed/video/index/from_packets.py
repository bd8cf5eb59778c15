"""An index from a scan of the packets and, where that leaves doubt, from decoding them."""

from __future__ import annotations

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from framefeed.bitstream.syntax import Trait
from framefeed.errors import VideoError
from framefeed.sources import Source
from framefeed.video.index import display_order
from framefeed.video.index.damage.losses import add_lost_packets
from framefeed.video.index.display_order import NO_TIME
from framefeed.video.index.first_appearance import with_appearance
from framefeed.video.index.first_picture import upright_geometry
from framefeed.video.index.from_decode import learn_order
from framefeed.video.index.mp4 import edit_lead
from framefeed.video.index.scan import (
    CORRUPT,
    DECODE_TIMES_ONLY,
    HIDDEN,
    KEY,
    Scan,
    scan_packets,
)
from framefeed.video.index.tables import Evidence, Int32s, Int64s, StreamInfo, VideoIndex

_UNTIMED = frozenset({"h264", "hevc", "vvc", "mpegvideo", "vc1", "obu", "av1"})
# A frame of these is drawn over the last one, whatever its flags say.
_ALWAYS_CUMULATIVE = frozenset({"gif", "apng"})


def index_from_packets(source: Source, stream_index: int | None, *, decode: bool) -> VideoIndex:
    """Index any stream. With `decode`, timestamps are not trusted to give the order."""
    scan = scan_packets(source, stream_index)
    add_lost_packets(source, scan)
    no_frame = VideoError(f"{source.name}: the video stream shows no frame. Replace the file.")
    if not len(scan.rows):
        raise no_frame
    geometry = upright_geometry(source.name, scan.picture, scan.matrix)
    rows, flags = scan.rows, scan.rows["flags"]
    starts = _possible_starts(scan)
    # A bare stream may be cut at any byte; elsewhere a broken first packet is a damaged keyframe.
    if flags[0] & (Trait.MALFORMED | CORRUPT) and scan.container not in _UNTIMED | {"mpeg"}:
        starts[0] = True
    # Other decoders show garbage or fail until the first keyframe; this waits for a whole picture.
    first = 0 if scan.spec.codec == "h264" else int(starts.argmax())

    frame_packets = None if decode else _evident_order(scan, starts, first)
    evidence = Evidence.DECODE if frame_packets is None else Evidence.PACKETS
    doubtful = np.empty(0, np.int32)
    if frame_packets is None:
        learned = learn_order(source, scan, first, begins_group=bool(starts[first]))
        frame_packets = learned.order[flags[learned.order] & HIDDEN == 0]
        if not (scan.syntax.understood or scan.intra_only):
            starts &= learned.intra
        starts &= np.isin(np.arange(len(rows)), learned.order)
        doubtful = learned.doubtful
        if learned.truncated and not scan.truncated:  # only the decoder could tell
            scan.truncated = True
            flags[-1] |= CORRUPT
    if scan.truncated:  # the video ends with the last frame that is there
        present = np.flatnonzero(flags[frame_packets] & CORRUPT == 0)
        frame_packets = frame_packets[: present.max(initial=-1) + 1]
    if not len(frame_packets):
        raise no_frame
    starts[:first], starts[first] = False, True
    packet_frames = display_order.invert(frame_packets, len(rows))
    entries, entry_frames = display_order.entry_table(
        np.flatnonzero(starts), packet_frames, rows["pts"]
    )

    ticks = _frame_ticks(scan, frame_packets)
    end_tick, average_rate = _end_and_rate(scan, ticks, int(frame_packets[-1]))
    spec = scan.spec._replace(
        width=scan.spec.width or scan.picture.width,
        height=scan.spec.height or scan.picture.height,
        pixel_format=scan.spec.pixel_format or scan.picture.pixel_format,
        reorder_depth=min(
            display_order.reorder_depth(packet_frames[packet_frames >= 0]),
            display_order.MAX_REORDER,
        ),
        interchangeable=scan.syntax.self_contained and not (scan.headers or scan.side_data),
    )
    info = StreamInfo(
        container=scan.container,
        stream_index=scan.stream_index,
        spec=spec,
        geometry=geometry,
        time_base=scan.time_base,
        end_tick=end_tick,
        average_rate=average_rate,
        evidence=evidence,
        audio_tracks=scan.audio_tracks,
        edit_lead=edit_lead(source, scan.stream_index) if scan.container == "mp4" else 0,
        truncated=scan.truncated,
        skippable=not (flags & Trait.IRREGULAR).any(),
        headers=tuple(scan.headers),
        side_data=tuple(scan.side_data),
    )
    packet_frames[doubtful] = -1  # such a frame never comes out, so reading it raises
    demuxed = bool(rows["offset"].min() < 0)
    by_demuxer = slice(None if demuxed else 0)
    return VideoIndex(
        with_appearance(info, scan.appearance),
        offsets=rows["position" if demuxed else "offset"].copy(),
        sizes=np.where(flags & CORRUPT, 0, rows["size"]).astype(np.int32),
        packet_frames=packet_frames,
        frame_packets=frame_packets,
        ticks=ticks,
        entries=entries,
        entry_frames=entry_frames,
        checksums=rows["checksum"][by_demuxer].astype(np.uint32),
        seek_ticks=np.where(rows["dts"] == NO_TIME, rows["pts"], rows["dts"])[by_demuxer].copy(),
        disposable=flags & (Trait.DISPOSABLE | CORRUPT) == Trait.DISPOSABLE,
    )


def _possible_starts(scan: Scan) -> NDArray[np.bool_]:
    """Which packets claim that decoding may start at them."""
    flags = scan.rows["flags"]
    if scan.spec.codec in _ALWAYS_CUMULATIVE:
        return np.asarray(np.arange(len(flags)) == 0)
    if scan.intra_only:
        return np.ones(len(flags), dtype=np.bool_)
    if not scan.syntax.understood:
        return np.asarray(flags & KEY != 0)
    # A damaged keyframe still starts a group, whose frames then raise.
    return np.asarray(
        (flags & Trait.ENTRY != 0) | (flags & (KEY | Trait.MALFORMED) == KEY | Trait.MALFORMED)
    )


def _evident_order(scan: Scan, starts: NDArray[np.bool_], first: int) -> Int32s | None:
    """The packet of each frame, if timestamps and headers leave no doubt about it."""
    rows, syntax = scan.rows, scan.syntax
    flags, pts = rows["flags"], rows["pts"]
    if (
        not (syntax.understood or scan.intra_only)
        or not starts[first]
        or (flags & Trait.IRREGULAR).any()
    ):
        return None
    pictures = flags & Trait.NO_PICTURE == 0
    pictures[:first] = False
    shown = pictures & (flags & HIDDEN == 0)
    if syntax.reorder_depth == 0 or not (flags & Trait.BIDIRECTIONAL).any():
        in_order = syntax.reorder_depth == 0 or scan.container in _UNTIMED
        if in_order or display_order.reorder_depth(pts[shown & (pts != NO_TIME)]) == 0:
            return np.flatnonzero(shown).astype(np.int32)
    if scan.container in DECODE_TIMES_ONLY | _UNTIMED or not shown.any():
        return None
    times = pts[shown]
    dts = rows["dts"][shown & (rows["dts"] != NO_TIME)]
    intact_depth = display_order.reorder_depth(pts[shown & (flags & CORRUPT == 0)])
    if (
        times.min() < max(pts[first], NO_TIME + 1)  # missing, or in a group that was cut off
        or not 0 < display_order.reorder_depth(times) <= display_order.MAX_REORDER
        or intact_depth > (syntax.reorder_depth or intact_depth)  # decoders obey the header
        or len(np.unique(times)) < len(times)
        or (scan.container != "matroska" and (dts[1:] < dts[:-1]).any())  # the clock restarts
    ):
        return None
    return display_order.order_by_time(pts, shown)


def _frame_ticks(scan: Scan, frame_packets: Int32s) -> Int64s:
    """Each frame's time, from the best clock that the container keeps."""
    rows = scan.rows
    rate = scan.stated_rate or 25
    durations = (
        _with_second_fields(scan, frame_packets) if scan.syntax.has_fields else rows["duration"]
    )
    usual = int(np.median(durations)) or max(round(1 / (rate * scan.time_base)), 1)
    if scan.container in _UNTIMED:
        return np.arange(len(frame_packets), dtype=np.int64) * usual
    if scan.container in DECODE_TIMES_ONLY:
        return display_order.repair_times(rows["dts"][np.sort(frame_packets)], usual)
    return display_order.repair_times(rows["pts"][frame_packets], usual)


def _with_second_fields(scan: Scan, frame_packets: Int32s) -> Int64s:
    """Each frame's duration. A second field is a packet of its own, which shows no frame."""
    unshown = np.append(scan.rows["duration"], 0)
    unshown[frame_packets] = 0
    durations: Int64s = scan.rows["duration"][frame_packets] + unshown[frame_packets + 1]
    return durations


def _end_and_rate(scan: Scan, ticks: Int64s, last_packet: int) -> tuple[int, Fraction]:
    """When the last frame ends, and the frames per second."""
    duration, stated = int(scan.rows["duration"][last_packet]), scan.stated_rate
    if scan.syntax.has_fields and display_order.lasts_one_field(ticks, duration):
        if stated and display_order.lasts_one_field(ticks, round(1 / (stated * scan.time_base))):
            stated /= 2  # the container counts fields too
        duration = 0
    end_tick = int(ticks[-1]) + display_order.frame_step(ticks, duration, scan.time_base)
    return end_tick, display_order.average_rate(ticks, end_tick, scan.time_base, stated)
