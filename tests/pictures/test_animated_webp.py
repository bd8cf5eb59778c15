"""Animated WebP, against the pictures that were encoded."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.pictures.making import distance
from tests.support import shared_path

FRAMES = np.random.default_rng(0).integers(1, 256, (1, 33, 47, 4), np.uint8).repeat(6, axis=0)
for _number, _frame in enumerate(FRAMES):  # so that only a part of each later frame is stored
    _frame[4:20, 6 * _number : 6 * _number + 8] = 40 * _number + 20


def animation(frames=FRAMES):
    first, *others = map(Image.fromarray, frames)
    file, milliseconds = io.BytesIO(), [40, 40, 120, 40, 60, 200]
    first.save(
        file, "webp", save_all=True, append_images=others, duration=milliseconds, lossless=True
    )
    return file.getvalue()


def test_frames_and_times():
    video = pickle.loads(pickle.dumps(ff.VideoDecoder(animation())))

    assert video.timestamps == pytest.approx([0, 0.04, 0.08, 0.2, 0.24, 0.3])
    about = video.metadata
    assert (about.duration_seconds, about.width, about.height) == (0.5, 47, 33)
    for indices in ([5, 0, 3, 3], [4], [1], range(6)):
        assert np.array_equal(video.get_frames_at(indices, color="rgba"), FRAMES[indices])
    assert np.array_equal(list(video), FRAMES[..., :3])
    assert np.array_equal(ff.VideoDecoder(animation(FRAMES[..., :3]))[:], FRAMES[..., :3])
    with pytest.raises(ff.NoAudioStreamError):
        video.get_audio()


def test_the_reported_file():
    path = shared_path("faults", "videos", "anim.webp")
    image = Image.open(path)
    image.seek(9)

    assert len(video := ff.VideoDecoder(path)) == 10
    assert np.array_equal(video[9], image.convert("RGB"))


def test_a_cut_file_keeps_its_whole_frames():
    data = animation()
    video = ff.VideoDecoder(data[: data.rindex(b"ANMF") + 30])

    assert video.metadata.truncated
    assert np.array_equal(video[:], FRAMES[:5, ..., :3])
    with pytest.raises(ff.VideoError, match="no whole frame"):
        ff.VideoDecoder(data[:200])


def test_damage_is_an_error():
    data = animation()
    at = data.rindex(b"ANMF")

    with pytest.raises(ff.VideoError, match="damaged at byte"):
        ff.VideoDecoder(data[:at] + bytes(8) + data[at + 8 :])
    with pytest.raises(ff.DamagedFrameError, match="frame 5"):
        ff.VideoDecoder(data[: at + 37] + b"\xff" * (len(data) - at - 37))[5]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::framefeed.PackWarning")
def test_it_is_a_video_to_the_tools(tmp_path):
    frames = (
        np.zeros((6, 32, 48, 3), np.uint8) + np.arange(6, dtype=np.uint8).reshape(6, 1, 1, 1) * 40
    )
    (folder := tmp_path / "source").mkdir()
    (folder / "a.webp").write_bytes(animation(frames))
    (listing := folder / "list.txt").write_text("a.webp 0\n")

    assert ff.probe(folder / "a.webp").metadata.num_frames == 6
    assert ff.check(listing, workers=0).ok
    ff.index(listing, workers=0)
    ff.pack(listing, tmp_path / "copied", workers=0)
    ff.pack(listing, tmp_path / "encoded", transcode=True, workers=0)

    for source in (listing, tmp_path / "copied", tmp_path / "encoded"):
        (batch,) = ff.Loader(ff.open_dataset(source), workers=0)
        assert distance(batch.frames[0], frames).max() <= 4
