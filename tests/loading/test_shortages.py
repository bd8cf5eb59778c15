"""Few videos are open at once, and our own lack of memory or files is not a sample's fault."""

import errno
import io
import os
import shutil

import av
import pytest

import framefeed as ff
from framefeed._support import shortage
from framefeed.video.indexed_video import IndexedVideo
from tests.loading.helpers import shown


@pytest.fixture
def fills(monkeypatch):
    """For each decode, how many clips it served and how many descriptors were open."""
    seen, fill = [], IndexedVideo.fill

    def counted(self, clips, **options):
        seen.append((len(clips), len(os.listdir("/dev/fd"))))
        fill(self, clips, **options)

    monkeypatch.setattr(IndexedVideo, "fill", counted)
    return seen


def one_batch(dataset, **options):
    size = len(dataset)
    (batch,) = ff.Loader(
        dataset, ff.EvenClips(2), batch_size=size, workers=0, shuffle=False, **options
    )
    return batch


def test_videos_are_opened_in_turn_and_decoded_once(samples, tmp_path, fills):
    paths = [shutil.copy(samples[1 + 2 * (n % 2)].video, tmp_path / f"{n}.mp4") for n in range(20)]
    before = len(os.listdir("/dev/fd"))
    batch = one_batch([ff.Sample(path) for path in paths * 2])
    assert shown(batch.frames) == [[119, 120], [319, 320]] * 20
    assert [clips for clips, _ in fills] == [2] * 20
    assert max(files for _, files in fills) <= before + 2


def test_a_video_that_all_samples_share_does_not_keep_the_others_open(samples, tmp_path, fills):
    paths = [shutil.copy(samples[3].video, tmp_path / f"{n}.mp4") for n in range(28)]
    before = len(os.listdir("/dev/fd"))
    batch = one_batch([ff.Sample({"own": path, "common": samples[1].video}) for path in paths])
    assert shown(batch.frames["own"]) == [[319, 320]] * 28
    assert shown(batch.frames["common"]) == [[119, 120]] * 28
    assert len(fills) == 28 + 4 and max(files for _, files in fills) <= before + 9


class Failing(io.BytesIO):
    def __init__(self, number):
        super().__init__(bytes(1000))
        self.number = number

    def read(self, size=-1):
        raise OSError(self.number, os.strerror(self.number))


@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENFILE, errno.ENOMEM])
def test_a_shortage_is_raised_whatever_on_error_says(samples, on_error, number):
    with pytest.raises(ff.SourceError, match="ran out of memory or open files"):
        one_batch([samples[1], ff.Sample(Failing(number))], on_error=on_error)


@pytest.mark.filterwarnings("ignore")
def test_a_bad_sample_is_skipped_while_the_caller_handles_a_shortage(samples):
    try:
        raise MemoryError
    except MemoryError:
        assert len(one_batch([samples[1], ff.Sample(Failing(errno.EIO))], on_error="skip")) == 1


def test_ffmpeg_is_believed_only_when_memory_is_short(monkeypatch):
    error = ff.VideoError("unreadable")
    error.__context__ = av.error.MemoryError(errno.ENOMEM, "Cannot allocate memory")
    assert not shortage.is_shortage(error)
    monkeypatch.setattr(shortage, "_LARGEST_FFMPEG_ALLOCATION", 2**60)
    assert shortage.is_shortage(error)
