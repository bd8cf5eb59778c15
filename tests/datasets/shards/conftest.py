import io
import tarfile

import pytest

from tests.support import barcode_video


@pytest.fixture(scope="session")
def clips():
    """Small videos of 12 frames. Frame i of clip c shows 100 c + i."""
    return [barcode_video(12, first=100 * number, size=(48, 64)) for number in range(4)]


@pytest.fixture
def write_tar(tmp_path):
    """Members are `(path, bytes)`, or `(path, type, target)` for one without data."""

    def write_tar(members, name="shard.tar", compression="", format=tarfile.PAX_FORMAT):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(path, f"w:{compression}", format=format) as archive:
            for member, *rest in members:
                info = tarfile.TarInfo(member)
                if len(rest) == 2:
                    info.type, info.linkname = rest
                    archive.addfile(info)
                else:
                    info.size = len(rest[0])
                    archive.addfile(info, io.BytesIO(rest[0]))
        return path

    return write_tar
