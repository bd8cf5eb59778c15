import shutil

import pytest

from tests.sources.remote_servers import bucket, moto_relay, web  # noqa: F401


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(class_folder, tmp_path):
    """A copy of `class_folder` that may be changed."""
    return shutil.copytree(class_folder, tmp_path / "videos")
