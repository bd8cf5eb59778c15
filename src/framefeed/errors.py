"""The exception family. Each member also inherits the builtin that callers expect."""

from __future__ import annotations


class FramefeedError(Exception):
    """Base of every error about data or devices."""


class OptionError(FramefeedError, ValueError):
    """An argument has a value that cannot be used."""


class OptionTypeError(OptionError, TypeError):
    """An argument has a type that cannot be used."""


class SourceError(FramefeedError, OSError):
    """The bytes of a file or URL cannot be read."""


class SourceNotFoundError(SourceError, FileNotFoundError, ValueError):
    """There is no file at the path or URL."""


class VideoError(FramefeedError, RuntimeError):
    """The data is not a video that can be read."""


class NoVideoStreamError(VideoError, ValueError):
    """The file has no video stream, or none at the requested `stream_index`."""


class DamagedFrameError(VideoError):
    """A frame cannot be decoded correctly. The rest of the video may still be readable."""


class NoAudioStreamError(VideoError, ValueError):
    """The file has no audio stream."""


class DamagedAudioError(VideoError):
    """A stretch of sound cannot be decoded correctly. The rest may still be readable."""


class FrameNotFoundError(FramefeedError, IndexError, ValueError):
    """The video has no frame at the requested index or time."""


class LimitError(FramefeedError, ValueError):
    """A picture, video or result is larger than the stated limits allow."""


class DatasetError(FramefeedError, ValueError):
    """A dataset's layout or description cannot be read."""


class EncryptionError(DatasetError):
    """Encrypted data cannot be read."""


class MissingKeyError(EncryptionError):
    """The dataset is encrypted, and there is no key."""


class WrongKeyError(EncryptionError):
    """The key is not the dataset's, or is no key at all."""


class AlteredDataError(EncryptionError):
    """The key is right, but the data is not as it was written."""


class BackendError(FramefeedError, RuntimeError):
    """A decoding device is missing or has failed."""


class HostError(FramefeedError, ImportError):
    """A library that `install()` hooks into is missing, or its release lacks the hooks."""
