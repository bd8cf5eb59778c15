"""URLs on S3, against moto on loopback."""

import itertools
import os
import random
import subprocess
import sys

import pytest

import framefeed as ff
from framefeed.sources import as_source, glob_urls
from tests.sources.test_remote import FORKING
from tests.support import read_barcodes

DATA = random.Random(0).randbytes(300_000)


@pytest.mark.slow
def test_ranges_and_frames(bucket, video_path):
    source = as_source(bucket.put("a b/data.bin", DATA))
    video = ff.VideoDecoder(bucket.put("v.mp4", video_path.read_bytes()))

    for offset, length in [(400_000, 5), (299_990, 50), (0, 1), (70_000, 100_000)]:
        assert source.read(offset, length) == DATA[offset : offset + length]
    assert bucket.relay.sent < len(DATA)
    assert as_source(bucket.put("empty", b"")).size == 0
    assert list(read_barcodes(video[[59, 0, 30]])) == [59, 0, 30]


@pytest.mark.parametrize("after", [0, 50, 2000, 60_000])
@pytest.mark.slow
def test_dropped_connections_are_retried(bucket, after):
    url = bucket.put("data.bin", DATA)
    bucket.relay.cuts = iter([after, after])

    assert as_source(url).read(5, 250_000) == DATA[5:250_005]
    assert bucket.relay.broken == 2


def test_retries_are_bounded_across_all_layers(bucket, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", "2")
    url = bucket.put("data.bin", DATA)
    bucket.relay.cuts = itertools.repeat(2000)

    with pytest.raises(ff.SourceError, match="after 3 attempts"):
        as_source(url).read(0, 100_000)
    assert bucket.relay.broken == 3


def test_a_replaced_object_is_refused(bucket):
    source = as_source(bucket.put("data.bin", DATA))
    before = source.fingerprint
    bucket.put("data.bin", DATA[::-1])

    with pytest.raises(ff.SourceError, match="has changed"):
        source.read(100_000, 10)
    assert source.copy().fingerprint != before


@pytest.mark.parametrize("path", ["/none.mp4", "-none/none.mp4", "/"])
def test_what_is_not_there(bucket, path):
    with pytest.raises(FileNotFoundError, match=bucket.name):
        ff.VideoDecoder(bucket.url + path)


def test_patterns_see_what_is_there_now(bucket):
    urls = [bucket.put(key, b"x") for key in ("set/a.tar", "set/b.txt", "set/deep/c.tar")]

    assert glob_urls(f"{bucket.url}/set/*.tar") == urls[:1]
    assert glob_urls(f"{bucket.url}/set/**") == urls
    assert glob_urls(f"{bucket.url}/other/*") == []
    added = bucket.put("set/b.tar", b"x")
    assert glob_urls(f"{bucket.url}/s?t/?.tar") == [urls[0], added]


def test_a_presigned_url_is_read_and_its_signature_hidden(bucket):
    bucket.put("a+b.bin", DATA)
    where = {"Bucket": bucket.name, "Key": "a+b.bin"}
    url = bucket.client.generate_presigned_url("get_object", where)
    source = as_source(url)

    assert source.read(1000, 10) == DATA[1000:1010]
    assert "Signature" in url and "Signature" not in source.name


def test_a_key_in_the_url_is_refused_and_hidden(bucket):
    with pytest.raises(ff.SourceError, match="AWS_ACCESS_KEY_ID") as caught:
        ff.VideoDecoder(f"s3://KEYID:abc/defghijk@{bucket.name}/v.mp4")

    assert str(caught.value).startswith(f"s3://***@{bucket.name}/v.mp4: ")
    assert "abc" not in str(caught.value).replace(bucket.name, "")


@pytest.mark.slow
def test_a_child_that_reads_and_exits_leaves_its_parent_reading(bucket, tmp_path):
    (tmp_path / "data.bin").write_bytes(DATA)
    command = [sys.executable, "-c", FORKING, bucket.put("data.bin", DATA), tmp_path / "data.bin"]
    environment = {**os.environ, "FRAMEFEED_REMOTE_RETRIES": "0"}

    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)

    assert done.returncode == 0, done.stderr
