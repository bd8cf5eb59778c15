"""Datumaro's binary and JSON formats, plain or encrypted, without Datumaro."""

from framefeed.datasets.datumaro.dataset import DatumaroDataset, DatumaroSample
from framefeed.datasets.datumaro.errors import (
    AlteredDataError,
    EncryptionError,
    MissingKeyError,
    WrongKeyError,
)
from framefeed.datasets.datumaro.keys import KeyLike, generate_key
from framefeed.datasets.datumaro.opening import is_datumaro, open_datumaro
from framefeed.datasets.datumaro.writing import WriteReport, write_datumaro

__all__ = [
    "AlteredDataError",
    "DatumaroDataset",
    "DatumaroSample",
    "EncryptionError",
    "KeyLike",
    "MissingKeyError",
    "WriteReport",
    "WrongKeyError",
    "generate_key",
    "is_datumaro",
    "open_datumaro",
    "write_datumaro",
]
