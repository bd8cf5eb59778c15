"""An index and packs that the first release wrote, with times that are now known to be wrong.

`cut.mp4` was cut between two frames, and beeps when its frame at 0.4 s shows. That release put the
beep at 0.47 s, and took the four field-coded frames of the other files for 28.6 and 50 fps.
"""

import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import framefeed as ff
from framefeed._support.warning import warn_once
from framefeed.datasets.saved import INDEX_NAME
from framefeed.video.index import revisions
from tests.datasets.saved.helpers import index

SAMPLES = Path(__file__).with_name("version_1") / "times"
EXPECTED = {"cut": (10, 0.4), "fields": (25, None), "raw": (25, None), "whole": (10, 0.8)}


def timing(sample):
    """The frame rate, and the time of the beep."""
    with sample.open() as video:
        about = video.metadata
        sound = video.get_audio(sample_rate=8000)[0] if about.has_audio else None
    beep = None if sound is None else round((np.abs(sound) > 0.2).argmax() / 8000, 3)
    return about.average_fps, beep


def timings(path):
    return {sample.key: timing(sample) for sample in ff.open_dataset(path)}


def test_an_index_is_corrected_when_it_is_read():
    dataset = ff.open_dataset(SAMPLES / "videos")

    with patch("framefeed.video.indexed_video.build_index", side_effect=AssertionError("indexed")):
        assert [timing(sample) for sample in dataset[:2]] == [EXPECTED["cut"], EXPECTED["fields"]]
    assert timings(SAMPLES / "videos") == EXPECTED
    assert [sample.open().metadata.audio_tracks for sample in dataset] == [2, 0, 0, 2]
    assert dataset.metadata()["average_fps"].tolist() == [10, 25, 25, 10]


def test_indexing_again_saves_the_corrections(tmp_path, monkeypatch):
    folder = shutil.copytree(SAMPLES / "videos", tmp_path / "copy")

    assert index(folder).num_reused == 2

    monkeypatch.setattr(revisions, "_CORRECTIONS", None)
    assert timings(folder) == EXPECTED
    assert ff.open_dataset(folder)[0].open().metadata.audio_tracks == 2


def test_a_pack_of_copies_is_corrected_when_it_is_read():
    assert timings(SAMPLES / "copied") == {key: EXPECTED[key] for key in ("cut", "fields")}


@pytest.mark.slow
def test_packing_again_rewrites_the_shards_that_were_transcoded_wrongly(tmp_path):
    pack = shutil.copytree(SAMPLES / "transcoded", tmp_path / "pack")
    paths = sorted(path for path in (SAMPLES / "videos").iterdir() if path.stem in EXPECTED)
    samples = [ff.Sample(path.read_bytes(), key=path.stem) for path in paths]
    options = {"transcode": True, "shard_bytes": 1, "workers": 0}
    with pytest.warns(UserWarning, match="first release"):
        assert timings(pack)["cut"] == (10, 0.47)

    with pytest.warns(ff.PackWarning, match="default audio track"):
        assert ff.pack(samples, pack, **options).kept_shards == 1

    assert timings(pack) == EXPECTED
    assert ff.pack(samples, pack, **options).kept_shards == 4


def warnings_of_sound(source, recwarn):
    """Those that reading all the sound gives, as if in a new process."""
    warn_once.cache_clear()
    recwarn.clear()
    timings(source)
    return [str(each.message) for each in recwarn if "first release" in str(each.message)]


@pytest.mark.parametrize("indexing", [None, {"beside": False}, {"beside": True}], ids=str)
def test_a_transcoded_pack_warns_once_when_its_sound_is_read(tmp_path, recwarn, indexing):
    pack = shutil.copytree(SAMPLES / "transcoded", tmp_path / "pack")
    for _ in range(2 if indexing else 0):
        ff.index(pack, workers=0, **indexing)

    assert all(len(sample.open()[:2]) == 2 for sample in ff.open_dataset(pack))
    assert not recwarn

    (message,) = warnings_of_sound(pack, recwarn)
    assert message.startswith(f"{pack}: ") and "same `framefeed pack` command" in message


@pytest.mark.parametrize("name", ["videos", "copied"])
def test_what_was_not_transcoded_does_not_warn(name, recwarn):
    assert not warnings_of_sound(SAMPLES / name, recwarn)


@pytest.mark.slow
def test_a_pack_with_right_times_is_untouched_until_its_index_is_deleted(tmp_path, recwarn):
    pack = shutil.copytree(SAMPLES / "transcoded", tmp_path / "pack")
    paths = sorted(path for path in (SAMPLES / "videos").iterdir() if path.stem in EXPECTED)
    samples = [ff.Sample(path.read_bytes(), key=path.stem) for path in paths]
    options = {"transcode": True, "shard_bytes": 1, "workers": 0}
    before = {path: path.stat().st_mtime_ns for path in pack.iterdir()}

    with patch("framefeed.packing.packer.were_mistimed", return_value=False):
        ff.pack(samples, pack, **options)
    assert {path: path.stat().st_mtime_ns for path in pack.iterdir()} == before
    (message,) = warnings_of_sound(pack, recwarn)
    assert f"delete {INDEX_NAME}" in message

    (pack / INDEX_NAME).unlink()
    assert ff.pack(samples, pack, **options).kept_shards == 4
    assert not warnings_of_sound(pack, recwarn)


def test_a_cache_keeps_the_corrected_times(tmp_path):
    dataset = ff.open_dataset(SAMPLES / "copied")[:1]
    options = {"audio": {"sample_rate": 8000, "track": 1}, "cache": ff.Cache(tmp_path)}

    for _ in "cold", "warm":
        with ff.Loader(dataset, ff.UniformFrames(8), workers=0, **options) as loader:
            (batch,) = loader
        assert (np.abs(batch.audio[0, 0]) > 0.2).argmax() / 8000 == pytest.approx(0.4, abs=0.001)
    assert loader.stats["cache_hits"]
