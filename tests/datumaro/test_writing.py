"""`write_datumaro`. That Datumaro reads the results is checked by `make interop`."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import framefeed as ff
from framefeed.datasets.formats.datumaro.binary import datum_writing
from interop import content, ours
from interop.content import KEY
from tests.datumaro.helpers import DATA, SAMPLES, image_media, open_sample, record, write_datum

FORMS = [
    {"to": "datumaro"},
    {"to": "datumaro_binary"},
    {"to": "datumaro_binary", "release": "1.10", "encryption_key": KEY},
]
pytestmark = pytest.mark.filterwarnings("ignore:.*NOT encrypted", "ignore:.*refuses a dataset")

i32, i64 = st.integers(-(2**31), 2**31 - 1), st.integers(-(2**63), 2**63 - 1)
text = st.text(st.characters(codec="utf-8"), max_size=5)
scalars = st.none() | st.booleans() | i64 | st.floats(allow_nan=False, allow_infinity=False) | text
objects = st.dictionaries(text, scalars | st.lists(scalars, max_size=2), max_size=2)
coordinates = st.integers(-(2**20), 2**20).map(lambda number: number / 64)
labels = st.integers(0, 2**31 - 2)
common = {"id": i64, "group": i64, "object_id": st.integers(-1, 2**31 - 1), "attributes": objects}
drawn = common | {"label": st.none() | labels, "z_order": i32}


def pairs(least, most):
    return st.lists(st.tuples(coordinates, coordinates), min_size=least, max_size=most)


vectors = st.tuples(*[st.integers(-(10**5), 10**5).map(lambda number: number / 100)] * 3)
annotations = st.one_of(
    st.builds(ff.Label, labels, **common),
    st.builds(ff.Caption, text, **common),
    st.builds(ff.Cuboid3d, vectors, vectors, vectors, label=drawn["label"], **common),
    st.builds(ff.Mask, arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=40)), **drawn),
    st.builds(ff.Bbox, *[coordinates] * 4, **drawn),
    st.builds(ff.Ellipse, *[coordinates] * 4, **drawn),
    st.builds(ff.Points, pairs(2, 2), st.tuples(*[st.integers(0, 2)] * 2), **drawn),
    st.builds(ff.Polygon, pairs(3, 5), **drawn),
    st.builds(ff.PolyLine, pairs(0, 3), **drawn),
    st.builds(ff.Cuboid2D, pairs(8, 8), **drawn),
)
places = st.one_of(
    st.fixed_dictionaries({"anchor": st.integers(0, 2**32 - 1)}),
    st.fixed_dictionaries({"frame_range": st.sampled_from([(0, 1), (3, 9), (2, None)])}),
)
items = st.dictionaries(
    text.filter(lambda name: name and "\\" not in name),
    st.tuples(places, objects, st.lists(annotations, max_size=4)),
    max_size=4,
)


@pytest.mark.slow
@settings(max_examples=100)
@given(items, objects, st.sampled_from(FORMS), st.sampled_from([0, 300, 1 << 20]))
def test_whatever_is_written_is_read_back(items, infos, form, blob_bytes):
    samples = [
        ff.Sample(b"video", key=key, fields=fields, annotations=shapes, **place)
        for key, (place, fields, shapes) in items.items()
    ]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(datum_writing, "BLOB_BYTES", blob_bytes)
        ff.write_datumaro(samples, folder, infos=infos, categories=["a"], **form)
        dataset = ff.open_dataset(folder, encryption_key=form.get("encryption_key"))

        assert (dataset.infos, dataset.classes, len(dataset)) == (infos, ["a"], len(samples))
        for read, written in zip([*dataset, *dataset[:]], samples * 2, strict=True):
            assert (read.key, read.fields, read.anchor) == (
                written.key,
                written.fields,
                written.anchor,
            )
            assert read.annotations == written.annotations
            assert written.frame_range in (None, read.frame_range)
            assert read.media.read_bytes() == b"video"


@pytest.mark.parametrize("form", FORMS, ids=["json", "binary", "encrypted"])
@pytest.mark.slow
def test_datasets_keep_everything_in_every_format(form, media, tmp_path):
    sources = [(open_sample(name), content.ORDINARY[name.split("-")[1]]) for name in SAMPLES]
    sources += [(ours.build_subsets(each, media), each) for each in content.AWKWARD.values()]
    for number, (samples, expected) in enumerate(sources):
        ff.write_datumaro(samples, tmp_path / str(number), **form)
        copy = ff.open_dataset(tmp_path / str(number), encryption_key=form.get("encryption_key"))

        assert ours.describe(copy) == content.as_read(expected)
        assert copy.categories == getattr(samples, "categories", {})


@pytest.mark.parametrize(("name", "release"), [("1.10", "1.10"), ("1.13", None)])
def test_items_are_encoded_as_that_release_does(name, release, tmp_path):
    source = DATA / f"{name}-mixed-binary"
    ff.convert(source, tmp_path, to="datumaro_binary", release=release)
    written, real = ((at / "annotations/train.datum").read_bytes() for at in (tmp_path, source))

    assert written.partition(b"media_type")[2] == real.partition(b"media_type")[2] != b""


def test_json_calls_images_beside_frames_a_mixture(media, tmp_path):
    subsets = ours.build_subsets(content.AWKWARD["namesakes"], media)
    for to, media_type in (("datumaro", "media_element"), ("datumaro_binary", "image")):
        ff.write_datumaro(subsets, tmp_path / to, to=to)
        assert ff.open_dataset(tmp_path / to).media_type == media_type


def test_a_video_is_copied_once_and_namesakes_stay_apart(media, tmp_path):
    day, night = media / "day/street.mp4", media / "night/street.mp4"
    subsets = {"a": [ff.Sample(day, anchor=n) for n in range(3)], "b": [ff.Sample(night, anchor=0)]}
    report = ff.write_datumaro(subsets, tmp_path, release="1.6")

    assert (report.subsets, report.num_media_files) == ({"a": 3, "b": 1}, 2)
    assert sorted(path.name for path in tmp_path.glob("videos/*")) == ["street-2.mp4", "street.mp4"]
    assert [item["media"]["shows"] for item in ours.describe(ff.open_dataset(tmp_path))] == [
        [0], [1], [2], [12]
    ]  # fmt: skip


def test_a_folder_becomes_labelled_clips(class_folder, tmp_path):
    ff.convert(class_folder, tmp_path, to="datumaro")
    source, copy = ff.open_dataset(class_folder), ff.open_dataset(tmp_path)

    assert copy.classes == source.classes
    assert [(s.key, s.label) for s in copy] == [(s.key, s.label) for s in source]


def test_what_is_left_plain_or_left_out_is_warned_of(media, tmp_path):
    with pytest.warns(UserWarning, match="videos, point clouds and their images are NOT encrypted"):
        ff.write_datumaro([ff.Sample(media / "yard.mp4")], tmp_path / "a", encryption_key=KEY)
    with pytest.warns(UserWarning, match="copy of encrypted data is NOT encrypted"):
        ff.write_datumaro(open_sample("1.10-mixed-encrypted")[:1], tmp_path / "b")
    image = ff.Sample(media / "one.png", annotations=[ff.Label(1, object_id=3)])
    with pytest.warns(UserWarning, match="object ids are left out"):
        ff.write_datumaro([image], tmp_path / "c", release="1.4")
    write_datum(tmp_path / "lost", record("a", image_media("sub/gone.png")))
    with pytest.warns(UserWarning, match=r"missing \(1\), such as .*gone.png"):
        ff.convert(tmp_path / "lost", tmp_path / "d", to="datumaro")

    assert ff.open_dataset(tmp_path / "b").classes == ["car", "猫"]
    assert ff.open_dataset(tmp_path / "c")[0].annotations == [ff.Label(1)]
    assert ff.open_dataset(tmp_path / "d")[0].media.path == str(
        tmp_path / "d/images/s/sub/gone.png"
    )


def test_images_can_be_left_plain(media, tmp_path):
    samples = [ff.Sample(media / "one.png")]
    report = ff.write_datumaro(samples, tmp_path, encryption_key=KEY, encrypt_media=False)
    (sample,) = ff.open_dataset(tmp_path, encryption_key=KEY)

    assert (report.release, report.warnings) == ("1.11", [])
    assert Path(sample.media.path).read_bytes() == sample.media.read_bytes()


@pytest.mark.parametrize("to", ["datumaro", "datumaro_binary"])
def test_numpy_values_and_nan_become_plain_json(to, tmp_path):
    box = ff.Bbox(*np.float32([1, 2, 3, 4]), label=np.int64(1), attributes={"p": np.float32("nan")})
    sample = ff.Sample(b"v", anchor=np.int64(2), annotations=[box], fields={"a": np.arange(2)})
    ff.write_datumaro([sample], tmp_path, to=to)
    (read,) = ff.open_dataset(tmp_path)

    assert read.annotations == [ff.Bbox(1, 2, 3, 4, label=1, attributes={"p": None})]
    assert (read.fields, read.anchor) == ({"a": [0, 1]}, 2)


@pytest.mark.parametrize(
    ("sample", "options", "cause"),
    [
        ({"key": "first"}, {}, "a key of its own"),
        ({"fields": {1: 2}}, {}, "must be text"),
        ({"fields": {"a": b""}}, {}, "bytes has no JSON form"),
        ({"label": "cat"}, {}, "a name in categories"),
        ({"annotations": [{"bbox": 1}]}, {}, "not an annotation"),
        ({"annotations": [ff.Label(0, object_id=2**31)]}, {}, "cannot be written"),
        ({"annotations": [ff.Bbox(0, 0, 1, 1, label="car")]}, {}, "position among the categories"),
        ({"annotations": [ff.Polygon([0, 0, 1, 1])]}, {}, "three points"),
        ({"annotations": [ff.Cuboid2D([0] * 16)]}, {"release": "1.9"}, "release 1.10 or later"),
        ({"frame_range": (0, 2)}, {"release": "1.6"}, "whole videos; choose release 1.7"),
        ({}, {"release": "1.4"}, "video frames; choose release 1.5"),
        ({}, {"release": 1.10}, "must be text"),
        ({}, {"release": "2.0"}, "not known"),
        ({}, {"release": "1.12", "encryption_key": KEY}, "cannot read encrypted"),
        ({}, {"to": "datumaro", "encryption_key": KEY}, "Only datumaro_binary"),
        ({}, {"to": "coco"}, "not a format"),
        ({}, {"categories": ["a", "a"]}, "must differ"),
    ],
)
def test_a_refused_write_leaves_nothing_behind(sample, options, cause, tmp_path):
    samples = [ff.Sample(b"one", key="first", anchor=0), ff.Sample(b"two", **sample)]

    with pytest.raises(ff.OptionError, match=cause):
        ff.write_datumaro(samples, tmp_path / "out", **options)
    assert list(tmp_path.iterdir()) == []


def test_the_folder_appears_only_when_complete_and_is_never_replaced(tmp_path):
    out = tmp_path / "out"

    def samples():
        yield ff.Sample(b"one", key="../../up")
        assert not out.exists()

    ff.write_datumaro(samples(), out)
    with pytest.raises(ff.OptionError, match="already exists"):
        ff.write_datumaro([], out)
    with pytest.raises(ff.OptionError, match="cannot name a subset"):
        ff.write_datumaro({"../up": []}, tmp_path / "other")

    files = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*"))
    assert files == ["out/annotations/default.datum", "out/videos/default/up.mp4"]


def test_an_item_that_was_pointed_at_other_pictures_is_written_with_them(media, tmp_path):
    frames = [ff.Sample(media / "day/street.mp4", anchor=n) for n in range(3)]
    samples = ff.open_dataset(ff.write_datumaro(frames, tmp_path / "a").path)[:]
    samples[0].video, samples[1].anchor = media / "night/street.mp4", 5
    copy = ff.open_dataset(ff.write_datumaro(samples, tmp_path / "b").path)

    assert [item["media"]["shows"] for item in ours.describe(copy)] == [[12], [5], [2]]


def test_a_clip_ends_where_its_video_does(video_path, tmp_path):
    ff.write_datumaro([ff.Sample(video_path, frame_range=(50, n)) for n in (55, 90)], tmp_path)

    assert [sample.media.end_frame for sample in ff.open_dataset(tmp_path)] == [54, 59]


@pytest.mark.parametrize("key", ["../a", "a/.. /b", "/a", "C:a"])
def test_an_id_that_datumaro_refuses_is_kept_with_a_warning(key, tmp_path):
    with pytest.warns(UserWarning, match="refuses a dataset with an id such as"):
        ff.write_datumaro([ff.Sample(b"v", key=key)], tmp_path / "a")
    older = ff.write_datumaro([ff.Sample(b"v", key=key)], tmp_path / "b", release="1.12")

    assert (ff.open_dataset(tmp_path / "a")[0].key, older.warnings) == (key, [])


def test_the_paths_of_a_list_file_become_ids_that_datumaro_takes(video_path, tmp_path):
    (tmp_path / "lists").mkdir()
    (tmp_path / "a..b.mp4").write_bytes(video_path.read_bytes())
    (tmp_path / "lists/train.txt").write_text("../a..b.mp4 1\n")
    report = ff.convert(tmp_path / "lists/train.txt", tmp_path / "out", to="datumaro")

    assert (ff.open_dataset(report.path)[0].key, report.warnings) == ("_/a..b", [])
