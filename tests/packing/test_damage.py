"""A pack that has lost something is an error, and never a smaller dataset."""

import copy
import io
import json
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed.annotations import Bbox, Mask
from tests.packing.helpers import members

INDEX, MANIFEST = "framefeed-index.npz", "framefeed-pack.json"
VALUES = [None, True, -1, 1.5, "x", [], [[]], ["x"], {}, {"x": []}, {"x": 1}]

pytestmark = pytest.mark.filterwarnings("ignore:.*has changed since it was indexed")


@pytest.fixture(scope="module")
def whole(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    size = max(path.stat().st_size for path in tiny)
    assert len(ff.pack(tiny[0].parent, folder, shard_bytes=3 * size, workers=0).shards) == 3
    return folder


@pytest.fixture(params=[[], [INDEX], [INDEX, MANIFEST]], ids=str)
def pack(whole, tmp_path, request):
    ignored = shutil.ignore_patterns(*request.param)
    return Path(shutil.copytree(whole, tmp_path / "packs" / "a", ignore=ignored))


def start_of_last_member(shard):
    with tarfile.open(shard) as archive:
        return archive.getmembers()[-1].offset


@pytest.mark.parametrize("number", [0, 1, 2])
def test_a_missing_shard(pack, number):
    if number == 2 and not (pack / MANIFEST).exists():
        return  # nothing is left that knows of it
    (pack / f"shard-00000{number}.tar").unlink()

    for folder in (pack, pack.parent):
        with pytest.raises(ff.DatasetError, match=rf"shard-00000{number}\.tar: .* is missing"):
            ff.open_dataset(folder)
    assert len(ff.open_dataset(pack / "*.tar")) in (5, 6)


@pytest.mark.parametrize("pattern", ["", "*.tar"])
@pytest.mark.parametrize("past", [0, 700])
def test_a_shard_cut_between_members_or_in_one(pack, pattern, past):
    shard = pack / "shard-000001.tar"
    os.truncate(shard, start_of_last_member(shard) + past)

    with pytest.raises(ff.DatasetError, match=r"shard-000001\.tar: the shard is truncated"):
        ff.open_dataset(pack / pattern)


def test_a_shard_whose_end_was_never_downloaded(whole, tmp_path):
    shard = shutil.copytree(whole, tmp_path / "pack") / "shard-000001.tar"
    size = shard.stat().st_size
    os.truncate(shard, start_of_last_member(shard))
    os.truncate(shard, size)

    with pytest.raises(ff.DatasetError, match="only 2 of its 3 samples"):
        ff.open_dataset(shard.parent)


def variants(content):
    """JSON with each of its values in turn replaced by each of `VALUES`."""
    yield from VALUES
    if isinstance(content, dict | list):
        for key in content if isinstance(content, dict) else range(len(content))[:2]:
            for value in variants(content[key]):
                changed = copy.copy(content)
                changed[key] = value
                yield changed


@pytest.mark.slow
def test_any_json_in_the_manifest_is_understood_or_a_dataset_error(tiny, tmp_path):
    samples = [ff.Sample(b"broken"), ff.Sample(tiny[0])]
    ff.pack(samples, tmp_path, workers=0)
    (tmp_path / INDEX).unlink()
    refused = 0

    for content in variants(json.loads((tmp_path / MANIFEST).read_text())):
        (tmp_path / MANIFEST).write_text(json.dumps(content))
        try:
            assert len(ff.open_dataset(tmp_path)) == 1
        except ff.DatasetError as error:
            refused += 1
            assert MANIFEST in str(error)
            with pytest.raises(ff.PackError, match=MANIFEST):
                ff.pack(samples, tmp_path, workers=0)

    assert refused > 150


@pytest.mark.slow
def test_any_json_in_the_notes_is_understood_or_a_dataset_error(tiny, tmp_path):
    shapes = [Bbox(1, 2, 3, 4, label=0), Mask(np.eye(48, 64, dtype=bool))]
    fields = {"fps": 25, "A b": b"0"}
    frame = ff.Sample(tiny[0], key="a.b", label=np.ones(2), anchor=3, fields=fields)
    frame.annotations, frame.timeline, frame.subset, frame.frame_step = shapes, {}, "val", 2
    frame.annotated_frame = 4
    ranges = [{"frame_range": (2, 6)}, {"time_range": (0, 0.2)}]
    spans = [ff.Sample({"left": tiny[1]}, **each) for each in ranges]
    ff.pack([frame, spans[0]], tmp_path / "0", workers=0)
    ff.pack(spans[1:], tmp_path / "1", workers=0)
    refused = 0

    for stored in (members(tmp_path / "0"), members(tmp_path / "1")):
        for path in (path for path in stored if path.endswith(("framefeed__", ".json"))):
            for content in variants(json.loads(stored[path])):
                write_tar(tmp_path / "a.tar", stored | {path: json.dumps(content).encode()})
                try:
                    use(ff.open_dataset(tmp_path / "a.tar"))
                except ff.DatasetError:
                    refused += 1

    assert refused > 200


def write_tar(path, stored):
    with tarfile.open(path, "w") as archive:
        for name, data in stored.items():
            header = tarfile.TarInfo(name)
            header.size = len(data)
            archive.addfile(header, io.BytesIO(data))


def use(dataset):
    assert all(isinstance(name, str) for name in dataset.classes)
    for sample in dataset:
        assert repr(sample) and sample.frame_step >= 1
        dict(sample.fields), sample.annotations_at(5)
        assert all(isinstance(name, str | None) for name in sample.video_names)
