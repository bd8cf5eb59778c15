"""Sound, placed to the sample on the video's clock."""

from framefeed.video.audio.soundtrack import Soundtrack
