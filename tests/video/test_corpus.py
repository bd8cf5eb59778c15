"""Every awkward file of the corpus against its manifest, from a path and from bytes."""

import random

import numpy as np
import pytest

import framefeed as ff
from tests.support import (
    COLOUR_TOLERANCE,
    CORPUS,
    CORPUS_DIR,
    TIME_TOLERANCE,
    CorpusFile,
    colour_error,
    corpus_files,
    read_barcode,
    read_barcodes,
)
from tests.support.make_corpus.cases import CASES


def each(*expect):
    return pytest.mark.parametrize("record", corpus_files(*expect), ids=str)


@pytest.fixture(params=["path", "bytes"])
def source(request, record):
    return record.path if request.param == "path" else record.path.read_bytes()


def test_the_committed_corpus_is_what_its_generator_describes():
    assert {path.name for path in CORPUS_DIR.iterdir()} == {*CORPUS, "manifest.json"}
    assert [CorpusFile(**case.entry()) for case in CASES] == list(CORPUS.values())


@each("frames")
def test_metadata_and_times(record, source):
    with ff.VideoDecoder(source) as video:
        about = video.metadata

        assert len(video) == about.num_frames == len(video.timestamps) == record.frame_count
        assert [about.height, about.width] in [[record.height, record.width], *record.other_sizes]
        assert (about.rotation, about.stream_index) == (record.rotation, record.video_stream)
        assert not about.truncated
        assert video.timestamps[0] == 0
        assert (np.diff(video.timestamps) >= 0).all()
        assert about.duration_seconds > video.timestamps[-1]
        if record.times is not None:
            np.testing.assert_allclose(video.timestamps, record.times, rtol=0, atol=TIME_TOLERANCE)


@each("frames")
def test_from_start_to_end(record, source):
    with ff.VideoDecoder(source) as video:
        frames = list(video)

        assert read_barcodes(frames) == record.barcodes
        assert {frame.shape for frame in frames} == {
            (video.metadata.height, video.metadata.width, 3)
        }
        if record.check_colour:
            assert max(map(colour_error, frames)) <= COLOUR_TOLERANCE


@each("frames")
@pytest.mark.slow
def test_any_order_gives_the_very_same_pixels(record, source):
    rng, count = random.Random(0), record.frame_count
    singles = [[index] for index in rng.sample(range(count), count)]
    strided = [range(start % count, count, step) for start, step in [(1, 4), (17, 3), (2, 13)]]
    scattered = [rng.choices(range(count), k=5) for _ in range(5)]
    with ff.VideoDecoder(source) as video:
        in_order = np.array(list(video))

    with ff.VideoDecoder(source) as video:
        for indices in singles + strided + scattered:
            assert np.array_equal(video.get_frames_at(indices), in_order[indices]), indices


@each("damaged")
@pytest.mark.parametrize("order", ["forward", "backward"])
def test_damage_gives_an_error_and_never_another_picture(record, source, order):
    with ff.VideoDecoder(source) as video:
        for position in sorted(range(record.frame_count), reverse=order == "backward"):
            if position in record.intact:
                assert read_barcode(video[position]) == record.barcodes[position]
            else:
                with pytest.raises((ff.DamagedFrameError, ff.FrameNotFoundError)):
                    video[position]
        assert read_barcodes(video.get_frames_at(record.intact)) == record.intact


@each("error")
def test_what_is_no_video_is_refused(record, source):
    with pytest.raises(ff.VideoError) as caught:
        ff.VideoDecoder(source)

    assert isinstance(caught.value, ff.NoVideoStreamError) == (record.error == "no_video_stream")
    assert ("bytes" if isinstance(source, bytes) else record.file) in str(caught.value)
