"""Videos in, exact training batches out."""

from framefeed.errors import (
    BackendError,
    DamagedFrameError,
    DatasetError,
    FramefeedError,
    FrameNotFoundError,
    LimitError,
    NoVideoStreamError,
    OptionError,
    SourceError,
    VideoError,
)
from framefeed.video import VideoDecoder, VideoMetadata

__all__ = [
    "BackendError",
    "DamagedFrameError",
    "DatasetError",
    "FrameNotFoundError",
    "FramefeedError",
    "LimitError",
    "NoVideoStreamError",
    "OptionError",
    "SourceError",
    "VideoDecoder",
    "VideoError",
    "VideoMetadata",
]
