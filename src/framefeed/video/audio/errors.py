"""What can be wrong with a file's sound."""

from __future__ import annotations

from framefeed.errors import VideoError


class NoAudioStreamError(VideoError, ValueError):
    """The file has no audio stream."""


class DamagedAudioError(VideoError):
    """A stretch of sound cannot be decoded correctly. The rest may still be readable."""
