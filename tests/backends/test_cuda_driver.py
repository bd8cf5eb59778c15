"""The CUDA back end through the real PyAV and FFmpeg, over a stand-in for NVIDIA's driver."""

import ctypes
import functools
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest

import framefeed as ff
from framefeed.pixels import FrameWriter, Geometry, resolve_pixels
from framefeed.video.decoder import video_of
from tests.backends import stand_in
from tests.backends.helpers import decoded, packets_of
from tests.support import CORPUS_DIR, barcode_video, read_barcodes

pytestmark = [pytest.mark.new_pyav, pytest.mark.slow]

SMALL = {"size": (96, 128), "gop": 6}
CODECS = {
    "h264": {},
    "hevc": {},
    "av1": {},
    "vp8": {"suffix": ".webm"},
    "vp9": {"suffix": ".webm"},
    "mpeg1video": {"suffix": ".mpg"},
    "mpeg2video": {"suffix": ".ts"},
    "mpeg4": {"suffix": ".avi"},
    "mjpeg": {"suffix": ".avi", "pixel_format": "yuvj420p"},
}


@pytest.fixture(scope="module")
def driver_folder(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("the stand-in for NVIDIA's driver needs Linux and a C compiler")
    if "cuda" not in av.codec.hwaccel.hwdevices_available():
        pytest.skip("this PyAV was built without NVDEC")
    return stand_in.build(tmp_path_factory.mktemp("driver"))


def made(frames, codec="h264", **options):
    return barcode_video(frames, codec=codec, **options)


def read(source, indices=(17, 2), backend="CUDA", **options):
    with ff.VideoDecoder(source, backend=backend) as video:
        return video.get_frames_at(indices, **options)


def assert_is_the_gradient(frames):
    geometry = Geometry(*frames.shape[1:3])
    pixels = resolve_pixels("gradient", geometry)
    expected = np.empty(pixels.shape(1), np.uint8)
    FrameWriter(pixels, geometry, expected).write(stand_in.gradient(*geometry[:2]), 0)
    assert (frames == expected).all()


def tags_of(source, backend):
    tags = []
    with ff.VideoDecoder(source, backend=backend) as video:
        video_of(video).decode(
            [1, 7], lambda _, it: tags.append((it.colorspace, it.color_range, it.interlaced_frame))
        )
    return tags


def every_codec_stays_on_cuda_across_seeks_in_one_context(driver):
    for codec, options in [*CODECS.items(), ("h264", {"suffix": ".ts"})]:
        with ff.VideoDecoder(made(18, codec, **SMALL, **options), backend="CUDA") as video:
            before = driver.decoders_made
            for indices in ([17], [2], [8, 13], [0], [7], range(18)):
                frames = video.get_frames_at(indices)
                if codec != "mjpeg":  # which has the full range
                    assert_is_the_gradient(frames)
            assert video.backend == "CUDA"
            assert driver.decoders_made - before <= 1 or codec in ("mpeg4", "mjpeg"), codec
    assert driver.contexts_made == 1


def odd_sizes_are_cropped(driver):
    for codec in ("vp9", "vp8", "av1", "mpeg4"):
        for size in [(95, 127), (96, 127)]:
            source, before = made(18, codec, size=size, **CODECS[codec]), driver.downloads
            frames = read(source)
            assert (frames.shape[1:3], driver.downloads) == (size, before + 4)
            assert_is_the_gradient(frames)
            assert_is_the_gradient(read(source, range(18)))

    # A picture that was decoded only as a reference may be the next one asked for.
    for count in (5, 6):
        source = made(count, "mpeg4", size=(95, 127), options={"bf": "1"})
        with ff.VideoDecoder(source, backend="CUDA") as video:
            for index in (count - 2, count - 1):
                assert_is_the_gradient(video.get_frames_at([index]))

    with ff.Channel("vp9", backend="CUDA") as channel:
        frames = decoded(channel, packets_of(made(3, "vp9", size=(96, 127))))
        assert frames.shape == (3, 96, 127, 3)
        assert_is_the_gradient(frames)
        with pytest.warns(ff.BackendWarning, match="its height is odd"):
            frames = decoded(channel, packets_of(made(3, "vp9", size=(95, 127))))
        assert frames.shape == (3, 95, 127, 3)


def decoders_serve_other_videos_of_their_geometry(driver):
    for codec in ("h264", "hevc", "vp9", "av1"):
        before = driver.decoders_made
        for crf in ("20", "35", "27"):
            assert_is_the_gradient(read(made(18, codec, **SMALL, options={"crf": crf})))
        assert driver.decoders_made == before + 1, codec

    before = driver.decoders_made
    for options in (
        {"rate": 30},
        {"suffix": ".ts"},
        {"suffix": ".mkv"},
        {"options": {"profile": "baseline", "x264-params": "ref=1"}},
        {"options": {"x264-params": "ref=5:bframes=3"}},
    ):
        read(made(18, **SMALL, **options), range(18))
    assert driver.decoders_made == before

    many_references = made(40, size=(96, 128), options={"x264-params": "ref=16:bframes=3"})
    read(many_references, range(40))  # would run out of surfaces in one of those
    assert driver.decoders_made == before + 1


def a_used_decoder_keeps_nothing_of_the_last_video(driver):
    tagged = {"x264-params": "colormatrix=bt709:fullrange=on"}
    for options in (tagged, {}, tagged):
        source = made(8, **SMALL, options=options)
        assert tags_of(source, "CUDA") == tags_of(source, "CPU")
        assert (tags_of(source, "CPU")[0][0] == 1) == bool(options)
    assert driver.decoders_made == 1

    files = ["bt709_full.mp4", "h264_b_pyramid.mp4", "interlaced.mp4", "hevc_10bit.mp4"]
    for file in 2 * files:
        assert tags_of(CORPUS_DIR / file, "CUDA") == tags_of(CORPUS_DIR / file, "CPU"), file


def memory_is_bounded(driver):
    read(made(150, **SMALL), range(150))
    assert driver.buffers_alive < 10

    with ff.Channel("h264", backend="CUDA") as channel:  # which holds them all until it finishes
        assert len(decoded(channel, packets_of(made(150, **SMALL)))) == 150

    for width in range(64, 64 + 25 * 16, 16):
        read(made(1, size=(96, width)), [0])
    assert driver.decoders_alive == 20


def the_context_is_shared_with_another_library_and_by_threads(driver):
    driver.library.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 1)  # as PyTorch does
    with ThreadPoolExecutor(3) as pool:
        for frames in pool.map(functools.partial(read, backend="CUDA:1"), [made(18, **SMALL)] * 9):
            assert_is_the_gradient(frames)

    assert driver.contexts_made == 1
    assert ff.backends.backend_for("CUDA").describe(1) == "Stand-in, driver for CUDA 12.8"
    with pytest.raises(ff.BackendError, match=r"CUDA device 2 cannot be opened \(cuDeviceGet"):
        ff.set_video_backend("CUDA:2")


def a_failed_copy_is_an_error(driver):
    source = made(18, **SMALL)
    driver.fail_download = 1
    for each in (source, CORPUS_DIR / "interlaced.mp4"):
        with pytest.raises(ff.BackendError, match="cannot be copied from the GPU"):
            read(each)
    driver.fail_download = 0
    assert_is_the_gradient(read(source))

    driver.fault_in_copy = 1
    with pytest.raises(ff.BackendError, match="code 700"):
        read(source, [0])
    with pytest.raises(ff.BackendError, match="code 700"), ff.Channel("h264", backend="CUDA") as it:
        decoded(it, packets_of(source))
    with pytest.raises(ff.BackendError, match="code 700"):
        next(iter(ff.Loader([ff.Sample(source)], backend="CUDA", workers=0, on_error="skip")))


def frames_that_stay_on_the_gpu_are_checked_without_waiting(driver):
    from framefeed.backends.cuda import CudaBackend
    from framefeed.backends.pictures import PictureRouter

    PictureRouter.write = lambda *arguments: None  # as if they had gone to PyTorch
    CudaBackend.download = None
    source = made(1, **SMALL)
    read(source, [0])
    assert (driver.synchronisations, driver.downloads, driver.pictures_decoded) == (0, 0, 1)

    driver.fault_in_copy = 1
    with pytest.raises(ff.BackendError, match=r"CUDA device 0 has failed \(cuStreamQuery"):
        read(source, [0])


def real_frames_reach_pytorch(driver):
    import torch

    from tests.backends.fake_devices import Device, FakeDevices

    from_dlpack, address_of = torch.from_dlpack, ctypes.pythonapi.PyCapsule_GetPointer
    address_of.restype, address_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]

    def as_host_memory(capsule):  # which it is, under the stand-in
        kind = ctypes.c_int.from_address(address_of(capsule, b"dltensor") + 8)
        assert kind.value == 2  # CUDA
        kind.value = 1
        tensor = from_dlpack(capsule)
        tensor.place, tensor.frame = Device("cuda:0"), True
        return tensor

    torch.set_num_threads(1)
    with FakeDevices(pytest.MonkeyPatch()):
        torch.from_dlpack, torch.Tensor.record_stream = as_host_memory, lambda *arguments: None
        for source in (
            made(150, size=(90, 130)),  # whose surfaces are 96x144
            made(150, "vp9", size=(96, 127)),
            made(150, "hevc", **SMALL, pixel_format="yuv420p10le"),
        ):
            expected = read(source, [0], size=(40, 50)).astype(int)
            before = driver.downloads, driver.synchronisations
            frames = read(source, range(150), size=(40, 50), device="cuda:0")

            assert abs(frames.cpu().numpy() - expected).max() <= 1
            assert (driver.downloads, driver.synchronisations) == before
        assert driver.buffers_alive < 3 * 75  # a group of frames for each decoder


def each_refusal_has_its_reason(driver):
    for codec in ("h264", "hevc", "vp9", "av1", "mpeg4"):
        source = made(18, codec)
        for name, value, reason in [
            ("max_side", 112, "too large: this GPU decodes .* up to 112x112"),
            ("max_depth", 0, f"does not decode {codec} in yuv420p"),
            ("fail_create", 1, "out of memory"),
            ("fail_allocation", 1, "out of memory"),
            ("fail_decode", 1, "its decoder says"),
        ]:
            before = getattr(driver, name)
            setattr(driver, name, value)
            with pytest.warns(ff.BackendWarning, match=reason):
                assert read_barcodes(read(source)) == [17, 2]
            setattr(driver, name, before)
    with pytest.warns(ff.BackendWarning, match="too small: .* from 48x16"):
        read(made(18, "vp9", size=(64, 32)))


def pyav_without_nvdec_is_unusable(driver):
    available, av.codec.hwaccel.hwdevices_available = av.codec.hwaccel.hwdevices_available, list
    report = next(each for each in ff.probe_backends() if each.name == "CUDA")
    assert not report.usable and "built without NVDEC" in str(report)

    av.codec.hwaccel.hwdevices_available = available
    assert next(each for each in ff.probe_backends() if each.name == "CUDA").usable


def without_the_video_library(driver):
    with pytest.warns(ff.BackendWarning, match="libnvcuvid.so.1 is missing.*DRIVER_CAPABILITIES"):
        assert read_barcodes(read(made(18))) == [17, 2]


@pytest.mark.parametrize(
    "check",
    [
        every_codec_stays_on_cuda_across_seeks_in_one_context,
        odd_sizes_are_cropped,
        decoders_serve_other_videos_of_their_geometry,
        a_used_decoder_keeps_nothing_of_the_last_video,
        memory_is_bounded,
        the_context_is_shared_with_another_library_and_by_threads,
        a_failed_copy_is_an_error,
        frames_that_stay_on_the_gpu_are_checked_without_waiting,
        each_refusal_has_its_reason,
        pyav_without_nvdec_is_unusable,
    ],
)
def test_over_the_driver(driver_folder, check):
    """A process cannot change its driver, so each check has a process of its own."""
    stand_in.run(driver_folder, check)


def test_real_frames_reach_pytorch(driver_folder):
    pytest.importorskip("torch")
    stand_in.run(driver_folder, real_frames_reach_pytorch)


def test_a_driver_without_its_video_library_is_named(driver_folder, tmp_path):
    """FFmpeg loads that library only at the first picture."""
    shutil.copy(driver_folder / "libcuda.so.1", tmp_path)
    (tmp_path / "libnvcuvid.so.1").touch()  # hides a real one

    stand_in.run(tmp_path, without_the_video_library)
