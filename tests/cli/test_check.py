"""`check`, against the corpus's manifest."""

import errno
import io
import json
import os
import pickle
import re
import shutil
import tarfile

import pytest
from PIL import Image

import framefeed as ff
from tests.cli.troubles import Troubled, crashing, stalling
from tests.support import CORPUS, corpus_files, read_barcode, write_video
from tests.support.commands import error_message, run_command

CORRUPT, TRUNCATED = CORPUS["corrupt_middle.mp4"], CORPUS["truncated.mp4"]


def kinds(report):
    return {problem.sample_index: problem.kind for problem in report.problems}


@pytest.fixture
def mixed(class_folder, tmp_path):
    """The six good videos, and a damaged and an unreadable one."""
    folder = shutil.copytree(class_folder, tmp_path / "mixed")
    shutil.copy(CORRUPT.path, folder / "a" / "hurt.mp4")
    shutil.copy(CORPUS["web_page.mp4"].path, folder / "b" / "page.mp4")
    return folder


@pytest.mark.slow
def test_each_file_of_the_corpus_gets_the_verdict_of_its_manifest():
    records = list(CORPUS.values())

    report = ff.check([ff.Sample(record.path) for record in records], workers=2)

    verdicts = {"frames": (None, "slow"), "damaged": ("damaged",), "error": ("unreadable",)}
    found = kinds(report)
    assert [r.file for i, r in enumerate(records) if found.get(i) not in verdicts[r.expect]] == []
    assert all(records[p.sample_index].file in p.message for p in report.problems)


@pytest.mark.parametrize("record", corpus_files("damaged"), ids=str)
def test_damage_counts_only_against_the_samples_that_it_touches(record):
    frames = [ff.Sample(record.path, frame_range=(i, i + 1)) for i in range(record.frame_count)]

    report = ff.check(frames, workers=0)

    usable = report.usable(frames)
    kept = [sample.frame_range[0] for sample in usable]
    assert set(record.intact) <= set(kept) < set(range(record.frame_count))
    loader = ff.Loader(usable, workers=0, shuffle=False)
    assert [read_barcode(batch.frames[0, 0]) for batch in loader] == kept
    assert report.num_videos == 1


def test_the_frames_named_are_the_bad_ones():
    (problem,) = ff.check(CORRUPT.path, workers=0).problems

    first, last = map(int, re.search(r"frames (\d+) to (\d+) cannot", problem.message).groups())
    assert set(range(first, last + 1)).isdisjoint(CORRUPT.intact)
    with pytest.raises(ff.DamagedFrameError):
        ff.VideoDecoder(CORRUPT.path)[first]


def test_a_shared_video_is_decoded_once_and_in_full(video_path, sent_packets):
    samples = [ff.Sample(video_path, frame_range=(i, i + 1)) for i in range(50)]

    assert ff.check(samples, workers=0).problems == ()
    assert set(sent_packets) == set(range(60))
    assert len(sent_packets) < 70


def test_quick_decodes_little_and_still_finds_files_that_end_early(sent_packets):
    paths = [CORRUPT.path, TRUNCATED.path, CORPUS["zero_bytes.mp4"].path]

    report = ff.check([ff.Sample(path) for path in paths], quick=True, workers=0)

    assert kinds(report) == {1: "damaged", 2: "unreadable"}
    assert max(sent_packets) < 10


def test_slow_videos_are_kept_unless_asked(video_path, tmp_path):
    distant = write_video(tmp_path / "distant.mp4", 301, gop=301, size=(32, 32))
    samples = [ff.Sample(each) for each in (video_path, distant, CORPUS["h264_b_frames.avi"].path)]

    report = ff.check(samples, workers=0)

    assert (kinds(report), report.ok) == ({1: "slow", 2: "slow"}, True)
    assert "301 frames apart" in report.problems[0].message
    assert list(report.usable(samples)) == samples
    assert list(report.usable(samples, slow=False)) == samples[:1]
    assert kinds(ff.check(samples, workers=0, max_keyframe_spacing=301)) == {2: "slow"}


def test_an_image_is_not_slow(tmp_path):
    Image.new("RGB", (32, 32)).save(tmp_path / "still.png")

    assert ff.check(ff.Sample(tmp_path / "still.png"), workers=0).problems == ()


@pytest.mark.slow
def test_a_saved_index_makes_opening_fast(tmp_path):
    shutil.copy(CORPUS["h264_b_frames.avi"].path, tmp_path)
    assert kinds(ff.check(tmp_path, workers=0)) == {0: "slow"}

    ff.index(tmp_path, workers=0)

    assert kinds(ff.check(tmp_path, workers=1)) == {}


@pytest.mark.slow
def test_a_crash_or_a_stall_costs_only_its_own_video(video_path):
    content = video_path.read_bytes()
    videos = [crashing(video_path), content, stalling(video_path), video_path, CORRUPT.path]

    report = ff.check([ff.Sample(video) for video in videos], workers=2, timeout=6)

    assert kinds(report) == {0: "unreadable", 2: "unreadable", 4: "damaged"}
    assert re.match(r"crashing\.mp4: .*signal 9", report.problems[0].message)
    assert re.match(r"stalling\.mp4: .* 6 s", report.problems[1].message)


@pytest.mark.slow
def test_a_long_video_that_makes_progress_is_no_stall(tmp_path):
    path = write_video(tmp_path / "long.mp4", 160, gop=4, size=(32, 32))
    slow = Troubled(path, "slow.mp4", pauses=40)  # at least one read for each of 40 groups

    assert ff.check([ff.Sample(slow)], workers=1, timeout=6).problems == ()


def test_cameras_ranges_files_and_samples_that_cannot_be_made(video_path):
    class Made:
        def __len__(self):
            return 5

        def __getitem__(self, index):
            if index == 3:
                raise ff.DatasetError("no such row")
            return [
                ff.Sample({"front": video_path, "wrist": CORRUPT.path}),
                ff.Sample(video_path, frame_range=(60, 70)),
                ff.Sample(io.BytesIO(video_path.read_bytes())),
                None,
                ff.Sample(file),
            ][index]

    with video_path.open("rb") as file:
        report = ff.check(Made(), workers=1)

    assert kinds(report) == {0: "damaged", 1: "unreadable", 3: "unreadable"}


def test_a_bad_member_of_a_shard_is_found_by_its_key(video_path, tmp_path):
    with tarfile.open(tmp_path / "shard.tar", "w") as shard:
        for key, path in enumerate([video_path, CORRUPT.path, video_path]):
            shard.add(path, f"{key}.mp4")

    report = ff.check(tmp_path / "shard.tar", workers=1)

    assert [(problem.key, problem.kind) for problem in report.problems] == [("1", "damaged")]


@pytest.mark.slow
def test_the_command_fails_and_its_last_words_leave_the_bad_videos_out(mixed, tmp_path):
    done = run_command("check", mixed, "--out", tmp_path / "report.json", "--workers", 1)

    assert done.returncode == 1
    assert "8 samples in 8 videos, every frame: 1 unreadable, 1 damaged, 0 slow" in done.stdout
    advice = re.fullmatch(r"error: 2 of 8 samples .* use (.*)\.\n", done.stderr)[1]
    usable = eval(advice, {"framefeed": ff, "dataset": ff.open_dataset(mixed)})
    usable = pickle.loads(pickle.dumps(usable))
    batch = next(iter(ff.Loader(usable, batch_size=8, workers=0, shuffle=False)))
    assert [read_barcode(clip[0]) for clip in batch.frames] == [0, 100, 200, 300, 400, 500]
    assert (batch.labels.tolist(), usable.classes) == ([0, 0, 1, 1, 2, 2], ["a", "b", "c"])


@pytest.mark.slow
def test_a_sound_dataset_passes_with_json_that_can_be_loaded(class_folder, tmp_path):
    done = run_command("check", class_folder, "--json", "--workers", 0)
    (tmp_path / "report.json").write_text(done.stdout)

    assert (done.returncode, done.stderr) == (0, "")
    assert ff.CheckReport.load(tmp_path / "report.json") == ff.CheckReport(6, 6, False, ())


VERSION_1 = {
    "num_samples": 8,
    "num_videos": 8,
    "quick": False,
    "problems": [{"sample_index": 2, "key": "a/hurt", "kind": "damaged", "message": "..."}],
    "format_version": 1,
}


def test_a_saved_report_fits_only_the_dataset_that_was_checked(mixed, tmp_path):
    (tmp_path / "report.json").write_text(json.dumps(VERSION_1))
    report = ff.CheckReport.load(tmp_path / "report.json")

    assert "a/hurt" not in [sample.key for sample in report.usable(ff.open_dataset(mixed))]
    (mixed / "a/0.mp4").rename(mixed / "c/0.mp4")
    with pytest.raises(ff.DatasetError, match="Sample 2 is 'a/hurt' in the report"):
        report.usable(ff.open_dataset(mixed))
    (mixed / "c/0.mp4").unlink()
    with pytest.raises(ff.DatasetError, match="8 samples, but the dataset has 7"):
        report.usable(ff.open_dataset(mixed))


@pytest.mark.parametrize(
    "saved", [[], {}, {**VERSION_1, "format_version": 2}, {**VERSION_1, "num_samples": 2}]
)
def test_other_json_is_no_report(saved, tmp_path):
    (tmp_path / "other.json").write_text(json.dumps(saved))

    with pytest.raises(ff.DatasetError, match=r"other\.json: not a report"):
        ff.CheckReport.load(tmp_path / "other.json")


@pytest.mark.slow
def test_the_shell_may_expand_a_pattern(class_folder):
    done = run_command("check", *class_folder.glob("[ab]/*.mp4"), "--workers", 0)

    assert "4 samples in 4 videos" in done.stdout


def test_a_misspelt_option_is_not_swallowed(video_path):
    with pytest.raises(TypeError, match="worker is not an option"):
        ff.check([ff.Sample(video_path)], worker=0)


def test_progress_counts_videos(class_folder):
    calls = []

    ff.check(class_folder, workers=0, quick=True, progress=lambda *call: calls.append(call))

    assert calls[-7:] == [("Checking videos", done, 6) for done in range(7)]


@pytest.mark.slow
def test_a_report_that_could_not_be_saved_is_refused_before_the_work(class_folder, tmp_path):
    done = run_command("check", class_folder, "--out", tmp_path / "missing" / "report.json")

    assert "report.json: cannot be written" in error_message(done)


@pytest.mark.slow
def test_an_annotated_frame_answers_for_the_clip_around_it(video_path, tmp_path):
    samples = [
        ff.Sample(path, key=f"{path.stem}-{frame}", anchor=frame)
        for path in (video_path, CORRUPT.path)
        for frame in (0, 59)
    ]
    ff.write_datumaro(samples, tmp_path / "annotated")

    report = ff.check(tmp_path / "annotated", workers=1)

    assert {problem.key for problem in report.problems} == {"corrupt_middle-0", "corrupt_middle-59"}
    assert report.num_videos == 2


def test_the_usable_part_of_an_annotated_dataset_keeps_its_description(video_path, tmp_path):
    samples = [ff.Sample(video_path, key="good"), ff.Sample(CORRUPT.path, key="bad")]
    labels = {"label": {"labels": [{"name": "car", "attributes": ["parked"]}]}}
    ff.write_datumaro(samples, tmp_path / "all", categories=labels, infos={"site": "yard"})
    dataset = ff.open_dataset(tmp_path / "all")

    ff.convert(ff.check(dataset, workers=0).usable(dataset), tmp_path / "part", to="datumaro")

    part = ff.open_dataset(tmp_path / "part")
    assert [sample.key for sample in part] == ["good"]
    assert (part.infos, part.categories) == ({"site": "yard"}, dataset.categories)


@pytest.mark.slow
def test_a_report_goes_to_the_home_folder_or_says_why_not(video_path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))

    assert run_command("check", video_path, "--workers=0", "--out=~/report.json").returncode == 0

    report = ff.CheckReport.load("~/report.json")
    with pytest.raises(ff.SourceError, match=r"report\.json: cannot be written"):
        report.save("~/missing/report.json")


def test_a_relative_and_an_absolute_path_are_one_video(video_path, monkeypatch):
    monkeypatch.chdir(video_path.parent)
    samples = [ff.Sample(video_path), ff.Sample(video_path.name)]

    assert ff.check(samples, quick=True, workers=0).num_videos == 1


def test_a_failed_save_keeps_the_earlier_report(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "report.json").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full_disk)

    with pytest.raises(ff.SourceError, match="cannot be written: No space"):
        ff.CheckReport(1, 1, False, ()).save(tmp_path / "report.json")

    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_saving_keeps_permissions_links_and_pipes(tmp_path):
    report = ff.CheckReport(1, 1, False, ())
    private, link, target, pipe = (
        tmp_path / name for name in ("private", "link", "target", "pipe")
    )
    private.touch(0o600)
    link.symlink_to(target)
    os.mkfifo(pipe)

    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        for path in (private, link, pipe):
            report.save(path)
        assert reader.read() == target.read_bytes() == private.read_bytes()

    assert ff.CheckReport.load(private) == report
    assert private.stat().st_mode & 0o777 == 0o600
