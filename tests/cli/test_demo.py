"""`demo`, as a command and as a function."""

import json
import os
import pty
import subprocess
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from framefeed.tools import demo
from tests.support import decode_all
from tests.support.commands import FRAMEFEED, error_message, run_command


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """The folder and result of a run with no program on PATH, so no FFmpeg but PyAV's."""
    folder = tmp_path_factory.mktemp("demo")
    done = run_command("demo", "--batches", 4, cwd=folder, env={**os.environ, "PATH": ""})
    assert done.returncode == 0, done.stderr
    return folder / "framefeed-demo", done


@pytest.mark.slow
def test_it_prints_its_rate_and_no_progress_into_a_pipe(first_run):
    _, done = first_run

    assert "clips per second (16 clips in" in done.stdout
    assert "framefeed-demo/batch.png" in done.stdout
    assert done.stderr == ""


@pytest.mark.slow
def test_it_makes_a_class_folder_of_ordinary_videos(first_run):
    videos = sorted(first_run[0].glob("videos/*/*"))

    assert len(videos) == 12
    assert {path.parent.name for path in videos} == {"circle", "square", "triangle"}
    assert np.shape(decode_all(videos[0]).frames) == (90, 256, 340, 3)


def test_the_picture_shows_four_clips_of_eight_different_frames(first_run):
    sheet = np.asarray(Image.open(first_run[0] / "batch.png"))
    rows = np.array_split(sheet, 4)
    middles = [cell[50:120, 30:100] for row in rows for cell in np.array_split(row, 8, axis=1)]

    assert min(middle.std(axis=(0, 1)).max() for middle in middles) > 5
    assert len({middle.tobytes() for middle in middles}) == 32


def test_a_second_run_keeps_the_videos_and_reports_progress(first_run):
    out, calls = first_run[0], []
    written = {path: path.stat().st_mtime_ns for path in out.glob("videos/*/*")}

    report = demo(out, batches=2, workers=0, progress=lambda *call: calls.append(call))

    assert {path: path.stat().st_mtime_ns for path in out.glob("videos/*/*")} == written
    assert (report.batch_shape, report.num_clips) == ((4, 16, 224, 224, 3), 8)
    assert calls[-1] == ("Streaming batches", 2, 2)


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar_while_the_output_stays_json(first_run):
    screen, terminal = pty.openpty()
    command = [*FRAMEFEED, "demo", "--out", first_run[0], "--batches", "2", "--workers=0", "--json"]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as run:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):  # EIO at the end
            while more := reader.read(4096):
                drawn += more
        report = json.load(run.stdout)

    assert b"Streaming batches" in drawn
    assert report["clips_per_second"] == pytest.approx(8 / report["seconds"])


@pytest.mark.slow
def test_a_folder_that_cannot_be_made_is_one_message(tmp_path):
    (tmp_path / "taken").write_text("mine")

    assert "taken: cannot be written" in error_message(
        run_command("demo", "--out", tmp_path / "taken")
    )
    assert (tmp_path / "taken").read_text() == "mine"


@pytest.mark.slow
def test_no_batches_is_one_message(tmp_path):
    assert "batches=0" in error_message(run_command("demo", "--batches", 0, cwd=tmp_path))


def test_a_tilde_is_the_home_folder(first_run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(first_run[0].parent))
    monkeypatch.chdir(tmp_path)

    assert demo("~/framefeed-demo", batches=1, workers=0).dataset == first_run[0] / "videos"
    assert list(tmp_path.iterdir()) == []
