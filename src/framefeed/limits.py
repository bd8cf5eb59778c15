"""Limits that turn absurd input into a quick refusal. Environment variables raise them."""

from __future__ import annotations

import os
from typing import NamedTuple

from framefeed.errors import LimitError, OptionError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        text = os.environ.get(self.variable)
        if not text:
            return self.default
        try:
            return int(float(text))
        except (ValueError, OverflowError):
            raise OptionError(f"{self.variable}={text!r} must be a number.") from None

    def check(self, amount: int, name: str, what: str) -> None:
        """Refuse an `amount` above the limit; `what` says what in the file `name` is so large."""
        if amount > self.value:
            raise LimitError(
                f"{name}: {what} has {amount:,} {self.unit}, above the limit of {self.value:,}. "
                f"If that is intended, raise the limit with the environment variable "
                f"{self.variable}."
            )


PICTURE_PIXELS = Limit("FRAMEFEED_MAX_PIXELS", 1 << 27, "pixels")
FRAME_COUNT = Limit("FRAMEFEED_MAX_FRAMES", 20_000_000, "frames")
RESULT_BYTES = Limit("FRAMEFEED_MAX_RESULT_BYTES", 16 << 30, "bytes")
