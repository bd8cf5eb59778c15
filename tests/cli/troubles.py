"""Sources that harm the process that reads them, as a bug in a codec or a dead mount would."""

import os
import signal
import time

from framefeed.sources import Source


class Troubled(Source):
    """A real video whose reads send the reader a signal, or are slow `pauses` times."""

    def __init__(self, path, name, *, signal_number=None, pauses=0):
        self.name, self._content = name, path.read_bytes()
        self._signal_number, self._pauses = signal_number, pauses

    @property
    def size(self):
        return len(self._content)

    def read(self, offset, length):
        if self._signal_number is not None:
            os.kill(os.getpid(), self._signal_number)
        if self._pauses:
            self._pauses -= 1
            time.sleep(0.2)
        return self._content[offset : offset + length]


def crashing(path):
    return Troubled(path, "crashing.mp4", signal_number=signal.SIGKILL)


def stalling(path):
    return Troubled(path, "stalling.mp4", signal_number=signal.SIGSTOP)
