"""Encryption keys: where they come from, and the Fernet tokens made with them."""

from __future__ import annotations

import base64
import os
import re
import secrets
from typing import Any, TypeAlias

from framefeed._support.text import encoding_of
from framefeed.errors import OptionTypeError, SourceError, SourceNotFoundError, WrongKeyError

KeyLike: TypeAlias = "str | bytes | os.PathLike[str]"

KEY_FILE = "secret_key.txt"  # Datumaro leaves it in an encrypted export
KEY_VARIABLE = "FRAMEFEED_ENCRYPTION_KEY"
KEY_FILE_VARIABLE = "FRAMEFEED_ENCRYPTION_KEY_FILE"
_PREFIX = "datum-"
_KEY = re.compile(r"(?:[!-~]{6})?([A-Za-z0-9_-]{43}=)")
_MAY_HOLD_A_KEY = re.compile(r"datum-[A-Za-z0-9_-]{20}|[A-Za-z0-9_-]{20}=")
_SHAPE = 'A key is "datum-" and 44 more characters, the last of which is "="'
_MAX_FILE_BYTES = 4096


def generate_key() -> str:
    """A new random key. Keep it outside the dataset: without it the data is lost.

    Example:
        >>> key = generate_key()
        >>> report = write_datumaro(samples, "locked", encryption_key=key)
        >>> dataset = open_dataset("locked", encryption_key=key)
    """
    return _PREFIX + base64.urlsafe_b64encode(secrets.token_bytes(32)).decode()


class Key:
    """A valid key. It shows in no `repr`, and so in no traceback."""

    def __init__(self, fernet_key: str) -> None:
        from cryptography.fernet import Fernet

        self._text = fernet_key
        self._fernet = Fernet(fernet_key)

    def encrypt(self, data: bytes) -> bytes:
        return self._fernet.encrypt(data)

    def decrypt(self, token: bytes) -> bytes | None:
        """The plaintext, or None unless this key made the token as it is."""
        from cryptography.fernet import InvalidToken

        try:
            return self._fernet.decrypt(token)
        except InvalidToken:
            return None

    def check_token(self) -> bytes:
        return self.encrypt((_PREFIX + self._text).encode())

    def passes(self, check_token: bytes) -> bool:
        text = self.decrypt(check_token) or b""
        return secrets.compare_digest(text[-len(self._text) :], self._text.encode())

    def __reduce__(self) -> tuple[Any, ...]:
        return Key, (self._text,)


def as_key(given: KeyLike) -> Key:
    """The key itself, as text or bytes, or the path of a file that holds it."""
    if isinstance(given, os.PathLike):
        return _from_file(os.fsdecode(given))
    if not isinstance(given, str | bytes):
        raise OptionTypeError(
            f"encryption_key must be a key or the path of a key file, not {type(given).__name__}."
        )
    if isinstance(given, str) and os.path.exists(os.path.expanduser(given)):
        return _from_file(given)
    return _parse(given, "encryption_key is neither a key nor the path of a file")


def key_from_environment() -> Key | None:
    if text := os.environ.get(KEY_VARIABLE):
        return _parse(text, f"The environment variable {KEY_VARIABLE} does not hold a key")
    path = os.environ.get(KEY_FILE_VARIABLE)
    return _from_file(path) if path else None


def refuse_key_as_path(path: str) -> None:
    """Stop before a key that was given in place of a file's name is printed, or names a file."""
    if _MAY_HOLD_A_KEY.search(os.path.basename(path)) and not os.path.exists(path):
        raise WrongKeyError(
            "A key was given where the path of a key file belongs. Save it in a file, or put it "
            f"in the environment variable {KEY_VARIABLE}."
        )


def _from_file(path: str) -> Key:
    refuse_key_as_path(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:  # may be a pipe, as from <(command)
            content = file.read(_MAX_FILE_BYTES)
    except FileNotFoundError:
        raise SourceNotFoundError(f"{path}: no such key file. Check the path.") from None
    except OSError as error:
        raise SourceError(f"{path}: the key file cannot be read: {error.strerror}.") from None
    return _parse(content, f"{path}: the file must hold a key and nothing else")


def _parse(given: str | bytes, complaint: str) -> Key:
    if isinstance(given, bytes):  # not `decode_text`, whose messages may quote a character
        given = given.decode(encoding_of(given) or "utf-8", "replace")
    text = re.sub(r"[\s\ufeff\u200b\x1a\0]", "", given).strip("\"'")
    if not (match := _KEY.fullmatch(text)):
        raise WrongKeyError(f"{complaint}. {_SHAPE}.")
    return Key(match[1])
