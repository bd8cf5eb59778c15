"""Workers beside open files: those that a dataset holds, and others."""

import io
import os
import sys
import tarfile
import threading
import warnings
import zipfile
from pathlib import Path

import av
import numpy as np
import pytest

import framefeed as ff
from tests.loading.helpers import run_script, shown

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks")
EXPECTED = [[[100 * sample + 19]] for sample in range(6)]


@pytest.fixture
def zip_path(samples, tmp_path):
    with zipfile.ZipFile(tmp_path / "videos.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for number, sample in enumerate(samples):
            archive.write(sample.video, str(number))
    return tmp_path / "videos.zip"


def dataset_of(read):
    class Archived:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return ff.Sample(read(str(index)), label=os.getpid())

    return Archived()


def load(dataset, **options):
    """What each batch shows, and the processes that made the samples."""
    batches = list(ff.Loader(dataset, ff.EvenClips(1), shuffle=False, workers=2, **options))
    return [shown(batch.frames) for batch in batches], {batch.labels[0] for batch in batches}


def was_forked(dataset, held=None, **options):
    def is_a_copy(clip, rng, held=held):
        return np.array([int("pytest" in sys.modules)])

    (batch,) = ff.Loader(dataset[:1], ff.EvenClips(1), transform=is_a_copy, workers=1, **options)
    return batch.frames.item()


@pytest.mark.parametrize("method", [None, "fork"])
@pytest.mark.slow
def test_each_worker_opens_a_zip_file_anew_even_once_it_is_deleted(zip_path, method):
    with zipfile.ZipFile(zip_path) as archive:
        zip_path.unlink()
        position = os.lseek(archive.fp.fileno(), 0, os.SEEK_CUR)

        pictures, processes = load(dataset_of(archive.read), start_method=method)

        assert pictures == EXPECTED and os.getpid() not in processes
        assert os.lseek(archive.fp.fileno(), 0, os.SEEK_CUR) == position


IN_A_MODULE = """
    import os, sys
    import framefeed as ff
    import shelf

    class Shelved:
        def __len__(self):
            return 6

        def __getitem__(self, index):
            return ff.Sample(getattr(shelf, "archive".upper()).read(str(index)))

    def position():
        return os.lseek(shelf.ARCHIVE.fp.fileno(), 0, os.SEEK_CUR)

    before = position()
    print(len(list(ff.Loader(Shelved(), ff.EvenClips(1), workers=1))), position() == before)
"""


@pytest.mark.slow
def test_an_archive_in_another_module_is_noticed(zip_path, tmp_path):
    (tmp_path / "shelf.py").write_text(f"import zipfile\nARCHIVE = zipfile.ZipFile('{zip_path}')")

    assert run_script(tmp_path, IN_A_MODULE) == "6 True\n"


def test_an_archive_that_cannot_be_opened_anew_is_read_by_the_caller(samples, tmp_path):
    with tarfile.open(tmp_path / "videos.tgz", "w:gz") as archive:
        for number, sample in enumerate(samples):
            archive.add(sample.video, str(number))

    with tarfile.open(tmp_path / "videos.tgz") as archive:
        dataset = dataset_of(lambda name: archive.extractfile(name).read())
        with pytest.warns(UserWarning, match="read in this process.*workers=0"):
            assert load(dataset, start_method="fork") == (EXPECTED, {os.getpid()})


def test_files_that_have_no_shared_position_leave_the_fork(samples, zip_path):
    in_memory = zipfile.ZipFile(io.BytesIO(zip_path.read_bytes()))
    mapped = np.memmap(zip_path, mode="r")
    with (
        open(zip_path.parent / "log", "w") as log,
        ff.VideoDecoder(samples[0].video) as video,
        warnings.catch_warnings(action="error"),
    ):
        assert was_forked(samples, [in_memory, mapped, log, video])


def test_a_file_that_is_mapped_and_also_open_is_noticed(samples, zip_path):
    with zip_path.open("rb") as file:
        assert not was_forked(samples, [np.memmap(zip_path, mode="r"), np.array([{"file": file}])])


@pytest.mark.slow
def test_each_worker_has_its_own_position_behind_a_bare_descriptor(samples, tmp_path):
    videos = [Path(sample.video).read_bytes() for sample in samples]
    (tmp_path / "joined").write_bytes(b"".join(videos))
    sizes = list(map(len, videos))
    descriptor = os.open(tmp_path / "joined", os.O_RDONLY)

    def read(name):
        os.lseek(descriptor, sum(sizes[: int(name)]), os.SEEK_SET)
        return os.read(descriptor, sizes[int(name)])

    try:
        pictures, processes = load(dataset_of(read))
        assert pictures == EXPECTED and os.getpid() not in processes
        assert os.lseek(descriptor, 0, os.SEEK_CUR) == 0
    finally:
        os.close(descriptor)


@pytest.mark.parametrize("method", [None, "fork"])
def test_another_librarys_open_file_is_named_and_never_shared(samples, method):
    with av.open(str(samples[0].video)) as held, pytest.warns(match=r"0\.mp4.*in this process"):
        dataset = dataset_of(lambda name: held and samples[int(name)].video)
        assert load(dataset, start_method=method) == (EXPECTED, {os.getpid()})


def test_a_fork_beside_a_thread_warns_unless_it_was_asked_for(samples):
    done = threading.Event()  # which cannot be pickled
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        with pytest.warns(UserWarning, match="forked although.*picklable"):
            assert was_forked(samples, done)
        with warnings.catch_warnings(action="error"):
            assert was_forked(samples, done, start_method="fork")
    finally:
        done.set()
        thread.join()
