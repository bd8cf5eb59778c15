"""`read_video` and `read_video_timestamps`."""

from fractions import Fraction

import av
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import framefeed as ff
from tests.audio.helpers import as_int16, film, sweep
from tests.support import (
    CLICK_TOLERANCE,
    COLOUR_TOLERANCE,
    CORPUS,
    colour_error,
    corpus_files,
    read_barcodes,
    write_video,
)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Fifty frames at 25 fps, 512 ticks apart, with a click at 0.5 s."""
    return str(write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", 50, gop=10, clicks=[0.5]))


def shown(*arguments, **options):
    return list(read_barcodes(ff.read_video(*arguments, **options)[0]))


def saved(tmp_path, data):
    (tmp_path / "file").write_bytes(data)
    return tmp_path / "file"


def test_a_whole_file(clip):
    frames, sound, info = ff.read_video(clip)
    assert list(read_barcodes(frames)) == list(range(50))
    assert (frames.shape, frames.dtype) == ((50, 144, 256, 3), np.uint8)
    assert frames.flags.c_contiguous and frames.flags.writeable
    assert (sound.shape, sound.dtype) == ((1, 96_000), np.float32)
    assert info == {"video_fps": 25, "audio_fps": 48_000}
    assert [type(value) for value in info.values()] == [float, int]
    assert_array_equal(ff.read_video(clip, output_format="TCHW")[0], frames.transpose(0, 3, 1, 2))


@pytest.mark.parametrize(
    ("bounds", "frames", "with_preceding"),
    [
        ((512, 1536), range(1, 4), range(1, 4)),
        ((513, 1536), range(2, 4), range(1, 4)),
        ((np.int64(511), np.int32(1535)), range(1, 3), range(3)),
        ((600, 700), [], [1]),
        ((0.28, 0.56, "sec"), range(7, 15), range(7, 15)),
        ((np.float32(0.28), np.float32(0.56), "sec"), range(7, 15), range(7, 15)),
        ((0.5, 0.9, "sec"), range(13, 23), range(12, 23)),
        ((0.5, 0.5, "sec"), [], [12]),
        ((1.16, 1.16, "sec"), [29], [29]),
        ((1.160002, 1.2, "sec"), [30], [29, 30]),
        ((Fraction(29, 25), Fraction(29, 25), "sec"), [29], [29]),
        ((1.9, float("inf"), "sec"), [48, 49], [47, 48, 49]),
        ((1.99, 10**400, "sec"), [], [49]),
        ((5, 6, "sec"), [], []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_both_ends_are_inclusive_and_exact(clip, bounds, frames, with_preceding):
    assert shown(clip, *bounds) == list(frames)
    assert shown(clip, *bounds, include_preceding=True) == list(with_preceding)


def test_a_coarse_clock_does_not_round_the_bounds(tmp_path):
    path = write_video(tmp_path / "coarse.avi", 30, codec="mpeg4")
    times, _ = ff.read_video_timestamps(path, "sec")
    assert shown(path, times[12] + 0.01, times[22] + 0.03, "sec") == list(range(13, 23))


@pytest.mark.parametrize("record", corpus_files("frames"), ids=str)
def test_corpus(record):
    frames, sound, info = ff.read_video(record.path)
    assert list(read_barcodes(frames)) == list(record.barcodes)
    assert not record.check_colour or colour_error(frames[0]) <= COLOUR_TOLERANCE
    for unit, kind in (("pts", int), ("sec", float)):
        times, fps = ff.read_video_timestamps(record.path, unit)
        assert (len(times), fps) == (record.frame_count, info["video_fps"])
        assert times == sorted(times) and {type(time) for time in times} == {kind}
        for time in times[1::23]:
            expected = [code for code, at in zip(record.barcodes, times, strict=True) if at == time]
            assert shown(record.path, time, time, unit, audio=False) == expected
    if record.clicks:
        first = (np.abs(sound[0].astype(float)) > 0.3 * sound.max()).argmax() / info["audio_fps"]
        assert first == pytest.approx(record.clicks[0], abs=CLICK_TOLERANCE)


def test_times_are_the_containers_own(tmp_path):
    path = saved(tmp_path, film("mpegts", "mp2", sweep(2), start=30_000))
    with av.open(path) as container:
        ticks = [frame.pts for frame in container.decode(video=0)]
    assert ff.read_video_timestamps(path) == (ticks, 5) and ticks[0] > 2**31
    assert len(ff.read_video(path)[0]) == 10
    assert len(ff.read_video(path, 0.5, 0.9, "sec")[0]) == 0
    assert [len(ff.read_video(path, tick, tick)[0]) for tick in ticks] == [1] * 10


def test_a_clock_that_begins_below_zero_loses_no_frames(tmp_path):
    path = saved(tmp_path, film("mpegts", "mp2", sweep(2), start=95_440))
    assert ff.read_video_timestamps(path)[0][0] < 0
    assert len(ff.read_video(path)[0]) == 10


@pytest.mark.parametrize("bounds", [(0.39, 0.81, "sec"), (5120, 10_240)])
def test_the_sound_is_that_of_the_frames(clip, bounds):
    _, sound, _ = ff.read_video(clip, *bounds)
    assert sound.shape == (1, 11 * 1920)
    assert (np.abs(sound) > 0.3).argmax() == pytest.approx(4800, abs=4)


@pytest.mark.parametrize("codec", ["pcm_s16le", "pcm_s32le", "pcm_u8"])
def test_pcm_keeps_its_type_and_its_channels_apart(tmp_path, codec):
    source = as_int16(sweep(1))
    _, sound, _ = ff.read_video(
        saved(tmp_path, film("mov", codec, sweep(1), seconds=2)), 0.4, None, "sec"
    )
    expected = np.pad(source, ((0, 0), (0, 44_100)))[:, 17_640:]
    if codec == "pcm_s32le":
        expected = expected.astype(np.int32) << 16
    elif codec == "pcm_u8":
        expected = ((expected >> 8) + 128).astype(np.uint8)
    assert_array_equal(sound, expected, strict=True)


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
def test_a_file_of_sound_alone_keeps_to_the_range(tmp_path, container, codec):
    path = saved(tmp_path, film(container, codec, sweep(12), video=False))
    source = as_int16(sweep(12))
    frames, sound, info = ff.read_video(path)
    assert (frames.shape, info) == ((0, 1, 1, 3), {"audio_fps": 44_100})
    assert_array_equal(sound, source, strict=True)
    assert_array_equal(ff.read_video(path, 9.4, 9.8, "sec")[1], source[:, 414_540:432_181])
    assert_array_equal(ff.read_video(path, 500_000, 900_000)[1], source[:, 500_000:])
    assert ff.read_video(path, 20, 21, "sec")[1].shape == (2, 0)
    assert ff.read_video(path, float("inf"))[1].shape == (2, 0)
    assert ff.read_video_timestamps(path) == ([], None)


def test_empty_results(tmp_path, video_path, clip):
    frames, sound, _ = ff.read_video(saved(tmp_path, film("mov", "pcm_s16le", sweep(1))), 1, 2)
    assert (frames.shape, sound.shape, sound.dtype) == ((0, 32, 32, 3), (2, 0), np.int16)
    for _, sound, info in (ff.read_video(video_path), ff.read_video(clip, audio=False)):
        assert (sound.shape, sound.dtype, list(info)) == ((1, 0), np.float32, ["video_fps"])


def test_a_short_range_decodes_little(clip, sent_packets):
    assert shown(clip, 20 * 512, 20 * 512) == [20]
    assert sent_packets == [20]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("share", [0.6, 0.7, 0.8])
@pytest.mark.slow
def test_a_file_cut_short_gives_the_frames_that_remain(tmp_path, suffix, share):
    options = {"movflags": "faststart"} if suffix == ".mp4" else None
    path = write_video(tmp_path / f"a{suffix}", 100, clicks=[0.5], container_options=options)
    path.write_bytes(path.read_bytes()[: round(path.stat().st_size * share)])
    with pytest.warns(UserWarning, match="cut short"):
        frames, sound, _ = ff.read_video(path)
    assert list(read_barcodes(frames)) == list(range(len(frames))) and len(frames) > 35
    assert 48_000 < sound.shape[1] <= 1920 * len(frames) + 48


def test_damage_inside_the_range_raises():
    path = CORPUS["corrupt_middle.mp4"].path
    with pytest.raises(ff.DamagedFrameError):
        ff.read_video(path)
    assert shown(path, 1.2, None, "sec") == list(range(30, 60))


def test_sound_that_cannot_be_read_can_be_left_out(tmp_path):
    path = saved(tmp_path, film("matroska", "flac", sweep(1)).replace(b"A_FLAC", b"A_WHAT"))
    with pytest.raises(RuntimeError, match="audio=False"):
        ff.read_video(path)
    assert len(ff.read_video(path, audio=False)[0]) == 5


@pytest.mark.parametrize("read", [ff.read_video, ff.read_video_timestamps])
def test_both_calls_refuse_the_same_input_alike(read, tmp_path, clip):
    cases = [
        (TypeError, 3, "pts"),
        (TypeError, b"bytes", "pts"),
        (ValueError, tmp_path / "missing.mp4", "pts"),
        (ValueError, tmp_path, "pts"),
        (RuntimeError, CORPUS["web_page.mp4"].path, "pts"),
        (RuntimeError, CORPUS["zero_bytes.mp4"].path, "pts"),
        (ValueError, clip, "ms"),
        (TypeError, clip, None),
    ]
    for error, filename, unit in cases:
        with pytest.raises(error) as raised:
            read(filename, pts_unit=unit)
        assert isinstance(raised.value, ff.FramefeedError)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"start_pts": -1}, ValueError),
        ({"start_pts": float("nan")}, ValueError),
        ({"end_pts": float("nan")}, ValueError),
        ({"end_pts": 1, "start_pts": 2}, ValueError),
        ({"start_pts": "0"}, TypeError),
        ({"start_pts": None}, TypeError),
        ({"output_format": "CTHW"}, ValueError),
        ({"backend": "abacus"}, ValueError),
    ],
    ids=str,
)
def test_bad_arguments_are_named(clip, options, error):
    with pytest.raises(error, match=next(iter(options))):
        ff.read_video(clip, **options)


def test_the_chosen_back_end_is_used_unless_the_call_names_another(clip, monkeypatch):
    monkeypatch.setattr("framefeed.backends.choice._default", "CUDA:99")  # which no machine has
    with pytest.raises(ff.BackendError):
        ff.read_video(clip)
    assert shown(clip, 0, 0, backend="cpu") == [0]
    assert len(ff.read_video_timestamps(clip)[0]) == 50
