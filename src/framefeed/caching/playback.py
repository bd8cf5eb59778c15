"""Decodes the parts of a copy into the clips that want their frames."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing

from av import VideoFrame

from framefeed.backends import CpuChannel
from framefeed.caching.converting import can_copy
from framefeed.caching.division import Division, VideoPart
from framefeed.caching.entries import read_part
from framefeed.pixels import FrameWriter, Geometry
from framefeed.video.decoding.clips import Clip
from framefeed.video.indexed_video import IndexedVideo


class Playback:
    """One read of a video. Clips are known by their numbers in `clips`."""

    def __init__(self, video: IndexedVideo, division: Division, clips: Sequence[Clip]) -> None:
        self._video, self._clips = video, clips
        self.served: dict[VideoPart, list[int]] = defaultdict(list)
        """The clips that need each part."""
        self.from_source: set[int] = set()
        """The clips that no copy can serve."""
        for number, clip in enumerate(clips):
            if can_copy(video, clip.pixels):
                for part in division.parts_of(clip.indices):
                    self.served[part].append(number)
            else:
                self.from_source.add(number)
        # A writer stretches the copy to the source's size, in which the crops are given.
        upright = Geometry(video.geometry.height, video.geometry.width)
        self._writers = [FrameWriter(clip.pixels, upright, clip.out) for clip in clips]

    def play(self, part: VideoPart, name: str, entry: bytes) -> None:
        """Write a part's frames wherever they are wanted, or raise `DamagedEntryError`."""
        places: dict[int, list[tuple[FrameWriter, int]]] = {}  # by frame, counted in the part
        for number in self.served[part]:
            for position, frame in enumerate(self._clips[number].indices):
                if part.start <= frame < part.stop:
                    place = self._writers[number], position
                    places.setdefault(frame - part.start, []).append(place)
        if (needed := read_part(name, entry, places)) is None:
            self.from_source.update(self.served[part])
            return

        def write(pictures: list[VideoFrame]) -> None:
            for picture in pictures:
                for writer, position in places.pop(picture.pts or 0, ()):
                    writer.write(picture, position)

        with closing(CpuChannel(needed.spec)) as channel:
            for frame, packet in needed.packets:
                write(channel.send(packet, frame))
            write(channel.drain())
        if places:  # although the packets are sound
            raise MemoryError(f"{self._video.name}: there is not enough memory to decode its copy.")
