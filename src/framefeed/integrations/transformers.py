"""Makes Hugging Face transformers decode with framefeed."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from framefeed.integrations._hosts.hooks import install_hooks, require_hooks, snap_of, uses
from framefeed.video.indexed_video import IndexedVideo
from framefeed.video.other_rates import scanned_timing, stated_fps

__all__ = ["install"]

_HOST, _TESTED = "transformers", "5.27.1"
_BACKEND = "framefeed"  # in place of PyAV, the default of `load_video`
_TENSOR_BACKEND = "framefeed_tensor"  # in place of TorchCodec, which the processors use

_is_preprocessing = ContextVar("is_preprocessing", default=False)


def install(*, snap: float | None = None) -> None:
    """Make the video processors and `load_video` of transformers decode with framefeed.

    A processor still chooses the frames and their size, and they are decoded straight to that size
    where it begins by resizing them. The effect lasts for this process and for those that it forks
    or spawns. The order of imports does not matter, and a second call does nothing.

        framefeed.integrations.transformers.install()
        inputs = processor(text=prompt, videos="clip.mp4", return_tensors="pt")

    Args:
        snap: Each chosen frame may move this many seconds, to where decoding is cheapest. The
            metadata has the true indices. It holds until another call gives another value.

    Raises:
        ImportError: transformers is missing, or this release of it reads videos in another way.
    """
    hooks = {
        "transformers.video_utils": _hook_loading,
        "transformers.video_processing_utils": _hook_processors,
    }
    install_hooks(_HOST, hooks, snap)


def _hook_loading(host: Any) -> None:
    load: Any = getattr(host, "load_video", None)
    parameters = dict(inspect.signature(load).parameters) if load else {}
    found = {name: hasattr(host, name) for name in ("VIDEO_DECODERS", "VideoMetadata")}
    takes_ours = {"backend", "sample_indices_fn"} <= parameters.keys()
    found["load_video"] = uses(load, "VIDEO_DECODERS") and takes_ours
    require_hooks(_HOST, _TESTED, found)
    host.VIDEO_DECODERS[_BACKEND] = _read_array
    host.VIDEO_DECODERS[_TENSOR_BACKEND] = _read_tensor
    # Changing the function itself also reaches those who have imported it already.
    inspect.unwrap(load).__defaults__ = tuple(
        _BACKEND if name == "backend" else each.default
        for name, each in parameters.items()
        if each.default is not each.empty and each.kind is each.POSITIONAL_OR_KEYWORD
    )


def _hook_processors(host: Any) -> None:
    base = getattr(host, "BaseVideoProcessor", object)
    owners: dict[str, Any] = {name: cls for cls in reversed(base.__mro__) for name in vars(cls)}
    methods = [vars(owner)[name] for name, owner in owners.items() if name != "fetch_videos"]
    is_called = any(uses(each, "fetch_videos") for each in methods if inspect.isfunction(each))
    found = {
        "BaseVideoProcessor.preprocess": "preprocess" in owners,
        "BaseVideoProcessor.fetch_videos": "fetch_videos" in owners and is_called,
    }
    require_hooks(_HOST, _TESTED, found)
    owner = owners["preprocess"]
    preprocess = owner.preprocess

    @functools.wraps(preprocess)
    def preprocess_pending(*args: Any, **kwargs: Any) -> Any:
        token = _is_preprocessing.set(True)
        try:
            return preprocess(*args, **kwargs)
        finally:
            _is_preprocessing.reset(token)

    owner.preprocess = preprocess_pending
    owners["fetch_videos"].fetch_videos = fetch_videos


def fetch_videos(self: Any, video_url_or_urls: Any, sample_indices_fn: Any = None) -> Any:
    """A video's frames and metadata; for a list of videos, all the frames and all the metadata."""
    from transformers.video_utils import load_video

    if isinstance(video_url_or_urls, list):
        pairs = [self.fetch_videos(each, sample_indices_fn) for each in video_url_or_urls]
        return list(zip(*pairs, strict=True))
    return load_video(
        video_url_or_urls, backend=_TENSOR_BACKEND, sample_indices_fn=sample_indices_fn
    )


def _read_array(source: Any, sample_indices_fn: Callable[..., Any], **kwargs: Any) -> Any:
    from framefeed.integrations._hosts.pending import ChosenFrames, open_video

    with open_video(source) as video:
        fps = stated_fps(video)
        metadata = _sampled(video, fps, len(video) / fps, sample_indices_fn, kwargs)
        frames = ChosenFrames(video, metadata.frames_indices)
    return frames.read(), metadata


def _read_tensor(source: Any, sample_indices_fn: Callable[..., Any], **kwargs: Any) -> Any:
    from framefeed.integrations._hosts.pending import ChosenFrames, PendingFrames, open_video

    with open_video(source) as video:
        _, duration, fps = scanned_timing(video)
        metadata = _sampled(video, fps, duration, sample_indices_fn, kwargs)
        frames = PendingFrames.of(ChosenFrames(video, metadata.frames_indices))
    return frames if _is_preprocessing.get() else frames.decoded(), metadata


def _sampled(
    video: IndexedVideo, fps: float, duration: float, sample: Callable[..., Any], kwargs: Any
) -> Any:
    """The host's metadata, with the indices that its sampler chooses."""
    from transformers.video_utils import VideoMetadata

    from framefeed.integrations._hosts.pending import snapped

    metadata = VideoMetadata(
        total_num_frames=len(video),
        fps=fps,
        duration=duration,
        height=video.metadata.height,
        width=video.metadata.width,
        video_backend=_BACKEND,
    )
    metadata.frames_indices = snapped(video, sample(metadata=metadata, **kwargs), snap_of(_HOST))
    return metadata
