"""Every back end. A new one is a module that implements `Backend`, and a line here."""

from framefeed.backends.ascend.backend import ASCEND
from framefeed.backends.cpu import CPU
from framefeed.backends.cuda import CUDA
from framefeed.backends.protocol import Backend

BACKENDS: dict[str, Backend] = {
    CPU.name: CPU,
    CUDA.name: CUDA,
    ASCEND.name: ASCEND,
}
