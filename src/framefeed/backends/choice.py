"""The table of back ends, and the choice of one and of its device."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import NamedTuple

from framefeed.backends.ascend.backend import ASCEND
from framefeed.backends.cpu import CPU
from framefeed.backends.cuda import CUDA
from framefeed.backends.protocol import Backend, CodecSpec, PacketChannel, forked_error
from framefeed.errors import OptionError, OptionTypeError

BACKENDS: dict[str, Backend] = {each.name: each for each in (CPU, CUDA, ASCEND)}
"""Every back end. A new one is a module that implements `Backend`, and an entry here."""

_default = CPU.name


class Device(NamedTuple):
    """One device of a back end. Its string is a name that `backend=` takes."""

    backend: Backend
    number: int = 0

    @property
    def torch_name(self) -> str:
        """What PyTorch calls the device, such as "cuda:0" or "cpu"."""
        return self._numbered(self.backend.torch_type)

    def __str__(self) -> str:
        return self._numbered(self.backend.name)

    def _numbered(self, name: str) -> str:
        return name if self.backend.in_host_memory else f"{name}:{self.number}"

    def open_channel(
        self, spec: CodecSpec, frames: Sequence[int], results_on: str | None
    ) -> PacketChannel:
        """Open a decoder, given PyTorch's name of where results go, or refuse the stream."""
        self.backend.check_stream(spec)
        tensors = self.torch_name == results_on
        return self.backend.open_channel(spec, self.number, tensors=tensors, frames=frames)


def set_video_backend(name: str) -> None:
    """Choose where videos that are opened from now on are decoded, unless they say `backend=`.

    Videos that are already open keep their back end. A loader's workers inherit the choice.

        set_video_backend("CUDA:1")

    Args:
        name: "CPU", "CUDA" or "Ascend", in any letter case; "CUDA:1" also picks the device.

    Raises:
        BackendError: The device or its driver is missing. The choice stays as it was.
    """
    name = _canonical(name)
    check_device(device_of(name))
    inherit_backend(name)


def get_video_backend() -> str:
    """Return the name that `set_video_backend` last took, in its usual spelling, or else "CPU"."""
    return _default


def inherit_backend(name: str) -> None:
    """Take over the choice that a parent process has made and checked."""
    global _default
    _default = name


def backend_name(name: str | None) -> str:
    """The canonical spelling of a back end's name; None is the default one."""
    return _default if name is None else _canonical(name)


def backend_for(name: str | None) -> Backend:
    """The back end that a `backend=` argument names; None is the default one."""
    return BACKENDS[backend_name(name).partition(":")[0]]


def _canonical(name: object) -> str:
    if not isinstance(name, str):
        raise OptionTypeError(f"backend={name!r} is not a name. {_advice()}")
    for backend in BACKENDS.values():
        if name.lower() == backend.name.lower():
            return backend.name
        match = re.fullmatch(re.escape(backend.name.lower()) + ":([0-9]{1,4})", name.lower())
        if match and not backend.in_host_memory:
            return f"{backend.name}:{int(match[1])}"
    raise OptionError(f"backend={name!r} is not a known back end. {_advice()}")


def _advice() -> str:
    *others, last = (f'"{name}"' for name in BACKENDS)
    return f'Use {", ".join(others)} or {last}; "CUDA:1" also picks the device.'


def device_of(name: str | None, results_on: str | None = None) -> Device:
    """The device that decodes for a `backend=` argument, given PyTorch's name of where results go.

    A number in the back end's name comes first, then the results' device, then PyTorch's current.
    """
    name, _, number = backend_name(name).partition(":")
    backend = BACKENDS[name]
    if backend.in_host_memory:
        return Device(backend)
    if not number and str(results_on).startswith(f"{backend.torch_type}:"):
        number = str(results_on).partition(":")[2]
    if number:
        return Device(backend, int(number))
    module = getattr(sys.modules.get("torch"), backend.torch_type, None)
    return Device(backend, module.current_device() if module and module.is_initialized() else 0)


def check_device(device: Device) -> None:
    """Raise a `BackendError` that says what to install, unless this process can decode there."""
    module = getattr(sys.modules.get("torch"), device.backend.torch_type, None)
    if getattr(module, "_is_in_bad_fork", bool)():
        raise forked_error(device.backend.name)
    device.backend.check(device.number)
