"""What the tests of packs share."""

import tarfile

from tests.support import read_barcodes


def barcodes(sample, name=None):
    with sample.open(name) as video:
        return read_barcodes(video[:])


def members(folder):
    """The content of each regular member of a folder's tars, by path."""
    found = {}
    for shard in sorted(folder.glob("*.tar")):
        with tarfile.open(shard) as archive:
            found |= {m.name: archive.extractfile(m).read() for m in archive if m.isreg()}
    return found


def contents(folder):
    """Every file below a folder, hidden ones included."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def stamps(folder, pattern="*"):
    """What changes if a file is written or replaced."""
    return {p.name: (p.stat().st_ino, p.stat().st_mtime_ns) for p in folder.rglob(pattern)}
