"""Arguments that users pass by habit or by mistake."""

import io
from types import SimpleNamespace

import numpy as np
import pytest

import framefeed as ff
from tests.support import barcode_video, read_barcodes


def test_float32_times_find_their_own_frames():
    video = ff.VideoDecoder(barcode_video(60, rate=0.7))
    assert video.indices_at(video.timestamps.astype(np.float32)).tolist() == list(range(60))


def test_a_file_object_needs_only_read_and_seek():
    file = io.BytesIO(barcode_video(3))
    video = ff.VideoDecoder(SimpleNamespace(read=file.read, seek=file.seek))
    assert read_barcodes(video[:]) == [0, 1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resize": 8}, "no option 'resize'.*size"),
        ({"tolerance": "1"}, "tolerance must be a number"),
        ({"size": 10**400}, "size="),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ff.FramefeedError, match=message):
        ff.VideoDecoder(barcode_video(3)).get_frames_played_at([0], **options)


def test_a_probed_format_meets_the_limit_on_pixels(monkeypatch):
    data = barcode_video(3, codec="mpeg4", suffix=".avi")
    monkeypatch.setenv("FRAMEFEED_MAX_PIXELS", "1000")
    with pytest.raises(ff.LimitError, match="FRAMEFEED_MAX_PIXELS"):
        ff.VideoDecoder(data)
