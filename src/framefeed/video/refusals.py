"""Says what a file is when it cannot be read, so that only a damaged one is called damaged."""

from __future__ import annotations

import errno
import re
from uuid import UUID

import av
from av.stream import Stream

from framefeed.bitstream.boxes import find_box, looks_like_mp4
from framefeed.bitstream.track_headers import mp4_track_box
from framefeed.errors import VideoError
from framefeed.sources import Source

_ENCRYPTED_ENTRY = re.compile(rb"(?s:.{12})(?:encv|enca|drmi|drms|aavd)|.*sinf\0\0\0\x0cfrma", re.S)
_ASF_PROTECTION = [
    UUID(each).bytes_le
    for each in ("2211b3fb-bd23-11d2-b4b7-00a0c955fc6e", "298ae614-2622-4c17-b935-dae07ee9289c")
]
_HEADER_BYTES = 1 << 16
_AES_BLOCK = 16
_MOST_BYTE_VALUES = 140  # in a header; as many random bytes have about 165
_MATROSKA_HEADER, _MATROSKA_CLUSTER = b"\x1a\x45\xdf\xa3", b"\x1f\x43\xb6\x75"
_MATROSKA_STREAMED = b"\x18\x53\x80\x67\x01" + b"\xff" * 7  # a segment of unknown length
_UNSUPPORTED = (av.error.PatchWelcomeError, av.error.ExperimentalError)

_JOIN = "Join the initialisation segment and the media segments, in that order, into one file."
_MEDIA_SEGMENT = f"this is a media segment of a DASH or HLS stream, and has no header. {_JOIN}"
_INIT_SEGMENT = (
    f"this is the initialisation segment of a DASH or HLS stream, and holds no frames. {_JOIN}"
)
_UNPACK, _CONVERT = "Unpack it first.", "Convert it, for example to MP4 or PNG."
# How a file begins, what it is, and the way out.
_OTHER_FORMATS = [
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\x1f\x8b\x08", "a gzip file", _UNPACK),
    (rb"BZh\d", "a bzip2 file", _UNPACK),
    (rb"\xfd7zXZ", "an xz file", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard file", _UNPACK),
    (rb"7z\xbc\xaf", "a 7z archive", _UNPACK),
    (rb"Rar!", "a RAR archive", _UNPACK),
    (rb"%PDF", "a PDF document", _CONVERT),
    (rb"\x93NUMPY", "a NumPy array", _CONVERT),
    (rb"\x89HDF", "an HDF5 file", _CONVERT),
    (rb"....ftyp(hei[cxms]|mif1)", "a HEIF image", _CONVERT),
    (rb"....ftypavif", "an AVIF image", _CONVERT),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", "a JPEG XL image", _CONVERT),
    (rb"\x76\x2f\x31\x01", "an OpenEXR image", _CONVERT),
    (rb"SDPX|XPDS", "a DPX image", _CONVERT),
    (rb"8BPS", "a Photoshop image", _CONVERT),
    (rb"qoif", "a QOI image", _CONVERT),
    (rb".{128}DICM", "a DICOM file", _CONVERT),
    (rb"BIK|KB2", "a Bink video", _CONVERT),
    (rb"SMK[24]", "a Smacker video", _CONVERT),
    (rb"....RED[12]", "a RED video", _CONVERT),
]


def why_unreadable(source: Source, head: bytes, error: av.FFmpegError) -> str:
    """Why FFmpeg has not opened a file that begins with `head`."""
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if not head:
        return "the file is empty. Download or copy it again."
    if text.startswith((b"#extm3u", b"ffconcat")):
        return "this is a playlist, whose entries are not followed. Open the videos that it lists."
    if text.startswith(b"version https://git-lfs"):
        return "this is a Git LFS pointer, not the video. Run `git lfs pull`."
    if text.startswith(b"<") and b"<mpd" in text:
        return f"this is a DASH manifest, a playlist whose entries are not followed. {_JOIN}"
    if text.startswith(b"<"):
        return "this is a web page or XML, not a video. Download the video itself."
    if other := _other_format(head):
        return other
    if _is_mp4_media_segment(source, head):
        return _MEDIA_SEGMENT
    if _is_init_segment(source):
        return _INIT_SEGMENT
    if looks_like_mp4(head):
        return (
            "the index of this MP4 (its moov box) is missing or damaged, as after an unfinished "
            "download or recording. Fetch the file again."
        )
    if error.errno == errno.EINVAL:  # FFmpeg knows the format, but was not allowed to open it
        return f"not a video in a format that can be read; its format is not supported. {_CONVERT}"
    if source.size % _AES_BLOCK == 0 and len(set(head)) > _MOST_BYTE_VALUES:
        return (
            "not a video in a format that can be read. Its bytes look random, as those of an "
            "encrypted HLS segment do. Check the file, or use a copy that is not encrypted."
        )
    return f"not a video in a format that can be read ({error.strerror}). Check the file."


def why_no_picture(
    source: Source, codec: str, has_packets: bool, refusal: av.FFmpegError | None
) -> str:
    """Why a stream that opened gave no picture. `refusal` is the decoder's first error."""
    if not has_packets and _is_init_segment(source):
        return _INIT_SEGMENT
    if other := _other_format(source.read(0, 16)):
        return other
    if isinstance(refusal, _UNSUPPORTED) or (refusal and refusal.errno == errno.ENOSYS):
        return (
            f"its {codec} stream uses a feature that is not supported ({refusal.strerror}). Encode "
            "it again, for example as H.264."
        )
    return (
        f"no picture of its {codec} stream can be decoded; the file is damaged or cut short. Fetch "
        "it again."
    )


def refuse_if_webm_segment(source: Source, head: bytes) -> None:
    """FFmpeg may take one for a raw stream."""
    if head.startswith(_MATROSKA_CLUSTER):
        raise VideoError(f"{source.name}: {_MEDIA_SEGMENT}")


def refuse_if_encrypted(source: Source, container: str, stream: Stream) -> None:
    """Decoders would take such a stream for a damaged one, or make noise of it."""
    if container == "mp4":
        path = b"mdia", b"minf", b"stbl", b"stsd"
        descriptions = mp4_track_box(source.read, source.size, stream.index, *path)
        is_encrypted = bool(_ENCRYPTED_ENTRY.match(descriptions))
    elif container == "asf":
        header = source.read(0, min(int.from_bytes(source.read(16, 8), "little"), _HEADER_BYTES))
        is_encrypted = any(each in header for each in _ASF_PROTECTION)
    else:
        is_encrypted = container == "matroska" and "enc_key_id" in stream.metadata
    if is_encrypted:
        what = "sound" if stream.type == "audio" else "video"
        raise VideoError(
            f"{source.name}: the {what} is encrypted, as for DRM, and cannot be read. Use a copy "
            "that is not encrypted."
        )


def _other_format(head: bytes) -> str | None:
    for start, what, way_out in _OTHER_FORMATS:
        if re.match(start, head, re.DOTALL):
            return f"this is {what}, a format that is not supported. {way_out}"
    return None


def _is_mp4_media_segment(source: Source, head: bytes) -> bool:
    return head[4:8] in (b"styp", b"sidx", b"emsg", b"prft", b"moof") and not find_box(
        source.read, source.size, b"moov"
    )


def _is_init_segment(source: Source) -> bool:
    """Whether the file is a whole header that announces fragments, and nothing more."""
    if source.size > _HEADER_BYTES:
        return False
    data = source.read(0, source.size)
    if data.startswith(_MATROSKA_HEADER):
        return _MATROSKA_STREAMED in data and _MATROSKA_CLUSTER not in data
    at, size = find_box(source.read, source.size, b"moov") or (0, 0)
    is_whole = at + size <= len(data) and b"mvex" in data[at : at + size]
    return is_whole and b"moof" not in data[at + size :] and b"mdat" not in data
