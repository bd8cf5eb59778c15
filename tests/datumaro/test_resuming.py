"""`sample.open()` for one frame item after another."""

import os
import pickle
import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import framefeed as ff
from interop import content
from tests.support import read_barcodes

FRAMES = 60


@pytest.fixture
def dataset(video_path, tmp_path):
    samples = [ff.Sample(video_path, anchor=n) for n in range(FRAMES)]
    return ff.open_dataset(ff.write_datumaro(samples, tmp_path / "set").path)


def shown(sample):
    return read_barcodes(sample.open()[[sample.anchor]])[0]


def test_frame_items_in_order_decode_their_video_once(dataset, sent_packets):
    assert list(map(shown, dataset)) == list(range(FRAMES))
    assert len(sent_packets) == FRAMES


def test_any_order_and_several_threads_get_their_own_frames(dataset):
    order = random.Random(0).choices(range(FRAMES), k=100)
    samples = [dataset[n] for n in order]

    assert list(map(shown, samples)) == order
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(shown, samples)) == order


def test_a_closed_decoder_stays_closed_and_holds_no_file(dataset):
    first = dataset[0].open()
    first[0]
    first.close()
    assert first._video.source._opened is None
    with dataset[1].open() as second:
        first.close()
        assert read_barcodes(second[1:3]) == read_barcodes(pickle.loads(pickle.dumps(second))[1:3])
        with pytest.raises(ff.OptionError, match="closed"):
            first[0]

    assert shown(pickle.loads(pickle.dumps(dataset))[5]) == 5


def test_a_video_that_was_replaced_is_read_afresh(dataset, media):
    assert shown(dataset[0]) == 0
    os.remove(dataset[0].video)
    shutil.copy(media / "night/street.mp4", dataset[0].video)

    assert content.number_shown(dataset[0].open()[0]) == 12
