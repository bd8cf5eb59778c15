"""Keeps a Ray that framefeed starts to this machine.

Ray has no public options for that, so this module, and no other, changes Ray's private state.
Everything is put back as soon as Ray has started.
"""

from __future__ import annotations

import contextlib
import os
from typing import Any
from unittest.mock import patch

from framefeed.errors import BackendError

_TESTED_RAY = "2.61"
_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name this holds on Linux too. Without it, Ray swaps 127.0.0.1 for a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


def on_loopback_only(ray: Any) -> contextlib.ExitStack:
    """A context in which `ray.init` listens on loopback only, and contacts no other machine.

    Raises:
        BackendError: This release of Ray differs inside, so the guarantee could not be kept.
    """
    with contextlib.ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, _PRIVATE))
        try:
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            # With no dashboard, this server only gathers usage data. Even with reporting off, it
            # asks the metadata addresses of three clouds where it runs.
            server = "ray._private.services.start_api_server"
            stack.enter_context(patch(server, return_value=("", None)))
        except (AttributeError, ImportError) as error:
            raise BackendError(
                f"Ray {ray.__version__} cannot be kept to this machine, so it was not started "
                f"({error}). Install Ray {_TESTED_RAY}, or start one yourself and give its address."
            ) from error
        return stack.pop_all()
