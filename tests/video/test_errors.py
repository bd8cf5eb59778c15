"""Bad input gives an error of the family that names the file and is also the expected builtin."""

import io
import pickle

import numpy as np
import pytest

import framefeed as ff
from tests.support import CORPUS, read_barcode


def test_a_missing_file(tmp_path):
    with pytest.raises(ff.SourceError, match=r"gone\.mp4: no such file") as caught:
        ff.VideoDecoder(tmp_path / "gone.mp4")
    assert isinstance(caught.value, FileNotFoundError)


@pytest.mark.parametrize(
    "content",
    [b"path,label\na.mp4,1\n" * 50, bytes(5000), np.random.default_rng(0).bytes(5000)],
    ids=["text", "zeros", "noise"],
)
def test_a_file_that_is_no_video(tmp_path, content):
    (tmp_path / "fake.mp4").write_bytes(content)

    with pytest.raises(ff.VideoError, match=r"fake\.mp4"):
        ff.VideoDecoder(tmp_path / "fake.mp4")


@pytest.mark.parametrize("stream_index", [1, 2], ids=["audio", "absent"])
def test_a_stream_that_is_no_video(stream_index):
    with pytest.raises(ff.NoVideoStreamError, match=r"h264_b_pyramid\.mp4"):
        ff.VideoDecoder(CORPUS["h264_b_pyramid.mp4"].path, stream_index=stream_index)


@pytest.mark.parametrize("index", [60, -61, 10**30])
def test_an_index_out_of_range(video, index):
    with pytest.raises(
        ff.FrameNotFoundError, match=rf"barcodes\.mp4.*{index}.*60 frames"
    ) as caught:
        video.get_frames_at([0, index])
    assert isinstance(caught.value, IndexError) and isinstance(caught.value, ValueError)
    with pytest.raises(IndexError):
        video[index]
    assert read_barcode(video[1]) == 1


@pytest.mark.parametrize(
    "indices", [[1.0], np.array([1.5]), [True], ["1"], [[1]], 1, "12"], ids=repr
)
def test_indices_that_are_not_integers(video, indices):
    with pytest.raises(ff.OptionError, match=r"barcodes\.mp4.*integer") as caught:
        video.get_frames_at(indices)
    assert isinstance(caught.value, TypeError)


@pytest.mark.parametrize(
    "option", [{"threads": 0}, {"threads": 1.5}, {"backend": "abacus"}], ids=str
)
def test_a_bad_decoder_option(video_path, option):
    with pytest.raises(ff.FramefeedError, match=next(iter(option))):
        ff.VideoDecoder(video_path, **option)


def test_a_closed_decoder(video):
    video.close()

    with pytest.raises(ff.FramefeedError, match=r"barcodes\.mp4.*closed"):
        video[0]


def test_pickling_a_decoder_of_a_file_object(video_path):
    video = ff.VideoDecoder(io.BytesIO(video_path.read_bytes()))

    with video, pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(video)


@pytest.mark.parametrize("variable", ["FRAMEFEED_MAX_PIXELS", "FRAMEFEED_MAX_FRAMES"])
@pytest.mark.parametrize("file", ["moov_at_end.mp4", "vp9_alt_ref.webm"])
def test_a_video_above_a_limit(monkeypatch, file, variable):
    monkeypatch.setenv(variable, "50")

    with pytest.raises(ff.LimitError, match=f"{file}.*{variable}"):
        ff.VideoDecoder(CORPUS[file].path)


def test_a_damaged_frame_points_to_the_next_good_one():
    video = ff.VideoDecoder(CORPUS["corrupt_middle.mp4"].path)

    with (
        video,
        pytest.raises(ff.DamagedFrameError, match=r"corrupt_middle\.mp4: frame 20.*from 30"),
    ):
        video[20]
