"""An index changes no result, and spares the work that it promises to."""

import dataclasses
import json
import os
import pickle
import shutil
import tracemalloc

import numpy as np
import pytest

import framefeed as ff
from framefeed.datasets.saved import records
from framefeed.datasets.saved.checksums import ContentChecksums
from framefeed.sources import FileSource, as_source
from framefeed.video.index.building import build_index
from framefeed.video.index.tables import Evidence
from tests.datasets.saved.helpers import (
    contents,
    fresh_contents,
    index,
    members_of,
    only_the_index,
    write_shards,
    write_tar,
)
from tests.support import CORPUS, CORPUS_DIR, corpus_files, read_barcodes, write_video


def frame_or_error(video, position):
    try:
        return video[position].tobytes()
    except ff.DamagedFrameError:
        return None


@pytest.mark.slow
def test_every_awkward_file_reads_as_it_does_unindexed():
    report = index(CORPUS_DIR)
    samples = {os.path.basename(each.video): each for each in ff.open_dataset(CORPUS_DIR)}

    assert samples.keys() == CORPUS.keys()
    assert len(report.unreadable) == len(corpus_files("error"))
    for record in corpus_files("error"):
        assert any(record.file in message for message in report.unreadable)
        with pytest.raises(ff.VideoError, match=record.file):
            samples[record.file].open()
    for record in corpus_files("frames", "damaged"):
        sample = samples[record.file]
        assert sample.saved_index(None, sample.open_source(None)) is not None
        with sample.open(threads=1) as saved, ff.VideoDecoder(record.path, threads=1) as plain:
            assert dict(saved.metadata) == dict(plain.metadata), record
            assert list(saved.timestamps) == list(plain.timestamps), record
            assert list(saved.keyframes) == list(plain.keyframes), record
            for position in range(len(plain) - 1, -1, -7):
                assert frame_or_error(saved, position) == frame_or_error(plain, position), record


def test_a_record_keeps_every_field():
    for record in corpus_files("frames", "damaged"):
        built = build_index(as_source(record.path), None, Evidence.PACKETS)
        data = records.encode(built, 1, ContentChecksums(0, [], 0, 0))
        loaded = records.VideoRecord.parse(memoryview(data)).video_index()

        assert loaded.info == built.info, record
        for field in dataclasses.fields(built)[1:]:
            table = getattr(loaded, field.name)
            np.testing.assert_array_equal(table, getattr(built, field.name), strict=True)
            assert table.flags.aligned


def test_a_folder_is_neither_listed_nor_written_to(folder, cache):
    before, expected = sorted(folder.parent.rglob("*")), fresh_contents(folder)

    report = index(folder)

    assert (report.num_samples, report.num_videos, report.notes) == (6, 6, ())
    assert sorted(folder.parent.rglob("*")) == sorted([*before, cache, cache / report.path])
    with only_the_index():
        assert contents(ff.open_dataset(folder)) == expected
    assert expected[1][5] == ("c/5", 2, {}, None, {None: [500, 539]})


def test_any_spelling_of_the_path_finds_it(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    index("videos/")
    monkeypatch.chdir(folder / "a")

    with only_the_index():
        assert [len(ff.open_dataset(each)) for each in ("..", folder, [f"{folder}/"])] == [6] * 3


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_clip_reads_only_the_packets_that_are_decoded(
    tmp_path, monkeypatch, sent_packets, suffix
):
    path = write_video(tmp_path / "set" / f"a{suffix}", 120)
    index(path.parent)
    sizes = build_index(as_source(path)).sizes
    sample, lengths, read = ff.open_dataset(path.parent)[0], [], FileSource.read
    monkeypatch.setattr(FileSource, "merge_gap", 0)
    monkeypatch.setattr(FileSource, "read", lambda *call: lengths.append(call[2]) or read(*call))
    sent_packets.clear()

    with only_the_index():
        assert list(read_barcodes(sample.open()[[64, 68]])) == [64, 68]

    assert len(sent_packets) < 9
    assert sum(lengths) == sum(sizes[sent_packets])


def test_list_files_keep_their_labels_and_fields(folder):
    rows = [
        {"path": f"{name}.mp4", "label": name[0], "split": split, "extra": [1.5, {"ü": None}]}
        for name, split in [("c/5", "train"), ("a/0", "val"), ("c/5", "train")]
    ]
    listing = folder.parent / "all.jsonl"
    listing.write_text("\n".join(map(json.dumps, rows)))
    expected = fresh_contents(listing, root=folder, subset="train")

    report = index(listing, root=folder, subset="train")

    assert (report.num_samples, report.num_videos) == (2, 1)
    with only_the_index():
        assert contents(ff.open_dataset(listing, root=folder, subset="train")) == expected
    assert ff.open_dataset(listing, root=folder, subset="val")[0].key == "a/0"


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_shards_keep_their_members(folder, tmp_path, mode):
    videos = sorted(folder.rglob("*.mp4"))
    cameras = {f"two.{side}.mp4": videos[at].read_bytes() for at, side in enumerate("lr")}
    write_tar(tmp_path / "s-0.tar", members_of(videos[:3]), mode)
    write_tar(tmp_path / "s-1.tar", cameras, mode)
    pattern = f"{tmp_path}/s-{{0..1}}.tar"
    expected = fresh_contents(pattern)

    assert index(pattern).num_videos == 5
    with only_the_index():
        assert contents(ff.open_dataset(pattern)) == expected
    assert expected[1][3][-1] == {"l": [0, 39], "r": [100, 139]}


def test_part_of_an_indexed_folder_uses_its_tables(folder, tmp_path):
    write_shards(tmp_path / "tars", sorted(folder.rglob("*.mp4")))
    index(tmp_path / "tars")
    index(folder)
    parts = [ff.open_dataset(tmp_path / "tars" / "1.tar"), ff.open_dataset(folder, subset="b")]

    with only_the_index():
        firsts = [[row[-1][None][0] for row in contents(part)[1]] for part in parts]
    assert firsts == [[300, 400, 500], [200, 300]]


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.slow
def test_loader_batches_are_the_same(folder, monkeypatch, start):
    def batches(workers):
        dataset = ff.open_dataset(folder)
        with ff.Loader(dataset, ff.RandomClip(4, 3), batch_size=2, workers=workers) as loader:
            return [(each.frames.tobytes(), each.labels.tolist(), each.keys) for each in loader]

    expected = batches(0)
    index(folder)
    monkeypatch.setattr("framefeed.loading.workers.starting.start_methods", lambda *_: [start])

    with only_the_index():
        assert batches(1) == expected


def test_a_pickle_is_small_and_works_where_the_index_is_absent(folder, cache):
    index(folder)
    dataset = ff.open_dataset(folder)
    pickled, sample = pickle.dumps(dataset), pickle.dumps(dataset[3])
    with only_the_index():
        expected = contents(pickle.loads(pickled))
        assert len(pickle.loads(sample).open()) == 40

    shutil.rmtree(cache)

    assert len(pickled) < 2000
    assert contents(dataset) == contents(pickle.loads(pickled)) == expected
    assert len(pickle.loads(sample).open()) == 40


def test_a_pickle_refuses_an_index_of_other_samples(folder):
    index(folder)
    pickled = pickle.dumps(ff.open_dataset(folder))
    index(folder)
    assert len(pickle.loads(pickled)) == 6

    (folder / "a" / "0.mp4").rename(folder / "c" / "9.mp4")
    index(folder)
    with pytest.raises(ff.DatasetError, match="samples have changed"):
        pickle.loads(pickled)


@pytest.mark.slow
def test_opening_holds_nothing_for_each_sample(folder):
    (folder / "list.txt").write_text("".join(f"a/0.mp4 {n % 9}\n" for n in range(20_000)))
    index(folder / "list.txt")

    tracemalloc.start()
    dataset = ff.open_dataset(folder / "list.txt")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (len(dataset), dataset[-1].label) == (20_000, 19_999 % 9)
    assert peak < 5 * len(dataset)


def test_a_clip_of_packed_mpeg2_does_not_read_the_whole_video(tmp_path, monkeypatch):
    samples = [ff.Sample(write_video(tmp_path / "a.mp4", 240))]
    report = ff.pack(samples, tmp_path / "pack", transcode=True, profile="fast", workers=0)
    dataset = ff.open_dataset(report.path)
    lengths, read = [], FileSource.read
    monkeypatch.setattr(
        FileSource, "read", lambda self, at, size: lengths.append(size) or read(self, at, size)
    )
    with dataset[0].open() as video:
        assert read_barcodes(video[[100]]) == [100]
    assert sum(lengths) < dataset[0].video.size / 3
