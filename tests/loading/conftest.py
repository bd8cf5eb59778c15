import threading

import av
import pytest

import framefeed as ff
from framefeed.loading.workers.open_files import find_open_files
from tests.support import write_video


@pytest.fixture(autouse=True)
def _threads_of_this_test_only(monkeypatch):
    """An earlier HTTP read leaves fsspec's idle thread, which would turn each fork into a spawn."""
    earlier = set(threading.enumerate()) - {threading.current_thread()}
    monkeypatch.setattr(
        "framefeed.loading.workers.processes.active_count",
        lambda: len(set(threading.enumerate()) - earlier),
    )


@pytest.fixture(autouse=True)
def _open_files_of_this_test_only(monkeypatch):
    """So would a file that an earlier test, or a library that it used, has left open."""
    earlier = {(file.descriptor, file.path) for file in find_open_files()}
    monkeypatch.setattr(
        "framefeed.loading.workers.processes.find_open_files",
        lambda: [file for file in find_open_files() if (file.descriptor, file.path) not in earlier],
    )


@pytest.fixture(scope="session")
def samples(class_folder):
    """Six samples. Frame i of sample s shows 100 s + i."""
    return list(ff.open_dataset(class_folder))


@pytest.fixture
def broken(tmp_path):
    path = tmp_path / "broken.mp4"
    path.write_bytes(b"not a video" * 100)
    return ff.Sample(path, key="broken", label=0)


@pytest.fixture(scope="session")
def damaged_path(tmp_path_factory):
    """72 by 128. It opens and its first 12 frames are sound, but the last 12 are zeroed."""
    path = write_video(tmp_path_factory.mktemp("damaged") / "damaged.mp4", 36, size=(72, 128))
    data = bytearray(path.read_bytes())
    with av.open(str(path)) as container:
        packets = [(each.pos, each.size) for each in container.demux(video=0) if each.size]
    for start, size in packets[24:]:
        data[start + 5 : start + size] = bytes(size - 5)
    path.write_bytes(data)
    return path
