"""Decides how a request is decoded: on which cursors and threads, and what to try on failure."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from av import VideoFrame

from framefeed.backends import CPU, Backend, CpuChannel
from framefeed.errors import DamagedFrameError, VideoError
from framefeed.pixels import FrameWriter, Geometry
from framefeed.sources import Source
from framefeed.video.decoding import planner
from framefeed.video.decoding.clips import Clip, places_in
from framefeed.video.decoding.cursor import Cursor, Sink
from framefeed.video.decoding.planner import Run
from framefeed.video.display import AS_STORED
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import Evidence, IndexMismatchError, VideoIndex

# Below either, starting threads costs about as much as they save.
_MIN_THREADED_PACKETS = 16
_MIN_THREADED_PIXELS = 4_000_000
_MAX_THREADS_PER_DECODER = 8


class FrameReader:
    """Reads frames of one indexed stream on the CPU. It is safe across threads and `fork`."""

    backend: Backend = CPU
    """The back end that serves the stream."""
    display = AS_STORED

    def __init__(self, source: Source, index: VideoIndex, threads: int) -> None:
        self.index = index
        self._source = source
        self._threads = threads
        self._start_afresh()

    @property
    def geometry(self) -> Geometry:
        return self.display.geometry(self.index.info)

    def _start_afresh(self) -> None:
        self._pid = os.getpid()
        self._lock = threading.RLock()
        self._cursor: Cursor | None = None
        self._previous = -1  # the last frame of the last request

    def _own_lock(self) -> threading.RLock:
        if self._pid != os.getpid():  # the lock may be held by a thread that fork left behind
            self._start_afresh()
        return self._lock

    def fill(self, clips: Sequence[Clip], *, read_on: bool = False) -> None:
        """Decode every frame that the clips name once, and write it wherever it is wanted."""
        places = places_in(clips, self.geometry, FrameWriter)

        def write(frame: int, picture: VideoFrame) -> None:
            for writer, position in places[frame]:
                writer.write(picture, position)

        if places:
            self.read(sorted(places), write, read_on=read_on)

    def read(self, frames: Sequence[int], sink: Sink, *, read_on: bool = False) -> None:
        """Pass each of `frames`, sorted and distinct, to `sink`, perhaps from several threads.

        `read_on` says that the next request will follow this one.
        """
        with self._own_lock():
            while True:
                try:
                    return self._read(frames, sink, read_on)
                except IndexMismatchError as mismatch:
                    self._index_again(str(mismatch))

    def _read(self, frames: Sequence[int], sink: Sink, read_on: bool) -> None:
        runs = planner.plan(self.index, frames)
        previous, self._previous = self._previous, frames[-1]
        try:
            if self._threads > 1 and not read_on and self._is_large(runs):
                self._read_in_threads(runs, sink)
                return
            joined = planner.join(runs) if len(runs) > 1 else runs
            read_on = read_on or self._follows(previous, runs)
            self._cursor = self._cursor or self._new_cursor()
            for run in joined:
                self._cursor.decode(run, sink, read_on=read_on and run is joined[-1])
        except DamagedFrameError:
            # Skipped packets, threads and earlier groups blur the blame: judge each run alone.
            for run in runs:
                with closing(self._new_cursor()) as cursor:
                    cursor.decode(run, sink, skip=False)

    def _follows(self, previous: int, runs: Sequence[Run]) -> bool:
        """Whether the caller seems to be walking forward through the video."""
        run = runs[0]
        first = run.frames[0]
        if previous < 0:
            return runs[-1].frames == [0]
        return previous <= first and (
            first <= previous + 1 or run.start <= self.index.frame_packets.item(previous)
        )

    def _is_large(self, runs: Sequence[Run]) -> bool:
        first = runs[0]
        packets = planner.cost(runs)
        if self._cursor is not None and self._cursor.resumes(first):
            packets -= max(int(self.index.frame_packets[first.frames[0]]) - first.start, 0)
            if packets < planner.cost(runs) / 2:
                return False
        elif len(runs) == 1 and len(first.frames) == 1:
            return False  # a threaded decoder is not kept, so a loop would start over each time
        spec = self.index.info.spec
        return (
            packets >= _MIN_THREADED_PACKETS
            and packets * spec.width * spec.height >= _MIN_THREADED_PIXELS
        )

    def _read_in_threads(self, runs: Sequence[Run], sink: Sink) -> None:
        count = planner.useful_threads(runs, self._threads)
        threads_each = -(-self._threads // count)
        if threads_each > 1:  # one of a decoder's threads is usually waiting for another's picture
            threads_each = min(threads_each + 1, _MAX_THREADS_PER_DECODER)
        cursors = [self._new_cursor(threads_each) for _ in range(count)]
        pieces = iter(planner.spread(runs, count))  # a list's iterator may be shared by threads

        def work(cursor: Cursor) -> None:
            with closing(cursor):
                for piece in pieces:
                    for run in piece:
                        cursor.decode(run, sink)

        with ThreadPoolExecutor(count, "framefeed") as pool:
            try:
                others = pool.map(work, cursors[1:])
                work(cursors[0])
                list(others)
            finally:
                for cursor in cursors:
                    cursor.cancelled = True

    def _new_cursor(self, threads: int = 1) -> Cursor:
        channel = partial(CpuChannel, self.index.info.spec, threads=threads)
        return Cursor(self._source, self.index, channel)

    def _index_again(self, reason: str) -> None:
        self.close()
        info = self.index.info
        if info.evidence < Evidence.DECODE:
            better = build_index(self._source, info.stream_index, Evidence(info.evidence + 1))
            if len(better) == len(self.index):
                self.index = better
                return
        raise VideoError(
            f"{self._source.name}: the stream contradicts its own tables ({reason}), so its "
            "frames cannot be numbered. Replace the file or encode it again."
        )

    def close(self) -> None:
        with self._own_lock():
            cursor, self._cursor = self._cursor, None
            if cursor is not None:
                cursor.close()
