"""decord's devices and native array."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

_CPU, _GPU = 1, 2


@dataclass(frozen=True)
class DECORDContext:
    """Where a reader decodes."""

    device_type: int
    device_id: int

    def __repr__(self) -> str:
        return f"{'gpu' if self.device_type == _GPU else 'cpu'}({self.device_id})"


def cpu(dev_id: int = 0) -> DECORDContext:
    """Decode on the CPU."""
    return DECORDContext(_CPU, dev_id)


def gpu(dev_id: int = 0) -> DECORDContext:
    """Decode on an NVIDIA GPU."""
    return DECORDContext(_GPU, dev_id)


class NDArray:
    """A result under the native bridge. It is in host memory."""

    ctx = context = cpu(0)

    def __init__(self, values: np.ndarray[Any, Any]) -> None:
        self._values = values

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self._values.shape)

    @property
    def dtype(self) -> str:
        return str(self._values.dtype)

    def __len__(self) -> int:
        """The number of elements, as in decord."""
        return self._values.size

    def asnumpy(self) -> np.ndarray[Any, Any]:
        """The values, not copied."""
        return self._values

    def to_dlpack(self) -> Any:
        return self._values.__dlpack__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return self._values.astype(dtype or self._values.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        return f"<decord.NDArray shape={self.shape}, {self.ctx}>\n{self._values!r}"


def array(arr: Any) -> NDArray:
    """A native array with a copy of the values."""
    return NDArray(np.array(arr, order="C"))
