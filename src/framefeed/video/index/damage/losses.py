"""Gives packets that the demuxer lost to damage a row, so that later frames keep their indices."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from framefeed.bitstream.syntax import Trait
from framefeed.limits import FRAME_COUNT
from framefeed.sources import Source
from framefeed.video.index.damage.endings import GAP, drop_cut_end, stated_size
from framefeed.video.index.damage.framing import WALKS, Verdict
from framefeed.video.index.display_order import MAX_REORDER, NO_TIME, reorder_depth
from framefeed.video.index.scan import CORRUPT, ENDS_BLANK, HIDDEN, ROW, Scan
from framefeed.video.index.tables import Int64s

Rows = NDArray[np.void]

_JITTER = 0.2  # frame periods
_USUAL_RUN = 4  # frames from one P-picture to the next
_RATE_WINDOW = 8  # frames on either side of a loss, which give the rate there
_LONGEST_LOSS = 20_000  # frames; a longer gap is a damaged timestamp


def add_lost_packets(source: Source, scan: Scan) -> None:
    """Give the scan an empty row for each lost packet, and mark damaged ones CORRUPT."""
    rows, flags = scan.rows, scan.rows["flags"]
    if scan.syntax.understood:
        flags[:-1][(flags[:-1] & ENDS_BLANK != 0) & (flags[1:] & Trait.MALFORMED != 0)] |= CORRUPT
    if scan.container == "asf":  # a gap shows in its decode times as well as in any others
        rows["pts"] = rows["dts"]
    if scan.container == "avi":
        scan.truncated = stated_size(source, "avi") > source.size or bool(flags[-1] & CORRUPT)
        places, lost = _missing_from_avi_index(rows, scan.listed)
    else:
        breaks = sorted({*_find_breaks(source, scan), *_forget_spoiled_times(scan)})
        if scan.tail and (scan.container != "mpegts" or len(rows) - 1 not in breaks):
            drop_cut_end(source, scan, _reorder_depth(scan, rows))
            breaks = [number for number in breaks if number < len(scan.rows)]
        scan.truncated |= len(scan.rows) - 1 in breaks
        places, lost = _missing_in_time(scan, breaks)
    if not len(lost):
        return
    FRAME_COUNT.check(len(scan.rows) + len(lost), source.name, "the video")

    def moved(number: int) -> int:
        return number + int(places.searchsorted(number, side="right"))

    scan.rows = np.insert(scan.rows, places, lost)
    scan.headers = [(number and moved(number), sets) for number, sets in scan.headers]
    scan.side_data = [(moved(number), kind, content) for number, kind, content in scan.side_data]


def _lost_rows(count: int) -> Rows:
    rows = np.zeros(count, ROW)
    rows["position"], rows["pts"], rows["dts"] = -1, NO_TIME, NO_TIME
    rows["flags"] = Trait.MALFORMED | CORRUPT
    return rows


def _missing_from_avi_index(rows: Rows, listed: Int64s) -> tuple[Int64s, Rows]:
    """Which chunks of the file's own index never came. Corrects the times of those that did."""
    positions, times = listed[:, 0] + 8, listed[:, 1]  # past the chunk's header
    found = np.isin(positions, rows["position"])
    if found.all() or found.sum() != len(rows) or (np.diff(positions) <= 0).any():
        return np.empty(0, np.int64), _lost_rows(0)
    rows["dts"] = times[found]
    lost = _lost_rows(int((~found).sum()))
    lost["dts"] = times[~found]
    places = found.cumsum()[~found]
    rows["flags"][places[places > 0] - 1] |= CORRUPT  # the damage began before the next header
    return places, lost


def _find_breaks(source: Source, scan: Scan) -> list[int]:
    """The packets after which something is lost. Corrects the CORRUPT flags."""
    rows, flags, walk = scan.rows, scan.rows["flags"], WALKS.get(scan.container)
    placed = np.flatnonzero(rows["position"] >= 0)
    if scan.container == "gif" and flags[-1] & Trait.MALFORMED:
        flags[-1] |= CORRUPT
    if scan.holes:
        return _breaks_at_holes(source, scan)
    if walk is None or not len(placed) or (scan.container == "matroska" and rows["offset"][-1] < 0):
        return [len(rows) - 1] if flags[-1] & CORRUPT else []
    suspect = flags & (CORRUPT | Trait.MALFORMED | ENDS_BLANK) != 0
    suspect[_beside_gaps(rows)] = True
    if suspect.any():  # the packets around a gap in time may be stored some way from the loss
        near = np.convolve(suspect, np.ones(2 * MAX_REORDER + 1))[MAX_REORDER:-MAX_REORDER]
        suspect = near > 0
    suspect[placed[-MAX_REORDER:]] = True  # a loss there may leave no gap
    if scan.container == "mpegts":
        flags &= ~CORRUPT  # FFmpeg flags the wrong packet, and whole ones where segments meet

    breaks = []
    for at in np.flatnonzero(suspect[placed]).tolist():
        number, is_last = int(placed[at]), at + 1 == len(placed)
        after = len(rows) if is_last else int(placed[at + 1])
        following = source.size if is_last else int(rows["position"][after])
        position, end = int(rows["position"][number]), rows["offset"][number] + rows["size"][number]
        verdict = walk(source, position, int(end), following) if following > position else None
        if verdict == Verdict.SEAM:
            verdict = None if is_last or flags[after] & Trait.ENTRY else Verdict.LOSS_WITHIN
        if verdict == Verdict.LOSS_WITHIN:
            flags[number:after] |= CORRUPT
        if verdict in (Verdict.LOSS_WITHIN, Verdict.LOSS_AFTER):
            breaks.append(after - 1)
    if len(rows) - 1 not in breaks and stated_size(source, scan.container) > source.size:
        breaks.append(len(rows) - 1)
    return breaks


def _breaks_at_holes(source: Source, scan: Scan) -> list[int]:
    """The last packet before each broken fragment of an MP4, or before its cut."""
    rows, breaks = scan.rows, set()
    for start, end in scan.holes:
        if (last := int((rows["position"] < start).sum()) - 1) >= 0:
            breaks.add(last)
            if end < source.size and rows["position"][last] + rows["size"][last] == start:
                rows["flags"][last] |= CORRUPT  # the damage may begin inside it
    return sorted(breaks)


def _forget_spoiled_times(scan: Scan) -> list[int]:
    """The damaged packets that now count as lost, their time being another's or out of order."""
    flags, pts = scan.rows["flags"], scan.rows["pts"]
    damaged, timed = flags & (CORRUPT | Trait.MALFORMED) != 0, pts != NO_TIME
    if not damaged.any():
        return []
    whole = np.flatnonzero(timed & ~damaged & (flags & Trait.NO_PICTURE == 0))
    depth, forgotten = _reorder_depth(scan, scan.rows[whole]), []
    for number in np.flatnonzero(damaged & timed).tolist():
        at, own = int(whole.searchsorted(number)), pts[number]
        before = pts[whole[max(at - MAX_REORDER - 1, 0) : at]]
        after = pts[whole[at : at + MAX_REORDER + 1]]
        if (
            own in np.append(before, after)
            or (before > own).sum() > depth
            or (after < own).sum() > (MAX_REORDER if depth else 0)
        ):
            pts[number] = NO_TIME
            flags[number] |= Trait.NO_PICTURE | Trait.MALFORMED | CORRUPT
            forgotten.append(number)
    return forgotten


def _in_time(rows: Rows) -> Int64s:
    """The packets that show a picture at a known time, in the order of those times."""
    timed = np.flatnonzero((rows["pts"] != NO_TIME) & (rows["flags"] & Trait.NO_PICTURE == 0))
    return timed[rows["pts"][timed].argsort(kind="stable")]


def _period(steps: Int64s) -> float:
    """The usual one among steps in time; infinite if none goes forward."""
    forward = np.sort(steps[steps > 0])
    if not len(forward):
        return math.inf
    return float(forward[forward < GAP * int(forward[(len(forward) - 1) // 2])].mean())


def _beside_gaps(rows: Rows) -> Int64s:
    """The packets shown just before and just after each step longer than the usual or the last."""
    timed = _in_time(rows)
    steps = np.diff(rows["pts"][timed])
    last_steps = np.append(steps[:1], steps[:-1])
    wide = np.flatnonzero((steps > 0) & (steps >= GAP * np.minimum(last_steps, _period(steps))))
    return np.append(timed[wide], timed[wide + 1])


def _times_lost_at(rows: Rows, site: int, depth: int) -> dict[int, list[int]]:
    """The empty frame periods that packets lost before row `site` could fill, by their gap's start.

    Any other gap is a change of rate.
    """
    base = max(site - 2 * MAX_REORDER, 0)
    near = rows[base : site + 2 * MAX_REORDER]
    timed, site = _in_time(near), site - base
    times = near["pts"][timed]
    steps, stored_before = np.diff(times), timed < site
    whole_before = stored_before & (near["flags"][timed] & CORRUPT == 0)
    rank = int(stored_before.sum())
    period = _period(steps[max(rank - _RATE_WINDOW, 0) : rank + _RATE_WINDOW])
    if len(steps) < _RATE_WINDOW and near["duration"].max() > 0:  # perhaps all of them are gaps
        period = min(period, int(near["duration"].max()))
    # Of what is stored after a picture, only the B-pictures that follow at once are shown earlier.
    is_anchor = (near["flags"][timed] & (Trait.BIDIRECTIONAL | Trait.MALFORMED) == 0) | (depth == 0)
    next_anchor = timed[is_anchor & ~stored_before].min(initial=len(near))
    lost = {}
    for gap in np.flatnonzero(steps >= GAP * period).tolist():
        start, length = int(times[gap]), int(steps[gap])
        periods = round(length / period)
        if (
            whole_before[gap + 1 :].sum() <= depth
            and timed[: gap + 1].max() < next_anchor
            and gap - rank <= MAX_REORDER
            and periods <= _LONGEST_LOSS
        ):
            lost[start] = [start + length * nth // periods for nth in range(1, periods)]
    return lost


def _reorder_depth(scan: Scan, rows: Rows) -> int:
    """How many of the pictures stored before a lost one may be shown after it."""
    seen = reorder_depth(rows["pts"][np.sort(_in_time(rows))])
    declared = 0 if scan.intra_only else scan.syntax.reorder_depth
    if declared is None:  # only a long run in order shows that there are no B-frames
        declared = int(
            len(rows) < _RATE_WINDOW or bool((rows["flags"] & Trait.BIDIRECTIONAL).any())
        )
    return min(max(seen, declared), MAX_REORDER)


def _hide_uncountable_end(rows: Rows, depth: int) -> bool:
    """At a variable rate, leave out the frames that lost ones might precede; say if it was so."""
    timed = _in_time(rows)
    steps = np.diff(rows["pts"][timed[:-depth]])[-2 * _RATE_WINDOW :]
    last_steps = np.diff(rows["pts"][timed[-depth - 1 :]])
    if not len(steps):
        return False
    period = _period(steps)
    periods = last_steps / period
    longest = max(int((np.arange(len(timed)) - timed.argsort().argsort()).max()) + 1, _USUAL_RUN)
    if np.abs(steps / period - 1).max() < _JITTER and (
        np.abs(periods - periods.round().clip(1, longest)).max() < _JITTER
    ):
        return False
    anchors = np.flatnonzero(
        rows["flags"] & (Trait.BIDIRECTIONAL | Trait.MALFORMED | Trait.NO_PICTURE) == 0
    )
    last = timed[-depth:]
    rows["flags"][last[last >= anchors.max(initial=0)]] |= HIDDEN
    return True


def _missing_in_time(scan: Scan, breaks: list[int]) -> tuple[Int64s, Rows]:
    """A row for each frame period that is empty beside a break, and the place to insert it."""
    rows, sites = scan.rows, [number + 1 for number in breaks]
    depth = _reorder_depth(scan, rows) if breaks else 0
    if depth and len(rows) in sites and _hide_uncountable_end(rows, depth):
        sites.pop()
    filled: set[int] = set()
    missing: list[tuple[int, int]] = []
    for site in sites:
        gaps = _times_lost_at(rows, site, depth)
        own = [(site, time) for gap in gaps if gap not in filled for time in gaps[gap]]
        filled.update(gaps)
        # Where no frame seems to be missing, later ones may still depend on what was lost.
        missing += own if own or site == len(rows) else [(site, NO_TIME)]
    places, times = np.array(missing, dtype=np.int64).reshape(-1, 2).T
    lost = _lost_rows(len(places))
    lost["pts"] = times
    lost["flags"][times == NO_TIME] |= Trait.NO_PICTURE
    return places, lost
