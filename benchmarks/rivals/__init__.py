"""One adapter per rival. Each offers every configuration that might be its fastest."""

from __future__ import annotations

from benchmarks.request import Opener, Request
from benchmarks.rivals import decord, torchcodec, video_reader


def configurations(request: Request) -> dict[str, Opener]:
    """The ways to serve such a request on one thread, named "library: configuration"."""
    return {
        f"{rival.NAME}: {name}": opener
        for rival in (torchcodec, decord, video_reader)
        for name, opener in rival.configurations(request).items()
    }
