"""The shape of the source: imports go one way, seams hold, and `import framefeed` stays light."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter, defaultdict
from importlib.util import resolve_name

import pytest

from tests.support import ROOT

PACKAGE = ROOT / "src" / "framefeed"

_BASE = {"errors", "limits", "_support"}
_VIDEO = _BASE | {"sources", "pixels", "bitstream", "backends", "video"}
_DATASETS = _VIDEO | {"annotations", "datasets"}
_LIBRARY = _DATASETS | {"packing", "caching", "loading", "preview"}
_PUBLIC = _LIBRARY | {"tools", "__init__"}
MAY_IMPORT = {
    "errors": set(),
    "_support": {"errors"},
    "limits": {"errors", "_support"},
    "sources": _BASE,
    "pixels": _BASE,
    "bitstream": _BASE,
    "backends": _BASE | {"pixels", "bitstream"},
    "video": _VIDEO,
    "annotations": _BASE | {"pixels"},
    "datasets": _DATASETS,
    "packing": _DATASETS,
    "caching": _DATASETS | {"packing"},
    "loading": _DATASETS | {"caching"},
    "preview": _DATASETS | {"loading"},
    "tools": _LIBRARY,
    "__init__": _PUBLIC,
    "integrations": _PUBLIC,
    "compat": _PUBLIC,
    "cli": _PUBLIC | {"integrations"},
    "__main__": {"cli"},
}
HEAVY = {"torch", "ray", "webdataset", "fsspec", "cryptography", "PIL", "typer", "click", "rich"}
HEAVY |= {"chardet", "pyarrow", "pandas", "torchvision", "transformers"}
MAX_MODULES_IN_A_FOLDER = 15
BACKEND_NAME = re.compile(r"(CPU|CUDA|Ascend|cuda|ascend|npu)(:\d*)?")


def _name_of(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)


TREES = {_name_of(path): ast.parse(path.read_bytes()) for path in sorted(PACKAGE.rglob("*.py"))}
"""By module; that of a package ends in `.__init__`."""


def names_imported(tree, package):
    """The dotted names in framefeed that a module of `package` imports, even lazily."""
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return [name for name in names if name.partition(".")[0] == "framefeed"]


def modules_imported(tree, package):
    modules = set()
    for name in names_imported(tree, package):
        parent = name.rpartition(".")[0]
        candidates = name, f"{name}.__init__", parent, f"{parent}.__init__"
        is_compiled = any(PACKAGE.parent.glob(f"{name.replace('.', '/')}.pyi"))
        modules |= set() if is_compiled else {next(each for each in candidates if each in TREES)}
    return modules


def import_graph(trees):
    return {name: modules_imported(tree, name.rpartition(".")[0]) for name, tree in trees.items()}


def layer_of(module):
    return module.split(".")[1]


@pytest.mark.parametrize(
    ("code", "layers"),
    [
        ("import numpy, framefeed.video.index", {"video"}),
        ("def lazily():\n from framefeed import loading", {"loading"}),
        ("from ..datasets import Sample", {"datasets"}),
        ("from framefeed import Loader", {"__init__"}),
        ("import framefeed as ff", {"__init__"}),
    ],
)
def test_every_form_of_import_is_seen(code, layers):
    assert set(map(layer_of, modules_imported(ast.parse(code), "framefeed.pixels"))) == layers


def test_imports_go_one_way():
    wrong = {}
    for module, imported in import_graph(TREES).items():
        layer = layer_of(module)
        assert layer in MAY_IMPORT, f"give {layer} a place here and in docs/architecture.md"
        if forbidden := set(map(layer_of, imported)) - MAY_IMPORT[layer] - {layer}:
            wrong[module] = forbidden

    assert TREES
    assert wrong == {}


def circle_in(trees):
    try:
        graphlib.TopologicalSorter(import_graph(trees)).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return []


def test_no_modules_import_each_other_in_a_circle():
    lazy = ast.parse("def lazily():\n from framefeed.limits import Limit")

    assert circle_in(TREES) == []
    assert "framefeed.limits" in circle_in(TREES | {"framefeed.errors": lazy})


def compared_backend_names(tree):
    """The lines at which a back end's name is compared, matched or looked up in a table."""
    tested = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare | ast.MatchValue):
            tested += ast.walk(node)
        elif isinstance(node, ast.Dict):
            tested += node.keys
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("startswith"):
            tested += ast.walk(node)
    texts = [each for each in tested if isinstance(each, ast.Constant)]
    return [each.lineno for each in texts if BACKEND_NAME.fullmatch(str(each.value))]


@pytest.mark.parametrize(
    ("code", "is_found"),
    [
        ("backend != 'CPU'", True),
        ("backend in ('CUDA', 'Ascend')", True),
        ("backend.startswith('CUDA:')", True),
        ("{'Ascend': 4}[backend]", True),
        ("match backend:\n case 'CUDA': pass", True),
        ("open_video(backend='CPU')", False),
    ],
)
def test_every_form_of_comparison_is_seen(code, is_found):
    assert bool(compared_backend_names(ast.parse(code))) == is_found


def test_only_the_back_ends_compare_their_names():
    outside = {name: tree for name, tree in TREES.items() if layer_of(name) != "backends"}
    found = {
        name: lines for name, tree in outside.items() if (lines := compared_backend_names(tree))
    }

    assert found == {}


def private_names_read(tree, package):
    """Underscored names that a module takes from elsewhere. A subclass may use its base's."""
    nodes = list(ast.walk(tree))
    attributes = [node for node in nodes if isinstance(node, ast.Attribute)]
    on_self = [each for each in attributes if ast.unparse(each.value) in ("self", "cls", "super()")]
    own = {each.attr for each in on_self} | {"_replace", "_asdict", "_fields", "_make", "_exit"}
    own |= {each.name for each in nodes if isinstance(each, ast.FunctionDef)}
    own |= {ast.unparse(each.target) for each in nodes if isinstance(each, ast.AnnAssign)}
    read = {each.attr for each in attributes}
    read |= {name.rpartition(".")[2] for name in names_imported(tree, package)}
    return {name for name in read - own if re.match(r"_[^_]", name)}


def test_no_module_reads_the_private_names_of_another():
    compiled, s3fs = {"_kernel", "_guard"}, {"_call_s3"}  # in fsspec, an underscore marks async
    torch = {"_get_default_store"}  # older releases have no public way to a job's store
    found = {
        name: names
        for name, tree in TREES.items()
        if (names := private_names_read(tree, name.rpartition(".")[0]) - compiled - s3fs - torch)
    }

    assert found == {}
    assert private_names_read(ast.parse("video._index, self._own"), "framefeed") == {"_index"}


def test_no_folder_is_crowded():
    counts = Counter(name.rpartition(".")[0] for name in TREES)

    assert {name: n for name, n in counts.items() if n > MAX_MODULES_IN_A_FOLDER} == {}


def test_no_two_classes_or_modules_share_a_name():
    """The drop-ins carry other libraries' names, and a command has the name of its function."""
    places = defaultdict(list)
    for module, tree in TREES.items():
        if layer_of(module) != "compat" and ".commands." not in module:
            classes = [each.name for each in ast.walk(tree) if isinstance(each, ast.ClassDef)]
            for name in (module.rpartition(".")[2], *classes):
                places[name.lstrip("_")].append(module)
    del places["init__"]

    assert {name: modules for name, modules in places.items() if len(modules) > 1} == {}


def test_importing_and_decoding_load_nothing_heavy_or_optional(video_path):
    code = "import sys, framefeed; framefeed.VideoDecoder(sys.argv[1])[0]; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, video_path], text=True).split()

    assert "framefeed.video" in loaded
    assert HEAVY.intersection(loaded) == set()
