import pytest

from interop.ours import write_media


@pytest.fixture(autouse=True)
def no_key_in_the_environment(monkeypatch):
    monkeypatch.delenv("FRAMEFEED_ENCRYPTION_KEY", raising=False)
    monkeypatch.delenv("FRAMEFEED_ENCRYPTION_KEY_FILE", raising=False)


@pytest.fixture(scope="session")
def media(tmp_path_factory):
    """The videos, images and point cloud of `interop/content.py`. Read only."""
    return write_media(tmp_path_factory.mktemp("media"))
