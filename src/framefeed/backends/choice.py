"""Which back end decodes, and on which of its devices."""

from __future__ import annotations

import re
import sys
from typing import NamedTuple

from framefeed.backends.protocol import forked_error
from framefeed.errors import OptionError, OptionTypeError

BACKENDS = ("CPU", "CUDA", "Ascend")
_BY_LOWER_CASE = {name.lower(): name for name in BACKENDS}
_TORCH_TYPES = {"CUDA": "cuda", "Ascend": "npu"}

_default = "CPU"


class Device(NamedTuple):
    """One accelerator. Its string is a name that `backend=` takes."""

    backend: str  # "CUDA" or "Ascend"
    number: int

    @property
    def torch_name(self) -> str:
        return f"{_TORCH_TYPES[self.backend]}:{self.number}"

    def __str__(self) -> str:
        return f"{self.backend}:{self.number}"


def set_video_backend(name: str) -> None:
    """Choose where videos that are opened from now on are decoded, unless they say `backend=`.

    Args:
        name: "CPU", "CUDA" or "Ascend", in any letter case; "CUDA:1" also picks the device.

    Raises:
        BackendError: The device or its driver is missing. The choice stays as it was.
    """
    name = _canonical(name)
    if name != "CPU":
        check_device(device_of(name))
    inherit_backend(name)


def get_video_backend() -> str:
    """The name that `set_video_backend` last took, in its usual spelling; at first "CPU"."""
    return _default


def inherit_backend(name: str) -> None:
    """Take over the choice that a parent process has made and checked."""
    global _default
    _default = name


def backend_name(name: str | None) -> str:
    """The canonical spelling of a back end's name; None is the default one."""
    return _default if name is None else name if name == "CPU" else _canonical(name)


def _canonical(name: object) -> str:
    advice = 'Use "CPU", "CUDA" or "Ascend"; "CUDA:1" also picks the device.'
    if not isinstance(name, str):
        raise OptionTypeError(f"backend={name!r} is not a name. {advice}")
    match = re.fullmatch(r"cpu|(cuda|ascend)(?::([0-9]{1,4}))?", name.lower())
    if match is None:
        raise OptionError(f"backend={name!r} is not a known back end. {advice}")
    return _BY_LOWER_CASE[match[1] or "cpu"] + (f":{int(match[2])}" if match[2] else "")


def device_of(backend: str, results_on: object = None) -> Device:
    """The device that decodes for a hardware back end, given PyTorch's name of where results go.

    A number in the back end's name comes first, then the results' device, then PyTorch's current.
    """
    backend, _, number = backend.partition(":")
    kind = _TORCH_TYPES[backend]
    if not number and str(results_on).startswith(f"{kind}:"):
        number = str(results_on).partition(":")[2]
    if number:
        return Device(backend, int(number))
    module = getattr(sys.modules.get("torch"), kind, None)
    return Device(backend, module.current_device() if module and module.is_initialized() else 0)


def check_device(device: Device) -> None:
    """Raise a `BackendError` that says what to install, unless this process can decode there."""
    module = getattr(sys.modules.get("torch"), _TORCH_TYPES[device.backend], None)
    if getattr(module, "_is_in_bad_fork", bool)():
        raise forked_error(device.backend)
    if device.backend == "CUDA":
        from framefeed.backends import cuda

        cuda.check(device.number)
    else:
        from framefeed.backends.ascend.runtime import runtime_for

        runtime_for(device.number)
