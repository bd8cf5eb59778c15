"""A strict double of pyACL, which decodes for real with PyAV's software decoders.

It is written from the vendor's documented rules, and shares nothing with the library. Breaking a
rule raises, and is also noted in `violations` in case the caller swallows that.
"""

import ctypes
import functools
import os
import random
import re
import threading
from collections import Counter
from types import SimpleNamespace

import av
import numpy as np

BAD_ID, EXISTS, NO_MEMORY, NOTHING_YET, QUEUE_FULL, SYSTEM_ERROR = (
    0xA0058000 | code for code in (0x02, 0x04, 0x0C, 0x0E, 0x0F, 0x15)
)
_POISON = 0xA5
_KEYS = {
    "buf": "width height align bit_width pixel_format compress_mode",
    "attr": "type mode pic_width pic_height stream_buf_size frame_buf_size frame_buf_cnt "
    "video_attr",
    "video_attr": "ref_frame_num temporal_mvp_en tmv_buf_size",
    "stream": "addr len pts need_display end_of_frame end_of_stream",
    "pic": "width height width_stride height_stride pixel_format vir_addr buffer_size",
}
_RED_AND_BLUE = [(0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)]


def _call(*, returns=(), anywhere=False):
    """A pyACL function. A failure is `returns` followed by the code."""

    def decorate(method):
        @functools.wraps(method)
        def checked(self, *arguments):
            name = method.__name__
            with self._lock:
                self._rule(os.getpid() == self._pid, f"{name} in a forked process")
                on_device = hasattr(self._thread, "device")
                self._rule(anywhere or on_device, f"{name} on a thread with no device")
                for value in arguments:
                    self._rule(type(value) in (int, dict), f"{name} given {value!r}")
                self.calls[name] += 1
                code = self.failures.get((name, self.calls[name]), self.failures.get(name))
                if isinstance(code, BaseException):
                    raise code
                if code:
                    return (*returns, code) if returns else code
                return method(self, *arguments)

        return checked

    return decorate


class FakeAcl:
    """Stands in for the module `acl`. The attributes set here change how it behaves."""

    def __init__(self, seed=0):
        self.failures = {}  # a call's name, or (name, n) for its n-th use -> a code or an exception
        self.flags = {}  # n -> the flag of the n-th shown packet, counted from 0
        self.hidden_flags = {}
        self.lost = set()  # the shown packets that give no result
        self.wrong_size = set()
        self.misplaced = {}  # n -> the shown packet into whose buffer the n-th is written instead
        self.stalled = False
        self.holds_results = False  # until the end of the stream
        self.holds_hidden_results = False
        self.hidden_delay = 0  # the polls for which they are then neither given nor counted
        self.queue_length = 5
        self.row_alignment = 1
        self.foreign_ids = set()  # of other processes' channels, which count against the 32
        self.devices = 2
        self.tensor_at = lambda address: None  # the bytes of a tensor that may be written now

        self.calls, self.violations = Counter(), []
        self.channels, self.memory = {}, {}
        self.shown = self.hidden = self.most_channels = self.most_buffers = 0
        self.attributes, self.sending_threads, self._targets = [], set(), {}
        self.matrices, self.used_devices, self.copies = [], set(), Counter()

        self._pid, self._lock, self._thread = os.getpid(), threading.RLock(), threading.local()
        self._random, self._next_address = random.Random(seed), 1 << 60
        self._initialised = self._has_media = False
        self._homes = {}  # the device of each address
        self.rt = self._namespace("set_device malloc free memcpy")
        self.util = SimpleNamespace(bytes_to_ptr=lambda data: np.frombuffer(data, "u1").ctypes.data)
        self.himpi = self._namespace(
            "sys_init sys_set_chn_csc_matrix vdec_get_pic_buf_size vdec_get_tmv_buf_size "
            "vdec_create_chn vdec_start_recv_stream vdec_stop_recv_stream vdec_send_stream "
            "vdec_get_frame vdec_release_frame vdec_query_status vdec_destroy_chn"
        )

    def _namespace(self, names):
        return SimpleNamespace(**{name: getattr(self, name) for name in names.split()})

    def _rule(self, holds, broken):
        if not holds:
            self.violations.append(broken)
            raise AssertionError(broken)

    def _fields(self, kind, given):
        self._rule(set(given) == set(_KEYS[kind].split()), f"{kind} has the keys {set(given)}")
        for key, value in given.items():
            if key == "video_attr":
                self._fields(key, value)
            else:
                self._rule(type(value) is int and value >= 0, f"{kind}[{key}] is {value!r}")

    def _buffer(self, address, size):
        buffer = self.memory.get(address) if address >= 1 << 60 else self.tensor_at(address)
        self._rule(buffer is not None, "not device memory that is free to be written")
        self._rule(self._homes.get(address, self._thread.device) == self._thread.device, "not here")
        self._rule(0 < size <= len(buffer), "beyond the end of a buffer")
        return buffer[:size]

    def _channel(self, number):
        self._rule(number in self.channels, "no such channel")
        self._rule(self.channels[number].device == self._thread.device, "on another device")
        return self.channels[number]

    def _in_use(self):
        return {
            address
            for channel in self.channels.values()
            for job in channel.unfetched.values()
            for address in (job.stream["addr"], job.pic["vir_addr"])
        }

    @_call(anywhere=True)
    def init(self):
        again, self._initialised = self._initialised, True
        return 100002 if again else 0

    def get_version(self):
        return 1, 11, 0, 0

    def get_soc_name(self):
        return "Ascend910B3"

    @_call(anywhere=True)
    def set_device(self, device):
        self._rule(self._initialised, "set_device before init")
        if device >= self.devices:
            return 107001
        self._thread.device = device
        return 0

    @_call()
    def sys_init(self):
        self._rule(not self._has_media, "a second sys_init")
        self._has_media = True
        return 0

    @_call(returns=(0,))
    def malloc(self, size, policy):
        self._rule(size > 0 and policy == 0, "malloc of nothing")
        self._next_address += 1 << 32
        self.memory[self._next_address] = np.full(size, _POISON, np.uint8)
        self._homes[self._next_address] = self._thread.device
        self.most_buffers = max(self.most_buffers, len(self.memory))
        return self._next_address, 0

    @_call()
    def free(self, address):
        self._rule(address in self.memory, "free of what is not allocated")
        self._rule(address not in self._in_use(), "freed before its result was fetched")
        del self.memory[address]
        return 0

    @_call()
    def memcpy(self, target, room, source, size, kind):
        self._rule(size <= room and kind in (1, 2), "a bad memcpy")
        self._rule(not self._in_use() & {source, target}, "copied while the decoder has it")
        self.copies[kind] += 1
        if kind == 1:
            self._rule(source < 1 << 60, "a device address as the host's")
            target = self._buffer(target, size).ctypes.data
        else:
            source = self._buffer(source, size).ctypes.data
            self._rule(target < 1 << 60, "a device address as the host's")
        ctypes.memmove(target, source, size)
        return 0

    @_call()
    def vdec_get_pic_buf_size(self, codec, buf):
        self._fields("buf", buf)
        return buf["width"] * buf["height"] * (2 + buf["bit_width"])

    @_call()
    def vdec_get_tmv_buf_size(self, codec, width, height):
        return width * height // 4

    @_call()
    def vdec_create_chn(self, number, attr):
        self._rule(self._has_media, "a channel before sys_init")
        self._fields("attr", attr)
        self._rule(attr["type"] in (96, 265) and attr["mode"] == 1, "a bad type or mode")
        self._rule(attr["frame_buf_size"] and attr["video_attr"]["tmv_buf_size"], "no buffers")
        if number > 255:
            return BAD_ID
        if number in self.channels or number in self.foreign_ids:
            return EXISTS
        device = self._thread.device
        if (
            sum(each.device == device for each in self.channels.values()) + len(self.foreign_ids)
            > 31
        ):
            return NO_MEMORY
        self.channels[number] = _Channel("h264" if attr["type"] == 96 else "hevc", device, attr)
        self.attributes.append(attr)
        self.most_channels = max(self.most_channels, len(self.channels))
        self.used_devices.add(device)
        return 0

    @_call()
    def sys_set_chn_csc_matrix(self, module, number, matrix, coefficients):
        self._rule(module == 5 and matrix < 6, "a bad module or matrix")
        expected = {"yuv_to_rgb_coefficient": {}, "rgb_to_yuv_coefficient": {}}
        self._rule(coefficients == expected, "coefficients are missing")
        self._channel(number).matrix = matrix
        self.matrices.append(matrix)
        return 0

    @_call()
    def vdec_start_recv_stream(self, number):
        self._channel(number).receiving = True
        return 0

    @_call()
    def vdec_stop_recv_stream(self, number):
        self._channel(number).receiving = False
        return 0

    @_call()
    def vdec_destroy_chn(self, number):
        channel = self._channel(number)
        excused = any("stop_recv" in str(key) or "release" in str(key) for key in self.failures)
        self._rule(excused or not channel.receiving, "destroyed while receiving")
        self._rule(excused or not channel.unreleased, "a result was never released")
        del self.channels[number]
        return 0

    @_call()
    def vdec_send_stream(self, number, stream, pic, timeout):
        channel = self._channel(number)
        self.sending_threads.add(threading.current_thread())
        self._rule(timeout == 0, "a blocking send")
        self._rule(channel.receiving and not channel.ended, "sent in the wrong state")
        self._fields("stream", stream)
        self._fields("pic", pic)
        if len(channel.queue) >= self.queue_length:
            return QUEUE_FULL
        job = SimpleNamespace(stream=dict(stream), pic=dict(pic), flag=0, size=(0, 0), stride=0)
        if stream["end_of_stream"]:
            rest = stream["addr"], stream["len"], stream["end_of_frame"], *pic.values()
            self._rule(not any(rest), "an end of stream that is not empty")
            channel.ended = True
        else:
            self._check_packet(channel, stream, pic)
            if stream["need_display"]:
                job.serial, self.shown = self.shown, self.shown + 1
                self._targets[job.serial] = pic["vir_addr"]
            else:
                job.serial, self.hidden = self.hidden, self.hidden + 1
            channel.unfetched[stream["pts"]] = job
        channel.queue.append(job)
        return 0

    def _check_packet(self, channel, stream, pic):
        self._rule(stream["end_of_frame"] == 1, "part of a frame")
        self._rule(stream["len"] <= channel.attr["stream_buf_size"], "a packet too large")
        self._rule(stream["pts"] not in channel.unfetched, "a pts used twice")
        self._rule(not any(pic[key] for key in _KEYS["pic"].split()[:4]), "a size or stride")
        if stream["need_display"]:
            self._rule(pic["pixel_format"] == 69, "a format that the vendor does not test")
            self._buffer(pic["vir_addr"], pic["buffer_size"])
            self._rule(pic["vir_addr"] not in self._in_use(), "one buffer for two pictures")
        data = self._buffer(stream["addr"], stream["len"]).tobytes()
        self._rule(re.match(rb"\0{2,}\x01", data), "not Annex B")
        heads = re.findall(rb"\0\0\x01(?=(..?.?))", data, re.DOTALL)
        if channel.codec == "h264":
            kinds = [head[0] & 31 for head in heads]
            pictures = sum(head[0] & 31 in (1, 5) and head[1] >> 7 for head in heads)
            sets, delimiter = {7, 8}, 9
        else:
            kinds = [head[0] >> 1 for head in heads]
            pictures = sum(head[0] >> 1 < 22 and head[2] >> 7 for head in heads)
            sets, delimiter = {32, 33, 34}, 35
        self._rule(pictures == 1, f"{pictures} pictures in one send")
        self._rule(delimiter not in kinds[1:], "a delimiter inside an access unit")
        self._rule(channel.begun or sets <= set(kinds), "a start without parameter sets")
        channel.begun = True
        if stated := re.search(rb" ref=(\d+) ", data):  # x264 notes its settings in the stream
            channel.references = int(stated[1])

    @_call(returns=({}, {}, {}))
    def vdec_get_frame(self, number, timeout):
        channel = self._channel(number)
        self._rule(timeout == 0, "a blocking get")
        if channel.queue and not self.stalled and self._random.random() < 0.9:
            self._decode(channel, channel.queue.pop(0))
        at_the_end = channel.ended and not channel.queue
        queues = [channel.shown] if channel.shown else []
        if self.hidden_delay:
            self.hidden_delay -= at_the_end and not queues
        elif channel.hidden and (not self.holds_hidden_results or (at_the_end and not queues)):
            queues.append(channel.hidden)
        if not queues or (self.holds_results and not at_the_end):
            return {}, {}, {}, NOTHING_YET
        if self._random.random() < 0.2:
            return {}, {}, {}, NOTHING_YET
        queue = self._random.choice(queues)
        job = queue.pop(0 if queue is channel.shown else self._random.randrange(len(queue)))
        del channel.unfetched[job.stream["pts"]]
        channel.unreleased.add(job.stream["pts"])
        frame = {
            "frame_flag": job.flag,
            "pts": job.stream["pts"],
            "height": job.size[0],
            "width": job.size[1],
            "virt_addr": [job.pic["vir_addr"], 0, 0],
            "width_stride": [job.stride] * 3,
            "height_stride": [job.size[0]] * 3,
        }
        return {"v_frame": frame}, {}, job.stream, 0

    def _decode(self, channel, job):
        packet = None
        if not job.stream["end_of_stream"]:
            packet = av.Packet(job.stream["len"])
            packet.update(self._buffer(job.stream["addr"], job.stream["len"]).tobytes())
            packet.pts = job.stream["pts"]
            channel.decoding[packet.pts] = job
        try:
            frames = channel.decoder.decode(packet)
        except av.FFmpegError:
            frames = []
        for frame in frames:
            self._complete(channel, channel.decoding.pop(frame.pts), frame)
        if packet is None:  # whether a hidden picture that cannot be decoded gives a result is open
            for left in channel.decoding.values():
                if left.stream["need_display"] or left.serial % 2:
                    self._complete(channel, left, None)

    def _complete(self, channel, job, frame):
        job.flag = int(frame is None or frame.is_corrupt)
        if not job.stream["need_display"]:
            job.flag = self.hidden_flags.get(job.serial, job.flag)
            channel.hidden.append(job)
            return
        job.flag = self.flags.get(job.serial, job.flag or _lack_of_room(channel, frame))
        if job.serial in self.misplaced:
            job.pic["vir_addr"] = self._targets[self.misplaced[job.serial]]
        if not job.flag:
            formats = ["yuv420p", "yuvj420p"] + ["yuv420p10le"] * (channel.codec == "hevc")
            height, width = frame.height, frame.width
            self._rule(frame.format.name in formats, f"a stream in {frame.format.name}")
            self._rule(128 <= min(height, width) <= max(height, width) <= 4096, "a bad size")
            self._rule(not frame.interlaced_frame, "an interlaced stream")
            job.size = height - 2 * (job.serial in self.wrong_size), width
            job.stride = width + -width % self.row_alignment
            self._rule(3 * height * job.stride <= job.pic["buffer_size"], "a buffer too small")
            rows = self._buffer(job.pic["vir_addr"], 3 * height * job.stride).reshape(3, height, -1)
            rows[:, :, :width] = _planar_rgb(frame, channel.matrix)
        if job.serial not in self.lost:
            channel.shown.append(job)

    @_call()
    def vdec_release_frame(self, number, info):
        unreleased = self._channel(number).unreleased
        self._rule(info["v_frame"]["pts"] in unreleased, "released twice")
        unreleased.remove(info["v_frame"]["pts"])
        return 0

    @_call(returns=({},))
    def vdec_query_status(self, number):
        channel = self._channel(number)
        return {
            "left_stream_bytes": sum(max(job.stream["len"], 1) for job in channel.queue),
            "left_decoded_frames": len(channel.shown)
            + len(channel.hidden) * (not self.hidden_delay),
            "dec_err": {},
        }, 0


class _Channel:
    def __init__(self, codec, device, attr):
        self.codec, self.device, self.attr = codec, device, attr
        self.decoder = av.CodecContext.create(codec, "r")
        self.decoder.thread_count = 1
        self.decoder.options["has_b_frames"] = str(4)
        self.matrix = self.references = 0
        self.receiving = self.begun = self.ended = False
        self.queue, self.shown, self.hidden = [], [], []
        self.unfetched, self.decoding, self.unreleased = {}, {}, set()


def _lack_of_room(channel, frame):
    """The flag of a picture for which the channel was made too small, or 0."""
    attr, references = channel.attr, channel.attr["video_attr"]["ref_frame_num"]
    if references < channel.references or attr["frame_buf_cnt"] <= references + 1:
        return 3
    height, width = (side + -side % 16 for side in (frame.height, frame.width))
    needed = height * width * (2 + frame.format.name.endswith("le"))
    fits = height <= attr["pic_height"] and width <= attr["pic_width"]
    return 0 if fits and needed <= attr["frame_buf_size"] else 4


def _planar_rgb(frame, matrix):
    """By the channel's matrix alone: the device does not read the stream's tags."""
    wide = frame.format.name.endswith("le")
    y, u, v = (
        np.frombuffer(plane, "<u2" if wide else "u1")
        .reshape(plane.height, -1)[:, : plane.width]
        .astype(np.float32)
        / (4 if wide else 1)
        for plane in frame.planes
    )
    u, v = u - 128, v - 128
    if matrix % 2:
        y, u, v = (y - 16) * (255 / 219), u * (255 / 224), v * (255 / 224)
    red, blue = _RED_AND_BLUE[matrix // 2]
    r, b = 2 * (1 - red) * v, 2 * (1 - blue) * u
    chroma = np.stack([r, -(red * r + blue * b) / (1 - red - blue), b]).repeat(2, 1).repeat(2, 2)
    return np.clip(chroma + y + 0.5, 0, 255).astype(np.uint8)
