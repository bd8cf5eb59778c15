"""The same calls through the real TorchCodec and through the drop-in; then where they differ."""

import dataclasses
import io
import pickle

import numpy as np
import pytest

import framefeed as ff
from tests.support import CORPUS, read_barcodes, write_video

torch = pytest.importorskip("torch")
real = pytest.importorskip("torchcodec.decoders")
real_transforms = pytest.importorskip("torchcodec.transforms")
v2 = pytest.importorskip("torchvision.transforms.v2")
ours = pytest.importorskip("framefeed.compat.torchcodec")

EVERYDAY = CORPUS["h264_b_pyramid.mp4"].path  # 60 frames of 144x256 at 25 a second
CALLS = """
len(it), it.stream_index, bool(it.cpu_fallback), it.cpu_fallback.status_known
it[0], it[-1], it[np.int64(7)], it[3:20:4], it[-3:], it[5:5], it[25:1000:9]
it[len(it)]
it[[1, 2]]
it[5:1:-1]
it.get_frame_at(13), it.get_frame_at(-2), tuple(it.get_frame_at(index=4))
it.get_frame_at(1000)
it.get_frames_at(indices=[20, 0, 20, -1]), it.get_frames_at([np.int64(3)])
it.get_frames_at(np.array([4, 2])), it.get_frames_at(torch.tensor([1, 9], dtype=torch.int32))
list(it.get_frames_at([1, 2])), it.get_frames_at([1, 2, 3])[1:], len(it.get_frames_at([1]))
it.get_frames_at([0, 1000])
it.get_frames_at([0.5])
it.get_frames_at(torch.linspace(0, len(it) - 1, 5))
it.get_frames_in_range(2, 11, 3), it.get_frames_in_range(start=-4, stop=1000)
it.get_frame_played_at(begin), it.get_frame_played_at(seconds=begin + 0.19)
it.get_frame_played_at(end - 1e-4)
it.get_frame_played_at(end)
it.get_frame_played_at(begin - 0.1)
it.get_frames_played_at([begin + 0.51, begin + 0.1999999, begin])
it.get_frames_played_at(seconds=it.get_frames_at([3, 7, 11, 29]).pts_seconds)
it.get_frames_played_at([end + 1])
it.get_frames_played_in_range(begin + 0.15, begin + 0.35)
it.get_frames_played_in_range(*it.get_frames_at([3, 7]).pts_seconds.tolist())
it.get_frames_played_in_range(start_seconds=begin + 0.1, stop_seconds=begin + 0.1)
it.get_frames_played_in_range(begin + 0.11, begin + 0.93, fps=7)
it.get_frames_played_in_range(begin, begin + 0.25, fps=10)
it.get_frames_played_in_range(begin, begin + 0.22, fps=60)
it.get_frames_played_in_range(begin, end + 1)
it.get_frames_played_in_range(begin + 0.5, begin)
it.get_all_frames(), it.get_all_frames(fps=3)
""".strip().splitlines()
FACTS = """num_frames average_fps duration_seconds width height begin_stream_seconds
end_stream_seconds codec rotation time_base stream_index pixel_format num_frames_from_header
average_fps_from_header color_space color_primaries color_transfer_characteristic""".split()  # noqa: SIM905


def outcome(call, decoder):
    about = decoder.metadata
    names = {"begin": about.begin_stream_seconds, "end": about.end_stream_seconds}
    try:
        return eval(call, {"it": decoder, "np": np, "torch": torch, **names})
    except (IndexError, TypeError, ValueError, RuntimeError) as error:
        return error


def assert_same(mine, theirs, call="", levels=2):
    if isinstance(theirs, Exception):
        assert isinstance(mine, type(theirs)) and isinstance(mine, ff.FramefeedError), call
    elif dataclasses.is_dataclass(theirs):
        assert type(mine).__name__ == type(theirs).__name__, call
        assert_same(list(vars(mine).values()), list(vars(theirs).values()), call, levels)
    elif isinstance(theirs, list | tuple):
        assert type(mine) is type(theirs), (call, mine)
        for pair in zip(mine, theirs, strict=True):
            assert_same(*pair, call, levels)
    elif isinstance(theirs, torch.Tensor):
        assert (mine.shape, mine.dtype) == (theirs.shape, theirs.dtype), call
        if theirs.ndim < 3:
            assert mine.tolist() == pytest.approx(theirs.tolist(), abs=1e-9), call
        elif theirs.numel():
            errors = (mine.float() - theirs.float()).abs().mean(dim=(-3, -2, -1))
            assert errors.max() < levels, call
    else:
        assert type(mine) is type(theirs) and mine == pytest.approx(theirs, abs=1e-9), call


@pytest.mark.parametrize(
    "name",
    [
        *("h264_b_pyramid.mp4", "rotate_90.mp4", "bt709_limited.mp4", "edit_list_trim.mp4"),
        *("vp9_alt_ref.webm", "made.avi", "made.mkv", "made.mov"),
    ],
)
@pytest.mark.slow
def test_the_same_calls_agree(name, tmp_path):
    made = {"codec": "mpeg4", "options": {"bf": "0"}} if name.endswith("avi") else {}
    path = (
        CORPUS[name].path if name in CORPUS else write_video(tmp_path / name, 40, rate=30, **made)
    )
    mine, theirs = ours.VideoDecoder(path), real.VideoDecoder(path)

    for fact in FACTS:
        assert getattr(mine.metadata, fact) == getattr(theirs.metadata, fact), fact
    assert dataclasses.asdict(mine.metadata).keys() >= dataclasses.asdict(theirs.metadata).keys()
    for call in CALLS:  # TorchCodec's answer can depend on its earlier reads
        assert_same(outcome(call, mine), outcome(call, real.VideoDecoder(path)), call)


@pytest.mark.parametrize(
    "arguments",
    [
        "str(path), seek_mode='exact', num_ffmpeg_threads=0, device='cpu'",
        "path.read_bytes(), dimension_order='NHWC', stream_index=0, device=None",
        "io.BytesIO(path.read_bytes()), seek_mode='approximate', device=torch.device('cpu')",
        "torch.tensor(list(path.read_bytes()), dtype=torch.uint8), num_ffmpeg_threads=8",
        "path, output_dtype='auto'",
        "path, transforms=[tc.Resize((72, 100))]",
        "path, transforms=[tc.CenterCrop((101, 99))]",
        "path, transforms=[v2.RandomCrop((100, 120)), v2.CenterCrop((90, 90))]",
        "path, transforms=[v2.Resize((96, 170)), tc.RandomCrop((64, 64))]",
        "path, transforms=[v2.CenterCrop(128), tc.Resize((64, 96))]",
        "path, transforms=[v2.Resize(64)]",
        "path, transforms=[v2.RandomHorizontalFlip()]",
        "path, transforms=[tc.RandomCrop((500, 500))]",
        "path, seek_mode='fast'",
        "path, dimension_order='CHWN'",
        "path, num_ffmpeg_threads=None",
        "path, stream_index=9",
        "path.with_name('missing.mp4')",
        "b'not a video'",
        "7",
    ],
)
def test_the_same_arguments_agree(arguments):
    def read(module):
        names = {"path": EVERYDAY, "io": io, "torch": torch, "tc": real_transforms, "v2": v2}
        torch.manual_seed(0)
        try:
            return eval(
                f"it({arguments}).get_frames_at([9, 2])", names | {"it": module.VideoDecoder}
            )
        except (TypeError, ValueError, RuntimeError) as error:
            return error

    assert_same(read(ours), read(real))


@pytest.mark.parametrize(
    ("name", "dtype"), [("h264_b_pyramid.mp4", torch.float32), ("hevc_10bit.mp4", "auto")]
)
def test_floats_run_from_0_to_1(name, dtype):
    path = CORPUS[name].path
    mine, theirs = (each.VideoDecoder(path, output_dtype=dtype)[3] for each in (ours, real))

    assert_same(mine, theirs, levels=2 / 255)


def test_times_are_on_the_containers_clock():
    path = CORPUS["mpeg2_late_start.ts"].path
    mine, theirs = ours.VideoDecoder(path), real.VideoDecoder(path)

    assert mine.metadata.begin_stream_seconds == theirs.metadata.begin_stream_seconds > 1
    call = "it.get_frames_played_in_range(begin, begin + 0.3)"
    batch = outcome(call, mine)
    assert batch.pts_seconds[0].item() == theirs.metadata.begin_stream_seconds
    assert list(read_barcodes(batch.data.permute(0, 2, 3, 1).numpy())) == list(range(8))


def test_two_resizes_are_refused():
    with pytest.raises(ValueError, match="only one Resize"):
        ours.VideoDecoder(EVERYDAY, transforms=[ours.Resize((9, 9)), ours.Resize((64, 64))])


@pytest.mark.parametrize("name", ["variable_rate.mp4", "vp8_alt_ref.webm"])
def test_approximate_mode_is_exact_too_and_survives_pickling(name):
    record = CORPUS[name]
    decoder = ours.VideoDecoder(record.path, seek_mode="approximate", dimension_order="NHWC")

    batch = pickle.loads(pickle.dumps(decoder)).get_all_frames()

    assert list(read_barcodes(batch.data.numpy())) == list(record.barcodes)
    assert (batch.pts_seconds - batch.pts_seconds[0]).tolist() == pytest.approx(
        record.times, abs=1e-3
    )
