"""Datumaro's binary and JSON formats, plain or encrypted, without Datumaro."""

from framefeed.datasets.formats.datumaro.discovery import is_datumaro, open_datumaro
from framefeed.datasets.formats.datumaro.export import WriteReport, write_datumaro
from framefeed.datasets.formats.datumaro.keys import KeyLike, generate_key
