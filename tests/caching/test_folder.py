"""Whatever the folder holds, and whatever happens to it, the batches are the same."""

import errno
import fcntl
import os
import pickle
import random
import shutil
import signal
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image

import framefeed as ff
from tests.caching.helpers import bytes_in, entries, run
from tests.loading.helpers import one, shown, start_script
from tests.support import barcode_video, render, write_video


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    for number in range(3):
        write_video(folder / f"{number}.mp4", 80, first=100 * number, size=(96, 128), gop=50)
    return list(ff.open_dataset(folder)) * 2


@pytest.fixture(scope="module")
def filled(dataset, tmp_path_factory):
    """A folder after two epochs from empty, and their batches. Read only."""
    cache = ff.Cache(tmp_path_factory.mktemp("filled"), short_side=72)
    return cache.folder, run(dataset, cache, epochs=2)[0]


@pytest.fixture
def expected(filled):
    return filled[1]


@pytest.fixture
def warm(filled, cache):
    shutil.copytree(filled[0], cache.folder)
    return cache


def test_a_warm_cache_serves_every_sample(dataset, warm, expected):
    assert run(dataset, warm, epochs=2) == (expected, (12, 0))


def test_what_is_deleted_is_made_again_with_the_same_bytes(dataset, warm, expected):
    before = {path: path.read_bytes() for path in entries(warm)}
    for path in sorted(before, key=lambda path: path.name[32:])[::2]:
        path.unlink()

    batches, (_, misses) = run(dataset, warm, epochs=2)

    assert batches == expected and misses > 0
    assert all(path.read_bytes() == data for path, data in before.items() if path.exists())


@pytest.mark.slow
@pytest.mark.parametrize(("start_method", "workers"), [("fork", 3), ("spawn", 1)])
def test_other_workers_and_ranks_fill_it_alike(dataset, cache, expected, start_method, workers):
    run(dataset, cache, seed=5, workers=workers, rank=1, world_size=2, start_method=start_method)

    assert run(dataset, cache, epochs=2, workers=2)[0] == expected


def flip_a_bit(data, rng):
    data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
    return data


@pytest.mark.parametrize(
    "harm",
    [
        flip_a_bit,
        lambda data, rng: data[: rng.randrange(len(data))],
        lambda data, rng: data[:900] + bytes(len(data[900:])),
        lambda data, rng: b"",
    ],
    ids=["flipped", "cut", "zeroed", "empty"],
)
def test_a_damaged_entry_costs_only_time(dataset, warm, expected, harm):
    rng = random.Random(0)
    for path in sorted(entries(warm), key=lambda path: path.name[32:]):
        path.write_bytes(harm(bytearray(path.read_bytes()), rng))

    assert run(dataset, warm, epochs=2)[0] == expected
    assert run(dataset, warm, epochs=2) == (expected, (12, 0))


def test_an_entry_under_another_name_is_not_believed(dataset, warm, expected):
    paths = entries(warm)
    for path, data in zip(
        paths, [each.read_bytes() for each in paths[1:] + paths[:1]], strict=True
    ):
        path.write_bytes(data)

    assert run(dataset, warm, epochs=2)[0] == expected


def test_a_full_disk_costs_only_time(dataset, cache, expected, monkeypatch):
    def write_half(path, data):
        with path.open("wb") as file:
            file.write(data[: len(data) // 2])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.warns(UserWarning, match="cannot be written .No space left") as warnings:
        assert run(dataset, cache) == (expected[:6], (0, 6))
    assert len(warnings) == 1 and bytes_in(cache.folder) == 0


@pytest.mark.parametrize("max_bytes", [None, 10**9])
def test_a_read_only_folder_serves_what_it_holds(dataset, warm, expected, max_bytes, monkeypatch):
    """Permissions would not stop root, so the calls fail as they do on a read-only mount."""

    def refuse(*arguments, **options):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    def open_to_read(path, flags, *rest, opening=os.open, **options):
        return (refuse if flags & os.O_ACCMODE else opening)(path, flags, *rest, **options)

    cache = ff.Cache(warm.folder, short_side=72, max_bytes=max_bytes)
    for path in list(warm.folder.rglob(f"{entries(warm)[0].name[:32]}*")):  # those of one video
        path.unlink()
    monkeypatch.setattr(os, "open", open_to_read)
    for owner, name in (os, "utime"), (os, "mkdir"), (os, "unlink"), (Path, "write_bytes"):
        monkeypatch.setattr(owner, name, refuse)

    with pytest.warns(UserWarning, match="cannot be written .Read-only") as warnings:
        assert run(dataset, cache, epochs=2) == (expected, (8, 4))
    assert len(warnings) == 1


def test_the_folder_may_be_deleted_during_a_run(dataset, cache):
    loader = ff.Loader(dataset[:3], ff.RandomClip(4), workers=0, cache=cache)
    for batch in loader:
        assert shown(batch.frames) == (100 * batch.sample_indices + batch.frame_indices).tolist()
        shutil.rmtree(cache.folder)


@pytest.mark.parametrize("share", [0.5, 0.001])
def test_the_limit_holds_at_every_moment(dataset, filled, tmp_path, share, monkeypatch):
    limit, sizes, replace = int(share * bytes_in(filled[0])), [0], Path.replace

    def measured(path, target):
        sizes.append(bytes_in(tmp_path))
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", measured)
    batches, _ = run(dataset, ff.Cache(tmp_path, short_side=72, max_bytes=limit), epochs=2)

    assert batches == filled[1]
    assert max(*sizes, bytes_in(tmp_path)) <= limit
    assert (max(sizes) > 0) == (share == 0.5)


@pytest.mark.slow
def test_the_limit_holds_for_many_writers(dataset, filled, tmp_path):
    cache = ff.Cache(tmp_path, short_side=72, max_bytes=bytes_in(filled[0]) // 2)

    assert run(dataset, cache, epochs=2, workers=3)[0] == filled[1]
    assert 0 < bytes_in(tmp_path) <= cache.max_bytes


def test_a_lower_limit_deletes_what_was_read_longest_ago_and_nothing_else(dataset, warm, tmp_path):
    subfolder = entries(warm)[0].parent
    others = [warm.folder / "a.ffc", subfolder / "notes.ffc", subfolder.parent / "a.partial"]
    for path in [*others, outside := tmp_path / f"{'0' * 32}.ffc"]:
        path.write_bytes(bytes(100_000))
    links = [subfolder.with_name(name) for name in ("00", "01", "02", "03")]
    next(link for link in links if not link.exists()).symlink_to(tmp_path)
    for path in entries(warm):
        os.utime(path, (0, 0))

    def read(max_bytes):
        return run(dataset[:1], ff.Cache(warm.folder, short_side=72, max_bytes=max_bytes))[1]

    count = len(entries(warm))
    assert read(10**9) == (1, 0)
    assert read(int(0.8 * (bytes_in(warm.folder) - 300_000))) == (1, 0)
    assert len(entries(warm)) < count
    read(1)
    assert sorted(warm.folder.rglob("[0-9a-f]*-*.ffc")) == []
    assert all(path.exists() for path in [*others, outside])


def test_a_run_without_a_limit_is_counted_by_one_that_has_it(dataset, tmp_path, filled):
    limited = ff.Cache(tmp_path, short_side=72, max_bytes=bytes_in(filled[0]) // 2)
    run(dataset[:1], limited)
    run(dataset, ff.Cache(tmp_path, short_side=72))
    run(dataset[:1], limited)

    assert bytes_in(tmp_path) <= limited.max_bytes


HALTING = """
    import os, pathlib, signal, sys
    import framefeed as ff

    def halt(path, target, replace=pathlib.Path.replace):
        if "-g" not in os.path.basename(target):
            return replace(path, target)
        print(flush=True)
        os.kill(os.getpid(), signal.SIGSTOP)

    pathlib.Path.replace = halt
    cache = ff.Cache(sys.argv[1], short_side=72, max_bytes=10**9)
    next(iter(ff.Loader([ff.Sample(sys.argv[2])], workers=0, cache=cache)))
"""


@pytest.mark.slow
def test_a_writer_that_is_suspended_or_killed_holds_nobody_up(
    dataset, cache, expected, tmp_path, monkeypatch
):
    for name in ("_LOCK_SECONDS", "_CLAIM_SECONDS"):
        monkeypatch.setattr(f"framefeed.caching.store.{name}", 0.05)
    cache = ff.Cache(cache.folder, short_side=72, max_bytes=10**9)
    with start_script(tmp_path, HALTING, cache.folder, dataset[0].video) as writer:
        try:
            writer.stdout.readline()
            assert run(dataset, cache) == (expected[:6], (0, 6))
        finally:
            writer.send_signal(signal.SIGKILL)

    assert run(dataset, cache)[0] == expected[:6]
    assert run(dataset, cache) == (expected[:6], (6, 0))
    (left,) = cache.folder.rglob("*.partial")
    os.utime(left, (0, 0))
    run(dataset[:1], cache)
    assert not left.exists()


TWO_EPOCHS = """
    import pickle, sys
    import framefeed as ff
    from tests.caching.helpers import run

    cache = ff.Cache(sys.argv[1], short_side=72, max_bytes=int(sys.argv[2]))
    dataset = list(ff.open_dataset(sys.argv[3])) * 2
    print("ready", flush=True)
    input()
    print(pickle.dumps(run(dataset, cache, epochs=2)[0]).hex())
"""


@pytest.mark.slow
def test_runs_that_evict_each_others_copies_get_the_same_batches(dataset, filled, cache, tmp_path):
    limit = bytes_in(filled[0]) // 2
    arguments = tmp_path, TWO_EPOCHS, cache.folder, str(limit), Path(dataset[0].video).parent
    with ExitStack() as stack:
        runs = []
        for _ in range(2):
            runs.append(stack.enter_context(start_script(*arguments)))
            runs[-1].stdout.readline()
        for each in runs:
            print(file=each.stdin, flush=True)
        found = [pickle.loads(bytes.fromhex(each.stdout.readline())) for each in runs]

    assert found == [filled[1]] * 2
    assert 0 < bytes_in(cache.folder) <= limit


def test_what_another_process_converts_meanwhile_is_not_converted_again(
    dataset, filled, cache, monkeypatch
):
    def finish_elsewhere(*arguments):
        shutil.copytree(filled[0], cache.folder, dirs_exist_ok=True)

    monkeypatch.setattr(fcntl, "lockf", finish_elsewhere)
    monkeypatch.setattr("framefeed.caching.copy_reader.convert", None)

    assert run(dataset, cache)[0] == filled[1][:6]


def codes(video, cache):
    return shown(one(video, cache=cache).frames)[0]


def test_a_file_that_keeps_its_size_and_time_is_not_served_stale(tmp_path, cache):
    path, versions = tmp_path / "a.mp4", [barcode_video(4, first=first) for first in (0, 50)]
    loader = ff.Loader([ff.Sample(path)], workers=0, cache=cache)
    for first, data in zip((0, 50), versions, strict=True):
        path.write_bytes(data.ljust(max(map(len, versions)) + 8, b"\0"))
        os.utime(path, (1, 1))

        assert [shown(batch.frames) for batch in loader] == [[list(range(first, first + 4))]]
        assert codes(path, cache) == list(range(first, first + 4))


@pytest.mark.parametrize("validator", ["ETag", None])
def test_a_changed_remote_file_is_not_served_stale(web, cache, validator):
    web.validator = validator
    loader = ff.Loader([ff.Sample(f"{web.url}/a.mp4")], workers=0, cache=cache)
    for first in (0, 50, 50):
        write_video(web.root / "a.mp4", 4, first=first)

        assert [shown(batch.frames) for batch in loader] == [[list(range(first, first + 4))]]
    assert loader.stats["cache_hits"] == 1


def test_a_large_file_without_a_version_is_read_without_the_cache(web, cache, monkeypatch):
    monkeypatch.setattr("framefeed.caching.naming.MAX_HASHED_BYTES", 100)
    web.validator = None
    write_video(web.root / "a.mp4", 4)

    with pytest.warns(UserWarning, match="without the cache"):
        assert codes(f"{web.url}/a.mp4", cache) == [0, 1, 2, 3]
    assert entries(cache) == []


def test_changed_bytes_and_images_are_not_served_stale(tmp_path, cache):
    buffer = bytearray()
    Image.fromarray(render(9)).save(tmp_path / "0.png")
    for first in (0, 50):
        buffer[:] = barcode_video(2, first=first)
        Image.fromarray(render(first)).save(tmp_path / "1.png")

        assert codes(buffer, cache) == [first, first + 1]
        assert codes(ff.ImageSequence(tmp_path), cache) == [9, first]


def test_each_size_has_copies_of_its_own(video_path, tmp_path):
    def read(folder, short_side):
        return run([ff.Sample(video_path)], ff.Cache(tmp_path / folder, short_side=short_side))

    assert read("shared", 48)[0] != read("shared", 96)[0] == read("own", 96)[0]
