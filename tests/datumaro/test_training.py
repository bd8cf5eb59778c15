"""Annotations through the loader, checked against what is drawn in the pixels."""

import struct

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import Placement
from tests.datumaro.helpers import annotation, image_media, open_sample, record, write_datum
from tests.support import read_barcodes, repeatable
from tests.support.writing import turned

HEIGHT, WIDTH, FRAMES = 96, 128, 12


def corners(index):
    return 20 + 4 * index, 10 + 2 * index, 60 + 4 * index, 44 + 2 * index


def drawn(index):
    x1, y1, x2, y2 = corners(index)
    picture = np.zeros((HEIGHT, WIDTH), np.uint8)
    picture[y1:y2, x1:x2] = 255
    return picture


def shapes(index):
    x1, y1, x2, y2 = corners(index)
    outline = [x1, y1, x2, y1, x2, y2, x1, y2]
    return [
        ff.Bbox(x1, y1, x2 - x1, y2 - y1, object_id=7),
        ff.Polygon(outline),
        ff.Points([x1 + 6, y1 + 6, x1 - 6, y1 + 6]),  # one inside, one outside
        ff.Mask(drawn(index)),
    ]


def write_film(path, rotation=0, mirrored=False):
    with av.open(path, "w") as file:
        stream = file.add_stream(
            "libx264", 25, repeatable("libx264", {"qp": "0", "preset": "ultrafast"})
        )
        stream.height, stream.width = HEIGHT, WIDTH
        for index in range(FRAMES):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(drawn(index), format="gray")))
        file.mux(stream.encode(None))
    path.write_bytes(turned(path.read_bytes(), rotation, mirrored))
    return path


def write_set(folder, **turn):
    film = write_film(folder / "film.mp4", **turn)
    samples = [ff.Sample(film, anchor=n, annotations=shapes(n)) for n in range(FRAMES)]
    return ff.write_datumaro(samples, folder / "set").path


def check(frame, annotations):
    """The bright pixels are those under the shapes, but for one pixel along the edge."""
    box, polygon, points, mask = annotations
    bright = frame.mean(axis=2) > 127
    height, width = bright.shape
    y, x = np.mgrid[:height, :width] + 0.5
    left, top, wide, tall = polygon.get_bbox()
    depth = np.min([x - left, left + wide - x, y - top, top + tall - y], axis=0)

    assert bright[depth > 1].all() and not bright[depth < -0.6].any()
    assert (mask.image == (depth > 0))[np.abs(depth) > 1e-3].all()
    whole = np.array([left, top, left + wide, top + tall])
    assert box.points == pytest.approx(whole.clip(0, [width, height] * 2).tolist())
    for number, seen in enumerate(points.visibility):
        across, down = points.points[2 * number : 2 * number + 2]
        assert seen == (2 if 0 <= across <= width and 0 <= down <= height else 0)
        if seen and across < width and down < height:
            assert bright[int(down), int(across)] == (number == 0)
    return bright.any()


@pytest.fixture(scope="module")
def boxes(tmp_path_factory):
    return ff.open_dataset(write_set(tmp_path_factory.mktemp("boxes")))


@pytest.mark.parametrize(
    "transform",
    [
        [ff.RandomResizedCrop((70, 90)), ff.RandomHorizontalFlip()],
        [ff.RandomHorizontalFlip(), ff.Resize(61), ff.RandomCrop(40), ff.Resize((50, 75))],
        [ff.RandomCrop((31, 45)), ff.RandomHorizontalFlip(), ff.RandomHorizontalFlip()],
    ],
)
def test_a_drawn_box_lies_under_its_annotations_after_random_transforms(boxes, transform):
    loader = ff.Loader(boxes, transform=transform, batch_size=FRAMES, workers=0)
    batches = [batch for _ in range(5) for batch in loader]
    found = [
        check(frame, annotations)
        for batch in batches
        for (frame,), annotations in zip(batch.frames, batch.annotations, strict=True)
    ]

    assert sum(found) > 30
    assert boxes[3].annotations == shapes(3)


@pytest.mark.slow
def test_each_view_and_frame_of_a_clip_has_its_own_annotations(boxes):
    transform = [ff.Resize(60), ff.ThreeCrop(48), ff.RandomHorizontalFlip()]
    sampler = ff.RandomClip(3, stride=2, views=2)
    with ff.Loader(boxes, sampler, transform=transform, batch_size=FRAMES, workers=2) as loader:
        (batch,) = loader

    assert batch.frames.shape[:3] == (FRAMES, 6, 3)
    for sample, view, time in np.ndindex(FRAMES, 6, 3):
        annotations = batch.annotations[sample][view][time]
        check(batch.frames[sample, view, time], annotations)
        assert annotations[0].track_id == 7


@pytest.mark.slow
def test_shapes_follow_a_pack_that_shrinks_the_video(boxes, tmp_path):
    ff.pack(boxes, tmp_path / "pack", transcode=True, short_side=60)
    packed = ff.open_dataset(tmp_path / "pack")
    (batch,) = ff.Loader(packed, ff.RandomClip(2), batch_size=FRAMES, workers=0)

    assert batch.frames.shape == (FRAMES, 2, 60, 80, 3)
    for frames, annotations in zip(batch.frames, batch.annotations, strict=True):
        assert all(map(check, frames, annotations))


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_coordinates_on_the_stored_picture_are_turned_on_request(rotation, mirrored, tmp_path):
    root = write_set(tmp_path, rotation=rotation, mirrored=mirrored)
    sample = ff.open_dataset(root, coordinates="stored")[1]
    (batch,) = ff.Loader([sample], ff.Window([0, 0.04]), workers=0)

    assert all(map(check, batch.frames[0], batch.annotations[0]))
    assert ff.open_dataset(root)[1].annotations == shapes(1)


def test_masks_on_the_stored_picture_are_not_stretched_over_the_upright_one(tmp_path):
    dataset = ff.open_dataset(write_set(tmp_path, rotation=90))

    with pytest.raises(ff.DatasetError, match=r'128x96 picture as stored.*coordinates="stored"'):
        list(ff.Loader(dataset, workers=0))


def write_photo_set(root, size, orientation):
    box = annotation(6, struct.pack("<iiI4f", 0, 0, 4, *corners(0)))
    write_datum(root, record("a", image_media("a.jpg", *size), [box]))
    (root / "images/s").mkdir(parents=True)
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(drawn(0)).save(root / "images/s/a.jpg", exif=exif, quality=95)
    return root


def test_the_stated_size_tells_that_a_photo_was_annotated_as_stored(tmp_path):
    root = write_photo_set(tmp_path / "set", (HEIGHT, WIDTH), orientation=6)
    with pytest.raises(ff.DatasetError, match='coordinates="stored"'):
        list(ff.Loader(ff.open_dataset(root), workers=0))

    turned = ff.open_dataset(root, coordinates="stored")
    copy = ff.open_dataset(ff.write_datumaro(turned, tmp_path / "copy").path)
    for dataset in (turned, copy):
        (batch,) = ff.Loader(dataset, workers=0)
        ys, xs = np.nonzero(batch.frames[0, 0, :, :, 0] > 127)
        assert batch.annotations[0][0].points == [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def test_shapes_on_an_image_that_was_resized_since_are_refused(tmp_path):
    root = write_photo_set(tmp_path, (2 * HEIGHT, 2 * WIDTH), orientation=1)

    with pytest.raises(ff.DatasetError, match=r"drawn on 256x192 pixels.*has 128x96"):
        list(ff.Loader(ff.open_dataset(root), workers=0))


@pytest.fixture(scope="module")
def sparse(video_path, tmp_path_factory):
    """Frames of the barcode video, each captioned with its subset and number."""
    frames = {"train": [31, 0, 30, 59], "val": [29]}
    subsets = {
        name: [ff.Sample(video_path, anchor=n, annotations=[ff.Caption(f"{n}")]) for n in numbers]
        for name, numbers in frames.items()
    }
    return ff.open_dataset(ff.write_datumaro(subsets, tmp_path_factory.mktemp("sparse")).path)


def test_a_window_has_the_annotations_of_its_own_subset_only(sparse):
    (batch,) = ff.Loader(
        sparse[1:3], ff.Window([-0.04, 0, 0.04]), batch_size=2, workers=0, shuffle=False
    )

    assert list(map(read_barcodes, batch.frames)) == [[0, 0, 1], [29, 30, 31]]
    assert batch.is_padding.tolist() == [[True, False, False], [False] * 3]
    assert [[[a.caption for a in frame] for frame in clip] for clip in batch.annotations] == [
        [["0"], ["0"], []],
        [[], ["30"], ["31"]],
    ]
    assert [frame.is_annotated for frame in batch.annotations[1]] == [False, True, True]


@pytest.mark.parametrize("spacing", [{"stride": 5}, {"fps": 5}])
def test_clips_always_hold_the_annotated_frame(sparse, spacing):
    options = {"batch_size": 5, "workers": 0, "shuffle": False, "transform": ff.Resize(8)}
    (random,) = ff.Loader(sparse, ff.RandomClip(3, views=30, **spacing), **options)
    (middle,) = ff.Loader(sparse, ff.EvenClips(3, **spacing), **options)

    starts = [set(clips[:, 0].tolist()) for clips in random.frame_indices]
    assert starts == [{21, 26, 31}, {0}, {20, 25, 30}, {49}, {19, 24, 29}]
    assert (np.diff(random.frame_indices) == 5).all() and not random.is_padding.any()
    assert middle.frame_indices[:, 1].tolist() == [31, 5, 30, 54, 29]


def test_a_frame_item_that_is_given_a_range_keeps_to_it(sparse):
    sample = sparse[0]  # frame 31
    sample.frame_range, sample.anchor = (29, 33), 29
    (clips,) = ff.Loader([sample], ff.RandomClip(3, views=20), workers=0)
    (whole,) = ff.Loader([sample], workers=0)

    assert set(clips.frame_indices[0, :, 0].tolist()) == {29, 30}
    assert [[a.caption for a in frame] for frame in whole.annotations[0]] == [
        [],
        ["30"],
        ["31"],
        [],
    ]


def test_items_of_one_video_share_its_decode(sparse, sent_packets):
    (batch,) = ff.Loader(sparse[:4], batch_size=4, workers=0, shuffle=False)

    assert read_barcodes(batch.frames[:, 0]) == [31, 0, 30, 59]
    assert len(sent_packets) == len(set(sent_packets)) > 0


def test_samplers_see_only_the_frames_of_a_clip_with_a_step():
    clip = open_sample("1.10-mixed-binary")[3]  # frames 2, 5 and 8
    (batch,) = ff.Loader([clip], ff.EvenClips(4), workers=0)

    assert batch.frame_indices.tolist() == [[2, 5, 8, 8]]
    assert batch.timestamps[0] == pytest.approx([0.08, 0.2, 0.32, 0.32])
    assert (batch.labels.tolist(), batch.annotations) == ([1], [[ff.Label(1)]])


def test_plain_samples_may_have_annotations_by_camera_and_of_other_types(media, video_path):
    cameras, box = {"small": media / "yard.mp4", "large": video_path}, ff.Bbox(0, 0, 12, 8)
    options = {"transform": ff.Resize((32, 48)), "workers": 0}
    sample = ff.Sample(cameras, annotations={"small": [box, "note"]})
    (batch,) = ff.Loader([sample], ff.EvenClips(1), **options)

    assert batch.annotations == [{"small": [ff.Bbox(0, 0, 24, 16), "note"]}]
    with pytest.raises(ff.OptionError, match="dict by video name"):
        list(ff.Loader([ff.Sample(cameras, annotations=[box])], ff.EvenClips(1), **options))


def test_a_resize_alone_cuts_nothing_and_a_huge_mask_is_never_unpacked():
    halved = Placement.of((10, 10), (5, 5))
    side = 2**29
    huge = ff.Mask.from_rle("0" + "P" * 11 + "8", (side, side))  # no zeros, then 2 ** 58 ones

    assert ff.Bbox(-4, 2, 20, 2).transformed(halved) == ff.Bbox(-2, 1, 10, 1)
    assert huge.transformed(halved).image.all()
    with pytest.raises(ff.LimitError):
        _ = huge.image
