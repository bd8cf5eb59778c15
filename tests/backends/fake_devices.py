"""Gives a CPU-only PyTorch "cuda" and "npu" devices, whose tensors do not mix with others."""

import contextlib
import threading
import weakref
from types import SimpleNamespace

import torch
from torch.overrides import TorchFunctionMode


class Device(str):
    @property
    def type(self):
        return self.partition(":")[0]


def _place(value):
    return vars(value).get("place") if isinstance(value, torch.Tensor) else None


def _tensors(values):
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, tuple | list):
            yield from _tensors(value)


class _Stream:
    def __init__(self, devices):
        self._devices, self.frames = devices, []

    def wait_stream(self, other):
        pass

    def synchronize(self):
        self._devices.unsynchronised.clear()
        for frame in filter(None, (each() for each in self.frames)):
            frame.being_read = False
        self.frames.clear()


class FakeDevices(TorchFunctionMode):
    """In force inside `with`, on that thread. The caller's stream is not the default one."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.cuda_started = False
        self.current = 0
        self.unsynchronised = set()  # new memory, which earlier work may still be reading
        self._npu_memory = {}
        self._thread = threading.local()
        self._default, self._stream = _Stream(self), _Stream(self)
        for name, value in {
            "is_initialized": lambda: self.cuda_started,
            "current_device": lambda: self.current,
            "device": lambda number: self._set("current", number),
            "default_stream": lambda device: self._default,
            "current_stream": lambda device: self._stream,
            "stream": lambda stream: self._set("_stream", stream),
        }.items():
            monkeypatch.setattr(torch.cuda, name, value)
        npu = SimpleNamespace(
            is_initialized=lambda: True,
            current_device=lambda: self.current,
            current_stream=lambda device: self._stream,
        )
        monkeypatch.setattr(torch, "npu", npu, raising=False)
        self._from_dlpack = torch.from_dlpack
        monkeypatch.setattr(torch, "from_dlpack", self._import)

    @contextlib.contextmanager
    def _set(self, name, value):
        before = getattr(self, name)
        setattr(self, name, value)
        try:
            yield
        finally:
            setattr(self, name, before)

    def context_of_thread(self):
        return getattr(self._thread, "gpu", None)

    def is_npu_memory(self, address, size):
        assert address not in self.unsynchronised, "written before the stream was synchronised"
        tensor = self._npu_memory.get(address, lambda: None)()
        return tensor is not None and size <= tensor.nbytes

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
            self.cuda_started, self._thread.gpu = True, number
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

        frame = vars(arguments[0]).get("frame") if first else None
        if name == "cpu" or (name == "to" and isinstance(arguments[1], str)):
            result = arguments[0].clone()
            place = None if name == "cpu" else self._device(arguments[1])
            if place == first:
                return arguments[0]
        elif "device" in options:
            place = self._device(options.pop("device"))
            result = function(*arguments, **options)
            if place and place.type == "npu":
                self._npu_memory[result.data_ptr()] = weakref.ref(result)
                self.unsynchronised.add(result.data_ptr())
        else:
            assert len(places) < 2 or name == "copy_", f"{name} mixes tensors on {places}"
            result, place = function(*arguments, **options), first or next(iter(places), None)
            place = first if name == "copy_" else place
        if frame is not None and name == "to":
            assert self._stream is self._default, "read on another stream than the decoder's"
            frame.being_read = True
            self._default.frames.append(weakref.ref(frame))
            frame = None
        for tensor in _tensors([result]):
            tensor.place, tensor.frame = place, frame
        return result
