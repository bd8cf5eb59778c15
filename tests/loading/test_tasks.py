"""How samples are shared out among workers and travel back, which never changes a batch."""

import os
import pickle
import random
import time

import numpy as np
import pytest

import framefeed as ff
from framefeed.loading.reading.columns import joined, listed, packed, selected
from framefeed.loading.workers import prefetch, shared_memory
from framefeed.loading.workers.pool import Pool
from tests.loading.helpers import Logged, contents, epochs

VALUES = [
    lambda n: n,
    lambda n: {},
    lambda n: np.float32(n),
    lambda n: np.int64(n),
    lambda n: np.array(n),
    lambda n: np.str_("x" * n),
    lambda n: np.full(3, n, ">i2"),
    lambda n: np.full((n, 2), n, np.float16),
    lambda n: np.array([str(n), None]),
    lambda n: np.ma.array([n, n], mask=[0, 1]),
    lambda n: {"a": np.full(2, n), "b": {"c": np.bool_(n % 2), "d": [n]}},
    lambda n: {"b": n, "a": np.full(2, n)},
    lambda n: {"a": np.full(2, n), "b": n},
    lambda n: {(1, True, 1.0, np.int64(1))[n]: n},
]


def exactly(value):
    if isinstance(value, dict):
        return [(repr(key), exactly(each)) for key, each in value.items()]
    return type(value), repr(value), getattr(value, "dtype", None), np.shape(value)


@pytest.mark.parametrize("kinds", [1, 2])
def test_columns_give_back_the_values_that_went_in(kinds):
    rng = random.Random(kinds)
    for _ in range(150):
        makers = rng.sample(VALUES, kinds)
        parts = [[rng.choice(makers)(rng.randrange(4)) for _ in range(n)] for n in (2, 3, 2)]
        parts[0] = parts[0][: rng.randint(1, 2)]
        values = [value for part in parts for value in part]
        rows = rng.sample(range(len(values)), 4)
        column = joined([pickle.loads(pickle.dumps(packed(part), 5)) for part in parts])
        found = listed(selected(column, rows))
        assert [exactly(each) for each in found] == [exactly(values[row]) for row in rows]


def test_small_arrays_in_fields_travel_as_one():
    column = packed([{"action": np.full((50, 6), row, np.float32)} for row in range(64)])
    assert column["action"].shape == (64, 50, 6)


@pytest.fixture
def task_sizes(monkeypatch):
    sizes, submit = [], Pool.submit

    def counting(self, task, *others):
        sizes.append(len(task))
        submit(self, task, *others)

    monkeypatch.setattr(Pool, "submit", counting)
    monkeypatch.setattr(prefetch, "_TASK_SECONDS", 1e6)
    monkeypatch.setattr(prefetch, "_OVERDUE_SECONDS", 1e6)
    return sizes


@pytest.mark.filterwarnings("ignore:The loader has")
@pytest.mark.parametrize("collate", ["stack", "list"])
@pytest.mark.parametrize("overdue", [0, 1e6])
@pytest.mark.slow
def test_long_tasks_and_those_handed_back_give_the_same_batches(
    samples, broken, task_sizes, monkeypatch, collate, overdue
):
    monkeypatch.setattr(prefetch, "_OVERDUE_SECONDS", overdue)
    dataset = [
        samples[n % 6].replace(label=np.float32(n), fields={"state": np.arange(3) + n})
        for n in range(15)
    ]
    options = {"batch_size": 8, "collate": collate, "on_error": "skip"}
    expected = epochs([broken, *dataset], 4, **options)
    assert epochs([broken, *dataset], 4, workers=2, **options) == expected
    assert max(task_sizes) >= 4
    after_long = task_sizes[next(n for n, size in enumerate(task_sizes) if size >= 4) :]
    assert overdue or after_long.count(1) >= 8


def test_each_sample_keeps_its_own_metadata(samples, video_path, task_sizes):
    dataset = [*samples[:2], ff.Sample(video_path)] * 2
    options = {"transform": ff.Resize((8, 8)), "batch_size": 6, "workers": 1, "shuffle": False}
    with ff.Loader(dataset, ff.EvenClips(1), **options) as loader:
        *_, batch = (batch for _ in range(5) for batch in loader)
    assert type(batch.metadata) is list and max(task_sizes) == 6
    assert batch.metadata == [sample.open().metadata for sample in dataset]
    assert batch.metadata[1] != batch.metadata[2]


def test_the_caller_makes_no_samples_for_a_batch_that_is_one_task(samples, tmp_path, task_sizes):
    dataset = Logged(samples, tmp_path / "log")
    dataset.shares_videos = True
    with ff.Loader(dataset, ff.EvenClips(1), batch_size=6, workers=1) as loader:
        list(loader)
        at_first = dataset.column(0).count(os.getpid())
        assert sum(len(batch) for _ in range(5) for batch in loader) == 30
    assert dataset.column(0).count(os.getpid()) == at_first > 0


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_memory_is_used_again_although_shapes_vary(video_path, monkeypatch, workers):
    made = []
    for kind in (shared_memory._Buffer, shared_memory.MappedRange):

        def counting(self, *arguments, init=kind.__init__):
            made.append(arguments)
            init(self, *arguments)

        monkeypatch.setattr(kind, "__init__", counting)
    dataset = [ff.Sample(video_path, frame_range=(0, length)) for length in (1, 3, 9, 2, 7)]
    options = {"transform": ff.Resize((32, 32)), "workers": workers, "prefetch": 2}
    with ff.Loader(dataset, **options) as loader:
        found = [contents(batch) for _ in range(20) for batch in loader]
    assert len(made) <= 20  # for 100 batches
    reference = ff.Loader(dataset, transform=options["transform"], workers=0)
    assert found[:10] == [contents(batch) for batch in [*reference, *reference]]


@pytest.mark.slow
def test_a_long_task_of_slow_samples_is_no_stall(video_path, task_sizes):
    caller = os.getpid()

    class Videos:
        def __len__(self):
            return 80

        def __getitem__(self, number):
            time.sleep(0.1 * (number >= 60 and os.getpid() != caller))
            return ff.Sample(video_path, key=str(number))

    options = {"batch_size": 20, "workers": 1, "shuffle": False, "prefetch": 1}
    with ff.Loader(Videos(), ff.UniformFrames(1), **options) as loader:
        batches = iter(loader)
        next(batches), next(batches), next(batches)
        loader._prefetcher.pool._timeout = 1
        assert len(next(batches)) == 20
    assert task_sizes[-2] == 20
