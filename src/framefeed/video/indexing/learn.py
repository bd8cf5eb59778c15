"""Learns which packets show a frame, and in what order, by decoding them all once."""

from __future__ import annotations

from array import array
from contextlib import closing
from typing import NamedTuple

import numpy as np
from av import VideoFrame
from av.video.frame import PictureType
from numpy.typing import NDArray

from framefeed.backends import PacketRejectedError, open_channel
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index import Int32s
from framefeed.video.indexing.order import MAX_REORDER, NO_TIME
from framefeed.video.indexing.scan import CORRUPT, Scan
from framefeed.video.syntax.base import MALFORMED, NO_PICTURE


class Learned(NamedTuple):
    order: Int32s  # the packets that show a frame, or would if they were whole
    intra: NDArray[np.bool_]  # by packet: the decoder called it a keyframe


def learn_order(source: Source, scan: Scan, first: int) -> Learned:
    """Decode from packet `first` to the end."""
    count = len(scan.rows)
    shown = array("i")
    seen, intra, rejected = (np.zeros(count, dtype=np.bool_) for _ in range(3))

    def note(frames: list[VideoFrame]) -> None:
        for frame in frames:
            number = frame.pts
            if number is not None and 0 <= number < count and not seen[number]:
                shown.append(number)
                seen[number] = True
                intra[number] = frame.key_frame and frame.pict_type <= PictureType.I

    changes: dict[int, dict[str, bytes]] = {}
    for number, kind, content in scan.side_data:
        changes.setdefault(max(number, first), {})[kind] = content
    # The deepest buffer, because a decoder that finds its own too shallow drops a picture.
    depth = MAX_REORDER - 1 if scan.spec.codec == "h264" else 0
    spec = scan.spec._replace(reorder_depth=depth)
    with Demuxer(source, light=True) as demuxer, closing(open_channel("CPU", spec)) as channel:
        packets = demuxer.packets(demuxer.video_stream(scan.stream_index))
        for number, packet in zip(range(count), packets, strict=False):
            try:
                if number >= first:
                    note(channel.send(bytes(packet), number, side_data=changes.get(number)))
            except PacketRejectedError:
                rejected[number] = True
        try:
            note(channel.drain())
        except PacketRejectedError:
            rejected[-1] = True

    flags = scan.rows["flags"]
    broken = (rejected | (flags & (MALFORMED | CORRUPT) != 0)) & (flags & NO_PICTURE == 0)
    order = np.array(shown, dtype=np.int32)
    return Learned(_with_lost_frames(order, np.flatnonzero(broken & ~seen), scan), intra)


def _with_lost_frames(order: Int32s, lost: NDArray[np.intp], scan: Scan) -> Int32s:
    """Give damaged packets a place, so that the frames after them keep their indices."""
    if not len(order):
        return order
    pts = scan.rows["pts"]
    lost = lost[lost > order.min()]  # earlier ones belong to a group whose start was cut off
    if len(lost) and pts.min() > NO_TIME and (np.diff(pts[order]) > 0).all():
        lost = lost[pts[lost] > pts[order[0]]]
        lost = lost[pts[lost].argsort(kind="stable")]
        return np.insert(order, pts[order].searchsorted(pts[lost]), lost)
    # After every frame that is stored earlier: those are the ones that may be intact.
    earliest_from = np.minimum.accumulate(order[::-1])[::-1]
    return np.insert(order, earliest_from.searchsorted(lost), lost)
