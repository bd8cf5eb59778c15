"""Order, ranks and resuming."""

import itertools
import json
import socket
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import framefeed as ff
from framefeed.loading.order.steps import OrderOptions, Place
from framefeed.loading.order.uniform import UniformOrder
from tests.loading.helpers import AUGMENT, Logged, contents, epochs, run_script


@pytest.fixture
def eleven(samples):
    return (samples * 2)[:11]


def load(dataset, **options):
    return ff.Loader(dataset, ff.RandomClip(2), **{"transform": AUGMENT, "workers": 0, **options})


def clips(batches):
    """Each sample that is not a repeat, with its pixels."""
    return sorted(
        (index, frames.tobytes())
        for batch in batches
        for index, frames, is_repeat in zip(
            batch.sample_indices, batch.frames, batch.is_repeat, strict=True
        )
        if not is_repeat
    )


@given(st.integers(1, 60), st.integers(1, 7), st.integers(1, 5), st.booleans(), st.data())
@pytest.mark.slow
def test_ranks_share_out_the_rest_of_an_epoch(length, batch_size, world_size, drop_last, data):
    start = data.draw(st.integers(0, length - 1))
    whole = UniformOrder(length, OrderOptions(3, True, length)).step(Place(2, 0)).draws
    assert sorted(draw.sample_index for draw in whole) == list(range(length))
    fresh, sizes = [], set()
    for rank in range(world_size):
        order = UniformOrder(length, OrderOptions(3, True, batch_size, drop_last, rank, world_size))
        place, own = Place(2, start), []
        while order.step_positions(place):
            draws, is_repeat, place = order.step(place)
            fresh += [draw for draw, repeat in zip(draws, is_repeat, strict=True) if not repeat]
            own.append(len(draws))
        assert len(own) == len(order.step_positions(Place(2, start)))
        sizes.add(tuple(own))
    (own,) = sizes
    dropped = (length - start) % (batch_size * world_size) if drop_last else 0
    assert sorted(fresh) == sorted(whole[start : length - dropped])
    assert sum(own) * world_size - len(fresh) < world_size


def test_every_order_is_about_equally_likely():
    order = UniformOrder(3, OrderOptions(0, True, 3))
    steps = [order.step(Place(epoch, 0)) for epoch in range(1200)]
    counts = Counter(tuple(draw.sample_index for draw in step.draws) for step in steps)
    assert len(counts) == 6 and all(160 < count < 240 for count in counts.values())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.slow
def test_resuming_after_any_batch_gives_the_rest(eleven, workers):
    expected = epochs(eleven, 2, batch_size=3, seed=5)
    for taken in range(5):
        with load(eleven, batch_size=3, seed=5, workers=workers) as first:
            head = [contents(batch) for batch in itertools.islice(first, taken)]
            state = json.loads(json.dumps(first.state_dict()))
        with load(eleven, batch_size=3, workers=workers) as second:
            second.load_state_dict(state)
            second.set_epoch(0)
            assert head + [contents(batch) for batch in second] == expected[:4]
            assert [contents(batch) for batch in second] == expected[4:]


@pytest.mark.parametrize(("before", "after"), [(2, 3), (3, 1), (1, 4)])
@pytest.mark.slow
def test_resuming_under_another_world_size(eleven, before, after):
    expected = clips(load(eleven))
    for taken in range(len(load(eleven, batch_size=2, rank=0, world_size=before)) + 1):
        old = [load(eleven, batch_size=2, rank=rank, world_size=before) for rank in range(before)]
        batches = [batch for loader in old for batch in itertools.islice(loader, taken)]
        assert all(loader.state_dict() == old[0].state_dict() for loader in old)
        for rank in range(after):
            new = load(eleven, batch_size=3, rank=rank, world_size=after)
            new.load_state_dict(old[0].state_dict())
            batches += new
        assert clips(batches) == expected


@pytest.mark.slow
def test_resuming_reads_nothing_that_was_delivered(samples, tmp_path):
    first = load(samples, batch_size=2)
    delivered = {i for batch in itertools.islice(first, 2) for i in batch.sample_indices}
    dataset = Logged(samples, tmp_path / "log")
    with load(dataset, batch_size=2, workers=2, prefetch=0) as second:
        second.load_state_dict(first.state_dict())
        list(second)
    assert sorted(dataset.column(1)) == sorted(set(range(6)) - delivered)


@pytest.mark.parametrize("workers", [0, 2])
def test_loops_continue_and_set_epoch_jumps(samples, workers):
    expected = epochs(samples, 3, batch_size=2)
    with load(samples, batch_size=2, workers=workers) as loader:
        assert [contents(next(iter(loader))) for _ in range(4)] == expected[:4]
        assert [contents(batch) for batch in loader] == expected[4:6]
        for epoch in (0, 0, 2, 1):
            loader.set_epoch(epoch)
            assert [contents(batch) for batch in loader] == expected[3 * epoch :][:3]
            assert loader.epoch == epoch + 1


SAVED = (
    '{"version": 1, "dataset_length": 11, "seed": 7, "shuffle": true, "epoch": 3, "position": 4}'
)


def test_a_state_of_version_1_means_what_it_always_did(eleven):
    loader = load(eleven, batch_size=11)
    loader.load_state_dict(json.loads(SAVED))
    assert loader.state_dict() == json.loads(SAVED)
    (batch,) = loader
    assert batch.sample_indices.tolist() == [7, 10, 6, 8, 9, 1, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"dataset_length": 12}, "12 samples.*has 11"),
        ({"version": 2}, "Upgrade"),
        ({"position": 12}, "impossible"),
        ({"epoch": "3"}, "'epoch'"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(eleven, change, message):
    with pytest.raises(ff.FramefeedError, match=message):
        load(eleven).load_state_dict(json.loads(SAVED) | change)


def test_ranks_come_from_the_environment(samples, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(ff.OptionError, match="rank is unknown"):
        next(iter(load(samples)))
    monkeypatch.setenv("RANK", "3")
    (batch,) = load(samples, batch_size=2, shuffle=False)
    assert (batch.sample_indices.tolist(), batch.is_repeat.tolist()) == ([3, 1], [False, True])
    assert len(load(samples, world_size=1)) == 6


def test_a_loader_keeps_the_rank_that_the_environment_gave_it(samples, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    loaders = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        loaders.append(load(samples, batch_size=3, shuffle=False))

    assert [next(iter(each)).sample_indices.tolist() for each in loaders] == [[0, 2, 4], [1, 3, 5]]


def test_the_rank_is_found_when_a_loop_starts(samples, monkeypatch):
    loader = load(samples, seed=1)
    loader.load_state_dict(load(samples, shuffle=False).state_dict())
    assert len(loader) == 6
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert len(loader) == 3
    monkeypatch.setenv("RANK", "1")
    assert [batch.sample_indices.item() for batch in loader] == [1, 3, 5]
    made_in_the_job = load(samples)
    monkeypatch.delenv("WORLD_SIZE")
    monkeypatch.delenv("RANK")
    assert (len(list(loader)), len(list(made_in_the_job))) == (6, 3)


@given(st.integers(1, 60), st.integers(1, 7), st.integers(1, 5))
def test_an_epoch_can_be_dealt_without_repeats_or_with_them_last(length, batch_size, world_size):
    def steps(dealing):
        options = OrderOptions(0, False, batch_size, False, 0, world_size, dealing)
        orders = [UniformOrder(length, options._replace(rank=r)) for r in range(world_size)]
        starts = orders[0].step_positions(Place(0, 0))
        return [order.step(Place(0, start)) for start in starts for order in orders]

    gathered = [draw.sample_index for step in steps("blocks") for draw in step.draws]
    assert gathered[:length] == list(range(length))
    once = steps("once")
    assert all(1 <= len(step.draws) <= batch_size for step in once)
    rows = [row for step in once for row in zip(step.draws, step.is_repeat, strict=True)]
    assert sorted(draw.sample_index for draw, repeat in rows if not repeat) == list(range(length))
    assert len(rows) == length or batch_size == 1 or length < world_size


TRAINING = """
    import json, os, sys
    import torch, torch.distributed as dist
    import framefeed as ff

    dist.init_process_group("gloo")
    del os.environ["RANK"], os.environ["WORLD_SIZE"]
    dataset = [*ff.open_dataset(sys.argv[1]), ff.Sample(sys.argv[2])]
    seen = torch.zeros(8, dtype=torch.int64)
    with ff.Loader(dataset, ff.RandomClip(2), workers=1, on_error="skip", device="cpu") as loader:
        for batch in loader:
            step = torch.bincount(batch.sample_indices[~batch.is_repeat], minlength=8)
            step[7] = 1
            dist.all_reduce(step)
            seen += step
    os.write(1, f"{json.dumps(seen.tolist())}\\n".encode())
    dist.destroy_process_group()
"""


@pytest.mark.slow
def test_a_torchrun_job_stays_in_step_with_an_unreadable_video(class_folder, broken, tmp_path):
    pytest.importorskip("torch")
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    output = run_script(
        tmp_path,
        TRAINING,
        class_folder,
        broken.video,
        launcher=[*launcher, f"--master-port={port}"],
        GLOO_SOCKET_IFNAME=socket.if_indextoname(1),
    )
    each_once_in_four_steps = [1, 1, 1, 1, 1, 1, 0, 2 * 4]
    assert [json.loads(line) for line in output.splitlines()] == [each_once_in_four_steps] * 2
