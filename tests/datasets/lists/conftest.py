import pytest

import framefeed as ff

VIDEOS = ["cat/a.mp4", "big dog/b 1.MOV", "café/c.v2.webm", "cat/d.avi"]


@pytest.fixture
def touch(tmp_path):
    """Opening a list opens no video, so empty files do."""

    def touch(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).touch()

    return touch


@pytest.fixture
def opened(tmp_path, touch):
    """Opens text or bytes as a list that lies beside `VIDEOS`."""
    touch(*VIDEOS)

    def opened(content, name="list.csv", **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return ff.open_dataset(tmp_path / name, **options)

    return opened
