"""Opening datasets that real Datumaro wrote, or that are put together byte by byte."""

import json
import pickle
import shutil
import struct
import threading
import tracemalloc

import pytest

import framefeed as ff
from framefeed.annotations import from_json
from framefeed.datasets.formats.datumaro import is_datumaro
from interop import content, ours
from tests.datumaro.fuzzing import fuzz
from tests.datumaro.helpers import (
    DATA,
    SAMPLES,
    annotation,
    block,
    copy_sample,
    frame_media,
    image_media,
    open_sample,
    record,
    values,
    video_media,
    write_datum,
)

BOX = annotation(6, struct.pack("<iiI4f", 0, 0, 4, 1, 2, 4, 6), '{"a":1}')
HUGE = struct.pack("<I", 2**32 - 1)


@pytest.mark.parametrize("name", SAMPLES)
def test_what_datumaro_exported_is_read(name):
    dataset = open_sample(name)
    items = content.ORDINARY[name.split("-")[1]]

    assert ours.describe(dataset) == content.as_read(items)
    assert (dataset.infos, dataset.categories) == (content.INFOS, content.CATEGORIES)
    assert dataset.classes == ["car", "猫"]
    assert dataset.ann_types == {each["type"] for item in items for each in item["annotations"]}
    assert values(dataset[:]) == values(dataset) == values(pickle.loads(pickle.dumps(dataset)))


def test_samples_say_which_frames_they_are():
    image, frame, _, clip, _, nothing, _ = open_sample("1.10-mixed-binary")

    assert (image.label, len(image.open())) == (1, 1)
    assert (frame.anchor, frame.frame_range, frame.label) == (11, (11, 12), None)
    assert len(frame.open()) == content.FRAMES
    assert (clip.anchor, clip.frame_range) == (None, (2, 10))
    with pytest.raises(ff.DatasetError, match="'nothing' has no image or video"):
        nothing.open()


def test_subsets_are_chosen_by_name_or_by_file():
    root = DATA / "1.10-mixed-json"

    assert ff.open_dataset(root).subsets == ["train", "検証"]
    assert ff.open_dataset(root / "annotations").subsets == ["train", "検証"]
    for one in (
        ff.open_dataset(root, subset="検証"),
        ff.open_dataset(root / "annotations/検証.json"),
    ):
        assert ours.describe(one) == content.as_read(content.ORDINARY["mixed"][-1:])
    with pytest.raises(ff.DatasetError, match=r"'val' is not there. Choose from \['train'"):
        ff.open_dataset(root, subset="val")


def test_subsets_that_disagree_are_refused(tmp_path):
    root = copy_sample("1.10-mixed-binary", tmp_path)
    write_datum(root, record("a"))

    with pytest.raises(ff.DatasetError, match="differ in their infos"):
        ff.open_dataset(root)


def test_other_annotations_are_not_taken_for_datumaro(tmp_path):
    root = copy_sample("1.10-mixed-json", tmp_path)
    coco = json.dumps({"images": [], "annotations": [], "categories": [{"id": 1}]})
    (root / "annotations/coco.json").write_text(coco)
    (root / "annotations/._train.json").write_bytes(b"\0\5\x16\7")

    assert ff.open_dataset(root).subsets == ["train", "検証"]
    for name in ("train", "検証"):
        (root / f"annotations/{name}.json").unlink()
    assert not is_datumaro(root)


@pytest.mark.slow
@pytest.mark.parametrize("beside_a_thread", [False, True])
def test_workers_find_the_same_items_and_the_same_damage(tmp_path, beside_a_thread):
    blobs = [record(f"{n}", frame_media(f"{n % 2}.mp4", n), [BOX] * n) * 2 for n in range(5)]
    write_datum(tmp_path / "good", *blobs)
    path = write_datum(tmp_path / "bad", *blobs, blobs[1][:-1])
    done = threading.Event()
    thread = threading.Thread(target=done.wait if beside_a_thread else int)
    thread.start()
    if not beside_a_thread:
        thread.join()
    try:
        dataset = ff.open_dataset(tmp_path / "good", workers=2)
        with pytest.raises(
            ff.DatasetError, match=f"offset {path.stat().st_size - len(blobs[1]) // 2 + 1}:"
        ):
            ff.open_dataset(tmp_path / "bad", workers=2)
    finally:
        done.set()
        thread.join()

    assert [(s.anchor, len(s.annotations)) for s in dataset[::2]] == [(n, n) for n in range(5)]
    assert [len(dataset[2].timeline.get(n) or ()) for n in range(5)] == [0, 2, 0, 6, 0]


def test_items_are_parsed_only_on_demand_and_share_nothing(tmp_path):
    write_datum(tmp_path, record("good", annotations=[BOX, BOX]) + record("bad", attributes="{"))
    dataset = ff.open_dataset(tmp_path)
    first, second = dataset[0].annotations
    first.attributes["a"] = second.attributes["a"] = 2

    assert dataset[0].annotations == [ff.Bbox(1, 2, 3, 4, label=0, attributes={"a": 1})] * 2
    with pytest.raises(
        ff.DatasetError, match=r"s.datum: damaged at the item at offset \d+: the JSON"
    ):
        dataset[1]


def test_annotations_without_object_ids_are_recognised(tmp_path):
    old = struct.pack("<Bqq", 1, 5, 0) + block("") + struct.pack("<i", 0)
    write_datum(tmp_path, record("none"), record("a", annotations=[old]) + record("b"))

    assert [s.annotations for s in ff.open_dataset(tmp_path)] == [[], [ff.Label(0, id=5)], []]


@pytest.mark.parametrize("name", ["1.10-mixed-binary", "1.10-mixed-encrypted", "1.10-mixed-json"])
def test_a_file_cut_anywhere_is_refused_with_an_offset(name, tmp_path):
    root = copy_sample(name, tmp_path)
    (path,) = root.glob("annotations/train.*")
    data = path.read_bytes()
    for size in range(0, len(data), 11):
        path.write_bytes(data[:size])
        with pytest.raises(ff.DatasetError, match=rf"{path.name}: damaged at offset \d+"):
            ff.open_dataset(root, encryption_key=content.KEY if "encrypted" in name else None)


def shape(number, count, rest=b""):
    return annotation(number, struct.pack(f"<iiI{count}f", 0, 0, count, *[0] * count) + rest)


def mask(height, width, counts):
    return annotation(2, struct.pack("<4i", 0, 0, height, width) + block(counts))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (HUGE + b"id", "past the end"),
        (record("a")[:-4] + HUGE, "past the end"),
        (record("a", struct.pack("<I", 6) + block("a.pcd") + HUGE), "of the kind 0"),
        (
            record("a", annotations=[annotation(4, struct.pack("<iiI", 0, 0, 2**31))]),
            "past the end",
        ),
        (record("a", struct.pack("<I", 9)), "unknown kind 9"),
        (record("a", annotations=[annotation(12, b"")]), "unknown type 12"),
        (record("a", annotations=[shape(6, 6)]), "bbox annotation has 6 coordinates"),
        (record("a", annotations=[shape(4, 7)]), "polygon annotation has 7"),
        (record("a", annotations=[shape(3, 2, struct.pack("<Ii", 1, 3))]), "visibility"),
        (record("a", annotations=[mask(2**31 - 1, 2**31 - 1, "06")]), "do not add up"),
        (record("a", annotations=[mask(3, 2, "0~")]), "not run-length text"),
        (record("a", image_media("a.png", 0, 5)), "cannot be 5x0"),
        (record("a", struct.pack("<I", 5) + block("v") + struct.pack("<3I", 0, 0, 9)), "no clip"),
        (record(b"\xff"), "not UTF-8"),
        (record(""), "no id"),
        (record("a", attributes=" {} {}"), "not one object"),
        (record("a", attributes="[" * 100_000), "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_inconsistent_record_is_named_and_allocates_little(bad, cause, tmp_path):
    path = write_datum(tmp_path, record("first", annotations=[BOX]) + bad)
    offset = path.stat().st_size - len(bad)
    tracemalloc.start()
    try:
        with pytest.raises(ff.DatasetError, match=f"s.datum: .* offset {offset}: .*{cause}"):
            list(ff.open_dataset(tmp_path))
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"version": "2.0"}, "version is '2.0'"), ({"media_type": 6}, "not all media is point_cloud")],
)
def test_an_inconsistent_header_is_refused(options, cause, tmp_path):
    write_datum(tmp_path, record("a", image_media("a.png")), **options)

    with pytest.raises(ff.DatasetError, match=rf"offset \d+: .*{cause}"):
        ff.open_dataset(tmp_path)


def test_a_file_that_was_replaced_is_not_misread(tmp_path):
    write_datum(tmp_path, record("a"))
    saved = pickle.dumps(ff.open_dataset(tmp_path))
    write_datum(tmp_path, record("b") + record("c"))

    with pytest.raises(ff.DatasetError, match="changed since it was opened"):
        pickle.loads(saved)[0]


@pytest.mark.parametrize("way", ["dots", "backslashes", "absolute", "link"])
def test_no_path_leads_outside_unless_root_allows_it(way, media, tmp_path):
    root, outside = tmp_path / "set", tmp_path / "set-other"
    (root / "images/s").mkdir(parents=True)
    outside.mkdir()
    shutil.copy(media / "two.png", outside)
    (root / "images/s/link.png").symlink_to(outside / "two.png")
    stored = {
        "dots": "../../../set-other/two.png",
        "backslashes": r"..\..\..\set-other\two.png",
        "absolute": str(outside / "two.png"),
        "link": "link.png",
    }[way]
    write_datum(root, record("a", image_media(stored), [BOX]))
    dataset = ff.open_dataset(root)

    assert len(dataset[0].annotations) == 1
    for read in (
        dataset[0].open,
        dataset[0].media.read_bytes,
        lambda: list(ff.Loader(dataset, workers=0)),
        lambda: ff.convert(root, tmp_path / "out", to="datumaro"),
    ):
        with pytest.raises(ff.DatasetError, match=r"outside the dataset.*root="):
            read()
    assert content.number_shown(ff.open_dataset(root, root=outside)[0].open()[0]) == 2


@pytest.mark.parametrize(
    ("stored", "place"),
    [
        (frame_media("v.mp4"), "videos/v.mp4"),
        (image_media("/old/export/images/s/sub/a.png"), "images/s/sub/a.png"),
        (video_media("/was/v.mp4"), "videos/s/v.mp4"),
    ],
    ids=["1.5", "1.1.0", "1.7.0"],
)
def test_media_is_found_where_older_releases_put_it(stored, place, tmp_path):
    write_datum(tmp_path, record("a", stored))
    (tmp_path / place).parent.mkdir(parents=True)
    (tmp_path / place).write_text("found")

    assert ff.open_dataset(tmp_path)[0].media.read_bytes() == b"found"


@pytest.mark.parametrize(
    ("media_of", "folder"),
    [(frame_media, "videos"), (video_media, "videos"), (image_media, "images")],
)
def test_a_namesake_does_not_stand_in_for_a_file_outside(media_of, folder, tmp_path):
    for name in ("set", "other"):
        (tmp_path / name / folder / "s").mkdir(parents=True)
        (tmp_path / name / folder / "s/a").write_text(name)
    write_datum(tmp_path / "set", record("a", media_of(f"{tmp_path}/other/{folder}/s/a")))

    with pytest.raises(ff.DatasetError, match="outside the dataset"):
        ff.open_dataset(tmp_path / "set")[0].media.read_bytes()
    assert ff.open_dataset(tmp_path / "set", root=tmp_path)[0].media.read_bytes() == b"other"


def test_a_namesake_does_not_stand_in_for_a_missing_video(tmp_path):
    stored = [video_media("/day/v"), video_media("/night/v"), frame_media("old/videos/s/v")]
    write_datum(tmp_path, *(record(f"{n}", each) for n, each in enumerate(stored)))
    (tmp_path / "videos/s").mkdir(parents=True)
    (tmp_path / "videos/s/v").touch()

    assert [sample.media.exists for sample in ff.open_dataset(tmp_path)] == [False] * 3


def test_media_that_was_never_saved_has_no_path(tmp_path):
    write_datum(tmp_path, record("a", image_media("/NOT/A/REAL/PATH")))
    (sample,) = ff.open_dataset(tmp_path)

    assert (sample.media.path, sample.media.exists, sample.video) == (None, False, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("style", [{"indent": "\t", "sort_keys": True}, {"ensure_ascii": False}])
def test_json_is_read_however_an_editor_saved_it(encoding, style, tmp_path):
    root = copy_sample("1.10-mixed-json", tmp_path)
    for path in root.glob("annotations/*"):
        form = json.loads(path.read_bytes())
        path.write_text(json.dumps(form, **style) + "\n", encoding, newline="\r\n")

    assert values(ff.open_dataset(root)) == values(open_sample("1.10-mixed-json"))


def test_whole_numbers_may_have_a_point_and_masks_plain_counts(tmp_path):
    root = copy_sample("1.10-mixed-json", tmp_path)
    for path in root.glob("annotations/*"):
        path.write_text(json.dumps(json.loads(path.read_bytes(), parse_int=float)))
    dataset = ff.open_dataset(root)
    plain = from_json({"type": "mask", "rle": {"counts": [1, 2, 3], "size": [3, 2]}})

    assert values(dataset) == values(open_sample("1.10-mixed-json"))
    assert dataset.categories == content.CATEGORIES
    assert plain.image.tolist() == [[0, 0], [1, 0], [1, 0]]


def test_an_emptied_file_does_not_turn_the_set_into_a_folder_of_videos(tmp_path):
    root = copy_sample("1.10-mixed-json", tmp_path)
    for path in root.glob("annotations/*"):
        path.write_text("")

    with pytest.raises(ff.DatasetError, match="truncated"):
        ff.open_dataset(root)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"frame_index":11', '"frame_index":"11"', '"frame_index" must be a whole number'),
        ('"frame_index":11', '"frame_index":-1', "cannot be -1"),
        ('"type":"ellipse"', '"type":11', '"type" must be text'),
        ('"bbox":[11.5,', '"bbox":[', '"bbox" must be 4 numbers'),
        ('"dir_every.png"', r'"\ud800.png"', "not UTF-8"),
        ('"step":3', '"step":0', "no clip"),
        ('"id":"late",', '"id":"late",,', "not valid JSON"),
    ],
)
def test_bad_json_is_refused_with_its_place(old, new, cause, tmp_path):
    path = copy_sample("1.10-mixed-json", tmp_path) / "annotations/train.json"
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))

    with pytest.raises(ff.DatasetError, match=rf"train.json: damaged at .*offset \d+.*{cause}"):
        list(ff.open_dataset(path))


@pytest.mark.slow
def test_mutated_files_are_read_or_refused_clearly(tmp_path):
    outcomes = fuzz(tmp_path, range(900))

    assert outcomes["read"] > 50 and outcomes["refused"] > 300
