"""Runs conversions on a sanitized kernel, in a process of its own: see test_bounds.py."""

import ctypes
import importlib.util
import sys
from contextlib import ExitStack
from functools import partial

import numpy as np

libc = ctypes.CDLL(None)
libc.malloc.restype, libc.malloc.argtypes = ctypes.c_void_p, [ctypes.c_size_t]
libc.free.argtypes = [ctypes.c_void_p]


def heap_bytes(blocks, count):
    """An array that is exactly one block of the heap, so a byte beyond it is noticed."""
    address = libc.malloc(count)
    blocks.callback(libc.free, address)
    return np.ctypeslib.as_array((ctypes.c_uint8 * count).from_address(address))


def last_byte_forbidden(count):
    array = heap_bytes(ExitStack(), count)
    last = ctypes.c_void_p(array.ctypes.data + count - 1)
    libc["__asan_poison_memory_region"](last, ctypes.c_size_t(1))
    return array


def main(library, task, path):
    spec = importlib.util.spec_from_file_location("framefeed.pixels._kernel", library)
    sys.modules[spec.name] = kernel = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernel)
    from framefeed.pixels import Geometry, resolve_pixels
    from tests.pixels.random_cases import Case, case_of_any_type, convert

    run = partial(convert, portable=path == "portable")
    if task.isdigit():
        for seed in range(int(task)):
            print(seed, flush=True)
            with ExitStack() as blocks:
                memory = partial(heap_bytes, blocks)
                run(case_of_any_type(seed), plane_memory=memory, out_memory=memory)
    else:  # "plane_memory" or "out_memory": the last byte is out of bounds
        geometry = Geometry(32, 64)
        case = Case(0, "yuv420p", (32, 64), geometry, resolve_pixels("whole", geometry))
        run(case, **{task: last_byte_forbidden})


if __name__ == "__main__":
    main(*sys.argv[1:])
