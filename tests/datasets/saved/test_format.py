"""The file itself: its container, its version, and damage to it."""

import json
import random
import shutil
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed.datasets.saved import merge_parts, save_part
from framefeed.datasets.saved.dependencies import Dependency
from framefeed.datasets.saved.index_file import IndexWriter
from framefeed.datasets.saved.records import with_checksum
from tests.datasets.saved.helpers import (
    contents,
    fresh_contents,
    index,
    members_of,
    only_the_index,
    write_tar,
)

VERSION_1 = Path(__file__).with_name("version_1")


def test_indexes_of_version_1_still_read():
    with only_the_index():
        folder = contents(ff.open_dataset(VERSION_1 / "folder"))
        pack = contents(ff.open_dataset(VERSION_1 / "pack"))

    assert folder == (
        ["a", "b"],
        [("a/1", 0, {}, None, {None: [100, 109]}), ("b/2", 1, {}, None, {None: [200, 209]})],
    )
    assert pack[1] == [
        ("1", 1, {"cls": 1, "json": {"name": "1"}}, None, {None: [100, 109]}),
        ("2", 2, {"cls": 2, "json": {"name": "2"}}, None, {None: [200, 209]}),
    ]


def test_numpy_and_zipfile_read_it(folder):
    path = index(folder).path

    with zipfile.ZipFile(path) as archive, np.load(path, allow_pickle=False) as arrays:
        assert archive.testzip() is None
        about = json.loads(arrays["about"].tobytes())
        start, stop = arrays["sample_bounds"][5:]
        row = json.loads(arrays["samples"][start + 4 : stop].tobytes())
        assert len(arrays["video_keys"]) == 6
    assert (about["format"], about["version"], about["classes"]) == ("framefeed-index", 1, [*"abc"])
    assert row == ["file", "c/5", 2, "c/5.mp4", {}, None, None]


def test_another_version_is_set_aside(folder, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr("framefeed.datasets.saved.index_file.VERSION", 2)
        index(folder)

    with pytest.warns(UserWarning, match="format version 2, but this release reads version 1"):
        assert contents(ff.open_dataset(folder)) == fresh_contents(folder)
    assert index(folder).num_reused == 0


@pytest.mark.slow
def test_damage_never_changes_a_result(folder):
    shutil.rmtree(folder / "b")
    shutil.rmtree(folder / "c")
    path, expected, rng = Path(index(folder).path), fresh_contents(folder), random.Random(0)
    whole, outcomes = path.read_bytes(), set()
    variants = [whole[:length] for length in (0, 10, len(whole) // 2, len(whole) - 1)]
    for at in [*range(0, len(whole), 23), whole.index(b"a/1.mp4")]:
        variants.append(whole[:at] + bytes([whole[at] ^ 1 << rng.randrange(8)]) + whole[at + 1 :])

    for data in variants:
        path.unlink()
        path.write_bytes(data)
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("always")
            try:
                assert contents(ff.open_dataset(folder)) == expected
                outcomes.add("warned" if warned else "unharmed")
            except ff.DatasetError as error:
                assert f"{path}: the saved index is damaged" in str(error)
                outcomes.add("refused")

    assert outcomes == {"warned", "unharmed", "refused"}


@pytest.mark.parametrize(
    "path", ["../videos/a/0.mp4", "{folder}/a/0.mp4", "file://{folder}/a/0.mp4"]
)
def test_an_index_beside_the_data_leads_nowhere_else(folder, tmp_path, path):
    path, other = path.format(folder=folder), shutil.copytree(folder / "b", tmp_path / "other")

    def plant(dependencies):
        with IndexWriter(str(other / "framefeed-index.npz")) as writer:
            row = json.dumps(["file", "key", 0, path, {}, None, None])
            writer.add_sample(with_checksum(row.encode()))
            writer.save([], dependencies, shares_videos=False)

    plant([])
    with pytest.raises(ff.DatasetError, match="outside the folder"):
        ff.open_dataset(other)[0]
    plant([Dependency("file", path)])
    with pytest.warns(UserWarning, match="outside its folder"):
        assert [sample.key for sample in ff.open_dataset(other)] == ["2", "3"]


def test_a_list_of_videos_elsewhere_keeps_only_tables_beside_it(folder, tmp_path):
    listing = tmp_path / "lists" / "all.txt"
    listing.parent.mkdir()
    listing.write_text("a/0.mp4 4\n")

    report = index(listing, root=folder, beside=True)

    assert Path(report.path).parent == listing.parent
    assert "outside" in report.notes[0]
    dataset = ff.open_dataset(listing, root=folder)
    with only_the_index():
        assert contents(dataset)[1] == [("a/0", 4, {}, None, {None: [0, 39]})]


def test_a_damaged_part_is_not_merged(folder, tmp_path):
    shard = write_tar(tmp_path / "pack" / "0.tar", members_of([folder / "a" / "0.mp4"]))
    part = tmp_path / "part"
    save_part(str(shard), str(part))
    part.write_bytes(part.read_bytes().replace(b"h264", b"h265"))

    with pytest.raises(ff.DatasetError, match="damaged"):
        merge_parts([str(part)], str(shard.parent))
    assert list(shard.parent.iterdir()) == [shard]
