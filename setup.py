"""The C extensions; everything else is declared in pyproject.toml."""

from glob import glob

from setuptools import Extension, setup

STABLE_ABI = {"py_limited_api": True, "define_macros": [("Py_LIMITED_API", "0x030B0000")]}

setup(
    ext_modules=[
        Extension(
            "framefeed.pixels._kernel",
            sorted(glob("src/framefeed/pixels/csrc/*.c")),
            depends=sorted(glob("src/framefeed/pixels/csrc/*.h")),
            # Fused multiply-add would make float results differ between processors.
            extra_compile_args=["-O3", "-std=c11", "-ffp-contract=off", "-fno-trapping-math"],
            libraries=["m"],
            **STABLE_ABI,
        ),
        Extension("framefeed.sources._guard", ["src/framefeed/sources/_guard.c"], **STABLE_ABI),
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
