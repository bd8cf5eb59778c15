"""The annotations of a video, frame by frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol


class Timeline(Protocol):
    """Looks up the annotations of one video by frame. A dict by frame index is a timeline."""

    def get(self, frame: int, /) -> Sequence[Any] | None:
        """The annotations of a frame, counted in the whole video, or None if it has no record.

        An empty list means that the frame was annotated, and that there is nothing on it.
        """
