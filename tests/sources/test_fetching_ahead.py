"""The loader on remote data: what it asks for, when, and that none of it shows in a batch."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

import framefeed as ff
from framefeed.datasets.saved.checksums import ContentChecksums
from framefeed.datasets.saved.verified import is_verified
from framefeed.loading.reading import fetch_ahead
from framefeed.sources import RemoteSource
from framefeed.sources.remote import policy
from framefeed.sources.remote.fetched import BlockPool, FetchedBytes
from tests.sources.remote_servers import WebHandler
from tests.support import barcode_video, read_barcodes

COUNT = 12


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Each layout of the same videos. Frame i of video n shows 50 n + i."""
    root = tmp_path_factory.mktemp("layouts")
    (root / "folder/a").mkdir(parents=True)
    for number in range(COUNT):
        (root / f"folder/a/{number:02}.mp4").write_bytes(barcode_video(40, first=50 * number))
    shutil.copytree(root / "folder", root / "uploaded")
    ff.index(root / "uploaded", beside=True, workers=0)
    ff.pack(root / "folder", root / "pack", workers=0)
    (root / "list.txt").write_text("".join(f"folder/a/{each:02}.mp4\n" for each in range(COUNT)))
    return root


@pytest.fixture
def served(web, data, tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(tmp_path / "indexes"))
    shutil.copytree(data, web.root, dirs_exist_ok=True)
    web.listings = True
    return web


@pytest.fixture
def own_requests(monkeypatch):
    """The URL of each request that the calling thread makes, and so waits for."""
    from framefeed.sources.remote import remote_source

    urls, fetch = [], remote_source.fetch

    def noting_fetch(url, *arguments):
        if threading.current_thread() is threading.main_thread():
            urls.append(url)
        return fetch(url, *arguments)

    monkeypatch.setattr(remote_source, "fetch", noting_fetch)
    return urls


def loader_of(dataset, sampler=None, **options):
    options = {"workers": 0, "batch_size": 3} | options
    return ff.Loader(dataset, sampler or ff.RandomClip(4, stride=2), **options)


def epoch(loader):
    return [list(read_barcodes(clip)) for batch in loader for clip in batch.frames]


@pytest.mark.parametrize(
    ("layout", "is_indexed", "first", "later"),
    [
        ("pack", False, 1, 1),
        ("pack/*.tar", False, 4, 1),
        ("folder", True, 1, 1),
        ("folder", False, 5, 1),
        ("uploaded", False, 3, 1),
        ("list.txt", True, 1, 1),
    ],
)
@pytest.mark.slow
def test_every_request_is_made_ahead_and_few_are(
    served, own_requests, layout, is_indexed, first, later
):
    if is_indexed:
        ff.index(f"{served.url}/{layout}", workers=0)
    local = loader_of(ff.open_dataset(f"{served.root}/{layout}"))
    remote = loader_of(ff.open_dataset(f"{served.url}/{layout}"))
    own_requests.clear()

    for most in (first, later):
        served.reset_counts()
        assert epoch(remote) == epoch(local)
        assert len(served.requests) <= most * COUNT
    assert own_requests == []


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.slow
def test_later_batches_are_asked_for_before_the_first_is_answered(served, monkeypatch, workers):
    dataset, send = ff.open_dataset(f"{served.url}/folder"), WebHandler._send_file
    asked, enough = set(), threading.Event()

    def send_later(handler, path):
        asked.add(path)
        if len(asked) == COUNT:
            enough.set()
        assert enough.wait(30)
        send(handler, path)

    monkeypatch.setattr(WebHandler, "_send_file", send_later)
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", "0")

    with loader_of(dataset, batch_size=1, workers=workers) as loader:
        assert len(epoch(loader)) == COUNT


@pytest.mark.slow
def test_batches_are_the_same_with_one_thread_and_no_room(served, own_requests, monkeypatch):
    monkeypatch.setattr(fetch_ahead, "MAX_BYTES", 100)
    monkeypatch.setattr(fetch_ahead, "MAX_REQUESTS", 1)
    local, remote = (ff.open_dataset(f"{root}/pack") for root in (served.root, served.url))
    own_requests.clear()

    assert epoch(loader_of(remote)) == epoch(loader_of(local))
    assert len(own_requests) >= COUNT


def test_batches_are_the_same_from_a_server_that_ignores_ranges(served):
    served.ranges = False
    local, remote = (ff.open_dataset(f"{root}/pack") for root in (served.root, served.url))

    assert epoch(loader_of(remote)) == epoch(loader_of(local))


@pytest.mark.parametrize("layout", ["folder", "uploaded"])
@pytest.mark.slow
def test_a_replaced_video_is_read_as_it_is_now(served, layout):
    loader = loader_of(
        ff.open_dataset(f"{served.url}/{layout}"), ff.UniformFrames(2), shuffle=False
    )
    assert epoch(loader)[4] == [200, 239]

    (served.root / layout / "a/04.mp4").write_bytes(barcode_video(25, first=900))

    assert epoch(loader)[4] == [900, 924]


def test_a_pack_that_has_been_checked_is_refused_once_it_changes(served):
    loader = loader_of(ff.open_dataset(f"{served.url}/pack"))
    epoch(loader)
    (shard,) = (served.root / "pack").glob("*.tar")
    content = shard.read_bytes()
    at = content.index(b".mp4", len(content) // 2)  # the name in a member's header
    shard.write_bytes(content[:at] + b".MP4" + content[at + 4 :])

    with pytest.raises(ff.FramefeedError, match="has changed"):
        epoch(loader)
    with pytest.raises(ff.DatasetError, match="has changed since the shard was indexed"):
        epoch(loader_of(ff.open_dataset(f"{served.url}/pack")))


@pytest.mark.filterwarnings("ignore:The loader has skipped")
def test_errors_are_blamed_on_their_own_samples(served):
    dataset = ff.open_dataset(f"{served.url}/folder")
    (served.root / "folder/a/04.mp4").unlink()
    (served.root / "folder/a/08.mp4").write_text("no video")
    loader = loader_of(dataset, ff.UniformFrames(2), shuffle=False, on_error="skip")

    assert [clip[0] // 50 for clip in epoch(loader)] == [0, 1, 2, 3, 5, 6, 7, 9, 10, 11]
    assert [each.sample_index for each in loader.skipped] == [4, 8]
    assert "04.mp4: no such file" in loader.skipped[0].error


def test_the_users_code_runs_once_for_each_sample_and_on_no_other_thread(served):
    threads = []

    class Videos:
        def __len__(self):
            return COUNT

        def __getitem__(self, number):
            threads.append(threading.current_thread())
            return ff.Sample(f"{served.url}/folder/a/{number:02}.mp4")

    def sampler(timestamps, rng):
        threads.append(threading.current_thread())
        return [3]

    assert len(epoch(loader_of(Videos(), sampler))) == COUNT
    assert threads == [threading.current_thread()] * 2 * COUNT


@pytest.mark.parametrize("layout", ["pack", "folder"])
@pytest.mark.slow
def test_a_cache_is_filled_from_fetched_bytes_and_then_needs_only_versions(
    served, own_requests, tmp_path, layout
):
    def new_loader():
        return loader_of(ff.open_dataset(f"{served.url}/{layout}"), cache=ff.Cache(tmp_path / "c"))

    cold, warm = new_loader(), new_loader()
    own_requests.clear()
    expected = epoch(cold)
    served.reset_counts()

    assert epoch(warm) == expected
    assert {wanted for _, wanted in served.requests} == {"bytes=0-4095"}
    assert own_requests == []


@pytest.mark.slow
def test_workers_do_not_read_a_small_dataset_many_epochs_ahead(served):
    dataset = [ff.Sample(f"{served.url}/folder/a/00.mp4")] * 2
    with loader_of(dataset, ff.UniformFrames(2), workers=1, batch_size=1) as loader:
        assert epoch(loader) == [[0, 39]] * 2
        (served.root / "new.mp4").write_bytes(barcode_video(25, first=900))
        (served.root / "new.mp4").replace(served.root / "folder/a/00.mp4")

        assert [epoch(loader) for _ in range(4)][-1] == [[900, 924]] * 2


def test_the_record_of_checked_bytes_keeps_its_format(tmp_path, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_CACHE_DIR", str(tmp_path))
    claim = ContentChecksums(20_000, [(0, 900)], None, 77)
    source = SimpleNamespace(is_remote=True, location="s3://bucket/a.mp4", fingerprint='20000:"1"')
    offset, mark = 28_688_000, bytes.fromhex("d0b7b61e7aab1463")
    with open(tmp_path / "verified-1.bin", "wb") as file:
        file.seek(offset)
        file.write(mark)

    assert is_verified(source, source.fingerprint, claim)
    assert not is_verified(source, '20000:"2"', claim)
    assert not is_verified(source, source.fingerprint, claim._replace(edges=78))


def test_a_batch_waits_out_a_lasting_rate_limit_only_once(web, monkeypatch):
    pauses = []
    monkeypatch.setattr(policy, "sleep", pauses.append)
    monkeypatch.setattr(policy, "monotonic", lambda: sum(pauses))
    monkeypatch.setattr(policy, "_given_up", {})
    monkeypatch.setattr(policy, "_FIRST_PAUSE", 1)
    monkeypatch.setattr(fetch_ahead, "MAX_REQUESTS", 1)
    monkeypatch.setenv("FRAMEFEED_REMOTE_RATE_WAIT", "60")
    web.faults = itertools.repeat(429)
    samples = [ff.Sample(f"{web.url}/{number}.mp4") for number in range(6)]

    with pytest.raises(policy.RateLimitError, match="still limits the rate"):
        epoch(loader_of(samples, batch_size=6, on_error="skip"))
    assert 20 < sum(pauses) < 60


def test_threads_that_scan_files_share_the_room_to_read_ahead(web):
    (web.root / "long").write_bytes(bytes(1 << 20))
    pool, together = BlockPool(4 << 20), threading.Barrier(4, timeout=60)

    def scan():
        source = RemoteSource(f"{web.url}/long")
        with FetchedBytes(pool).as_current():
            for offset in range(0, 1 << 20, 4096):
                assert source.read(offset, 4096) == bytes(4096)
                if offset == 8192:  # where each has begun to read ahead
                    together.wait()
            together.wait()

    with ThreadPoolExecutor(4) as threads:
        for future in [threads.submit(scan) for _ in range(4)]:
            future.result()

    spans = [wanted.removeprefix("bytes=").split("-") for _, wanted in web.requests]
    assert max(int(last) + 1 - int(first) for first, last in spans) == (128 << 10) + 4096
