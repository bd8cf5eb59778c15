"""A toy order drives a loader, and nothing in the source names it."""

import json

import pytest

import framefeed as ff
from tests.seams.toy_order import Stairs
from tests.support import read_barcodes

WORKERS = pytest.mark.parametrize("workers", [0, 2])
EPOCHS = [[[5], [4, 3], [2, 1, 0]], [[4, 3, 2, 1, 0, 5]], [[3], [2, 1], [0, 5, 4]]]


@pytest.fixture
def samples(class_folder):
    return list(ff.open_dataset(class_folder))


def loader_of(dataset, **options):
    return ff.Loader(dataset, lambda times, rng: [0], **options)


def shown(batch):
    """The samples of a batch by their pictures: the first frame of sample s shows 100 s."""
    return [code // 100 for code in read_barcodes(batch.frames[:, 0])]


@WORKERS
@pytest.mark.slow
def test_the_order_decides_the_steps_and_their_sizes(samples, workers):
    with loader_of(Stairs(samples, top=5), workers=workers) as loader:
        for expected in EPOCHS:
            assert len(loader) == len(expected)
            assert list(map(shown, loader)) == expected


@WORKERS
@pytest.mark.slow
def test_it_resumes_from_a_state_of_its_own(samples, workers):
    first = loader_of(Stairs(samples, top=5), workers=0)
    next(iter(first))
    state = json.loads(json.dumps(first.state_dict()))
    assert state == {"version": 1, "stairs": 6, "top": 5, "epoch": 0, "position": 1}

    with loader_of(Stairs(samples, top=2), workers=workers) as second:
        second.load_state_dict(state)
        assert [list(map(shown, second)) for _ in range(2)] == [EPOCHS[0][1:], EPOCHS[1]]


def test_states_of_other_orders_are_refused(samples):
    stairs, plain = loader_of(Stairs(samples, top=5)), loader_of(samples)

    with pytest.raises(ff.OptionError, match="stairs"):
        stairs.load_state_dict(plain.state_dict())
    with pytest.raises(ff.OptionError, match="dataset_length"):
        plain.load_state_dict(stairs.state_dict())
    with pytest.raises(ff.DatasetError, match="other stairs"):
        stairs.load_state_dict(stairs.state_dict() | {"stairs": 7})


@WORKERS
@pytest.mark.slow
def test_substitutes_come_from_the_order_in_force(samples, workers):
    samples[3] = ff.Sample(b"not a video")

    with loader_of(Stairs(samples, top=5), workers=workers, on_error="replace") as loader:
        start = loader.state_dict()
        assert list(map(shown, loader)) == [[5], [4, 5], [2, 1, 0]]
        loader.load_state_dict(start | {"top": 1})
        assert list(map(shown, loader)) == [[1], [0, 5], [4, 1, 2]]
