"""What every back end must do. It runs on the CPU, on both doubles and, if asked, on a device:

FRAMEFEED_TEST_BACKEND=cuda pytest tests/backends -m hardware
"""

import pickle
import random
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import framefeed as ff
from framefeed.video.decoder import video_of
from tests.backends.helpers import decoded, made, packets_of
from tests.support import (
    COLOUR_TOLERANCE,
    CORPUS,
    colour_error,
    corpus_files,
    decode_all,
    level_errors,
    read_barcode,
    read_barcodes,
    shared_path,
)

FORMATS = [(layout, color) for layout in ("THWC", "TCHW") for color in ("rgb", "bgr")]
# The corpus files that no device of the kind can take. A real GPU may refuse a few more.
GO_TO_THE_CPU = {
    "CPU": set(),
    "CUDA": {"animated.gif", "wmv2.wmv", "mjpeg.avi", "gray.mp4", "resolution_change.mkv"},
    "Ascend": {
        *("animated.gif", "wmv2.wmv", "mjpeg.avi", "gray.mp4", "resolution_change.mkv"),
        *("vp8_alt_ref.webm", "vp9_alt_ref.webm", "av1.mp4", "mpeg4_b_frames.avi"),
        *("mpeg2_late_start.ts", "browser_recording.webm", "odd_427x240.webm"),
        *("interlaced.mp4", "yuv444.mp4"),
    },
}


def assert_like_pyav_in_all_formats(backend, codec, source):
    expected, packets = np.array(decode_all(source).frames), packets_of(source)
    for layout, color in FORMATS:
        with ff.Channel(codec, backend=backend, layout=layout, color=color) as channel:
            frames = decoded(channel, packets)

            assert channel.backend == backend
        assert frames.dtype == np.uint8 and frames.flags.c_contiguous and frames.flags.writeable
        frames = frames if layout == "THWC" else frames.transpose(0, 2, 3, 1)
        assert level_errors(frames if color == "rgb" else frames[..., ::-1], expected).max() <= 3


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.slow
def test_a_single_1080p_frame(backend, codec):
    stream = made(1, codec, suffix=f".{codec}", size=(1080, 1920))

    assert_like_pyav_in_all_formats(backend, codec, stream)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.slow
def test_an_mp4_sent_packet_by_packet(backend, codec):
    assert_like_pyav_in_all_formats(backend, codec, made(14, codec, size=(240, 426)))


@pytest.mark.parametrize("file", ["mountain.0001.h264", "billiards.0001.mp4"])
@pytest.mark.slow
def test_the_vendors_own_clips(backend, file):
    assert_like_pyav_in_all_formats(backend, "h264", shared_path("real", "ascend_vision", file))


@pytest.mark.parametrize("record", corpus_files("frames"), ids=str)
@pytest.mark.slow
def test_the_corpus_by_barcode(request, backend, record):
    rng, count = random.Random(0), record.frame_count
    requests = [[count - 1], range(17 % count, count, 7), rng.choices(range(count), k=4)]
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with ff.VideoDecoder(record.path, backend=backend) as video:
            for indices in requests:
                frames = video.get_frames_at(indices)
                assert read_barcodes(frames) == [record.barcodes[index] for index in indices]
            in_order = list(video)

    assert read_barcodes(in_order) == record.barcodes
    assert not record.check_colour or max(map(colour_error, in_order)) <= COLOUR_TOLERANCE
    assert len(warned) == (video.backend != backend)
    if not request.node.get_closest_marker("hardware"):
        assert video.backend == ("CPU" if record.file in GO_TO_THE_CPU[backend] else backend)


@pytest.mark.parametrize("file", ["h264_open_gop.mp4", "hevc_cra_rasl.mp4", "edit_list_trim.mp4"])
@pytest.mark.slow
def test_each_frame_alone(backend, file):
    record = CORPUS[file]
    with ff.VideoDecoder(record.path, backend=backend) as video:
        backwards = [read_barcode(video[index]) for index in reversed(range(len(video)))]

    assert backwards[::-1] == record.barcodes


@pytest.mark.parametrize("record", corpus_files("damaged"), ids=str)
@pytest.mark.slow
def test_damage_gives_an_error_and_never_another_picture(backend, record):
    with ff.VideoDecoder(record.path, backend=backend) as video:
        for position in range(record.frame_count):
            if position in record.intact:
                assert read_barcode(video[position]) == record.barcodes[position]
            else:
                with pytest.raises((ff.DamagedFrameError, ff.FrameNotFoundError)):
                    video[position]
        assert read_barcodes(video.get_frames_at(record.intact)) == record.intact
        assert video.backend == backend


OPTIONS = [
    {},
    {"crop": (11, 20, 100, 151), "flip": True, "color": "bgr", "layout": "TCHW"},
    {"crop": (3.5, 8, 120, 130), "size": (64, 50), "layout": "CTHW"},
    {"size": 48, "color": "gray", "dtype": "uint16"},
    {"size": (56, 56), "mean": (0.4, 0.5, 0.6), "std": 0.25},
]


def assert_like_the_cpu(frames, path, indices, options):
    with ff.VideoDecoder(path, backend="CPU") as video:
        expected = video.get_frames_at(indices, **options)
    level = {"uint8": 1, "uint16": 257, "float32": 4 / 255}[expected.dtype.name]
    errors = level_errors(frames, expected) / level

    assert frames.dtype == expected.dtype
    # Ascend converts colour first, so values that RGB cannot hold are cut off before a resize.
    assert np.percentile(errors, 99) <= 3 and errors.mean() <= 1.5


@pytest.mark.parametrize("file", ["bt709_limited.mp4", "bt709_full.mp4", "rotate_270.mp4"])
def test_pixel_options(backend, file):
    with ff.VideoDecoder(CORPUS[file].path, backend=backend) as video:
        for options in OPTIONS:
            frames = video.get_frames_at([9, 2, 9], **options)
            assert_like_the_cpu(frames, CORPUS[file].path, [9, 2, 9], options)


@pytest.mark.parametrize("file", ["bt709_limited.mp4", "bt709_full.mp4", "rotate_90.mp4"])
@pytest.mark.slow
def test_results_on_the_device(backend, device, file):
    with ff.VideoDecoder(CORPUS[file].path, backend=backend) as video:
        for options in OPTIONS:
            frames = video.get_frames_at([9, 2, 9], device=device, **options)

            assert str(frames.device) == device and frames.is_contiguous()
            assert_like_the_cpu(frames.cpu().numpy(), CORPUS[file].path, [9, 2, 9], options)
        assert tuple(video.get_frames_at([], device=device).shape) == (0, 144, 256, 3)
        assert read_barcode(video[3]) == 3


def test_a_tensor_on_the_device_is_filled_in_place(backend, device, torch, video_path):
    batch = torch.zeros((2, 2, 144, 256, 3), dtype=torch.uint8, device=device)
    out = batch[:, 1]
    with ff.VideoDecoder(video_path, backend=backend) as video:
        assert video.get_frames_at([40, 7], out=out) is out
        with pytest.raises(ff.OptionError, match=r"\(1, 144, 256, 3\)"):
            video.get_frames_at([0], out=out)
        with pytest.raises(ff.OptionError, match="not a tensor on"):
            video.get_frames_at([0], out=np.zeros((1, 144, 256, 3), np.uint8), device=device)

    assert read_barcodes(batch.cpu()[:, 1]) == [40, 7]
    assert not batch.cpu()[:, 0].any()


def test_a_channel_leaves_its_frames_on_the_device(backend, device, torch):
    there = torch.zeros((3, 144, 256), dtype=torch.uint8, device=device)
    here = np.zeros((3, 144, 256), np.uint8)
    with ff.Channel("hevc", backend=backend, layout="TCHW", device=device) as channel:
        for packet, out in zip(
            packets_of(made(5, "hevc")), [there, here, *[None] * 3], strict=True
        ):
            channel.send(packet, out=out)
        frames = channel.finish()

    assert str(frames.device) == device
    assert read_barcodes(frames.cpu().permute(0, 2, 3, 1)) == [0, 1, 2, 3, 4]
    assert read_barcodes([there.cpu().permute(1, 2, 0), here.transpose(1, 2, 0)]) == [0, 4]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_only_kept_frames_return_and_each_buffer_gets_its_packets(backend, codec):
    source = made(24, codec)
    with ff.VideoDecoder(source) as video:
        shows = video_of(video).index.packet_frames.tolist()
    outs = {frame: np.zeros((144, 256, 3), np.uint8) for frame in (3, 4, 17, 18)}
    with ff.Channel(codec, backend=backend) as channel:
        for packet, frame in zip(packets_of(source), shows, strict=True):
            channel.send(packet, keep=frame in (1, 3, 4, 17, 23), out=outs.get(frame))
        frames = channel.finish()

    assert shows != sorted(shows)
    assert read_barcodes(frames) == [1, 3, 4, 17, 23]
    assert read_barcodes(outs.values()) == [3, 4, 17, None]


@pytest.mark.slow
def test_a_channel_goes_on_to_other_streams(backend):
    files = ["bt709_full.mp4", "h264_b_pyramid.mp4", "h264_b_pyramid.mp4", "bt709_limited.mp4"]
    with ff.Channel("h264", backend=backend) as channel:
        assert len(channel.finish()) == 0
        for file in files:
            frames = decoded(channel, packets_of(CORPUS[file].path))
            assert level_errors(frames, decode_all(CORPUS[file].path).frames).max() <= 3
        assert decoded(channel, packets_of(made(14, size=(240, 426)))).shape == (14, 240, 426, 3)
        channel.send(packets_of(made(24))[0], keep=False)
        assert len(channel.finish()) == 0


@pytest.mark.parametrize("file", ["h264_open_gop.mp4", "hevc_cra_rasl.mp4"])
@pytest.mark.slow
def test_a_batch_may_start_at_an_open_group(backend, file):
    with ff.VideoDecoder(CORPUS[file].path) as video:
        packets, shows = list(video.packets()), video_of(video).index.packet_frames.tolist()
        first = int(video.keyframes[1])
    tail = list(zip(packets, shows, strict=True))[shows.index(first) :]
    with ff.Channel(video.metadata.codec, backend=backend) as channel:
        for packet, frame in tail:
            channel.send(packet, keep=frame >= first)
        assert read_barcodes(channel.finish()) == list(range(first, 60))

        with pytest.raises(ff.DamagedFrameError):
            decoded(channel, [packet for packet, _ in tail])


def _cut(packets):
    return [*packets[:1], packets[1][:6] + bytes(40) + b"\xff" + packets[1][6:], *packets[2:]]


@pytest.mark.parametrize("codec", ["h264", "hevc"])
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda packets: packets[1:], "needs a keyframe"),
        (lambda packets: [packets[0] + packets[1], *packets[2:]], "several pictures"),
        (lambda packets: [len(p[4:]).to_bytes(4) + p[4:] for p in packets], "not Annex B"),
        (lambda packets: [*packets, b"neither video nor anything else"], "not Annex B"),
        (_cut, "packet 1 is damaged"),
    ],
)
@pytest.mark.slow
def test_a_lost_frame_is_an_error_and_the_channel_recovers(backend, codec, spoil, cause):
    packets = packets_of(made(24, codec))
    with ff.Channel(codec, backend=backend) as channel:
        for packet in spoil(packets):
            channel.send(packet)
        with pytest.raises(ff.DamagedFrameError, match=cause):
            channel.finish()

        assert read_barcodes(decoded(channel, packets)) == list(range(24))


def test_a_bad_reference_spoils_kept_frames_up_to_the_next_keyframe(backend):
    packets = _cut(packets_of(made(24)))
    with ff.Channel("h264", backend=backend) as channel:
        for number, packet in enumerate(packets):
            channel.send(packet, keep=number >= 12)
        assert read_barcodes(channel.finish()) == list(range(12, 24))

        for number, packet in enumerate(packets):
            channel.send(packet, keep=number == 5)
        with pytest.raises(ff.DamagedFrameError, match="packet 5 is lost, because packet 1"):
            channel.finish()


def test_a_batch_that_is_never_finished_is_released(backend):
    closed, dropped = ff.Channel("h264", backend=backend), ff.Channel("h264", backend=backend)
    for packet in packets_of(made(24))[:9]:
        closed.send(packet)
        dropped.send(packet)
    closed.close()
    closed.close()
    del dropped

    with pytest.raises(ff.OptionError, match="closed"):
        closed.finish()


def test_threads_share_a_decoder_or_have_their_own(backend, video_path):
    def read(first):
        with ff.VideoDecoder(video_path, backend=backend) as own:
            return read_barcodes([*own.get_frames_at([first, first + 30]), shared[first]])

    with ff.VideoDecoder(video_path, backend=backend) as shared, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(read, range(0, 30, 4))) == [[n, n + 30, n] for n in range(0, 30, 4)]


def test_the_default_back_end_serves_everything_and_a_pickle_keeps_its_own(backend, video_path):
    ff.set_video_backend(backend.swapcase())
    with ff.VideoDecoder(video_path) as video, ff.Channel("h264") as channel:
        assert ff.get_video_backend() == video.backend == channel.backend == backend
        assert read_barcodes(ff.read_video(video_path)[0]) == list(range(60))
        ff.set_video_backend("cpu")
        with pickle.loads(pickle.dumps(video)) as copy:
            assert (read_barcode(copy[33]), copy.backend) == (33, backend)


def test_h264_without_chroma_goes_to_the_cpu(backend):
    """FFmpeg calls it 4:2:0, but neither device takes it."""
    source = made(3, pixel_format="gray")
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        with ff.VideoDecoder(source, backend=backend) as video:
            assert (read_barcodes(video[:]), video.backend) == ([0, 1, 2], "CPU")
        with ff.Channel("h264", backend=backend) as channel:
            frames = decoded(channel, packets_of(source))

    assert (read_barcodes(frames), channel.backend) == ([0, 1, 2], "CPU")
    assert len(warned) == 2 * (backend != "CPU")
