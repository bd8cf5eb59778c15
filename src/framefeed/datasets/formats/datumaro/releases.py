"""What each release of Datumaro can read."""

from __future__ import annotations

import re
from typing import NamedTuple

from framefeed.errors import OptionError, OptionTypeError


class Release(NamedTuple):
    major: int
    minor: int

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"

    def require(self, first: Release, what: str) -> None:
        if self < first:
            raise OptionError(
                f"Datumaro {self} cannot read {what}; choose release {first} or later"
            )


OLDEST = Release(1, 2)
WITH_OBJECT_IDS = WITH_VIDEO_FRAMES = Release(1, 5)
WITH_VIDEOS = WITH_VIDEOS_BY_SUBSET = Release(1, 7)
WITH_CUBOID_2D = Release(1, 10)
LAST_WITH_ENCRYPTION = Release(1, 11)
WITH_CUBOID_2D_AS_15 = Release(1, 12)
WITH_CONFINED_IDS = NEWEST = Release(1, 13)

_ESCAPES = re.compile(r"^/+|(?<=^[A-Za-z]):|(?<![^/])\.\.[ .]*(?![^/])")


def confined_id(item_id: str) -> str:
    """The id with "_" for a root, a drive's colon or "..", which 1.13.12 refuses."""
    return _ESCAPES.sub("_", item_id)


def choose_release(given: str | None, *, encrypted: bool) -> Release:
    """The named release, or the newest that can read the result."""
    if given is None:
        return LAST_WITH_ENCRYPTION if encrypted else NEWEST
    if not isinstance(given, str):  # the number 1.10 would be 1.1
        raise OptionTypeError(f'release={given!r} must be text, such as "1.10".')
    match = re.fullmatch(r"v?(\d{1,3})\.(\d{1,3})(\.\d+)*", given.strip())
    release = Release(int(match[1]), int(match[2])) if match else None
    if release is None or not OLDEST <= release <= NEWEST:
        raise OptionError(f"release={given!r} is not known. Choose from {OLDEST} to {NEWEST}.")
    if encrypted and release > LAST_WITH_ENCRYPTION:
        raise OptionError(
            f"Datumaro {release} cannot read encrypted datasets. Choose release "
            f"{LAST_WITH_ENCRYPTION} or earlier, or leave the key out."
        )
    return release
