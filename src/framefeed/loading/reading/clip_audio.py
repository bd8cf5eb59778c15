"""The sound that goes with a clip."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed._support.arguments import whole
from framefeed.errors import OptionError
from framefeed.video.indexed_video import IndexedVideo

AudioLike: TypeAlias = bool | Mapping[str, int | None] | None
Sound: TypeAlias = NDArray[np.float32]

_LEAST = {"sample_rate": 1, "channels": 1, "track": 0}


def audio_options(audio: Any) -> dict[str, int] | None:
    """The keywords for `get_audio`, or None for no sound."""
    if audio is None or isinstance(audio, bool):
        return {} if audio else None
    if not isinstance(audio, Mapping) or set(audio) - _LEAST.keys():
        raise OptionError(
            f"audio={audio!r} must be True, False, or like "
            '{"sample_rate": 16000, "channels": 1, "track": 0}.'
        )
    return {
        option: whole(option, value, _LEAST[option])
        for option, value in audio.items()
        if value is not None
    }


def read_audio(
    video: IndexedVideo, frame_indices: NDArray[np.int64], options: Mapping[str, int]
) -> tuple[Sound, NDArray[np.int64]]:
    """Each view's sound, from when its first frame appears until its last goes; and the lengths."""
    if "channels" in options and not video.metadata.has_audio:  # real datasets have such videos
        views_shape = frame_indices.shape[:-1]
        no_sound = np.zeros((*views_shape, options["channels"], 0), np.float32)
        return no_sound, np.zeros(views_shape, np.int64)
    times = video.timestamps
    spans = [(min(view), max(view) + 1) for view in np.atleast_2d(frame_indices).tolist()]
    sounds = {}
    for start, stop in set(spans):
        end = times[stop] if stop < len(times) else video.metadata.duration_seconds
        sounds[start, stop] = video.get_audio(float(times[start]), float(end), **options)
    views = [sounds[span] for span in spans]
    lengths = np.array([view.shape[-1] for view in views]).reshape(frame_indices.shape[:-1])
    return views[0] if frame_indices.ndim == 1 else stack_padded(views), lengths


def stack_padded(sounds: Sequence[Sound]) -> Sound:
    """Stack sounds, with silence after the shorter ones."""
    longest = max(sound.shape[-1] for sound in sounds)
    stacked = np.zeros((len(sounds), *sounds[0].shape[:-1], longest), np.float32)
    for row, sound in zip(stacked, sounds, strict=True):
        row[..., : sound.shape[-1]] = sound
    return stacked
