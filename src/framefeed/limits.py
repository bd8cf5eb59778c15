"""Limits that turn absurd input into a quick refusal. Environment variables raise them."""

from __future__ import annotations

from typing import NamedTuple

from framefeed._support.arguments import from_environment
from framefeed.errors import LimitError


class Limit(NamedTuple):
    variable: str
    default: int
    unit: str

    @property
    def value(self) -> int:
        return int(from_environment(self.variable, self.default))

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
