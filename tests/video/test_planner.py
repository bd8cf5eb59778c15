"""The planner, on indexes written by hand."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from framefeed.video.decoding.planner import Run, cost, join, plan, spread, useful_threads
from framefeed.video.index.tables import Evidence, VideoIndex


def index_of(stored_order, entries):
    """An index whose packet `p` shows frame `stored_order[p]`."""
    shown, entries = np.array(stored_order, np.int32), np.array(entries, np.int32)
    return VideoIndex(
        info=SimpleNamespace(evidence=Evidence.HEADER),
        offsets=np.arange(len(shown)),
        sizes=np.ones_like(shown),
        packet_frames=shown,
        frame_packets=shown.argsort().astype(np.int32),
        ticks=np.arange(len(shown)),
        entries=entries,
        entry_frames=shown[entries],
    )


CLOSED = index_of([0, 3, 1, 2, 4, 7, 5, 6], entries=[0, 4])
OPEN = index_of([0, 3, 1, 2, 6, 4, 5, 7], entries=[0, 4])  # 4 and 5 are stored after keyframe 6


def test_a_run_ends_at_the_last_packet_needed():
    assert plan(CLOSED, [3]) == [Run(0, 2, [3])]
    assert plan(CLOSED, [1, 3]) == [Run(0, 3, [1, 3])]


def test_each_group_gets_a_run():
    assert plan(CLOSED, [0, 4, 7]) == [Run(0, 1, [0]), Run(4, 6, [4, 7])]


def test_a_frame_shown_before_its_keyframe_needs_the_group_before():
    assert plan(OPEN, [4, 6]) == [Run(0, 6, [4]), Run(4, 5, [6])]


def test_runs_that_touch_or_overlap_are_joined():
    assert join(plan(OPEN, [4, 6])) == [Run(0, 6, [4, 6])]
    assert join(plan(CLOSED, [2, 4])) == [Run(0, 5, [2, 4])]
    assert join(plan(CLOSED, [1, 4])) == [Run(0, 3, [1]), Run(4, 5, [4])]


@st.composite
def requests(draw):
    """An index of closed groups, each stored in any order after its keyframe, and some frames."""
    order, entries = [], []
    for length in draw(st.lists(st.integers(1, 9), min_size=1, max_size=8)):
        start = len(order)
        entries.append(start)
        order += [start, *draw(st.permutations(range(start + 1, start + length)))]
    return order, entries, sorted(draw(st.sets(st.sampled_from(order), min_size=1)))


@given(requests())
def test_a_plan_holds_exactly_the_packets_needed(request_):
    order, entries, frames = request_
    needed = set()
    for packet in map(order.index, frames):
        needed.update(range(max(entry for entry in entries if entry <= packet), packet + 1))

    runs = plan(index_of(order, entries), frames)

    for each in (join(runs), runs):  # in this order, to show that joining leaves `runs` alone
        assert [p for run in each for p in range(run.start, run.stop)] == sorted(needed)
        assert [frame for run in each for frame in run.frames] == frames
        assert cost(each) == len(needed)


@given(requests(), st.integers(1, 5))
def test_spreading_deals_each_run_once(request_, threads):
    order, entries, frames = request_
    runs = plan(index_of(order, entries), frames)

    pieces = spread(runs, threads)

    assert all(piece and piece == sorted(piece) for piece in pieces)
    assert sorted(frame for piece in pieces for run in piece for frame in run.frames) == frames
    assert join(sorted(run for piece in pieces for run in piece)) == join(runs)
    assert 1 <= useful_threads(runs, threads) <= min(threads, len(runs))


def test_short_runs_are_dealt_in_stretches_and_long_ones_first():
    runs = [Run(start, start + 1, [start]) for start in range(120)] + [Run(120, 160, [159])]

    assert [cost(piece) for piece in spread(runs, 2)] == [40] + [10] * 12


@pytest.mark.parametrize(
    ("lengths", "expected"), [([100], 1), ([100, 10], 1), ([100, 60], 2), ([50] * 9, 4)]
)
def test_a_thread_gets_a_decoder_only_if_it_has_enough_to_do(lengths, expected):
    runs = [Run(100 * n, 100 * n + length, [100 * n]) for n, length in enumerate(lengths)]

    assert useful_threads(runs, 4) == expected
