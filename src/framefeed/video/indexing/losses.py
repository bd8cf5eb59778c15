"""Gives packets that the demuxer lost to damage a row, so that later frames keep their indices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from framefeed.limits import FRAME_COUNT
from framefeed.sources import Source
from framefeed.video.index import Int64s
from framefeed.video.indexing.framing import WALKS, Verdict
from framefeed.video.indexing.order import MAX_REORDER, NO_TIME
from framefeed.video.indexing.scan import CORRUPT, ROW, Scan
from framefeed.video.syntax.base import ENTRY, MALFORMED, NO_PICTURE

Rows = NDArray[np.void]

_GAP = 1.5  # frame periods
_LONGEST_LOSS = 20_000  # frames; a longer gap is a damaged timestamp


def with_lost_packets(source: Source, scan: Scan) -> Scan:
    """The scan with an empty row for each lost packet, and damaged ones marked CORRUPT."""
    rows = scan.rows.copy()
    if scan.container == "avi":
        places, lost = _missing_from_avi_index(rows, scan.listed)
        stated_size = 8 + int.from_bytes(source.read(4, 4), "little", signed=True)
        truncated = stated_size > source.size or scan.rows["flags"][-1] & CORRUPT
    else:
        breaks = _find_breaks(source, scan, rows)
        places, lost = _missing_in_time(rows, breaks)
        truncated = len(rows) - 1 in breaks
    if not (len(lost) or truncated):
        return replace(scan, rows=rows)
    FRAME_COUNT.check(len(rows) + len(lost), source.name, "the video")

    def moved(number: int) -> int:
        return number + int(places.searchsorted(number, side="right"))

    return replace(
        scan,
        rows=np.insert(rows, places, lost),
        truncated=bool(truncated),
        headers=[(number and moved(number), sets) for number, sets in scan.headers],
        side_data=[(moved(number), kind, content) for number, kind, content in scan.side_data],
    )


def _lost_rows(count: int) -> Rows:
    rows = np.zeros(count, ROW)
    rows["position"], rows["pts"], rows["dts"] = -1, NO_TIME, NO_TIME
    rows["flags"] = MALFORMED | CORRUPT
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


def _find_breaks(source: Source, scan: Scan, rows: Rows) -> list[int]:
    """The packets after which something is lost. Corrects the CORRUPT flags in `rows`."""
    flags, walk = rows["flags"], WALKS.get(scan.container)
    placed = np.flatnonzero(rows["position"] >= 0)
    if walk is None or not len(placed) or (scan.container == "matroska" and rows["offset"][-1] < 0):
        return [len(rows) - 1] if flags[-1] & CORRUPT else []
    suspect = flags & CORRUPT != 0
    suspect[np.concatenate(_gaps(rows)[:2])] = True
    if suspect.any():  # the packets around a gap in time may be stored some way from the loss
        near = np.convolve(suspect, np.ones(2 * MAX_REORDER + 1))[MAX_REORDER:-MAX_REORDER]
        suspect = near > 0
    suspect[placed[-1]] = True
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
            verdict = None if is_last or flags[after] & ENTRY else Verdict.LOSS_WITHIN
        if verdict == Verdict.LOSS_WITHIN:
            flags[number:after] |= CORRUPT
        if verdict in (Verdict.LOSS_WITHIN, Verdict.LOSS_AFTER):
            breaks.append(after - 1)
    return breaks


def _gaps(rows: Rows) -> tuple[Int64s, Int64s, float]:
    """The packets shown just before and just after each gap in time, and the frame period."""
    timed = np.flatnonzero((rows["pts"] != NO_TIME) & (rows["flags"] & NO_PICTURE == 0))
    timed = timed[rows["pts"][timed].argsort(kind="stable")]
    steps = np.diff(rows["pts"][timed])
    forward = np.sort(steps[steps > 0])
    if not len(forward):
        return timed[:0], timed[:0], 1.0
    regular = forward[forward < _GAP * int(forward[len(forward) // 2])]
    period = float(regular.mean())
    wide = np.flatnonzero(steps >= _GAP * period)
    return timed[wide], timed[wide + 1], period


def _missing_in_time(rows: Rows, breaks: list[int]) -> tuple[Int64s, Rows]:
    """A row for each frame period that is empty beside a break."""
    places: list[int] = []
    times: list[int] = []
    if breaks:
        before, after, period = _gaps(rows)
        sites = np.array(breaks) + 1
        for earlier, later in zip(before.tolist(), after.tolist(), strict=True):
            site = int(sites[np.abs(2 * sites - 1 - earlier - later).argmin()])
            start, stop = int(rows["pts"][earlier]), int(rows["pts"][later])
            periods = round((stop - start) / period)
            reach = min(abs(site - earlier), abs(site - later))
            if reach <= MAX_REORDER and periods <= _LONGEST_LOSS:
                places += [site] * (periods - 1)
                times += [start + (stop - start) * nth // periods for nth in range(1, periods)]
    # Where no frame seems to be missing, later ones may still depend on what was lost.
    unseen = [number + 1 for number in set(breaks) - {place - 1 for place in places}]
    unseen = [place for place in unseen if place < len(rows)]
    lost = _lost_rows(len(places) + len(unseen))
    lost["pts"][: len(times)] = times
    lost["flags"][len(times) :] |= NO_PICTURE
    all_places = np.array(places + unseen, dtype=np.int64)
    order = all_places.argsort(kind="stable")
    return all_places[order], lost[order]
