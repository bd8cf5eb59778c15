"""Each call of `framefeed.loading.workers.libc` against the standard library's, on Linux.

    python -m benchmarks.system_calls

Beside a busy Python thread, it counts how often a call hands the GIL over, and gives the mean
time of a call. A busy machine lowers the first figure and raises the second, but a call that
keeps the GIL hands it over only when its thread's turn is up. It also counts the descriptors that
mappings hold.
"""

import contextlib
import mmap
import os
import threading
import time

from framefeed.loading.workers import libc

CALLS = 300
SIZE = 1 << 20
TICKET, MESSAGE = bytes(16), bytes(2048)


class BusyThread(threading.Thread):
    """A pure Python loop, such as a training step's bookkeeping. It counts its turns."""

    turns, stop = 0, False

    def run(self):
        while not self.stop:
            self.turns += 1


def measure(call, busy):
    """The hand-overs in 100 calls, and the mean microseconds of a call."""
    handovers = seconds = 0
    for _ in range(CALLS):
        # As in a training loop, the other thread has been waiting for the GIL for a while.
        time.sleep(0)
        until = time.perf_counter() + 0.001
        while time.perf_counter() < until:
            pass
        turns, started = busy.turns, time.perf_counter()
        call()
        handovers += busy.turns != turns
        seconds += time.perf_counter() - started
    return 100 * handovers / CALLS, 1e6 * seconds / CALLS


def pairs(file):
    """By name, a call through `libc` and the nearest that the standard library has."""
    empty, _ = os.pipe2(os.O_NONBLOCK)
    _, roomy = os.pipe2(os.O_NONBLOCK)
    address = libc.map_shared(file, 0, SIZE)

    def read():
        with contextlib.suppress(BlockingIOError):
            os.read(empty, 4096)

    def advise(advice):  # `mmap` advises only on a mapping of its own
        with mmap.mmap(file, SIZE) as mapped:
            mapped.madvise(advice, 0, mmap.PAGESIZE)

    return {
        "read_ready": (lambda: libc.read_ready(empty, 4096), read),
        "write_ready": (lambda: libc.write_ready(roomy, TICKET), lambda: os.write(roomy, TICKET)),
        "read_at": (lambda: libc.read_at(file, 0, 2048), lambda: os.pread(file, 2048, 0)),
        "write_at": (lambda: libc.write_at(file, 0, MESSAGE), lambda: os.pwrite(file, MESSAGE, 0)),
        "truncate": (lambda: libc.truncate(file, SIZE), lambda: os.ftruncate(file, SIZE)),
        "map_shared, unmap": (
            lambda: libc.unmap(libc.map_shared(file, 0, SIZE), SIZE),
            lambda: mmap.mmap(file, SIZE).close(),
        ),
        "free_range": (
            lambda: libc.free_range(file, 0, mmap.PAGESIZE),
            lambda: advise(mmap.MADV_REMOVE),
        ),
        "free_mapped": (
            lambda: libc.free_mapped(address, mmap.PAGESIZE),
            lambda: advise(mmap.MADV_REMOVE),
        ),
        "populate": (lambda: libc.populate(address, mmap.PAGESIZE), lambda: advise(23)),
    }


def descriptors_held(make_mapping):
    before = len(os.listdir("/dev/fd"))
    kept = [make_mapping() for _ in range(100)]
    held = len(os.listdir("/dev/fd")) - before
    del kept
    return held


def main():
    file = os.memfd_create("system_calls")
    os.ftruncate(file, SIZE)
    print("| Call | Hand-overs in 100: libc | standard | Microseconds: libc | standard |")
    print("|---|---|---|---|---|")
    busy = BusyThread()
    busy.start()
    try:
        for name, calls in pairs(file).items():
            counts, times = zip(*(measure(call, busy) for call in calls), strict=True)
            print(f"| `{name}` |", *(f"{figure:,.0f} |" for figure in (*counts, *times)))
    finally:
        busy.stop = True
        busy.join()
    ours = descriptors_held(lambda: libc.map_shared(file, 0, SIZE))
    standard = descriptors_held(lambda: mmap.mmap(file, SIZE))
    print(f"\n100 mappings hold {ours} descriptors through libc, and {standard} through mmap.")


if __name__ == "__main__":
    main()
