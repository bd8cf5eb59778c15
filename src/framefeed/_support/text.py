"""Bytes to text, in the encodings that people save lists, key files and JSON in."""

from __future__ import annotations

from framefeed._support.warning import warn
from framefeed.errors import DatasetError

_ENCODINGS = [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_ENCODINGS += ["utf-8", "utf-8-sig", "cp1252"]


def encoding_of(data: bytes) -> str | None:
    """Python's name of the encoding, or None if the bytes are not text."""
    import chardet

    whole = len(data) + 1
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=whole, compat_names=False)
    return found["encoding"]


def decode_text(data: bytes, name: str) -> str:
    """The text of the file `name`, without its byte-order mark.

    Windows-1252 cannot be told from other code pages, so it comes with a warning. Messages show
    no more of the text than one character that is not ASCII, and so never a key.
    """
    encoding = encoding_of(data) or "utf-8"
    is_unicode = encoding != "cp1252"
    try:
        return data.decode(encoding if is_unicode else "utf-8")
    except UnicodeDecodeError as error:
        before, byte = error.object[: error.start].decode(error.encoding), error.object[error.start]
        where = f"{name}, line {before.count(chr(10)) + 1}"
        text = data.decode(encoding, "replace")
        if is_unicode or not before.isascii() or "\ufffd" in text:
            raise DatasetError(
                f"{where}: the byte {byte:#04x} is not valid {error.encoding.upper()}. Save the "
                "file as UTF-8."
            ) from None
    warn(
        f"{where}: not UTF-8, so the file is read as Windows-1252. If {text[len(before)]!r} is "
        "wrong there, save it as UTF-8."
    )
    return text


def decode_likely_utf8(data: bytes, name: str) -> str:
    """`decode_text`, without the time that detection takes if the bytes are valid UTF-8."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return decode_text(data, name)
