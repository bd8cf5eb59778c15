import io
import tarfile
import time
import warnings
from contextlib import contextmanager
from unittest.mock import patch

import framefeed as ff
from framefeed.datasets.opening import scan_dataset
from framefeed.datasets.saved import merge_parts, save_part
from tests.support import read_barcodes


def index(source, **options):
    time.sleep(0.03)  # the times of newer files are not trusted, which is another path
    return ff.index(source, **{"workers": 0, **options})


@contextmanager
def only_the_index():
    """Listing a dataset, opening a container, reading an MP4's tables and warning all fail."""
    with (
        patch("framefeed.datasets.opening.scan_dataset", side_effect=AssertionError("listed")),
        patch("framefeed.video.indexed_video.build_index", side_effect=AssertionError("indexed")),
        patch("av.open", side_effect=AssertionError("opened")),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("error", UserWarning)
        yield


def contents(dataset):
    """Everything about each sample, with the barcodes of each video's first and last frame."""
    rows = []
    for sample in dataset:
        barcodes = {}
        for name in sample.video if isinstance(sample.video, dict) else [None]:
            with sample.open(name) as video:
                barcodes[name] = list(read_barcodes(video[[0, -1]]))
        rows.append((sample.key, sample.label, dict(sample.fields), sample.frame_range, barcodes))
    return dataset.classes, rows


def fresh_contents(source, **options):
    return contents(scan_dataset(source, **options))


def write_tar(path, members, mode="w"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return path


def members_of(videos):
    members = {}
    for video in videos:
        members[f"{video.stem}.cls"] = video.stem.encode()
        members[f"{video.stem}.json"] = b'{"name": "%b"}' % video.stem.encode()
        members[f"{video.stem}{video.suffix}"] = video.read_bytes()
    return members


def write_shards(folder, videos, per_shard=3):
    return [
        write_tar(folder / f"{at // per_shard}.tar", members_of(videos[at : at + per_shard]))
        for at in range(0, len(videos), per_shard)
    ]


def index_pack(folder):
    parts = []
    for shard in sorted(folder.glob("*.tar")):
        parts.append(str(folder.parent / f"{shard.name}.part"))
        save_part(str(shard), parts[-1])
    return merge_parts(parts, str(folder))
