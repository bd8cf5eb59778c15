"""An index of the first release, which knew nothing of crops, HDR or the shape of pixels."""

import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np

import framefeed as ff
from framefeed.video.index import revisions
from tests.datasets.saved.helpers import index, only_the_index

SAMPLE = Path(__file__).with_name("version_1") / "pictures"
EXPECTED = {
    "cropped": ((24, 40, 3), False, "yuv420p"),
    "hlg": ((32, 48, 3), True, "yuv420p"),
    "rgb": ((32, 48, 3), False, "gbrp"),
    "wide": ((32, 96, 3), False, "yuv420p"),
}


def facts(dataset):
    videos = {sample.key: sample.open(square_pixels=True) for sample in dataset}
    return {
        key: (video[0].shape, video.metadata.is_hdr, video.metadata.pixel_format)
        for key, video in videos.items()
    }


def test_its_records_are_corrected_when_they_are_read():
    with patch("framefeed.video.indexed_video.build_index", side_effect=AssertionError("indexed")):
        dataset = ff.open_dataset(SAMPLE)
        assert facts(dataset) == EXPECTED
        columns = dataset.metadata()
        frames = [sample.open()[:] for sample in dataset]

    assert columns["width"].tolist() == [40, 48, 48, 48]
    assert columns["is_hdr"].tolist() == [False, True, False, False]
    for sample, found in zip(dataset, frames, strict=True):
        assert np.array_equal(found, ff.VideoDecoder(sample.video)[:])


def test_indexing_again_saves_the_corrections(tmp_path, monkeypatch):
    folder = shutil.copytree(SAMPLE, tmp_path / "copy")

    assert index(folder).num_reused == 4

    monkeypatch.setattr(revisions, "_CORRECTIONS", None)
    with only_the_index():
        assert facts(ff.open_dataset(folder)) == EXPECTED
        assert ff.open_dataset(folder).metadata()["width"].tolist() == [40, 48, 48, 48]
