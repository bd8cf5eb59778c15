"""Indexes of datasets behind URLs."""

import os
import shutil

import pytest

import framefeed as ff
from tests.datasets.saved.helpers import (
    contents,
    fresh_contents,
    index,
    index_pack,
    only_the_index,
    write_shards,
)
from tests.support import barcode_video, read_barcodes, write_video


@pytest.fixture(scope="module")
def ten_minutes(tmp_path_factory):
    """A group of 50 frames, whose packets are repeated."""
    import av

    folder = tmp_path_factory.mktemp("long")
    with (
        av.open(write_video(folder / "group.mp4", 50, gop=50)) as group,
        av.open(folder / "long.mp4", "w") as output,
    ):
        stream = output.add_stream_from_template(group.streams.video[0])
        packets = [each for each in group.demux() if each.size]
        length = group.streams.video[0].duration
        for turn in range(300):
            for each in packets:
                copy = av.Packet(bytes(each))
                copy.stream, copy.time_base, copy.is_keyframe = (
                    stream,
                    each.time_base,
                    each.is_keyframe,
                )
                copy.pts, copy.dts = each.pts + turn * length, each.dts + turn * length
                output.mux(copy)
    return folder / "long.mp4"


@pytest.fixture
def pack(class_folder, web):
    write_shards(web.root / "pack", sorted(class_folder.rglob("*.mp4")))
    index_pack(web.root / "pack")
    return web.root / "pack"


@pytest.mark.parametrize("validator", ["Last-Modified", None])
@pytest.mark.slow
def test_a_clip_from_ten_minutes_transfers_under_five_percent(web, ten_minutes, validator):
    web.validator = validator
    shutil.copy(ten_minutes, web.root)
    url, size = f"{web.url}/long.mp4", ten_minutes.stat().st_size
    index(url)
    assert web.sent < 1.5 * size
    web.reset_counts()

    with only_the_index(), ff.open_dataset(url)[0].open() as video:
        wanted = range(9030, 9094, 4)
        assert list(read_barcodes(video[wanted])) == [each % 50 for each in wanted]

    assert video.metadata.duration_seconds == pytest.approx(600, abs=0.1)
    assert web.sent < 0.05 * size
    assert len(web.requests) <= (3 if validator else 8)


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
def test_a_replaced_remote_video_is_read_as_it_is_now(web, validator):
    web.validator = validator
    path = write_video(web.root / "a.mp4", 30)
    index(f"{web.url}/a.mp4")

    path.write_bytes(barcode_video(20, first=300).ljust(path.stat().st_size, b"\0"))
    os.utime(path, (5, 5))

    assert contents(ff.open_dataset(f"{web.url}/a.mp4"))[1][0][-1] == {None: [300, 319]}


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("listings", [True, False])
def test_an_uploaded_pack_opens_by_its_index(web, pack, listings, ranges):
    web.listings, web.ranges = listings, ranges
    expected = fresh_contents(pack)

    with only_the_index():
        assert contents(ff.open_dataset(f"{web.url}/pack")) == expected


def test_a_listing_by_earlier_rules_serves_where_nothing_can_be_listed(web, pack):
    folder = pack.with_name("ids")
    write_video(folder / "deep/one.mkv", 5)
    (folder / "list.csv").write_text("video,label\none,3\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("framefeed.datasets.saved.index_writing.LISTING_RULES", 1)
        index(folder / "list.csv", beside=True)
    web.listings = False

    (sample,) = ff.open_dataset(f"{web.url}/ids/list.csv")

    assert (sample.video, sample.label) == (f"{web.url}/ids/deep/one.mkv", 3)


def test_a_remote_index_is_fetched_once_for_each_version(web, pack, cache):
    ff.open_dataset(f"{web.url}/pack")
    web.reset_counts()
    ff.open_dataset(f"{web.url}/pack")
    assert [wanted for target, wanted in web.requests if "index" in target] == ["bytes=0-4095"]

    (pack / "1.tar").unlink()
    index_pack(pack)

    assert len(ff.open_dataset(f"{web.url}/pack")) == 3
    assert len(list(cache.iterdir())) == 1


def test_a_pack_that_cannot_be_listed_can_be_indexed_where_it_is(web, pack):
    url, expected = f"{web.url}/pack", fresh_contents(pack)
    assert index(url).num_reused == 6

    with only_the_index():
        dataset = ff.open_dataset(url)
        web.reset_counts()
        dataset[4].open()
        assert len(web.requests) == 1
        assert contents(dataset) == expected


@pytest.mark.parametrize("kind", ["pack", "folder"])
@pytest.mark.parametrize("uploaded", [True, False])
@pytest.mark.slow
def test_datasets_on_s3(bucket, folder, tmp_path, kind, uploaded):
    local = folder if kind == "folder" else tmp_path / "pack"
    added = write_shards(tmp_path / "pack", sorted(folder.rglob("*.mp4")))[0]
    added = folder / "a" / "0.mp4" if kind == "folder" else added
    if uploaded:
        index(local, beside=True) if kind == "folder" else index_pack(local)
    url, expected = bucket.put_folder(local, "data"), fresh_contents(local)
    if not uploaded:
        index(url)

    with only_the_index():
        assert contents(ff.open_dataset(url)) == expected

    bucket.put(f"data/d/9{added.suffix}", added.read_bytes())
    with pytest.warns(UserWarning, match="has changed"):
        assert len(ff.open_dataset(url)) > 6


@pytest.mark.parametrize("form", ["http://me:{}@{}/a.mp4", "http://{1}/a.mp4?token={0}"])
@pytest.mark.parametrize("listed", [True, False])
def test_credentials_stay_out_of_the_index(web, tmp_path, form, listed):
    write_video(web.root / "a.mp4", 10)
    source = form.format("hunter2secret", web.url.removeprefix("http://"))
    if listed:
        (tmp_path / "list.txt").write_text(f"{source} 3\n")
        source = tmp_path / "list.txt"

    report = index(source)

    with open(report.path, "rb") as file:
        assert b"hunter2" not in file.read() + repr(report).encode()
    sample = ff.open_dataset(source)[0]
    with only_the_index():
        assert len(sample.open()) == 10


def test_nothing_is_written_to_a_url(web):
    with pytest.raises(ff.OptionError, match="nothing is written to a URL"):
        ff.index(f"{web.url}/set", beside=True)
    assert web.requests == []
