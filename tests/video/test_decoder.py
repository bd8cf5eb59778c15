"""`VideoDecoder` as a sequence of frames."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import framefeed as ff
from tests.support import CORPUS, barcode_video, read_barcode, read_barcodes, write_video

ALL = list(range(60))


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        *(("h264", suffix) for suffix in (".mp4", ".mov", ".mkv")),
        *(("hevc", suffix) for suffix in (".mp4", ".mov", ".mkv")),
        *(("vp9", suffix) for suffix in (".mp4", ".webm")),
        *(("av1", suffix) for suffix in (".mp4", ".webm")),
        ("vp8", ".webm"),
    ],
)
def test_every_main_codec_and_container(codec, suffix):
    indices = [29, 0, 13, 12, 12, 11, 23]

    with ff.VideoDecoder(barcode_video(30, codec=codec, suffix=suffix, clicks=[0.4])) as video:
        assert (len(video), video.metadata.codec, video.metadata.has_audio) == (30, codec, True)
        assert video.keyframes.tolist() == [0, 12, 24]
        assert read_barcodes(video.get_frames_at(indices)) == indices


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO])
def test_a_source_may_be_in_memory(video_path, wrap):
    with ff.VideoDecoder(wrap(video_path.read_bytes())) as video:
        assert read_barcodes(video[[41, 3]]) == [41, 3]


def test_a_file_object_is_left_open(video_path):
    with video_path.open("rb") as file:
        with ff.VideoDecoder(file) as video:
            assert read_barcode(video[41]) == 41
        assert not file.closed


@pytest.mark.parametrize("index", [0, 59, -1, -60, np.int64(7), np.array(7)])
def test_one_index_gives_one_frame(video, index):
    assert video[index].shape == (144, 256, 3)
    assert read_barcode(video[index]) == ALL[index]


@given(st.slices(70))
@pytest.mark.slow
def test_slices_follow_python(video_path, part):
    with ff.VideoDecoder(video_path) as video:
        assert read_barcodes(video[part]) == ALL[part]


def test_iterators_are_independent_and_their_frames_stay_valid(video):
    pairs = list(zip(video, reversed(video), strict=True))

    assert read_barcodes(forward for forward, _ in pairs) == ALL
    assert read_barcodes(backward for _, backward in pairs) == ALL[::-1]


@pytest.mark.parametrize("wrap", [list, tuple, iter, np.array])
def test_order_repeats_and_negatives_are_kept(video, wrap):
    frames = video.get_frames_at(wrap([30, 0, 30, -1, 29]))

    assert read_barcodes(frames) == [30, 0, 30, 59, 29]
    assert type(frames) is np.ndarray and frames.flags.c_contiguous and frames.flags.writeable


def test_no_indices_give_no_frames_of_the_right_shape(video):
    assert video.get_frames_at([]).shape == (0, 144, 256, 3)
    empty = video.get_frames_at([], size=(8, 9), layout="CTHW", dtype="float32")
    assert (empty.shape, empty.dtype) == ((3, 0, 8, 9), np.float32)


def test_writing_to_a_result_changes_no_later_one(video):
    video[5][...] = 0

    assert read_barcode(video[5]) == 5


def test_metadata_reads_as_attributes_and_as_a_mapping(video):
    expected = {
        "width": 256,
        "height": 144,
        "num_frames": 60,
        "duration_seconds": 2.4,
        "average_fps": 25,
        "start_seconds": 0,
        "codec": "h264",
        "rotation": 0,
    }

    assert {key: video.metadata[key] for key in expected} == expected
    assert {key: getattr(video.metadata, key) for key in expected} == expected


def test_stream_index_chooses_a_stream():
    with ff.VideoDecoder(CORPUS["two_video_streams.mkv"].path, stream_index=1) as video:
        assert read_barcodes(video) == list(range(1000, 1030))


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_pickled_decoder_outlives_the_original(video_path, in_memory):
    with ff.VideoDecoder(video_path.read_bytes() if in_memory else video_path) as video:
        video[20]
        pickled = pickle.dumps(video)

    with pickle.loads(pickled) as copy:
        assert read_barcodes(copy[[21, 2]]) == [21, 2]


def test_a_pickled_decoder_notices_that_its_file_was_replaced(tmp_path):
    with ff.VideoDecoder(write_video(tmp_path / "a.mp4", 10)) as video:
        pickled = pickle.dumps(video)
    write_video(tmp_path / "a.mp4", 20, first=500)

    with pickle.loads(pickled) as copy:
        assert read_barcodes(copy) == list(range(500, 520))


def test_threads_may_share_a_decoder(video):
    indices = np.random.default_rng(0).integers(60, size=80).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert read_barcodes(pool.map(video.__getitem__, indices)) == indices


def test_an_option_that_changes_in_place_is_read_again(video):
    box = pytest.importorskip("torch").tensor([0, 0, 32, 32])
    video.get_frames_at([0], crop=box)
    box[:2] += 20

    assert np.array_equal(video.get_frames_at([0], crop=box)[0], video[0][20:52, 20:52])
