"""Worker processes and their memory."""

import gc
import os
import signal
import sys
import tarfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import framefeed as ff
from framefeed.loading.workers import libc, shared_memory
from framefeed.loading.workers.pool import Pool
from tests.loading.helpers import epochs, eventually, is_running, run_script, shown, start_script

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks into /proc")
METHODS = pytest.mark.parametrize("method", ["fork", "spawn"])


def worker_ids(loader):
    return [process.pid for process in loader._prefetcher.pool._processes]


def shared_files():
    """The bytes in each of the loaders' files that this process has open."""
    sizes = []
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if "memfd:framefeed" in os.readlink(link):
                sizes.append(link.stat().st_blocks * 512)
    return sizes


def shared_mappings():
    return Path("/proc/self/maps").read_text().count("memfd:framefeed")


@pytest.fixture
def other_thread():
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    yield
    done.set()
    thread.join()


@pytest.mark.parametrize("collate", ["stack", "list"])
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.slow
def test_a_view_keeps_its_pixels_through_later_batches_and_close(samples, workers, collate):
    with ff.Loader(samples, ff.RandomClip(2), workers=workers, collate=collate) as loader:
        held = []
        for _ in range(6):
            for number, batch in enumerate(loader):
                if number % 3 == 0:
                    code = 100 * batch.sample_indices[0] + batch.frame_indices[0][1]
                    held.append((batch.frames[0][1:, ::2], [code]))
    del loader, batch
    gc.collect()
    assert [shown(view) for view, _ in held] == [codes for _, codes in held]


@pytest.mark.parametrize("workers", [0, 1])
def test_memory_that_nobody_holds_is_used_again(samples, workers):
    with ff.Loader(samples, ff.EvenClips(1), workers=workers, prefetch=2) as loader:
        marks = []
        for batch in (batch for _ in range(5) for batch in loader):
            marks.append(batch.frames.ctypes.data)
    assert len(set(marks)) <= 4


@pytest.mark.slow
def test_held_batches_cost_no_descriptors_and_their_memory_comes_back(samples):
    gc.collect()
    before = sum(shared_files())
    with ff.Loader(samples, ff.EvenClips(1), workers=1, prefetch=1) as loader:
        list(loader)
        descriptors = len(os.listdir("/proc/self/fd"))
        held = [batch for _ in range(10) for batch in loader]
        size = held[0].frames.nbytes
        assert len(os.listdir("/proc/self/fd")) <= descriptors
        assert sum(shared_files()) - before >= 60 * size
        del held
        next(iter(loader))
        assert sum(shared_files()) - before < 8 * size


@pytest.mark.parametrize("ending", ["close", "drop"])
@pytest.mark.slow
def test_nothing_outlives_the_loader(samples, ending):
    gc.collect()
    before = len(shared_files()), shared_mappings(), len(os.listdir("/proc/self/fd"))
    loader = ff.Loader(samples, ff.EvenClips(1), workers=2)
    next(iter(loader))
    workers = worker_ids(loader)
    assert shared_files() and all(map(is_running, workers))
    if ending == "close":
        loader.close()
    else:
        del loader
    assert not any(Path(f"/proc/{pid}").exists() for pid in workers)
    assert (len(shared_files()), shared_mappings(), len(os.listdir("/proc/self/fd"))) == before


def test_a_temporary_file_serves_where_there_is_no_memfd(samples, monkeypatch):
    monkeypatch.setattr(shared_memory, "_HAS_MEMFD", False)
    monkeypatch.setattr(libc, "_IS_LINUX", False)
    assert epochs(samples, 2, batch_size=4, workers=2) == epochs(samples, 2, batch_size=4)


@pytest.mark.slow
def test_more_tasks_than_a_pipe_holds():
    dataset = [ff.Sample(f"missing/{number}.mp4") for number in range(9000)]
    with ff.Loader(dataset, batch_size=9000, workers=2, prefetch=0, on_error="skip") as loader:
        batches = iter(loader)
        with pytest.warns(UserWarning, match="skipped 9,000"):
            assert len(next(batches)) == 0
        with pytest.raises(ff.DatasetError, match="None of the 9,000"):
            next(batches)
    assert len(loader.skipped) == 9000


def test_a_dead_worker_is_reported_with_its_file_and_the_epoch_goes_on(samples, tmp_path):
    def die_once(clip, rng):
        if shown(clip) == [319] and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return clip

    keys, options = [], {"transform": die_once, "shuffle": False, "on_error": "skip"}
    with ff.Loader(samples, lambda times, rng: [19], workers=2, **options) as loader:
        with pytest.raises(ff.WorkerError, match=r"SIGKILL.*reading .*b/3\.mp4"):
            for batch in loader:
                keys += batch.keys
        keys += [key for batch in loader for key in batch.keys]
    assert keys == [sample.key for sample in samples]


def test_a_stalled_worker_is_reported_with_its_file(samples, tmp_path):
    def stall(clip, rng):
        if shown(clip) == [119]:
            (tmp_path / "stalled").touch()
            time.sleep(600)
        return clip

    loader = ff.Loader(samples, lambda *_: [19], transform=stall, shuffle=False, workers=1)
    next(iter(loader))
    workers = worker_ids(loader)
    assert eventually((tmp_path / "stalled").exists)
    loader._prefetcher.pool._timeout = 0.4  # only now, or a loaded machine would trip it
    with pytest.raises(ff.WorkerError, match=r"stalled.*a/1\.mp4"):
        list(loader)
    assert not any(map(is_running, workers))


def test_ctrl_c_in_the_workers_is_ignored(samples):
    with ff.Loader(samples, ff.EvenClips(1), workers=1) as loader:
        list(loader)
        os.kill(worker_ids(loader)[0], signal.SIGINT)
        assert sum(len(batch) for _ in range(3) for batch in loader) == 18


STUCK = """
    import os, sys, time
    import framefeed as ff

    def stick(clip, rng):
        os.write(1, f"{os.getpid()}\\n".encode())
        time.sleep(600)

    dataset = ff.open_dataset(sys.argv[1])
    list(ff.Loader(dataset, ff.EvenClips(1), transform=stick, workers=2, start_method=sys.argv[2]))
"""


@METHODS
@pytest.mark.slow
def test_busy_workers_end_when_the_caller_is_killed(class_folder, tmp_path, method):
    with start_script(tmp_path, STUCK, class_folder, method) as caller:
        try:
            workers = [int(caller.stdout.readline()) for _ in range(2)]
        finally:
            caller.kill()
    assert eventually(lambda: not any(map(is_running, workers)))


UNGUARDED = """
    import dataclasses, sys
    import framefeed as ff

    print("start")
    OFFSET = 3

    @dataclasses.dataclass
    class Note:
        text: str

    def third(times, rng):
        return [OFFSET]

    dataset = [ff.Sample(sys.argv[1], fields={"note": Note("hello")})]
    loader = ff.Loader(
        dataset, third, transform=lambda clip, rng: clip[:, :OFFSET], workers=1,
        start_method=sys.argv[2],
    )
    for batch in loader:
        print(batch.frame_indices, batch.frames.shape, batch.fields == [{"note": Note("hello")}])
    assert "torch" not in sys.modules
"""


@METHODS
@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_no_close(video_path, tmp_path, method):
    output = run_script(tmp_path, UNGUARDED, video_path, method)
    assert output == "start\n[[3]] (1, 1, 3, 256, 3) True\n"


def test_a_caller_with_one_thread_forks(samples):
    def is_a_copy(clip, rng):
        return np.array([int("pytest" in sys.modules)])

    (batch,) = ff.Loader(samples[:1], ff.EvenClips(1), transform=is_a_copy, workers=1)
    assert batch.frames.tolist() == [[1]]


@pytest.mark.slow
def test_workers_are_spawned_beside_threads_and_give_the_same(samples, other_thread):
    def is_fresh(clip, rng):
        return np.array([int("pytest" not in sys.modules)])

    (batch,) = ff.Loader(samples[:1], ff.EvenClips(1), transform=is_fresh, workers=1)
    assert batch.frames.tolist() == [[1]]
    assert epochs(samples, 2, batch_size=4, workers=2) == epochs(samples, 2, batch_size=4)


@pytest.mark.slow
def test_what_cannot_be_pickled_is_forked(video_path, other_thread):
    with video_path.open("rb") as file:
        dataset = [ff.Sample(file, frame_range=(4, 6))]
        assert [shown(batch.frames) for batch in ff.Loader(dataset, workers=1)] == [[[4, 5]]]
        with pytest.raises(ff.WorkerError, match="picklable"):
            list(ff.Loader(dataset, workers=1, start_method="spawn"))


@pytest.mark.slow
def test_a_worker_that_cannot_load_its_job_says_why(samples):
    class Unloadable(list):
        def __reduce__(self):
            return __import__, ("no_such_module",)

    with pytest.raises(ff.WorkerError, match=r"could not start.*no_such_module"):
        list(ff.Loader(Unloadable(samples), workers=1, start_method="spawn"))


def test_workers_outlive_the_thread_that_started_them(samples):
    with ff.Loader(samples, ff.EvenClips(1), workers=1) as loader:
        thread = threading.Thread(target=list, args=[loader])
        thread.start()
        thread.join()
        assert sum(len(batch) for _ in range(3) for batch in loader) == 18


def test_quick_samples_share_a_task_and_give_the_same_batches(samples, monkeypatch):
    monkeypatch.setattr("framefeed.loading.workers.prefetch._TASK_SECONDS", 1e6)
    sizes, submit = [], Pool.submit

    def counting(self, task, receiver):
        sizes.append(len(task))
        submit(self, task, receiver)

    def epochs(workers):
        with ff.Loader(samples, ff.RandomClip(2), batch_size=5, workers=workers) as loader:
            return [batch.frames.tobytes() for _ in range(4) for batch in loader]

    monkeypatch.setattr(Pool, "submit", counting)
    assert epochs(2) == epochs(0)
    assert sizes[0] == 1 < max(sizes)


@pytest.mark.slow
def test_forked_workers_do_not_move_each_others_place_in_an_archive(samples, tmp_path):
    with tarfile.open(tmp_path / "videos.tar", "w") as archive:
        for sample in samples:
            archive.add(sample.video, sample.key)
    with (tmp_path / "videos.tar").open("rb") as file, tarfile.open(fileobj=file) as archive:
        members = [ff.Sample(archive.extractfile(sample.key)) for sample in samples]
        position = os.lseek(file.fileno(), 0, os.SEEK_CUR)
        with ff.Loader(members, ff.EvenClips(1), workers=2, start_method="fork") as loader:
            for batch in (batch for _ in range(5) for batch in loader):
                assert shown(batch.frames) == [[100 * batch.sample_indices[0] + 19]]
        assert os.lseek(file.fileno(), 0, os.SEEK_CUR) == position
