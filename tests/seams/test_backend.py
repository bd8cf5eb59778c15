"""A back end that is added to the table, and nowhere else, serves the whole library."""

import pytest

import framefeed as ff
from framefeed.backends import BACKENDS
from tests.seams.toy_backend import ToyBackend
from tests.support import barcode_video, read_barcodes

pytestmark = pytest.mark.filterwarnings("error::framefeed.BackendWarning")


@pytest.fixture
def toy(monkeypatch):
    backend = ToyBackend()
    monkeypatch.setitem(BACKENDS, backend.name, backend)
    yield backend
    ff.set_video_backend("CPU")


def from_a_decoder(path):
    with ff.VideoDecoder(path, backend="toy") as video:
        return read_barcodes(video[:]), video.backend


def from_a_channel(path):
    with ff.VideoDecoder(path) as video, ff.Channel("h264", backend="toy") as channel:
        for packet in video.packets():
            channel.send(packet)
        return read_barcodes(channel.finish()), channel.backend


both_readers = pytest.mark.parametrize("read", [from_a_decoder, from_a_channel])


@both_readers
def test_it_decodes_every_frame(toy, video_path, read):
    assert read(video_path) == (list(range(60)), "Toy")
    assert (toy.downloads, toy.open_channels) == (60, set())


def test_it_can_be_the_default_and_has_numbered_devices(toy, video_path):
    ff.set_video_backend("TOY:1")
    with ff.VideoDecoder(video_path) as video:
        assert read_barcodes(video.get_frames_at([59, 0, 13, 13], size=72)) == [59, 0, 13, 13]

    assert (ff.get_video_backend(), toy.used_devices, toy.downloads) == ("Toy:1", {1}, 3)
    with pytest.raises(ff.BackendError, match="Toy device 2 is missing"):
        ff.set_video_backend("toy:2")


def test_it_serves_a_loader(toy, class_folder):
    dataset, sampler = ff.open_dataset(class_folder), ff.RandomClip(4, stride=3)
    with ff.Loader(dataset, sampler, batch_size=6, workers=0, backend="Toy") as loader:
        (batch,) = loader

    expected = 100 * batch.sample_indices[:, None] + batch.frame_indices
    assert [read_barcodes(clip) for clip in batch.frames] == expected.tolist()
    assert (toy.downloads, toy.open_channels) == (24, set())


def test_a_loader_asks_whether_it_survives_a_fork(toy, class_folder):
    options = {"backend": "Toy", "start_method": "fork"}
    with pytest.raises(ff.OptionError, match="Toy, which does not survive a fork"):
        ff.Loader(ff.open_dataset(class_folder), **options)

    toy.survives_fork = True
    ff.Loader(ff.open_dataset(class_folder), **options).close()


@pytest.mark.parametrize("holds", [True, False])
def test_it_says_whether_a_decoder_may_stay_open(toy, video_path, holds):
    toy.holds_decoders = holds
    with ff.VideoDecoder(video_path, backend="Toy") as video:
        assert read_barcodes([video[20], video[21], video[22]]) == [20, 21, 22]
        assert len(toy.open_channels) == holds


def test_the_cpu_takes_a_stream_that_it_refuses_beforehand(toy):
    with pytest.warns(ff.BackendWarning, match="Toy cannot take this stream .*only H.264"):
        assert from_a_decoder(barcode_video(3, codec="mpeg4")) == ([0, 1, 2], "CPU")


@both_readers
def test_the_cpu_takes_a_stream_that_it_refuses_on_the_way(toy, video_path, read):
    toy.gives_up_at = 30
    with pytest.warns(ff.BackendWarning, match="Toy cannot take this stream .*bored"):
        assert read(video_path) == (list(range(60)), "CPU")


@both_readers
def test_it_says_whether_the_cpu_judges_a_lost_frame(toy, video_path, read):
    toy.loses = 5
    with pytest.raises(ff.DamagedFrameError, match="Toy has lost it"):
        read(video_path)

    toy.cpu_judges_losses = True
    with pytest.warns(ff.BackendWarning, match="loses frames"):
        assert read(video_path) == (list(range(60)), "CPU")


def test_errors_and_reports_list_it(toy):
    with pytest.raises(ff.OptionError, match='"Ascend" or "Toy"'):
        ff.set_video_backend("abacus")

    assert ff.probe_backends()[-1] == ff.BackendReport("Toy", True, None, False)
