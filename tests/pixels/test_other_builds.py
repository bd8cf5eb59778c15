"""The kernel gives the same bytes when it is built by Clang, or for Arm and run under qemu."""

import itertools
import re
import shutil
import subprocess
from functools import cache

import numpy as np
import pytest

from framefeed.pixels import Geometry, frame_writer, resolve_pixels
from tests.pixels.random_cases import Case, case_of_any_type, convert
from tests.support import ROOT

pytestmark = pytest.mark.slow

SOURCES = ROOT / "src" / "framefeed" / "pixels" / "csrc"
ARM_TOOLS = ["aarch64-linux-gnu-gcc", "aarch64-linux-gnu-objdump", "qemu-aarch64"]
COMPILERS = {
    "arm-gcc": ["aarch64-linux-gnu-gcc", "-static"],
    "arm-clang": ["clang", "--target=aarch64-linux-gnu", "-static"],
    "native-clang": ["clang"],
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Compiles with the flags of setup.py, and returns the program."""
    listed = re.search(r"extra_compile_args=\[(.*?)\]", (ROOT / "setup.py").read_text(), re.DOTALL)
    flags = [*re.findall(r'"(.*?)"', listed[1]), "-fwrapv", "-Wall", "-Werror", f"-I{SOURCES}"]
    sources = [path for path in SOURCES.glob("*.c") if path.name != "module.c"]

    @cache
    def build(name):
        for tool in [COMPILERS[name][0], *(ARM_TOOLS if name.startswith("arm") else [])]:
            if not shutil.which(tool):
                pytest.skip(f"needs {tool}")
        program = tmp_path_factory.mktemp(name) / "kernel"
        main = ROOT / "tests" / "pixels" / "standalone_kernel.c"
        subprocess.run([*COMPILERS[name], *flags, main, *sources, "-lm", "-o", program], check=True)
        return program

    return build


class StandaloneKernel:
    """Stands in for `_kernel`, and has a running standalone_kernel.c do the work."""

    def __init__(self, process):
        self.process, self.runs = process, 0

    def plan(self, *arguments):
        usual, tone = arguments[:10], [*itertools.chain(*arguments[10:])]
        return np.hstack([len(usual[6]), *map(np.ravel, usual), bool(tone), *tone])

    def run(self, plan, out, offset, *planes_and_strides):
        send = self.process.stdin.write
        send(np.array([*plan, offset, out.nbytes], np.float64).tobytes() + out.tobytes())
        for plane, stride in zip(planes_and_strides[::2], planes_and_strides[1::2], strict=True):
            send(np.array([stride, plane.nbytes], np.float64).tobytes() + plane.tobytes())
        self.process.stdin.flush()
        assert self.process.stdout.readinto(out) == out.nbytes
        self.runs += 1


def whole_pictures():
    """The commonest request, which has a short cut that random cases seldom take."""
    for width in range(32, 66, 2):
        for layout in ("THWC", "TCHW"):
            geometry = Geometry(6, width)
            pixels = resolve_pixels("whole", geometry, layout=layout)
            yield Case(width, "yuv420p", (6, width), geometry, pixels)


@pytest.mark.parametrize(
    ("name", "portable", "count"),
    [
        ("arm-gcc", False, 1000),
        ("arm-gcc", True, 300),
        ("arm-clang", False, 500),
        ("native-clang", False, 500),
    ],
)
def test_seeded_conversions_give_the_same_bytes(build, monkeypatch, name, portable, count):
    command = ["qemu-aarch64", build(name)] if name.startswith("arm") else [build(name)]
    cases = [*whole_pictures(), *map(case_of_any_type, range(count))]
    expected = [convert(case, portable=False).tobytes() for case in cases]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        kernel = StandaloneKernel(process)
        monkeypatch.setattr(frame_writer, "_kernel", kernel)
        monkeypatch.setattr(frame_writer, "_prepare", frame_writer._prepare.__wrapped__)  # no cache
        for case, result in zip(cases, expected, strict=True):
            same = convert(case, portable=portable).tobytes() == result
            assert same, case

    assert (process.returncode, kernel.runs) == (0, 2 * len(cases))


@pytest.mark.parametrize("name", ["arm-gcc", "arm-clang"])
@pytest.mark.parametrize(
    ("functions", "instructions"),
    [
        ("neon_vertical", "smlal2? sqshrn2"),
        ("neon_horizontal", "zip1 smlal2? sqshrn2"),
        ("neon_convert_pair", "sqrdmulh sqshrun st3"),
        ("neon_store", "sqrdmulh sqshrun st3 fcvtn2"),
        # The compiler vectorises these: unscaled rows, deep video, and the wide types.
        ("plain_widen", "ushll2?|uxtl2? st2|zip1"),
        ("neon_vertical|plain_vertical", "mla|umlal2? sshl"),
        ("neon_store|plain_store|store_floats|store_words", "scvtf fmul fadd fcvtz[su]"),
    ],
)
def test_the_hot_loops_use_neon(build, name, functions, instructions):
    command = ["aarch64-linux-gnu-objdump", "--disassemble", "--no-show-raw-insn", build(name)]
    bodies = re.findall(rf"<(?:{functions})(?:\.\S+)?>:\n((?:.+\n)+)", listing(*command))

    for instruction in instructions.split():
        assert re.search(rf"\t({instruction})\t{{?v\d+\.(4s|8h|8b|16b)", "".join(bodies)), (
            instruction
        )


@cache
def listing(*command):
    return subprocess.check_output(command, text=True)
