"""URLs over HTTP, against a server on loopback."""

import itertools
import os
import pickle
import random
import socket
import subprocess
import sys
import threading
import traceback
import zipfile
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest

import framefeed as ff
from framefeed.sources import as_source, glob_urls, is_url, redact
from tests.support import corpus_files, read_barcodes, write_video

DATA = random.Random(0).randbytes(600_000)
SECRET = "hunter2secret"


@pytest.fixture
def url(web):
    (web.root / "data.bin").write_bytes(DATA)
    return f"{web.url}/data.bin"


def failure(url, kind=ff.SourceError):
    """All that a user would see of the error from reading a URL."""
    with pytest.raises(kind) as caught:
        as_source(url).read(0, len(DATA))
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified", None])
@pytest.mark.parametrize(
    ("ranges", "lengths"), [(True, True), (True, False), (False, True), (False, False)]
)
@pytest.mark.slow
def test_any_range_has_the_files_bytes(web, url, validator, ranges, lengths):
    web.validator, web.ranges, web.lengths = validator, ranges, lengths
    source, rng = as_source(url), random.Random(1)
    spans = [(rng.randrange(620_000), rng.choice([0, 1, 5000, 200_000])) for _ in range(25)]

    for offset, length in spans:
        assert source.read(offset, length) == DATA[offset : offset + length]
    assert source.size == len(DATA)
    assert (source.fingerprint is None) == (validator is None)


@pytest.mark.parametrize("ranges", [True, False])
def test_an_empty_file_and_a_first_read_past_the_end(web, url, ranges):
    web.ranges = ranges
    (web.root / "empty").touch()
    empty, late = as_source(f"{web.url}/empty"), as_source(url)

    assert (empty.read(0, 10), empty.size) == (b"", 0)
    assert (late.read(10**7, 10), late.read(5, 10), late.size) == (b"", DATA[5:15], len(DATA))


def test_awkward_videos_read_right(web):
    for record in corpus_files("frames"):
        (web.root / record.file).write_bytes(record.path.read_bytes())
        with ff.VideoDecoder(f"{web.url}/{record.file}") as video:
            wanted = [len(video) - 1, 0, len(video) // 2]
            found = read_barcodes(video.get_frames_at(wanted))
        assert list(found) == [record.barcodes[each] for each in wanted], record


@pytest.mark.slow
def test_a_clip_is_a_few_merged_requests_for_part_of_the_file(web):
    path = write_video(web.root / "long.mp4", 600, options={"crf": "5"})

    with ff.VideoDecoder(f"{web.url}/long.mp4", threads=1) as video:
        web.reset_counts()
        assert list(read_barcodes(video[300:332:2])) == list(range(300, 332, 2))

    assert len(web.requests) == 1
    assert web.sent < path.stat().st_size / 10


def test_small_forward_reads_share_requests(web, url):
    source = as_source(url)

    assert b"".join(source.read(at, 1000) for at in range(0, len(DATA), 1000)) == DATA
    assert len(web.requests) <= 6
    assert web.sent == len(DATA)


def test_a_server_that_ignores_ranges_sends_the_file_once(web, url):
    web.ranges = False

    for offset in (500_000, 7, 300_000):
        assert as_source(url).read(offset, 50) == DATA[offset : offset + 50]
    assert [wanted for _, wanted in web.requests].count(None) == 1

    (web.root / "data.bin").write_bytes(DATA[::-1])
    assert as_source(url).read(7, 50) == DATA[::-1][7:57]


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("fault", ["drop", "cut", 500, 503, 429])
def test_passing_faults_are_retried(web, url, fault, ranges):
    web.ranges, web.faults = ranges, itertools.cycle([fault, fault, None])

    assert as_source(url).read(1000, 400_000) == DATA[1000:401_000]


def test_a_broken_transfer_goes_on_where_it_broke(web, url):
    web.faults = iter(["cut"] * 3)

    assert as_source(url).read(0, len(DATA)) == DATA
    assert web.sent == len(DATA)


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_bounded(web, url, monkeypatch, retries):
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", str(retries))
    web.faults = itertools.repeat(503)

    assert f"{url}: cannot be read after {retries + 1} attempt" in failure(url)
    assert len(web.requests) == retries + 1


@pytest.mark.parametrize("ranges", [True, False])
@pytest.mark.parametrize("fault", ["drop", "cut", "stall", "trickle"])
@pytest.mark.slow
def test_lasting_faults_end_in_an_error(web, url, monkeypatch, fault, ranges):
    monkeypatch.setenv("FRAMEFEED_REMOTE_TIMEOUT", "0.1")
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", "1")
    monkeypatch.setattr("framefeed.sources.remote.policy._SLOWEST_RATE", 10**9)
    web.ranges, web.faults = ranges, itertools.repeat(fault)

    assert "after 2 attempts" in failure(url)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(404, "no such file"), (403, "denied"), (400, "answers 400"), ("shift", "sends 'bytes 1-")],
)
def test_final_answers_are_not_retried(web, url, fault, words):
    web.faults = itertools.repeat(fault)

    assert words in failure(url, FileNotFoundError if fault == 404 else ff.SourceError)
    assert len(web.requests) == 1


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_a_file_that_changes_while_open_is_refused(web, url, validator):
    web.validator = validator
    source = as_source(url)
    before = source.fingerprint
    (web.root / "data.bin").write_bytes(DATA[::-1])
    os.utime(web.root / "data.bin", (1, 1))

    with pytest.raises(ff.SourceError, match="has changed"):
        source.read(300_000, 10)
    assert source.copy().fingerprint != before


def test_credentials_are_sent_as_given(web, url):
    web.login = f"me:{SECRET}"
    query = "?Signature=a%2Fb%3D&x=~"

    assert as_source(url.replace("//", f"//me:{SECRET}@") + query).read(9, 9) == DATA[9:18]
    assert web.requests[0][0] == f"/data.bin{query}"


def test_headers_come_from_fsspecs_configuration(web, url):
    web.login = "me:pw"
    assert "denied" in failure(url)

    fsspec.config.conf["http"] = {"headers": {"Authorization": "Basic bWU6cHc="}}
    assert as_source(url).read(9, 9) == DATA[9:18]


@pytest.mark.parametrize("fault", [None, 404, 500, 302, "drop", "cut", "shift", "refused"])
@pytest.mark.parametrize("form", ["http://me:{}@{}/x", "http://{1}/x?token={0}", "http://{}@{}/x"])
def test_credentials_never_show_in_errors(web, form, fault):
    (web.root / "x").write_text("no video")
    web.faults = itertools.repeat(fault)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1] if fault == "refused" else web.server_address[1]
        url = form.format(SECRET, f"127.0.0.1:{port}")
        with pytest.raises(ff.FramefeedError) as caught:
            ff.VideoDecoder(url)

    shown = "".join(traceback.format_exception(caught.value)) + repr(as_source(url))
    assert f"127.0.0.1:{port}/x" in str(caught.value)
    assert SECRET not in shown


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("https://host:80/a@b.mp4", "https://host:80/a@b.mp4"),
        ("s3://bucket/shard-?.tar", "s3://bucket/shard-?.tar"),
        ("/data/what?a=b.mp4", "/data/what?a=b.mp4"),
        ("ftp://me:p@ss@host/a", "ftp://***@host/a"),
        ("s3://KEY:se/cr/et@bucket/a", "s3://***@bucket/a"),
        ("https://host/a b.mp4?sig=x", "https://host/a b.mp4?***"),
        ("https://host/a?0123456789abcdef", "https://host/a?***"),
        ("https://host/a?sig=x: no such file.", "https://host/a?***: no such file."),
        ("https://host/a.tar?***:clip.mp4: damaged", "https://host/a.tar?***:clip.mp4: damaged"),
        ("zip://a.mp4::https://me:pw@host/b.zip", "zip://a.mp4::https://***@host/b.zip"),
    ],
)
def test_redaction(text, shown):
    assert redact(text) == shown


def test_urls_that_look_alike_once_redacted_have_other_fingerprints(url):
    first, second = as_source(f"{url}?id=1"), as_source(f"{url}?id=2")

    assert first.name == second.name
    assert first.fingerprint != second.fingerprint


def test_threads_and_pickles_read_the_same_bytes(url):
    source = pickle.loads(pickle.dumps(as_source(url)))
    offsets = range(0, len(DATA), 10_000)

    with ThreadPoolExecutor(4) as pool:
        assert b"".join(pool.map(source.read, offsets, itertools.repeat(10_000))) == DATA


FORKING = """
import gc, os, sys
from framefeed.sources import as_source
source, data = as_source(sys.argv[1]), open(sys.argv[2], "rb").read()
def check(start):
    for offset in range(start, 500_000, 50_000):
        assert source.read(offset, 99) == data[offset : offset + 99]
check(0)
for start in (10_000, 20_000):
    if not os.fork():
        gc.collect()
        check(start)
        sys.exit()
assert [os.wait()[1], os.wait()[1]] == [0, 0]
check(30_000)
"""


@pytest.mark.slow
def test_a_source_in_use_survives_fork_on_both_sides(web, url):
    command = [sys.executable, "-c", FORKING, url, web.root / "data.bin"]
    environment = {**os.environ, "FRAMEFEED_REMOTE_RETRIES": "0"}

    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)

    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.slow
def test_loader_workers_read_urls(web):
    write_video(web.root / "a.mp4", 20, first=100)
    samples = [ff.Sample(f"{web.url}/a.mp4")] * 2

    with ff.Loader(samples, ff.UniformFrames(2), workers=1) as loader:
        assert [list(read_barcodes(batch.frames[0])) for batch in loader] == [[100, 119]] * 2


def test_patterns_follow_index_pages(web):
    for name in ("b.tar", "a b.tar", "c.txt", "deep/d.tar"):
        (web.root / "set" / name).parent.mkdir(exist_ok=True)
        (web.root / "set" / name).write_text("x")
    assert glob_urls(f"{web.url}/set/*.tar") == []

    web.listings = True
    assert glob_urls(f"{web.url}/set/*.tar") == [f"{web.url}/set/{n}.tar" for n in ("a%20b", "b")]
    assert len(glob_urls(f"{web.url}/set/**")) == 4


def test_other_file_systems(tmp_path, video_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(video_path, "in/v.mp4")
    copy = tmp_path / "with space.mp4"
    copy.write_bytes(video_path.read_bytes())
    fsspec.filesystem("memory").pipe(f"/{tmp_path.name}/v.mp4", video_path.read_bytes())
    (in_zip,) = glob_urls(f"zip://in/*.mp4::file://{tmp_path}/a.zip")
    (in_memory,) = glob_urls(f"memory://{tmp_path.name}/*")

    for url in (in_zip, in_memory, copy.as_uri(), f"file://{copy}"):
        assert is_url(url)
        assert list(read_barcodes(ff.VideoDecoder(url)[[59, 3]])) == [59, 3]
    assert "no such file" in failure(f"memory://{tmp_path.name}/none")
    assert "folder" in failure(f"memory://{tmp_path.name}")
    assert "Protocol not known" in failure("nonesuch://a/b")


def test_a_blocking_file_system_times_out(monkeypatch):
    release = threading.Event()
    monkeypatch.setenv("FRAMEFEED_REMOTE_TIMEOUT", "0.05")
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", "0")
    monkeypatch.setattr(
        "fsspec.implementations.memory.MemoryFileSystem.info", lambda *_: release.wait(30)
    )

    assert "timed out after 0.05 s" in failure("memory://stuck")
    release.set()


@pytest.mark.parametrize("value", ["soon", "-1", "inf"])
def test_a_bad_setting_is_named(url, monkeypatch, value):
    monkeypatch.setenv("FRAMEFEED_REMOTE_TIMEOUT", value)

    assert "FRAMEFEED_REMOTE_TIMEOUT" in failure(url, ff.OptionError)


def test_without_s3fs_the_extra_is_named(web, monkeypatch):
    def missing(url):
        raise ImportError("Install s3fs to access S3")

    monkeypatch.setattr("framefeed.sources.remote.transports.filesystem", missing)
    with pytest.raises(ff.SourceError, match=r"Install framefeed\[s3\]"):
        ff.VideoDecoder("s3://bucket/a.mp4")
