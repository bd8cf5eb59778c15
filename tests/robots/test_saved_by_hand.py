"""The JSON files in `meta`, as editors and other programs save them."""

import json
import shutil

import numpy as np
import pytest

import framefeed as ff

TASKS = ["pick up the cube", "öffne die Tür"]


@pytest.fixture
def meta(recorded, tmp_path):
    return shutil.copytree(recorded / "v21_video", tmp_path / "set") / "meta"


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), "utf-8")


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_files_from_windows_are_read(meta, encoding):
    edit(meta / "tasks.jsonl", "open the drawer", TASKS[1])
    for path in meta.iterdir():
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")

    dataset = ff.open_dataset(meta.parent)

    assert (len(dataset), dataset.fps, dataset.tasks) == (97, 30, TASKS)
    assert dataset.stats["index"]["mean"] == pytest.approx([48])


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("info.json", '"fps": 30', '"fps": "30"', "fps is '30', not a positive number"),
        ("episodes.jsonl", "14}", "14,}", "line 3 is not one JSON value"),
        ("episodes.jsonl", ', "length": 14', "", "length is missing"),
        ("tasks.jsonl", '"task_index": 1', '"task_index": 0', "0 is both 'pick.* and 'open"),
        ("episodes_stats.jsonl", "[16]", '["n/a"]', "count of observation.* not made of numbers"),
    ],
)
def test_a_mistake_is_refused_with_its_file_and_cause(meta, name, old, new, cause):
    edit(meta / name, old, new)

    with pytest.raises(ff.DatasetError, match=f"{name}: .*{cause}"):
        _ = ff.open_dataset(meta.parent).stats


def test_statistics_are_numbers_even_if_they_are_quoted_or_null(meta):
    (meta / "episodes_stats.jsonl").unlink()
    stored = {"action": {"mean": ["1", "2.5"], "std": [None, 1]}, "notes": {"by": "a script"}}
    (meta / "stats.json").write_text(json.dumps(stored))

    stats = ff.open_dataset(meta.parent).stats

    assert stats["action"]["mean"].tolist() == [1, 2.5] and stats["notes"]["by"] == "a script"
    assert np.isnan(stats["action"]["std"]).tolist() == [True, False]
