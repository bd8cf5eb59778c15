"""Gives a CPU-only PyTorch "cuda" and "npu" devices, whose tensors do not mix with others."""

import contextlib
import threading
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode


class Device(str):
    @property
    def type(self):
        return self.partition(":")[0]


def _place(value):
    return vars(value).get("place") if isinstance(value, torch.Tensor) else None


def _is_on_gpu(tensor):
    return str(_place(tensor)).startswith("cuda")


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors(value)


class _Stream:
    """Work is done at once, but the stream notes what it would have had to wait for."""

    def __init__(self, devices):
        self._devices = devices
        self.work = 0  # the operations so far
        self.follows = {}  # stream -> how much of its work precedes this one's next

    def wait_stream(self, other):
        self._devices.waits.append((self, other))
        self.follows |= {**other.follows, other: other.work}

    def synchronize(self):
        self._devices.synchronisations += 1


class FakeDevices(TorchFunctionMode):
    """In force inside `with`, and in the threads that are started meanwhile.

    The caller is on the stream `training`, and other threads start on `default`.
    """

    def __init__(self, monkeypatch):
        super().__init__()
        self.cuda_started = False
        self.current = 0
        self.waits, self.synchronisations = [], 0
        self.default, self.training = _Stream(self), _Stream(self)
        self._thread = threading.local()
        self._thread.stream = self.training
        for name, value in {
            "is_initialized": lambda: self.cuda_started,
            "current_device": lambda: self.current,
            "default_stream": lambda device: self.default,
            "current_stream": lambda device: self._stream,
            "Stream": lambda device: _Stream(self),
            "stream": self._on_stream,
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        npu = SimpleNamespace(is_initialized=lambda: True, current_device=lambda: self.current)
        monkeypatch.setattr(torch, "npu", npu, raising=False)
        run = threading.Thread.run

        def run_in_force(thread):
            with self:
                run(thread)

        monkeypatch.setattr(threading.Thread, "run", run_in_force)
        self._from_dlpack = torch.from_dlpack
        monkeypatch.setattr(torch, "from_dlpack", self._import)

    @property
    def _stream(self):
        return getattr(self._thread, "stream", None) or self.default

    @contextlib.contextmanager
    def _on_stream(self, stream):
        before, self._thread.stream = getattr(self._thread, "stream", None), stream
        try:
            yield
        finally:
            self._thread.stream = before

    def _note_order(self, reads, written):
        """Refuse to read what another stream may not have written yet."""
        stream = self._stream
        for tensor in filter(_is_on_gpu, reads):
            assert not vars(tensor).get("frame") or stream is self.default, "not FFmpeg's stream"
            writer, work = vars(tensor.untyped_storage()).get("written", (stream, 0))
            assert writer is stream or stream.follows.get(writer, 0) >= work, "read too early"
        stream.work += 1
        for tensor in filter(_is_on_gpu, written):
            tensor.untyped_storage().written = stream, stream.work

    def _import(self, exported):
        if hasattr(exported, "__dlpack__"):  # as PyTorch does for CUDA objects
            exported = exported.__dlpack__(stream=1)
        tensor = self._from_dlpack(exported.capsule)
        tensor.place, tensor.frame = Device(f"cuda:{exported.frame.gpu}"), exported.frame
        return tensor

    def _device(self, name):
        kind, _, number = str(name).partition(":")
        if kind not in ("cuda", "npu"):
            return None
        number = int(number or self.current)
        if number > 1:
            raise RuntimeError("invalid device ordinal")
        if kind == "cuda":
            self.cuda_started = True
        return Device(f"{kind}:{number}")

    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = dict(options or {}), function.__name__
        places = {_place(each) for each in _tensors(arguments)}
        first = _place(arguments[0]) if arguments else None
        if name == "__get__":
            answers = {"device": first, "is_cpu": False} if first else {}
            asked = function.__self__.__name__
            return answers[asked] if asked in answers else function(*arguments)
        if name in ("numpy", "__array__") and first:
            raise TypeError(f"can't convert {first} device type tensor to numpy")

        if name == "cpu" or (name == "to" and isinstance(arguments[1], str)):
            result = arguments[0].clone()
            place = None if name == "cpu" else self._device(arguments[1])
            if place == first:
                return arguments[0]
        elif "device" in options:
            place = self._device(options.pop("device"))
            result = function(*arguments, **options)
        else:
            assert len(places) < 2 or name == "copy_", f"{name} mixes tensors on {places}"
            result, place = function(*arguments, **options), first or next(iter(places), None)
            place = first if name == "copy_" else place
        sources = list(_tensors(arguments))
        storages = {each.untyped_storage().data_ptr() for each in sources}
        for tensor in _tensors([result]):
            tensor.place = place
            if name.endswith("_") and not name.endswith("__"):  # in place
                self._note_order(sources[1:], [tensor])
            elif tensor.untyped_storage().data_ptr() in storages:  # a view
                tensor.frame = vars(sources[0]).get("frame")
            elif sources:
                self._note_order(sources, [tensor])
        return result
