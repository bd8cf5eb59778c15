"""Makes `import decord` give the drop-in."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from framefeed.errors import OptionError

VERSION = "0.6.0"  # of the interface that is followed
_PACKAGE = __name__.rpartition(".")[0]


def install() -> None:
    """Make `import decord` give framefeed's drop-in, in this process and those it forks.

    Call it before importing the code that uses decord. Nothing is written to disk.
    """
    package = sys.modules[_PACKAGE]
    present = sys.modules.get("decord")
    if present is package:
        return
    if present is not None:
        raise OptionError(
            "The real decord is already imported, and its users would keep it. Call install() "
            "before importing anything that imports decord."
        )
    aliases = {
        "decord" + name.removeprefix(_PACKAGE): module
        for name, module in sys.modules.copy().items()
        if f"{name}.".startswith(f"{_PACKAGE}.")
    }
    # Tracebacks name decord._ffi.base.DECORDError, so that is what much code catches.
    ffi = ModuleType("decord._ffi")
    vars(ffi)["base"], vars(package)["_ffi"] = package.base, ffi
    sys.modules.update(aliases | {"decord._ffi": ffi, "decord._ffi.base": package.base})
    sys.meta_path.append(_Finder())


class _Finder(DistributionFinder):
    """Some libraries take a package for missing unless `importlib.metadata` knows its version."""

    def find_spec(self, *request: Any) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        if getattr(context, "name", None) == "decord":
            yield _Distribution()


class _Distribution(Distribution):
    def read_text(self, filename: str) -> str | None:
        return f"Name: decord\nVersion: {VERSION}\n" if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return Path(__file__).parent / path
