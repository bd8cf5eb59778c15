"""`Sample`."""

import pickle

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.support import barcode_video, read_barcode


@pytest.fixture(scope="module")
def cameras():
    return {"left": barcode_video(5, first=100), "right": barcode_video(5, first=200)}


def test_only_the_video_is_needed_and_it_is_not_opened():
    sample = ff.Sample("not there yet.mp4")

    assert (sample.key, sample.label, sample.frame_range, sample.anchor) == (None,) * 4
    assert (sample.fields, list(sample.annotations)) == ({}, [])


def test_open_gives_the_whole_video_whatever_the_range(video_path):
    with ff.Sample(video_path, frame_range=(10, 20)).open() as video:
        assert (len(video), read_barcode(video[0])) == (60, 0)


def test_each_open_gives_a_decoder_of_its_own(video_path):
    sample = ff.Sample(video_path)

    with sample.open() as video:
        sample.open().close()
        assert read_barcode(video[9]) == 9


def test_named_videos_open_by_name_after_pickling(cameras):
    sample = pickle.loads(pickle.dumps(ff.Sample(cameras, frame_range={"left": (1, 3)})))

    assert sample.frame_range == {"left": (1, 3)}
    assert [read_barcode(sample.open(name)[0]) for name in ("right", "left")] == [200, 100]


def test_a_single_named_video_needs_no_name(cameras):
    assert read_barcode(ff.Sample({"only": cameras["left"]}).open()[0]) == 100


@pytest.mark.parametrize("name", [None, "top"])
def test_a_wrong_name_lists_the_right_ones(cameras, name):
    with pytest.raises(ff.OptionError, match=r"episode.*'left', 'right'"):
        ff.Sample(cameras, key="episode").open(name)


@pytest.mark.parametrize(
    ("given", "kept"),
    [([2, 5], (2, 5)), (range(2, 5), (2, 5)), (np.array([2, 5]), (2, 5)), ((2, None), (2, None))],
)
def test_a_frame_range_becomes_a_pair(given, kept):
    assert ff.Sample("a.mp4", frame_range=given).frame_range == kept


@pytest.mark.parametrize("given", [(5, 5), (-1, 3), (0.5, 2), 7, range(0, 9, 2), {"top": (0, 1)}])
def test_a_bad_frame_range_is_refused(given):
    with pytest.raises(ff.OptionError, match=r"a\.mp4.*frame_range"):
        ff.Sample("a.mp4", frame_range=given)


def test_no_videos_are_refused():
    with pytest.raises(ff.OptionError, match="empty"):
        ff.Sample({})


def test_the_repr_holds_no_video_bytes():
    assert repr(ff.Sample(bytes(5000), label=3)) == "Sample('<5,000 bytes>', label=3)"


def test_a_video_from_an_encrypted_dataset_stays_encrypted_in_a_new_sample(tmp_path):
    picture, key = tmp_path / "a.png", ff.generate_key()
    Image.new("RGB", (32, 32)).save(picture)
    ff.write_datumaro([ff.Sample(picture, key="a")], tmp_path / "locked", encryption_key=key)
    video = ff.open_dataset(tmp_path / "locked", encryption_key=key)[0].video

    assert ff.Sample({"left": picture, "right": video}).encrypted
    assert not ff.Sample(picture).encrypted
    with pytest.raises(ff.FramefeedError, match="decrypt"):
        ff.pack([ff.Sample(video, key="a")], tmp_path / "packed", workers=0)
