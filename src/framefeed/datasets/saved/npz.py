"""An uncompressed `.npz` of flat arrays, written atomically and read through a memory map."""

from __future__ import annotations

import mmap
import os
import shutil
import struct
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO

from framefeed._support.atomic import replacing
from framefeed.errors import DatasetError

MAGIC = b"PK\x03\x04"
_ALIGNMENT = 64
_NPY = struct.Struct("<8sH")  # magic and version, then the length of the header
_NPY_MAGIC = b"\x93NUMPY\x01\x00"
_ENTRY = struct.Struct("<26xHH")  # a zip entry's header: the lengths of its name and its extras
_LARGEST_CHECKED = 64 << 20


class UnusableIndexError(DatasetError):
    """A saved index is damaged, or of another format version."""

    @classmethod
    def damaged(cls, path: str) -> UnusableIndexError:
        return cls(f"{path}: the saved index is damaged. Run `framefeed index` again.")


def write_arrays(path: str, arrays: Mapping[str, tuple[str, IO[bytes]]]) -> None:
    """Save each array, given as NumPy's code of its type and a file of its bytes."""
    with (
        replacing(path) as partial,
        partial.open("xb") as file,
        zipfile.ZipFile(file, "w") as archive,
    ):
        for name, (dtype, content) in arrays.items():
            count = content.seek(0, os.SEEK_END) // int(dtype[2:])
            header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': ({count},), }}"
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as entry:
                # NumPy would align the data within the entry, which is not enough for mapping it.
                header += " " * (-(file.tell() + _NPY.size + len(header) + 1) % _ALIGNMENT) + "\n"
                entry.write(_NPY.pack(_NPY_MAGIC, len(header)) + header.encode())
                content.seek(0)
                shutil.copyfileobj(content, entry, 1 << 20)


def map_arrays(path: str, unchecked: tuple[str, ...]) -> dict[str, memoryview]:
    """The bytes of each array. Small ones are verified, unless `unchecked` starts their names."""
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                entries = archive.infolist()
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            whole, arrays = memoryview(mapped), {}
            for entry in entries:
                name = entry.filename.removesuffix(".npy")
                at = entry.header_offset
                at += _ENTRY.size + sum(_ENTRY.unpack_from(whole, at))
                content = whole[at : at + entry.file_size]
                magic, length = _NPY.unpack_from(content)
                checked = not name.startswith(unchecked) and len(content) <= _LARGEST_CHECKED
                if magic != _NPY_MAGIC or (checked and zlib.crc32(content) != entry.CRC):
                    raise ValueError
                arrays[name] = content[_NPY.size + length :]
        except (zipfile.BadZipFile, struct.error, ValueError, OSError, NotImplementedError):
            raise UnusableIndexError.damaged(path) from None
    return arrays
