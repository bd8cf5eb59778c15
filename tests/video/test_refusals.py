"""A file that cannot be read is named as what it is, and called damaged only if it is."""

import gzip
import struct
from uuid import UUID

import pytest

import framefeed as ff
from tests.pictures.making import PATTERN, ffmpeg

KEY = "76a6c65c5ea762046bd749a2e632ccbb"
ENCRYPT = f"-encryption_scheme cenc-aes-ctr -encryption_key {KEY} -encryption_kid {KEY}"


def refusal(source):
    with pytest.raises(ff.VideoError) as raised:
        ff.VideoDecoder(source)
    return str(raised.value).partition(": ")[2]


def test_an_encrypted_hls_segment(tmp_path):
    ffmpeg(f"{PATTERN} -hls_enc 1 -hls_enc_key {KEY[:16]}", tmp_path / "stream.m3u8")

    assert "as those of an encrypted HLS segment do" in refusal(tmp_path / "stream0.ts")
    assert "encrypted" not in refusal(b"0123456789abcdef" * 64)


@pytest.mark.parametrize(("kind", "codec"), [("mp4", "libx264"), ("webm", "libvpx-vp9")])
def test_the_parts_of_a_dash_stream(kind, codec, tmp_path):
    options = f"{PATTERN} -c:v {codec} -dash_segment_type {kind}"
    manifest = ffmpeg(options, tmp_path / "stream.mpd")
    (init,), (media,) = tmp_path.glob("init*"), tmp_path.glob("chunk*")

    assert "is a DASH manifest" in refusal(manifest)
    assert "is the initialisation segment of a DASH" in refusal(init)
    assert "is a media segment of a DASH" in refusal(media)
    assert len(ff.VideoDecoder(init.read_bytes() + media.read_bytes())) == 5
    if kind == "mp4":
        assert "damaged" in refusal(init.read_bytes() + media.read_bytes()[:150])


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_an_encrypted_mp4(codec, tmp_path):
    path = ffmpeg(f"{PATTERN} -c:v {codec} {ENCRYPT}", tmp_path / "a.mp4")

    assert refusal(path).startswith("the video is encrypted")


def test_encrypted_sound_beside_clear_pictures(tmp_path):
    data = ffmpeg(f"{PATTERN} -f lavfi -i sine=d=0.2", tmp_path / "a.mp4").read_bytes()

    with ff.VideoDecoder(b"enca".join(data.rsplit(b"mp4a", 1))) as video:
        assert len(video[:]) == 5
        with pytest.raises(ff.VideoError, match="the sound is encrypted"):
            video.get_audio()


def test_a_protected_wmv(tmp_path):
    data = ffmpeg(PATTERN, tmp_path / "a.wmv").read_bytes()
    protection = UUID("298ae614-2622-4c17-b935-dae07ee9289c").bytes_le + struct.pack("<QI", 28, 0)
    size, count = struct.unpack_from("<QI", data, 16)
    head = data[:16] + struct.pack("<QI", size + len(protection), count + 1) + data[28:30]

    assert refusal(head + protection + data[30:]).startswith("the video is encrypted")


@pytest.mark.parametrize(
    ("name", "expected"),
    [("a.exr", "an OpenEXR image"), ("a.dpx", "a DPX image"), ("a.fits", "its format")],
)
def test_formats_that_are_not_supported(name, expected, tmp_path):
    message = refusal(ffmpeg(f"{PATTERN} -frames:v 1", tmp_path / name))

    assert expected in message and "not supported" in message and "damaged" not in message


def test_a_compressed_video(tmp_path):
    assert "is a gzip file" in refusal(
        gzip.compress(ffmpeg(PATTERN, tmp_path / "a.mp4").read_bytes())
    )
