"""Makes qwen-vl-utils decode with framefeed."""

from __future__ import annotations

import inspect
from functools import partial
from types import SimpleNamespace
from typing import Any

from framefeed.integrations._hosts.hooks import install_hooks, require_hooks, snap_of, uses
from framefeed.video.other_rates import scanned_timing

__all__ = ["install"]

_HOST, _TESTED = "qwen-vl-utils", "0.0.14"
_BACKEND = "framefeed"


def install(*, snap: float | None = None) -> None:
    """Make qwen-vl-utils decode videos with framefeed, straight to their final size.

    It still chooses the frames and their size. The effect lasts for this process and for those that
    it forks or spawns. The order of imports does not matter, and a second call does nothing.

        framefeed.integrations.qwen.install()
        images, videos = qwen_vl_utils.process_vision_info(messages)

    Args:
        snap: Each chosen frame may move this many seconds, to where decoding is cheapest. The
            metadata has the true indices. It holds until another call gives another value.

    Raises:
        ImportError: qwen-vl-utils is missing, or this release of it reads videos in another way.
    """
    install_hooks(_HOST, {"qwen_vl_utils.vision_process": _hook}, snap)


def _hook(host: Any) -> None:
    names = "VIDEO_READER_BACKENDS", "smart_nframes", "calculate_video_frame_range", "transforms"
    found = {name: hasattr(host, name) for name in (*names, "get_video_reader_backend")}
    fetch: Any = getattr(host, "fetch_video", None)
    found["fetch_video"] = (
        uses(fetch, "VIDEO_READER_BACKENDS", "get_video_reader_backend", "transforms", "resize")
        and "return_video_metadata" in inspect.signature(fetch).parameters
    )
    require_hooks(_HOST, _TESTED, found)
    # After any error the host tries "torchvision", which would hide the error or its cause.
    host.VIDEO_READER_BACKENDS[_BACKEND] = partial(_read_video, host)
    host.VIDEO_READER_BACKENDS["torchvision"] = partial(_read_video, host)
    host.get_video_reader_backend = _backend
    functional = host.transforms.functional
    ours = SimpleNamespace(**vars(functional) | {"resize": partial(_resize, functional.resize)})
    host.transforms = SimpleNamespace(**vars(host.transforms) | {"functional": ours})


def _backend() -> str:
    return _BACKEND


def _read_video(host: Any, element: dict[str, Any]) -> tuple[Any, dict[str, Any], float]:
    import torch

    from framefeed.integrations._hosts.pending import (
        ChosenFrames,
        PendingFrames,
        open_video,
        snapped,
    )

    with open_video(element["video"]) as video:
        fps = scanned_timing(video).fps
        first, last, total = host.calculate_video_frame_range(element, len(video), fps)
        count = host.smart_nframes(element, total_frames=total, video_fps=fps)
        indices = torch.linspace(first, last, count).round().long()
        frames = ChosenFrames(video, snapped(video, indices, snap_of(_HOST)))
    metadata = {
        "fps": fps,
        "frames_indices": list(frames.indices),
        "total_num_frames": total,
        "video_backend": _BACKEND,
    }
    return PendingFrames.of(frames), metadata, count / total * fps


def _resize(resize: Any, video: Any, size: Any, *args: Any, **options: Any) -> Any:
    """The host makes floats of the result. Decoding into them saves four copies of the video."""
    import torch

    from framefeed.integrations._hosts.pending import PendingFrames

    bicubic = getattr(options.get("interpolation"), "value", None) == "bicubic"
    if isinstance(video, PendingFrames) and video.is_pending and bicubic:
        return video.resized(size, "bicubic", torch.float32)
    return resize(video, size, *args, **options)
