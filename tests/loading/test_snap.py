"""`snap`: frames move a little, to where fewer packets are decoded."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest

import framefeed as ff
from framefeed.video.decoder import video_of
from framefeed.video.decoding import planner
from tests.loading.helpers import contents, one, shown
from tests.sources.remote_servers import web  # noqa: F401
from tests.support import CORPUS, TIME_TOLERANCE, read_barcodes, write_video

FILES = ["hevc_cra_rasl.mp4", "h264_intra_refresh.mp4", "h264_single_keyframe.mp4", "av1.mp4"]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Eight seconds at 25 frames a second, with B-frames and a keyframe each second."""
    return write_video(tmp_path_factory.mktemp("snap") / "a.mp4", 200, gop=25)


def cost(video, frames):
    return planner.cost(planner.plan(video_of(video).index, sorted(set(frames))))


def test_sparse_times_cost_one_packet_each(path, sent_packets):
    with ff.VideoDecoder(path) as video:
        indices = video.indices_at([6.9, 0.3, 2.6, 4.1, 2.6], snap=0.5)
        sent_packets.clear()
        assert read_barcodes(video[indices]) == indices.tolist() == [175, 0, 75, 100, 75]
    assert sent_packets == [0, 75, 100, 175]


def test_any_shape_of_times_is_taken(path):
    with ff.VideoDecoder(path) as video:
        assert video.indices_at(0.9, snap=1).tolist() == [25]
        assert video.indices_at([[0.9], [3.1]], snap=np.inf).tolist() == [[25], [75]]
        assert video.indices_at([], snap=1).tolist() == []
        assert video.indices_at([0.9], snap=0).tolist() == [22]


@pytest.mark.parametrize("file", FILES)
def test_moves_are_bounded_ordered_and_never_dearer(file):
    rng = np.random.default_rng(0)
    with ff.VideoDecoder(CORPUS[file].path) as video:
        for _ in range(40):
            times = rng.uniform(0, video.metadata.duration_seconds, rng.integers(1, 40))
            snap = rng.choice([0.01, 0.1, 0.5, 5])
            plain, moved = video.indices_at(times), video.indices_at(times, snap=snap)
            has_moved = plain != moved
            assert (abs(video.timestamps[moved] - times)[has_moved] <= snap + 1e-6).all()
            assert (np.sign(moved[:, None] - moved) == np.sign(plain[:, None] - plain)).all()
            assert cost(video, moved) <= cost(video, plain)


@pytest.mark.parametrize("b_frames", [0, 3])
def test_the_choice_is_the_cheapest_of_all(tmp_path, b_frames):
    options = {"x264-params": f"keyint=9:scenecut=0:b-adapt=0:bframes={b_frames}"}
    rng = np.random.default_rng(0)
    with ff.VideoDecoder(write_video(tmp_path / "a.mp4", 40, options=options)) as video:
        for _ in range(40):
            frames = np.sort(rng.choice(40, 1 if b_frames else 3, replace=False))
            places = [range(max(frame - 3, 0), min(frame + 4, 40)) for frame in frames]
            ascending = (way for way in itertools.product(*places) if list(way) == sorted(set(way)))
            moved = video.indices_at(frames / 25, snap=3 / 25)
            assert cost(video, moved) == min(cost(video, way) for way in ascending)


def test_nothing_moves_where_every_frame_is_a_keyframe(tmp_path):
    sample = write_video(tmp_path / "a.mp4", 30, gop=1)
    for kind in ff.UniformFrames, ff.Segments, ff.RandomClip:
        assert contents(one(sample, kind(4, snap=1))) == contents(one(sample, kind(4)))


@pytest.mark.parametrize("sampler", [ff.UniformFrames(4, snap=1), ff.Segments(4, snap=1)], ids=repr)
def test_a_batch_reports_the_frames_that_it_shows(path, sampler):
    batch = one(ff.Sample(path, frame_range=(10, 190)), sampler)
    assert shown(batch.frames) == batch.frame_indices.tolist()
    assert set(batch.frame_indices[0]) < set(range(25, 190, 25))
    assert len(set(batch.frame_indices[0])) == 4
    np.testing.assert_allclose(batch.timestamps, batch.frame_indices / 25)


def test_a_short_or_thinned_sample_keeps_to_its_frames(path):
    short = ff.Sample(path, frame_range=(22, 25))
    for kind in ff.UniformFrames, ff.Segments, ff.RandomClip:
        assert contents(one(short, kind(5, snap=1))) == contents(one(short, kind(5)))
    thinned = ff.Sample(path).replace(frame_step=10)
    assert shown(one(thinned, ff.UniformFrames(3, snap=2)).frames) == [[0, 100, 150]]


@pytest.mark.parametrize("spacing", [{"stride": 2}, {"fps": 12.5}])
def test_clips_start_on_keyframes_and_stay_random(path, spacing):
    def clips(**snap):
        sampler = ff.RandomClip(4, **spacing, **snap)
        (batch,) = ff.Loader([ff.Sample(path)] * 40, sampler, batch_size=40, workers=0)
        assert shown(batch.frames) == batch.frame_indices.tolist()
        return batch.frame_indices

    plain, moved = clips(), clips(snap=0.8)
    assert abs(moved - plain).max() <= 20 and (np.diff(moved) == 2).all()
    assert set(moved[:, 0]) == set(range(0, 200, 25))


def test_views_stay_different(path):
    plain, moved = (one(path, ff.RandomClip(2, views=12, snap=snap)) for snap in (None, 9))
    counts = [len(set(batch.frame_indices[0, :, 0])) for batch in (plain, moved)]
    assert counts[0] == counts[1] > 8


@pytest.mark.parametrize("kind", [ff.UniformFrames, ff.Segments, ff.RandomClip])
@pytest.mark.slow
def test_cameras_stay_in_step(path, tmp_path, kind):
    other = write_video(tmp_path / "other.mp4", 200, gop=18)
    faster = write_video(tmp_path / "faster.mp4", 400, gop=31, rate=50)
    sample = ff.Sample({"first": path, "other": other, "faster": faster})
    plain, moved = one(sample, kind(3)), one(sample, kind(3, snap=1))
    assert shown(moved.frames["first"]) == shown(moved.frames["other"])
    assert moved.frame_indices["first"][0, 0] % 25 == 0
    shifts = {
        name: moved.timestamps[name][0, 0] - plain.timestamps[name][0, 0] for name in sample.video
    }
    assert shifts["faster"] == pytest.approx(shifts["first"], abs=0.02)
    assert (moved.frame_indices["faster"] != plain.frame_indices["faster"]).any()


SNAPPING = [ff.RandomClip(3, 2, snap=0.6), ff.UniformFrames(3, snap=0.6), ff.Segments(3, snap=0.6)]


@pytest.mark.parametrize("sampler", SNAPPING, ids=repr)
def test_a_time_range_of_a_variable_rate_is_kept_to(sampler):
    record = CORPUS["variable_rate.mp4"]
    start, stop = record.times[7] - 0.002, record.times[-7] - 0.002
    samples = [ff.Sample(record.path, time_range=(start, stop))] * 12
    plain, moved = (
        next(iter(ff.Loader(samples, each, batch_size=12, workers=0)))
        for each in (replace(sampler, snap=None), sampler)
    )
    times = np.take(record.times, moved.frame_indices)

    assert shown(moved.frames) == np.take(record.barcodes, moved.frame_indices).tolist()
    np.testing.assert_allclose(moved.timestamps, times, rtol=0, atol=TIME_TOLERANCE)
    assert start <= times.min() and times.max() < stop
    assert 0 < abs(moved.timestamps - plain.timestamps)[:, 0].max() <= 0.6 + 1e-6


def test_the_sound_is_that_of_the_moved_clip(tmp_path):
    path = write_video(tmp_path / "a.mp4", 100, gop=25, clicks=[0.1, 1.1, 2.1, 3.1])
    sampler = ff.RandomClip(5, snap=1)
    for batch in ff.Loader([ff.Sample(path)] * 6, sampler, workers=0, audio=True):
        first_loud = np.argmax(abs(batch.audio[0, 0]) > 0.3)
        assert shown(batch.frames)[0][0] % 25 == 0
        assert first_loud / 48_000 == pytest.approx(0.1, abs=0.002)


@pytest.mark.parametrize("anchor", [53, 60])  # a keyframe is within the clip's reach, or is not
def test_a_moved_clip_keeps_its_annotated_frame(path, anchor):
    sample = ff.Sample(path, anchor=anchor, annotations=[ff.Bbox(1, 2, 3, 4)])
    for batch in ff.Loader([sample] * 6, ff.RandomClip(8, snap=5), workers=0):
        (codes,) = shown(batch.frames)
        assert [len(each) for each in batch.annotations[0]] == [code == anchor for code in codes]
        assert anchor in codes and (codes[0] == 50) == (anchor == 53)


def test_the_same_frames_are_chosen_from_a_url_and_from_a_pack(path, web):  # noqa: F811
    shutil.copy(path, web.root / "a.mp4")
    ff.pack([ff.Sample(path)], web.root / "pack", workers=0)
    packs = [ff.open_dataset(f"{root}/pack")[0] for root in (web.root, web.url)]
    for sampler in SNAPPING:
        expected = one(path, sampler).frame_indices.tolist()
        for sample in f"{web.url}/a.mp4", *packs:
            assert shown(one(sample, sampler).frames) == expected


@pytest.mark.parametrize("snap", [-1, float("nan"), "1"])
def test_a_bad_snap_is_refused(path, snap):
    for kind in ff.UniformFrames, ff.Segments, ff.RandomClip:
        with pytest.raises(ff.OptionError, match="snap="):
            kind(4, snap=snap)
    with ff.VideoDecoder(path) as video, pytest.raises(ff.OptionError, match="snap="):
        video.indices_at([0], snap=snap)
