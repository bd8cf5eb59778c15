"""A short span of sound from a long file."""

from __future__ import annotations

import io
from collections.abc import Iterator
from fractions import Fraction
from functools import partial

import av
import numpy as np

import framefeed as ff
from benchmarks.results import Result
from benchmarks.timing import race
from benchmarks.workloads import Bench, workload

_RATE = 48_000


def _film(seconds: int) -> bytes:
    """An MP4 that repeats a few packets: a blank picture every second, and stereo noise as AAC."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as output:
        video = output.add_stream("mjpeg", 1, width=32, height=32, pix_fmt="yuvj420p")
        audio = output.add_stream("aac", _RATE, layout="stereo")
        noise = np.random.default_rng(0).uniform(-0.3, 0.3, (2, _RATE)).astype(np.float32)
        sound = av.AudioFrame.from_ndarray(noise, "fltp", "stereo")
        sound.sample_rate = _RATE
        blank = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))
        for stream, frame, step in ((video, blank, _RATE), (audio, sound, 1024)):
            payloads = [bytes(packet) for packet in stream.encode(frame)]
            for number in range(seconds * _RATE // step):
                packet = av.Packet(payloads[number % len(payloads)])
                packet.stream, packet.time_base = stream, Fraction(1, _RATE)
                packet.pts, packet.dts, packet.duration = number * step, number * step, step
                packet.is_keyframe = True
                output.mux(packet)
    return file.getvalue()


@workload
def audio(bench: Bench) -> Iterator[Result]:
    shares = np.random.default_rng(0).uniform(0.2, 0.95, 20)
    contenders = {}
    for name, seconds in (("a minute", 60), ("an hour", 3600)):
        read = partial(ff.VideoDecoder(_film(seconds)).get_audio, sample_rate=16_000, channels=1)
        read(0, 1)
        contenders[name] = [partial(read, start, start + 1) for start in shares * seconds]
    times = race(contenders, bench.rounds)
    task = "Time for 1 s of AAC as 16 kHz mono from an open MP4 of an hour, over that of a minute"
    ratio = times["an hour"] / times["a minute"]
    yield Result("audio", task, ratio, 1.2, at_most=True, milliseconds=times)
