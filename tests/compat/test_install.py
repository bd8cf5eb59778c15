"""`import decord` gives the drop-in only after `install()`."""

import subprocess
import sys

from tests.support import CORPUS

DROP_IN = "from framefeed.compat import decord as ours\n"


def run(code):
    arguments = [sys.executable, "-c", code, CORPUS["av1.mp4"].path]
    return subprocess.run(arguments, capture_output=True, text=True, check=False)


def test_every_usual_import_resolves_even_where_decord_is_not_installed():
    result = run(
        DROP_IN
        + """
import importlib.metadata, importlib.util, sys
assert "decord" not in sys.modules and "torch" not in sys.modules
sys.path[:] = [each for each in sys.path if "site-packages" not in each]
assert importlib.util.find_spec("decord") is None
ours.install()
ours.install()
import decord, decord.bridge, decord.ndarray, decord._ffi.base
from decord import VideoReader, cpu, gpu
from decord._ffi.base import DECORDError
from decord.bridge import set_bridge
from decord.video_reader import VideoReader as again
assert decord is ours and again is VideoReader and set_bridge is ours.bridge.set_bridge
assert DECORDError is decord._ffi.base.DECORDError is ours.DECORDError
assert importlib.util.find_spec("decord") and importlib.metadata.version("decord") == "0.6.0"
decord.logging.set_level(decord.logging.QUIET)
print(VideoReader(sys.argv[1], cpu(0))[0].shape)
"""
    )
    assert (result.stdout, result.stderr) == ("(144, 256, 3)\n", "")


def test_it_is_too_late_once_another_decord_is_imported():
    result = run(DROP_IN + "import sys; sys.modules['decord'] = sys; ours.install()")
    assert "OptionError: The real decord is already imported" in result.stderr
