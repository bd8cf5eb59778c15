"""Learns which packets show a frame, and in what order, by decoding them all once."""

from __future__ import annotations

from array import array
from contextlib import closing
from typing import NamedTuple

import numpy as np
from av import VideoFrame
from av.video.frame import PictureType
from numpy.typing import NDArray

from framefeed.backends import CpuChannel, PacketRejectedError
from framefeed.backends.contexts import KEYFRAME_MARK
from framefeed.bitstream.syntax import Trait
from framefeed.sources import Source
from framefeed.video.demuxer import Demuxer
from framefeed.video.index.display_order import MAX_REORDER, NO_TIME, reorder_depth
from framefeed.video.index.scan import CORRUPT, DECODE_TIMES_ONLY, STUCK_AFTER_ERRORS, Scan
from framefeed.video.index.tables import Int32s


class DecodedOrder(NamedTuple):
    """What a decode from start to end has shown."""

    order: Int32s  # the packets that show a frame, or would if they were whole
    intra: NDArray[np.bool_]  # by packet: the decoder called it a keyframe
    doubtful: Int32s  # whole packets whose place among lost ones is unknown
    truncated: bool


def learn_order(source: Source, scan: Scan, first: int, *, begins_group: bool) -> DecodedOrder:
    """Decode from packet `first`, which may be a keyframe, to the end."""
    count = len(scan.rows)
    shown = array("i")
    seen, intra, rejected = (np.zeros(count, dtype=np.bool_) for _ in range(3))

    def record(frames: list[VideoFrame]) -> None:
        for frame in frames:
            number = frame.pts
            if number is not None and 0 <= number < count and not seen[number]:
                shown.append(number)
                seen[number] = True
                rejected[number] |= frame.is_corrupt and number == count - 1
                intra[number] = frame.key_frame and frame.pict_type <= PictureType.I

    def drain(last: int) -> None:
        try:
            record(channel.drain())
        except PacketRejectedError:
            rejected[last] = True

    flags = scan.rows["flags"]
    changes: dict[int, dict[str, bytes]] = {}
    for number, kind, content in scan.side_data:
        changes.setdefault(max(number, first), {})[kind] = content
    # The deepest buffer, because a decoder that finds its own too shallow drops a picture.
    depth = MAX_REORDER - 1 if scan.spec.codec == "h264" else 0
    spec = scan.spec._replace(reorder_depth=depth)
    with Demuxer.for_pictures(source) as demuxer, closing(CpuChannel(spec)) as channel:
        packets = demuxer.packets(demuxer.video_stream(scan.stream_index))
        for number, packet in zip(
            np.flatnonzero(scan.rows["size"]).tolist(), packets, strict=False
        ):
            if flags[number] & (Trait.MALFORMED | CORRUPT) == Trait.MALFORMED | CORRUPT:
                continue  # no read sends it either
            if number > first and flags[number - 1] & Trait.MALFORMED:
                # If a keyframe was lost, the decoder would mix the two groups' pictures.
                drain(number - 1)
                channel.reset()
            try:
                if number >= first:
                    side_data = changes.get(number, {})
                    if packet.is_keyframe and not scan.syntax.understood:
                        side_data |= KEYFRAME_MARK
                    record(channel.send(bytes(packet), number, side_data=side_data))
            except PacketRejectedError:
                rejected[number] = True
                if spec.codec in STUCK_AFTER_ERRORS:
                    channel.reset()
        drain(-1)

    truncated = scan.truncated or bool(rejected[-1])
    broken = rejected | (flags & (Trait.MALFORMED | CORRUPT) != 0)
    # A decoder may drop what depends on a broken packet without a word.
    numbers = np.arange(count)
    last_broken = np.maximum.accumulate(np.where(broken, numbers, -1))
    spoiled = last_broken >= np.maximum.accumulate(np.where(intra & ~broken, numbers, 0))
    order = np.array(shown, dtype=np.int32)
    if not len(order):
        return DecodedOrder(order, intra, order, truncated)
    # Unless the first keyframe is damaged, earlier packets are of a group whose start was cut off.
    origin = first if begins_group and broken[first] else int(order.min())
    # The B-pictures that open the group after damage are lost too; they precede its keyframe.
    anchors = np.maximum.accumulate(np.where(seen, numbers, 0))
    leading = intra[anchors] & spoiled[anchors - 1] & (anchors > origin) & ~spoiled
    leading &= flags & Trait.BIDIRECTIONAL != 0
    lost = np.flatnonzero((spoiled | leading) & ~seen & (flags & Trait.NO_PICTURE == 0))
    lost = lost[lost >= origin]
    pts = scan.rows["pts"]
    if _has_true_times(scan, order, lost):
        lost = lost[pts[lost] >= min(pts[origin], pts[order[0]])]
        lost = lost[pts[lost].argsort(kind="stable")]
        whole = np.insert(order, pts[order].searchsorted(pts[lost]), lost)
        return DecodedOrder(whole, intra, order[:0], scan.truncated)
    # After every frame that is stored earlier: those are the ones that may be intact.
    earliest_from = np.minimum.accumulate(order[::-1])[::-1]
    places = earliest_from.searchsorted(np.where(leading, anchors, numbers)[lost])
    whole = np.insert(order, places, lost)
    cuts = np.flatnonzero(np.diff(spoiled, prepend=False) & spoiled).tolist()
    cuts += [count] * (truncated and not scan.end_is_exact)
    return DecodedOrder(whole, intra, _overtaken(scan, order, cuts), truncated)


def _has_true_times(scan: Scan, order: Int32s, lost: NDArray[np.intp]) -> bool:
    """Whether the timestamps agree with the decoder's order, and so can place the lost packets."""
    pts = scan.rows["pts"]
    known = scan.container not in DECODE_TIMES_ONLY and pts[np.append(order, lost)].min() > NO_TIME
    return bool(known and (np.diff(pts[order]) > 0).all())


def _overtaken(scan: Scan, order: Int32s, cuts: list[int]) -> Int32s:
    """The last frames before each cut, which a frame lost to the cut might have come before."""
    depth = min(reorder_depth(order), MAX_REORDER)
    held = [order[order < cut][::-1][:depth] for cut in cuts if depth]
    # No picture is shown before those that are stored before an I- or P-picture, as a rule.
    unlike = Trait.BIDIRECTIONAL | Trait.IRREGULAR | Trait.MALFORMED | Trait.NO_PICTURE
    is_anchor = (scan.rows["flags"] & unlike == 0) & scan.syntax.understood
    shown_early = order > np.minimum.accumulate(order[::-1])[::-1]
    if is_anchor.any() and not is_anchor[order[shown_early]].any():
        anchors = np.maximum.accumulate(np.where(is_anchor, np.arange(len(is_anchor)), 0))
        held = [
            last[last >= anchors[min(cut, len(anchors) - 1)]]
            for last, cut in zip(held, cuts, strict=False)
        ]
    return np.concatenate([order[:0], *held])
