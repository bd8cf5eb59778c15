"""Every span of sound is that of a decode from start to end, at the place where it was written."""

import random
import shutil
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import framefeed as ff
from tests.audio.helpers import (
    CountingFile,
    as_int16,
    audio_packets,
    cut,
    decode_sound,
    film,
    lateness,
    repeated,
    sweep,
)
from tests.support import CLICK_TOLERANCE, CORPUS, FFMPEG, FFMPEG_OUTPUT, shared_path

SECONDS = 34  # past the first of the times at which unclear timestamps are settled
MILLISECOND = 45  # samples

# Container, codec, rate, and how far from its source the container's timestamps leave the sound.
# None: the container cannot record the encoder's delay.
FORMATS = [
    ("mp4", "aac", 44_100, 0),
    ("mp4", "libmp3lame", 44_100, 0),
    ("mp4", "libopus", 48_000, 0),
    ("mp4", "ac3", 48_000, 0),
    ("mov", "alac", 44_100, 0),
    ("mov", "pcm_s24be", 44_100, 0),
    ("matroska", "aac", 44_100, MILLISECOND),
    ("matroska", "eac3", 44_100, MILLISECOND),
    ("matroska", "flac", 44_100, 0),
    ("matroska", "pcm_s16le", 44_100, 0),
    ("webm", "libopus", 48_000, MILLISECOND),
    ("mpegts", "aac", 44_100, 0),
    ("mpegts", "ac3", 48_000, 0),
    ("mpeg", "mp2", 44_100, 0),
    ("flv", "libmp3lame", 48_000, MILLISECOND),
    ("avi", "libmp3lame", 44_100, None),
    ("avi", "pcm_u8", 11_025, 0),
    ("asf", "wmav2", 44_100, None),
]
# These decoders add noise of their own, which differs with where they began.
DITHER = {"ac3": 2e-3, "eac3": 2e-3, "mp2": 1e-4}


def assert_spans_match(data, expected, rate, tolerance=1e-6, starts=()):
    rng = random.Random(0)
    firsts = [round(start * rate) for start in starts]
    firsts += [rng.randrange(expected.shape[1] - rate) for _ in range(6)]
    with ff.VideoDecoder(data) as video:
        for first in firsts:
            span = video.get_audio(first / rate, first / rate + 1)
            assert_allclose(
                span, cut(expected, first, rate), 0, tolerance, err_msg=f"{first / rate} s"
            )
        whole = video.get_audio()
        assert whole.shape[1] == round(video.metadata.duration_seconds * rate)
        assert_allclose(whole, cut(expected, 0, whole.shape[1]), 0, 1e-6)
    return whole


def assert_matches_plain_decode(data, tolerance=1e-6, starts=()):
    decoded, rate, begins = decode_sound(data)
    offset = round(begins * rate)
    expected = cut(decoded, -offset, decoded.shape[1] + offset)
    return assert_spans_match(data, expected, rate, tolerance, starts)


@pytest.mark.parametrize(("container", "codec", "rate", "slack"), FORMATS)
@pytest.mark.slow
def test_formats(container, codec, rate, slack):
    sound = sweep(SECONDS, rate)
    data = film(container, codec, sound, rate)
    whole = assert_matches_plain_decode(data, DITHER.get(codec, 1e-6), [0, 29.5, SECONDS - 0.5])
    if slack is not None:
        assert abs(lateness(whole[:, 9 * rate : 12 * rate], sound, 9 * rate)) <= slack


@pytest.mark.parametrize("record", [each for each in CORPUS.values() if each.clicks], ids=str)
@pytest.mark.parametrize("rate", [16_000, 48_000])
@pytest.mark.parametrize("start", [0, 0.7])
def test_corpus_clicks(record, rate, start):
    for source in (record.path, record.path.read_bytes()):
        sound = ff.VideoDecoder(source).get_audio(start, sample_rate=rate)
        loud = start + np.flatnonzero(np.abs(sound[0]) > 0.3) / rate
        heard = loud[np.diff(loud, prepend=-1) > 0.1]
        assert heard == pytest.approx([t for t in record.clicks if t > start], abs=CLICK_TOLERANCE)


@pytest.mark.parametrize("name", ["ascend_vision/R6llTwEh07w.mp4", "torchcodec/nasa_13013.mp4"])
def test_real_videos(name):
    assert_matches_plain_decode(shared_path("real", name).read_bytes(), tolerance=0.02)


def ffmpeg(folder, data, arguments, name):
    if not shutil.which("ffmpeg"):
        pytest.skip("needs the ffmpeg program")
    (folder / "in").write_bytes(data)
    subprocess.run(f"{FFMPEG} {arguments} {FFMPEG_OUTPUT} {name}".split(), cwd=folder, check=True)
    return (folder / name).read_bytes()


@pytest.mark.parametrize("name", ["vorbis.mkv", "vorbis.ogv"])
@pytest.mark.slow
def test_vorbis_whose_frames_change_length(tmp_path, name):
    sound = sweep(SECONDS)
    sound[:, 50_000::9001] = 0.99  # each click brings short frames, and none is near the start
    picture = "copy" if name.endswith("mkv") else "libvpx"
    arguments = f"-i in -c:v {picture} -c:a libvorbis"
    data = ffmpeg(tmp_path, film("mov", "pcm_s16le", sound), arguments, name)
    assert_matches_plain_decode(data, starts=[29.5, 32])


def test_an_edit_list_hides_sound_as_it_hides_frames(tmp_path):
    sound = sweep(14)
    data = ffmpeg(tmp_path, film("mp4", "aac", sound), "-ss 3.2 -i in -c copy", "cut.mp4")
    whole = assert_matches_plain_decode(data, starts=[0, 8])
    assert lateness(whole[:, :100_000], sound, round(3.2 * 44_100)) == 0


@pytest.mark.parametrize("start", [600, 95_435], ids=["late", "wrapping"])
def test_a_transport_stream_counts_from_its_first_frame(start):
    sound = sweep(14, 48_000)
    data = film("mpegts", "mp2", sound, 48_000, start=start)
    whole = assert_matches_plain_decode(data, 1e-4, starts=[0, 8, 12])
    assert lateness(whole[:, 480_000:600_000], sound, 480_000) == 0


@pytest.mark.parametrize("container", ["mpegts", "mpeg"])
@pytest.mark.slow
def test_joined_recordings_whose_clock_starts_again(container):
    sounds = np.split(sweep(24, 48_000), 3, axis=1)
    video = ff.VideoDecoder(b"".join(film(container, "mp2", each, 48_000) for each in sounds))
    assert video.metadata.duration_seconds == pytest.approx(24)
    whole = video.get_audio()
    for part, sound in enumerate(sounds):
        for second in (0.25, 5):
            span = video.get_audio(8 * part + second, 8 * part + second + 2.5)
            assert lateness(span, sound, round(second * 48_000)) == 0
            assert_allclose(span, cut(whole, round((8 * part + second) * 48_000), 120_000), 0, 1e-4)


@pytest.mark.slow
def test_packets_of_uneven_length_with_rounded_timestamps_stay_in_one_piece():
    sound = sweep(64, channels=1)
    data = film("matroska", "pcm_s16le", sound, chunks=(941, 940, 1003, 77, 941))
    assert_spans_match(data, as_int16(sound) / 32768, 44_100, starts=[29.5, 45, 59.5, 62])


def test_jittering_timestamps_do_not_tear_the_sound():
    rng, sound = random.Random(1), sweep(SECONDS, channels=1)
    data = film("matroska", "pcm_s16le", sound, moved=lambda t: t and rng.uniform(-0.004, 0.004))
    assert_spans_match(data, as_int16(sound) / 32768, 44_100, starts=[29.5, 32])


@pytest.mark.parametrize("container", ["matroska", "nut"])
@pytest.mark.slow
def test_gaps_and_a_late_start_are_silent(container):
    gaps = [(0, 0.5), (3, 3.05), (7, 19), (29.9, 30.4), (32, 99)]
    sound, rate = sweep(SECONDS, 48_000, 1), 48_000

    def moved(seconds):
        return None if any(low <= round(seconds, 3) < high for low, high in gaps) else 0

    expected = as_int16(sound) / 32768
    for low, high in gaps:
        expected[:, round(low * rate) : round(high * rate)] = 0
    data = film(container, "pcm_s16le", sound, rate, chunks=(1200,), moved=moved)
    assert_spans_match(data, expected, rate, starts=[-0.5, 2.5, 12, 18.5, 29.7, 31.5, 33, 500])


def test_one_corrupt_timestamp_moves_nothing():
    sound = sweep(12, 48_000)
    data = bytearray(film("flv", "libmp3lame", sound, 48_000))
    expected = ff.VideoDecoder(bytes(data)).get_audio()
    tag = next(offset for seconds, offset, _ in audio_packets(data) if seconds > 3)
    data[tag + 4] = 0x10  # the top byte of its time
    assert_spans_match(bytes(data), expected, 48_000, starts=[2.5])


@pytest.mark.parametrize("container", ["mp4", "matroska", "mpegts", "flv"])
@pytest.mark.slow
def test_a_short_span_of_a_long_file_reads_little_of_it(container):
    file = CountingFile(
        repeated(film("mp4", "libmp3lame", sweep(12, 48_000), 48_000), container, 12, 30)
    )
    video = ff.VideoDecoder(file)
    if container == "flv":  # with no index, the first read finds the way
        video.get_audio(355, 356)
    for start in (340, 100, 2000):
        file.bytes_read = 0
        span = video.get_audio(start, start + 1)
        assert span.any() == (start < 360)
        assert file.bytes_read < len(file.getvalue()) / 8


def test_a_result_does_not_depend_on_the_reads_before():
    video = ff.VideoDecoder(film("mp4", "ac3", sweep(12)))  # whose decoder adds noise
    first = [video.get_audio(start, start + 1) for start in (9, 0, 6)]
    again = [video.get_audio(start, start + 1) for start in (6, 0, 9)]
    assert_array_equal(first, again[::-1])
