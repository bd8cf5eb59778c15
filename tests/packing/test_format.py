"""A pack in format version 1, which every later release must read and could have written.

`python -m tests.packing.test_format` made it. Never make it again: a new version gets a new folder.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed.annotations import Bbox
from tests.packing.helpers import barcodes, members
from tests.support import barcode_video

SAMPLE = Path(__file__).with_name("pack-v1")


class Samples(list):
    classes = ("cat", "dog")


def make(out):
    first, second = (barcode_video(10, first=n, size=(96, 128)) for n in (0, 100))
    frame = ff.Sample(second, key="frame", anchor=3, frame_range=(3, 4))
    frame.annotations, frame.subset = [Bbox(8, 4, 20, 10, label=1)], "val"
    frame.timeline = {3: frame.annotations, 4: [Bbox(10, 4, 20, 10)]}
    fields = {"txt": "a caption", "action": np.arange(3), "fps": 25}
    samples = [
        ff.Sample(first, key="dog/v1.2", label=1, fields=fields),
        frame,
        ff.Sample({"left": second}, label=np.ones(2), frame_range=(2, 6)),
    ]
    ff.pack(Samples(samples), out, transcode=True, short_side=48, shard_bytes=1, workers=0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("indexed", [True, False])
def test_it_is_read(tmp_path, indexed):
    ignored = None if indexed else shutil.ignore_patterns("framefeed-*")
    dataset = ff.open_dataset(shutil.copytree(SAMPLE, tmp_path / "pack", ignore=ignored))

    plain, frame, camera = dataset

    assert dataset.classes == ["cat", "dog"]
    assert (plain.saved_index(None, plain.open_source(None)) is not None) == indexed
    assert (plain.key, plain.label, barcodes(plain)) == ("dog/v1.2", 1, list(range(10)))
    np.testing.assert_equal(
        dict(plain.fields), {"txt": "a caption", "action": [0, 1, 2], "fps": 25}
    )
    assert (frame.anchor, frame.subset) == (3, "val")
    assert frame.annotations == [Bbox(4, 2, 10, 5, label=1)]
    assert (frame.timeline.get(4), frame.timeline.get(5)) == ([Bbox(5, 2, 10, 5)], None)
    assert (camera.key, camera.label.tolist(), camera.frame_range) == (None, [1, 1], (2, 6))
    assert barcodes(camera, "left") == barcodes(frame) == list(range(100, 110))


def test_the_same_members_are_written_today(tmp_path):
    make(tmp_path)

    now, then = members(tmp_path), members(SAMPLE)

    assert list(now) == list(then)
    assert all(now[path] == then[path] for path in then if not path.endswith(".mp4"))


def test_its_manifest_is_understood_and_a_later_one_is_refused(tmp_path):
    out = shutil.copytree(SAMPLE, tmp_path / "pack")
    samples = [ff.Sample(b"")]
    with pytest.raises(ff.PackError, match=r"other settings \(transcode=True, short_side=48"):
        ff.pack(samples, out)

    manifest = out / "framefeed-pack.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))

    with pytest.raises(ff.PackError, match=r"version 2.*Upgrade"):
        ff.pack(samples, out, overwrite=True)


if __name__ == "__main__":
    make(SAMPLE)
