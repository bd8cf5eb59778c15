"""Each script in examples/ runs as a user would run it, and does what it says."""

import os
import re
import subprocess
import sys
import tarfile

import pytest
from PIL import Image

import framefeed as ff
from tests.robots.recorded import unpack_recorded
from tests.support import ROOT, write_video

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run(tmp_path):
    def run_example(name, *arguments):
        command = [sys.executable, EXAMPLES / f"{name}.py", *map(str, arguments)]
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().splitlines()

    return run_example


def test_every_example_has_a_test_and_is_in_the_reference():
    names = {path.stem for path in EXAMPLES.glob("*.py")}

    assert {name for name in names if f"test_{name}" not in globals()} == set()
    reference = (ROOT / "docs" / "reference.md").read_text()
    assert set(re.findall(r"\(\.\./examples/(\w+)\.py\)", reference)) == names


@pytest.mark.parametrize("script", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
@pytest.mark.slow
def test_an_example_says_what_it_lacks(script, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError")
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}

    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    needs_torch = script.stem == "train_classifier"
    assert ("framefeed[torch]" if needs_torch else f"python examples/{script.name}") in done.stderr
    assert done.returncode == 1 and "Traceback" not in done.stderr


@pytest.mark.slow
def test_train_classifier(run, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    checkpoint = tmp_path / "framefeed-demo" / "classifier.pt"

    (verdict,) = run("train_classifier")
    unbroken = torch.load(checkpoint)["model"]
    checkpoint.unlink()
    monkeypatch.setenv("MALLOC_PERTURB_", "130")  # x264 can be swayed by what fresh memory holds
    run("train_classifier", "--stop-after", 6)
    early = torch.load(checkpoint)["model"]

    assert run("train_classifier") == ["resuming in epoch 1", verdict]
    assert int(re.search(r"(\d+)%", verdict)[1]) >= 90  # chance is 25
    for name, weights in torch.load(checkpoint)["model"].items():
        assert torch.equal(weights, unbroken[name])
        assert not torch.equal(weights, early[name])


@pytest.mark.slow
def test_vision_language(run, tmp_path):
    write_video(tmp_path / "videos" / "tall.mp4", 25, size=(480, 270))
    write_video(tmp_path / "videos" / "small.mp4", 200, size=(60, 90), rate=5)

    small, tall = run("vision_language", "videos")

    assert small.startswith("small (32, 3, 56, 84) <0.00 s><image>")
    assert tall == "tall (2, 3, 280, 168) <0.00 s><image><0.96 s><image>"


@pytest.mark.slow
def test_cameras(run, video_path, tmp_path):
    faster = write_video(tmp_path / "faster.mp4", 120, rate=60)

    lines = run("cameras", video_path, faster)

    assert len(lines) == 20
    assert {"1.0 s, front: [15, 20, 25], 0 padded", "1.0 s, wrist: [36, 48, 60], 0 padded"} < {
        *lines
    }
    assert "0.2 s, wrist: [0, 0, 12], 1 padded" in lines


@pytest.mark.slow
def test_datumaro_boxes(run, video_path, tmp_path):
    # A box over the whole picture fills whatever crop is drawn.
    whole = [ff.Bbox(0, 0, 256, 144, label=1, object_id=7)]
    samples = [ff.Sample(video_path, key=f"f{i}", anchor=i, annotations=whole) for i in (20, 21)]
    ff.write_datumaro(samples, tmp_path / "boxes", categories=["car", "bus"])

    lines = run("datumaro_boxes", "boxes")

    assert sorted(lines) == [f"f{i}, frame {i}: bus, track 7, [0, 0, 224, 224]" for i in (20, 21)]
    assert Image.open(tmp_path / "boxes.png").width > 4 * 224


@pytest.mark.slow
def test_video_generation(run, tmp_path):
    write_video(tmp_path / "clips" / "wide.mp4", 60, size=(36, 64))
    write_video(tmp_path / "clips" / "tall.mp4", 30, size=(64, 36))
    (tmp_path / "stills").mkdir()
    Image.new("RGB", (50, 50), (255, 0, 0)).save(tmp_path / "stills" / "red.png")
    for stem in ("clips/wide", "clips/tall", "stills/red"):
        (tmp_path / f"{stem}.txt").write_text(f"about {stem}")

    lines = run("video_generation", "clips", "stills")

    assert sorted(line.partition(" from ")[0] for line in lines) == [
        "(1, 3, 1, 320, 320) float16 ['about stills/red']",
        "(1, 3, 17, 416, 240) float16 ['about clips/tall']",
        "(1, 3, 33, 240, 416) float16 ['about clips/wide']",
    ]
    assert min(lines).endswith(" from -1.0 to 1.0")


@pytest.mark.slow
def test_webm_shards(run, tmp_path):
    for number, frames in enumerate((11, 20)):
        (tmp_path / "caption").write_text(f"caption {number}")
        with tarfile.open(tmp_path / f"{number:03}.tar", "w") as shard:
            shard.add(write_video(tmp_path / "v.webm", frames, codec="vp9"), f"k{number}.webm")
            shard.add(tmp_path / "caption", f"k{number}.txt")

    lines = run("webm_shards", "{000..001}.tar")

    assert sorted(lines) == ["k0 (3, 224, 224, 3) caption 0", "k1 (4, 224, 224, 3) caption 1"]


@pytest.mark.slow
def test_robot_policy(run, tmp_path):
    pytest.importorskip("pyarrow")

    lines = run("robot_policy", unpack_recorded(tmp_path) / "v21_video")

    assert len(lines) == 4  # of 97 rows
    assert "'observation.images.front': (32, 2, 3, 224, 224)" in lines[0]
    assert "'action': (32, 16, 4)" in lines[0] and "'action_is_pad': (32, 16)" in lines[0]
