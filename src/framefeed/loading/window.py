"""`Window`: the frames and rows at fixed offsets from a sample's own."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from framefeed.errors import FrameNotFoundError, OptionError
from framefeed.loading.samplers import Indices, Sampler, Span
from framefeed.video import selection


@dataclass
class Window(Sampler):
    """The frames that start these many seconds from the sample's `anchor`.

    A time outside the sample's range gives its first or last frame, as padding. Inside it, a
    frame must start within `tolerance` seconds.

        Window([-0.1, 0.0, 0.1])  # the anchor, and a tenth of a second to each side

    A dict gives offsets by the name of a video, and one that it leaves out gives its anchor alone.
    For the rows of a robot dataset it may also name columns, as LeRobot's `delta_timestamps` does.
    There each offset must be a whole number of rows, and the range is the row's episode.

        Window({"observation.images.top": [-0.1, 0.0], "action": [n / 30 for n in range(16)]})
    """

    offsets_seconds: Sequence[float] | Mapping[str, Sequence[float]]
    _: KW_ONLY
    tolerance: float = 1e-4
    _steps: dict[float, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        given = self.offsets_seconds
        if isinstance(given, Mapping):
            self.offsets_seconds = {key: self._checked(each) for key, each in given.items()}
        else:
            self.offsets_seconds = self._checked(given)
        if not isinstance(self.tolerance, numbers.Real) or not float(self.tolerance) >= 0:
            raise OptionError(f"{self!r}: tolerance must be 0 seconds or more.")

    def _checked(self, given: Any) -> Any:
        try:
            offsets = np.asarray(given, dtype=np.float64)
        except (TypeError, ValueError):
            offsets = np.empty(0)
        if offsets.ndim != 1 or not offsets.size or not np.isfinite(offsets).all():
            raise OptionError(f"{self!r}: offsets_seconds must be a list of one or more numbers.")
        return offsets.tolist()

    def for_video(self, name: str | None) -> Window:
        """The window of one of a sample's videos."""
        if not isinstance(self.offsets_seconds, Mapping):
            return self
        return Window(self.offsets_seconds.get(str(name), [0.0]), tolerance=self.tolerance)

    def steps(self, fps: float) -> dict[str | None, Indices]:
        """The offsets as numbers of rows, by key. Those of a plain list have the key None."""
        if fps not in self._steps:
            given: Any = self.offsets_seconds
            by_key = given if isinstance(given, Mapping) else {None: given}
            self._steps[fps] = {key: self._in_rows(key, each, fps) for key, each in by_key.items()}
        found: dict[str | None, Indices] = self._steps[fps]
        return found

    def _in_rows(self, key: str | None, offsets: list[float], fps: float) -> Indices:
        steps = np.rint(np.multiply(offsets, fps))
        if (is_off := np.abs(steps / fps - offsets) > self.tolerance + 1e-9).any():
            raise OptionError(
                f"Window: the offset {offsets[is_off.argmax()]} s{f' of {key!r}' if key else ''} "
                f"is not within {self.tolerance} s of a row, of which there are {fps:g} a second. "
                f"Use multiples of 1 / {fps:g}."
            )
        rows: Indices = steps.clip(-(2**53), 2**53).astype(np.int64)
        return rows

    def _choose(self, span: Span, rng: Generator) -> Indices:
        times = span.timestamps
        if span.anchor is None or not 0 <= span.anchor < len(times):
            raise FrameNotFoundError(
                f"{span.name}: Window needs an anchor among the sample's frames. Give the sample "
                "one, counted in the whole video and within its frame_range or time_range."
            )
        wanted = times[span.anchor] + np.asarray(self.offsets_seconds)
        clamped = wanted.clip(times[0], times[-1])
        found = selection.indices_at(span.name, times, span.end_seconds, clamped, self.tolerance)
        found[wanted < times[0] - self.tolerance - 1e-9] = -1
        found[wanted > times[-1] + self.tolerance + 1e-9] = len(times)
        return found
