"""`probe`, as a function and as a command."""

import json
import os
import tarfile

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.tools import probe
from tests.support import CORPUS, CORPUS_DIR, ROOT, barcode_video, corpus_files
from tests.support.commands import error_message, run_command

NO_B_FRAMES = {"x264-params": "keyint=10:bframes=0:scenecut=0"}


def test_the_costs_of_a_known_pattern():
    report = probe(barcode_video(25, options=NO_B_FRAMES))  # groups of 10, 10 and 5

    assert (report.num_keyframes, report.max_keyframe_spacing) == (3, 10)
    assert report.mean_keyframe_spacing == pytest.approx(25 / 3)
    assert (report.skippable_share, report.max_packets_per_frame) == (0, 10)
    assert report.packets_per_random_frame == pytest.approx((55 + 55 + 15) / 25)
    assert (report.indexed_from, report.variable_rate, report.notes) == ("header", False, ())


@pytest.mark.parametrize("file", ["h264_single_keyframe.mp4", "hevc_cra_rasl.mp4", "av1.mp4"])
def test_the_estimate_is_near_what_reading_really_decodes(file, sent_packets):
    path, counts = CORPUS[file].path, []
    for index in range(1, 60):  # a read of frame 0 looks ahead, expecting a loop
        with ff.VideoDecoder(path, threads=1) as video:
            sent_packets.clear()
            video[index]
            counts.append(len(sent_packets))

    report = probe(path)

    assert report.packets_per_random_frame == pytest.approx(np.mean(counts), rel=0.2)
    assert max(counts) <= report.max_packets_per_frame


@pytest.mark.parametrize("record", corpus_files("frames", "damaged"), ids=str)
def test_every_readable_file_is_described(record):
    report = probe(record.path)

    assert report.size_bytes == record.path.stat().st_size
    assert 1 <= report.packets_per_random_frame <= report.max_packets_per_frame
    assert report.variable_rate == (
        record.file in ("variable_rate.mp4", "duplicate_timestamps.mkv")
    )
    assert any("ends early" in note for note in report.notes) == (record.file == "truncated.mp4")


def test_the_bit_rate_counts_only_the_video():
    path = CORPUS["h264_all_intra.mov"].path
    with av.open(str(path)) as container:
        size = sum(packet.size for packet in container.demux(video=0))

    assert probe(path).bit_rate == pytest.approx(8 * size / 2.4)


def test_rare_keyframes_are_pointed_out():
    (note,) = probe(barcode_video(150, gop=150, size=(48, 64))).notes

    assert "Keyframes are far apart" in note


@pytest.mark.slow
def test_the_command_prints_a_table(video_path):
    done = run_command("probe", video_path)

    assert (done.returncode, done.stderr) == (0, "")
    for fact in ["barcodes.mp4", "h264", "256x144", "60 in 2.40 s", "25 fps", "every 12.0 frames"]:
        assert fact in done.stdout


@pytest.mark.slow
def test_the_command_prints_json():
    done = run_command("probe", CORPUS["two_video_streams.mkv"].path, "--stream-index", 1, "--json")

    report = json.loads(done.stdout)
    assert (report["metadata"]["num_frames"], report["metadata"]["width"]) == (30, 128)
    assert report["max_keyframe_spacing"] == 15


@pytest.mark.slow
def test_a_name_that_the_terminal_cannot_show_is_escaped(video_path, tmp_path):
    (tmp_path / "é.mp4").symlink_to(video_path)

    done = run_command("probe", tmp_path / "é.mp4", env={**os.environ, "PYTHONIOENCODING": "ascii"})

    assert r"\xe9.mp4" in done.stdout


@pytest.mark.parametrize("file", ["missing.mp4", "web_page.mp4", "audio_only.mp4"])
@pytest.mark.slow
def test_failure_is_one_line_that_names_the_file(file):
    message = error_message(run_command("probe", CORPUS_DIR / file, "--json"))

    assert file in message and "dataset" not in message


@pytest.mark.parametrize("name", ["", "0.tar", "0.tgz", "unnamed", "*.tar", "list.csv"])
def test_a_dataset_is_sent_to_the_commands_that_take_one(name, tmp_path):
    for shard, mode in [("0.tar", "w"), ("0.tgz", "w:gz"), ("unnamed", "w")]:
        with tarfile.open(tmp_path / shard, mode) as tar:  # FFmpeg can play these plain ones
            tar.add(CORPUS["mpeg2_late_start.ts"].path, "a.ts")
    (tmp_path / "list.csv").write_text("a.mp4,0\n")

    with pytest.raises(ff.FramefeedError, match="For a dataset, use `framefeed check`"):
        probe(tmp_path / name)


@pytest.mark.slow
def test_back_ends_are_listed_with_what_each_lacks(tmp_path):
    (tmp_path / "acl.py").write_text(
        "from tests.backends.fake_acl import FakeAcl\nimport sys\nsys.modules['acl'] = FakeAcl()"
    )
    env = {**os.environ, "PYTHONPATH": f"{tmp_path}:{ROOT}", "CUDA_VISIBLE_DEVICES": ""}

    table = run_command("probe", "--backends", env=env)
    reports = json.loads(run_command("probe", "--backends", "--json", env=env).stdout)

    cpu, cuda, ascend = table.stdout.splitlines()
    assert (table.returncode, table.stderr, cpu.split()) == (0, "", ["CPU", "usable"])
    assert "not usable" in cuda and "install the NVIDIA driver" in cuda
    assert ascend == "Ascend  usable, but never tested on real hardware"
    assert [(each["name"], each["usable"], each["tested_on_hardware"]) for each in reports] == [
        ("CPU", True, True),
        ("CUDA", False, False),
        ("Ascend", True, False),
    ]


@pytest.mark.parametrize("arguments", [[], ["clip.mp4", "--backends"]])
@pytest.mark.slow
def test_it_takes_a_file_or_backends(arguments):
    done = run_command("probe", *arguments)

    assert (done.returncode, done.stdout) == (2, "")
    assert "either a video or --backends" in done.stderr
