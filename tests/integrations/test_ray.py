"""A real Ray on loopback: packs, indexes and Ray Data, with a worker killed along the way."""

import json
import os
import signal
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed._support.jobs import TaskLostError
from framefeed.cli import main
from framefeed.integrations.ray import RayExecutor, read_clips, start_ray
from tests.packing.helpers import contents
from tests.pictures.making import HLG, PATTERN, ffmpeg, hdr_tags
from tests.support import read_barcodes

ray = pytest.importorskip("ray")

PACKING = {"transcode": True, "short_side": 48, "shard_bytes": 15_000}


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        with RayExecutor(num_cpus=2, object_store_memory=100 << 20) as started:
            yield started
    assert not ray.is_initialized()


def killed_once(marker):
    """Kills the Ray worker that is the first to call it, and leaves its pid in `marker`."""
    test_process = os.getpid()

    def kill():
        assert os.getpid() != test_process
        try:
            with open(marker, "x") as file:
                file.write(str(os.getpid()))
        except FileExistsError:
            return
        os.kill(os.getpid(), signal.SIGKILL)

    return kill


def descendants(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for task in tasks for child in task.read_text().split()]
    return children + [each for child in children for each in descendants(child)]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.slow
def test_our_own_ray_is_on_loopback_and_gathers_no_usage_data(executor):
    commands = [Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(os.getpid())]

    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert any("raylet" in command for command in commands)
    assert not any("UsageStatsHead" in command for command in commands)
    assert executor.submit(os.getenv, "RAY_USAGE_STATS_ENABLED").result() == "0"


def test_errors_come_back_as_themselves(executor):
    error = executor.submit(ff.VideoDecoder, b"").exception()

    assert type(error) is ff.VideoError and "Traceback" not in str(error)


def test_a_task_can_be_cancelled_and_a_borrowed_ray_stays_up(executor):
    with pytest.raises(KeyError), RayExecutor() as second:
        future = second.submit(lambda: [time.sleep(0.05) for _ in range(6000)])
        raise KeyError

    assert future.cancelled()
    assert executor.submit(pow, 2, 5).result() == 32


def test_a_task_that_always_ends_its_worker_is_given_up(executor, monkeypatch):
    monkeypatch.setattr("framefeed.integrations.ray._RETRIES", 0)  # a new worker takes a second

    assert isinstance(RayExecutor().submit(os._exit, 1).exception(), TaskLostError)


@pytest.mark.slow
def test_a_pack_is_the_same_although_a_worker_is_killed(executor, class_folder, tmp_path):
    kill = killed_once(tmp_path / "killed")

    def then_die(function, task):
        result = function(task)
        if task.source.name.endswith("3.mp4"):
            kill()
        return result

    class Unlucky(RayExecutor):
        def submit(self, function, *task):
            return super().submit(partial(then_die, function) if task else function, *task)

    with Unlucky() as unlucky:
        report = ff.pack(class_folder, tmp_path / "ray", executor=unlucky, **PACKING)
    ff.pack(class_folder, tmp_path / "local", workers=0, **PACKING)

    assert (tmp_path / "killed").exists()
    assert len(report.shards) > 1 and report.num_samples == 6
    assert contents(tmp_path / "ray") == contents(tmp_path / "local")


@pytest.fixture
def ray_tasks(executor, monkeypatch):
    functions, submit = [], RayExecutor.submit

    def recording(self, function, *arguments):
        functions.append(function)
        return submit(self, function, *arguments)

    monkeypatch.setattr(RayExecutor, "submit", recording)
    return functions


def printed_report(capsys):
    """Ray may print a late notice about the worker that an earlier test killed."""
    printed = capsys.readouterr().out
    return json.JSONDecoder().raw_decode(printed, printed.index("{\n"))[0]


def test_the_commands_run_as_tasks(ray_tasks, class_folder, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    with pytest.raises(SystemExit, match="0"):
        main(["pack", str(class_folder), str(tmp_path / "pack"), "--ray", "--json"])
    assert printed_report(capsys)["num_samples"] == 6
    assert len(ray_tasks) == 6 + 1  # the videos, and the shard's index
    (index,) = (tmp_path / "pack").glob("*.npz")
    index.unlink()

    with pytest.raises(SystemExit, match="0"):
        main(["index", "--ray", str(tmp_path / "pack"), "--beside"])

    assert len(ray_tasks) > 7 and index.exists()
    sample = ff.open_dataset(tmp_path / "pack")[5]
    assert sample.saved_index(None, sample.open_source(None)) is not None
    assert read_barcodes(sample.open()[3:5]) == [503, 504]


@pytest.mark.slow
def test_ray_data_gives_the_loader_s_clips_although_a_worker_is_killed(
    executor, class_folder, tmp_path
):
    dataset, kill = ff.open_dataset(class_folder), killed_once(tmp_path / "killed")
    sampler, transform = ff.RandomClip(4, stride=3), [ff.Resize(48), ff.RandomCrop((46, 82))]
    with ff.Loader(dataset, sampler, transform=transform, seed=5, workers=0) as loader:
        loader.set_epoch(2)
        batches = {batch.keys[0]: batch for batch in loader}

    def dying(clip, rng):
        kill()
        return clip

    options = {"shuffle": True, "seed": 5, "epoch": 2, "block_size": 2}
    rows = read_clips(dataset, sampler, transform=[*transform, dying], **options).take_all()

    assert (tmp_path / "killed").exists()
    assert sorted(row["key"] for row in rows) == sorted(batches)
    for row in rows:
        batch = batches[row["key"]]
        assert np.array_equal(row["frames"], batch.frames[0])
        assert np.array_equal(row["timestamps"], batch.timestamps[0])
        assert row["label"] == batch.labels[0]
        assert read_barcodes(row["frames"]) == list(
            100 * row["sample_index"] + row["frame_indices"]
        )


@pytest.mark.slow
def test_ray_data_with_cameras_uneven_clips_fields_and_a_bad_file(executor, video_path):
    samples = [
        ff.Sample({"left": video_path}, frame_range=(0, 2), fields={"a": 1}),
        ff.Sample({"left": b"not a video"}),
        ff.Sample({"left": video_path}, frame_range=(5, 8), fields={"b": np.arange(2)}),
    ]

    rows = read_clips(samples, extras=True, on_error="skip").take_all()

    assert [read_barcodes(row["frames.left"]) for row in rows] == [[0, 1], [5, 6, 7]]
    np.testing.assert_equal([row["fields"] for row in rows], [{"a": 1}, {"b": np.arange(2)}])
    with pytest.raises(Exception, match="not a video"):
        read_clips(samples).take_all()


@pytest.mark.slow
def test_skipping_every_sample_is_an_error(executor, video_path, tmp_path):
    samples = [ff.Sample(tmp_path / "gone.mp4")] * 100
    options = {"on_error": "skip", "block_size": 50}

    assert read_clips([*samples, ff.Sample(video_path)], **options).count() == 1
    with pytest.raises(Exception, match=r"None of the 100 samples .*gone\.mp4"):
        read_clips(samples, **options).take_all()


@pytest.mark.slow
def test_clips_fill_the_cache_that_a_loader_reads(executor, video_path, tmp_path):
    samples, cache = [ff.Sample(video_path)], ff.Cache(tmp_path, short_side=48)

    (row,) = read_clips(samples, ff.RandomClip(4), cache=cache).take_all()

    loader = ff.Loader(samples, ff.RandomClip(4), workers=0, cache=cache)
    assert np.array_equal(row["frames"], next(iter(loader)).frames[0])
    assert loader.stats["cache_hits"] == 1


@pytest.mark.slow
def test_clips_are_tone_mapped_and_stretched(executor, tmp_path):
    path = ffmpeg(f"{PATTERN} {hdr_tags(HLG)} -vf setsar=2", tmp_path / "a.mp4")
    options = {"tone_map": True, "square_pixels": True}

    (row,) = read_clips([ff.Sample(path)], **options).take_all()

    assert np.array_equal(row["frames"], ff.VideoDecoder(path, **options)[:])


@pytest.fixture
def disconnected(monkeypatch):
    """This process seems to have no Ray, and cannot start one."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray would have been started"))
    monkeypatch.setattr(ray, "is_initialized", lambda: False)


@pytest.mark.parametrize("name", ["ray_constants.ENABLE_RAY_CLUSTER", "services.start_api_server"])
def test_a_ray_that_cannot_be_kept_private_is_not_started(disconnected, monkeypatch, name):
    monkeypatch.delattr(f"ray._private.{name}")
    environment = dict(os.environ)

    with pytest.raises(ff.BackendError, match=r"^Ray \S+ cannot be kept to this machine"):
        start_ray()

    assert dict(os.environ) == environment


def test_a_task_does_not_start_a_ray_after_a_shutdown(executor, disconnected, monkeypatch):
    monkeypatch.setattr(executor, "_task", None)

    with pytest.raises(ff.BackendError, match="shut down"):
        executor.submit(int)


def test_without_ray_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)

    with pytest.raises(ff.BackendError, match=r"framefeed\[ray\]"):
        start_ray()


@pytest.mark.slow
def test_clips_keep_to_a_span_in_seconds(executor, video_path):
    rows = read_clips([ff.Sample(video_path, time_range=(0.2, 0.4))]).take_all()

    assert [read_barcodes(row["frames"]) for row in rows] == [[5, 6, 7, 8, 9]]
