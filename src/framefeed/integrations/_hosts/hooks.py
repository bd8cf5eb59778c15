"""Hooks into another library's modules, in this process and in those that it starts."""

from __future__ import annotations

import importlib
import inspect
import multiprocessing
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from framefeed.errors import HostError
from framefeed.video.selection import checked_snap

Hook = Callable[[Any], None]  # changes the module that it is given

_hooks: dict[str, Hook] = {}  # by module; some may still wait for its import
_applied: set[str] = set()
_snaps: dict[str, float] = {}  # seconds, by host


def require_hooks(host: str, tested: str, found: Mapping[str, object]) -> None:
    """Refuse a release of `host` in which anything of `found` was not found."""
    if missing := [name for name, is_found in found.items() if not is_found]:
        raise HostError(
            f"framefeed cannot decode for this release of {host}, in which these have moved or "
            f"changed: {', '.join(missing)}. Upgrade framefeed, or install {host}=={tested}."
        )


def uses(function: Any, *names: str) -> bool:
    """Whether the function's code refers to all these globals or attributes."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return code is not None and set(names) <= set(code.co_names)


def snap_of(host: str) -> float:
    """The seconds by which the frames that a host chooses may move."""
    return _snaps.get(host, 0.0)


def install_hooks(host: str, hooks: Mapping[str, Hook], snap: float | None = None) -> None:
    """Import each module and apply its hook, once. Child processes do so when they import it."""
    snap = checked_snap(snap)
    for name, hook in hooks.items():
        try:
            module = importlib.import_module(name)
        except ImportError as error:
            raise HostError(
                f"{name} cannot be imported ({error}). Install or upgrade {host} and torchvision."
            ) from error
        _apply(module, hook)
    _hooks.update(hooks)
    if snap is not None:
        _snaps[host] = snap
    # Each new `Process` copies these settings, and a spawned one inherits nothing else.
    vars(multiprocessing.current_process())["_config"]["framefeed_hooks"] = _Inheritance()


def _apply(module: ModuleType, hook: Hook) -> None:
    if module.__name__ not in _applied:
        hook(module)
        _applied.add(module.__name__)


class _Inheritance:
    """Brings the hooks to the process that unpickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _inherit, (_hooks, _snaps)


def _inherit(hooks: Mapping[str, Hook], snaps: Mapping[str, float]) -> _Inheritance:
    """The hosts take seconds to import, which a child that never uses them should not pay."""
    _hooks.update(hooks)
    _snaps.update(snaps)
    for name, hook in hooks.items():
        if name in sys.modules:
            _apply(sys.modules[name], hook)
        else:
            sys.meta_path.insert(0, _ImportWatcher(name, hook))
    return _Inheritance()  # for this process's own children


class _ImportWatcher:
    """Applies a hook as soon as its module has been imported."""

    def __init__(self, name: str, hook: Hook) -> None:
        self._name, self._hook, self._is_searching = name, hook, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != self._name or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_searching = False
        execute = spec.loader.exec_module

        def execute_and_hook(module: ModuleType) -> None:
            execute(module)
            _apply(module, self._hook)

        spec.loader.exec_module = execute_and_hook
        return spec  # type: ignore[no-any-return]
