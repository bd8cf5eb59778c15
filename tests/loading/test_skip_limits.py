"""A run that loses its data says so, and ends."""

import json
import pickle
import re
import shutil
import warnings

import pytest

import framefeed as ff
from framefeed.loading.reading import job
from tests.loading.helpers import start_script

pytestmark = pytest.mark.filterwarnings("ignore:The loader has")


def missing(count):
    return [ff.Sample(f"no/such/{number}.mp4") for number in range(count)]


def load(dataset, **options):
    options = {"workers": 0, "on_error": "skip", "shuffle": False, **options}
    return ff.Loader(dataset, ff.EvenClips(1), **options)


def steps_before_error(loader, match):
    sizes = []
    with pytest.raises(ff.DatasetError, match=match):
        sizes.extend(len(batch) for batch in loader)
    return len(sizes)


def test_the_first_skip_warns_and_so_does_a_growing_count(samples):
    with pytest.warns(UserWarning) as caught:
        list(load([samples[0], *missing(70)]))
    counts = [int(re.search(r"skipped (\d+)", str(each.message))[1]) for each in caught]
    assert counts == [1, 4, 16, 64]
    assert "no/such/0.mp4" in str(caught[0].message) and caught[0].filename == __file__


def test_slow_failures_do_not_hold_back_the_first_warning(monkeypatch):
    tried = []

    class Unreachable(list):
        def __getitem__(self, number):
            tried.append(number)
            raise ff.SourceError("timed out")

    monkeypatch.setattr(job, "perf_counter", lambda: 50.0 * len(tried))
    with pytest.warns(UserWarning, match="skipped 1 unreadable"):
        next(iter(load(Unreachable(missing(200)))))
    assert len(tried) < 10


def test_a_replacement_warns_and_sound_data_does_not(samples):
    with pytest.warns(UserWarning, match="replaced 1 unreadable sample "):
        list(load([samples[0], *missing(1)], on_error="replace"))
    with warnings.catch_warnings(action="error"):
        list(load(samples, max_skipped=0))


@pytest.mark.parametrize("workers", [0, 1])
def test_an_epoch_after_the_folder_has_vanished_ends_in_an_error(video_path, tmp_path, workers):
    path = shutil.copy(video_path, tmp_path / "video.mp4")
    dataset = [ff.Sample(path), *missing(99)]
    with load(dataset, batch_size=25, workers=workers, prefetch=0) as loader:
        assert sum(map(len, loader)) == 1
        path.rename(tmp_path / "away")
        assert steps_before_error(loader, r"None of the 100 .* epoch 1 .*no/such/98") == 4
        (tmp_path / "away").rename(path)
        assert loader.epoch == 2 and sum(map(len, loader)) == 1


def test_fewer_than_a_hundred_are_no_error_in_any_number_of_epochs():
    loader = load(missing(99), batch_size=50)
    assert [len(batch) for _ in range(2) for batch in loader] == [0] * 4


def test_a_loop_that_is_left_and_continued_counts_as_one():
    loader = load(missing(100), batch_size=50)
    next(iter(loader))
    next(iter(loader))
    assert steps_before_error(loader, "None of the 100") == 0


@pytest.mark.parametrize(("limit", "steps"), [(0, 2), (2, 6), (0.25, 8), (6, None), (0.5, None)])
def test_a_stricter_limit_is_a_number_or_a_share_of_each_epoch(samples, limit, steps):
    dataset = [each for pair in zip(samples, missing(6), strict=True) for each in pair]
    loader = pickle.loads(pickle.dumps(load(dataset, max_skipped=limit)))
    if steps is None:
        assert sum(len(batch) for _ in range(2) for batch in loader) == 12
    else:
        assert steps_before_error(loader, rf"max_skipped={limit} .*no/such") == steps


def test_replaced_samples_count_towards_the_limit(samples):
    loader = load([*missing(1), *samples], on_error="replace", max_skipped=0)
    assert steps_before_error(loader, "max_skipped=0") == 1


def test_ranks_that_cannot_reach_each_other_take_all_their_steps():
    loader = load(missing(10), max_skipped=0, rank=1, world_size=2)
    assert steps_before_error(loader, "max_skipped=0") == 5


@pytest.mark.parametrize("limit", [-1, 1.5, True, "1%", float("nan")])
def test_an_impossible_limit_is_refused(samples, limit):
    with pytest.raises(ff.OptionError, match="max_skipped"):
        load(samples, max_skipped=limit)


def test_a_limit_needs_something_to_limit(samples):
    with pytest.raises(ff.OptionError, match='needs on_error="skip"'):
        load(samples, max_skipped=3, on_error="raise")


RANK = """
    import datetime, json, sys, warnings
    import torch, torch.distributed as dist
    import framefeed as ff
    from framefeed.integrations.torch import DataLoader
    from framefeed.loading.order import meeting

    warnings.simplefilter("ignore")
    video, rendezvous, rank = sys.argv[1], sys.argv[2], int(sys.argv[3])
    timeout = datetime.timedelta(seconds=100)
    dist.init_process_group("gloo", rendezvous, timeout, world_size=2, rank=rank)
    good, bad = ff.Sample(video, frame_range=(0, 1)), ff.Sample("no/such.mp4")

    def run(kind, dataset, together=True, batch_size=25, **options):
        options.update(workers=0, shuffle=False, on_error="skip", batch_size=batch_size)
        steps, error = 0, None
        try:
            for _ in kind(dataset, **options):
                steps += 1
                if together:
                    dist.all_reduce(torch.ones(1))
        except ff.DatasetError as caught:
            error = str(caught)[:65]
        return steps, error

    found = {}
    for kind in (ff.Loader, DataLoader):
        found[kind.__name__] = [
            run(kind, [good, bad] * 100),
            run(kind, [good, bad] * 100, together=False),
            run(kind, [bad] * 100),
            run(kind, [bad] * 2 + [good] * 202, batch_size=1, max_skipped=1),
            run(kind, [bad, good, good, good], max_skipped=0.25),
        ]
        dist.barrier()
    meeting._LATE_SECONDS = 0.05
    if rank == 0:
        assert run(ff.Loader, [good] * 3, together=False) == (1, None)
    dist.barrier()
    print(json.dumps(found))
    dist.destroy_process_group()
"""


@pytest.mark.slow
def test_two_ranks_raise_together_at_the_same_step(video_path, tmp_path):
    pytest.importorskip("torch")
    ranks = []
    try:
        for rank in "01":
            (tmp_path / rank).mkdir()
            arguments = video_path, (tmp_path / "store").as_uri(), rank
            ranks.append(start_script(tmp_path / rank, RANK, *arguments, GLOO_SOCKET_IFNAME="lo"))
        first, second = (json.loads(rank.communicate(timeout=300)[0]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert first == second
    one_rank = "None of the 100 samples tried in epoch 0 on rank 1 could be read."
    for kind, steps in ("Loader", 4), ("DataLoader", 3):  # it raises in place of the last batch
        training, evaluating, both, early, within = first[kind]
        assert training == evaluating == [steps, one_rank]
        assert both[0] == steps - 2 and "None of the 100 samples" in both[1]
        assert early[0] == 2 and "more unreadable samples (2)" in early[1]
        assert within == [1, None]
