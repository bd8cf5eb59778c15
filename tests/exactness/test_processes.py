"""A decoder across fork and Ctrl-C, and the files that it must not open."""

import io
import multiprocessing
import os
import signal
import socket
import threading

import pytest

import framefeed as ff
from framefeed.pixels import FrameWriter
from tests.support import barcode_video, read_barcodes, write_video


def in_forked_child(work):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(work()))
    child.start()
    try:
        assert receiver.poll(120), "the child hangs"
        return receiver.recv()
    finally:
        child.kill()
        child.join()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(("codec", "suffix"), [("h264", ".mp4"), ("h264", ".ts"), ("av1", ".mkv")])
def test_parent_and_child_both_read_on_after_fork(tmp_path, codec, suffix, monkeypatch):
    monkeypatch.setattr("framefeed.video.decoding.frame_reader._MIN_THREADED_PIXELS", 0)
    path = write_video(tmp_path / f"video{suffix}", 40, codec=codec)
    with ff.VideoDecoder(path, threads=2) as video:
        video[:]
        video[0], video[1]

        def read():
            return read_barcodes([video[2], video[39], *video[::3]])

        assert in_forked_child(read) == read() == [2, 39, *range(0, 40, 3)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fork_while_another_thread_is_reading(video_path, monkeypatch):
    inside, forked, write = threading.Event(), threading.Event(), FrameWriter.write

    def pausing(self, frame, position):
        if not inside.is_set():
            inside.set()
            forked.wait(120)
        write(self, frame, position)

    monkeypatch.setattr(FrameWriter, "write", pausing)
    with ff.VideoDecoder(video_path, threads=1) as video:
        reader = threading.Thread(target=video.get_frames_at, args=([20, 21],))
        reader.start()
        assert inside.wait(120)
        try:
            assert in_forked_child(lambda: read_barcodes(video[[21, 5]])) == [21, 5]
        finally:
            forked.set()
            reader.join()


@pytest.fixture
def ctrl_c():
    """A suite that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_a_read_and_the_decoder_works_on(threads, monkeypatch, ctrl_c):
    monkeypatch.setattr("framefeed.video.decoding.frame_reader._MIN_THREADED_PIXELS", 0)
    written, write, interrupted = [], FrameWriter.write, threading.Event()

    def interrupting(self, frame, position):
        written.append(position)
        if threading.current_thread() is threading.main_thread():
            monkeypatch.setattr(FrameWriter, "write", write)
            interrupted.set()
            signal.raise_signal(signal.SIGINT)
        interrupted.wait(30)  # or another thread could take all the work first
        write(self, frame, position)

    with ff.VideoDecoder(barcode_video(48), threads=threads) as video:
        before = threading.active_count()
        monkeypatch.setattr(FrameWriter, "write", interrupting)
        with pytest.raises(KeyboardInterrupt):
            video[:]
        assert len(written) < 48
        assert threading.active_count() == before
        assert read_barcodes(video[[47, 1]]) == [47, 1]


def test_ctrl_c_inside_the_demuxer_is_not_taken_for_the_end_of_the_file(ctrl_c):
    class Interrupted(io.BytesIO):
        def read(self, size=-1):
            if self.tell() > len(self.getvalue()) // 2:
                signal.raise_signal(signal.SIGINT)
            return super().read(min(size, 1000))

    with pytest.raises(KeyboardInterrupt):
        ff.VideoDecoder(Interrupted(barcode_video(48, suffix=".ts")))


SCRIPTS = {
    "hls": "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXT-X-MEDIA-SEQUENCE:0\n#EXTINF:2,\n{target}\n"
    "#EXT-X-ENDLIST\n",
    "concat": "ffconcat version 1.0\nfile '{target}'\n",
    "dash": '<?xml version="1.0"?><MPD profiles="urn:mpeg:dash:profile:isoff-on-demand:2011">'
    '<Period><AdaptationSet mimeType="video/mp4"><Representation id="0"><BaseURL>{target}'
    "</BaseURL></Representation></AdaptationSet></Period></MPD>",
}


@pytest.mark.parametrize("suffix", [".mp4", ".m3u8"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_playlist_opens_nothing_that_it_names(tmp_path, script, suffix):
    write_video(tmp_path / "other.ts")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        for target in ("other.ts", f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"):
            path = tmp_path / f"video{suffix}"
            path.write_text(SCRIPTS[script].format(target=target))
            with pytest.raises(ff.VideoError, match=path.name):
                ff.VideoDecoder(path)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_named_pipe_is_refused_rather_than_waited_for(tmp_path):
    os.mkfifo(tmp_path / "video.mp4")
    with pytest.raises(ff.SourceError, match="not a regular file"):
        ff.VideoDecoder(tmp_path / "video.mp4")
