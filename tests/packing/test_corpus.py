"""Every file of the corpus through each kind of pack."""

import subprocess

import numpy as np
import pytest
import webdataset

import framefeed as ff
from tests.packing.helpers import members
from tests.support import (
    CLICK_TOLERANCE,
    COLOUR_TOLERANCE,
    CORPUS,
    TIME_TOLERANCE,
    colour_error,
    corpus_files,
    decode_all,
    read_barcodes,
)

each_readable = pytest.mark.parametrize("record", corpus_files("frames"), ids=str)


class Packed:
    def __init__(self, folder, **options):
        samples = [ff.Sample(record.path, key=name) for name, record in CORPUS.items()]
        self.report = ff.pack(samples, folder, workers=0, **options)
        self.samples = {sample.key: sample for sample in ff.open_dataset(folder)}
        self.videos = {
            path.rpartition(".")[0].replace("%2E", "."): data
            for path, data in members(folder).items()
            if "framefeed" not in path
        }


@pytest.fixture(scope="module")
def copied(tmp_path_factory):
    with pytest.warns(ff.PackWarning, match="truncated.mp4: a file that ends early"):
        return Packed(tmp_path_factory.mktemp("copied"))


@pytest.fixture(scope="module")
def transcoded(tmp_path_factory):
    with pytest.warns(ff.PackWarning):
        return Packed(tmp_path_factory.mktemp("transcoded"), transcode=True, short_side=96)


@pytest.fixture(scope="module")
def fast(tmp_path_factory):
    with pytest.warns(ff.PackWarning):
        return Packed(
            tmp_path_factory.mktemp("fast"), transcode=True, profile="fast", short_side=96
        )


@pytest.fixture(params=["transcoded", "fast"])
def encoded(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["copied", "transcoded", "fast"])
def packed(request):
    return request.getfixturevalue(request.param)


def click_times(sound, rate):
    loud = np.flatnonzero(np.abs(sound[0]) > 0.3)
    return loud[np.diff(loud, prepend=-rate) > rate // 10] / rate


@each_readable
@pytest.mark.slow
def test_barcodes_times_colours_and_clicks_are_kept(packed, record):
    with packed.samples[record.file].open() as video, ff.VideoDecoder(record.path) as source:
        frames = video[:]

        assert read_barcodes(frames) == record.barcodes
        np.testing.assert_allclose(video.timestamps, source.timestamps, rtol=0, atol=2e-5)
        if record.times is not None:
            np.testing.assert_allclose(video.timestamps, record.times, rtol=0, atol=TIME_TOLERANCE)
        assert video.metadata.duration_seconds == source.metadata.duration_seconds
        if record.check_colour:
            assert max(map(colour_error, frames)) <= COLOUR_TOLERANCE
        assert video.metadata.has_audio == bool(record.clicks)
        if record.clicks:
            heard = click_times(video.get_audio(sample_rate=48_000), 48_000)
            np.testing.assert_allclose(heard, record.clicks, rtol=0, atol=CLICK_TOLERANCE)


@each_readable
def test_a_copy_has_the_bytes_of_the_source(copied, record):
    assert copied.videos[record.file] == record.path.read_bytes()


@each_readable
@pytest.mark.slow
def test_another_reader_sees_the_same_frames_and_times(encoded, record):
    frames, times = decode_all(encoded.videos[record.file])

    assert read_barcodes(frames) == record.barcodes
    assert min(frames[0].shape[:2]) == 96
    if record.times is not None:
        np.testing.assert_allclose(times, record.times, rtol=0, atol=TIME_TOLERANCE)


@pytest.mark.slow
def test_what_cannot_be_read_is_left_out_with_the_reason(copied, transcoded):
    unreadable = {record.file for record in corpus_files("error")}

    assert {each.key for each in copied.report.left_out} == unreadable
    assert {each.key for each in transcoded.report.left_out} == unreadable | {"corrupt_middle.mp4"}
    for each in transcoded.report.left_out:
        assert each.key in each.reason and list(CORPUS)[each.sample_index] == each.key
    assert transcoded.report.num_samples == len(transcoded.samples) == len(CORPUS) - 5


def test_the_report_says_that_bit_depth_is_lost(copied, transcoded):
    assert any("hevc_10bit.mp4: 10-bit" in each for each in transcoded.report.warnings)
    assert not any("10-bit" in each for each in copied.report.warnings)


def test_the_webdataset_library_reads_each_sample_with_its_video(packed):
    shards = [str(packed.report.path / name) for name in packed.report.shards]

    samples = list(webdataset.WebDataset(shards, shardshuffle=False).decode())

    assert [sample["framefeed.json"]["key"] for sample in samples] == list(packed.samples)
    for sample in samples:
        assert packed.videos[sample["framefeed.json"]["key"]] in sample.values()


@pytest.mark.parametrize("name", ["h264_b_pyramid.mp4", "rotate_90.mp4", "variable_rate.mp4"])
@pytest.mark.slow
def test_tar_and_ffmpeg_read_a_video_through_a_pipe(encoded, name):
    shard = encoded.report.path / encoded.report.shards[0]
    video = subprocess.check_output(["tar", "xOf", shard, name.replace(".", "%2E") + ".mp4"])
    command = "ffmpeg -v error -xerror -i - -fps_mode passthrough -f rawvideo -pix_fmt rgb24 -"

    raw = subprocess.check_output(command.split(), input=video)

    frames = np.frombuffer(raw, np.uint8).reshape(-1, 96, 170, 3)
    assert read_barcodes(frames) == CORPUS[name].barcodes
