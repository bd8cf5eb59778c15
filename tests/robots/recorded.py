"""Three datasets that LeRobot wrote, each with all that it read from them in `expected.npz`.

`v30_video` and `v30_image` are by lerobot 0.4.4, and `v21_video` by 0.3.3. Their pictures are the
grids that `interop/lerobot_peer.py` draws.
"""

import tarfile
from pathlib import Path


def unpack_recorded(folder: Path) -> Path:
    with tarfile.open(Path(__file__).parent / "data" / "recorded.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(folder)
    return folder
