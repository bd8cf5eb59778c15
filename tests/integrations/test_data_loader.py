"""`DataLoader`'s habits in one process, and what it shares with `ClipDataset`."""

import copy
import itertools
import pickle

import pytest

import framefeed as ff
from tests.loading.helpers import AUGMENT, shown

torch = pytest.importorskip("torch")

from framefeed.integrations.torch import ClipDataset, DataLoader  # noqa: E402


@pytest.fixture
def dataset(class_folder):
    return ff.open_dataset(class_folder)


def load(dataset, kind=DataLoader, **options):
    options = {"transform": AUGMENT, "workers": 0, "batch_size": 2, **options}
    return kind(dataset, ff.RandomClip(2), **options)


def pixels(batches):
    return [batch["frames"].numpy().tobytes() for batch in batches]


@pytest.fixture
def epochs(dataset):
    loader = load(dataset, ff.Loader)
    return [[batch.frames.tobytes() for batch in loader] for _ in range(4)]


def test_a_batch_is_what_the_dataset_s_items_collate_to(dataset):
    clips = ClipDataset(dataset, ff.RandomClip(2), transform=AUGMENT, seed=0, dtype="bfloat16")
    expected = torch.utils.data.default_collate([clips[0], clips[1]])
    loader = load(dataset, shuffle=False, dtype="bfloat16")
    batch = next(iter(loader))
    assert batch.pop("key") == expected.pop("key") and batch["frames"].dtype == torch.bfloat16
    torch.testing.assert_close(batch, expected, rtol=0, atol=0)
    assert loader.dataset.classes == dataset.classes and len(loader.dataset) == 6


@pytest.mark.parametrize("workers", [0, 1])
def test_every_loop_starts_an_epoch_and_keeps_its_own_place(dataset, epochs, workers):
    with load(dataset, workers=workers) as loader:
        iter(loader)
        assert pixels(itertools.islice(loader, 2)) == epochs[0][:2]
        outer = iter(loader)
        first = next(outer)
        assert pixels(loader) == epochs[2]
        assert pixels([first, *outer]) == epochs[1]
        for _ in range(2):
            loader.set_epoch(3)
            assert pixels(itertools.islice(loader, 1)) == epochs[3][:1]


@pytest.mark.parametrize("taken", range(4))
def test_only_the_loop_after_loading_resumes(dataset, epochs, taken):
    first, second = load(dataset), load(dataset, seed=9)
    first.set_epoch(1)
    list(itertools.islice(first, taken))
    second.load_state_dict(first.state_dict())
    second = pickle.loads(pickle.dumps(second))
    second.set_epoch(1)
    assert [pixels(second), pixels(second)] == [epochs[1][taken:], epochs[2]]


def test_only_a_rank_without_samples_evaluates_a_repeat(dataset):
    with torch.no_grad(), pytest.warns(UserWarning, match="is_repeat"):
        batches = list(load(dataset, batch_size=1, rank=3, world_size=4))
    assert [batch["is_repeat"].item() for batch in batches] == [False, True]


def test_rename_keeps_and_renames(video_path):
    samples = [ff.Sample(video_path, label=3, fields={"a": 1})]
    rename = {"label": "labels", "fields": "more"}
    assert ClipDataset(samples, ff.RandomClip(1), rename=rename)[0] == {
        "labels": 3,
        "more": {"a": 1},
    }
    assert list(load(samples, rename=rename)) == [{"labels": torch.tensor([3]), "more": [{"a": 1}]}]
    assert not {"label", "key"} & set(next(iter(load([ff.Sample(video_path)]))))


@pytest.mark.parametrize("kind", [DataLoader, ClipDataset])
@pytest.mark.parametrize("rename", [{"labels": "y"}, {"key": "x", "label": "x"}, {}, ["frames"]])
def test_a_wrong_rename_is_refused(dataset, kind, rename):
    with pytest.raises(ff.FramefeedError, match="rename"):
        kind(dataset, rename=rename)


def test_the_dataset_replaces_what_cannot_be_read(dataset):
    samples = [ff.Sample("missing.mp4"), *dataset]
    with pytest.warns(UserWarning, match=r"missing\.mp4"):
        item = ClipDataset(samples, ff.EvenClips(1), on_error="replace")[0]
    assert shown(item["frames"].numpy())[0] // 100 == item["sample_index"] - 1
    with pytest.raises(ff.OptionError, match="on_error"):
        ClipDataset(samples, on_error="skip")


@pytest.mark.parametrize("workers", [0, 1])
def test_annotations_collate_to_a_list_by_sample(video_path, workers):
    boxes = [[], [ff.Bbox(1, 2, 3, 4)], [ff.Bbox(1, 2, 3, 4), ff.Bbox(5, 6, 7, 8)], []]
    samples = [ff.Sample(video_path, annotations=each) for each in boxes]
    clips = ClipDataset(samples, ff.RandomClip(1), extras=True)
    batches = torch.utils.data.DataLoader(clips, 2, num_workers=workers)
    assert [list(each) for batch in batches for each in batch["annotations"]] == boxes


def test_a_copied_loader_takes_its_own_epoch(dataset):
    loader = load(dataset, ff.Loader)
    loader.sampler.set_epoch(2)
    other = copy.deepcopy(loader)
    other.sampler.set_epoch(5)
    assert (loader.epoch, other.epoch) == (2, 5)


@pytest.mark.parametrize(("name", "way"), [("num_workers", "workers="), ("pin_memory", "device=")])
def test_an_argument_of_pytorch_s_loader_is_refused_with_its_counterpart(dataset, name, way):
    with pytest.raises(TypeError, match=f"has no {name}.* {way}"):
        load(dataset, **{name: 1})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("options", "expected"), [({}, [0, 1, 2, 3, 4, 5]), ({"rank": 1, "world_size": 2}, [1, 3, 5])]
)
def test_a_one_device_trainer_ignores_the_ranks_of_an_earlier_fit(
    dataset, monkeypatch, options, expected
):
    lightning = pytest.importorskip("lightning")
    for name, value in {"WORLD_SIZE": "2", "NODE_RANK": "0", "LOCAL_RANK": "0"}.items():
        monkeypatch.setenv(name, value)  # as its launcher leaves them

    class Model(lightning.LightningModule):
        def predict_step(self, batch):
            return batch["sample_index"]

    trainer = lightning.Trainer(accelerator="cpu", devices=1, barebones=True)
    seen = trainer.predict(Model(), load(dataset, shuffle=False, **options))
    assert torch.cat(seen).tolist() == expected
