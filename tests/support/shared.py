"""Reference material that cannot be committed, kept in a folder `shared` beside the checkout."""

from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Relative to shared_path("real"). Listed, so that a missing file is noticed.
REAL_VIDEOS = (
    "ascend_vision/R6llTwEh07w.mp4",
    "ascend_vision/RATRACE_wave_f_nm_np1_fr_goo_37.avi",
    "ascend_vision/billiards.0001.mp4",
    "ascend_vision/mountain.0001.h264",
    "decord/flipping_a_pancake.mkv",
    "decord/video_0.mov",
    "decord/video_90.mov",
    "mmaction2/demo.mp4",
    "mmaction2/demo_skeleton.mp4",
    "mmaction2/test.avi",
    "sample_videos/car-detection.mp4",
    "sample_videos/walk.mkv",
    "torchcodec/av1_video.mkv",
    "torchcodec/bt2020_10bit.mp4",
    "torchcodec/bt601_full_range.mp4",
    "torchcodec/discard_first_keyframe.mp4",
    "torchcodec/h264_10bits.mp4",
    "torchcodec/h265_video.mp4",
    "torchcodec/nasa_13013.mp4",
    "torchcodec/nasa_13013_rotated.mp4",
    "torchcodec/testsrc2_444_10bit_hevc.mp4",
    "torchcodec/testsrc2_mpeg4.avi",
    "torchcodec/testsrc2_odd_height_and_width_vp9.mp4",
    "torchcodec/testsrc2_vp9.webm",
)


def shared_path(*parts: str) -> Path:
    """A file or folder of the material. Skips the calling test if it is missing."""
    path = ROOT.parent.joinpath("shared", *parts)
    if not path.exists():
        pytest.skip("needs the reference material in a folder `shared` beside the checkout")
    return path
