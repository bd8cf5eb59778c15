"""The interface of decord 0.6, over framefeed.

    from framefeed.compat import decord

    frames = decord.VideoReader("clip.mp4").get_batch([0, 4, 8]).asnumpy()

`install()` makes `import decord` give this module in other people's code too.
"""

from framefeed.compat.decord import bridge, logging
from framefeed.compat.decord import ndarray as nd
from framefeed.compat.decord._aliasing import VERSION as _VERSION
from framefeed.compat.decord._aliasing import install
from framefeed.compat.decord.audio_reader import AudioReader
from framefeed.compat.decord.av_reader import AVReader
from framefeed.compat.decord.base import DECORDError, DECORDLimitReachedError
from framefeed.compat.decord.ndarray import cpu, gpu
from framefeed.compat.decord.video_reader import VideoReader

__version__ = _VERSION

__all__ = [
    "AVReader",
    "AudioReader",
    "DECORDError",
    "DECORDLimitReachedError",
    "VideoReader",
    "bridge",
    "cpu",
    "gpu",
    "install",
    "logging",
    "nd",
]
