"""Reads frames on an accelerator, with the plans and proofs of the CPU's reader."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from framefeed.backends import CPU
from framefeed.backends.choice import check_device, device_of
from framefeed.backends.fallback import reason_to_fall_back, warn_of_fallback
from framefeed.backends.pictures import PictureRouter, PictureWriter, is_on_device
from framefeed.backends.protocol import Picture, UnsupportedStreamError
from framefeed.errors import BackendError, DamagedFrameError
from framefeed.sources import Source
from framefeed.video.decoding import planner
from framefeed.video.decoding.clips import Clip, places_in
from framefeed.video.decoding.cursor import Cursor, Sink
from framefeed.video.decoding.frame_reader import FrameReader
from framefeed.video.index.tables import VideoIndex

_READ_AHEAD_FRAMES = 64
_READ_AHEAD_BYTES = 256 << 20


class DeviceReader(FrameReader):
    """Reads on any back end but the CPU, to which it goes over if the stream is refused."""

    def __init__(self, source: Source, index: VideoIndex, backend: str, threads: int) -> None:
        super().__init__(source, index, threads)
        self._choice = backend
        self._device, self._tensors = device_of(backend), False
        self._results_on: str | None = None  # of the read under way
        self.backend = self._device.backend
        try:
            check_device(self._device)
            self.backend.check_stream(index.info.spec)
        except BackendError as error:
            raise BackendError(f"{source.name}: {error}") from None
        except UnsupportedStreamError as refusal:
            warn_of_fallback(source.name, self.backend, str(refusal))
            self.backend = CPU

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._ahead: dict[int, Picture] = {}
        self._damage_ahead = range(0)

    def fill(self, clips: Sequence[Clip], *, read_on: bool = False) -> None:
        """As on the CPU, but a clip's `out` may also be a tensor on a device."""
        places = places_in(clips, self.geometry, PictureWriter)
        devices = (str(clip.out.device) for clip in clips if is_on_device(clip.out))
        router = PictureRouter()

        def write(frame: int, picture: Picture) -> None:
            router.write(self.backend, picture, places[frame])

        if places:
            self._read_pictures(sorted(places), write, read_on, next(devices, None))
            router.finish()

    def read(self, frames: Sequence[int], sink: Sink, *, read_on: bool = False) -> None:
        def download(frame: int, picture: Picture) -> None:
            sink(frame, self.backend.download(picture))

        self._read_pictures(frames, download, read_on, None)

    def _read_pictures(
        self, frames: Sequence[int], sink: Sink, read_on: bool, results_on: str | None
    ) -> None:
        with self._own_lock():
            self._results_on = results_on
            try:
                if self.backend is not CPU:
                    self._choose_device()
                super().read(frames, sink, read_on=read_on)
                self.backend.check_work(self._device.number)
            except BackendError as error:
                raise BackendError(f"{self._source.name}: {error}") from None

    def _choose_device(self) -> None:
        """Follow the results, and drop a decoder that was opened for results elsewhere."""
        device = device_of(self._choice, self._results_on)
        tensors = device.torch_name == self._results_on
        if (device, tensors) != (self._device, self._tensors):
            self.close()
            self._device, self._tensors = device, tensors
        check_device(device)

    def _read(self, frames: Sequence[int], sink: Sink, read_on: bool) -> None:
        if self.backend is CPU:
            return super()._read(frames, sink, read_on)
        try:
            read = self._decode if self.backend.holds_decoders else self._read_releasing
            return read(frames, sink, read_on)
        except (UnsupportedStreamError, DamagedFrameError) as error:
            reason = reason_to_fall_back(self.backend, error)

        # If the CPU fails too, the stream is damaged, and the device goes on serving it.
        backend, self.backend = self.backend, CPU
        try:
            super()._read(frames, sink, read_on)
        except BaseException:
            self.close()
            self.backend = backend
            raise
        self._ahead = {}
        warn_of_fallback(self._source.name, backend, reason)

    def _is_large(self, runs: Sequence[planner.Run]) -> bool:
        # Only the caller's thread may write a tensor: it has the stream, and one staging array.
        return self._results_on is None and super()._is_large(runs)

    def _read_releasing(self, frames: Sequence[int], sink: Sink, read_on: bool) -> None:
        """Hold no decoder after the read. A loop over single frames reads ahead instead."""
        previous, self._previous = self._previous, frames[-1]
        first = frames[0]
        walking = len(frames) == 1 and (read_on or first == previous + 1 > 0)
        if walking and first not in self._ahead and first not in self._damage_ahead:
            self._read_ahead(first)
        if all(frame in self._ahead for frame in frames):
            for frame in frames:
                sink(frame, self._ahead[frame])
        else:
            self._decode(frames, sink)

    def _read_ahead(self, first: int) -> None:
        spec = self.index.info.spec
        count = min(_READ_AHEAD_BYTES // (3 * spec.width * spec.height), _READ_AHEAD_FRAMES)
        block = range(first, min(first + count, len(self.index)))
        pictures: dict[int, Picture] = {}
        self._ahead = {}
        try:
            self._decode(block, pictures.__setitem__)
            self._ahead = pictures
        except DamagedFrameError:  # perhaps of a frame that nobody will ask for
            self._damage_ahead = block

    def _decode(self, frames: Sequence[int], sink: Sink, read_on: bool = False) -> None:
        """Decode on the device, and then close the decoder unless it may be held and is sound."""

        def unless_corrupt(frame: int, picture: Picture) -> None:
            if not picture.is_corrupt:  # else it has no pixels, and the cursor will raise
                sink(frame, picture)

        if self._cursor is None:
            spec, shown = self.index.info.spec, self.index.packet_frames.data
            channel = partial(self._device.open_channel, spec, shown, self._results_on)
            self._cursor = Cursor(self._source, self.index, channel, on_device=True)
        runs, hold = planner.plan(self.index, frames), False
        if self.backend.holds_decoders:
            read_on = read_on or self._follows(self._previous, runs)
            self._previous = frames[-1]
        runs = planner.join(runs)
        try:
            for run in runs:
                self._cursor.decode(run, unless_corrupt, read_on=read_on and run is runs[-1])
            hold = self.backend.holds_decoders
        finally:
            if not hold:
                super().close()

    def close(self) -> None:
        super().close()
        self._ahead = {}
