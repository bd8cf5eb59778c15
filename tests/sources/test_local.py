"""Byte ranges from files, buffers and file objects."""

import io
import os
import pickle
from contextlib import closing

import pytest

import framefeed as ff
from framefeed.sources import as_source
from tests.support import CORPUS

DATA = bytes(range(256)) * 4


class Trickle(io.BytesIO):
    """Returns less than it is asked for, as a raw stream may."""

    def read(self, size=-1):
        return super().read(min(size, 7))


class Unseekable(io.BytesIO):
    def seekable(self):
        return False


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data.bin").write_bytes(DATA)
    return tmp_path / "data.bin"


@pytest.fixture(params=["str", "path", "file", bytes, memoryview, io.BytesIO, Trickle, Unseekable])
def source(request, path):
    with path.open("rb") as file:
        given = {"str": str(path), "path": path, "file": file}.get(request.param)
        with closing(as_source(given or request.param(DATA))) as source:
            yield source


def test_ranges_are_cut_only_at_the_end(source):
    assert source.size == len(DATA)
    for offset, length in [(500, 100), (0, 1024), (3, 0), (1000, 100), (1024, 1), (5000, 1)]:
        assert source.read(offset, length) == DATA[offset : offset + length]


def test_closing_a_copy_leaves_the_original_open(source):
    source.read(0, 1)
    source.copy().close()

    assert source.read(5, 3) == DATA[5:8]


def test_a_mutable_buffer_is_read_as_it_was():
    buffer = bytearray(DATA)
    source = as_source(buffer)
    buffer[:] = b"changed"

    assert source.read(0, 7) == DATA[:7]


def test_a_file_object_is_read_from_its_first_byte():
    file = io.BytesIO(DATA)
    file.seek(100)

    assert as_source(file).read(0, 4) == DATA[:4]


def test_a_relative_path_survives_a_change_of_folder_and_pickling(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    source = as_source(path.name)
    monkeypatch.chdir(path.parent.parent)

    with closing(pickle.loads(pickle.dumps(source))) as copy:
        assert (copy.name, copy.read(0, 4)) == (path.name, DATA[:4])


def test_the_fingerprint_follows_the_file(path):
    def fingerprint():
        with closing(as_source(path)) as source:
            return source.fingerprint

    before = fingerprint()
    assert fingerprint() == before
    os.utime(path, (1, 1))
    assert fingerprint() != before


@pytest.mark.parametrize("name", ["concat:a.mp4", "100% [ünï] #1?.mp4", "frame%03d.png"])
def test_a_file_name_is_only_a_name(video_path, tmp_path, monkeypatch, name):
    (tmp_path / name).write_bytes(video_path.read_bytes())
    monkeypatch.chdir(tmp_path)

    with ff.VideoDecoder(name) as video:
        assert len(video) == 60


def test_a_folder_is_refused_with_a_pointer_to_open_dataset(tmp_path):
    with pytest.raises(ff.SourceError, match=r"folder.*open_dataset"):
        ff.VideoDecoder(tmp_path)


def test_a_named_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")

    with pytest.raises(ff.SourceError, match=r"pipe\.mp4: not a regular file"):
        ff.VideoDecoder(tmp_path / "pipe.mp4")


@pytest.mark.parametrize(
    ("given", "hint"), [(io.StringIO("a"), '"rb"'), (7, "int"), (None, "None")]
)
def test_what_is_no_source_is_a_type_error(given, hint):
    with pytest.raises(TypeError, match=hint):
        ff.VideoDecoder(given)


def test_a_file_closed_too_early_is_named(video_path):
    with video_path.open("rb") as file:
        video = ff.VideoDecoder(file)

    with video, pytest.raises(ff.SourceError, match=r"barcodes\.mp4.*Keep the file open"):
        video[30]


@pytest.mark.parametrize(("raised", "seen"), [(OSError, ff.SourceError), (KeyboardInterrupt,) * 2])
def test_a_failure_while_ffmpeg_reads_reaches_the_caller(raised, seen):
    class Failing(io.BytesIO):
        def read(self, size=-1):
            if self.tell() + size > 100_000:
                raise raised("the disk is gone")
            return super().read(size)

    with pytest.raises(seen, match="the disk is gone"):
        ff.VideoDecoder(Failing(CORPUS["mpeg2_late_start.ts"].path.read_bytes()))


def test_no_descriptor_outlives_its_decoder(video_path, path):
    before = len(os.listdir("/dev/fd"))

    with ff.VideoDecoder(video_path) as video:
        video[3]
    with pytest.raises(ff.VideoError) as caught:  # its traceback keeps the decoder alive
        ff.VideoDecoder(path)

    assert len(os.listdir("/dev/fd")) <= before, caught
