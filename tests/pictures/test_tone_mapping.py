"""HDR that FFmpeg's zscale has made of SDR comes back as that SDR."""

import pickle

import numpy as np
import pytest

import framefeed as ff
from tests.pictures.making import HLG, PATTERN, PQ, X265, distance, ffmpeg, from_array, hdr_tags
from tests.pixels.random_cases import convert, shown_case
from tests.support import shared_path

SDR_TAGS = "setparams=color_trc=bt709:color_primaries=bt709:colorspace=bt709:range=tv"


def to_hdr(source, transfer, path, primaries="bt2020"):
    scale = f"zscale=t={transfer}:p={primaries}:m=bt2020nc:npl=203,format=yuv420p10le"
    return ffmpeg(f"-i {source} -vf {SDR_TAGS},{scale} -c:v ffv1", path)


@pytest.fixture(scope="module")
def sdr(tmp_path_factory):
    return ffmpeg(f"{PATTERN} -vf {SDR_TAGS} -c:v ffv1", tmp_path_factory.mktemp("sdr") / "a.mkv")


@pytest.fixture(scope="module")
def hlg(sdr):
    return to_hdr(sdr, HLG, sdr.with_name("hlg.mkv"))


@pytest.mark.parametrize("transfer", [HLG, PQ])
@pytest.mark.parametrize("primaries", ["bt2020", "smpte432"])
def test_saturated_colours_come_back(sdr, tmp_path, transfer, primaries):
    hdr = to_hdr(sdr, transfer, tmp_path / "hdr.mkv", primaries)
    original = ff.VideoDecoder(sdr)[:]

    assert distance(ff.VideoDecoder(hdr)[:], original).mean() > 30
    assert distance(ff.VideoDecoder(hdr, tone_map=True)[:], original).mean() < 15


@pytest.mark.slow
@pytest.mark.parametrize("transfer", [HLG, PQ])
def test_footage_comes_back(tmp_path, transfer):
    footage = shared_path("real", "ascend_vision", "R6llTwEh07w.mp4")
    sdr = ffmpeg(f"-i {footage} -frames:v 3 -an -vf {SDR_TAGS} -c:v ffv1", tmp_path / "sdr.mkv")
    video = ff.VideoDecoder(to_hdr(sdr, transfer, tmp_path / "hdr.mkv"), tone_map=True)

    for options in ({}, {"size": (224, 224)}):
        original = ff.VideoDecoder(sdr).get_frames_at([0, 2], **options)
        assert distance(video.get_frames_at([0, 2], **options), original).mean() < 3


def test_the_red_of_the_reported_file():
    red = ff.VideoDecoder(shared_path("faults", "videos", "hlg.mov"), tone_map=True)[0][100, 8]

    assert distance(red, (255, 25, 3)).max() <= 15


@pytest.mark.parametrize(("transfer", "white"), [(HLG, 0.75), (PQ, 0.58)])  # by BT.2408
def test_greys_stay_grey_and_in_order_up_to_the_peak(tmp_path, transfer, white):
    ramp = np.arange(1024, dtype="<u2").reshape(1, 1, -1).repeat(2, axis=1)
    path = from_array(ramp, "gray10le", f"-c:v ffv1 {hdr_tags(transfer)}", tmp_path / "a.mkv")

    row = ff.VideoDecoder(path, tone_map=True).get_frames_at([0], dtype="float32")[0, 0]

    assert np.ptp(row, axis=1).max() < 0.002
    grey = row[:, 1]
    assert grey[0] == 0 and grey[-1] > 0.999 and np.diff(grey).min() > -0.0001
    assert 0.95 <= grey[round(1023 * white)] <= 0.965
    assert (np.diff(grey[::32]) > 0).all()  # no highlight is clipped


def test_every_option_applies_to_the_mapped_picture(hlg):
    video = pickle.loads(pickle.dumps(ff.VideoDecoder(hlg, tone_map=True)))
    whole = video[0]

    def read(**options):
        return video.get_frames_at([0], **options)[0]

    assert np.array_equal(whole, ff.VideoDecoder(hlg, tone_map=True)[0])
    assert np.array_equal(read(color="bgr", flip=True), whole[:, ::-1, ::-1])
    assert np.array_equal(read(color="rgba", layout="TCHW")[:3], whole.transpose(2, 0, 1))
    assert distance(read(crop=(8, 16, 32, 64)), whole[8:40, 16:80]).max() <= 1
    assert distance(read(mean=0.5, std=0.5), whole / 127.5 - 1).max() < 0.005
    assert distance(read(color="gray")[..., 0], whole @ [0.2126, 0.7152, 0.0722]).max() <= 1.1


@pytest.mark.parametrize("transfer", ["bt709", "bt2020-10", "unspecified"])
def test_other_videos_are_untouched(tmp_path, transfer):
    arguments = f"{PATTERN} -pix_fmt yuv420p10le {hdr_tags(transfer)} {X265}"
    path = ffmpeg(arguments, tmp_path / "a.mp4")

    assert np.array_equal(ff.VideoDecoder(path, tone_map=True)[:], ff.VideoDecoder(path)[:])


def test_the_vector_path_equals_the_portable_one():
    for case in map(shown_case, range(300)):
        assert convert(case, portable=False).tobytes() == convert(case, portable=True).tobytes()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_maps_only_the_hdr_samples(sdr, hlg, workers):
    samples = [ff.Sample(hlg), ff.Sample(sdr)]

    (batch,) = ff.Loader(samples, batch_size=2, shuffle=False, workers=workers, tone_map=True)

    assert np.array_equal(batch.frames[0], samples[0].open(tone_map=True)[:])
    assert np.array_equal(batch.frames[1], samples[1].open()[:])
    assert distance(*batch.frames).mean() < 15


@pytest.mark.slow
def test_the_integrations_take_both_options(hlg, tmp_path):
    pytest.importorskip("torch")
    from framefeed.integrations.torch import ClipDataset, DataLoader
    from framefeed.integrations.webdataset import ClipDecoder

    path = ffmpeg(f"-i {hlg} -c copy -aspect 2", tmp_path / "wide.mkv")
    samples, options = [ff.Sample(path)], {"tone_map": True, "square_pixels": True}
    expected = ff.VideoDecoder(path, **options)[:]

    assert expected.shape == (5, 120, 240, 3)
    assert np.array_equal(ClipDataset(samples, **options)[0]["frames"], expected)
    (batch,) = DataLoader(samples, workers=0, **options)
    assert np.array_equal(batch["frames"][0], expected)
    assert np.array_equal(ClipDecoder(**options)("mkv", path.read_bytes()), expected)
