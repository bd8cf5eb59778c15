"""Still images as one video."""

import io
import os
import pickle
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

import framefeed as ff
from framefeed import ImageSequence
from framefeed.sources import FileSource
from framefeed.video.indexed_video import IndexedVideo

HEIGHT, WIDTH = 32, 48


def picture(level, size=(HEIGHT, WIDTH)):
    """Its blue is `level`, and its red and green show which way up it is."""
    rows, columns = np.indices(size)
    return Image.fromarray(np.dstack([rows * 5, columns * 5, rows * 0 + level]).astype(np.uint8))


def levels(frames):
    return np.asarray(frames)[..., 0, 0, 2].tolist()


@pytest.fixture
def frames(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number in range(12):
        picture(number).save(folder / f"{number}.png")
    return folder


@pytest.fixture
def mixed(tmp_path):
    """Every EXIF orientation, and then other formats."""
    (folder := tmp_path / "mixed").mkdir()
    for orientation in (6, 1, 2, 3, 4, 5, 7, 8):
        exif = Image.Exif()
        exif[274] = orientation
        stored = picture(100, (WIDTH, HEIGHT) if orientation > 4 else (HEIGHT, WIDTH))
        ending = "png" if orientation in (3, 8) else "jpg"
        stored.save(folder / f"{orientation % 6}{orientation}.{ending}", exif=exif, quality=95)
    kinds = ["L.jpg", "L.png", "RGBA.png", "LA.png", "P.png", "RGB.bmp", "RGB.tiff", "RGB.webp"]
    for number, kind in enumerate([*kinds, "RGB.ppm", "RGB.jp2", "CMYK.jpg"], 100):
        picture(number).convert(kind.split(".")[0]).save(folder / f"{number}{kind}")
    picture(104).quantize(dither=Image.Dither.NONE).save(folder / "104P.png")
    return folder


def in_order(folder):
    return sorted(folder.iterdir(), key=lambda path: int(path.name[:3].rstrip(".")))


def test_a_folder_sorts_by_number_and_a_list_keeps_its_order(frames):
    (frames / "notes.txt").touch()
    (frames / "._3.png").touch()
    listed = [frames / "7.png", (frames / "2.png").read_bytes(), (frames / "7.png").as_uri()]

    with ff.VideoDecoder(ImageSequence(frames, fps=30000 / 1001)) as video:
        assert levels(video[:]) == list(range(12))
        assert video.timestamps[3] == pytest.approx(0.1001)
        assert video.metadata.duration_seconds == pytest.approx(0.4004)
        with pytest.raises(ff.NoAudioStreamError):
            video.get_audio()
    assert levels(ff.VideoDecoder(ImageSequence(listed))[:]) == [7, 2, 7]
    assert levels(ff.VideoDecoder(ImageSequence(frames / "1*.png"))[:]) == [1, 10, 11]


@pytest.mark.parametrize("options", [{}, {"size": (9, 14), "crop": (2, 3, 20, 30), "flip": True}])
def test_each_frame_is_what_its_image_gives_alone(mixed, options):
    alone = [ff.VideoDecoder(path).get_frames_at([0], **options)[0] for path in in_order(mixed)]

    with ff.VideoDecoder(ImageSequence(mixed)) as video:
        assert np.array_equal(video.get_frames_at(range(len(video)), **options), alone)


def test_images_stand_as_pillow_turns_them(mixed):
    video = ff.VideoDecoder(ImageSequence(mixed))
    for frame, path in enumerate(in_order(mixed)[:8]):
        with Image.open(path) as image:
            assert np.abs(video[frame] - np.array(ImageOps.exif_transpose(image), int)).max() < 12


def test_another_size_is_stretched(frames):
    picture(99, (16, 16)).save(frames / "5.png")
    stretched = ff.VideoDecoder(frames / "5.png").get_frames_at([0], size=(HEIGHT, WIDTH))

    assert np.array_equal(ff.VideoDecoder(ImageSequence(frames))[5], stretched[0])


@pytest.mark.parametrize("bad", [0, 4])
@pytest.mark.parametrize("damage", ["missing", "empty", "text", "cut png", "cut jpeg", "bare jpeg"])
def test_a_bad_image_spoils_only_its_frame(frames, bad, damage):
    sequence, path = ImageSequence(frames), frames / f"{bad}.png"
    file = io.BytesIO()
    noise = np.random.default_rng(0).integers(0, 255, (HEIGHT, WIDTH, 3), np.uint8)
    Image.fromarray(noise).save(file, "jpeg" if "jpeg" in damage else "png")
    data = file.getvalue()
    others = {"empty": b"", "text": b"<html>", "bare jpeg": data.replace(b"\xff\xda", bytes(2))}
    path.write_bytes(others.get(damage, data[:-500]))
    if damage == "missing":
        path.unlink()

    with ff.VideoDecoder(sequence) as video:
        with pytest.raises(ff.DamagedFrameError, match=rf"frame {bad} .*{bad}\.png"):
            video[bad]
        assert levels(video[[1, 5]]) == [1, 5]
    assert not ff.check([ff.Sample(sequence)], workers=0).ok


def test_only_the_first_image_and_the_wanted_ones_are_opened(frames, monkeypatch):
    opened, real = set(), FileSource._open
    monkeypatch.setattr(FileSource, "_open", lambda it: opened.add(Path(it.path).stem) or real(it))
    sample = ff.Sample(ImageSequence(frames), frame_range=(6, 8))

    with sample.open() as video:
        assert dict(video.metadata)["num_frames"] == 12
    assert opened == {"0"}
    assert levels(next(iter(ff.Loader([sample], workers=0))).frames) == [[6, 7]]
    assert opened == {"0", "6", "7"}


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_a_changed_image_is_never_served_stale(frames, workers):
    samples = [ff.Sample(pickle.loads(pickle.dumps(ImageSequence(frames))), frame_range=(0, 2))]
    with ff.Loader(samples, workers=workers) as loader:
        assert levels(next(iter(loader)).frames) == [[0, 1]]
    with ff.Loader(samples, workers=0) as loader:
        list(loader)
        picture(77, (16, 16)).save(frames / "0.png")
        (batch,) = loader
        assert (levels(batch.frames), batch.frames.shape[2]) == ([[77, 1]], 16)


def test_a_pack_holds_the_very_images(mixed, tmp_path):
    sequence = ImageSequence(mixed, fps=12.5)
    ff.pack([ff.Sample(sequence, key="a")], tmp_path / "pack", workers=0)
    expected = ff.VideoDecoder(sequence)[:]

    (sample,) = ff.open_dataset(tmp_path / "pack")
    for video in (sample.open(), ff.VideoDecoder(sample.video)):  # with and without the index
        assert np.array_equal(video[:], expected)
        assert video.metadata.average_fps == 12.5
    files = [path.read_bytes() for path in in_order(mixed)]
    assert list(sample.open_indexed().packets()) == list(IndexedVideo(sequence).packets()) == files


def test_a_transcoded_pack_shows_every_frame_upright(mixed, tmp_path):
    ff.pack([ff.Sample(ImageSequence(mixed))], tmp_path / "pack", transcode=True, crf=5, workers=0)

    packed = ff.open_dataset(tmp_path / "pack")[0].open()[:].astype(int)
    assert np.abs(packed - ff.VideoDecoder(ImageSequence(mixed))[:]).mean((1, 2, 3)).max() < 4


def test_other_programs_play_the_stored_form(frames):
    sequence = ImageSequence(frames, fps=25)
    with av.open(io.BytesIO(sequence.read(0, sequence.size))) as movie:
        decoded = list(movie.decode(video=0))

    assert levels([frame.to_ndarray(format="rgb24") for frame in decoded]) == list(range(12))
    assert [frame.time for frame in decoded] == pytest.approx(np.arange(12) / 25)


def test_a_stored_form_that_is_cut_keeps_its_whole_frames(frames):
    sequence = ImageSequence(frames)
    video = ff.VideoDecoder(sequence.read(0, sequence.size - 5))

    assert (video.metadata.truncated, levels(video[10])) == (True, 10)
    with pytest.raises(ff.DamagedFrameError, match="cut short"):
        video[11]


def test_the_tools_take_a_sequence(frames, tmp_path):
    sequence = ImageSequence(frames)

    assert ff.check([ff.Sample(sequence)], workers=0).ok
    assert ff.probe(sequence).metadata.num_frames == 12
    ff.sheet([ff.Sample(sequence)], tmp_path / "sheet.png")
    assert os.path.getsize(tmp_path / "sheet.png")


def test_images_may_lie_behind_urls(frames):
    memory = pytest.importorskip("fsspec").filesystem("memory")
    memory.put(str(frames), "/sequence-test/frames", recursive=True)
    try:
        video = ff.VideoDecoder(ImageSequence("memory://sequence-test/frames"))
        assert levels(video[:]) == list(range(12))
    finally:
        memory.rm("/sequence-test", recursive=True)


def test_bad_arguments_are_explained(frames, tmp_path):
    for given, message in [
        ([], "empty"),
        ([np.zeros((4, 4, 3), np.uint8)], "not ndarray"),
        (7, "not int"),
        (tmp_path / "nowhere", "nowhere: no such"),
        (tmp_path, "no image.*open_dataset"),
    ]:
        with pytest.raises(ff.FramefeedError, match=message):
            ImageSequence(given)
    with pytest.raises(ff.OptionError, match="fps=0"):
        ImageSequence(frames, fps=0)
