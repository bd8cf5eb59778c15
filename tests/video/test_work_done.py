"""What a read hands to the decoder: counted in packets, never timed."""

import threading

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.pixels import FrameWriter
from tests.support import CORPUS, barcode_video, read_barcode, read_barcodes


def test_decoding_starts_at_the_keyframe_and_stops_at_the_last_packet_needed(sent_packets):
    with ff.VideoDecoder(
        barcode_video(60, options={"x264-params": "keyint=12:bframes=0:scenecut=0"})
    ) as video:
        sent_packets.clear()

        assert read_barcodes(video[[50, 14, 15, 14]]) == [50, 14, 15, 14]

    assert sent_packets == [12, 13, 14, 15, 48, 49, 50]


def test_unwanted_frames_that_nothing_refers_to_are_not_decoded(video, video_path, sent_packets):
    with av.open(str(video_path)) as container:
        container.streams.video[0].codec_context.skip_frame = "NONREF"
        references = sum(frame.time < 12 / 25 for frame in container.decode(video=0))

    assert read_barcodes(video[[10, 11]]) == [10, 11]

    assert len(sent_packets) <= references + 2 < 12


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("file", ["h264_single_keyframe.mp4", "hevc_cra_rasl.mp4", "av1.mp4"])
def test_a_forward_loop_decodes_no_packet_twice(file, step, sent_packets):
    with ff.VideoDecoder(CORPUS[file].path) as video:
        sent_packets.clear()

        assert [read_barcode(video[i]) for i in range(0, 60, step)] == list(range(0, 60, step))

    assert sent_packets == sorted(set(sent_packets))


@pytest.fixture
def converting_threads(monkeypatch):
    threads, write = set(), FrameWriter.write

    def recording_write(self, *arguments):
        threads.add(threading.get_ident())
        return write(self, *arguments)

    monkeypatch.setattr(FrameWriter, "write", recording_write)
    return threads


@pytest.mark.parametrize("codec", ["h264", "hevc", "vp9"])
@pytest.mark.parametrize("gop", [12, 100])
@pytest.mark.slow
def test_threads_change_no_pixel(codec, gop, converting_threads):
    data = barcode_video(48, codec=codec, gop=gop, size=(360, 640))
    with ff.VideoDecoder(data, threads=1) as video:
        alone = video[::-1]
    assert converting_threads == {threading.get_ident()}

    with ff.VideoDecoder(data, threads=2) as video:
        assert np.array_equal(video[::-1], alone)

    assert read_barcodes(alone) == list(range(48))[::-1]
    if gop == 12:
        assert len(converting_threads) > 1
