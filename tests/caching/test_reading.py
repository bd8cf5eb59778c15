"""A cache changes pixel values a little, and nothing else of a batch."""

import io
import math
import pickle
import tarfile

import av
import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.backends import BACKENDS
from tests.caching.helpers import entries, run
from tests.loading.helpers import contents, one, shown
from tests.pictures.making import with_clap
from tests.seams.toy_backend import ToyBackend
from tests.support import (
    CLICK_TOLERANCE,
    COLOUR_TOLERANCE,
    CORPUS,
    TIME_TOLERANCE,
    barcode_video,
    colour_error,
    corpus_files,
    decode_all,
    render,
    write_video,
)
from tests.support.reference import level_errors
from tests.support.writing import turned


def but_frames(batch):
    return {name: value for name, value in contents(batch).items() if name != "frames"}


def png(picture):
    Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.parametrize("record", corpus_files("frames"), ids=str)
@pytest.mark.slow
def test_barcodes_times_colours_and_clicks_are_kept(record, tmp_path):
    options = {"audio": {"sample_rate": 48_000, "channels": 1}}
    cache = ff.Cache(tmp_path, short_side=96)
    plain = one(record.path, **options)
    cold, warm = (one(record.path, cache=cache, **options) for _ in range(2))

    assert contents(cold) == contents(warm)
    assert but_frames(warm) == but_frames(plain)
    assert warm.frames.shape == plain.frames.shape
    assert not np.array_equal(warm.frames, plain.frames)
    assert shown(warm.frames[0]) == record.barcodes
    if record.times is not None:
        np.testing.assert_allclose(warm.timestamps[0], record.times, rtol=0, atol=TIME_TOLERANCE)
    if record.check_colour:
        assert max(map(colour_error, warm.frames[0])) <= COLOUR_TOLERANCE
    loud = np.flatnonzero(np.abs(warm.audio[0, 0]) > 0.3)
    heard = loud[np.diff(loud, prepend=-48_000) > 4800] / 48_000
    np.testing.assert_allclose(heard, record.clicks, rtol=0, atol=CLICK_TOLERANCE)


@pytest.mark.parametrize("length", [1, 3, 4, 20])
def test_any_frames_in_any_order_are_the_right_ones(video_path, cache, length):
    def anywhere(timestamps, rng):
        return rng.integers(len(timestamps), size=(2, length))

    dataset = [ff.Sample(video_path)] * 6
    for batch in ff.Loader(dataset, anywhere, batch_size=3, workers=0, cache=cache):
        assert shown(batch.frames) == batch.frame_indices.tolist()


@pytest.mark.parametrize("sampler", [None, ff.EvenClips(2)], ids=["groups", "keyframes"])
def test_the_loss_is_as_stated(video_path, tmp_path, sampler):
    batch = one(video_path, sampler, color="gray", cache=ff.Cache(tmp_path))
    with av.open(video_path) as container:
        luma = np.array([each.to_ndarray()[:144] for each in container.decode(video=0)])

    error = 16 + batch.frames[0, ..., 0] * (219 / 255) - luma[batch.frame_indices[0]]
    assert 10 * math.log10(255**2 / np.square(error).mean()) > 36  # chroma is usually better


@pytest.mark.parametrize("short_side", [None, 81])
def test_a_painted_box_lies_under_its_annotation(tmp_path, short_side):
    picture = np.zeros((201, 333, 3), np.uint8)
    picture[70:130, 140:200] = 255
    sample = ff.Sample(png(picture), annotations=[ff.Bbox(140, 70, 60, 60)])
    options = {"transform": [ff.RandomCrop((180, 260)), ff.RandomHorizontalFlip(), ff.Resize(120)]}
    cache = ff.Cache(tmp_path, short_side=short_side)

    for batch in ff.Loader([sample] * 6, workers=0, cache=cache, **options):
        (box,) = batch.annotations[0]
        rows, columns = np.nonzero(batch.frames[0, 0, ..., 0] > 127)
        found = columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1
        assert (box.x, box.y, box.w, box.h) == pytest.approx(found, abs=1.1)


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, True), (270, True)])
def test_a_turned_video_of_an_odd_size_is_upright(cache, degrees, mirrored):
    video = turned(barcode_video(4, codec="vp9", size=(97, 131)), degrees, mirrored)
    expected = np.array([np.rot90(render(n, (97, 131)), degrees // 90) for n in range(4)])

    frames = one(video, cache=cache).frames[0]

    assert level_errors(frames, expected[:, :, ::-1] if mirrored else expected).mean() < 10


def test_crops_of_a_turned_video_are_the_sources(cache):
    path, crop = CORPUS["rotate_90.mp4"].path, [ff.RandomResizedCrop(40), ff.RandomHorizontalFlip()]
    for seed in range(4):
        copy, plain = (
            one(path, ff.RandomClip(4), transform=crop, seed=seed, cache=each).frames.astype(int)
            for each in (cache, None)
        )
        assert np.abs(copy - plain).mean() < 8


def test_every_kind_of_source_is_cached(video_path, tmp_path, web, cache):
    data = video_path.read_bytes()
    (web.root / "a.mp4").write_bytes(data)
    with tarfile.open(tmp_path / "shard.tar", "w") as archive:
        archive.add(video_path, "a.mp4")
    images = [png(render(number, (72, 128))) for number in range(8)]
    sources = [
        ff.open_dataset(tmp_path / "shard.tar")[0].video,
        f"{web.url}/a.mp4",
        {"left": video_path, "right": data},
        io.BytesIO(write_video(tmp_path / "b.mp4", 8).read_bytes()),
        ff.ImageSequence(images),
    ]
    dataset = [ff.Sample(source, frame_range=(0, 8)) for source in sources]

    cold, warm = (run(dataset, cache, None, transform=()) for _ in range(2))

    assert (cold[1], warm[1]) == ((0, 5), (5, 0))
    assert cold[0] == warm[0]
    for batch in ff.Loader(dataset, workers=0, cache=cache):
        for frames in batch.frames.values() if isinstance(batch.frames, dict) else [batch.frames]:
            assert shown(frames) == [list(range(8))]


def test_a_warm_read_takes_no_bytes_of_the_source(video_path, web, cache, monkeypatch):
    (web.root / "a.mp4").write_bytes(video_path.read_bytes())
    dataset = [ff.Sample(f"{web.url}/a.mp4"), ff.Sample(video_path)]
    cold, _ = run(dataset, cache)
    web.reset_counts()
    monkeypatch.setattr("framefeed.sources.FileSource.read", None)

    assert run(dataset, cache) == (cold, (2, 0))
    assert len(web.requests) == 1


def test_nothing_is_fetched_ahead_for_a_warm_remote_sample(web, cache):
    for name in "abc":
        (web.root / f"{name}.mp4").write_bytes(CORPUS["non_square_pixels.mp4"].path.read_bytes())
    dataset = [ff.Sample(f"{web.url}/{name}.mp4") for name in "abc"]
    options = {"square_pixels": True, "sampler": ff.EvenClips(4)}
    cold, _ = run(dataset, cache, **options)
    web.reset_counts()

    assert run(dataset, cache, **options) == (cold, (3, 0))
    assert len({span for _, span in web.requests}) == 1


def test_only_the_needed_parts_of_a_long_video_are_converted(tmp_path, cache):
    path = write_video(tmp_path / "long.mp4", 700, size=(48, 64), gop=200)

    def parts_after(start):
        batch = one(ff.Sample(path, frame_range=(start, start + 5)), cache=cache)
        assert shown(batch.frames) == [list(range(start, start + 5))]
        starts = [path.stem.rpartition("-")[2] for path in entries(cache) if "-" in path.stem]
        return sorted(map(int, starts))

    assert parts_after(300) == [294]
    # A second visit converts the rest of what lies between those two keyframes.
    assert parts_after(250) == [245, 294, 343, 392]


@pytest.mark.filterwarnings("ignore:The loader has skipped")
def test_damage_in_the_source_fails_only_the_samples_that_need_it(damaged_path, cache):
    dataset = [ff.Sample(damaged_path, frame_range=(at, at + 4)) for at in range(0, 36, 4)]
    options = {"workers": 0, "shuffle": False, "on_error": "skip", "batch_size": 9}
    loaders = [ff.Loader(dataset, cache=each, **options) for each in (None, cache, cache)]

    plain, cold, warm = (next(iter(loader)) for loader in loaders)

    assert loaders[0].skipped == loaders[1].skipped == loaders[2].skipped != []
    assert contents(cold) == contents(warm)
    assert shown(warm.frames) == shown(plain.frames) == plain.frame_indices.tolist()


@pytest.mark.parametrize("record", corpus_files("damaged"), ids=str)
@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The loader has skipped")
def test_a_damaged_file_gives_the_frames_that_it_gives_without_a_cache(record, cache):
    with ff.VideoDecoder(record.path) as video:
        dataset = [ff.Sample(record.path, frame_range=(at, at + 1)) for at in range(len(video))]

    def codes(cache):
        loader = ff.Loader(dataset, workers=0, seed=3, on_error="skip", cache=cache)
        return [shown(batch.frames) for batch in loader]

    assert codes(cache) == codes(cache) == codes(None)


@pytest.mark.filterwarnings("ignore:The loader has skipped")
def test_a_bad_image_fails_only_its_frame(tmp_path, cache):
    for number in range(4):
        (tmp_path / f"{number}.png").write_bytes(png(render(number)) if number != 1 else b"bad")
    sequence = ff.ImageSequence(tmp_path)
    (tmp_path / "3.png").unlink()
    dataset = [ff.Sample(sequence, frame_range=(at, at + 1)) for at in range(4)]

    for _ in range(2):
        loader = ff.Loader(dataset, workers=0, shuffle=False, on_error="skip", cache=cache)
        assert [shown(batch.frames) for batch in loader] == [[[0]], [], [[2]], []]


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_depth_map_is_read_exactly(cache, dtype):
    depth = png(np.random.default_rng(0).integers(65536, size=(96, 96), dtype=np.uint16))
    options = {"color": "gray", "dtype": dtype}

    assert contents(one(depth, cache=cache, **options)) == contents(one(depth, **options))


def test_more_than_eight_bits_come_from_the_source(tmp_path, cache):
    path = write_video(tmp_path / "deep.mp4", 4, pixel_format="yuv420p10le")

    assert contents(one(path, dtype="uint16", cache=cache)) == contents(one(path, dtype="uint16"))
    assert np.abs(one(path, cache=cache).frames[0].astype(int) - decode_all(path)[0]).mean() < 8
    assert run([ff.Sample(path)], cache, None)[1] == (1, 0)


def test_a_copy_with_mapped_tones_is_kept_apart(cache):
    tags = {"color_trc": "smpte2084", "color_primaries": "bt2020", "colorspace": "bt2020nc"}
    video = barcode_video(4, codec="hevc", pixel_format="yuv420p10le", options=tags, size=(72, 128))
    plain = [one(video, tone_map=each).frames.astype(int) for each in (False, True)]
    assert np.abs(plain[0] - plain[1]).mean() > 8

    for tone_map in (False, True, False):
        assert (
            np.abs(one(video, tone_map=tone_map, cache=cache).frames - plain[tone_map]).mean() < 4
        )


@pytest.mark.parametrize("transfer", ["bt709", "arib-std-b67"])
@pytest.mark.parametrize("is_cropped", [False, True])
def test_colours_keep_their_shade_of_grey(tmp_path, cache, transfer, is_cropped):
    path = write_video(
        tmp_path / "a.mp4", 4, options={"colorspace": "bt709", "color_trc": transfer}
    )
    if is_cropped:
        with_clap(path, 140, 250)
    options = {"color": "gray", "tone_map": True, "transform": [ff.Resize((48, 64))]}

    plain, copy = (one(path, cache=each, **options).frames.astype(int) for each in (None, cache))

    assert np.abs(copy - plain)[..., 36, 4::8, :].max() <= 4  # the middle of each coloured patch


def test_square_pixels_have_the_shape_that_a_player_shows(cache):
    for square, width in [(False, 192), (True, 256)]:
        path = CORPUS["non_square_pixels.mp4"].path
        batch = one(path, ff.EvenClips(2), square_pixels=square, cache=cache)
        assert batch.frames.shape == (1, 2, 144, width, 3) and shown(batch.frames) == [[29, 30]]


def test_alpha_comes_from_the_source(cache):
    picture = png(np.random.default_rng(0).integers(256, size=(96, 96, 4), dtype=np.uint8))

    assert contents(one(picture, color="rgba", cache=cache)) == contents(one(picture, color="rgba"))


def test_a_back_end_does_not_change_the_copy(video_path, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKENDS, "Toy", toy := ToyBackend())
    on_toy, on_cpu = (
        run([ff.Sample(video_path)], ff.Cache(tmp_path / name), backend=name)
        for name in ("Toy", "CPU")
    )

    assert on_toy == on_cpu and not toy.used_devices


@pytest.mark.parametrize(
    "options",
    [
        {"sampler": ff.UniformFrames(4, snap=0.3)},
        {"buckets": ff.Buckets([(48, 64)], frames=[1, 9])},
    ],
    ids=["snap", "buckets"],
)
def test_frames_are_chosen_as_without_a_cache(samples, cache, options):
    mixed = ff.mix([samples[:1], samples[1:2]])
    plain, cold, warm = (
        list(ff.Loader(mixed, workers=0, cache=each, **options)) for each in (None, cache, cache)
    )

    assert list(map(contents, cold)) == list(map(contents, warm))
    assert list(map(but_frames, warm)) == list(map(but_frames, plain))
    assert [shown(each.frames) for each in warm] == [shown(each.frames) for each in plain]


def test_an_encrypted_dataset_is_refused_unless_told(tmp_path, cache):
    key = ff.generate_key()
    (tmp_path / "a.png").write_bytes(png(render(7)))
    ff.write_datumaro([ff.Sample(tmp_path / "a.png", key="a")], tmp_path / "d", encryption_key=key)
    dataset = ff.open_dataset(tmp_path / "d", encryption_key=key)

    class Wrapped(list):
        """Nothing tells that this is encrypted until a sample is made."""

    mixed = ff.mix([[ff.Sample(tmp_path / "a.png")], dataset])
    for each in (dataset, dataset.select([0]), mixed, [dataset[0].replace(label=1)]):
        with pytest.raises(ff.OptionError, match=r"encrypted.*decrypt=True"):
            ff.Loader(each, cache=cache)
    with pytest.raises(ff.OptionError, match=r"encrypted.*decrypt=True"):
        run(Wrapped(dataset), cache, on_error="skip")
    assert not cache.folder.exists()
    assert shown(one(dataset[0], cache=ff.Cache(cache.folder, decrypt=True)).frames) == [[7]]
    with pytest.raises(ff.OptionError):
        one(dataset[0], cache=cache)


@pytest.mark.slow
def test_pytorchs_loaders_give_the_same_clips(samples, cache):
    pytest.importorskip("torch")
    from framefeed.integrations.torch import ClipDataset, DataLoader

    sampler, options = ff.RandomClip(5), {"seed": 1, "cache": cache}
    expected = one(samples[0], sampler, **options).frames[0]
    loader = DataLoader(samples[:1], sampler, workers=0, **options)

    assert np.array_equal(next(iter(loader))["frames"][0], expected)
    assert np.array_equal(ClipDataset(samples, sampler, **options)[0]["frames"], expected)
    assert loader.stats["cache_hits"] == 1


def test_arguments_are_checked(tmp_path, video_path, monkeypatch):
    for folder, complaint in [("s3://a/b", "URL"), (video_path / "a", "a file"), (3, "path")]:
        with pytest.raises(ff.OptionError, match=complaint):
            ff.Cache(folder)
    for option in ("short_side", "max_bytes"):
        with pytest.raises(ff.OptionError, match=option):
            ff.Cache(tmp_path, **{option: 0})
    with pytest.raises(ff.OptionTypeError, match="must be a Cache"):
        ff.Loader([], cache=str(tmp_path))
    monkeypatch.chdir(tmp_path)
    cache = pickle.loads(pickle.dumps(ff.Cache("here", max_bytes=2e9)))
    assert (cache.folder, cache.max_bytes) == (tmp_path / "here", 2_000_000_000)
