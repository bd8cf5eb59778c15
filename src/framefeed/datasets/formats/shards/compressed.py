"""Recognises a tar, which may be compressed."""

from framefeed.datasets.formats.shards.tar import is_header
from framefeed.errors import DatasetError
from framefeed.sources import Source
from framefeed.sources.compressed import CompressedSource, compression_of

_UNSUPPORTED = {"zstd": b"\x28\xb5\x2f\xfd", "lz4": b"\x04\x22\x4d\x18", "zip": b"PK\x03\x04"}


def is_archive(start: bytes) -> bool:
    """Whether a file's first 512 bytes are those of a tar, which may be compressed."""
    return is_header(start) or compression_of(start) is not None


def decompressed(source: Source, start: bytes) -> Source:
    """The content of a source that begins with `start`: itself, unless it is compressed."""
    if is_header(start):
        return source
    for codec, magic in _UNSUPPORTED.items():
        if start.startswith(magic):
            raise DatasetError(
                f"{source.name}: this is a {codec} file, which cannot be read in place. Unpack it."
            )
    compression = compression_of(start)
    return CompressedSource(source, compression, in_order=True) if compression else source
