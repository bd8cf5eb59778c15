"""Exports as CVAT and early releases of Datumaro write them."""

import json
import pickle
import warnings

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.annotations import from_json
from tests.datumaro.helpers import annotation, block, record, write_datum
from tests.datumaro.test_turned_shapes import check, covered, turned
from tests.support import read_barcodes
from tests.support.writing import write_video

BOX = {"id": 0, "type": "bbox", "attributes": {}, "group": 0, "label_id": 0, "bbox": [1, 2, 3, 4]}
NO_MEDIA = {"point_cloud": {"path": ""}, "media": {"path": ""}}
SKELETON = {
    "id": 3,
    "type": "skeleton",
    "attributes": {"occluded": False},
    "group": 0,
    "label_id": 0,
    "points": [10.5, 20, 2, 100, 50, 1, 0, 0, 0, 190, 5, 2],
    "points_attributes": [{}, {"side": "left"}, {}, {}],
}
UNKNOWN = [
    {"id": 1, "type": "hologram", "attributes": {"a": 1}, "group": 2, "label_id": 0, "value": [1]},
    {"id": "odd", "type": "hash_key", "attributes": None, "group": 0},
    {"id": 0, "type": "skeleton", "attributes": {}, "group": 0, "elements": [{"points": [1, 2]}]},
]


def export(root, items, subset="default"):
    categories = {"label": {"labels": [{"name": "car"}]}, "points": {"items": []}}
    (root / "annotations").mkdir(parents=True, exist_ok=True)
    text = json.dumps({"info": {}, "categories": categories, "items": items})
    (root / "annotations" / f"{subset}.json").write_text(text)
    return root


def export_picture(root, annotations, pixels=None):
    (root / "images/default").mkdir(parents=True)
    pixels = np.zeros((100, 200), bool) if pixels is None else pixels
    Image.fromarray(pixels).convert("RGB").save(root / "images/default/a.PNG")
    image = {"path": "a.PNG", "size": [100, 200]}
    return export(root, [{"id": "a", "annotations": annotations, "image": image}])


def frame_item(number, name="frame_{:06}", **media):
    box = BOX | {"bbox": [number, 2, 3, 4]}
    item = {"id": name.format(number), "annotations": [box], "attr": {"frame": number}}
    return item | (media or NO_MEDIA)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("task") / "task.mp4", 30)


@pytest.mark.parametrize(
    "transform", [ff.RandomHorizontalFlip(1.0), ff.Resize((160, 160)), ff.CenterCrop((60, 70))]
)
def test_a_box_with_a_rotation_still_covers_its_bar(transform, tmp_path):
    box = BOX | {"bbox": [40, 45, 80, 10], "attributes": {"rotation": 30.0}}
    root = export_picture(tmp_path, [box], covered(turned("bbox", 80, 50, 80, 10, 30), (100, 200)))
    (batch,) = ff.Loader(ff.open_dataset(root), transform=transform, workers=0)

    assert check(batch.frames[0, 0], batch.annotations[0][0], margin=1).any()


def test_legacy_images_are_found_unless_the_subset_has_its_own(tmp_path):
    names = "test/c.png", "d.png", "e.png"
    (tmp_path / "images/test").mkdir(parents=True)
    for grey, name in enumerate([*names, "test/e.png"]):
        Image.new("L", (8, 8), grey).save(tmp_path / "images" / name)
    items = [{"id": name, "image": {"path": name}, "media": {"path": name}} for name in names]
    dataset = ff.open_dataset(export(tmp_path, items, "test"))

    assert [sample.open()[0].max() for sample in dataset] == [0, 1, 3]


def test_a_skeleton_is_read_and_follows_transforms(tmp_path):
    dataset = ff.open_dataset(export_picture(tmp_path, [SKELETON, BOX]))
    transform = [ff.CenterCrop((100, 180)), ff.RandomHorizontalFlip(1.0), ff.Resize(50)]
    (batch,) = ff.Loader(dataset, transform=transform, workers=0)
    skeleton, box = batch.annotations[0]

    assert dataset.ann_types == {"skeleton", "bbox"} and box.type == "bbox"
    assert skeleton.points == [89.75, 10, 45, 25, 95, 0, 0, 2.5]
    assert skeleton.visibility == [2, 1, 0, 2]
    assert skeleton.points_attributes[1] == {"side": "left"} and skeleton.label == 0


@pytest.mark.parametrize("to", ["datumaro", "datumaro_binary", "pack"])
def test_skeletons_and_unknown_types_are_kept_with_a_warning(to, tmp_path):
    with pytest.warns(UserWarning, match="unknown types.*hash_key.*hologram.*skeleton"):
        dataset = ff.open_dataset(export_picture(tmp_path / "in", [SKELETON, *UNKNOWN, BOX]))
    with warnings.catch_warnings(action="ignore"):
        if to == "pack":
            report = ff.pack(dataset, tmp_path / "out", workers=0)
        else:
            report = ff.convert(dataset, tmp_path / "out", to=to)
        assert any("are kept" in each for each in report.warnings)
        copy = ff.open_dataset(tmp_path / "out")
    (batch,) = ff.Loader(copy, transform=ff.Resize(50), workers=0)
    hologram = batch.annotations[0][1]

    assert copy[0].annotations == dataset[0].annotations
    assert (hologram.type, hologram.label, hologram.content) == ("hologram", 0, {"value": [1]})
    assert batch.targets()[0]["boxes"].tolist() == [[0.5, 1, 2, 3]]
    assert to == "pack" or copy.ann_types == {"skeleton", "hologram", "hash_key", "bbox"}
    if to == "datumaro":
        (item,) = json.loads((tmp_path / "out/annotations/default.json").read_text())["items"]
        assert item["annotations"][:4] == [SKELETON | {"z_order": 0}, *UNKNOWN]


def test_the_first_version_of_stand_ins_is_read(tmp_path):
    points = bytes.fromhex("00000000 00000000 02000000 0000803f 00000040 01000000 01000000")
    stored = [
        annotation(3, points, '{"framefeed.v1":{"type":"skeleton","points_attributes":[{"a":1}]}}'),
        annotation(7, block("x"), '{"framefeed.v1":{"type":"x","y":2}}'),
    ]
    write_datum(tmp_path, record("a", annotations=stored))
    with pytest.warns(UserWarning, match="unknown types"):
        (sample,) = ff.open_dataset(tmp_path)

    assert sample.annotations == [
        ff.Skeleton([1, 2], [1], [{"a": 1}], label=0),
        ff.UnknownAnnotation("x", {"y": 2}),
    ]


def test_a_rotated_bbox_is_written_as_datumaro_can_read_it(tmp_path):
    form = {"type": "rotated_bbox", "points": [80, 50, 80, 10, -30], "label_id": 0}
    dataset = ff.open_dataset(export_picture(tmp_path / "in", [form]))
    with pytest.warns(UserWarning, match="RotatedBbox is written as a Bbox"):
        ff.write_datumaro(dataset, tmp_path / "out")

    assert dataset[0].annotations == [ff.RotatedBbox(80, 50, 80, 10, -30, label=0)]
    assert ff.open_dataset(tmp_path / "out")[0].annotations == [
        ff.Bbox(40, 45, 80, 10, label=0, attributes={"rotation": 330})
    ]
    assert isinstance(from_json(form | {"points": [1, 2]}), ff.UnknownAnnotation)


def test_an_export_without_media_says_so(tmp_path):
    dataset = ff.open_dataset(export(tmp_path / "in", [frame_item(0)]))
    copy = ff.open_dataset(ff.write_datumaro(dataset, tmp_path / "out").path)

    assert dataset.media_type == "none"
    assert dataset[0].media is copy[0].media is None
    with pytest.raises(ff.DatasetError, match="video="):
        dataset[0].open()


@pytest.mark.parametrize(
    "options", [{}, {"name": "picture {}"}, {"image": {"path": "gone.PNG"}}], ids=str
)
def test_an_export_without_media_is_bound_to_its_video(options, video, tmp_path):
    root = export(tmp_path / "in", [frame_item(number, **options) for number in (7, 8, 20)])
    bound = pickle.loads(pickle.dumps(ff.open_dataset(root, video=video)))
    written = ff.open_dataset(ff.write_datumaro(bound, tmp_path / "out").path)

    for dataset in bound, written:
        (batch,) = ff.Loader(dataset[1:2], ff.EvenClips(3), workers=0)
        assert dataset.media_type == "video_frame"
        assert list(read_barcodes(batch.frames[0])) == [7, 8, 9]
        assert [[box.x for box in frame] for frame in batch.annotations[0]] == [[7], [8], []]
    assert [path.name for path in tmp_path.glob("out/videos/*/*")] == ["task.mp4"]


def test_several_videos_are_bound_by_folder_or_subset(video, tmp_path):
    other = write_video(tmp_path / "other.mp4", 5)
    root = export(tmp_path / "in", [frame_item(2, "yard/frame_{:06}"), frame_item(2)])
    dataset = ff.open_dataset(root, video={"yard": other, "default": video})

    assert [len(sample.open()) for sample in dataset] == [5, 30]
    with pytest.raises(ff.DatasetError, match="both frame 2"):
        ff.open_dataset(root, video=video)
    with pytest.raises(ff.OptionError, match="under the name 'default'"):
        ff.open_dataset(root, video={"yard": other})


def test_binding_refuses_what_does_not_fit(video, tmp_path):
    larger = export(tmp_path / "a", [frame_item(0, image={"path": "a.PNG", "size": [999, 999]})])

    with pytest.raises(ff.DatasetError, match="drawn on 999x999"):
        list(ff.Loader(ff.open_dataset(larger, video=video), workers=0))
    with pytest.raises(ff.DatasetError, match="which frame"):
        ff.open_dataset(export(tmp_path / "b", [{"id": "a"}]), video=video)
    with pytest.raises(ff.SourceNotFoundError, match=r"gone\.mp4"):
        ff.open_dataset(larger, video="gone.mp4")
    with pytest.raises(ff.OptionError, match="Leave video out"):
        ff.open_dataset(video.parent, video=video)
