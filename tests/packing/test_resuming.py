"""Interruptions, second runs, and folders that are not ours."""

import errno
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import framefeed as ff
from framefeed._support.jobs import TaskLostError
from framefeed.packing import staging
from tests.packing.helpers import barcodes, contents, stamps

OPTIONS = {"transcode": True, "shard_bytes": 4000, "workers": 0}


@pytest.fixture
def source(tiny, tmp_path):
    return Path(shutil.copytree(tiny[0].parent, tmp_path / "source"))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="module")
def undisturbed(tiny, tmp_path_factory):
    """The files of a pack that was made in one go."""
    folder = tmp_path_factory.mktemp("undisturbed")
    assert 3 <= len(ff.pack(tiny[0].parent, folder, **OPTIONS).shards) <= 4
    return contents(folder)


@pytest.fixture
def transcoded(monkeypatch):
    """The file name of each video that this process transcodes."""
    names, transcode = [], staging.transcode

    def recording(video, *arguments, **options):
        names.append(os.path.basename(video.name))
        return transcode(video, *arguments, **options)

    monkeypatch.setattr(staging, "transcode", recording)
    return names


def assert_only_whole_shards(out, undisturbed):
    for shard in out.rglob("*.tar"):
        assert shard.read_bytes() == undisturbed[shard.name]
    with pytest.raises(ff.DatasetError, match="unfinished"):
        ff.open_dataset(out)


@pytest.mark.slow
def test_the_bytes_do_not_depend_on_the_workers(source, out, undisturbed):
    before = stamps(source), contents(source)

    ff.pack(source, out, **OPTIONS | {"workers": 2})

    assert contents(out) == undisturbed
    assert (stamps(source), contents(source)) == before


@pytest.mark.slow
def test_after_a_kill_no_finished_video_is_transcoded_again(source, out, undisturbed, transcoded):
    script = f"""
import os, framefeed
seen = []
def progress(stage, done, total):
    seen.append(stage)
    if seen.count("Transcoding") == 1 + 6:
        os.kill(os.getpid(), 9)
framefeed.pack({str(source)!r}, {str(out)!r}, progress=progress, **{OPTIONS | {"workers": 1}})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert_only_whole_shards(out, undisturbed)
    finished = stamps(out, "*.tar")

    report = ff.pack(source, out, **OPTIONS)

    assert contents(out) == undisturbed
    assert set(transcoded) <= {"6.mp4", "7.mp4"}
    assert report.kept_shards == len(finished) > 0
    assert finished.items() <= stamps(out).items()
    assert report.num_samples == 8


@pytest.mark.slow
def test_a_kill_while_the_index_is_written_leaves_no_trace(source, out, undisturbed):
    script = f"""
import os, framefeed
replace = os.replace
os.replace = lambda old, new: os._exit(9) if str(new).endswith(".npz") else replace(old, new)
framefeed.pack({str(source)!r}, {str(out)!r}, **{OPTIONS})
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert_only_whole_shards(out, undisturbed)

    ff.pack(source, out, **OPTIONS)

    assert contents(out) == undisturbed


@pytest.mark.slow
def test_a_disk_that_fills_at_any_rename(source, tmp_path, undisturbed, monkeypatch):
    """Each run gets one rename further than the one before, on a folder of its own."""
    replace, allowed = os.replace, [0]

    def filling(*arguments, **options):
        allowed[0] -= 1
        if allowed[0] < 0:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return replace(*arguments, **options)

    monkeypatch.setattr(os, "replace", filling)
    for renames in range(100):
        out, allowed[0] = tmp_path / str(renames), renames
        try:
            ff.pack(source, out, **OPTIONS)
            break
        except ff.PackError as error:
            assert "No space left on device. Make room" in str(error)
        assert_only_whole_shards(out, undisturbed)
        allowed[0] = 1000
        ff.pack(source, out, **OPTIONS)
        assert contents(out) == undisturbed
    assert 20 < renames < 99


@pytest.mark.parametrize("limit", [1500, 5000], ids=["in a video", "in a shard"])
@pytest.mark.slow
def test_a_write_that_the_system_refuses(source, out, undisturbed, limit):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    script = f"import framefeed; framefeed.pack({str(source)!r}, {str(out)!r}, **{OPTIONS})"

    done = subprocess.run(
        [sys.executable, "-B", "-c", script],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1])),
        capture_output=True,
        text=True,
    )

    assert "PackError" in done.stderr and "Make room" in done.stderr
    assert_only_whole_shards(out, undisturbed)
    assert ff.pack(source, out, **OPTIONS).left_out == []
    assert contents(out) == undisturbed


def test_a_finished_pack_is_left_alone_and_reported_again(source, out, transcoded):
    (source / "broken.mp4").write_bytes(b"not a video")
    first = ff.pack(source, out, **OPTIONS)
    before = stamps(out)

    second = ff.pack(source, out, **OPTIONS)

    assert stamps(out) == before and len(transcoded) == 8
    assert second.kept_shards == len(first.shards)
    assert vars(second) | {"seconds": 0, "kept_shards": 0} == vars(first) | {"seconds": 0}
    assert [each.key for each in second.left_out] == ["broken"]


def cut(path):
    os.truncate(path, 1024)


def blank(path):
    path.write_bytes(bytes(path.stat().st_size))


@pytest.mark.parametrize("harm", [Path.unlink, cut, blank])
def test_a_lost_shard_alone_is_written_again(source, out, undisturbed, harm):
    shards = ff.pack(source, out, **OPTIONS).shards
    harm(out / shards[1])

    assert ff.pack(source, out, **OPTIONS).kept_shards == len(shards) - 1
    assert contents(out) == undisturbed


@pytest.mark.parametrize("harm", [Path.unlink, cut, blank, Path.touch])
@pytest.mark.slow
def test_a_lost_index_is_made_again_and_shards_that_are_only_newer_are_kept(
    source, out, undisturbed, harm
):
    shards = ff.pack(source, out, **OPTIONS).shards
    harm(out / "framefeed-index.npz")
    (out / shards[0]).touch()

    assert ff.pack(source, out, **OPTIONS).kept_shards == len(shards)
    assert contents(out) == undisturbed


def test_samples_added_at_the_end_extend_the_pack(tiny, out, transcoded):
    samples = [ff.Sample(path) for path in tiny]
    ff.pack(samples[:5], out, **OPTIONS)

    report = ff.pack([*samples, ff.Sample(b"broken")], out, **OPTIONS)
    later = ff.pack([*samples, ff.Sample(b"broken"), ff.Sample(b"too")], out, **OPTIONS)

    assert len(transcoded) == 8
    assert [barcodes(sample)[0] for sample in ff.open_dataset(out)] == list(range(0, 800, 100))
    assert (len(report.left_out), len(later.left_out), later.shards) == (1, 2, report.shards)


@pytest.mark.parametrize("change", ["video", "label", "field", "fewer", "settings"])
@pytest.mark.slow
def test_another_pack_is_replaced_only_on_request(source, out, tmp_path, change):
    samples = list(ff.open_dataset(source))
    ff.pack(samples, out, **OPTIONS)
    before, options = contents(out), OPTIONS | {"crf": 30 if change == "settings" else None}
    if change == "video":
        shutil.copy(source / "0.mp4", source / "7.mp4")
    elif change == "fewer":
        del samples[3:]
    elif change != "settings":
        extra = {"label": 1} if change == "label" else {"fields": {"txt": "new"}}
        samples[7] = ff.Sample(samples[7].video, key="7", **extra)

    with pytest.raises(ff.PackError, match="pass overwrite=True"):
        ff.pack(samples, out, **options)
    assert contents(out) == before

    report = ff.pack(samples, out, overwrite=True, **options)
    ff.pack(samples, tmp_path / "fresh", **options)
    assert contents(out) == contents(tmp_path / "fresh")
    assert (report.kept_shards == 0) == (change == "settings")


def test_another_file_of_the_same_size_and_time_is_another_source(source, out):
    twins = source / "0.mp4", source / "1.mp4"
    for path in twins:
        os.truncate(path, 20_000)
        os.utime(path, (0, 0))
    ff.pack([ff.Sample(twins[0])], out, workers=0)

    with pytest.raises(ff.PackError, match="pass overwrite=True"):
        ff.pack([ff.Sample(twins[1])], out, workers=0)


@pytest.mark.parametrize("name", ["notes.txt", "shard-000000.tar", "framefeed-pack.json"])
def test_a_folder_with_other_files_is_refused(source, out, name):
    out.mkdir()
    (out / name).write_text("mine")

    with pytest.raises(ff.PackError, match=name):
        ff.pack(source, out, overwrite=True, **OPTIONS)

    assert contents(out) == {name: b"mine"}


def test_a_file_added_to_a_pack_is_never_replaced(tiny, out):
    samples = [ff.Sample(path) for path in tiny]
    ff.pack(samples[:1], out, workers=0)
    (out / "README").write_text("mine")
    ff.pack(samples[1:2], out, workers=0, overwrite=True)
    (out / "shard-000001.tar").write_text("mine")

    with pytest.raises(ff.PackError, match=r"shard-000001\.tar, which is not part"):
        ff.pack(samples, out, workers=0, overwrite=True)

    assert (out / "README").read_text() == (out / "shard-000001.tar").read_text() == "mine"


def test_the_source_is_never_the_output(source, out, tmp_path):
    ff.pack(source, out, workers=0)
    (tmp_path / "link").symlink_to(source)
    copy = shutil.copytree(out, tmp_path / "copy")
    before = contents(tmp_path)

    for given, target in [
        (source, source),
        (source, tmp_path / "link" / "inside"),
        (ff.open_dataset(source), source / "inside"),
        ([copy, out], out / "inside"),
        (source / "0.mp4", source / "0.mp4"),
        (list(ff.open_dataset(out)), out),
        (out / "*.tar", out),
    ]:
        with pytest.raises(ff.PackError):
            ff.pack(given, target, overwrite=True, **OPTIONS)

    assert contents(tmp_path) == before and not (source / "inside").exists()


def test_two_packers_do_not_share_a_folder(source, out):
    def second(stage, done, total):
        with pytest.raises(ff.PackError, match="another process"):
            ff.pack(source, out, workers=0)
        refusals.append(stage)

    refusals = []
    assert ff.pack(source, out, workers=0, progress=second).num_samples == 8
    assert set(refusals) == {"Listing", "Copying", "Indexing"}


def test_a_video_that_changes_meanwhile_stops_the_run(source, out):
    def change(stage, done, total):
        if stage == "Copying" and done == total:
            shutil.copy(source / "0.mp4", source / "7.mp4")

    with pytest.raises(ff.SourceError, match=r"7\.mp4: it has changed"):
        ff.pack(source, out, workers=0, progress=change)

    ff.pack(source, out, workers=0)
    assert barcodes(ff.open_dataset(out)[7])[0] == 0


def test_a_video_that_ends_its_worker_twice_is_left_out(source, out):
    lives = {"2.mp4": 1, "5.mp4": 2}

    class Fragile(ThreadPoolExecutor):
        def submit(self, function, task=None):
            if task is None:  # the indexing of a shard
                return super().submit(die, task)
            name = os.path.basename(task.source.name)
            lives[name] = lives.get(name, 0) - 1
            return super().submit(function if lives[name] < 0 else die, task)

    def die(task):
        raise TaskLostError("its worker was killed")

    with Fragile(1) as executor:
        report = ff.pack(source, out, executor=executor)

    assert [(each.key, "killed" in each.reason) for each in report.left_out] == [("5", True)]
    assert len(ff.open_dataset(out)) == 7
    (out / report.shards[0]).unlink()  # which is the way to have it tried again
    assert ff.pack(source, out, workers=0).num_samples == 8


def test_workers_need_not_see_the_folder(source, out, undisturbed):
    class Elsewhere(ThreadPoolExecutor):
        def submit(self, function, task=None):
            if task is None:  # the indexing of a shard
                return super().submit(int)
            return super().submit(function, task._replace(path=out / "unseen" / task.path.name))

    with Elsewhere(1) as executor:
        ff.pack(source, out, executor=executor, **OPTIONS)

    assert contents(out) == undisturbed


def test_with_nothing_readable_there_is_no_pack(out):
    with pytest.raises(ff.DatasetError, match=r"None of the 2 samples.*missing\.mp4"):
        ff.pack([ff.Sample(out.parent / "missing.mp4"), ff.Sample(b"junk")], out, workers=0)

    assert not out.exists()


@pytest.mark.parametrize(
    "options",
    [
        {"short_side": 256},
        {"crf": 20},
        {"transcode": True, "short_side": 0},
        {"transcode": True, "crf": 52},
        {"transcode": True, "crf": "high"},
        {"shard_bytes": 0},
        {"workers": -1},
    ],
    ids=str,
)
def test_bad_options_are_refused_before_anything_is_written(source, out, options):
    with pytest.raises(ff.OptionError):
        ff.pack(source, out, **options)

    assert not out.exists()


def test_what_a_killed_run_of_any_release_left_is_cleared(source, out, undisturbed):
    def stop(stage, done, total):
        if stage == "Indexing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ff.pack(source, out, **OPTIONS, progress=stop)
    (work,) = (path for path in out.iterdir() if path.is_dir())
    for name in (".framefeed-index-0a1b2c.tmp", ".framefeed-0a1b2c.partial"):
        (out / name).write_bytes(b"half")
    (work / "0a1b2c.partial").write_bytes(b"half")

    report = ff.pack(source, out, **OPTIONS)

    assert report.kept_shards == len(report.shards)
    assert sorted(os.listdir(out)) == sorted(undisturbed)


def test_the_manifest_is_not_written_again_for_each_shard(source, out):
    def look(stage, done, total):
        if stage == "Copying":
            seen.add((out / "framefeed-pack.json").read_bytes())

    seen = set()
    assert len(ff.pack(source, out, shard_bytes=1, workers=0, progress=look).shards) == 8
    assert len(seen) == 1


def test_a_record_that_was_cut_off_costs_only_its_shard(source, out, undisturbed):
    def stop(stage, done, total):
        if stage == "Indexing":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        ff.pack(source, out, **OPTIONS, progress=stop)
    (journal,) = out.glob(".*/*.jsonl")
    os.truncate(journal, journal.stat().st_size - 20)
    max(out.glob("*.tar")).unlink()  # a shard gets its name only after its record

    report = ff.pack(source, out, **OPTIONS)

    assert report.kept_shards == len(report.shards) - 1
    assert contents(out) == undisturbed


def test_a_pack_from_before_captions_were_read_is_finished(source, out):
    (source / "3.txt").write_text("a caption")
    ff.pack([sample.replace(fields={}) for sample in ff.open_dataset(source)], out, workers=0)
    before = stamps(out)

    report = ff.pack(source, out, workers=0)

    assert stamps(out) == before and "pass overwrite=True" in report.warnings[0]
    assert ff.pack(source, out, workers=0, overwrite=True).warnings == []
    assert ff.open_dataset(out)[3].fields["txt"] == "a caption"


def test_a_caption_that_is_added_later_is_a_change(source, out):
    ff.pack(source, out, workers=0)
    (source / "3.txt").write_text("a caption")
    os.utime(out / "framefeed-pack.json", (1e9, 1e9))

    with pytest.raises(ff.PackError, match="has changed"):
        ff.pack(source, out, workers=0)


def test_a_slice_keeps_its_classes(tiny, tmp_path, out):
    for name, video in zip(["cat", "dog", "eel"], tiny, strict=False):
        (tmp_path / "pets" / name).mkdir(parents=True)
        shutil.copy(video, tmp_path / "pets" / name)

    ff.pack(ff.open_dataset(tmp_path / "pets")[:2], out, workers=0)

    assert ff.open_dataset(out).classes == ["cat", "dog", "eel"]
