"""Sound, placed to the sample on the video's clock."""

from framefeed.errors import DamagedAudioError, NoAudioStreamError
from framefeed.video.audio.soundtrack import Soundtrack

__all__ = ["DamagedAudioError", "NoAudioStreamError", "Soundtrack"]
