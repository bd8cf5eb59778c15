"""Videos in, exact training batches out."""

from framefeed.datasets import Dataset, Sample, open_dataset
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
    "Dataset",
    "DatasetError",
    "FrameNotFoundError",
    "FramefeedError",
    "LimitError",
    "NoVideoStreamError",
    "OptionError",
    "Sample",
    "SourceError",
    "VideoDecoder",
    "VideoError",
    "VideoMetadata",
    "open_dataset",
]
