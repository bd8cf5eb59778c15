"""Samples that name their span in seconds, judged by barcodes and clicks."""

from fractions import Fraction

import av
import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import one, shown
from tests.support import CLICK_TOLERANCE, write_video

RATE = 8000
MILLISECONDS = {
    "steady": [40 * frame for frame in range(50)],
    "variable": [*range(0, 400, 20), *range(400, 1400, 200), *range(1400, 2000, 40)],
}
SPANS = [(0, 400), (360, 1200), (410, 1650), (1210, 1230), (1500, 9000), (1600, None)]
SAMPLERS = [
    ff.RandomClip(3, stride=2),
    ff.RandomClip(4, fps=8, views=3),
    ff.EvenClips(2, views=2),
    ff.UniformFrames(3),
    ff.UniformFrames(fps=5, multiple_of=2),
    ff.Segments(3),
    lambda times, rng: [0, len(times) - 1],
]


@pytest.fixture(scope="module", params=MILLISECONDS)
def video(request, tmp_path_factory):
    """A path, and when its frames start. It clicks at 0.1, 0.9 and 1.8 s."""
    starts, folder = MILLISECONDS[request.param], tmp_path_factory.mktemp("spans")
    even = write_video(
        folder / "even.mov",
        len(starts),
        rate=len(starts) / 2,
        codec="mpeg4",
        options={"bf": "0"},
        clicks=[0.1, 0.9, 1.8],
        audio_codec="pcm_s16le",
    )
    with av.open(str(even)) as source, av.open(str(folder / "timed.mov"), "w") as output:
        streams = [output.add_stream_from_template(stream) for stream in source.streams]
        streams[0].time_base = Fraction(1, 1000)
        times = iter(starts)
        for packet in (each for each in source.demux() if each.size):
            if packet.stream.type == "video":
                packet.time_base, packet.duration = Fraction(1, 1000), 40
                packet.pts = packet.dts = next(times)
            packet.stream = streams[packet.stream.index]
            output.mux(packet)
    return folder / "timed.mov", starts


def spanned(path, start, stop, **options):
    return ff.Sample(path, time_range=(start / 1000, stop and stop / 1000), **options)


def frames_of(starts, start, stop):
    inside = [frame for frame, at in enumerate(starts) if start <= at < (stop or 10**9)]
    return inside or [max(frame for frame, at in enumerate(starts) if at <= start)]


@pytest.mark.parametrize("span", SPANS)
@pytest.mark.slow
def test_every_sampler_keeps_to_the_span(video, span):
    path, starts = video
    frames = frames_of(starts, *span)
    whole = one(spanned(path, *span))
    assert shown(whole.frames) == [frames]
    np.testing.assert_allclose(whole.timestamps[0] * 1000, np.take(starts, frames))
    counted = ff.Sample(path, frame_range=(frames[0], frames[-1] + 1))
    for sampler in SAMPLERS:
        batch, expected = one(spanned(path, *span), sampler), one(counted, sampler)
        assert shown(batch.frames) == expected.frame_indices.tolist()
        assert np.array_equal(batch.is_padding, expected.is_padding)
        assert set(batch.frame_indices.flat) <= set(frames)


def test_a_window_pads_outside_the_span(video):
    path, starts = video
    sample = spanned(path, 600, 1050, anchor=starts.index(800))
    batch = one(sample, ff.Window([-0.4, -0.2, 0, 0.4]))
    first, *_, last = frames_of(starts, 600, 1050)
    assert shown(batch.frames) == [[first, first, sample.anchor, last]]
    assert batch.is_padding.tolist() == [[True, False, False, True]]


@pytest.mark.parametrize("span", [(800, 1400), (550, 1150), (1600, 9000)])
def test_the_sound_is_that_of_the_spans_frames(video, span):
    path, starts = video
    frames = frames_of(starts, *span)
    begin, end = starts[frames[0]] / 1000, [*starts, 2000][frames[-1] + 1] / 1000
    batch = one(spanned(path, *span), ff.UniformFrames(2), audio={"sample_rate": RATE})
    heard = begin + np.flatnonzero(np.abs(batch.audio[0, 0]) > 0.3) / RATE
    assert batch.audio_lengths.tolist() == [round((end - begin) * RATE)] and heard.size
    np.testing.assert_allclose(heard, 0.9 if begin < 0.9 else 1.8, atol=CLICK_TOLERANCE)


@pytest.mark.slow
def test_each_camera_finds_the_span_on_its_own_clock(video, tmp_path):
    path, starts = video
    cameras = {"front": path, "slow": write_video(tmp_path / "slow.mp4", 20, rate=10)}
    with ff.Loader([spanned(cameras, 800, 1400)], workers=1) as loader:
        (batch,) = loader
    assert shown(batch.frames["front"]) == [frames_of(starts, 800, 1400)]
    assert shown(batch.frames["slow"]) == [list(range(8, 14))]


def test_a_span_past_the_end_names_the_file(video):
    with pytest.raises(ff.FrameNotFoundError, match=r"timed\.mov.*time_range"):
        one(spanned(video[0], 5000, 6000))
