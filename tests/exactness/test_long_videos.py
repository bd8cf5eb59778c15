"""Memory stays flat, and the work of a clip does not grow with the length of the video."""

import io
import subprocess
import sys
import textwrap

import av
import pytest

import framefeed as ff
from tests.support import barcode_video, read_barcodes

LOOP, RATE = 50, 25


def looped(path, seconds):
    """A long video made without encoding it: frame `i` shows the barcode `i % LOOP`."""
    piece = barcode_video(LOOP, size=(48, 64), gop=LOOP, rate=RATE)
    with av.open(io.BytesIO(piece)) as source, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        base = source.streams.video[0].time_base
        rows = [(bytes(p), p.pts, p.dts, p.is_keyframe) for p in source.demux() if p.size]
        for turn in range(seconds * RATE // LOOP):
            shift = int(turn * LOOP / (RATE * base))
            for data, pts, dts, is_keyframe in rows:
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, base, is_keyframe
                packet.pts, packet.dts = pts + shift, dts + shift
                packet.duration = int(1 / (RATE * base))
                output.mux(packet)
    return path


def growth_in_megabytes(steps, *arguments):
    """How much resident memory a new process gains over `steps`, after the first hundred."""
    program = f"""
        import itertools, sys, framefeed as ff
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * 4096
        paths = sys.argv[1:]
        for count, _ in enumerate({steps}):
            if count == 100:
                start = resident()
            if count % 50 == 0:
                latest = resident()
        print(count + 1, (latest - start) / 1e6)
    """
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    count, growth = subprocess.check_output(command, text=True).split()
    return int(count), float(growth)


needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@needs_proc
@pytest.mark.slow
def test_memory_is_flat_over_many_opens(tmp_path):
    paths = [looped(tmp_path / f"video{suffix}", 2) for suffix in (".mp4", ".mkv", ".mov", ".ts")]
    count, growth = growth_in_megabytes(
        "(ff.VideoDecoder(path)[3] for path in paths * 500)", *paths
    )
    assert count == 2000
    assert growth < 20


@needs_proc
@pytest.mark.slow
def test_memory_is_flat_while_iterating_over_an_hour(tmp_path):
    path = looped(tmp_path / "hour.mp4", 3600)
    count, growth = growth_in_megabytes("ff.VideoDecoder(paths[0])", path)
    assert count == 3600 * RATE
    assert growth < 20


class Counting(io.BytesIO):
    taken = 0

    def read(self, size=-1):
        data = super().read(size)
        self.taken += len(data)
        return data


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
def test_a_clip_reads_no_more_of_a_video_ten_times_as_long(tmp_path, suffix):
    to_open, to_read = [], []
    for seconds in (30, 300):
        file = Counting(looped(tmp_path / f"{seconds}{suffix}", seconds).read_bytes())
        with ff.VideoDecoder(file, threads=1) as video:
            to_open.append(file.taken)
            start = len(video) - 4 * LOOP
            assert read_barcodes(video[start : start + 32 : 4]) == list(range(0, 32, 4))
            to_read.append(file.taken - to_open[-1])
    assert to_open[1] <= 10.5 * to_open[0]
    assert to_read[1] <= (1.05 * to_read[0] if suffix != ".ts" else len(file.getvalue()) / 2)
