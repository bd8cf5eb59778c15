"""The quality that is chosen when none is given, measured with plain PyAV."""

import io

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.packing.transcode.encoder import Encoder
from tests.packing.helpers import members
from tests.support import repeatable

SIZE = 144, 192


def footage(grains, crf):
    """A drifting texture, with as much noise on each frame as `grains` says."""
    rng, file = np.random.default_rng(0), io.BytesIO()
    coarse = av.VideoFrame.from_ndarray(rng.integers(64, 192, (12, 100, 3), np.uint8), "rgb24")
    scene = coarse.to_ndarray(width=1200, height=SIZE[0], interpolation="BICUBIC")
    with av.open(file, "w", "mp4") as output:
        stream = output.add_stream(
            "libx264", 30, repeatable("libx264", {"crf": str(crf), "threads": "1"})
        )
        stream.height, stream.width = SIZE
        for number, grain in enumerate(grains):
            picture = scene[:, 3 * number :][:, : SIZE[1]] + rng.normal(0, grain, (*SIZE, 1))
            frame = av.VideoFrame.from_ndarray(picture.clip(0, 255).astype(np.uint8), "rgb24")
            output.mux(stream.encode(frame))
        output.mux(stream.encode(None))
    return file.getvalue()


@pytest.fixture
def packed(tmp_path_factory):
    """From a video to its growth, each frame's mean square error, and the report."""

    def planes(data):
        with av.open(io.BytesIO(data)) as container:
            return np.array([frame.to_ndarray() for frame in container.decode(video=0)], float)

    def run(source, **options):
        out = tmp_path_factory.mktemp("pack")
        report = ff.pack([ff.Sample(source, key="a")], out, transcode=True, workers=0, **options)
        data = members(out)["a.mp4"]
        errors = np.square(planes(data) - planes(source)).mean(axis=(1, 2))
        return len(data) / len(source), errors, report

    return run


def decibels(errors):
    return 10 * np.log10(255**2 / np.mean(errors))


@pytest.mark.slow
def test_every_second_of_a_hard_video_has_38_db(packed):
    source = footage([0] * 66 + [12] * 34, crf=16)
    assert decibels(packed(source, crf=23)[1][66:99]) < 36

    _, errors, report = packed(source)

    assert min(decibels(errors[start : start + 33]) for start in range(0, 100, 33)) >= 38
    assert report.psnr_db == pytest.approx(decibels(errors), abs=1e-3)


@pytest.mark.parametrize("frames", [99, 200])
@pytest.mark.slow
def test_a_video_with_decibels_to_spare_keeps_near_its_size(packed, frames):
    source = footage([0] * frames, crf=24)
    assert packed(source, crf=23)[0] > 1.3

    growth, errors, _ = packed(source)

    assert growth < 1.25 and decibels(errors) >= 38


@pytest.mark.slow
def test_even_footage_is_encoded_about_once(packed, monkeypatch):
    groups, encode = [], Encoder._encode
    monkeypatch.setattr(Encoder, "_encode", lambda *given: groups.append(1) or encode(*given))

    packed(footage([6] * 330, crf=23))

    assert 10 <= len(groups) <= 12
