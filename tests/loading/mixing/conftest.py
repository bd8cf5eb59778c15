import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.support import render, write_video

# By name: the frames, their height and width, and their rate. Video n starts at barcode 100 n.
CLIPS = {
    "cat/wide": (40, (72, 128), 25),
    "cat/wide_short": (10, (72, 128), 25),
    "cat/wide_fast": (60, (54, 96), 60),
    "dog/tall": (30, (128, 72), 30),
    "dog/wide_slow": (8, (72, 128), 8),
    "dog/square": (20, (64, 64), 25),
}


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    for number, (name, (frames, size, rate)) in enumerate(sorted(CLIPS.items())):
        write_video(folder / f"{name}.mp4", frames, size=size, rate=rate, first=100 * number)
    return ff.open_dataset(folder)


@pytest.fixture(scope="session")
def stills(tmp_path_factory):
    """Still n shows the barcode 1000 + n."""
    folder = tmp_path_factory.mktemp("stills")
    sizes = {"bird/0": (72, 128), "bird/1": (128, 72), "cat/2": (90, 160), "cat/3": (80, 80)}
    for number, (name, size) in enumerate(sizes.items()):
        (folder / name).parent.mkdir(exist_ok=True)
        Image.fromarray(np.asarray(render(1000 + number, size))).save(folder / f"{name}.png")
    return ff.open_dataset(folder, images=True)


@pytest.fixture
def buckets():
    return ff.Buckets([(36, 64), (48, 48), (64, 36)], frames=[1, 5, 13], fps=16)
