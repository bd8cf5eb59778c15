"""Writes a `.datum` file."""

from __future__ import annotations

import struct
from typing import BinaryIO

from framefeed.datasets.formats.datumaro.binary.byte_layout import SIGNATURE
from framefeed.datasets.formats.datumaro.binary.record_encoding import (
    block,
    encode_item,
    encode_object,
)
from framefeed.datasets.formats.datumaro.keys import Key
from framefeed.datasets.formats.datumaro.model import VERSION, Header, Item
from framefeed.datasets.formats.datumaro.releases import Release

BLOB_BYTES = 1 << 20


class BinaryWriter:
    """Gives `body` what follows the header, which is known only once all items are."""

    extension = ".datum"

    def __init__(self, release: Release, key: Key | None, media_encryption: bool) -> None:
        self._release, self._key, self._media_encryption = release, key, media_encryption
        self._blob = bytearray()
        self._lengths: list[int] = []

    def add(self, item: Item, body: BinaryIO) -> None:
        self._blob += encode_item(item, self._release)
        if len(self._blob) > BLOB_BYTES:
            self.end(body)

    def end(self, body: BinaryIO) -> None:
        if self._blob:
            self._lengths.append(body.write(self._encrypted(bytes(self._blob))))
            self._blob.clear()

    def start(self, header: Header) -> bytes:
        version = {"dm_format_version": VERSION, "media_encryption": self._media_encryption}
        sections = [
            encode_object(header.infos),
            encode_object(header.categories),
            encode_object({"media_type": header.media_type}),
            struct.pack(f"<{1 + len(self._lengths)}I", len(self._lengths), *self._lengths),
        ]
        check = b"" if self._key is None else self._key.check_token()
        blocks = [encode_object(version), check, *map(self._encrypted, sections)]
        return SIGNATURE + b"".join(map(block, blocks))

    def _encrypted(self, data: bytes) -> bytes:
        return data if self._key is None else self._key.encrypt(data)
