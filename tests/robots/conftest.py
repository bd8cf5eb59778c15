import pytest

from tests.robots.recorded import unpack_recorded
from tests.sources.remote_servers import web  # noqa: F401


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    return unpack_recorded(tmp_path_factory.mktemp("recorded"))


@pytest.fixture(params=["v30_video", "v30_image", "v21_video"])
def root(recorded, request):
    return recorded / request.param
