"""Samples that follow each other through a video go on from where the last one ended."""

import os

import framefeed as ff
from tests.support import barcode_video, read_barcodes, write_video


def frames_of(path, count):
    return [ff.Sample(path, frame_range=(index, index + 1)) for index in range(count)]


def test_frames_in_order_are_decoded_about_once(tmp_path, sent_packets):
    path = write_video(tmp_path / "video.mp4", 48, gop=100)
    descriptors = len(os.listdir("/dev/fd"))

    with ff.Loader(frames_of(path, 48), shuffle=False, workers=0) as loader:
        shown = [read_barcodes(batch.frames[0])[0] for batch in loader]
        assert len(os.listdir("/dev/fd")) == descriptors

    assert shown == list(range(48))
    assert len(sent_packets) < 2 * 48


def test_a_video_replaced_between_two_samples_is_read_afresh(tmp_path):
    path = write_video(tmp_path / "video.mp4", 20)

    with ff.Loader(frames_of(path, 3), shuffle=False, workers=0) as loader:
        batches = iter(loader)
        first = next(batches).frames[0]
        write_video(path, 30, first=100)
        assert read_barcodes([*first, *next(batches).frames[0]]) == [0, 101]


def test_a_replacement_of_the_same_size_and_date_is_read_afresh(tmp_path):
    path = tmp_path / "video.mp4"
    with ff.Loader([ff.Sample(path)], workers=0) as loader:
        for first, count in ((0, 12), (100, 9)):
            data = barcode_video(count, first=first)
            spare = 50_000 - len(data)
            path.write_bytes(data + spare.to_bytes(4) + b"free".ljust(spare - 4, b"\0"))
            os.utime(path, (0, 0))
            (batch,) = loader
            assert read_barcodes(batch.frames[0]) == list(range(first, first + count))
