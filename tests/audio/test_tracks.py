"""The choice among several sound tracks, and what `check` says of them."""

import json

import numpy as np
import pytest

import framefeed as ff
from framefeed.cli.app import main
from tests.audio.helpers import audio_packets, film, sweep
from tests.pictures.making import ffmpeg


def two_tracks(path, options=""):
    """Silence in mono, and then a tone in stereo."""
    inputs = (
        "-f lavfi -i testsrc2=s=32x32:d=1 -f lavfi -i anullsrc=cl=mono:d=1 -f lavfi -i sine=d=1"
    )
    coding = "-c:a aac -ac:a:1 2 -metadata:s:a:1 language=fra"
    return ffmpeg(f"{inputs} -map 1 -map 0 -map 2 {coding} {options}", path)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return two_tracks(tmp_path_factory.mktemp("tracks") / "two.mp4")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "ts"])
def test_each_track_can_be_read_with_or_without_a_saved_index(suffix, tmp_path):
    path = two_tracks(tmp_path / f"two.{suffix}")
    ff.index(tmp_path, workers=0)

    for video in ff.VideoDecoder(path), ff.open_dataset(tmp_path)[0].open():
        assert video.metadata.audio_tracks == 2
        for track, channels in [(1, 2), (0, 1), (None, 1), (1, 2)]:
            sound = video.get_audio(track=track)
            assert len(sound) == channels and (np.abs(sound).max() > 0.01) == (track == 1)


def test_the_default_is_the_one_that_is_marked(tmp_path):
    path = two_tracks(tmp_path / "two.mkv", "-disposition:a:0 0 -disposition:a:1 default")

    assert len(ff.VideoDecoder(path).get_audio()) == 2
    assert [track.is_default for track in ff.probe(path).audio] == [False, True]


@pytest.mark.parametrize("track", [2, -1, "fra", 1.0])
def test_a_track_that_is_not_there(path, track):
    with pytest.raises(
        ff.NoAudioStreamError if track == 2 else ff.OptionError, match=r"two\.mp4.*track"
    ):
        ff.VideoDecoder(path).get_audio(track=track)


@pytest.mark.parametrize(("track", "channels"), [(0, 1), (1, 2)])
def test_a_loader_takes_a_track(path, track, channels):
    with ff.Loader(
        [ff.Sample(path)], ff.RandomClip(5), audio={"track": track}, workers=0
    ) as loader:
        assert next(iter(loader)).audio.shape[1] == channels


def test_probe_lists_the_tracks(path, capsys):
    for options in [], ["--json"]:
        with pytest.raises(SystemExit):
            main(["probe", str(path), *options])
    table, brace, rest = capsys.readouterr().out.partition("{")

    assert "audio track 0  aac, 44,100 Hz, 1 channel, the default\n" in table
    assert "audio track 1  aac, 44,100 Hz, 2 channels, fra\n" in table
    assert json.loads(brace + rest)["metadata"]["audio_tracks"] == 2


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    """Sound that is damaged at 2 s and at 6 s, beside whole pictures."""
    data = bytearray(film("mp4", "aac", sweep(8)))
    for time, offset, size in audio_packets(bytes(data)):
        if 2 < time < 2.1 or 6 < time < 6.1:
            data[offset : offset + size] = b"\xff" * size
    path = tmp_path_factory.mktemp("damaged") / "damaged.mp4"
    path.write_bytes(data)
    return path


def test_check_counts_damaged_sound_against_the_samples_that_reach_it(damaged, path, tmp_path):
    spans = [None, (3, 5.5), (5, 7)]
    samples = [*(ff.Sample(damaged, time_range=span) for span in spans), ff.Sample(path)]

    report = ff.check(samples, workers=0)
    report.save(tmp_path / "report.json")

    assert [(each.sample_index, each.kind) for each in report.problems] == [
        (0, "damaged"),
        (2, "damaged"),
    ]
    assert "the sound from 2.0" in report.problems[0].message
    assert "the sound from 6.0" in report.problems[1].message
    assert ff.CheckReport.load(tmp_path / "report.json") == report and report.format_version == 1
    assert ff.check(samples, workers=0, audio=False).ok
    assert ff.check(samples, workers=0, quick=True).ok


def test_the_command_can_leave_the_sound_out(damaged, capsys):
    for options, status in ([], 1), (["--no-audio"], 0):
        with pytest.raises(SystemExit) as stopped:
            main(["check", str(damaged.parent), "--workers", "0", *options])
        assert stopped.value.code == status


def test_sound_in_an_unknown_codec_is_not_called_damaged(tmp_path):
    data = two_tracks(tmp_path / "two.mkv").read_bytes()
    before, _, after = data.rpartition(b"A_AAC")
    samples = [ff.Sample(before + b"A_XYZ" + after), ff.Sample(data.replace(b"A_AAC", b"A_XYZ"))]

    report = ff.check(samples, workers=0)

    assert [(each.sample_index, each.kind) for each in report.notes] == [(0, "sound")]
    assert [(each.sample_index, each.kind) for each in report.problems] == [(1, "unreadable")]
    assert [track.codec for track in ff.probe(samples[0].video).audio] == ["aac", None]
