"""`color="rgba"`."""

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.pictures.making import distance, ffmpeg, from_array
from tests.support import barcode_video, shared_path


def moving_window(count=12):
    """Grey frames with a ramp of alpha, and a clear window whose place tells the frame."""
    frames = np.full((count, 48, 64, 4), 120, np.uint8)
    frames[..., 3] = np.linspace(128, 255, 64)
    for number, frame in enumerate(frames):
        frame[8:32, 4 * number : 4 * number + 16, 3] = 0
    return frames


def alpha(source, indices, **options):
    return ff.VideoDecoder(source).get_frames_at(indices, color="rgba", **options)[..., 3]


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mov", "prores_ks -profile:v 4444 -pix_fmt yuva444p10le"),
        ("a.mov", "qtrle"),
        ("a.mov", "png"),
        ("a.mov", "png -pix_fmt ya8"),
        ("a.mov", "png -pix_fmt ya16be"),
        ("a.mkv", "ffv1 -pix_fmt yuva420p"),
        ("a.avi", "utvideo -pix_fmt gbrap"),
        ("a.avi", "rawvideo -pix_fmt bgra"),
        ("a.apng", "apng"),
    ],
)
def test_alpha_in_the_pictures(tmp_path, name, codec):
    frames = moving_window(3)
    video = ff.VideoDecoder(from_array(frames, "rgba", f"-c:v {codec}", tmp_path / name))

    rgba = video.get_frames_at([2, 0], color="rgba")

    assert distance(rgba[..., 3], frames[[2, 0], ..., 3]).max() <= 1
    assert np.array_equal(rgba[..., :3], video[[2, 0]])


@pytest.mark.parametrize("codec", ["libvpx", "libvpx-vp9"])
def test_alpha_beside_the_packets_of_a_webm(tmp_path, codec):
    arguments = f"-c:v {codec} -pix_fmt yuva420p -auto-alt-ref 0 -g 5"
    path = from_array(moving_window(), "rgba", arguments, tmp_path / "a.webm")
    raw = ffmpeg(f"-c:v {codec} -i {path} -f rawvideo -pix_fmt yuva420p", tmp_path / "raw")
    expected = np.fromfile(raw, np.uint8).reshape(12, -1)[:, -48 * 64 :].reshape(12, 48, 64)
    video = ff.VideoDecoder(path)

    for indices in ([11, 0, 7, 7], [3], [4], range(12)):
        rgba = video.get_frames_at(indices, color="rgba")
        assert np.array_equal(rgba[..., 3], expected[indices])
        assert np.array_equal(rgba[..., :3], video[indices])
    planes = video.get_frames_at([6], color="rgba", layout="CTHW", flip=True, dtype="float32")
    assert distance(planes[3, 0] * 255, expected[6, :, ::-1]).max() < 0.01
    (batch,) = ff.Loader([ff.Sample(path)], color="rgba", workers=0)
    assert np.array_equal(batch.frames[0, ..., 3], expected)


def test_the_reported_webm_is_half_clear():
    found = alpha(shared_path("faults", "videos", "alpha.webm"), [0, 9])

    assert (found < 8).mean() == pytest.approx(0.5, abs=0.01) == (found > 247).mean()


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp"])
def test_transparency_of_palettes_and_stills(tmp_path, name):
    image = Image.fromarray(np.arange(48 * 64, dtype=np.uint8).reshape(48, 64) // 64).convert("P")
    image.info["transparency"] = 1
    (image.convert("RGBA") if name == "a.webp" else image).save(tmp_path / name)
    expected = np.asarray(Image.open(tmp_path / name).convert("RGBA"))[..., 3]

    assert set(expected.ravel()) == {0, 255}
    assert np.array_equal(alpha(tmp_path / name, [0])[0], expected)
    assert np.array_equal(alpha(ff.ImageSequence([tmp_path / name] * 2), [1])[0], expected)


def test_alpha_is_cropped_and_resized_with_the_colours(tmp_path):
    frames = moving_window(1)
    frames[..., 0] = frames[..., 3]
    video = ff.VideoDecoder(from_array(frames, "rgba", "", tmp_path / "a.png"))

    rgba = video.get_frames_at([0], color="rgba", crop=(1.5, 2, 40, 50), size=(17, 23), flip=True)

    assert np.array_equal(rgba[..., 3], rgba[..., 0])


def test_a_video_without_alpha_is_opaque():
    source = barcode_video(2)

    assert (alpha(source, [1]) == 255).all() and (alpha(source, [1], dtype="uint16") == 65535).all()
    assert alpha(source, [1], mean=(0, 0, 0, 0.5), std=0.25) == pytest.approx(2)


@pytest.mark.slow
@pytest.mark.parametrize("after_torchvision", [False, True])
def test_a_loader_normalises_four_channels(after_torchvision):
    steps = [ff.Normalize((0, 0, 0, 0.5), 0.25)]
    if after_torchvision:
        steps.insert(0, pytest.importorskip("torchvision.transforms.v2").Identity())

    (batch,) = ff.Loader([ff.Sample(barcode_video(2))], color="rgba", transform=steps, workers=0)
    assert batch.frames[..., 3] == pytest.approx(2)
