"""The planner, on indexes written by hand."""

from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from framefeed.video.index import Evidence, VideoIndex
from framefeed.video.planner import Run, cost, join, plan, spread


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

    lanes = spread(runs, threads)

    assert 1 <= len(lanes) <= threads
    assert all(lane and lane == sorted(lane) for lane in lanes)
    assert sorted(run for lane in lanes for run in lane) == runs


def test_equal_runs_are_spread_evenly():
    runs = [Run(start, start + 10, [start + 9]) for start in range(0, 60, 10)]

    assert [cost(lane) for lane in spread(runs, 3)] == [20, 20, 20]
