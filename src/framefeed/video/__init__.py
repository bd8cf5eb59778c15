"""One video: its index, the planner, and `VideoDecoder`."""

from framefeed.video.channel.channel import Channel
from framefeed.video.decoder import VideoDecoder
from framefeed.video.metadata import VideoMetadata
