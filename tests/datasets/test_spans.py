"""`time_range`, wherever a sample goes."""

import json
import shutil
import tarfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from tests.support import read_barcodes
from tests.support.writing import write_video

SPANS = {
    (0.2, 0.4): range(5, 10),
    (0.21, 0.22): [5],
    (2.3, 99): [58, 59],
    (2.0, None): range(50, 60),
}
KEPT = Path(__file__).with_name("spans")
"""A list with its index and a pack, as first written. Never make them again."""


def shown(dataset):
    with ff.Loader(dataset, shuffle=False, workers=0) as loader:
        return [read_barcodes(batch.frames[0]) for batch in loader]


def test_the_frames_are_those_of_exact_arithmetic():
    rng, rate = np.random.default_rng(0), Fraction(30000, 1001)
    starts = [number / rate for number in range(3000)]
    times = np.array(starts, float)
    for _ in range(60):
        start = Fraction(int(rng.integers(5990)), 2) / rate
        stop = start + Fraction(int(rng.integers(9)), 2) / rate
        expected = [n for n, at in enumerate(starts) if start <= at < stop] or [int(start * rate)]
        for kind in (float, lambda time: np.float32(float(time))):
            sample = ff.Sample("a.mp4", time_range=(kind(start), kind(stop)))
            if stop > start or kind is float:
                assert list(sample.frames_in(None, times, 100.1)) == expected


def test_both_ranges_hold_and_cameras_have_their_own():
    times = np.arange(10) / 10
    sample = ff.Sample({"a": "a.mp4", "b": "b.mp4"}, time_range={"a": (3 * 0.1, 0.8)})

    assert [sample.frames_in(name, times, 1) for name in "ab"] == [range(3, 8), range(10)]
    assert sample.replace(frame_range=(0, 5)).frames_in("a", times, 1) == range(3, 5)
    assert sample.replace(time_range=None).frames_in("a", times, 1) == range(10)
    with pytest.raises(ff.FrameNotFoundError, match=r"a\.mp4: .* none of which"):
        sample.replace(frame_range=(0, 3)).frames_in("a", times, 1)
    with pytest.raises(ff.FrameNotFoundError, match=r"b\.mp4: .* ends at 1 s"):
        sample.replace(time_range=(1, 2)).frames_in("b", times, 1)


@pytest.mark.parametrize(
    "span", [(2, 1), (-1, 1), (np.nan, 1), (0, np.nan), (None, 1), ("0", "1"), 3, {"c": (0, 1)}]
)
def test_a_bad_range_is_refused(span):
    with pytest.raises(ff.OptionError, match="time_range"):
        ff.Sample("a.mp4", time_range=span)
    with pytest.raises(ff.OptionError, match="time_range"):
        ff.Sample("a.mp4").replace(time_range=span)


@pytest.mark.parametrize("transcode", [False, True])
def test_packs_keep_spans(video_path, tmp_path, transcode):
    samples = [ff.Sample(video_path, key=str(n), time_range=span) for n, span in enumerate(SPANS)]
    samples.append(ff.Sample(video_path, key="frames", frame_range=(1, 3)))
    ff.pack(samples, tmp_path / "first", transcode=transcode, workers=0)
    ff.pack(tmp_path / "first", tmp_path / "second", workers=0)

    assert shown(ff.open_dataset(tmp_path / "second")) == [*map(list, SPANS.values()), [1, 2]]
    with tarfile.open(tmp_path / "second/shard-000000.tar") as shard:
        notes = [json.load(shard.extractfile(each)) for each in shard if each.name.endswith("json")]
    assert [note["version"] for note in notes] == [2, 2, 2, 2, 1]


def test_the_kept_index_and_pack_are_read(tmp_path, monkeypatch):
    kept = shutil.copytree(KEPT, tmp_path / "kept")
    monkeypatch.setattr("framefeed.datasets.opening.scan_dataset", lambda *_, **__: None)
    listed = ff.open_dataset(kept / "list/spans.csv", columns={"start": "t0", "end": "t1"})

    assert shown(listed) == shown(ff.open_dataset(kept / "pack")) == [[2, 3, 4], [8, 9]]
    assert listed.saved_metadata(np.arange(2)).columns["num_frames"].tolist() == [3, 2]


def test_the_kept_index_lacks_only_the_sizes_in_square_pixels(tmp_path):
    kept = shutil.copytree(KEPT, tmp_path / "kept")
    listed = ff.open_dataset(kept / "list/spans.csv", columns={"start": "t0", "end": "t1"})
    with listed[0].open() as video:
        size = video.metadata.height, video.metadata.width
    buckets = ff.Buckets([(8, 80), size], [1])

    for data in (listed, ff.mix([listed])):
        for square_pixels in (False, True):
            assert data.metadata(square_pixels=square_pixels)["width"].tolist() == [size[1]] * 2
            report = buckets.report(data, square_pixels=square_pixels)
            assert (report.buckets[1].num_samples, report.cropped) == (2, 0)


def test_check_judges_the_span_alone(tmp_path):
    path = write_video(tmp_path / "a.mp4", 60, container_options={"movflags": "+faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    samples = [ff.Sample(path, time_range=span) for span in [(0, 0.4), (0.4, 2.4), (50, 60)]]

    problems = ff.check(samples, workers=0).problems

    assert [(it.sample_index, it.kind) for it in problems] == [(1, "damaged"), (2, "unreadable")]


def test_a_sheet_of_one_span_shows_that_span(video_path, tmp_path):
    report = ff.sheet(ff.Sample(video_path, time_range=(0.2, 0.4)), tmp_path / "a.png")

    assert report.frame_indices == [[5, 6, 7, 8, 9]]
