import tarfile
from pathlib import Path

import pytest

from tests.sources.remote_servers import web  # noqa: F401


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """Three sets that LeRobot wrote, each with what it read: see `interop/lerobot_peer.py`.

    `v30_video` and `v30_image` are by lerobot 0.4.4, and `v21_video` by 0.3.3.
    """
    folder = tmp_path_factory.mktemp("recorded")
    with tarfile.open(Path(__file__).parent / "data" / "recorded.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder


@pytest.fixture(params=["v30_video", "v30_image", "v21_video"])
def root(recorded, request):
    return recorded / request.param
