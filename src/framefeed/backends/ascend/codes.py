"""What pyACL's return codes mean."""

from __future__ import annotations

from framefeed.backends.protocol import UnsupportedStreamError
from framefeed.errors import BackendError

WAY_OUT = 'Check the device with npu-smi, or pass backend="CPU".'

CHANNEL_EXISTS, NOT_SUPPORTED = 0xA0058004, 0xA0058008
NO_MEMORY, NO_BUFFER, BUSY = 0xA005800C, 0xA005800D, 0xA0058012
NOTHING_YET, QUEUE_FULL = 0xA005800E, 0xA005800F
_MEANINGS = {
    0xA0058002: "bad channel id",
    0xA0058003: "bad parameter, or a packet too large",
    0xA0058005: "no such channel",
    0xA0058006: "null pointer",
    0xA0058007: "not configured",
    0xA0058009: "wrong state",
    0xA0058010: "not initialised",
    0xA0058011: "bad address",
    0xA0058015: "system error",
    CHANNEL_EXISTS: "the channel exists",
    NOT_SUPPORTED: "not supported",
    NO_MEMORY: "no memory",
    NO_BUFFER: "no buffer",
    BUSY: "busy",
}


def unsigned(code: int) -> int:
    return int(code) & 0xFFFFFFFF


def describe(code: int) -> str:
    meaning = _MEANINGS.get(unsigned(code))
    return f"code {unsigned(code):#x}, {meaning}" if meaning else f"code {code}"


def require(call: str, code: int) -> None:
    """pyACL returns its failures; this raises them."""
    if unsigned(code) == NOT_SUPPORTED:
        raise UnsupportedStreamError(f"{call} gave {describe(code)}")
    if code:
        raise BackendError(f"Ascend's {call} failed ({describe(code)}). {WAY_OUT}")
