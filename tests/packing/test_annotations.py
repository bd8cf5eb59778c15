"""Annotations follow their pixels into a pack; encrypted datasets go in only on request."""

import io

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import Bbox, Caption, Mask, Points
from framefeed.datasets.formats.datumaro import generate_key, write_datumaro
from tests.datumaro.test_training import write_photo_set
from tests.packing.helpers import barcodes, members
from tests.support import CORPUS, read_barcodes, render, write_video
from tests.support.commands import run_command

HALF = {"transcode": True, "short_side": 24, "workers": 0}  # for videos of 48 by 64


def boxes(annotations):
    return [(each.x, each.y, each.w, each.h) for each in annotations]


@pytest.fixture(params=["", "*.tar"], ids=["folder", "tars"])
def reopen(request):
    return lambda report: ff.open_dataset(report.path / request.param)


@pytest.mark.parametrize("profile", ["compact", "fast"])
def test_a_painted_box_lies_under_its_annotations(tmp_path, reopen, profile):
    picture = np.zeros((200, 333, 3), np.uint8)
    picture[50:150, 222:300] = 255
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    annotations = [Bbox(222, 50, 78, 100, label=1), Mask(picture[..., 0] > 0), Caption("white")]
    source = [ff.Sample(file.getvalue(), annotations=annotations)]

    (sample,) = reopen(
        ff.pack(source, tmp_path, transcode=True, profile=profile, short_side=80, workers=0)
    )

    box, mask, caption = sample.annotations
    white = sample.open()[0][..., 0] > 127
    assert white.shape == (80, 134)
    assert boxes([box]) == [pytest.approx((222 * 134 / 333, 20, 78 * 134 / 333, 40))]
    rows, columns = np.nonzero(white)
    found = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    assert boxes([box]) == [pytest.approx(found, abs=0.7)]
    assert np.array_equal(mask.image, white)
    assert (box.label, caption.caption) == (1, "white")


def test_on_a_rotated_video_annotations_stay_in_the_upright_picture(tmp_path, reopen):
    source = [ff.Sample(CORPUS["rotate_90.mp4"].path, annotations=[Points([256, 0, 64, 144])])]

    (sample,) = reopen(ff.pack(source, tmp_path, transcode=True, short_side=72, workers=0))

    assert list(sample.annotations[0].points) == [128, 0, 32, 72]


@pytest.mark.parametrize("options", [{"workers": 0}, HALF], ids=["copied", "transcoded"])
def test_shapes_of_another_picture_are_left_out(tiny, tmp_path, options):
    source = write_photo_set(tmp_path / "turned", (96, 128), orientation=6)
    resized = write_photo_set(tmp_path / "resized", (192, 256), orientation=1)
    samples = [ff.open_dataset(source)[0], ff.Sample(tiny[0]), ff.open_dataset(resized)[0]]

    report = ff.pack(samples, tmp_path / "a", **options)

    first, second = report.left_out
    assert 'coordinates="stored"' in first.reason and "drawn on 256x192" in second.reason
    assert len(ff.open_dataset(tmp_path / "a")) == 1


@pytest.mark.slow
def test_the_command_turns_shapes_that_were_drawn_on_the_stored_picture(tmp_path):
    source = write_photo_set(tmp_path / "turned", (96, 128), orientation=6)

    run_command("pack", source, tmp_path / "a", "--coordinates", "stored", "--workers", 0)

    (sample,) = ff.open_dataset(tmp_path / "a")
    rows, columns = np.nonzero(sample.open()[0][..., 0] > 127)
    box = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
    assert boxes(sample.annotations) == [box]


def test_each_camera_has_its_own_scale(tiny, tmp_path, reopen):
    videos = {"small": tiny[0], "large": write_video(tmp_path / "large.mp4", 2, size=(96, 128))}
    by_camera = {name: [Bbox(8, 8, 16, 16)] for name in videos}

    (sample,) = reopen(ff.pack([ff.Sample(videos, annotations=by_camera)], tmp_path / "a", **HALF))

    assert boxes(sample.annotations["small"]) == [(4, 4, 8, 8)]
    assert boxes(sample.annotations["large"]) == [(2, 2, 4, 4)]
    with pytest.raises(ff.OptionError, match="dict by video name"):
        ff.pack([ff.Sample(videos, annotations=by_camera["small"])], tmp_path / "b", **HALF)


def test_annotations_of_other_types_are_kept_with_a_warning(tiny, tmp_path, reopen):
    own = [[{"xyxy": [1, 2, 3, 4]}], {"action": "jump"}]

    report = ff.pack([ff.Sample(tiny[0], annotations=each) for each in own], tmp_path, **HALF)

    assert [sample.annotations for sample in reopen(report)] == own
    assert "1 more: annotations of your own types do not follow" in report.warnings[0]


def annotated_frames(video, frames):
    return [
        ff.Sample(video, key=f"f.{n}", anchor=n, annotations=[Bbox(2 * n, 4, 8, 6, object_id=5)])
        for n in frames
    ]


def test_clips_around_annotated_frames_are_as_from_the_source(tiny, tmp_path, reopen):
    subsets = {"train": annotated_frames(tiny[1], [2, 3, 5]), "val": annotated_frames(tiny[1], [4])}
    write_datumaro(subsets, tmp_path / "source", categories=["cat"])

    report = ff.pack(tmp_path / "source", tmp_path / "out", **HALF)

    packed = reopen(report)
    assert (report.num_samples, packed.classes) == (4, ["cat"])
    assert report.num_videos == len(list(tmp_path.glob("source/**/*.mp4"))) <= 2
    assert sum(path.endswith("timeline") for path in members(report.path)) == 2
    assert [(each.subset, each.key, dict(each.fields)) for each in packed] == [
        (each.subset, each.key, dict(each.fields)) for each in ff.open_dataset(tmp_path / "source")
    ]
    window = ff.Window([-0.04, 0, 0.04, 0.08])
    with ff.Loader(packed, window, batch_size=4, shuffle=False, workers=0) as loader:
        (batch,) = loader
    assert read_barcodes(batch.frames[1]) == [102, 103, 104, 105]
    train, val = ([boxes(frame) for frame in batch.annotations[row]] for row in (1, 3))
    assert train == [[(2, 2, 4, 3)], [(3, 2, 4, 3)], [], [(5, 2, 4, 3)]]
    assert val == [[], [(4, 2, 4, 3)], [], []]
    assert batch.annotations[1][0][0].track_id == 5


@pytest.mark.slow
def test_an_encrypted_dataset_needs_the_flag(tmp_path):
    Image.fromarray(render(9)).save(tmp_path / "9.png")
    key, root, out = generate_key(), tmp_path / "source", tmp_path / "out"
    item = ff.Sample(tmp_path / "9.png", key="9", annotations=[Bbox(1, 2, 3, 4)])
    write_datumaro([item], root, encryption_key=key)
    dataset = ff.open_dataset(root, encryption_key=key)

    for source in (dataset, list(dataset)):
        with pytest.raises(ff.OptionError, match="pass decrypt=True"):
            ff.pack(source, out)
        assert not out.exists()
    ff.pack(root, out, encryption_key=key, decrypt=True, workers=1)

    (sample,) = ff.open_dataset(out)
    assert (barcodes(sample), boxes(sample.annotations)) == ([9], [(1, 2, 3, 4)])
    secret = key.encode() if isinstance(key, str) else key
    assert not any(secret in path.read_bytes() for path in out.iterdir())
