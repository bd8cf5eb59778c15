"""Small videos with unusual pictures. FFmpeg 5 cannot write a container's crop, so this does."""

import io
import shutil
import struct

import av
import numpy as np
import pytest

from tests.support.make_corpus import steps

PATTERN = "-f lavfi -i testsrc2=s=160x120:r=25:d=0.2"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none"
HLG, PQ = "arib-std-b67", "smpte2084"


def ffmpeg(arguments, path, stdin=b""):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    steps.ffmpeg(*arguments.split(), path, stdin=stdin)
    return path


def from_array(samples, pixel_format, arguments, path):
    """Encode frames shaped (T, H, W, ...) that are raw video in `pixel_format`."""
    raw = f"-f rawvideo -pix_fmt {pixel_format} -s {samples.shape[2]}x{samples.shape[1]} -i -"
    return ffmpeg(f"{raw} {arguments}", path, samples.tobytes())


def hdr_tags(transfer):
    return f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"


def box(kind, content):
    return struct.pack(">I4s", 8 + len(content), kind) + content


def with_box(path, kind, content):
    """Put a box into the sample description of an H.264 MP4 whose `moov` comes last."""
    data = bytearray(path.read_bytes())
    at = data.rindex(b"moov")
    for parent in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        at = data.index(parent, at)
        struct.pack_into(">I", data, at - 4, int.from_bytes(data[at - 4 : at]) + 8 + len(content))
    data[at + 82 : at + 82] = box(kind, content)
    path.write_bytes(data)
    return path


def with_clap(path, height, width, down=0, across=0):
    return with_box(path, b"clap", struct.pack(">8i", width, 1, height, 1, across, 1, down, 1))


def _element(kind, *parts):
    content = b"".join(part.to_bytes(4) if isinstance(part, int) else part for part in parts)
    return bytes.fromhex(kind) + (1 << 56 | len(content)).to_bytes(8) + content


def matroska(h264_path, **video):
    """The H.264 of a file without B-frames, in Matroska with further elements `x54BB=2`."""
    with av.open(h264_path) as container:
        context = container.streams.video[0].codec_context
        settings = {"xB0": context.width, "xBA": context.height, **video}
        track = _element(
            "AE",
            _element("D7", 1),
            _element("83", 1),
            _element("86", b"V_MPEG4/ISO/AVC"),
            _element("63A2", context.extradata),
            _element("E0", *(_element(kind[1:], value) for kind, value in settings.items())),
        )
        blocks = [
            _element("A3", struct.pack(">BhB", 0x81, 40 * n, 0x80 * it.is_keyframe), bytes(it))
            for n, it in enumerate(container.demux(video=0))
            if it.size
        ]
    return _element("1A45DFA3", _element("4282", b"matroska")) + _element(
        "18538067",
        _element("1549A966", _element("2AD7B1", 1_000_000)),
        _element("1654AE6B", track),
        _element("1F43B675", _element("E7", 0), *blocks),
    )


def decoded(source, pixel_format="rgb24"):
    """Every stored picture, by plain PyAV."""
    with av.open(io.BytesIO(source) if isinstance(source, bytes) else source) as container:
        return np.stack(
            [each.to_ndarray(format=pixel_format) for each in container.decode(video=0)]
        )


def distance(a, b):
    return np.abs(np.asarray(a, float) - b)
