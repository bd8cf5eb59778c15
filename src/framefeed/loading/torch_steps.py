"""torchvision's transforms, and other modules that take one tensor, as steps after decoding.

Nothing here imports PyTorch for a pipeline that has none: whoever made such a step has loaded it.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import random
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from framefeed._support.warning import warn
from framefeed.loading.order.randomness import hash_numbers
from framefeed.pixels import Pixels

_V2 = "torchvision.transforms.v2"
_CONTAINERS = frozenset({"Compose", "RandomApply", "RandomChoice", "RandomOrder", "Sequential"})
# Those of torchvision that leave every pixel in its place and every frame in its clip.
_STILL = frozenset(
    {
        "ColorJitter",
        "ConvertImageDtype",
        "GaussianBlur",
        "GaussianNoise",
        "Grayscale",
        "Identity",
        "JPEG",
        "Normalize",
        "RGB",
        "RandomAdjustSharpness",
        "RandomAutocontrast",
        "RandomChannelPermutation",
        "RandomEqualize",
        "RandomErasing",
        "RandomGrayscale",
        "RandomInvert",
        "RandomPhotometricDistort",
        "RandomPosterize",
        "RandomSolarize",
        "ToDtype",
        "ToImage",
        "ToPureTensor",
    }
)

_GENERATORS = threading.RLock()
os.register_at_fork(
    before=_GENERATORS.acquire,
    after_in_parent=_GENERATORS.release,
    after_in_child=_GENERATORS.release,
)


class TorchStep(NamedTuple):
    """Callables that take a TCHW tensor in RGB in turn, and draw from the global generators.

    Each gets just what the one before it returned, as in a `Compose`.
    """

    functions: tuple[Any, ...]

    def __repr__(self) -> str:
        return " ".join(repr(self.functions[-1]).split())[:200]

    def apply(self, clip: NDArray[Any], pixels: Pixels, seed: int) -> tuple[NDArray[Any], bool]:
        """Transform a clip that has the layout and colours of `pixels`, as the result will.

        The flag says that the result was bfloat16, which NumPy lacks, and is now float32.
        """
        import torch

        layout, is_bgr = pixels.layout, pixels.color == "bgr"
        if clip.ndim != 4:
            raise TypeError(f"{self!r} needs a {layout} clip, not {clip.shape}. Put it earlier.")
        turned = clip.transpose([layout.index(axis) for axis in "TCHW"])
        result = torch.from_numpy((turned[:, ::-1] if is_bgr else turned).copy())
        with _own_generators(torch), torch.no_grad():
            for number, function in enumerate(self.functions):
                # With a seed each, cameras draw alike even after noise for pictures of two sizes.
                _seed(torch, hash_numbers(seed, number))
                result = function(result)
        is_tensor = isinstance(result, torch.Tensor)
        is_clip = is_tensor and result.ndim == 4 and len(result) == len(turned)
        if not (is_clip or (is_tensor and layout == "TCHW" and not is_bgr)):
            found = f"the shape {tuple(result.shape)}" if is_tensor else type(result).__name__
            raise TypeError(
                f"{self!r} returned {found}. It must return one TCHW tensor of {len(turned)} "
                'frames. Choose frames with a sampler, or pass layout="TCHW" to keep any shape.'
            )
        was_bfloat16 = result.dtype == torch.bfloat16
        array: NDArray[Any] = (result.float() if was_bfloat16 else result).numpy(force=True)
        if is_clip:
            array = array[:, ::-1] if is_bgr else array
            array = array.transpose(["TCHW".index(axis) for axis in layout])
        return array, was_bfloat16

    def moving_part(self) -> Any:
        """The first of torchvision's transforms in it that may move pixels, if there is one."""
        known = (part for each in self.functions for part in _parts(each) if not _is_custom(part))
        return next((part for part in known if _name(part) not in _STILL | _CONTAINERS), None)

    def custom_function(self) -> Any:
        """The first with code of which nobody can tell whether it moves pixels, if there is one."""
        return next((each for each in self.functions if any(map(_is_custom, _parts(each)))), None)


def takes_tensor(step: Any, *, in_chain: bool = False) -> bool:
    """Whether a step is called with one tensor, and not with (clip, rng).

    A module may be either, and so may any callable that stands in a chain.
    """
    if _is_torchvision(step):
        return True
    is_module = _is_module(step)
    if not (is_module or (in_chain and callable(step))) or _name(step) == "ModuleList":
        return False
    try:
        parameters = inspect.signature(step.forward if is_module else step).parameters.values()
    except ValueError:  # TorchScript, or a built-in function
        return True
    named = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    if len(named) > 1:
        return named[1].default is not named[1].empty and named[1].name != "rng"
    if in_chain or not any(each.kind == each.VAR_POSITIONAL for each in parameters):
        return True
    return any(map(_is_torchvision, _parts(step))) or _inherits_v2(step)


def chain_of(step: Any) -> list[Any] | None:
    """The steps of a plain `Compose` or `nn.Sequential`; None for anything else."""
    is_chain = _name(step) in ("Compose", "Sequential") and not _is_custom(step)
    return _children(step) if is_chain else None


@contextlib.contextmanager
def noticing_idle_transforms() -> Iterator[None]:
    """Warn if a v2 transform is handed a NumPy array meanwhile, which it passes on unchanged."""
    if _V2 not in sys.modules:
        yield
        return
    idle = []

    def notice(module: Any, given: tuple[Any, ...], result: Any) -> None:
        passed_on = isinstance(result, np.ndarray) and len(given) == 1 and given[0] is result
        if passed_on and _inherits_v2(module):
            idle.append(_name(module))

    with sys.modules["torch"].nn.modules.module.register_module_forward_hook(notice):
        yield
    if names := [name for name in idle if name not in {*_CONTAINERS, "Identity", "Lambda"}]:
        warn(
            f"torchvision's {names[0]} has no effect inside a function of (clip, rng), because "
            "the clip is a NumPy array. Put it in the `transform` list itself."
        )


@contextlib.contextmanager
def _own_generators(torch: Any) -> Iterator[None]:
    """Borrow the global generators and keep to one thread, as sums depend on their number."""
    generator = torch.default_generator
    with _GENERATORS:
        states = generator.get_state(), random.getstate(), np.random.get_state()
        threads = torch.get_num_threads()
        try:
            if threads > 1:
                torch.set_num_threads(1)
            yield
        finally:
            generator.set_state(states[0])
            random.setstate(states[1])
            np.random.set_state(states[2])
            if threads > 1:
                torch.set_num_threads(threads)


def _seed(torch: Any, seed: int) -> None:
    torch.default_generator.manual_seed(seed)
    random.seed(seed)
    np.random.seed(seed >> 32)


def _name(step: Any) -> str:
    return type(step).__name__


def _is_module(step: Any) -> bool:
    return "torch" in sys.modules and isinstance(step, sys.modules["torch"].nn.Module)


def _is_torchvision(step: Any) -> bool:
    return type(step).__module__.startswith("torchvision.")


def _inherits_v2(step: Any) -> bool:
    return _V2 in sys.modules and isinstance(step, sys.modules[_V2].Transform)


def _is_custom(step: Any) -> bool:
    if _is_torchvision(step):
        return _name(step) == "Lambda"
    is_torch = type(step).__module__.startswith("torch.nn.")
    return not (is_torch and _name(step) in ("Sequential", "Identity"))


def _children(step: Any) -> list[Any]:
    if _is_torchvision(step) and _name(step) in _CONTAINERS:
        return list(step.transforms)
    if not _is_module(step):
        return []
    return list(step if _name(step) == "Sequential" else step.children())


def _parts(step: Any) -> Iterator[Any]:
    yield step
    for child in _children(step):
        yield from _parts(child)
