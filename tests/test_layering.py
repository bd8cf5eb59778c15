"""Imports go one way, and `import framefeed` stays light."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "src" / "framefeed"

_BASE = {"errors", "limits", "_support"}
_VIDEO = _BASE | {"sources", "pixels", "bitstream", "backends", "video"}
_DATASETS = _VIDEO | {"annotations", "datasets"}
_LIBRARY = _DATASETS | {"packing", "loading", "preview"}
_PUBLIC = _LIBRARY | {"tools", "__init__"}
MAY_IMPORT = {
    "errors": set(),
    "limits": {"errors"},
    "_support": {"errors"},
    "bitstream": _BASE,
    "annotations": _BASE | {"pixels"},
    "preview": _DATASETS | {"loading"},
    "sources": _BASE,
    "pixels": _BASE,
    "backends": _BASE | {"pixels", "bitstream"},
    "video": _VIDEO,
    "datasets": _DATASETS,
    "packing": _DATASETS,
    "loading": _DATASETS,
    "tools": _LIBRARY,
    "__init__": _PUBLIC,
    "integrations": _PUBLIC,
    "compat": _PUBLIC,
    "cli": _PUBLIC | {"integrations"},
    "__main__": {"cli"},
}
HEAVY = {"torch", "ray", "webdataset", "fsspec", "cryptography", "PIL", "typer", "click", "rich"}


def layers_imported(code, package):
    """The parts of framefeed that the code of a module in `package` imports, even lazily."""
    names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    paths = [[*name.split("."), ""] for name in names]
    return {
        second if second in MAY_IMPORT else "__init__"
        for first, second, *_ in paths
        if first == "framefeed"
    }


@pytest.mark.parametrize(
    ("code", "layers"),
    [
        ("import numpy, framefeed.video.index.tables", {"video"}),
        ("def lazily():\n from framefeed import loading", {"loading"}),
        ("from ..datasets import Sample", {"datasets"}),
        ("from framefeed import Loader", {"__init__"}),
        ("import framefeed as ff", {"__init__"}),
    ],
)
def test_every_form_of_import_is_seen(code, layers):
    assert layers_imported(code, "framefeed.pixels") == layers


def test_imports_go_one_way():
    modules, wrong = sorted(PACKAGE.rglob("*.py")), {}
    for path in modules:
        parts = path.relative_to(PACKAGE).with_suffix("").parts
        assert parts[0] in MAY_IMPORT, f"give {parts[0]} a place here and in docs/architecture.md"
        imported = layers_imported(path.read_bytes(), ".".join(["framefeed", *parts[:-1]]))
        if forbidden := imported - MAY_IMPORT[parts[0]] - {parts[0]}:
            wrong["/".join(parts)] = forbidden

    assert modules
    assert wrong == {}


def test_importing_and_decoding_load_nothing_heavy_or_optional(video_path):
    code = "import sys, framefeed; framefeed.VideoDecoder(sys.argv[1])[0]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, video_path], text=True).split()

    assert "framefeed.video" in loaded
    assert HEAVY.intersection(loaded) == set()
