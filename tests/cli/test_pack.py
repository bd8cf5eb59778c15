"""`framefeed pack`."""

import json
import shutil

import pytest

import framefeed as ff
from framefeed.cli.app import complete_ray_option
from tests.support import CORPUS, read_barcode
from tests.support.commands import error_message, run_command


@pytest.mark.slow
def test_the_summary_gives_size_quality_losses_and_what_was_left_out(tmp_path):
    (source := tmp_path / "videos").mkdir()
    for name in ("hevc_10bit.mp4", "rotate_90.mp4", "web_page.mp4"):
        shutil.copy(CORPUS[name].path, source)
    command = ["pack", source, tmp_path / "out", "--transcode", "--short-side", 72, "--workers", 1]

    done = run_command(*command)

    assert done.returncode == 0
    assert done.stderr.startswith("warning: ") and done.stderr.count("\n") == 1
    for part in [
        "2 in 2 videos; 1 left out",
        "times the source's",
        "dB PSNR",
        "10-bit",
        "web page",
    ]:
        assert part in done.stdout
    frame = ff.open_dataset(tmp_path / "out")[1].open()[17]
    assert (frame.shape, read_barcode(frame)) == ((72, 128, 3), 17)
    assert "1 from an earlier run" in run_command(*command).stdout


@pytest.mark.slow
def test_json(class_folder, tmp_path):
    done = run_command("pack", class_folder, tmp_path, "--shard-size", 0.001, "--json")

    report = json.loads(done.stdout)
    assert report["shards"] == sorted(path.name for path in tmp_path.glob("*.tar"))
    assert (len(report["shards"]), report["psnr_db"], report["left_out"]) == (6, None, [])
    assert report["source_bytes"] == sum(p.stat().st_size for p in class_folder.rglob("*.mp4"))
    assert report["packed_bytes"] == sum(p.stat().st_size for p in tmp_path.glob("*.tar"))


@pytest.mark.slow
def test_several_sources(class_folder, tmp_path):
    videos = sorted(class_folder.rglob("*.mp4"))[1:4]

    done = run_command("pack", *videos, tmp_path, "--workers", 0)

    assert done.returncode == 0
    assert [read_barcode(each.open()[0]) for each in ff.open_dataset(tmp_path)] == [100, 200, 300]


@pytest.mark.slow
def test_a_short_side_without_transcoding_is_one_clear_error(class_folder, tmp_path):
    done = run_command("pack", class_folder, tmp_path, "--short-side", 64)

    assert "--transcode" in error_message(done)


@pytest.mark.parametrize(
    ("given", "completed"),
    [
        ("a b --ray", ["a", "b", "--ray", ""]),
        ("--ray a b", ["--ray", "", "a", "b"]),
        ("--ray s3://bucket/a b", ["--ray", "", "s3://bucket/a", "b"]),
        ("a --ray --json", ["a", "--ray", "", "--json"]),
        *[(f"a --ray {at}", ["a", "--ray", at]) for at in ("auto", "head:6379", "ray://h:10001")],
        ("--ray=auto a", ["--ray=auto", "a"]),
        ("-- --ray", ["--", "--ray"]),
    ],
)
def test_the_address_of_ray_may_be_left_out(given, completed):
    assert complete_ray_option(given.split()) == completed
