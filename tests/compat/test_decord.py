"""The same calls through the real decord and through the drop-in; then where they differ."""

import io
import pickle
import threading

import av
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import framefeed as ff
from framefeed.compat import decord as ours
from tests.audio.helpers import decode_sound, film, lateness, sweep
from tests.support import CORPUS, level_errors, read_barcode, read_barcodes, shared_path

torch = pytest.importorskip("torch")
real = pytest.importorskip("decord")

EVERYDAY = str(CORPUS["h264_b_pyramid.mp4"].path)  # 60 frames, a keyframe every 15, mono AAC
LATE_SOUND = str(CORPUS["audio_first_and_late.mp4"].path)
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:decord")
both = pytest.mark.parametrize("decord", [real, ours], ids=["real", "ours"])


@pytest.fixture(scope="module")
def stereo(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "stereo.mp4"
    path.write_bytes(film("mp4", "aac", sweep(2.4)))
    return str(path)


def outcome(call, subject, decord):
    try:
        return eval(call, {"it": subject, "np": np, "torch": torch, "decord": decord})
    except (IndexError, StopIteration, AssertionError) as error:
        return error


def assert_same(mine, theirs):
    if isinstance(theirs, Exception):
        assert isinstance(mine, type(theirs))
    elif isinstance(theirs, list | tuple):
        assert type(mine) is type(theirs) and len(mine) == len(theirs)
        for pair in zip(mine, theirs, strict=True):
            assert_same(*pair)
    elif isinstance(theirs, real.nd.NDArray):
        assert isinstance(mine, ours.nd.NDArray)
        assert (mine.shape, mine.dtype, len(mine)) == (theirs.shape, theirs.dtype, len(theirs))
        assert_same(mine.asnumpy(), theirs.asnumpy())
    elif isinstance(theirs, np.ndarray | torch.Tensor):
        assert (type(mine), mine.dtype) == (type(theirs), theirs.dtype)
        tolerance = 3 if "uint8" in str(theirs.dtype) else 1e-5  # colour is rounded otherwise
        assert level_errors(mine, theirs).max(initial=0) <= tolerance
    else:
        assert type(mine) is type(theirs) and mine == pytest.approx(theirs)


def assert_calls_agree(kind, path, calls, **options):
    readers = [(getattr(each, kind)(path, **options), each) for each in (ours, real)]
    for call in calls:
        try:
            assert_same(*(outcome(call, *reader) for reader in readers))
        except AssertionError as error:
            error.add_note(f"in {call}")
            raise


VIDEO_CALLS = """
len(it)
it.get_avg_fps()
it.get_key_indices()
it.next(), it.next()
it[5], it.next()
it[np.int64(-2)], it.next()
it.next()
it[len(it)]
it[-len(it) - 1]
it[3:20:4], it[-3:999], it[5:5], it[20:10:-3]
it.get_batch([30, 0, 30, -1, 7]), it.next()
it.get_batch(indices=range(4, 9))
it.get_batch(np.linspace(0, len(it) - 1, 5))
it.get_batch([np.int32(3), 4.9])
it.get_batch(torch.tensor([8, 2]))
it.get_batch([[1, 2], [9, 4]])
it.get_batch([])
it.get_batch([0, len(it)])
it.seek(0), it.next()
it[40], it.seek(24), it.next()
it.seek(0), it[40], it.seek(30), it.next()
it.seek(0), it[20], it.seek(21), it.next()
it.seek(-1)
it.seek(len(it))
it.seek_accurate(22), it.next()
it.seek_accurate(len(it))
it.skip_frames(), it.skip_frames(num=3), it.next()
it.skip_frames(0)
it.skip_frames(999), it.next()
it.get_frame_timestamp(7), it.get_frame_timestamp([0, 9, -1]), it.get_frame_timestamp(range(3))
it.get_frame_timestamp(len(it))
[frame for frame in it][::7]
torch.from_dlpack(it[4].to_dlpack())
""".strip().splitlines()


@pytest.mark.parametrize(
    "name", ["h264_b_pyramid.mp4", "moov_at_end.mp4", "bt601_limited.mp4", "rotate_90.mp4"]
)
def test_video_calls_agree(name):
    assert_calls_agree("VideoReader", str(CORPUS[name].path), VIDEO_CALLS, num_threads=1)


@pytest.mark.parametrize("name", ["mmaction2/demo.mp4", "ascend_vision/R6llTwEh07w.mp4"])
@pytest.mark.slow
def test_video_calls_agree_on_real_footage(name):
    assert_calls_agree("VideoReader", str(shared_path("real", name)), VIDEO_CALLS, num_threads=1)


@pytest.mark.parametrize("name", ["h264_b_pyramid.mp4", "rotate_90.mp4"])
@pytest.mark.parametrize("size", [{"width": 160, "height": 96}, {"width": 320}, {"height": 96}])
def test_sizes_agree(name, size):
    path = str(CORPUS[name].path)
    mine, theirs = (each.VideoReader(path, **size)[3:6].asnumpy() for each in (ours, real))
    assert level_errors(mine, theirs).mean() < 4
    assert list(read_barcodes(mine)) == [3, 4, 5]


AUDIO_CALLS = """
it.shape, len(it), it.sample_rate
it[0], it[-1], it[20_000]
it[it.shape[1]]
it[:], it[1000:30_000:7], it[-5:]
it.get_batch([38_410, 5, 38_410, -1])
it.get_batch(np.arange(15_400, 15_500))
it.get_batch([it.shape[1]])
it.add_padding(), it[:50_000]
""".strip().splitlines()


@pytest.mark.parametrize("path", [EVERYDAY, LATE_SOUND, str(CORPUS["audio_only.mp4"].path)])
def test_audio_calls_agree(path):
    assert_calls_agree("AudioReader", path, AUDIO_CALLS)


def test_mono_is_mixed_at_the_same_level(stereo):
    assert_calls_agree("AudioReader", stereo, AUDIO_CALLS)


def test_sound_with_frames_agrees(stereo):
    calls = ["len(it)", "it[0], it[7], it[-2]", "it[3:9]", "it.get_batch([9, 2, 3, 9])", "it[999]"]
    assert_calls_agree("AVReader", EVERYDAY, [*calls, "it[18:22]"], sample_rate=48_000)
    mine, theirs = (each.AVReader(stereo)[:][0] for each in (ours, real))
    assert_same(mine, theirs)


@both
def test_a_file_object_is_read_whole(decord):
    with open(EVERYDAY, "rb") as file:
        reader = decord.VideoReader(uri=file, ctx=decord.cpu(0), num_threads=-1)
    assert read_barcode(reader[40].asnumpy()) == 40
    data = CORPUS["h264_b_pyramid.mp4"].path.read_bytes()
    assert decord.AVReader(io.BytesIO(data))[3][0].shape == (1, 1764)


@both
def test_bridges(decord):
    reader, seen = decord.AVReader(EVERYDAY), []
    with decord.bridge.use_torch():
        assert [type(each) for each in reader[0]] == [torch.Tensor] * 2
        thread = threading.Thread(target=lambda: seen.append(reader[0][1]))
        thread.start()
        thread.join()
    assert type(seen[0]) is type(reader[0][1]) is decord.nd.NDArray
    decord.bridge.set_bridge("torch")
    try:
        frames = decord.VideoReader(EVERYDAY).get_batch([2, 1])
        assert frames.dtype == torch.uint8 and list(read_barcodes(frames.numpy())) == [2, 1]
        assert type(decord.VideoReader(EVERYDAY).get_frame_timestamp(0)) is np.ndarray
    finally:
        decord.bridge.reset_bridge()
    assert type(reader[0][1]) is decord.nd.NDArray
    with pytest.raises(AssertionError):
        decord.bridge.set_bridge("abacus")


@both
def test_errors_are_caught_by_the_same_names(decord, video_path):
    for path in ("missing.mp4", str(CORPUS["web_page.mp4"].path)):
        with pytest.raises(RuntimeError):
            decord.VideoReader(path)
    for call in (
        lambda: decord.VideoReader(str(CORPUS["audio_only.mp4"].path)),
        lambda: decord.VideoReader(EVERYDAY, decord.gpu(99)),
        lambda: decord.AudioReader(str(video_path)),
        lambda: decord.AudioReader("missing.mp4"),
    ):
        with pytest.raises(decord.DECORDError):
            call()
    with pytest.raises(AssertionError):
        decord.VideoReader(EVERYDAY, "cpu")
    assert (decord.__version__, decord.logging.QUIET, decord.logging.TRACE) == ("0.6.0", -8, 56)
    assert (repr(decord.gpu(1)), decord.cpu().device_type) == ("gpu(1)", 1)


# The differences that docs/migrating.md lists.


def test_a_damaged_frame_raises_and_can_be_passed():
    reader = ours.VideoReader(CORPUS["corrupt_middle.mp4"].path)
    reader.seek_accurate(29)
    with pytest.raises(ours.DECORDLimitReachedError):
        reader.next()
    assert read_barcode(reader.next().asnumpy()) == 30


def test_a_forward_seek_does_not_pass_its_frame():
    mine, theirs = (each.VideoReader(EVERYDAY) for each in (ours, real))
    mine.seek(24), theirs.seek(24)
    assert [read_barcode(each.next().asnumpy()) for each in (mine, theirs)] == [15, 30]


def test_a_seek_does_not_move_the_frames_read_after_it():
    path = str(CORPUS["h264_single_keyframe.mp4"].path)
    for decord, expected in ((ours, 40), (real, 16)):
        reader = decord.VideoReader(path)
        reader[40], reader.seek(24)
        assert read_barcode(reader[40].asnumpy()) == expected


def test_frames_that_an_edit_list_hides_are_not_counted():
    path = str(CORPUS["edit_list_trim.mp4"].path)
    assert (len(ours.VideoReader(path)), len(real.VideoReader(path))) == (53, 60)


def test_a_frame_ends_when_the_next_begins():
    path = str(CORPUS["variable_rate.mp4"].path)
    mine, theirs = (each.VideoReader(path).get_frame_timestamp(range(30)) for each in (ours, real))
    assert_allclose(mine[:, 0], theirs[:, 0], 0, 1e-6)
    assert_array_equal(mine[:-1, 1], mine[1:, 0])
    assert not np.allclose(theirs[:-1, 1], theirs[1:, 0], 0, 1e-3)
    assert_array_equal(ours.VideoReader(path).get_frame_timestamp(slice(30)), mine)


def test_each_channel_is_its_own(stereo):
    with open(stereo, "rb") as file:
        decoded, _, _ = decode_sound(file.read())
    mine, theirs = (each.AudioReader(stereo, mono=False)[:].asnumpy() for each in (ours, real))
    assert_allclose(mine, decoded, 0, 1e-6)
    assert_allclose(theirs[0, decoded.shape[1] // 4 :][:1000], decoded[1, :1000], 0, 1e-6)


def test_resampling_adds_no_delay(stereo):
    mine, theirs = (
        each.AudioReader(stereo, sample_rate=16_000)[:].asnumpy() for each in (ours, real)
    )
    assert abs(mine.shape[1] - theirs.shape[1]) <= 1
    assert [lateness(each, sweep(2.4, 16_000), 0) for each in (mine, theirs)] == [0, 17]


def test_duration_and_shape_are_true():
    mine, theirs = ours.AudioReader(LATE_SOUND), real.AudioReader(LATE_SOUND)
    assert (mine.duration(), theirs.duration()) == (93_184 / 48_000, 1)
    assert mine.add_padding() == mine.add_padding() == theirs.add_padding() == 22_944
    assert (mine.shape[1], theirs.shape[1]) == (93_184 + 22_944, 93_184)


@pytest.mark.parametrize("name", ["audio_first_and_late.mp4", "mpeg2_late_start.ts"])
def test_sound_stays_with_its_frame_wherever_the_streams_begin(name):
    sounds, _ = ours.AVReader(CORPUS[name].path, sample_rate=-1)[:]
    loud = [frame for frame, sound in enumerate(sounds) if (sound.asnumpy() > 0.3).sum() > 30]
    assert loud == [int(25 * click + 0.01) for click in CORPUS[name].clicks]


def test_joined_recordings_are_heard_one_after_another():
    sound = ours.AudioReader(2 * film("mpegts", "mp2", sweep(2, channels=1)))[:].asnumpy()
    first, second = np.split(sound, 2, axis=1)
    assert_allclose(second[:, 3000:], first[:, 3000:], 0, 1e-4)


def test_more_is_accepted():
    reader = pickle.loads(pickle.dumps(ours.VideoReader(CORPUS["av1.mp4"].path.read_bytes())))
    assert read_barcode(np.asarray(reader[9])) == 9
    with pytest.raises(ff.OptionError, match="asnumpy"):
        ours.bridge.set_bridge("mxnet")


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv", "flv", "ts", "nut"])
@pytest.mark.parametrize("delay", [0, 3], ids=["even", "last frame late"])
def test_the_average_rate_is_decords(suffix, delay, tmp_path):
    path = str(tmp_path / f"video.{suffix}")
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", 30, width=64, height=48)
        for tick in [*range(31), 31 + delay]:
            frame = av.VideoFrame.from_ndarray(np.full((48, 64, 3), 7 * tick, np.uint8))
            frame.pts = tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())

    assert ours.VideoReader(path).get_avg_fps() == real.VideoReader(path).get_avg_fps()
