"""What the Datumaro tests share.

`data` holds the sets of `interop/content.py` as real Datumaro exported them, which
`interop/run.sh --keep FOLDER` does again.
"""

import shutil
import struct
from pathlib import Path

import framefeed as ff
from interop.content import KEY

DATA = Path(__file__).with_name("data")
SAMPLES = sorted(path.name for path in DATA.iterdir())


def key_of(name):
    return KEY if "encrypted" in str(name) else None


def open_sample(name, **options):
    return ff.open_dataset(DATA / name, **{"encryption_key": key_of(name)} | options)


def copy_sample(name, folder):
    return Path(shutil.copytree(DATA / name, folder / name))


def block(data):
    data = data.encode() if isinstance(data, str) else data
    return struct.pack("<I", len(data)) + data


def record(name, media=b"\0\0\0\0", annotations=(), attributes=""):
    """An item of the subset `s`, put together by the format's description alone."""
    count = struct.pack("<I", len(annotations))
    return block(name) + block("s") + media + block(attributes) + count + b"".join(annotations)


def frame_media(path, index=0):
    return struct.pack("<I", 4) + block(path) + struct.pack("<I", index)


def video_media(path):
    return struct.pack("<I", 5) + block(path) + struct.pack("<3I", 1, 0, 0)


def image_media(path, height=16, width=24):
    return struct.pack("<I", 2) + block(path) + struct.pack("<ii", height, width)


def annotation(number, body, attributes=""):
    return struct.pack("<Bqqi", number, 0, 0, -1) + block(attributes) + body


def write_datum(root, *blobs, media_type=1, version="1.0"):
    sections = [
        block(f'{{"dm_format_version":"{version}","media_encryption":true}}'),
        b"",
        block(""),
        block(""),
        block(f'{{"media_type":{media_type}}}'),
        struct.pack(f"<{len(blobs) + 1}I", len(blobs), *map(len, blobs)),
    ]
    path = root / "annotations" / "s.datum"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"signature:datumaro_binary" + b"".join([*map(block, sections), *blobs]))
    return path


def values(dataset):
    """All that the items say, but for where the dataset lies."""
    return [(s.key, s.subset, s.fields, s.label, s.frame_range, s.annotations) for s in dataset]
