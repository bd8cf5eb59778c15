"""The suite's own rule: in CI only tests marked `hardware` may skip."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT

TESTS = """
import pytest

@pytest.mark.hardware
def test_device(): pytest.skip("no device")

def test_optional(): pytest.importorskip("not_installed")

@pytest.mark.skipif(True, reason="marked")
def test_marked(): pass
"""


@pytest.mark.parametrize(
    ("ci", "summary"), [("", "4 skipped in"), ("true", "1 failed, 1 skipped, 2 errors in")]
)
@pytest.mark.slow
def test_a_skip_fails_only_in_ci(tmp_path, ci, summary):
    (tmp_path / "test_some.py").write_text(TESTS)
    (tmp_path / "test_whole.py").write_text("import pytest\npytest.importorskip('not_installed')")
    options = ["-p", "tests.conftest", "--continue-on-collection-errors", "-o", "markers=hardware"]

    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options],
        cwd=tmp_path,
        env={**os.environ, "CI": ci, "PYTHONPATH": str(ROOT)},
        capture_output=True,
        text=True,
    )

    assert summary in done.stdout.splitlines()[-1]
    assert "1 skipped: no device" in done.stdout
    assert ("2 skipped: could not import 'not_installed'" in done.stdout) == (not ci)
    assert done.returncode == (1 if ci else 0)
