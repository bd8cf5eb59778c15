"""However a video is indexed, it is the same video."""

import numpy as np
import pytest

import framefeed as ff
from framefeed.sources import as_source
from framefeed.video.decoder import decoder_of
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import Evidence
from framefeed.video.indexed_video import IndexedVideo
from tests.support import REAL_VIDEOS, corpus_files, shared_path, write_video


def assert_same_whatever_the_evidence(given, evidences):
    with ff.VideoDecoder(given) as usual:
        for evidence in evidences:
            index = build_index(as_source(given), None, evidence)
            with decoder_of(IndexedVideo(as_source(given), index)) as other:
                assert dict(other.metadata) == dict(usual.metadata)
                assert np.array_equal(other.timestamps, usual.timestamps)
                assert np.array_equal(other.keyframes, usual.keyframes)


@pytest.mark.parametrize("record", corpus_files("frames", "damaged"), ids=str)
def test_corpus(record):
    assert_same_whatever_the_evidence(record.path, [Evidence.PACKETS, Evidence.DECODE])


@pytest.mark.parametrize("name", REAL_VIDEOS)
def test_real_videos(name):
    assert_same_whatever_the_evidence(shared_path("real", name), [Evidence.PACKETS])


def test_an_mp4_cut_anywhere(tmp_path):
    options = {"movflags": "faststart"}
    data = write_video(tmp_path / "video.mp4", 30, container_options=options).read_bytes()
    for end in range(len(data) // 2, len(data), len(data) // 61):
        assert_same_whatever_the_evidence(data[:end], [Evidence.PACKETS])
