"""Version 1 of the format. `cache-v1` was written by `read` below, under the build name "kept"."""

import platform
import shutil
from pathlib import Path

import av
import pytest

import framefeed as ff
from tests.caching.helpers import entries
from tests.loading.helpers import one, shown

KEPT = Path(__file__).with_name("cache-v1")
WRITTEN_BY = ("x86_64", "18.1.1")


@pytest.fixture(autouse=True)
def _as_the_build_that_wrote_it(monkeypatch):
    monkeypatch.setattr("framefeed.caching.naming.BUILD", "kept")


def read(cache):
    video = (KEPT / "video.mp4").read_bytes()
    return [one(video, sampler, cache=cache) for sampler in (None, ff.EvenClips(2))]


def test_it_is_still_read_without_indexing_or_decoding_the_source(tmp_path, monkeypatch):
    for name in ("convert", "build_index"):
        monkeypatch.setattr(f"framefeed.caching.copy_reader.{name}", None)
    shutil.copytree(KEPT, tmp_path / "cache")

    whole, middle = read(ff.Cache(tmp_path / "cache"))

    assert shown(whole.frames) == [list(range(36))] and shown(middle.frames) == [[17, 18]]
    assert whole.timestamps[0].tolist() == pytest.approx([frame / 25 for frame in range(36)])


def test_this_build_writes_the_same_entries(tmp_path):
    """If the encoder's bytes change, old and new copies would mix. Raise `naming._ENCODING`."""
    read(fresh := ff.Cache(tmp_path))

    kept, made = (
        {path.name: path.read_bytes() for path in entries(each)} for each in (ff.Cache(KEPT), fresh)
    )
    assert made.keys() == kept.keys()
    if (platform.machine(), av.__version__) == WRITTEN_BY:
        assert [name for name in kept if "-" in name and made[name] != kept[name]] == []
