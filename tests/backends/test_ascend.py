"""The Ascend back end against faults and limits. The `acl` fixture checks that nothing is left."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import framefeed as ff
from framefeed.backends.ascend import memory, session
from tests.backends.doubles import held, install_acl
from tests.backends.fake_acl import NO_MEMORY, SYSTEM_ERROR
from tests.backends.helpers import decoded, in_a_fork, made, packets_of
from tests.support import CORPUS, barcode_video, decode_all, level_errors, read_barcodes


def with_decoder():
    with ff.VideoDecoder(made(24), backend="Ascend") as video:
        return read_barcodes(video.get_frames_at(range(24)))


def with_channel():
    with ff.Channel("h264", backend="Ascend") as channel:
        return read_barcodes(decoded(channel, packets_of(made(24))))


each_interface = pytest.mark.parametrize("read", [with_decoder, with_channel])


def test_the_process_starts_pyacl_once_and_each_thread_sets_its_device(acl):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda read: read(), [with_decoder, with_channel] * 4))

    assert results == [list(range(24))] * 8
    assert (acl.calls["init"], acl.calls["sys_init"]) == (1, 1)


def test_a_framework_may_have_started_it_and_taken_channels(acl):
    acl.init()
    acl.foreign_ids = {0, 32, 33, 35}

    assert with_decoder() == list(range(24))


def test_only_wanted_frames_are_shown_and_copied(acl, video_path):
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        assert read_barcodes(video.get_frames_at([22, 9, 22, 55])) == [22, 9, 22, 55]

    assert (acl.shown, acl.copies[2]) == (3, 3)
    assert 0 < acl.hidden < 30  # disposable packets and other groups are not sent at all


def test_a_loop_reads_ahead_and_holds_no_channel(acl, video_path):
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        for index in range(60):
            assert read_barcodes([video[index]]) == [index]
            assert held(acl) == ({}, set())

    assert (acl.calls["vdec_create_chn"], acl.shown) == (2, 60)


@each_interface
@pytest.mark.parametrize(
    "manner", [{"holds_results": True}, {"queue_length": 1}, {"queue_length": 1000}], ids=str
)
def test_the_pace_of_the_device_does_not_matter(acl, read, manner):
    vars(acl).update(manner)

    assert read() == list(range(24))


def test_hidden_results_may_come_last(acl, video_path):
    acl.holds_hidden_results = True
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        assert read_barcodes(video.get_frames_at(range(1, 60, 2))) == list(range(1, 60, 2))

    assert acl.calls["vdec_create_chn"] <= 5  # one for each group: the index was never doubted


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_parameter_sets_never_come_before_a_delimiter(acl, codec):
    with ff.VideoDecoder(made(24, codec, suffix=".ts"), backend="Ascend") as video:
        assert read_barcodes([video[20], video[3]]) == [20, 3]


def test_sending_waits_when_too_many_pictures_are_owed(acl, monkeypatch):
    monkeypatch.setattr(session, "_MAX_WAITING_BYTES", 0)
    monkeypatch.setattr(session, "_MAX_WAITING_PICTURES", 8)
    acl.queue_length, acl.stalled = 1000, True
    resume = threading.Timer(0.2, setattr, (acl, "stalled", False))
    resume.start()

    assert with_channel() == list(range(24))
    assert acl.most_buffers <= 2 * 8
    resume.join()


@pytest.mark.parametrize("alignment", [1, 16])
@pytest.mark.parametrize("width", [426, 854])
def test_rows_may_be_packed_or_padded(acl, alignment, width):
    acl.row_alignment, source = alignment, made(2, size=(240, width))
    with ff.VideoDecoder(source, backend="Ascend") as video:
        assert level_errors(video[:], decode_all(source).frames).max() <= 3


def test_the_matrix_is_the_streams(acl):
    files = ["h264_b_pyramid.mp4", "bt601_limited.mp4", "bt709_full.mp4", "bt709_limited.mp4"]
    for file in [*files, "hevc_10bit.mp4"]:
        with ff.VideoDecoder(CORPUS[file].path, backend="Ascend") as video:
            video[0]

    assert acl.matrices == [1, 1, 2, 3, 5]


@each_interface
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ({"flags": {5: 1}}, ff.DamagedFrameError, "packet 5"),
        ({"flags": dict.fromkeys(range(24), 1)}, ff.DamagedFrameError, "packet 0"),
        ({"flags": {5: 2}}, ff.BackendError, "no picture"),
        ({"flags": {5: 3}}, ff.BackendError, "too few reference frames"),
        ({"flags": {23: 4}}, ff.BackendError, "reference buffers too small"),
        ({"wrong_size": {2}}, ff.BackendError, "256x142 for 256x144"),
        ({"misplaced": {5: 4}}, ff.BackendError, "pts and address"),
        ({"lost": {23}}, ff.DamagedFrameError, "packet 23"),
        ({"lost": set(range(24))}, ff.DamagedFrameError, "packet 0"),
        ({"stalled": True}, ff.BackendError, "stalled"),
        ({"stalled": True, "queue_length": 1000}, ff.BackendError, "stalled"),
        ({"foreign_ids": set(range(32))}, ff.BackendError, "no free channel"),
    ],
)
@pytest.mark.slow
def test_a_fault_is_an_error_and_never_a_shorter_batch(acl, impatient, read, fault, error, message):
    before = {name: getattr(acl, name) for name in fault}
    vars(acl).update(fault)
    with pytest.raises(error, match=message):
        read()
    assert held(acl) == ({}, set())

    vars(acl).update(before)
    assert read() == list(range(24))


def test_a_hidden_reference_that_fails_spoils_the_wanted_frame(acl, video_path):
    acl.hidden_flags = {0: 1}
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        with pytest.raises(ff.DamagedFrameError, match=r"barcodes.mp4: frame 8 .* Ascend has lost"):
            video[8]
        assert read_barcodes([video[8]]) == [8]


def test_a_channel_waits_to_hear_of_its_hidden_references(acl):
    acl.hidden_flags, acl.hidden_delay = {1: 1}, 20
    with ff.Channel("h264", backend="Ascend") as channel:
        for number, packet in enumerate(packets_of(made(24))[:5]):
            channel.send(packet, keep=number == 3)

        with pytest.raises(ff.DamagedFrameError, match="because packet 1 could not be decoded"):
            channel.finish()


_CALLS = ["vdec_create_chn", "sys_set_chn_csc_matrix", "vdec_start_recv_stream"]
_REPEATED = ["malloc", "memcpy", "vdec_send_stream", "vdec_get_frame", "vdec_release_frame"]


@each_interface
@pytest.mark.parametrize(
    "call",
    [*_CALLS, *((name, n) for name in _REPEATED for n in (1, 20)), "vdec_query_status"],
    ids=str,
)
def test_every_call_may_fail(acl, read, call):
    acl.holds_results = True  # or the pool would need fewer than 20 buffers
    acl.failures = {call: SYSTEM_ERROR}
    name = call if isinstance(call, str) else call[0]

    with pytest.raises(ff.BackendError, match=f"{name} failed .*0xa0058015, system error"):
        read()


@each_interface
@pytest.mark.parametrize(
    "call", [("malloc", 9), ("vdec_get_frame", 9), "vdec_query_status"], ids=str
)
def test_ctrl_c_releases_everything(acl, read, call):
    acl.failures = {call: KeyboardInterrupt()}

    with pytest.raises(KeyboardInterrupt):
        read()


def test_a_failure_while_stopping_loses_neither_frames_nor_memory(acl):
    acl.failures = {"vdec_stop_recv_stream": SYSTEM_ERROR}

    assert with_decoder() == list(range(24))


@pytest.mark.parametrize("failure", [SYSTEM_ERROR, KeyboardInterrupt()], ids=repr)
def test_the_buffers_of_a_channel_that_cannot_be_destroyed_are_never_reused(monkeypatch, failure):
    acl = install_acl(monkeypatch)  # not the fixture, which would complain of what is left
    acl.holds_results = True
    acl.failures = {("vdec_send_stream", 4): SYSTEM_ERROR, ("vdec_destroy_chn", 1): failure}
    with pytest.raises((ff.BackendError, KeyboardInterrupt)):
        with_decoder()
    left = held(acl)

    assert with_decoder() == list(range(24))

    assert all(left) and held(acl) == left
    assert acl.violations == []


def test_a_failed_send_cannot_be_ignored(acl):
    packets = packets_of(made(24))
    acl.failures = {("vdec_send_stream", 4): SYSTEM_ERROR}
    with ff.Channel("h264", backend="Ascend") as channel:
        for packet in packets[:12]:
            with contextlib.suppress(ff.BackendError):
                channel.send(packet)
        assert held(acl) == ({}, set())
        with pytest.raises(ff.BackendError, match="vdec_send_stream"):
            channel.finish()

        assert read_barcodes(decoded(channel, packets)) == list(range(24))


def test_the_thirty_third_channel_waits_and_then_gives_up(acl, impatient, monkeypatch):
    keyframe = packets_of(made(24))[0]
    with contextlib.ExitStack() as stack:
        *channels, last = [
            stack.enter_context(ff.Channel("h264", backend="Ascend")) for _ in range(33)
        ]
        for channel in channels:
            channel.send(keyframe)
        with pytest.raises(ff.BackendError, match="32 at most"):
            last.send(keyframe)
        assert acl.calls["vdec_create_chn"] == 32

        monkeypatch.setattr(session, "STALL_SECONDS", 60)
        finishing = threading.Timer(0.05, channels[0].finish)
        finishing.start()
        assert read_barcodes(decoded(last, [keyframe])) == [0]
        finishing.join()


def test_a_device_that_is_full_for_a_moment_is_waited_for(acl):
    acl.failures = {("vdec_create_chn", n): NO_MEMORY for n in (1, 2, 3)}

    assert with_decoder() == list(range(24))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_gets_a_clear_error_and_leaves_the_parents_channel_alone(acl, video_path):
    packets = packets_of(made(24))
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        channel = ff.Channel("h264", backend="Ascend")
        channel.send(packets[0])

        *errors, closed, on_cpu = in_a_fork(
            lambda: video[3],
            with_decoder,
            lambda: channel.send(packets[1]),
            lambda: (channel.close(), video.close(), acl.violations)[2],
            lambda: read_barcodes(ff.VideoDecoder(video_path)[:2]),
        )

    assert all(line.startswith("BackendError") and '"spawn"' in line for line in errors)
    assert (len(errors), closed, on_cpu) == (3, "[]", "[0, 1]")
    assert read_barcodes(decoded(channel, packets[1:])) == list(range(24))


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"size": (96, 256)}, "128 to 4096"),
        ({"pixel_format": "yuv420p10le"}, "h264 as yuv420p10le"),
        ({"options": {"level": "6.0"}}, "level"),
        ({"options": {"crf": "0"}}, "profile"),
        ({"options": {"x264-params": "colormatrix=smpte240m"}}, "colour matrix"),
        ({"options": {"x264-params": "tff=1"}}, "interlaced"),
    ],
    ids=str,
)
def test_streams_beyond_the_device_never_reach_it(acl, options, reason):
    source = barcode_video(3, **options)
    with pytest.warns(ff.BackendWarning, match=reason) as warned:
        with ff.VideoDecoder(source, backend="Ascend") as video:
            assert (read_barcodes(video[:]), video.backend) == ([0, 1, 2], "CPU")
        with ff.Channel("h264", backend="Ascend") as channel:
            for _ in range(2):
                assert read_barcodes(decoded(channel, packets_of(source))) == [0, 1, 2]
                assert channel.backend == "CPU"
            assert acl.calls["vdec_create_chn"] == 0
            assert (len(decoded(channel, packets_of(made(24)))), channel.backend) == (24, "Ascend")

    assert [each.filename for each in warned] == [
        __file__,
        sys.modules[decoded.__module__].__file__,
    ]


def test_a_pyacl_that_cannot_set_the_matrix_is_not_trusted_with_colours(acl):
    del acl.himpi.sys_set_chn_csc_matrix

    with pytest.warns(ff.BackendWarning, match="upgrade CANN"):
        assert with_decoder() == list(range(24))


def test_results_for_an_npu_never_pass_through_the_host(acl, devices, video_path):
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        frames = video.get_frames_at([5, 30], size=(72, 128), device="npu:1")

    assert read_barcodes(frames.cpu()) == [5, 30]
    assert (acl.used_devices, acl.copies[2], acl.copies[3]) == ({1}, 0, 0)


def test_frames_are_decoded_into_tensors_with_no_wait_for_the_stream(acl, devices, video_path):
    with ff.VideoDecoder(video_path, backend="Ascend") as video:
        frames = video.get_frames_at(range(3, 19), device="npu:0")

    assert read_barcodes(frames.cpu()) == list(range(3, 19))
    assert devices.npu.default.synchronisations == 0
    assert devices.npu.unrecorded == set()
    assert {len(buffer) for buffer in acl.memory.values()} == {64 << 10}  # packets only


@pytest.mark.slow
def test_a_loader_decodes_on_threads_and_its_frames_stay_on_the_device(acl, devices, class_folder):
    samples = [*ff.open_dataset(class_folder), ff.Sample(b"no video", key="bad")]
    options = {"backend": "Ascend", "device": "npu:1", "workers": 3, "on_error": "skip"}
    seen = []
    loader = ff.Loader(samples, ff.RandomClip(4, stride=3), batch_size=2, **options)
    with loader, pytest.warns(UserWarning, match="skipped"):
        batches = list(loader)
    for batch in batches:
        assert str(batch.frames.device) == "npu:1"
        for clip, sample, indices in zip(
            batch.frames.cpu(), batch.sample_indices.tolist(), batch.frame_indices, strict=True
        ):
            assert read_barcodes(clip) == [100 * sample + index for index in indices.tolist()]
            seen.append(sample)

    assert sorted(seen) == list(range(6))
    assert acl.sending_threads and threading.current_thread() not in acl.sending_threads
    assert (acl.used_devices, acl.copies[2], acl.calls["init"]) == ({1}, 0, 1)
    assert (devices.npu.unrecorded, devices.npu.default.synchronisations) == (set(), 0)


def test_a_device_that_fails_on_a_loader_s_thread_is_never_skipped(acl, devices, video_path):
    acl.failures = {"vdec_send_stream": SYSTEM_ERROR}
    options = {"backend": "Ascend", "device": "npu:0", "workers": 2, "on_error": "skip"}
    loader = ff.Loader([ff.Sample(video_path)] * 4, ff.RandomClip(2), **options)
    with loader, pytest.raises(ff.BackendError, match="vdec_send_stream"):
        list(loader)


def test_buffers_are_reused_by_later_reads_and_other_videos(acl):
    acl.holds_results = True  # so that the first read needs the most
    assert with_decoder() == list(range(24))
    allocated = acl.calls["malloc"]
    with ff.VideoDecoder(made(24, "hevc"), backend="Ascend") as video:
        assert read_barcodes(video[:]) == with_channel() == list(range(24))

    assert (acl.calls["malloc"], acl.calls["free"]) == (allocated, 0)


def test_each_device_has_its_own_buffers(acl, video_path):
    for name in ("Ascend:0", "Ascend:1"):
        with ff.VideoDecoder(video_path, backend=name) as video:
            assert read_barcodes([video[5]]) == [5]


def test_idle_buffers_are_bounded_and_make_room_on_a_full_device(acl, monkeypatch):
    monkeypatch.setattr(memory, "_MAX_IDLE_BYTES", 1 << 19)
    acl.holds_results = True
    with_decoder()
    assert 0 < sum(map(len, acl.memory.values())) <= 1 << 19

    before = set(acl.memory)
    acl.failures = {("malloc", acl.calls["malloc"] + 1): NO_MEMORY}
    with ff.VideoDecoder(made(2, size=(240, 426)), backend="Ascend") as video:
        assert read_barcodes([video[0]]) == [0]
    assert len(before & set(acl.memory)) <= 1 < len(before)  # that of the packet was in use


@pytest.mark.parametrize(
    ("codec", "options", "references"),
    [
        ("h264", {"options": {"x264-params": "ref=1:bframes=0"}}, 1),
        ("h264", {"options": {"x264-params": "ref=16"}}, 16),
        ("hevc", {"pixel_format": "yuv420p10le"}, 4),
    ],
)
def test_a_channel_is_sized_by_its_stream(acl, codec, options, references):
    source = barcode_video(3, codec=codec, size=(130, 260), **options)
    with ff.VideoDecoder(source, backend="Ascend") as video:
        assert read_barcodes(video[:]) == [0, 1, 2]

    (asked,) = acl.attributes
    assert (asked["pic_height"], asked["pic_width"]) == (192, 320)
    assert asked["video_attr"]["ref_frame_num"] == references
    assert asked["frame_buf_cnt"] * asked["frame_buf_size"] < 4 << 20


def test_a_sequence_that_needs_more_room_gets_a_larger_channel(acl):
    parts = [
        packets_of(barcode_video(6, first=6 * part, options={"x264-params": f"ref={references}"}))
        for part, references in enumerate([1, 8, 2])
    ]
    with ff.VideoDecoder(b"".join(map(b"".join, parts)), backend="Ascend", threads=1) as video:
        frames = video[:]

    assert (read_barcodes(frames), len(acl.attributes)) == (list(range(18)), 2)


def test_the_matrix_is_that_of_the_sequence_in_use(acl):
    first, second = (
        b"".join(packets_of(barcode_video(3, options={"x264-params": settings})))
        for settings in ("sps-id=0:colormatrix=bt709", "sps-id=1:colormatrix=bt470bg")
    )
    with ff.VideoDecoder(first + second + first, backend="Ascend") as video:
        assert read_barcodes([video[4], video[7], video[1]]) == [1, 1, 1]

    assert acl.matrices == [1, 3, 3]
