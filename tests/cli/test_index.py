"""`framefeed index`."""

import json
import shutil

import pytest

import framefeed as ff
from tests.datasets.saved.helpers import only_the_index
from tests.support.commands import error_message, run_command


@pytest.fixture
def folder(class_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(tmp_path / "cache"))
    return shutil.copytree(class_folder, tmp_path / "videos")


@pytest.mark.slow
def test_open_dataset_finds_what_the_command_saved(folder, tmp_path):
    (folder / "c" / "broken.mp4").write_text("<html>")

    done = run_command("index", "videos", cwd=tmp_path)

    assert (done.returncode, done.stderr) == (0, "")
    rows = dict(line.split(maxsplit=1) for line in done.stdout.splitlines())
    assert rows["index"].startswith(str(tmp_path / "cache"))
    assert (rows["samples"], rows["videos"][0]) == ("7", "6")
    assert "broken.mp4: this is a web page" in rows["unreadable"]
    with only_the_index():
        assert len(ff.open_dataset(folder)[5].open()) == 40


@pytest.mark.slow
def test_options_reach_the_function_and_json_is_the_report(folder):
    done = run_command("index", folder, "--subset", "b", "--beside", "--workers", "0", "--json")

    report = json.loads(done.stdout)
    (saved,) = folder.glob("framefeed-index*.npz")
    assert (report["path"], report["size_bytes"]) == (str(saved), saved.stat().st_size)
    assert (report["num_samples"], report["unreadable"]) == (2, [])


@pytest.mark.slow
def test_a_missing_source_is_one_message(folder):
    assert "nowhere: no such file" in error_message(run_command("index", folder / "nowhere"))
