import pytest

from tests.support import write_video


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Eight small videos of 12 frames. Frame i of video v shows 100 v + i."""
    root = tmp_path_factory.mktemp("tiny")
    return [write_video(root / f"{v}.mp4", 12, first=100 * v, size=(48, 64)) for v in range(8)]
