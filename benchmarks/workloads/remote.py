"""A clip from a long video on a web server, and the loader on a server that is far away."""

from __future__ import annotations

import json
import os
import re
import socketserver
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch
from urllib.request import ProxyHandler, build_opener

import av
import numpy as np

import framefeed as ff
from benchmarks.inputs import H264_256P
from benchmarks.loading import open_loader
from benchmarks.results import Result
from benchmarks.slow_server import serving
from benchmarks.timing import Rounds
from benchmarks.workloads import Bench, workload

_SECONDS = 600
_CLIPS = 50
_DELAY_MS = 50
_VIDEOS, _COPIES, _BATCH_SIZE = 4, 192, 8


@workload
def remote(bench: Bench) -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, FRAMEFEED_CACHE_DIR=scratch),
    ):
        path = Path(scratch, "long.mp4")
        _repeat(bench.inputs.videos(H264_256P, 1)[0], _SECONDS // H264_256P.seconds, path)
        size = path.stat().st_size
        with _serving(path.read_bytes()) as (url, answers):
            plain = _transfers(ff.open_dataset(url), path, answers)
            ff.index(url, workers=0)
            indexed = _transfers(ff.open_dataset(url), path, answers)
    task = (
        "Percentage of an indexed ten-minute MP4 that is transferred over HTTP to open it and read "
        f"16 frames at stride 4; the largest of {_CLIPS} clips"
    )
    notes = [
        f"{name}: {sent.mean() / 1000:.0f} kB of {size / 1e6:.1f} MB in {requests.mean():.1f} "
        "requests on average"
        for name, (sent, requests) in (("Indexed", indexed), ("Not indexed", plain))
    ]
    yield Result("remote", task, 100 * float(indexed[0].max()) / size, 5, at_most=True, notes=notes)


class _Epoch(NamedTuple):
    clips_per_second: float
    requests: float  # for each clip
    kilobytes: float
    checksum: int


@workload
def latency(bench: Bench) -> Iterator[Result]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.dict(os.environ, FRAMEFEED_CACHE_DIR=scratch, no_proxy="127.0.0.1"),
    ):
        pack = _large_pack(bench, Path(scratch))
        runs: dict[int, list[list[_Epoch]]] = {0: [], _DELAY_MS: []}
        with serving(pack) as server:
            for turn in range(bench.rounds):
                for delay in sorted(runs, reverse=turn % 2 == 1):
                    # At a new URL nothing has been checked yet, as after an upload.
                    runs[delay].append(_two_epochs(bench, server, f"{server}/{delay}/{turn}"))
    for number, (name, which) in enumerate([("", "first"), (", again", "second")]):
        near, far = ([run[number] for run in runs[delay]] for delay in runs)
        if len({epoch.checksum for epoch in near + far}) > 1:
            raise SystemExit("The batches depend on the server's delay.")
        rates = [Rounds([epoch.clips_per_second for epoch in each]) for each in (near, far)]
        task = (
            f"The {which} epoch of a pack as uploaded, with 2 workers and {_DELAY_MS} ms for each "
            "request, over the rate without delay"
        )
        notes = [
            f"{rates[1]:.0f} against {rates[0]:.0f} clips a second; {far[0].requests:.1f} requests "
            f"and {far[0].kilobytes:.0f} kB for each clip"
        ]
        yield Result(f"remote, {_DELAY_MS} ms{name}", task, rates[1] / rates[0], 0.85, notes=notes)


def _large_pack(bench: Bench, folder: Path) -> Path:
    """Each video is transcoded once, and then packed many times."""
    samples = list(map(ff.Sample, bench.inputs.videos(H264_256P, _VIDEOS)))
    ff.pack(samples, folder / "once", transcode=True, short_side=256, workers=0)
    copies = []
    for number, sample in enumerate(ff.open_dataset(folder / "once")):
        video = sample.open_source(None)
        (path := folder / f"{number}.mp4").write_bytes(video.read(0, video.size))
        for copy in range(_COPIES):
            (link := folder / f"{number}-{copy}.mp4").hardlink_to(path)
            copies.append(ff.Sample(link, key=link.stem, label=number))
    return ff.pack(copies, folder / "pack", workers=0).path


def _two_epochs(bench: Bench, server: str, url: str) -> list[_Epoch]:
    """The first includes the workers' start, so that no request is made before the clock runs."""
    dataset, epochs = ff.open_dataset(url), []
    _traffic(server)
    started = time.perf_counter()
    with open_loader(bench, dataset, batch_size=_BATCH_SIZE) as loader:
        for _ in range(2):
            checksum = 0
            for batch in loader:
                checksum = zlib.crc32(batch.frames[:, :, ::32, ::32].tobytes(), checksum)
            seconds, started = time.perf_counter() - started, time.perf_counter()
            requests, sent = _traffic(server) / len(dataset)
            epochs.append(_Epoch(len(dataset) / seconds, requests, sent / 1000, checksum))
    return epochs


def _traffic(server: str) -> np.ndarray:
    with build_opener(ProxyHandler({})).open(f"{server}/count") as reply:
        return np.array(json.load(reply))


def _transfers(dataset: ff.Dataset, path: Path, answers: list[int]) -> np.ndarray:
    """The bytes and the requests of each clip, which must equal the local file's."""
    rng, costs = np.random.default_rng(0), []
    with ff.VideoDecoder(path, threads=1) as local:
        for start in rng.integers(len(local) - 64, size=_CLIPS).tolist():
            answers.clear()
            with dataset[0].open(threads=1) as video:
                frames = video.get_frames_at(range(start, start + 64, 4), size=32)
            if not np.array_equal(
                frames, local.get_frames_at(range(start, start + 64, 4), size=32)
            ):
                raise SystemExit(f"The remote clip at frame {start} differs from the local one.")
            costs.append((sum(answers), len(answers)))
    return np.array(costs).T


def _repeat(video: Path, times: int, path: Path) -> None:
    with av.open(video) as source, av.open(path, "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        packets = [packet for packet in source.demux(video=0) if packet.size]
        length = sum(packet.duration for packet in packets)
        for turn in range(times):
            for packet in packets:
                copy = av.Packet(bytes(packet))
                copy.stream, copy.time_base = stream, packet.time_base
                copy.pts, copy.dts = packet.pts + turn * length, packet.dts + turn * length
                copy.is_keyframe = packet.is_keyframe
                output.mux(copy)


@contextmanager
def _serving(data: bytes) -> Iterator[tuple[str, list[int]]]:
    """The URL of `data` on loopback, and a list that gets the length of each answer."""
    answers: list[int] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            if self.path != "/long.mp4":
                self.send_error(404)
                return
            first, last = map(int, re.findall(r"\d+", self.headers["Range"]))
            body = data[first : last + 1]
            answers.append(len(body))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{first + len(body) - 1}/{len(data)}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments: object) -> None:
            pass

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/long.mp4", answers
        finally:
            server.shutdown()
