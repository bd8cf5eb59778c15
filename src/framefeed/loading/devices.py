"""What the loader does differently when an accelerator decodes."""

from __future__ import annotations

from typing import Any

from framefeed.backends.choice import check_device, device_of
from framefeed.backends.pictures import new_tensor
from framefeed.errors import OptionError


def loader_backend(backend: str | None, results_on: str | None, start_method: str | None) -> str:
    """A checked name, with the device's number: workers cannot ask the caller's PyTorch for it."""
    device = device_of(backend, results_on)
    if start_method == "fork" and not device.backend.survives_fork:
        raise OptionError(
            f'start_method="fork" cannot be used with {device.backend.name}, which does not '
            "survive a fork. Leave start_method out."
        )
    check_device(device)
    return str(device)


class DeviceBuffers:
    """Memory for batches that never leave the device. PyTorch's allocator recycles it."""

    def __init__(self, device: str) -> None:
        self._device = device

    def lend(self, size: int) -> Any:
        return new_tensor([size], "uint8", self._device)
