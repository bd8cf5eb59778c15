import pytest

import framefeed as ff
from tests.loading.conftest import (  # noqa: F401
    _open_files_of_this_test_only,
    _threads_of_this_test_only,
    damaged_path,
    samples,
)
from tests.sources.remote_servers import web  # noqa: F401


@pytest.fixture
def cache(tmp_path):
    return ff.Cache(tmp_path / "cache", short_side=72)
