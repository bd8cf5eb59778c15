"""Datumaro datasets keep only packet tables, and encrypted ones nothing."""

import json

import pytest

import framefeed as ff
from tests.datasets.saved.helpers import index, only_the_index
from tests.support import shared_path


@pytest.mark.parametrize("name", ["video_frames", "video_clips_json", "images"])
def test_the_dataset_stays_what_it_is_and_gains_tables(name):
    root = shared_path(f"datumaro/golden/{name}")
    plain = ff.open_dataset(root)
    expected = [sample.open()[-1].tobytes() for sample in plain]

    report = index(root)

    indexed = ff.open_dataset(root)
    samples = list(indexed)
    assert type(indexed) is type(plain)
    assert report.num_videos > 0
    assert [len(each.annotations) for each in samples] == [len(each.annotations) for each in plain]
    with only_the_index():
        assert [sample.open()[-1].tobytes() for sample in samples] == expected


def test_an_encrypted_dataset_is_refused(monkeypatch, cache):
    root = shared_path("datumaro/golden/encrypted_video_frames")
    key = json.loads((root / "expected.json").read_text())["test_key"]
    monkeypatch.setenv("FRAMEFEED_ENCRYPTION_KEY", key)

    with pytest.raises(ff.DatasetError, match="an index would keep what it hides"):
        index(root)
    assert not cache.exists()
