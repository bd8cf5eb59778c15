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
from framefeed.backends.cpu import KEYFRAME_MARK
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index import Int32s
from framefeed.video.indexing.order import MAX_REORDER, NO_TIME, reorder_depth
from framefeed.video.indexing.scan import CORRUPT, DECODE_TIMES_ONLY, Scan
from framefeed.video.syntax.base import MALFORMED, NO_PICTURE


class Learned(NamedTuple):
    order: Int32s  # the packets that show a frame, or would if they were whole
    intra: NDArray[np.bool_]  # by packet: the decoder called it a keyframe
    doubtful: Int32s  # whole packets whose place among lost ones is unknown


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
        for number, packet in zip(
            np.flatnonzero(scan.rows["size"]).tolist(), packets, strict=False
        ):
            try:
                if number >= first:
                    side_data = changes.get(number, {})
                    if packet.is_keyframe and not scan.syntax.understood:
                        side_data |= KEYFRAME_MARK
                    note(channel.send(bytes(packet), number, side_data=side_data))
            except PacketRejectedError:
                rejected[number] = True
        try:
            note(channel.drain())
        except PacketRejectedError:
            rejected[-1] = True

    flags = scan.rows["flags"]
    broken = rejected | (flags & (MALFORMED | CORRUPT) != 0)
    # A decoder may drop what depends on a broken packet without a word.
    numbers = np.arange(count)
    last_broken = np.maximum.accumulate(np.where(broken, numbers, -1))
    spoiled = last_broken >= np.maximum.accumulate(np.where(intra & ~broken, numbers, 0))
    lost = np.flatnonzero(spoiled & ~seen & (flags & NO_PICTURE == 0))
    order = np.array(shown, dtype=np.int32)
    if not len(order):
        return Learned(order, intra, order)
    lost = lost[lost > order.min()]  # earlier ones belong to a group whose start was cut off
    pts = scan.rows["pts"]
    if _has_true_times(scan, order, lost):
        lost = lost[pts[lost] > pts[order[0]]]
        lost = lost[pts[lost].argsort(kind="stable")]
        return Learned(np.insert(order, pts[order].searchsorted(pts[lost]), lost), intra, order[:0])
    # After every frame that is stored earlier: those are the ones that may be intact.
    earliest_from = np.minimum.accumulate(order[::-1])[::-1]
    whole = np.insert(order, earliest_from.searchsorted(lost), lost)
    cuts = np.flatnonzero(np.diff(spoiled, prepend=False) & spoiled).tolist()
    return Learned(whole, intra, _overtaken(order, cuts + [count] * scan.truncated))


def _has_true_times(scan: Scan, order: Int32s, lost: NDArray[np.intp]) -> bool:
    pts = scan.rows["pts"]
    known = scan.container not in DECODE_TIMES_ONLY and pts[np.append(order, lost)].min() > NO_TIME
    return bool(known and (np.diff(pts[order]) > 0).all())


def _overtaken(order: Int32s, cuts: list[int]) -> Int32s:
    """The last frames before each cut, which a frame lost to the cut might have come before."""
    depth = min(reorder_depth(order), MAX_REORDER)
    held = [order[order < cut][::-1][:depth] for cut in cuts if depth]
    return np.concatenate([order[:0], *held])
