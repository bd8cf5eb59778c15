"""What can go wrong with a Datumaro dataset."""

from __future__ import annotations

import struct

from framefeed.errors import DatasetError

# What parsing raises on bytes or JSON that are not what they should be.
MALFORMED = (ValueError, IndexError, OverflowError, RecursionError, struct.error)


class EncryptionError(DatasetError):
    """Encrypted data cannot be read."""


class MissingKeyError(EncryptionError):
    """The dataset is encrypted, and there is no key."""


class WrongKeyError(EncryptionError):
    """The key is not the dataset's, or is no key at all."""


class AlteredDataError(EncryptionError):
    """The key is right, but the data is not as it was written."""


def damaged(path: str, place: str, cause: str | BaseException) -> DatasetError:
    """The error for what is wrong at a place, such as "offset 120"."""
    if isinstance(cause, IndexError | struct.error):
        cause = "a length or count leads past the end"
    elif isinstance(cause, UnicodeError):
        cause = "text is not UTF-8"
    elif isinstance(cause, RecursionError):
        cause = "JSON is nested too deeply"
    return DatasetError(
        f"{path}: damaged at {place}: {str(cause).rstrip('.')}. Copy or export the dataset again."
    )
