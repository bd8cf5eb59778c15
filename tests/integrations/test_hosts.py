"""The real qwen-vl-utils and transformers give with `install()` what they give with TorchCodec."""

import contextlib
import copy
import multiprocessing
import os
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest

import framefeed as ff
from framefeed.integrations import qwen as our_qwen
from framefeed.integrations import transformers as our_transformers
from framefeed.integrations._hosts import hooks
from tests.sources.remote_servers import web  # noqa: F401
from tests.support import CORPUS, read_barcodes, write_video

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
pytestmark = pytest.mark.slow

EVERYDAY = str(CORPUS["h264_b_pyramid.mp4"].path)  # 60 frames of 144x256 at 25 a second
ROTATED = str(CORPUS["rotate_90.mp4"].path)
ODD = str(CORPUS["odd_427x240.webm"].path)
SMALL = {"shortest_edge": 1000, "longest_edge": 20_000}


@pytest.fixture
def torch():
    pytest.importorskip("torchcodec")
    return pytest.importorskip("torch")


@pytest.fixture
def qwen(torch):
    """The host's module, which is as it was after the test."""
    host = pytest.importorskip("qwen_vl_utils.vision_process")
    with restoring(vars(host), host.VIDEO_READER_BACKENDS):
        yield host


@pytest.fixture
def transformers(torch, monkeypatch):
    """The host, which is as it was after the test."""
    host = pytest.importorskip("transformers")
    from transformers.video_processing_utils import VideoProcessorMixin
    from transformers.video_utils import VIDEO_DECODERS, load_video

    monkeypatch.setattr(load_video, "__defaults__", load_video.__defaults__)
    for name in ("preprocess", "fetch_videos"):
        monkeypatch.setattr(VideoProcessorMixin, name, vars(VideoProcessorMixin)[name])
    with restoring(VIDEO_DECODERS):
        yield host


@contextlib.contextmanager
def restoring(*tables):
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.dict(multiprocessing.current_process()._config))
        stack.enter_context(mock.patch.multiple(hooks, _hooks={}, _applied=set(), _snaps={}))
        for table in tables:
            stack.enter_context(mock.patch.dict(table))
        yield


@pytest.fixture
def decoded_sizes(monkeypatch):
    """The (height, width) of each read that framefeed makes."""
    sizes, read = [], ff.VideoDecoder.get_frames_at

    def note(self, indices, **options):
        sizes.append(tuple(options.get("size", ())))
        return read(self, indices, **options)

    monkeypatch.setattr(ff.VideoDecoder, "get_frames_at", note)
    return sizes


def assert_close(mine, theirs, levels_per_unit=1):
    assert (type(mine), mine.shape, mine.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    assert np.abs(np.float32(mine.numpy()) - theirs.numpy()).mean() * levels_per_unit < 2


def assert_same_metadata(mine, theirs):
    mine, theirs = dict(mine), dict(theirs)
    assert mine.pop("video_backend") == "framefeed" != theirs.pop("video_backend")
    assert type(mine["frames_indices"]) is type(theirs["frames_indices"])
    np.testing.assert_equal(*({k: np.asarray(v) for k, v in x.items()} for x in (mine, theirs)))


@pytest.mark.parametrize(
    ("element", "patch"),
    [
        ({"video": EVERYDAY}, 14),
        ({"video": ROTATED, "min_pixels": 3000, "max_pixels": 12_000}, 16),
        (
            {"video": f"file://{EVERYDAY}", "nframes": 6, "min_pixels": 1, "total_pixels": 50_000},
            14,
        ),
        ({"video": EVERYDAY, "video_start": 0.5, "video_end": 1.9, "fps": 7, "min_pixels": 1}, 16),
        ({"video": EVERYDAY, "resized_height": 100, "resized_width": 150}, 14),
        ({"video": str(CORPUS["vp9_alt_ref.webm"].path), "min_pixels": 1}, 14),
    ],
)
def test_qwen_gets_its_frames_at_their_final_size(qwen, element, patch, decoded_sizes):
    fetch_video = qwen.fetch_video  # as after `from qwen_vl_utils import fetch_video`
    (expected, their_metadata), their_fps = fetch_video(element, patch, True, True)

    our_qwen.install()
    our_qwen.install()
    (video, metadata), fps = fetch_video(element, patch, True, True)

    assert_close(video, expected)
    assert_same_metadata(metadata, their_metadata)
    assert fps == their_fps
    assert decoded_sizes == [expected.shape[2:]]
    assert video.is_contiguous() and video.equal(video.round().clamp(0, 255))


def test_qwen_still_takes_a_list_of_pictures(qwen):
    element = {"video": [qwen.Image.new("RGB", (64, 48), "red")] * 2}
    expected = qwen.fetch_video(element)

    our_qwen.install()

    assert qwen.fetch_video(element).equal(expected)


@pytest.mark.parametrize(
    ("element", "error"),
    [
        ({"video": "missing.mp4"}, ff.SourceNotFoundError),
        ({"video": str(CORPUS["corrupt_middle.mp4"].path), "fps": 25}, ff.DamagedFrameError),
        ({"video": EVERYDAY, "nframes": 1000}, ValueError),
    ],
)
def test_an_error_does_not_send_qwen_to_another_reader(qwen, element, error):
    other = qwen.VIDEO_READER_BACKENDS["torchvision"] = mock.Mock()
    our_qwen.install()

    with pytest.raises(error):
        qwen.fetch_video(element)
    other.assert_not_called()


@pytest.mark.parametrize(
    "use",
    [
        "video[1:3].numpy()",
        "video.numpy()",
        "copy.copy(video).numpy()",
        "copy.deepcopy(video).numpy()",
        "np.uint8(video.tolist())",
        "np.from_dlpack(video)",
        "torch.from_dlpack(video).numpy()",
        "video.share_memory_().numpy()",
        "video.float().numpy()",
        "torch.stack([video, video])[1].numpy()",
        "torch.cat([video, video.flip(-1)]).numpy()",
        "video.reshape(-1, 256).numpy()",
        "(video.unsqueeze(0).floor_divide_(2), video.numpy())[1]",
        "F.interpolate(video.float().mul_(0.5), (72, 99), mode='bilinear', antialias=True).numpy()",
        "F.interpolate(video.float(), (72, 128), mode='bicubic', antialias=True).numpy()",
        "F.interpolate(video, (50, 50), mode='nearest').numpy()",
    ],
)
@pytest.mark.parametrize("inference", [False, True])
def test_frames_not_yet_decoded_act_as_a_tensor(qwen, torch, use, inference):
    our_qwen.install()
    names = {"torch": torch, "F": torch.nn.functional, "copy": copy, "np": np}

    with torch.inference_mode(inference):
        mine, theirs = (
            eval(use, names | {"video": qwen.VIDEO_READER_BACKENDS[name]({"video": EVERYDAY})[0]})
            for name in ("framefeed", "torchcodec")
        )

    assert_close(torch.from_numpy(mine), torch.from_numpy(theirs))


@pytest.mark.parametrize(
    ("model", "videos", "options", "sizes"),
    [
        ("Qwen2VL", EVERYDAY, {"size": SMALL}, [(84, 168)]),  # Qwen2.5-VL has this one too
        ("Qwen2VL", [ROTATED], {"do_sample_frames": True, "fps": 3}, [(252, 448)]),
        ("Qwen3VL", [EVERYDAY, ODD, ROTATED], {"size": SMALL}, [(32, 64)] * 3),
        ("Qwen3VL", EVERYDAY, {"fps": 5, "cap_pixels_per_frame": True}, [(128, 256)]),
        ("LlavaNextVideo", EVERYDAY, {"do_sample_frames": True, "num_frames": 3}, [(224, 398)]),
        ("InternVL", EVERYDAY, {"size": {"height": 50, "width": 70}}, [(50, 70)]),
        ("InternVL", EVERYDAY, {"size": {"height": 50, "width": 70}, "resample": 0}, [(144, 256)]),
        ("InternVL", EVERYDAY, {"do_resize": False}, [(144, 256)]),
    ],
)
def test_processors_get_their_frames_at_their_final_size(
    transformers, model, videos, options, sizes, decoded_sizes
):
    processor = getattr(transformers, f"{model}VideoProcessor")()
    expected = processor(videos, return_metadata=True, return_tensors="pt", **options)

    our_transformers.install()
    our_transformers.install()
    result = processor(videos, return_metadata=True, return_tensors="pt", **options)

    assert decoded_sizes == sizes
    assert result.keys() == expected.keys()
    pixels = result["pixel_values_videos"], expected["pixel_values_videos"]
    assert_close(*pixels, 255 * max(processor.image_std))
    np.testing.assert_equal(*(np.asarray(x.get("video_grid_thw")) for x in (result, expected)))
    for pair in zip(result["video_metadata"], expected["video_metadata"], strict=True):
        assert_same_metadata(*pair)


def test_load_video_and_fetch_videos_give_plain_frames(transformers, tmp_path):
    from transformers.video_utils import load_video

    path = str(write_video(tmp_path / "clip.mp4", 50, rate=30))
    fetch_videos = transformers.Qwen3VLVideoProcessor().fetch_videos
    expected, their_metadata = load_video(path, fps=4)
    their_tensor, _ = fetch_videos(path)

    our_transformers.install()
    frames, metadata = load_video(path, fps=4)

    assert (frames.shape, frames.dtype) == (expected.shape, expected.dtype)
    assert list(read_barcodes(frames)) == list(their_metadata.frames_indices)
    assert_same_metadata(metadata, their_metadata)
    assert_close(transformers.Qwen3VLVideoProcessor().fetch_videos(path)[0], their_tensor)
    assert load_video(path, fps=4, backend="pyav")[1].video_backend == "pyav"


def test_both_hosts_read_a_url(qwen, transformers, web):  # noqa: F811
    path = str(write_video(web.root / "clip.mp4", 50))
    our_qwen.install()
    our_transformers.install()
    processor = transformers.Qwen3VLVideoProcessor()

    for read in (
        lambda video: qwen.fetch_video({"video": video}),
        lambda video: processor(video)["pixel_values_videos"],
    ):
        assert read(f"{web.url}/clip.mp4").equal(read(path))


@pytest.mark.parametrize("name", ["VIDEO_READER_BACKENDS", "smart_nframes", "fetch_video"])
def test_a_qwen_whose_hooks_have_moved_is_refused(qwen, name):
    delattr(qwen, name)

    with pytest.raises(ImportError, match=f"{name}.*qwen-vl-utils==0"):
        our_qwen.install()


def test_a_transformers_that_no_longer_calls_the_hook_is_refused(transformers, monkeypatch):
    monkeypatch.delattr(transformers.BaseVideoProcessor, "_decode_and_sample_videos")

    with pytest.raises(ImportError, match=r"fetch_videos.*transformers==5"):
        our_transformers.install()


def test_snap_moves_the_hosts_frames_and_tells_them(qwen, transformers, tmp_path):
    path = str(write_video(tmp_path / "long.mp4", 110, gop=25))
    our_qwen.install(snap=0.5)
    our_transformers.install(snap=0.5)
    our_qwen.install()

    entry = {"video": path, "nframes": 4, "video_start": 0.2, "max_pixels": 200_000}
    frames, metadata = qwen.fetch_video(entry, return_video_metadata=True)
    shown = read_barcodes(frames.permute(0, 2, 3, 1).byte().numpy())
    assert shown == metadata["frames_indices"] and shown[0] >= 5 and shown[1:] == [50, 75, 100]

    frames, metadata = transformers.video_utils.load_video(path, num_frames=4)
    assert read_barcodes(frames) == metadata.frames_indices.tolist() == [0, 25, 50, 75]


WORKERS = """
import sys
sys.modules.update(torchcodec=None, decord=None)
import torch

class Backends(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        from qwen_vl_utils import fetch_video
        from transformers import Qwen3VLVideoProcessor

        _, about = fetch_video({"video": sys.argv[1]}, return_video_metadata=True)
        result = Qwen3VLVideoProcessor()(sys.argv[1], return_metadata=True)
        return about["video_backend"], result["video_metadata"][0].video_backend

if __name__ == "__main__":
    from framefeed.integrations import qwen, transformers

    qwen.install()
    transformers.install()
    for method in ("fork", "spawn"):
        options = {"batch_size": None, "num_workers": 1, "multiprocessing_context": method}
        print(*next(iter(torch.utils.data.DataLoader(Backends(), **options))))
"""


def test_forked_and_spawned_workers_need_no_other_decoder(qwen, transformers, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(WORKERS)

    printed = subprocess.check_output([sys.executable, script, EVERYDAY], text=True)

    assert printed.split() == ["framefeed"] * 4


DESCENDANTS = """
import multiprocessing, sys

def hook(module):
    module.is_hooked = True

def descend(methods):
    if methods:
        child = multiprocessing.get_context(methods[0]).Process(target=descend, args=[methods[1:]])
        child.start()
        child.join()
    else:
        print("colorsys" in sys.modules, __import__("colorsys").is_hooked)

if __name__ == "__main__":
    from framefeed.integrations._hosts.hooks import install_hooks

    install_hooks("colorsys", {"colorsys": hook})
    descend(["spawn", "forkserver"])
"""


def test_hooks_reach_the_workers_of_a_spawned_rank_and_wait_for_the_import(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(DESCENDANTS)

    assert subprocess.check_output([sys.executable, script], text=True) == "False True\n"
