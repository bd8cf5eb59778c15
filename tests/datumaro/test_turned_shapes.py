"""Turned shapes are drawn into the pixels, and must be found under their annotations."""

import itertools
import subprocess

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import Placement
from framefeed.pixels import Geometry
from framefeed.preview.overlays import draw_annotations

HEIGHT, WIDTH = 150, 200
KINDS = ("bbox", "rotated_bbox", "ellipse")


def turned(kind, cx, cy, w, h, degrees, **attributes):
    if kind == "rotated_bbox":
        return ff.RotatedBbox(cx, cy, w, h, degrees, label=1, attributes=attributes)
    options = {"label": 1, "attributes": {"rotation": degrees, **attributes}}
    if kind == "bbox":
        return ff.Bbox(cx - w / 2, cy - h / 2, w, h, **options)
    return ff.Ellipse(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2, **options)


def covered(shape, size, margin=0.0):
    """The pixels under a shape that is grown by `margin`, worked out from its stored numbers."""
    y, x = np.mgrid[: size[0], : size[1]] + 0.5
    if shape.type == "polygon":  # convex, and clockwise
        corners = np.reshape(shape.points, (-1, 2))
        sides = zip(corners, np.roll(corners, -1, axis=0) - corners, strict=True)
        depths = [(dx * (y - b) - dy * (x - a)) / np.hypot(dx, dy) for (a, b), (dx, dy) in sides]
        return np.min(depths, axis=0) > -margin
    if shape.type == "rotated_bbox":
        cx, cy, w, h, degrees = shape.points
    else:
        x1, y1, x2, y2 = shape.points
        cx, cy, w, h = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1
        degrees = shape.attributes["rotation"]
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    along = ((x - cx) * cos + (y - cy) * sin) / max(w / 2 + margin, 1e-9)
    across = ((y - cy) * cos - (x - cx) * sin) / max(h / 2 + margin, 1e-9)
    return (np.hypot if shape.type == "ellipse" else np.maximum)(abs(along), abs(across)) < 1


def check(frame, shape, margin=1.5):
    bright = frame.mean(axis=2) > 127
    assert bright[covered(shape, bright.shape, -margin)].all()
    assert not bright[~covered(shape, bright.shape, margin)].any()
    return bright


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder, rng, made = tmp_path_factory.mktemp("turned"), np.random.default_rng(0), []
    angles = [90, 180, 270, 45, -30, 400, *rng.uniform(0, 360, 4)]
    for number, (kind, degrees) in enumerate(itertools.product(KINDS, angles)):
        measures = rng.uniform([60, 50, 20, 14], [140, 100, 110, 60]).tolist()
        shape, path = turned(kind, *measures, float(degrees), track_id=4), folder / f"{number}.png"
        Image.fromarray(covered(shape, (HEIGHT, WIDTH))).convert("RGB").save(path)
        made.append(ff.Sample(path, key=f"{number}", annotations=[shape]))
    return made


def random_transforms(rng):
    def size(least, most):
        return tuple(rng.integers(least, most, 2).tolist())

    steps = [
        ff.RandomResizedCrop(size(70, 130), scale=(0.4, 1)),
        ff.Resize(size(70, 160)),
        ff.Resize(int(rng.integers(70, 160))),
        ff.RandomHorizontalFlip(),
    ]
    chosen = [steps[at] for at in rng.permutation(4)[: rng.integers(1, 4)]]
    return chosen + [ff.RandomCrop(size(50, 70))] * int(rng.integers(2))


def check_all(dataset, **options):
    """Returns the types that arrive."""
    (batch,) = ff.Loader(dataset, batch_size=len(dataset), workers=0, **options)
    shown = 0
    for (frame,), (shape,), target in zip(
        batch.frames, batch.annotations, batch.targets(min_size=0), strict=True
    ):
        shown += check(frame, shape).any()
        assert (shape.label, shape.track_id) == (1, 4)
        mask, size = target["masks"].any(axis=0), frame.shape[:2]
        assert mask[covered(shape, size, -0.1)].all() and not mask[~covered(shape, size, 0.1)].any()
        if covered(shape, size, -2).any():
            ys, xs = np.nonzero(mask)
            around = [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]
            assert target["boxes"][0] == pytest.approx(around, abs=0.1 * max(size))
    assert shown > len(dataset) / 2
    return {shape.type for (shape,) in batch.annotations}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.slow
def test_drawn_shapes_lie_under_their_annotations_after_random_transforms(samples, seed):
    check_all(samples, transform=random_transforms(np.random.default_rng(seed)), seed=seed)


def test_only_a_true_stretch_makes_a_box_a_polygon(samples):
    slight = [ff.Resize(101), ff.RandomCrop(90), ff.RandomHorizontalFlip()]

    assert check_all(samples, transform=slight) == set(KINDS)
    assert check_all(samples[3:6], transform=ff.Resize((150, 100))) == {"polygon"}
    assert check_all(samples[:3], transform=ff.Resize((150, 100))) == {"bbox"}


def test_shapes_follow_buckets(samples):
    check_all(samples, buckets=ff.Buckets([(96, 96)], frames=[1]))


@pytest.mark.slow
def test_shapes_follow_a_pack_that_shrinks_them(samples, tmp_path):
    ff.pack(samples[::3], tmp_path / "pack", transcode=True, short_side=100, workers=0)
    packed = ff.open_dataset(tmp_path / "pack")

    assert packed[0].open().metadata.height == 100
    assert check_all(packed) == set(KINDS)


@pytest.mark.slow
def test_shapes_follow_square_pixels(samples, tmp_path):
    wide = []
    for sample in samples[4::10]:
        path = tmp_path / f"{sample.key}.mp4"
        options = "-vf", "setsar=3/2", "-pix_fmt", "yuv420p", "-qp", "0"
        subprocess.run(["ffmpeg", "-v", "error", "-i", sample.video, *options, path], check=True)
        wide.append(sample.replace(video=path))
    ff.pack(wide, tmp_path / "pack", transcode=True, square_pixels=True, short_side=100, workers=0)

    assert check_all(wide, square_pixels=True) == {"polygon", "ellipse"}
    assert check_all(ff.open_dataset(tmp_path / "pack")) == {"polygon", "ellipse"}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_shapes_turn_with_the_stored_picture_as_a_mask_does(kind, rotation, mirrored):
    shape = turned(kind, 30, 20, 40, 10, 25)
    placement = Placement.upright(Geometry(50, 70, rotation, mirrored))
    mask = ff.Mask(covered(shape, placement.source)).transformed(placement)

    assert (covered(shape.transformed(placement), placement.size) == mask.image).all()


def test_a_flip_mirrors_the_angle_and_leaves_the_original_alone():
    box, flip = turned("bbox", 80, 50, 80, 10, 30), Placement.of((100, 200), (100, 200), flip=True)

    assert box.transformed(flip) == turned("bbox", 120, 50, 80, 10, 330)
    assert box.transformed(flip).transformed(flip) == box == turned("bbox", 80, 50, 80, 10, 30)
    assert ff.RotatedBbox(80, 50, 80, 10, 30).transformed(flip).points == [120, 50, 80, 10, -30]


@pytest.mark.parametrize("rotation", [0, 180.0, "left", None, True, float("nan"), [1]])
def test_a_box_that_is_not_turned_is_cut_as_ever(rotation):
    box = ff.Bbox(0, 0, 30, 30, attributes={"rotation": rotation})
    moved = box.transformed(Placement.of((50, 50), (10, 20), crop=(10, 10, 10, 10)))

    assert moved.points == [0, 0, 20, 10] and moved.attributes["rotation"] is rotation


@pytest.mark.parametrize("kind", KINDS)
def test_a_sheet_draws_shapes_turned_and_leaves_out_those_outside(kind):
    shape, size = turned(kind, 100, 75, 120, 20, 30), (HEIGHT, WIDTH)
    gone = turned(kind, 100, 75, 50, 50, 0, outside=True)
    shape.label, picture = None, Image.new("RGB", size[::-1])
    draw_annotations(picture, [shape, gone], size, [])
    ink = np.asarray(picture).any(axis=2)

    assert ink.sum() > 300
    assert not ink[covered(shape, size, -3) | ~covered(shape, size, 3)].any()
