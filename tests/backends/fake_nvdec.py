"""A double of PyAV's CUDA hwaccel that decodes for real, with the software decoders.

It shows what the stand-in for the driver cannot: which picture comes back, and faults in single
frames. Contexts, limits, surfaces and failed copies are tested in test_cuda_driver.py.
"""

import contextlib
import errno
import os
import weakref
from types import SimpleNamespace

import av

from framefeed.backends.nvidia_driver import DecoderLimits, DriverError
from framefeed.pixels.alpha import rows_of

_REAL = av.CodecContext
_SOFTWARE = {"av1": "libdav1d"}
_SURFACES = {
    "yuv420p": "nv12",
    "yuvj420p": "nv12",
    "yuv420p10le": "p010le",
    "yuv420p12le": "p016le",
    "yuv444p": "yuv444p",
}
_FACTS = (
    *("pts", "is_corrupt", "width", "height", "interlaced_frame"),
    *("colorspace", "color_range", "color_primaries", "color_trc"),
)


def ffmpeg_error(code):
    try:
        av.error.err_check(-code)
    except av.FFmpegError as error:
        return error


class FakeNvdec:
    """Stands in for `av.CodecContext`. The attributes set here change how it behaves."""

    def __init__(self):
        self.widest = 4096
        self.gives_cpu_frames = False
        self.left_crop = 0  # the stream's, which FFmpeg cannot take off a GPU frame
        self.missing_codecs = set()
        self.lost = set()  # the frames that never come out, counted from 0
        self.failures = {}  # n -> the error that the n-th packet gives

        self.violations, self.used_devices = [], set()
        self.packets = self.frames = self.downloads = self.decoders = 0
        self.alive = weakref.WeakSet()  # contexts and frames
        self._pid = os.getpid()

    def rule(self, holds, broken):
        if not holds:
            self.violations.append(broken)
            raise AssertionError(broken)

    def create(self, codec, mode=None, hwaccel=None):
        if hwaccel is None:
            return _REAL.create(codec, mode)
        self.rule(os.getpid() == self._pid, "CUDA in a forked process")
        self.rule(not codec.endswith("_cuvid"), "NVIDIA's own parser")
        self.rule(hwaccel.is_hw_owned, "every frame would be downloaded")
        self.rule(not hwaccel.allow_software_fallback, "a silent fallback")
        configs = av.Codec(codec, "r").hardware_configs
        if codec in self.missing_codecs or all(c.device_type.name != "cuda" for c in configs):
            return _REAL.create(codec, mode)
        return _Context(self, codec, hwaccel.device_id)

    def open_gpu(self, number):
        if number > 1:
            raise DriverError("there are two GPUs")
        return SimpleNamespace(
            as_current=contextlib.nullcontext,
            describe=lambda: "A double",
            check_work=lambda: None,
            download=self._download,
            limits=lambda codec, planar: DecoderLimits(
                is_supported=1, max_width=self.widest, max_height=4096, max_macroblocks=1 << 16
            ),
        )

    def _download(self, frame, host, *, is_surface):
        self.downloads += 1
        for source, to in zip(frame.surface().planes, host.planes, strict=True):
            count = min(source.line_size, to.line_size)
            rows_of(to)[:, :count] = rows_of(source)[:, :count]


class _Context:
    is_hwaccel, pix_fmt = True, "cuda"

    def __init__(self, nvdec, codec, gpu):
        software = _REAL.create(_SOFTWARE.get(codec, codec), "r")
        vars(self).update(nvdec=nvdec, gpu=gpu, software=software, used=False)
        nvdec.alive.add(self)

    def __getattr__(self, name):
        return getattr(self.software, name)

    def __setattr__(self, name, value):
        setattr(self.software, name, value)

    def decode(self, packet):
        nvdec = self.nvdec
        nvdec.rule(os.getpid() == nvdec._pid, "CUDA in a forked process")
        held_back = max(self.reorder_depth, int(self.options.get("has_b_frames", 0)))
        nvdec.rule(held_back <= 4, "more held back than it has surfaces")
        nvdec.decoders += not self.used
        vars(self)["used"] = True
        nvdec.used_devices.add(self.gpu)
        if packet is not None:
            nvdec.packets += 1
            if error := nvdec.failures.get(nvdec.packets - 1):
                raise error
        frames = self.software.decode(packet)
        if nvdec.gives_cpu_frames:
            return frames
        if self.software.width > nvdec.widest or any(
            f.format.name not in _SURFACES for f in frames
        ):
            raise ffmpeg_error(errno.ENOSYS)
        first, nvdec.frames = nvdec.frames, nvdec.frames + len(frames)
        return [_Frame(self, each) for n, each in enumerate(frames, first) if n not in nvdec.lost]


class _Frame:
    """Its pixels can be reached only by a download or through DLPack."""

    format = SimpleNamespace(name="cuda")

    def __init__(self, context, frame):
        self._frame, self.nvdec, self.gpu = frame, context.nvdec, context.gpu
        for name in _FACTS:
            setattr(self, name, getattr(frame, name))
        self.width += self.nvdec.left_crop
        self.sw_format = av.VideoFormat(_SURFACES[frame.format.name])
        self.nvdec.alive.add(self)

    def surface(self):
        return self._frame.reformat(format=self.sw_format.name, threads=1)

    def reformat(self, *size, **options):
        return self.surface().reformat(*size, **options)

    @property
    def planes(self):
        return tuple(_Plane(self, plane) for plane in self.surface().planes)


class _Plane:
    def __init__(self, frame, plane):
        self._frame, self._plane = frame, plane

    def __dlpack__(self, *, stream=None):
        frame = self._frame
        if stream is not None or frame.sw_format.name not in ("nv12", "p010le", "p016le"):
            raise NotImplementedError
        return SimpleNamespace(capsule=self._plane.__dlpack__(), frame=frame)
