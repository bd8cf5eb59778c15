"""What `open_dataset` takes a source for."""

import functools
import http.server
import io
import tarfile
import threading

import fsspec
import pytest

import framefeed as ff
from framefeed.datasets.opening import scan_dataset
from tests.support import read_barcode, shared_path


def shard(path, data=b""):
    """One sample, whose key is the file's stem."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        info = tarfile.TarInfo(f"{path.stem}.mp4")
        info.size = len(data)
        archive.addfile(info, io.BytesIO(data))


def keys(source, **options):
    return [sample.key for sample in ff.open_dataset(source, **options)]


@pytest.fixture
def shards(tmp_path, monkeypatch):
    for name in "train/08", "train/09", "train/10", "val/00", "odd/{1}[2]":
        shard(tmp_path / f"{name}.tar")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("train", ["08", "09", "10"]),
        ("train/{09..10}.tar", ["09", "10"]),
        ("~/train/0?.tar", ["08", "09"]),
        ("{val,train}/*0.tar", ["00", "10"]),
        ("**/*0.tar", ["10", "00"]),
        (["val/00.tar", "train/0*.tar"], ["00", "08", "09"]),
        (("val", "train/"), ["00", "08", "09", "10"]),
        ("odd/{1}[2].tar", ["{1}[2]"]),
    ],
)
def test_ways_to_name_shards(shards, source, expected):
    assert keys(source) == expected


def test_paths_may_come_from_a_generator_or_as_file_urls(shards):
    assert keys(shards.glob("val/*")) == keys((shards / "val").as_uri()) == ["00"]


def test_a_subset_is_a_subfolder(shards, class_folder):
    assert keys(".", subset="val") == ["00"]
    assert ff.open_dataset(class_folder.parent, subset=class_folder.name).classes == list("abc")


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("train/{09..11}.tar", {}, r"train/11\.tar: no such file"),
        ("train/*.tgz", {}, "nothing matches"),
        ("train/{09..10.tar", {}, "braces"),
        ("{0..99999}-{0..99999}.tar", {}, "Check the ranges"),
        ("${NOWHERE}/a.tar", {}, "WDS_NOWHERE"),
        (["val", "val/00.tar"], {}, "mixes"),
        ([], {}, "empty"),
        ("", {}, "no such file"),
        (3, {}, "not int"),
        ([ff.Sample("a.mp4")], {}, "dataset already"),
        (".", {"subset": "test"}, r"'test'.*\['odd', 'train', 'val'\]"),
        ("val/00.tar", {"subset": "val"}, "no subsets"),
        ("val", {"root": "."}, "root is only"),
        ("val", {"encryption_key": "k"}, "Leave encryption_key out"),
        ("val", {"workers": -1}, "workers=-1"),
    ],
)
def test_mistakes_are_named(shards, source, options, message):
    with pytest.raises(ff.FramefeedError, match=message):
        ff.open_dataset(source, **options)


@pytest.mark.parametrize("form", ["{}", "val/00.tar::{}", ["val/00.tar", "{}"]])
def test_a_command_is_refused_and_its_url_suggested(shards, form):
    command = "pipe:touch ran; aws s3 cp s3://bucket/s-{0..9}.tar -"
    source = form.format(command) if isinstance(form, str) else [form[0], command]

    with pytest.raises(ff.OptionError, match=r"pipe:.*never run.*s3://bucket/s-"):
        ff.open_dataset(source)
    assert not (shards / "ran").exists()


def test_videos_win_over_tars_beside_them(shards):
    (shards / "val/a.mp4").touch()

    with pytest.warns(UserWarning, match=r"00\.tar are not"):
        assert keys("val") == ["a"]


def test_an_unfinished_pack_is_refused(shards):
    (shards / "val/.framefeed-packing").mkdir()

    with pytest.raises(ff.DatasetError, match="unfinished"):
        ff.open_dataset("val")
    with pytest.warns(UserWarning, match="unfinished"):
        ff.open_dataset("val/*.tar")


def test_cameras_are_named_by_text():
    with pytest.raises(ff.OptionError, match="must be text"):
        ff.Sample({0: "front.mp4"})


def test_videos_may_be_named_one_by_one(class_folder):
    assert keys(class_folder / "b/3.mp4") == ["3"]
    dataset = ff.open_dataset(f"{class_folder}/{{c,a}}/[05].mp4")

    assert [(each.key, each.label) for each in dataset] == [("c/5", 1), ("a/0", 0)]
    with dataset[0].open() as video:
        assert read_barcode(video[0]) == 500


def test_a_datumaro_root_is_not_taken_for_a_folder_of_videos():
    root = shared_path("datumaro", "golden", "video_frames")

    assert {sample.subset for sample in ff.open_dataset(root, subset="val")} == {"val"}
    with pytest.raises(ff.DatasetError, match=r"holds the Datumaro file"):
        ff.open_dataset(root.parent)


def test_a_listing_says_what_it_rests_on(shards):
    (shards / "val/7.webm").touch()
    (shards / "val/list.txt").write_text("7 0\n")

    def rests_on(source):
        return {each.removeprefix(f"{shards}/") for each in scan_dataset(source).listed_from}

    assert rests_on("train/1*.tar") == {"train/1*.tar", "train/10.tar"}
    assert rests_on("odd") == {"odd", "odd/{1}[2].tar"}
    assert rests_on("val/list.txt") == {"val", "val/list.txt"}


class Handler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(params=["memory", "http"])
def remote(request, tmp_path, video_path):
    """The URL of a folder of shards, videos and a list."""
    data = video_path.read_bytes()
    for name in "shards/0.tar", "shards/1.tar":
        shard(tmp_path / name, data)
    for name in "videos/big dog/a#1.mp4", "videos/cat/b.MP4", "videos/cat/._b.mp4":
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(data)
    (tmp_path / "list.csv").write_text("videos\\big dog\\a#1.mp4;5\n")
    if request.param == "memory":
        store = fsspec.filesystem("memory")
        store.put(f"{tmp_path}/", "/opening", recursive=True)
        yield "memory://opening"
        store.rm("/opening", recursive=True)
        return
    pytest.importorskip("aiohttp")
    handler = functools.partial(Handler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("shards/{0..1}.tar", [("0", None), ("1", None)]),
        ("shards/*.tar", [("0", None), ("1", None)]),
        ("shards/", [("0", None), ("1", None)]),
        ("videos", [("big dog/a#1", 0), ("cat/b", 1)]),
        ("videos/cat/b.MP4", [("b", None)]),
        ("list.csv", [("videos/big dog/a#1", 5)]),
    ],
)
def test_every_kind_opens_from_a_url(remote, path, expected):
    dataset = ff.open_dataset(f"{remote}/{path}")

    assert [(sample.key, sample.label) for sample in dataset] == expected
    with dataset[0].open() as video:
        assert read_barcode(video[33]) == 33


def test_a_missing_remote_folder_is_not_found(remote):
    with pytest.raises(FileNotFoundError, match="nowhere: no such file or folder"):
        ff.open_dataset(f"{remote}/nowhere")


@pytest.mark.parametrize("remote", ["http"], indirect=True)
def test_a_signature_is_never_shown(remote):
    for path in "shards/0.tar", "videos/cat/b.MP4", "list.csv":
        dataset = ff.open_dataset(f"{remote}/{path}?token=secret")
        assert "secret" not in f"{dataset!r} {dataset[0]!r}"
    with pytest.raises(ff.OptionError, match=r"0\.tar") as caught:
        ff.open_dataset(f"{remote}/shards/0.tar?token=secret", subset="val")
    assert "secret" not in str(caught.value)


def test_wildcards_skip_hidden_and_system_files(remote, tmp_path):
    assert keys(f"{remote}/videos/cat/*") == ["b"]

    for name in "@eaDir/a.mp4", "cat/Thumbs.db", "cat/framefeed-index.npz", ".kept/x.mp4":
        (tmp_path / "videos" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "videos" / name).touch()
    dataset = ff.open_dataset(tmp_path / "videos/*/*")

    assert (len(dataset), dataset.classes) == (2, ["big dog", "cat"])
    assert keys(tmp_path / "videos/.kept/*") == keys(tmp_path / "videos/.k*/*") == ["x"]
