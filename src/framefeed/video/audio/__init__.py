"""Sound, placed to the sample on the video's clock."""

from framefeed.video.audio.reading import read_audio, read_samples
from framefeed.video.audio.track import NoAudioStreamError, Track

__all__ = ["NoAudioStreamError", "Track", "read_audio", "read_samples"]
