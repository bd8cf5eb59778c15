"""Keys, labels, fields, ranges, cameras and shared videos, with and without the saved index."""

import functools
import http.server
import io
import itertools
import json
import subprocess
import tarfile
import threading

import numpy as np
import pytest
import webdataset
from PIL import Image

import framefeed as ff
from tests.packing.helpers import barcodes, members
from tests.support import render


@pytest.fixture(params=["indexed", "tars alone"])
def through_pack(request, tmp_path):
    """Packs into `tmp_path / "0"`, then "1", and opens the result."""
    numbers = itertools.count()

    def run(source, **options):
        out = tmp_path / str(next(numbers))
        ff.pack(source, out, **{"workers": 0, **options})
        if request.param == "tars alone":
            for other in set(out.iterdir()) - set(out.glob("*.tar")):
                other.unlink()
        return ff.open_dataset(out)

    return run


@pytest.mark.parametrize("transcode", [False, True])
def test_a_folder_keeps_its_order_keys_labels_and_classes(class_folder, through_pack, transcode):
    options = {"transcode": True, "short_side": 48} if transcode else {}

    packed = through_pack(class_folder, shard_bytes=10_000, **options)

    assert packed.classes == ["a", "b", "c"]
    for number, (sample, source) in enumerate(
        zip(packed, ff.open_dataset(class_folder), strict=True)
    ):
        assert (sample.key, sample.label, dict(sample.fields)) == (source.key, source.label, {})
        assert barcodes(sample) == list(range(100 * number, 100 * number + 40))


def test_a_plain_sample_is_only_a_video_and_a_label(tiny, tmp_path):
    ff.pack([ff.Sample(tiny[0], key="cats/1", label=3)], tmp_path, workers=0)

    assert list(members(tmp_path)) == ["__framefeed__", "cats/1.cls", "cats/1.mp4"]


KEYS = [
    *["v1.2/a.b.c", "same", "same", "same~2", "a%2Eb", "a.b", None, "", "000000006"],
    *["../../up", "/absolute", "a//b/", "__hidden__", "__MACOSX/a", ".dot", "ünï çødé\n", "\udcff"],
    *["x" * 300, "/".join(["long" * 20] * 4)],
]


def test_any_key_survives_and_extracts_inside_the_folder(tiny, through_pack, tmp_path):
    samples = [ff.Sample(tiny[0].read_bytes() + bytes(n), key=key) for n, key in enumerate(KEYS)]

    assert [sample.key for sample in through_pack(samples)] == KEYS

    shard = tmp_path / "0" / "shard-000000.tar"
    others = list(webdataset.WebDataset([str(shard)], shardshuffle=False))
    assert [sample["mp4"] for sample in others] == [sample.video for sample in samples]
    (tmp_path / "extracted").mkdir()
    subprocess.run(["tar", "xf", shard], cwd=tmp_path / "extracted", check=True)
    assert len(list((tmp_path / "extracted").rglob("*.mp4"))) == len(KEYS)


def test_labels_of_any_kind(tiny, through_pack):
    labels = [0, -1, np.int64(7), None, "walk", "12", 0.5, True, [1, 4], {"verb": 2}]
    samples = [ff.Sample(tiny[0], label=label) for label in [*labels, np.eye(2, dtype="f4")]]

    *plain, array = through_pack(samples)

    assert [sample.label for sample in plain] == labels
    assert plain[7].label is True
    assert array.label.dtype == np.float32 and np.array_equal(array.label, np.eye(2))
    assert not any(sample.fields for sample in [*plain, array])


FIELDS = {
    "txt": "a caption",
    "json": {"url": "u", "scores": [1, 2.5, None]},
    "Caption Text": "with ünïcode",
    "cls": "not the label",
    "mp4": b"not the video",
    "id": b"\x00\x01",
    "framefeed.json": [1],
    "empty": b"",
    "fps": 29.97,
    "nothing": None,
    "action": np.arange(6, dtype=np.float32).reshape(2, 3),
    "Odd/Name": np.array([True, False]),
    "state": {"joints": np.arange(3), "file": np.ones(1), "allow_pickle": np.zeros(2)},
}


def test_fields_of_any_kind_survive_packing_twice(tiny, through_pack):
    once = through_pack([ff.Sample(tiny[1], label=2, fields=FIELDS)])
    twice = through_pack(once, transcode=True)

    for (sample,) in (once, twice):
        np.testing.assert_equal(dict(sample.fields), FIELDS)
        assert sample.fields["action"].dtype == np.float32
        assert (sample.label, barcodes(sample)[0]) == (2, 100)


def test_the_members_of_foreign_shards_are_copied_as_they_are(tiny, through_pack, tmp_path):
    extras = {"json": b'{ "a":1 }', "txt": b"words", "pyd": b"\x80never unpickled"}
    with tarfile.open(tmp_path / "in.tar", "w") as archive:
        for number, label in enumerate([b"dog", b"cat"]):
            for field, data in {"mp4": tiny[number].read_bytes(), "cls": label, **extras}.items():
                header = tarfile.TarInfo(f"{number}.{field}")
                header.size = len(data)
                archive.addfile(header, io.BytesIO(data))
    source = ff.open_dataset(tmp_path / "in.tar")

    packed = through_pack(tmp_path / "in.tar")

    assert (packed.classes, [sample.label for sample in packed]) == (["cat", "dog"], [1, 0])
    assert [dict(each.fields) for each in packed] == [dict(each.fields) for each in source]
    assert {field: members(tmp_path / "0")[f"1.{field}"] for field in extras} == extras


@pytest.mark.parametrize(
    "fields",
    [{"f": object()}, {"f": np.array([{}])}, {"f": np.ma.masked_equal([1, 2], 2)}, {1: "a"}],
)
def test_a_field_that_cannot_be_stored_whole_is_refused_at_once(tiny, tmp_path, fields):
    samples = [ff.Sample(tiny[0]), ff.Sample(tiny[1], key="odd", fields=fields)]

    with pytest.raises(ff.OptionError, match=r"'odd'.*JSON values or arrays"):
        ff.pack(samples, tmp_path / "out", workers=0)

    assert not (tmp_path / "out").exists()


def test_cameras_keep_their_names_ranges_and_anchors(tiny, through_pack):
    ranges, anchors = {"left": (2, 9), "Wrist Cam": (1, None)}, {"left": 4, "Wrist Cam": 5}
    samples = [
        ff.Sample({"left": tiny[0], "Wrist Cam": tiny[1]}, frame_range=ranges, anchor=anchors),
        ff.Sample({"only": tiny[2]}, frame_range=(3, 5), anchor=np.int64(4)),
        ff.Sample({"a": tiny[3], "b": tiny[3]}),
    ]

    both, single, twins = through_pack(samples, transcode=True)

    assert (list(both.video), both.frame_range, both.anchor) == (list(ranges), ranges, anchors)
    assert [barcodes(both, name)[0] for name in ranges] == [0, 100]
    assert (list(single.video), single.frame_range, single.anchor) == (["only"], (3, 5), 4)
    assert [barcodes(twins, name)[0] for name in "ab"] == [300, 300]


@pytest.mark.parametrize("transcode", [False, True])
@pytest.mark.parametrize("form", [str, lambda path: path.read_bytes()], ids=["paths", "bytes"])
@pytest.mark.slow
def test_a_shared_video_is_stored_once(tiny, through_pack, tmp_path, transcode, form):
    samples = [
        ff.Sample(form(tiny[n % 2]), key=f"s{n}", frame_range=(n // 2, n // 2 + 1))
        for n in range(24)
    ]

    packed = through_pack(samples, transcode=transcode)
    again = through_pack(packed)

    for folder, dataset in (("0", packed), ("1", again)):
        assert [p for p in members(tmp_path / folder) if p.endswith("mp4")] == ["s0.mp4", "s1.mp4"]
        assert [sample.key for sample in dataset] == [sample.key for sample in samples]
        shown = [barcodes(sample)[sample.frame_range[0]] for sample in dataset]
        assert shown == [100 * (n % 2) + n // 2 for n in range(24)]
    note = json.loads(members(tmp_path / "0")["s5.framefeed.json"])
    assert note["links"] == {"mp4": "s1.mp4"}


def test_samples_that_share_a_video_share_a_shard(tiny, through_pack, tmp_path):
    uses = [{"a": 0}, {"a": 1}, {"a": 2}, {"a": 0, "b": 2}, {"a": 1}]
    samples = [
        ff.Sample({name: tiny[v] for name, v in use.items()}, key=str(n))
        for n, use in enumerate(uses)
    ]

    packed = through_pack(samples, shard_bytes=1)

    assert [sample.key for sample in packed] == ["0", "2", "3", "1", "4"]
    assert [len(ff.open_dataset(tar)) for tar in sorted(tmp_path.glob("0/*.tar"))] == [3, 2]


@pytest.fixture
def served(tiny):
    """The URL of the folder of `tiny`, on loopback."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def translate_path(self, path):
            return super().translate_path(path.replace("video?id=", ""))

        def log_message(self, *arguments):
            pass

    handler = functools.partial(Handler, directory=tiny[0].parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
        thread.join()


@pytest.mark.parametrize("transcode", [False, True])
@pytest.mark.slow
def test_sources_of_every_kind(tiny, served, tmp_path, transcode):
    Image.fromarray(render(700)).save(image := io.BytesIO(), "JPEG")
    urls = [f"{served}/0.mp4", f"{served}/video?id=1.mp4", f"{served}/video?id=2.mp4"]
    with tiny[5].open("rb") as file:
        sources = [*urls, tiny[3].read_bytes(), tiny[4], file, image.getvalue(), f"{served}/no.mp4"]

        samples = tuple(map(ff.Sample, sources))
        report = ff.pack(samples, tmp_path, transcode=transcode, workers=int(transcode))

    firsts = [barcodes(sample)[0] for sample in ff.open_dataset(tmp_path)]
    assert firsts == [0, 100, 200, 300, 400, 500, 700]
    assert [each.sample_index for each in report.left_out] == [7]
    assert ("000000006.jpg" in members(tmp_path)) != transcode


def test_a_pack_can_be_moved(class_folder, tmp_path):
    ff.pack(class_folder, tmp_path / "here", workers=0)

    moved = (tmp_path / "here").rename(tmp_path / "there")

    assert barcodes(ff.open_dataset(moved)[4])[:2] == [400, 401]


@pytest.mark.parametrize("how", ["slice", "select"])
def test_a_part_of_a_dataset_keeps_the_classes(class_folder, through_pack, how):
    dataset = ff.open_dataset(class_folder)
    folders = sorted(path.name for path in class_folder.iterdir())

    packed = through_pack(dataset[:2] if how == "slice" else dataset.select([0, 1]))

    assert packed.classes == folders and len(folders) > 1
    assert [(each.key, each.label) for each in packed] == [
        (dataset[position].key, dataset[position].label) for position in (0, 1)
    ]


def test_samples_of_one_video_keep_their_own_timelines(tiny, through_pack, tmp_path):
    samples = [ff.Sample(tiny[0], key=key, anchor=0) for key in "abc"]
    for sample, label in zip(samples, (1, 2, 1), strict=True):
        sample.timeline = {1: [ff.Label(label)]}

    packed = through_pack(samples)

    assert [each.timeline.get(1)[0].label for each in packed] == [1, 2, 1]
    with tarfile.open(tmp_path / "0" / "shard-000000.tar") as shard:
        links = [each.name[0] for each in shard if each.islnk() and not each.name.endswith("mp4")]
    assert links == ["c"]
