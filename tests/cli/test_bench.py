"""`bench`. Its times are checked for adding up, never for their size."""

import json
import os
import shutil
import sys

import pytest

import framefeed as ff
from tests.support import CORPUS, write_video
from tests.support.commands import error_message, run_command

BRIEFLY = {"seconds": 0.05, "workers": 0, "batch_size": 2}

BENCH = sys.modules[ff.bench.__module__]  # in its package, the function hides it


def test_the_stages_account_for_the_time(class_folder):
    report = ff.bench(class_folder, pack_videos=0, **BRIEFLY)

    work = sum(report.stage_seconds.values()) * report.num_clips
    assert 0 < report.stage_seconds["decode"] * report.num_clips < work <= report.seconds
    assert report.clips_per_second == pytest.approx(report.num_clips / report.seconds)
    assert (report.num_samples, report.packing) == (6, None)


def test_the_count_is_of_the_clips_read_after_the_first_batch(class_folder):
    shapes = []

    def note(clip, rng):
        shapes.append(clip.shape)
        return clip

    report = ff.bench(class_folder, ff.UniformFrames(3), transform=[note], pack_videos=0, **BRIEFLY)

    assert shapes == [(3, 144, 256, 3)] * (2 + report.num_clips)


def test_clips_may_differ_in_shape(video_path):
    samples = [ff.Sample(video_path, frame_range=(0, length)) for length in (2, 3)]

    assert ff.bench(samples, None, pack_videos=0, **BRIEFLY).num_clips > 0


@pytest.mark.slow
def test_the_gain_is_measured_on_a_real_pack_that_is_then_removed(tmp_path):
    source, scratch = tmp_path / "videos", tmp_path / "scratch"
    video = write_video(source / "a.mp4", 40, gop=40)
    scratch.mkdir()
    options = "--seconds 0.05 --workers 1 --short-side 72 --size 32 --json"

    done = run_command("bench", source, *options.split(), env={**os.environ, "TMPDIR": scratch})

    gain = json.loads(done.stdout)["packing"]
    packed = ff.pack(
        source, tmp_path / "pack", transcode=True, short_side=72, workers=0
    ).packed_bytes
    assert gain["size_ratio"] == pytest.approx(packed / video.stat().st_size, rel=0.02)
    assert (gain["num_videos"], gain["short_side"]) == (1, 72)
    assert list(scratch.iterdir()) == []
    assert list(source.iterdir()) == [video]


@pytest.mark.slow
def test_unreadable_videos_are_noted_and_the_rest_measured(video_path, tmp_path):
    shutil.copy(video_path, tmp_path)
    shutil.copy(CORPUS["web_page.mp4"].path, tmp_path)

    done = run_command("bench", tmp_path, "--seconds", 0.05, "--workers", 0, "--size", 32)

    rows = [line.split("  ")[0] for line in done.stdout.splitlines()]
    assert {"speed", "open", "decode", "from a cache", "caching", "as a pack", "packing"} <= set(
        rows
    )
    assert "measured on 1 video\n" in done.stdout
    assert "web_page.mp4" in done.stdout


def test_the_size_of_a_cache_is_scaled_up_from_the_parts_that_were_read(tmp_path):
    video = write_video(tmp_path / "a.mp4", 132, size=(72, 128))
    list(ff.Loader([ff.Sample(video)], workers=0, cache=ff.Cache(tmp_path / "whole")))
    whole = sum(path.stat().st_size for path in tmp_path.rglob("*.ffc")) / video.stat().st_size

    gain = ff.bench(video, ff.EvenClips(8), transform=(), **BRIEFLY).caching

    assert (gain.num_videos, gain.short_side) == (1, 256)
    assert gain.size_ratio == pytest.approx(whole, rel=0.3)


def test_samples_of_one_video_count_once_in_the_trial(video_path):
    samples = [ff.Sample(video_path, frame_range=(i, i + 8)) for i in range(4)]

    assert ff.bench(samples, short_side=32, **BRIEFLY).packing.num_videos == 1


@pytest.mark.parametrize("reason", ["encrypted", "too long"])
def test_packing_is_left_out_with_its_reason(reason, video_path, monkeypatch):
    sample = ff.Sample(video_path)
    if reason == "encrypted":
        monkeypatch.setattr(ff.Sample, "encrypted", True)
    else:
        monkeypatch.setattr(BENCH, "_MAX_TRIAL_PIXELS", 59 * 144 * 256)

    report = ff.bench([sample], **BRIEFLY)

    assert report.packing is None
    assert reason in report.notes[-1]
    assert (report.caching is None) == (reason == "encrypted")


@pytest.mark.slow
def test_nothing_readable_is_one_message():
    done = run_command("bench", CORPUS["web_page.mp4"].path, "--workers", 0)

    assert "web_page.mp4" in error_message(done)


@pytest.mark.parametrize("options", [{"seconds": 0}, {"pack_videos": -1}, {"workers": -1}], ids=str)
def test_bad_options_are_refused(options, class_folder):
    with pytest.raises(ff.OptionError, match=next(iter(options))):
        ff.bench(class_folder, **options)


@pytest.mark.filterwarnings("error::framefeed.PackWarning")
def test_what_a_pack_would_lose_is_a_note_and_no_warning():
    report = ff.bench(CORPUS["hevc_10bit.mp4"].path, short_side=32, **BRIEFLY)

    assert report.notes[-1].startswith("In a pack of hevc_10bit: 10-bit video is reduced")


@pytest.mark.parametrize(("before", "saved"), [(0.9, None), (1.05, None), (3.0, 2.0)])
def test_only_a_clear_gain_pays_off(before, saved, video_path, monkeypatch):
    monkeypatch.setattr(BENCH, "_seconds_per_clip", lambda *_: [before, 1.0])

    gain = ff.bench(video_path, short_side=32, **BRIEFLY).packing

    assert gain.speed_up == before
    assert gain.epochs_to_pay_off == (saved and gain.seconds_per_video / saved)


@pytest.mark.slow
def test_a_bad_clip_is_refused_by_the_name_of_its_option(video_path):
    assert "frames=0" in error_message(run_command("bench", video_path, "--frames", 0))
