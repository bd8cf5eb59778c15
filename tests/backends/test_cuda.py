"""The CUDA back end against its double. The `nvdec` fixture checks that nothing is left."""

import errno
import threading

import numpy as np
import pytest

import framefeed as ff
from framefeed.backends import pictures
from tests.backends.fake_nvdec import ffmpeg_error
from tests.backends.helpers import decoded, in_a_fork, made, packets_of
from tests.support import CORPUS, CORPUS_DIR, barcode_video, level_errors, read_barcodes

pytestmark = pytest.mark.new_pyav


def read(source, indices, backend="CUDA", **options):
    with ff.VideoDecoder(source, backend=backend) as video:
        return video.get_frames_at(indices, **options)


@pytest.mark.parametrize(
    "file", ["bt709_full.mp4", "hevc_10bit.mp4", "yuv444.mp4", "odd_427x240.webm", "av1.mp4"]
)
def test_host_results_are_the_cpus_to_the_bit_and_only_they_are_downloaded(nvdec, file):
    for options in ({}, {"size": 50, "dtype": "uint16"}):
        expected = read(CORPUS_DIR / file, [41, 7, 41], "CPU", **options)
        assert np.array_equal(read(CORPUS_DIR / file, [41, 7, 41], **options), expected)

    assert nvdec.downloads == 4 < nvdec.frames


@pytest.mark.parametrize(
    ("source", "downloads"),
    [
        ("bt709_full.mp4", 0),
        ("hevc_10bit.mp4", 0),
        ("yuv444.mp4", 2),  # PyAV cannot export these two
        ("odd_427x240.webm", 2),
    ],
)
def test_frames_for_a_gpu_stay_there_where_they_can(nvdec, devices, source, downloads):
    options = {"size": (60, 90), "dtype": "float32", "layout": "CTHW"}

    frames = read(CORPUS_DIR / source, [41, 7], device="cuda:1", **options)

    expected = read(CORPUS_DIR / source, [41, 7], "CPU", **options)
    assert level_errors(frames.cpu().numpy(), expected).max() < 0.25 / 255
    assert (frames.device, nvdec.used_devices, nvdec.downloads) == ("cuda:1", {1}, downloads)


def test_a_named_gpu_decodes_even_for_another(nvdec, devices, video_path):
    frames = read(video_path, [8], "CUDA:1", device="cuda:0")

    assert (read_barcodes(frames.cpu()), frames.device) == ([8], "cuda:0")
    assert nvdec.used_devices == {1}


def test_the_default_gpu_is_pytorchs_current_one(nvdec, devices, video_path):
    devices.cuda_started, devices.current = True, 1

    read(video_path, [8])

    assert nvdec.used_devices == {1}


def test_a_clip_never_waits_for_the_training_stream(nvdec, devices, video_path):
    frames = read(video_path, range(0, 48, 3), device="cuda:0")

    assert read_barcodes(frames.cpu()) == list(range(0, 48, 3))
    assert (devices.waits, devices.synchronisations) == ([(devices.training, devices.default)], 0)


def test_decoders_are_reused_across_seeks_videos_and_batches(nvdec, class_folder):
    for sample, path in enumerate(sorted(class_folder.glob("*/*.mp4"))):
        with ff.VideoDecoder(path, backend="CUDA") as video:
            assert read_barcodes([video[30], video[2]]) == [100 * sample + 30, 100 * sample + 2]
    assert nvdec.decoders == 1

    with ff.Channel("hevc", backend="CUDA") as channel:
        for _ in range(3):
            assert len(decoded(channel, packets_of(made(24, "hevc")))) == 24
    assert nvdec.decoders == 2


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_used_decoder_takes_the_next_videos_headers(nvdec, codec):
    for crf, suffix in [("20", ".mp4"), ("35", ".mp4"), ("12", ".ts"), ("28", ".mkv")]:
        source = barcode_video(14, codec=codec, suffix=suffix, options={"crf": crf})
        assert np.array_equal(read(source, [13, 5]), read(source, [13, 5], "CPU"))

    assert nvdec.decoders == 1


def test_a_loop_decodes_each_packet_once(nvdec, video_path):
    with ff.VideoDecoder(video_path, backend="CUDA") as video:
        assert read_barcodes(video[index] for index in range(60)) == list(range(60))

    assert nvdec.packets == 60


@pytest.mark.parametrize("interface", ["decoder", "channel"])
@pytest.mark.parametrize(
    "fault",
    [
        {"widest": 200},
        {"gives_cpu_frames": True},
        {"left_crop": 8},
        {"missing_codecs": {"hevc"}},
        {"lost": {7}},
        {"failures": {9: ffmpeg_error(errno.ENOMEM)}},
        {"failures": {9: ffmpeg_error(0x41444E49)}},  # "invalid data", which the CPU finds valid
    ],
    ids=str,
)
def test_what_the_gpu_cannot_do_the_cpu_does_with_one_warning(nvdec, interface, fault):
    vars(nvdec).update(fault)
    source = made(24, "hevc")
    with pytest.warns(ff.BackendWarning, match="CUDA cannot take this stream") as warned:
        if interface == "decoder":
            with ff.VideoDecoder(source, backend="CUDA") as served:
                frames, last = served[:], served[23]
        else:
            with ff.Channel("hevc", backend="CUDA") as served:
                frames = decoded(served, packets_of(source))
                last = frames[-1]

    assert read_barcodes([*frames, last]) == [*range(24), 23]
    assert (len(warned), served.backend) == (1, "CPU")
    for error in nvdec.failures.values():
        error.__traceback__ = None


def test_a_stream_on_the_cpu_still_ends_on_the_device(nvdec, devices):
    nvdec.widest = 200
    for file in ("wmv2.wmv", "h264_b_pyramid.mp4"):  # refused at once, and while reading
        with pytest.warns(ff.BackendWarning, match=file):
            frames = read(CORPUS[file].path, [4, 50], device="cuda:0")

        assert (read_barcodes(frames.cpu()), frames.device) == ([4, 50], "cuda:0")


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_clear_error(nvdec, video_path):
    with ff.VideoDecoder(video_path, backend="CUDA") as video:
        video[0]

        *errors, closed = in_a_fork(
            lambda: video[1], lambda: read(video_path, [1]), lambda: video.close()
        )

        assert read_barcodes([video[1]]) == [1]
    assert all(line.startswith("BackendError") and '"spawn"' in line for line in errors)
    assert (len(errors), closed) == (2, "None")


def test_the_cpu_fills_a_tensor_from_the_callers_thread_alone(nvdec, devices, monkeypatch):
    """Others would share one staging array, and know nothing of the caller's stream."""
    nvdec.widest, threads, copy = 200, set(), pictures.copy_into

    def copy_into(out, frames):
        threads.add(threading.get_ident())
        copy(out, frames)

    monkeypatch.setattr(pictures, "copy_into", copy_into)
    video = ff.VideoDecoder(made(144), backend="CUDA", threads=4)
    with video, pytest.warns(ff.BackendWarning):
        frames = video.get_frames_at(range(144), device="cuda:0")

    assert read_barcodes(frames.cpu()) == list(range(144))
    assert threads == {threading.get_ident()}
