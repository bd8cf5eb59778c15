"""Writing an index: atomically, in parallel, and in the right place."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from platformdirs.macos import MacOS

import framefeed as ff
from framefeed._support.jobs import ProcessExecutor, TaskLostError, beat
from tests.datasets.saved.helpers import contents, fresh_contents, index, only_the_index
from tests.support import write_video


@pytest.mark.slow
def test_workers_and_executors_write_the_same_bytes(folder):
    written = []
    with ThreadPoolExecutor(3) as executor:
        for options in ({"workers": 0}, {"workers": 2}, {"executor": executor}):
            path = Path(index(folder, **options).path)
            written.append(path.read_bytes())
            path.unlink()

    assert written[0] == written[1] == written[2]


def test_progress_counts_up_to_the_total(folder):
    calls = []

    index(folder, progress=lambda *call: calls.append(call))

    assert [call[1:] for call in calls if call[0] == "Indexing"] == [(n, 6) for n in range(7)]


@pytest.mark.parametrize("moment", ["reading", "saving"])
def test_an_interrupted_run_leaves_the_earlier_index(folder, cache, monkeypatch, moment):
    def interrupt(*call):
        if moment == "saving" or call[1] == 3:
            raise KeyboardInterrupt

    path = Path(index(folder).path)
    before = path.read_bytes()
    write_video(folder / "a" / "0.mp4", 5)
    if moment == "saving":
        monkeypatch.setattr(os, "fsync", interrupt)

    with pytest.raises(KeyboardInterrupt):
        index(folder, **({"progress": interrupt} if moment == "reading" else {}))

    assert list(cache.iterdir()) == [path]
    assert path.read_bytes() == before


def test_the_cache_follows_the_environment(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("FRAMEFEED_CACHE_DIR")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert Path(index(folder).path).parent == tmp_path / "xdg" / "framefeed"

    monkeypatch.delenv("XDG_CACHE_HOME")
    assert Path(index(folder).path).parent == tmp_path / "home" / ".cache" / "framefeed"


def test_a_cache_that_cannot_be_written_is_named(folder, cache):
    cache.write_text("a file")

    with pytest.raises(ff.SourceError, match=r"cannot be written.*FRAMEFEED_CACHE_DIR"):
        index(folder)
    assert len(ff.open_dataset(folder)) == 6


def test_writing_beside_the_data_takes_over_from_the_cache(folder, cache):
    index(folder)

    report = index(folder, beside=True)

    assert (report.path, report.num_reused) == (folder / "framefeed-index.npz", 6)
    assert list(cache.iterdir()) == []
    expected = fresh_contents(folder)
    with only_the_index():
        assert contents(ff.open_dataset(folder)) == expected


def crash_on_3(function, task):
    if any(video.source.name.endswith("3.mp4") for video in task.videos):
        os._exit(9)
    return function(task)


@pytest.mark.slow
def test_a_video_that_kills_its_worker_costs_no_other(folder, monkeypatch):
    class Crashing(ProcessExecutor):
        def submit(self, function, task):
            return super().submit(crash_on_3, function, task)

    monkeypatch.setattr("framefeed.datasets.saved.index_writing._LEAST_TASKS", 3)
    with Crashing(1) as executor:
        report = index(folder, executor=executor)

    assert report.num_videos == 5
    assert report.unreadable == (f"{folder}/b/3.mp4: its worker exited with status 9.",)


def keep_beating(seconds):
    for _ in range(20):
        beat()
        time.sleep(seconds / 20)
    return "done"


@pytest.mark.slow
def test_the_pool_returns_values_and_errors_and_ends_what_stalls():
    with ProcessExecutor(1) as executor:
        assert executor.submit(print, "not an answer").result() is None
        assert isinstance(executor.submit(int, "x").exception(), ValueError)
        assert executor.submit(keep_beating, 0).result() == "done"
        executor._timeout = 0.8  # only now, as starting may take longer
        assert executor.submit(keep_beating, 1.2).result() == "done"
        with pytest.raises(TaskLostError, match="no answer in"):
            executor.submit(time.sleep, 60).result()


UNGUARDED = """
import os, time
from framefeed._support.jobs import ProcessExecutor
executor = ProcessExecutor(1)
print(executor.submit(os.getpid).result(), flush=True)
executor.submit(time.sleep, 600)
time.sleep(0.1)
os._exit(0)
"""


@pytest.mark.slow
def test_workers_neither_run_the_script_again_nor_outlive_it(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)

    # The worker shares the script's standard error, which closes only when both have gone.
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, timeout=100
    )

    assert done.stdout.strip().isdigit()
    assert done.stderr == b""


def test_without_a_home_folder_a_dataset_opens_and_index_names_a_way_out(folder, monkeypatch):
    def homeless(self):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("FRAMEFEED_CACHE_DIR")
    monkeypatch.setattr("platformdirs.unix.Unix.user_cache_dir", property(homeless))

    assert len(ff.open_dataset(folder)) == 6
    with pytest.raises(ff.SourceError, match="FRAMEFEED_CACHE_DIR"):
        index(folder)
    assert index(folder, beside=True).num_videos == 6


@pytest.mark.parametrize(
    ("shared", "expected"), [("", ".cache"), ("{}/xdg", "xdg"), ("x", ".cache")]
)
def test_the_cache_folder_is_the_same_on_every_system(folder, monkeypatch, shared, expected):
    home = folder.parent / "home"
    monkeypatch.chdir(folder.parent)
    monkeypatch.delenv("FRAMEFEED_CACHE_DIR")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", shared.format(home))
    monkeypatch.setattr("platformdirs.PlatformDirs", MacOS)

    assert index(folder).path.parent == home / expected / "framefeed"
