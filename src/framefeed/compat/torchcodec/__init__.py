"""TorchCodec's `VideoDecoder`, over framefeed.

    from framefeed.compat.torchcodec import VideoDecoder

    frames = VideoDecoder("clip.mp4").get_frames_at([0, 4, 8]).data

It needs PyTorch, but neither TorchCodec nor a system FFmpeg.
"""

try:
    import torch
except ImportError as error:
    raise ImportError("The TorchCodec drop-in needs PyTorch. Install framefeed[torch].") from error

from framefeed.compat.torchcodec.frames import Frame, FrameBatch
from framefeed.compat.torchcodec.stream_metadata import VideoStreamMetadata
from framefeed.compat.torchcodec.transforms import CenterCrop, RandomCrop, Resize
from framefeed.compat.torchcodec.video_decoder import VideoDecoder

__all__ = [
    "CenterCrop",
    "Frame",
    "FrameBatch",
    "RandomCrop",
    "Resize",
    "VideoDecoder",
    "VideoStreamMetadata",
]
