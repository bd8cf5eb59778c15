"""What has changed since an index was saved is noticed, and never misread."""

import os
import shutil
import struct
import sys
from unittest.mock import patch

import pytest

import framefeed as ff
from framefeed.datasets.opening import scan_dataset
from tests.datasets.saved.helpers import (
    contents,
    fresh_contents,
    index,
    index_pack,
    members_of,
    only_the_index,
    write_shards,
    write_tar,
)
from tests.support import barcode_video, write_video

beside_or_not = pytest.mark.parametrize("beside", [False, True])


def overwrite_unseen(path, data):
    """Other bytes, with the same size and time of modification."""
    status = path.stat()
    assert len(data) == status.st_size
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.fixture
def pack(class_folder, tmp_path):
    write_shards(tmp_path / "pack", sorted(class_folder.rglob("*.mp4")))
    index_pack(tmp_path / "pack")
    return tmp_path / "pack"


@beside_or_not
def test_a_replaced_video_is_read_as_it_is_now(folder, beside):
    index(folder, beside=beside)
    dataset = ff.open_dataset(folder)

    write_video(folder / "a" / "1.mp4", 25, first=900, gop=5)

    for each in (dataset, ff.open_dataset(folder)):
        assert contents(each)[1][1][-1] == {None: [900, 924]}


@beside_or_not
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
@pytest.mark.slow
def test_so_is_one_of_the_same_size_and_time(tmp_path, beside, suffix):
    old, new = (barcode_video(n, first=n, suffix=suffix) for n in (30, 20))
    path = tmp_path / "set" / f"a{suffix}"
    path.parent.mkdir()
    path.write_bytes(old)
    index(path.parent, beside=beside)

    overwrite_unseen(path, new.ljust(len(old), b"\0"))

    assert contents(ff.open_dataset(path.parent))[1][0][-1] == {None: [20, 39]}


def test_so_is_one_turned_by_an_edit_of_its_header(folder):
    index(folder)
    path = folder / "a" / "0.mp4"
    data = bytearray(path.read_bytes())
    struct.pack_into(">5i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -1 << 16, 0)

    overwrite_unseen(path, data)

    assert ff.open_dataset(folder)[0].open().metadata.rotation == 90


def test_files_that_are_only_touched_keep_their_tables(folder):
    write_video(folder / "a" / "2.mkv", 20)
    index(folder)
    expected = fresh_contents(folder)

    for path in folder.rglob("*"):
        os.utime(path, (5, 5))

    with only_the_index():
        assert contents(ff.open_dataset(folder)) == expected


CHANGES = {
    "added": lambda folder: shutil.copy(folder / "a/0.mp4", folder / "b/00.mp4"),
    "removed": lambda folder: (folder / "b/2.mp4").unlink(),
    "moved": lambda folder: (folder / "b/2.mp4").rename(folder / "c/2.mp4"),
    "new class": lambda folder: (folder / "aa").mkdir(),
    "class removed": lambda folder: shutil.rmtree(folder / "a"),
    "deep": lambda folder: shutil.copy(folder / "a/0.mp4", folder / "c/x/y/7.mp4"),
}


@beside_or_not
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.slow
def test_a_changed_folder_is_listed_again(folder, change, beside):
    (folder / "c/x/y").mkdir(parents=True)
    index(folder, beside=beside)
    before = fresh_contents(folder)

    CHANGES[change](folder)

    with pytest.warns(UserWarning, match="has changed since it was indexed"):
        assert contents(ff.open_dataset(folder)) == fresh_contents(folder) != before


def test_indexing_again_reads_only_what_changed(folder):
    index(folder)
    CHANGES["added"](folder)
    write_video(folder / "c" / "5.mp4", 10)
    with pytest.warns(UserWarning):
        stale = ff.open_dataset(folder)
    with only_the_index():
        assert len(stale[0].open()) == 40

    report = index(folder)

    assert (report.num_videos, report.num_reused) == (7, 5)
    expected = fresh_contents(folder)
    with only_the_index():
        assert contents(ff.open_dataset(folder)) == expected


def test_a_video_that_arrives_just_after_the_listing_is_not_lost(folder):
    def scan_then_add(*arguments, **options):
        dataset = scan_dataset(*arguments, **options)
        CHANGES["added"](folder)
        return dataset

    with patch.object(sys.modules[ff.index.__module__], "scan_dataset", scan_then_add):
        index(folder)

    assert len(ff.open_dataset(folder)) == 7


def test_an_edited_list_is_read_again(folder):
    listing = folder / "list.txt"
    listing.write_text("a/0.mp4 1\nb/2.mp4 2\n")
    index(listing)

    overwrite_unseen(listing, b"a/1.mp4 7\nb/2.mp4 2\n")

    with pytest.warns(UserWarning, match="list.txt has changed"):
        assert contents(ff.open_dataset(listing))[1][0][:2] == ("a/1", 7)


@pytest.mark.parametrize("source", ["", "*.tar"])
@pytest.mark.parametrize("change", ["added", "removed", "reordered", "relabelled"])
@pytest.mark.slow
def test_changed_shards_are_listed_again(class_folder, tmp_path, source, change):
    videos = sorted(class_folder.rglob("*.mp4"))
    first, _ = write_shards(tmp_path / "tars", videos)
    source = tmp_path / "tars" / source
    index(source)
    before = fresh_contents(source)

    if change == "removed":
        first.unlink()
    elif change == "relabelled":
        write_tar(first, members_of(videos[:3]) | {"1.cls": b"8"})
    else:
        write_tar(first.with_stem("2") if change == "added" else first, members_of(videos[2::-1]))

    with pytest.warns(UserWarning, match="has changed"):
        assert contents(ff.open_dataset(source)) == fresh_contents(source) != before


def test_a_shard_that_changes_after_opening_is_refused(class_folder, tmp_path):
    videos = sorted(class_folder.rglob("*.mp4"))
    first, _ = write_shards(tmp_path / "tars", videos)
    index(first.parent)
    dataset = ff.open_dataset(first.parent)

    write_tar(first, members_of(videos[2::-1]))

    with pytest.raises(ff.SourceError, match="has changed"):
        dataset[0].open()[0]


@pytest.mark.parametrize("kind", ["pack", "folder"])
def test_an_index_beside_the_data_travels_with_it(pack, folder, tmp_path, cache, kind):
    index(folder, beside=True)
    original = {"pack": pack, "folder": folder}[kind]
    expected = fresh_contents(original)

    copy = shutil.copytree(original, tmp_path / "else [where]", copy_function=shutil.copyfile)
    shutil.rmtree(original)

    with only_the_index():
        assert contents(ff.open_dataset(copy)) == expected
    assert not cache.exists()


def test_a_packs_index_depends_on_its_shards_alone(pack, tmp_path):
    copy = shutil.copytree(pack, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "README").write_text("Other files do not matter.")

    with open(index_pack(copy), "rb") as again:
        assert again.read() == (pack / "framefeed-index.npz").read_bytes()
    with only_the_index():
        assert len(ff.open_dataset(copy)) == 6


@pytest.mark.parametrize("change", ["added", "removed", "swapped"])
def test_a_changed_pack_is_listed_again(pack, change):
    before = fresh_contents(pack)
    if change == "added":
        shutil.copy(pack / "0.tar", pack / "2.tar")
    elif change == "removed":
        (pack / "0.tar").unlink()
    else:
        for old, new in ("02", "10", "21"):
            (pack / f"{old}.tar").rename(pack / f"{new}.tar")

    with pytest.warns(UserWarning, match="has changed"):
        assert contents(ff.open_dataset(pack)) == fresh_contents(pack) != before


def test_edits_in_the_middle_of_a_packs_shard_are_never_misread(tmp_path):
    video, short = barcode_video(40), barcode_video(9, first=700)
    members = {
        f"{n}.{kind}": data for n in range(9) for kind, data in [("cls", b"1"), ("mp4", video)]
    }
    shard = write_tar(tmp_path / "pack" / "0.tar", members)
    index_pack(shard.parent)

    write_tar(shard, members | {"2.cls": b"7", "3.mp4": short.ljust(len(video), b"\0")})

    dataset = ff.open_dataset(shard.parent)
    for position in (2, 3):
        with pytest.raises(ff.DatasetError, match=f"sample '{position}' has changed"):
            dataset[position]
    assert len(dataset[4].open()) == 40
    index(shard.parent)
    dataset = ff.open_dataset(shard.parent)
    assert (dataset[2].label, len(dataset[3].open())) == (7, 9)
