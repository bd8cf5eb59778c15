"""Which sources count as the same video, and when one counts as changed."""

import io
import os
import pickle
import time

from framefeed.sources import FileSource, as_source, identity_of
from framefeed.sources.member import MemberSource


def test_stored_videos_are_told_apart_without_being_opened(tmp_path):
    missing = str(tmp_path / "missing.tar")
    videos = [
        missing,
        "https://host.invalid/video?id=1",
        "https://host.invalid/video?id=2",
        MemberSource(FileSource(missing), 512, 10, "same name"),
        MemberSource(FileSource(missing), 1024, 10, "same name"),
    ]
    videos.append(videos[-1].moved(1024, 5))
    identities = [identity_of(video) for video in videos]

    assert len(set(identities)) == len(videos)
    assert all(isinstance(identity, str) for identity in identities)
    assert [pickle.loads(pickle.dumps(as_source(v))).identity for v in videos] == identities
    assert identity_of(tmp_path / "missing.tar") == identities[0]


def test_videos_in_memory_are_the_same_only_as_one_object():
    videos = [b"abc", bytearray(b"abc"), bytearray(b"abc"), memoryview(b"abc"), io.BytesIO(b"abc")]
    identities = [identity_of(video) for video in videos]

    assert len(set(identities)) == len(videos)
    assert not any(isinstance(identity, str) for identity in identities)
    assert [as_source(video).copy().identity for video in videos] == identities
    assert len({identity_of(bytearray(3)) for _ in range(9)}) == 9  # though addresses are reused


def test_the_version_sees_a_change_that_restores_size_and_time(tmp_path):
    path = tmp_path / "shard"
    path.write_bytes(b"before")
    status = path.stat()
    old = MemberSource(FileSource(str(path)), 1, 2, "member")
    version, fingerprint = old.version, old.fingerprint

    while path.stat().st_ctime_ns == status.st_ctime_ns:
        time.sleep(0.005)
        path.write_bytes(b"after!")
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    new = old.copy()

    assert new.identity == old.identity
    assert new.version != version
    assert new.fingerprint == fingerprint == f"6:{status.st_mtime_ns}@1+2"
