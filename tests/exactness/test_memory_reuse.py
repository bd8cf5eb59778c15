"""Large results share recycled memory only when nobody can see it."""

import pytest

import framefeed as ff
from tests.support import read_barcodes

LARGE = {"size": (1200, 1600)}


def test_a_view_keeps_its_pixels_while_later_reads_run(video_path):
    with ff.VideoDecoder(video_path) as video:
        view = video.get_frames_at([1, 2, 3], **LARGE)[1:, ::2, ::2]
        later = [video.get_frames_at([7, 8, 9], **LARGE)[0].ctypes.data for _ in range(3)]
    assert read_barcodes(view) == [2, 3]
    assert later[1] == later[2]


def test_a_tensor_keeps_its_pixels_while_later_reads_run(video_path):
    torch = pytest.importorskip("torch")
    with ff.VideoDecoder(video_path) as video:
        tensor = torch.from_numpy(video.get_frames_at([1, 2, 3], **LARGE))
        video.get_frames_at([7, 8, 9], **LARGE)
    assert read_barcodes(tensor.numpy()) == [1, 2, 3]
