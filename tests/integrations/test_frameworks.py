"""The loaders inside the real Lightning, Accelerate and Trainer. The runs are in `runs/`."""

import contextlib
import importlib.util
import json
import os
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

from tests.support import ROOT, write_video

pytestmark = pytest.mark.slow

ADVICE = "framefeed.integrations.torch.DataLoader"
READABLE = set(range(11)) - {4}


def launch(script, folder, *libraries):
    """What the script noted, by run and kind, as a list for each rank."""
    for library in libraries:
        if importlib.util.find_spec(library) is None:
            pytest.skip(f"needs {library}")
    for number in range(6):
        write_video(folder / "videos" / f"{number}.mp4", 12, first=100 * number)
    (folder / "broken.mp4").write_bytes(b"not a video" * 100)
    environment = {
        "PYTHONPATH": str(ROOT / "src"),
        "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "1",  # never used, as the ranks meet in a file
        "OMP_NUM_THREADS": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }
    command = [sys.executable, Path(__file__).parent / "runs" / script, folder]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | environment, start_new_session=True
    ) as process:
        try:
            assert process.wait(280) == 0
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    notes = defaultdict(lambda: defaultdict(list))
    for path in sorted(folder.glob("*.jsonl")):
        for run, kind, value in map(json.loads, path.read_text().splitlines()):
            notes[run, kind][path.stem].append(value)
    assert not notes["all", "failed"]
    return {key: list(by_rank.values()) for key, by_rank in notes.items()}


@pytest.fixture(scope="module")
def lightning(tmp_path_factory):
    return launch("under_lightning.py", tmp_path_factory.mktemp("lightning"), "lightning")


@pytest.fixture(scope="module")
def accelerate(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accelerate")
    return launch("under_accelerate.py", folder, "accelerate", "transformers")


def epochs_of(ranks):
    """The (sample index, checksum) pairs of each of three epochs, over all ranks."""
    steps = len(ranks[0]) // 3
    assert all(len(batches) == 3 * steps for batches in ranks)
    return [
        [tuple(clip) for rank in ranks for batch in rank[e * steps :][:steps] for clip in batch]
        for e in range(3)
    ]


def indices(clips):
    return sorted(index for index, _ in clips)


def assert_three_whole_epochs(ranks, size):
    assert [len(batches) for batches in ranks] == [18 // size] * size
    epochs = epochs_of(ranks)
    assert all(set(indices(epoch)) == READABLE for epoch in epochs)
    assert len({tuple(index for index, _ in epoch) for epoch in epochs}) == 3
    assert not set(epochs[0]) & set(epochs[1]) and not set(epochs[1]) & set(epochs[2])


def assert_resumed(notes, host, name, size):
    done = 6 // size + 1 if name.startswith(("middle", "skipped")) else 12 // size
    expected = [batches[done:] for batches in notes[f"{host}/unbroken", "train"]]
    assert notes[f"{host}/{name}", "train"] == expected


SIZES = {"one": 1, "ddp_fork": 2, "ddp": 2}


@pytest.mark.parametrize("strategy", SIZES)
def test_lightning_shares_out_a_loader_made_before_its_ranks(lightning, strategy):
    assert_three_whole_epochs(lightning[f"{strategy}/unbroken", "train"], SIZES[strategy])
    assert lightning[f"{strategy}/plain", "train"] == lightning[f"{strategy}/unbroken", "train"]


@pytest.mark.parametrize("strategy", SIZES)
def test_lightning_validates_each_sample_once_after_a_sanity_check(lightning, strategy):
    assert lightning[f"{strategy}/unbroken", "sanity"]
    for epoch in epochs_of(lightning[f"{strategy}/unbroken", "val"]):
        assert indices(epoch) == list(range(9))
    ranks = lightning[f"{strategy}/end", "val"]
    assert indices(clip for rank in ranks for batch in rank for clip in batch) == list(range(7))


@pytest.mark.parametrize("strategy", SIZES)
@pytest.mark.parametrize("name", ["middle", "last batch", "end"])
def test_lightning_resumes_exactly(lightning, strategy, name):
    assert_resumed(lightning, strategy, name, SIZES[strategy])


@pytest.mark.parametrize("strategy", ["one", "ddp"])
@pytest.mark.parametrize(
    "name", ["validated", "end by steps", "last batch by steps", "middle of a stopped run"]
)
def test_lightning_resumes_from_its_other_checkpoints(lightning, strategy, name):
    assert_resumed(lightning, strategy, name, SIZES[strategy])


@pytest.mark.parametrize("strategy", ["one", "ddp"])
def test_lightning_s_limits_take_the_start_of_each_epoch(lightning, strategy):
    steps = 6 // SIZES[strategy]
    assert lightning[f"{strategy}/limited", "train"] == [
        [batch for number, batch in enumerate(batches) if number % steps < 2]
        for batches in lightning[f"{strategy}/unbroken", "train"]
    ]
    first, *others = map(indices, epochs_of(lightning[f"{strategy}/overfit", "train"]))
    assert all({0, 1, 2, 3} <= set(each) and len(each) == len(first) for each in others)
    assert len(first) == 4 * SIZES[strategy]


@pytest.mark.parametrize("strategy", ["one", "ddp"])
def test_lightning_predicts_each_sample_once_and_knows_which(lightning, strategy):
    ranks = lightning[f"{strategy}/predicted", "predict"]
    assert indices(clip for rank in ranks for batch in rank for clip in batch) == list(range(9))
    assert lightning[f"{strategy}/predicted", "written"] == [
        [[index for index, _ in batch] for batch in rank] for rank in ranks
    ]


def test_only_a_plain_loader_warns_under_lightning(lightning):
    ((plain,),), ((ours,),) = (
        lightning["one/plain", "warnings"],
        lightning["one/unbroken", "warnings"],
    )
    assert sum(ADVICE in message for message in plain) == 1
    assert not [message for message in ours if ADVICE in message or "workers" in message]
    assert indices(epochs_of(lightning["one/plain", "val"])[0]) == list(range(9))


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("host", ["accelerate", "fed", "seeded", "unseeded"])
def test_accelerate_and_trainer_give_whole_new_epochs(accelerate, host, size):
    assert_three_whole_epochs(accelerate[f"{host} {size}/unbroken", "train"], size)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("name", ["middle", "skipped", "skipped by epoch", "last batch", "end"])
def test_accelerate_resumes_exactly(accelerate, name, size):
    assert_resumed(accelerate, f"accelerate {size}", name, size)


@pytest.mark.parametrize("size", [1, 2])
def test_accelerate_synchronises_the_last_accumulation_step(accelerate, size):
    epoch = [False, False, True] if size == 2 else [False, False, False, True, False, True]
    assert accelerate[f"accelerate {size}/unbroken", "synced"] == [epoch * 3] * size
    for synced in accelerate[f"accelerate {size}/skipped", "synced"]:
        assert synced[len(epoch) - 2 :] == [True, *epoch]


@pytest.mark.parametrize("size", [1, 2, 3])
def test_accelerate_gathers_each_sample_once_and_in_order(accelerate, size):
    run = f"accelerate {size}/gathered"
    for count in (1, 7, 9, 12):
        assert accelerate[run, str(count)] == [[list(range(count))] * 2] * size
    assert accelerate[run, "left running"] == [[False]] * size


def test_a_plain_loader_names_the_other_class_under_accelerate(accelerate):
    assert accelerate["accelerate 1/gathered", "warnings"] == [[[]]]
    assert ADVICE in accelerate["accelerate 2/gathered", "warnings"][0][0][0]
    assert ADVICE in accelerate["accelerate 1/gathered", "refusal"][0][0]


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("data", ["fed", "seeded", "unseeded"])
def test_trainer_evaluates_each_sample_once_and_resumes_exactly(accelerate, data, size):
    assert accelerate[f"{data} {size}/unbroken", "val"] == [[list(range(9))] * 3] * size
    for name in ("middle", "end"):
        assert_resumed(accelerate, f"{data} {size}", name, size)
