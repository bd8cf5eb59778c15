"""Sound stays with its picture when a file is cut by stream copy, wherever the cut falls."""

import random

import av
import numpy as np
import pytest

import framefeed as ff
from tests.audio.helpers import lateness, sweep
from tests.pictures.making import ffmpeg
from tests.support import read_barcode, shared_path
from tests.support.writing import write_video

RATE, SECONDS = 48_000, 3
# The container, the codecs, and further options for the cut.
KINDS = [
    ("mp4", "h264", "aac", ""),
    ("mp4", "h264", "aac", "-movflags negative_cts_offsets"),
    ("mp4", "h264", "aac", "-movflags frag_keyframe+delay_moov"),
    ("mp4", "h264", "aac", "-avoid_negative_ts make_zero"),
    ("mp4", "hevc", "ac3", ""),
    ("mp4", "mpeg4", "libmp3lame", ""),
    ("mp4", "vp9", "libopus", ""),
    ("mov", "h264", "pcm_s16le", ""),
    ("mov", "mjpeg", "alac", ""),
    ("mkv", "h264", "aac", ""),
    ("mkv", "mpeg4", "flac", ""),
    ("webm", "vp9", "libvorbis", ""),  # FFmpeg 5 writes Opus 6.5 ms early here
    ("ts", "h264", "aac", ""),
    ("flv", "h264", "aac", ""),
]
FRAME_RATES = [10, 12.5, 15, 24000 / 1001, 25, 30000 / 1001]
SOUND = sweep(SECONDS, RATE, channels=1)


def cut_at_random(folder, seed):
    """A cut file whose frame with the barcode n belongs at n / fps in `SOUND`, and that fps."""
    rng = random.Random(seed)
    container, codec, sound_codec, options = KINDS[seed % len(KINDS)]
    fps, start = rng.choice(FRAME_RATES), round(rng.uniform(0.2, 1.5), 3)
    pictures = write_video(
        folder / "pictures.mp4",
        round(SECONDS * fps),
        codec=codec,
        rate=fps,
        gop=rng.randint(4, 12),
        pixel_format="yuvj420p" if codec == "mjpeg" else "yuv420p",
    )
    # Most containers cannot state an encoder's delay, so their files are cut from an MP4.
    whole = ffmpeg(
        f"-i {pictures} -f f32le -ar {RATE} -i - -c:v copy -c:a {sound_codec} -strict -2",
        folder / f"whole.{container if container in ('mov', 'webm') else 'mp4'}",
        SOUND.tobytes(),
    )
    seek = f"-ss {start} -i {whole}" if seed % 3 or seed < 3 else f"-i {whole} -ss {start / 2}"
    return ffmpeg(f"{seek} -c copy -strict -2 {options}", folder / f"cut.{container}"), fps


def seconds_late(video, fps):
    """By how much the sound that goes with a frame in the middle is late."""
    frame = len(video) // 2
    time = video.timestamps[frame]
    heard = video.get_audio(time, time + 0.4, sample_rate=RATE)
    assert np.abs(heard).max() > 0.1
    return lateness(heard, SOUND, round(read_barcode(video[frame]) / fps * RATE), 9000) / RATE


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(len(KINDS) + 2))
def test_sound_stays_within_2_ms_of_the_picture(seed, tmp_path):
    path, fps = cut_at_random(tmp_path, seed)
    ff.pack([ff.Sample(path)], tmp_path / "pack", transcode=True, profile="fast", workers=0)

    with ff.VideoDecoder(path) as video, ff.open_dataset(tmp_path / "pack")[0].open() as packed:
        assert abs(seconds_late(video, fps)) <= 0.002
        assert abs(seconds_late(packed, fps)) <= 0.002


def cut_by_pyav(path, start, target):
    """Its FFmpeg is recent enough to add Opus's `CodecDelay` to the times that it writes."""
    with av.open(path) as source, av.open(target, "w") as output:
        streams = [output.add_stream_from_template(each, opaque=True) for each in source.streams]
        source.seek(round(start * av.time_base))
        for packet in (each for each in source.demux() if each.size):
            packet.stream = streams[packet.stream.index]
            packet.pts = packet.dts = packet.pts - round(start / packet.time_base)
            output.mux(packet)
    return target


@pytest.mark.slow
@pytest.mark.parametrize("container", ["webm", "mkv"])
def test_opus_stays_within_2_ms_in_a_cut_of_a_cut(container, tmp_path):
    pictures = write_video(tmp_path / "pictures.mp4", SECONDS * 25, codec="vp9", rate=25, gop=5)
    path = ffmpeg(
        f"-i {pictures} -f f32le -ar {RATE} -i - -c:v copy -c:a libopus -strict -2",
        tmp_path / "whole.mp4",
        SOUND.tobytes(),
    )

    for start in 0.53, 0.31, 0.27:
        path = cut_by_pyav(path, start, tmp_path / f"{start}.{container}")
        with ff.VideoDecoder(path) as video:
            assert abs(seconds_late(video, 25)) <= 0.002


def test_the_beep_starts_with_the_white_frame():
    def delays(name):
        with ff.VideoDecoder(shared_path("faults", "videos", name)) as video:
            white = video[:].mean(axis=(1, 2, 3)) > 128
            time = video.timestamps[1:][white[1:] & ~white[:-1]][-1]
            heard = np.abs(video.get_audio(time - 0.1, time + 0.1, sample_rate=RATE)[0])
            return (heard > heard.max() / 4).argmax() / RATE - 0.1, video.metadata.start_seconds

    (uncut, _), (cut, start) = delays("flash25.mp4"), delays("flash25_cut.mp4")

    assert cut == pytest.approx(uncut, abs=0.0005) and abs(cut) < 0.002
    assert start == pytest.approx(0.035)
