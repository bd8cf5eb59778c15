import pytest

import framefeed as ff


@pytest.fixture
def video(video_path):
    with ff.VideoDecoder(video_path, threads=1) as decoder:
        yield decoder
