"""pyACL in this process: its one initialisation, its channel ids and its memory."""

from __future__ import annotations

import importlib
import os
import threading
from typing import Any

from framefeed.backends.ascend.codes import (
    BUSY,
    CHANNEL_EXISTS,
    NO_BUFFER,
    NO_MEMORY,
    describe,
    require,
    unsigned,
)
from framefeed.backends.ascend.memory import DeviceMemory
from framefeed.backends.protocol import forked_error
from framefeed.errors import BackendError

MAX_CHANNELS = 32  # of one device
_ALREADY_INITIALISED = 100002
_CHANNEL_IDS = range(32, 256)  # torchvision_npu and MindSpore take theirs from 0 to 31
_INSTALL = (
    "Install the Ascend driver and the CANN toolkit and source its set_env.sh (in a container, "
    'also map the dvpp_cmdlist device), or use the "CPU" back end.'
)


class Runtime:
    """pyACL, once started. It is never shut down, because a framework may be sharing it."""

    def __init__(self, acl: Any) -> None:
        self.acl = acl
        self._pid = os.getpid()
        self._lock = threading.RLock()  # re-entered when garbage collection closes a channel
        self._initialised = self._has_media = False
        self._channels: dict[int, int] = {}  # the device of each id in use
        self.memory: dict[int, DeviceMemory] = {}  # by device, once it has been entered
        self.abandoned: list[Any] = []  # what a channel that is left over may still write to

    @property
    def forked(self) -> bool:
        return self._pid != os.getpid()

    def enter(self, device: int) -> None:
        """Make the device this thread's. A framework may have changed that since the last call."""
        if self.forked:
            raise forked_error("Ascend")
        with self._lock:
            if not self._initialised:
                code = self.acl.init()
                _started("acl.init", device, 0 if code == _ALREADY_INITIALISED else code)
                self._initialised = True
            _started("set_device", device, self.acl.rt.set_device(int(device)))
            if not self._has_media:
                _started("sys_init", device, self.acl.himpi.sys_init())
                self._has_media = True
            if device not in self.memory:
                self.memory[device] = DeviceMemory(self.acl, device)

    def create_channel(self, device: int, attributes: dict[str, Any]) -> tuple[int | None, int]:
        """A new channel's id; or None, and the code that says why there is none just now."""
        with self._lock:
            code = 0
            if list(self._channels.values()).count(device) < MAX_CHANNELS:
                for channel in _CHANNEL_IDS:
                    if channel in self._channels:
                        continue
                    code = unsigned(self.acl.himpi.vdec_create_chn(channel, attributes))
                    if code in (NO_MEMORY, NO_BUFFER, BUSY):
                        break
                    if code != CHANNEL_EXISTS:
                        require("vdec_create_chn", code)
                        self._channels[channel] = device
                        return channel, 0
            return None, code

    def destroy_channel(self, channel: int) -> bool:
        """Whether it is gone. If not, the device refuses its id from then on."""
        try:
            return not self.acl.himpi.vdec_destroy_chn(channel)
        finally:
            with self._lock:
                del self._channels[channel]


def _started(call: str, device: int, code: int) -> None:
    if code:
        raise BackendError(
            f"Ascend device {device} cannot be opened ({call} gave {describe(code)}). {_INSTALL}"
        )


_runtimes: dict[int, Runtime] = {}  # by the module's id; `setdefault` settles a race of threads


def runtime_for(device: int) -> Runtime:
    """The runtime, ready for calls from this thread to the device."""
    try:
        acl = importlib.import_module("acl")
    except (ImportError, OSError) as error:
        raise BackendError(f"Ascend needs pyACL, which is missing ({error}). {_INSTALL}") from None
    if not hasattr(acl, "himpi"):
        raise BackendError(f"The module `acl` is not a pyACL with acl.himpi. {_INSTALL}")
    runtime = _runtimes.get(id(acl)) or _runtimes.setdefault(id(acl), Runtime(acl))
    runtime.enter(device)
    return runtime
