"""The back ends, each of which turns a stream's packets into pictures, and the choice of one."""

from framefeed.backends.choice import (
    BACKENDS,
    backend_for,
    backend_name,
    get_video_backend,
    set_video_backend,
)
from framefeed.backends.cpu import CPU, CpuChannel
from framefeed.backends.fallback import BackendWarning
from framefeed.backends.protocol import Backend, CodecSpec, PacketRejectedError
