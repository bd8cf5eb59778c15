"""Which frames a sample's shapes are paired with, and `batch.targets()`."""

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from tests.support import read_barcodes
from tests.support.writing import write_video

BOXES = [ff.Bbox(2, 4, 10, 12, label=1, object_id=7)]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("targets") / "a.mp4", 40)


@pytest.fixture(scope="module")
def picture(tmp_path_factory):
    path = tmp_path_factory.mktemp("targets") / "a.png"
    Image.new("RGB", (60, 40)).save(path)
    return path


def load(samples, sampler=None, **options):
    (batch,) = ff.Loader(samples, sampler, batch_size=len(samples), workers=0, **options)
    return batch


def target_of(picture, annotations, transform=(), **options):
    batch = load([ff.Sample(picture, annotations=annotations)], transform=transform)
    return batch.targets(**options)[0]


@pytest.mark.parametrize(
    "changes", [{}, {"frame_range": (14, 30)}, {"time_range": (0.45, 1.2)}, {"frame_step": 2}]
)
@pytest.mark.parametrize(
    "sampler",
    [ff.EvenClips(4), ff.RandomClip(3, 2), ff.RandomClip(3, fps=10), ff.UniformFrames(9), None],
    ids=repr,
)
def test_shapes_stay_on_their_anchor(video, sampler, changes):
    sample = ff.Sample(video, anchor=15, annotations=BOXES).replace(**changes)
    batch = load([sample] * 4, sampler)
    with sample.open() as decoder:
        allowed = sample.frames_in(None, decoder.timestamps, decoder.metadata.duration_seconds)

    for frames, annotations in zip(batch.frames, batch.annotations, strict=True):
        shown = list(read_barcodes(frames))
        assert annotations == [BOXES if index == 15 else [] for index in shown]
        assert [each.is_annotated for each in annotations] == [index == 15 for index in shown]
        assert set(shown) <= set(allowed) and shown == sorted(set(shown))
        assert 15 in shown or not isinstance(sampler, ff.EvenClips | ff.RandomClip)


def test_an_anchor_with_nothing_on_it_is_a_frame_too_even_in_a_pack(video, tmp_path):
    samples = [ff.Sample(video, anchor=5, annotations=each) for each in (BOXES, [], ())]
    ff.pack(samples, tmp_path / "pack", workers=0)

    for dataset in samples, ff.open_dataset(tmp_path / "pack"):
        batch = load(dataset, ff.EvenClips(3), shuffle=False)
        assert batch.frame_indices.tolist() == [[4, 5, 6], [4, 5, 6], [18, 19, 20]]
        assert batch.annotations[:2] == [[[], BOXES, []], [[], [], []]]


def test_each_camera_has_its_own_anchor(video):
    cameras, anchors = {"a": video, "b": video}, {"a": 5, "b": 30}
    batch = load([ff.Sample(cameras, anchor=anchors, annotations={"b": BOXES})], ff.EvenClips(3))

    assert batch.frame_indices["b"].tolist() == [[29, 30, 31]]
    assert [len(each["boxes"]) for each in batch.targets()[0]["b"]] == [0, 1, 0]


def test_a_window_and_a_range_of_one_frame_give_a_plain_list(video):
    sample = ff.Sample(video, anchor=5, annotations=BOXES)

    assert load([sample], ff.Window([0.0])).annotations == [BOXES]
    assert load([sample.replace(frame_range=(5, 6))], ff.EvenClips(2)).annotations == [BOXES]
    with pytest.raises(ff.FrameNotFoundError, match="on frame 5, its anchor"):
        load([sample.replace(frame_range=(10, 20))], ff.EvenClips(2))


def test_each_region_gets_a_row(picture):
    mask = np.zeros((40, 60), bool)
    mask[30:34, 50:55] = True
    annotations = [
        *BOXES,
        ff.Mask(mask, label=0, attributes={"track_id": 3}),
        ff.Polygon([20, 0, 30, 0, 30, 10, 25, 10, 25, 5, 20, 5]),
        ff.RotatedBbox(58, 20, 20, 10, 90, label=2),
        ff.Bbox(5, 5, 9, 9, attributes={"outside": True}),
        ff.Bbox(70, 5, 9, 9),
        ff.Bbox(5, 5, 0.5, 9),
        ff.Mask(np.zeros((40, 60))),
        ff.Points([1, 1, 9, 9]),
        ff.Label(1),
    ]
    target = target_of(picture, annotations)
    boxes = [[2, 4, 12, 16], [50, 30, 55, 34], [20, 0, 30, 10], [53, 10, 60, 30]]

    assert target["boxes"].tolist() == boxes and target["boxes"].dtype == np.float32
    assert target["labels"].tolist() == [1, 0, -1, 2]
    assert target["track_ids"].tolist() == [7, 3, -1, -1]
    assert target["masks"].sum(axis=(1, 2)).tolist() == [120, 20, 75, 140]
    assert (target["masks"][1] == mask).all() and target["masks"].dtype == np.uint8
    assert target_of(picture, annotations, min_size=10)["labels"].tolist() == [1, -1]
    assert len(target_of(picture, annotations, min_size=0)["labels"]) == 5
    assert "masks" not in target_of(picture, annotations, masks=False)


def test_a_box_is_around_what_a_crop_leaves(picture):
    triangle, around = ff.Polygon([0, 0, 40, 0, 0, 40]), ff.Polygon([-99, -9, 199, -9, 30, 199])
    bracket = ff.Polygon([0, 0, 60, 0, 60, 5, 5, 5, 5, 40, 0, 40])
    target = target_of(picture, [triangle, around, bracket, *BOXES], ff.CenterCrop(20))

    assert target["boxes"] == pytest.approx(np.array([[0, 0, 10, 10], [0, 0, 20, 20]]))


def test_the_shapes_of_a_group_are_one_object_unless_they_differ(picture):
    def square(x, **options):
        return ff.Polygon([x, 0, x + 4, 0, x + 4, 4, x, 4], **options)

    coco = [ff.Bbox(0, 0, 20, 5, group=1), square(0, group=1), square(10, group=1)]
    others = [square(30, group=1, label=1), *(ff.Bbox(x, 9, 2, 2, group=2) for x in (0, 5))]
    target = target_of(picture, coco + others)

    assert target["boxes"][0].tolist() == [0, 0, 20, 5]
    assert target["masks"].sum(axis=(1, 2)).tolist() == [32, 16, 4, 4]


@pytest.mark.parametrize("options", [{}, {"layout": "CTHW"}, {"collate": "list"}])
def test_targets_are_nested_by_view_and_frame(video, options):
    samples = [ff.Sample(video, anchor=5, annotations=BOXES), ff.Sample(video)]
    sampler, transform = ff.EvenClips(3, views=2), ff.Resize((48, 80))
    annotated, plain = load(
        samples, sampler, transform=transform, shuffle=False, **options
    ).targets()

    assert [[len(each["boxes"]) for each in view] for view in annotated] == [[0, 0, 1], [1, 0, 0]]
    assert [(view["boxes"].shape, view["masks"].shape) for view in plain] == [
        ((0, 4), (0, 48, 80))
    ] * 2


@pytest.mark.parametrize("annotations", [[[1, 2, 3, 4]], [{"bbox": 1}], {"boxes": []}, np.ones(4)])
def test_annotations_of_other_types_are_not_taken_for_none(picture, annotations):
    with pytest.raises(ff.OptionError, match="such as Bbox"):
        target_of(picture, annotations)


@pytest.mark.slow
def test_mask_rcnn_takes_a_training_step(picture):
    torch = pytest.importorskip("torch")
    detection = pytest.importorskip("torchvision.models.detection")
    from torchvision.models.detection.anchor_utils import AnchorGenerator

    backbone = torch.nn.Conv2d(3, 4, 3, stride=4)
    backbone.out_channels = 4
    anchors = AnchorGenerator(((8, 16),), ((1.0,),))
    few = {"box_batch_size_per_image": 8, "min_size": 40, "max_size": 60}
    model = detection.MaskRCNN(backbone, 3, rpn_anchor_generator=anchors, **few)
    shapes = [ff.Ellipse(20, 10, 40, 30, label=1), ff.RotatedBbox(30, 20, 20, 8, 30, label=2)]
    samples = [ff.Sample(picture, annotations=each) for each in (BOXES + shapes, BOXES, [])]
    batch = load(samples, transform=ff.CenterCrop(32), layout="TCHW", dtype="float32", device="cpu")
    losses = model(list(batch.frames[:, 0]), batch.targets())
    sum(losses.values()).backward()

    assert losses["loss_mask"] > 0 and backbone.weight.grad.isfinite().all()
