"""Small videos, and their packets."""

import functools
import os

import framefeed as ff
from tests.support import barcode_video


@functools.cache
def made(frames, codec="h264", **options):
    return barcode_video(frames, codec=codec, **options)


def packets_of(source):
    with ff.VideoDecoder(source, backend="CPU") as video:
        return list(video.packets())


def decoded(channel, packets):
    for packet in packets:
        channel.send(packet)
    return channel.finish()


def in_a_fork(*functions):
    """What each function returns or raises in a forked child, as lines of text."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            for function in functions:
                try:
                    outcome = function()
                except Exception as error:
                    outcome = f"{type(error).__name__}: {error}"
                os.write(writer, f"{outcome}\n".encode())
        finally:
            os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        lines = pipe.read().splitlines()
    os.waitpid(child, 0)
    return lines
