"""`hf://datasets/...`, against a Hub on loopback."""

import io
import os
import pickle
import subprocess
import sys
import traceback

import numpy as np
import pytest

import framefeed as ff
from framefeed.sources import as_source, glob_urls
from tests.datasets.saved.helpers import only_the_index
from tests.sources.mock_hub import REPOSITORY, TOKEN
from tests.support import barcode_video, read_barcodes, shared_path

DATA = np.random.default_rng(0).bytes(300_000)


def first_barcodes(dataset, **options):
    options = {"workers": 0, "shuffle": False, "batch_size": 4} | options
    with ff.Loader(dataset, ff.UniformFrames(2), **options) as loader:
        return [int(read_barcodes(clip)[0]) for batch in loader for clip in batch.frames]


def failure(action, kind=ff.SourceError):
    with pytest.raises(kind) as caught:
        action()
    return "".join(traceback.format_exception(caught.value))


REAL_CLIENT = """
import sys
from huggingface_hub import HfApi, HfFileSystem, errors, hf_hub_download
repository, commit = sys.argv[1:]
api, dataset = HfApi(), {"repo_type": "dataset"}
assert api.endpoint.startswith("http://127.0.0.1:")
assert api.dataset_info(repository, revision="refs/pr/1", expand=["sha"]).sha == commit
paths = [each.path for each in api.list_repo_tree(repository, recursive=True, **dataset)]
assert paths == ["a", "a/b c", "a/b c/1.bin", "a/b c/2.bin", "a/list.csv"], paths
assert open(hf_hub_download(repository, "a/list.csv", **dataset)).read() == "text"
assert open(hf_hub_download(repository, "a/b c/1.bin", **dataset)).read() == "0123456789"
assert HfFileSystem().cat_file(f"datasets/{repository}/a/b c/1.bin", 2, 5) == b"234"
for error, options in [
    (errors.RevisionNotFoundError, {"filename": "x", "revision": "none"}),
    (errors.EntryNotFoundError, {"filename": "x"}),
    (errors.RepositoryNotFoundError, {"filename": "x", "token": False}),
]:
    try:
        hf_hub_download(repository, **options, **dataset)
    except error:
        continue
    raise SystemExit(f"no {error}")
"""


@pytest.mark.slow
def test_the_hubs_own_client_accepts_the_mock(hub):
    utilities = pytest.importorskip("huggingface_hub.utils")
    hub.push({"a/list.csv": b"text", "a/b c/1.bin": b"0123456789", "a/b c/2.bin": b""})
    hub.token, hub.page_size, commit = TOKEN, 2, hub.push({}, "refs/pr/1")
    settings = {"HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1"}

    command = [sys.executable, "-c", REAL_CLIENT, REPOSITORY, commit]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert hub.cdn.requests
    hub.limits, hub.window = {"api": 0}, 300
    with pytest.raises(OSError, match="429") as caught:
        pytest.importorskip("urllib.request").urlopen(f"{hub.url}/api/datasets/{REPOSITORY}")
    limit = utilities.parse_ratelimit_headers(caught.value.headers)
    caught.value.close()
    assert (limit.resource_type, limit.remaining) == ("api", 0)


@pytest.mark.parametrize("kind", ["folder", "list", "root", "parquet", "shards", "pack", "pattern"])
@pytest.mark.slow
def test_every_kind_of_dataset_opens(hub, class_folder, tmp_path, monkeypatch, kind):
    hub.token, hub.page_size = TOKEN, 4
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    names = [f"{'abc'[number // 2]}/{number}.mp4" for number in range(6)]
    files = {f"my videos/{name}": (class_folder / name).read_bytes() for name in names}
    source, options = "/my videos", {}
    if kind == "list":
        source, files["my videos/all.csv"] = f"{source}/all.csv", "\n".join(names).encode()
    elif kind == "root":
        options, source = {"root": hub.root + source}, "/lists/all.txt"
        files["lists/all.txt"] = "\n".join(names).encode()
    elif kind == "parquet":
        arrow, table = pytest.importorskip("pyarrow"), io.BytesIO()
        pytest.importorskip("pyarrow.parquet").write_table(arrow.table({"video": names}), table)
        source, files["my videos/all.parquet"] = f"{source}/all.parquet", table.getvalue()
    elif kind == "pattern":
        source += "/*/?.mp4"
    elif kind != "folder":
        ff.pack(class_folder, tmp_path / "pack", workers=0)
        files, source = tmp_path / "pack", "" if kind == "pack" else "/*.tar"
    hub.push(files)

    dataset = ff.open_dataset(hub.root + source, **options)

    assert sorted(first_barcodes(dataset)) == [0, 100, 200, 300, 400, 500]
    assert hub.calls["api"] <= 8
    assert hub.cdn.logins == {None}


@pytest.mark.parametrize("revision", ["v1", "refs/pr/3", "refs%2Fpr%2F3", "a%2Fb", "commit"])
def test_a_revision_is_read_as_it_was(hub, revision):
    old = hub.push({"x/a.bin": b"old"})
    hub.branches |= dict.fromkeys(["v1", "refs/pr/3", "a/b"], old)
    hub.push({"x/a.bin": b"new", "x/b.bin": b""})
    root = f"{hub.root}@{old if revision == 'commit' else revision}"

    assert glob_urls(f"{root}/**") == [f"{root}/x/a.bin"]
    assert as_source(f"{root}/x/a.bin").read(0, 9) == b"old"
    assert as_source(f"{hub.root}/x/a.bin").read(0, 9) == b"new"


@pytest.mark.parametrize("kind", ["folder", "urls", "samples"])
@pytest.mark.slow
def test_workers_read_the_commit_that_was_opened(hub, tmp_path, kind):
    hub.push({f"{name}.mp4": barcode_video(5, first=100) for name in "abc"})
    urls = [f"{hub.root}/{name}.mp4" for name in "abc"]
    (tmp_path / "list.txt").write_text("\n".join(urls))
    if kind == "samples":
        dataset = list(map(ff.Sample, urls))
    else:
        dataset = ff.open_dataset(hub.root if kind == "folder" else tmp_path / "list.txt")
    if kind != "folder":  # a URL on its own is pinned when it is first read
        dataset[0].open().close()
    hub.push({f"{name}.mp4": barcode_video(5, first=200) for name in "abc"})
    hub.reset_counts()

    dataset = pickle.loads(pickle.dumps(dataset))
    assert first_barcodes(dataset, workers=1, start_method="spawn") == [100] * 3
    assert hub.calls["api"] == 0
    assert first_barcodes(ff.open_dataset(hub.root)) == [200] * 3


@pytest.mark.slow
def test_a_lerobot_dataset_gives_the_batches_of_its_local_copy(hub):
    hub.push(folder := shared_path("lerobot/golden/v30_video"))

    def batches(root):
        return [
            each.to_dict() for each in ff.Loader(ff.open_dataset(root).select(range(8)), workers=0)
        ]

    np.testing.assert_equal(batches(hub.root), batches(folder))


def test_a_saved_index_serves_later_commits_but_no_changed_video(hub):
    hub.push({"v/a.mp4": barcode_video(9, first=100), "v/b.mp4": barcode_video(9, first=200)})
    ff.index(f"{hub.root}/v", workers=0)
    hub.push({"README.md": b"news"})
    with only_the_index():
        assert first_barcodes(ff.open_dataset(f"{hub.root}/v")) == [100, 200]

    hub.push({"v/a.mp4": barcode_video(12, first=300)})
    assert first_barcodes(ff.open_dataset(f"{hub.root}/v")) == [300, 200]


def test_a_signed_url_is_kept_until_it_expires(hub):
    hub.push({"a.bin": DATA})

    for offset in (200_000, 0, 100_000):
        assert as_source(f"{hub.root}/a.bin").read(offset, 9) == DATA[offset : offset + 9]
    assert hub.calls == {"api": 1, "resolvers": 1}

    hub.cdn.expire()
    assert as_source(f"{hub.root}/a.bin").read(50_000, 9) == DATA[50_000:50_009]
    assert hub.calls == {"api": 1, "resolvers": 2}


@pytest.mark.parametrize("place", ["HF_TOKEN", "HF_HOME", "HF_TOKEN_PATH"])
def test_the_token_is_found_and_goes_only_to_the_hub(hub, tmp_path, monkeypatch, place):
    hub.token = TOKEN
    hub.push({"a.bin": DATA, "a.txt": b"text"})
    assert "HF_TOKEN" in failure(lambda: ff.open_dataset(hub.root))
    (tmp_path / "token").write_text(f"{TOKEN}\n")
    values = {"HF_TOKEN": TOKEN, "HF_HOME": tmp_path, "HF_TOKEN_PATH": tmp_path / "token"}
    monkeypatch.setenv(place, str(values[place]))

    assert as_source(f"{hub.root}/a.bin").read(5, 9) == DATA[5:14]
    assert as_source(f"{hub.root}/a.txt").read(0, 9) == b"text"
    assert hub.cdn.logins == {None}


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/none.mp4", "no such file"),
        ("@none/a.mp4", "no such dataset or revision"),
        ("x/a.mp4", "no such dataset or revision"),
        ("/../../other/a.mp4", "no path in a dataset"),
        ("/text.mp4", "text.mp4"),
    ],
)
def test_errors_say_why_and_show_no_secret(hub, monkeypatch, path, words):
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    hub.push({"text.mp4": b"no video"})

    shown = failure(lambda: ff.VideoDecoder(hub.root + path), ff.FramefeedError)

    assert words in shown
    assert TOKEN not in shown
    assert "s3cr3t" not in shown


def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_says(hub, monkeypatch):
    hub.push({"a.bin": DATA})
    hub.limits, hub.window, pauses = {"resolvers": 0}, 300, []
    monkeypatch.setenv("FRAMEFEED_REMOTE_RETRIES", "0")

    def sleep(seconds):
        pauses.append(seconds)
        hub.limits = {}

    monkeypatch.setattr("framefeed.sources.remote.policy.sleep", sleep)
    assert as_source(f"{hub.root}/a.bin").read(5, 9) == DATA[5:14]
    assert pauses == [pytest.approx(290, abs=12)]


def test_a_limit_that_outlasts_the_budget_skips_no_sample(hub, monkeypatch):
    hub.push({"a.mp4": barcode_video(5)})
    dataset = ff.open_dataset(hub.root)
    hub.limits, hub.window = {"resolvers": 0}, 300
    monkeypatch.setenv("FRAMEFEED_REMOTE_RATE_WAIT", "0")

    shown = failure(lambda: first_barcodes(dataset, on_error="skip"), ff.RateLimitError)

    assert "FRAMEFEED_REMOTE_RATE_WAIT" in shown


@pytest.mark.slow
def test_workers_that_wait_for_a_rate_limit_have_not_stalled(hub):
    hub.push({f"{number}.mp4": barcode_video(5, first=number) for number in range(4)})
    dataset = ff.open_dataset(hub.root)
    hub.limits, hub.window = {"resolvers": 2}, 3

    assert first_barcodes(dataset, workers=1, timeout=1.5, on_error="skip") == [0, 1, 2, 3]
    assert hub.refused


@pytest.mark.slow
def test_an_epoch_is_frugal_and_loses_nothing_to_a_rate_limit(hub, tmp_path):
    """The listing has as many pages as that of 2,500 videos has on the real Hub."""
    count, videos = 250, [barcode_video(12, first=20 * number) for number in range(10)]
    (folder := tmp_path / "videos").mkdir()
    for number in range(count):
        (folder / f"{number:04}.mp4").write_bytes(videos[number % 10])
    ff.index(folder, beside=True, workers=0)
    hub.push(folder)
    hub.page_size, hub.throttled = 100, {2, 50, 51, 52, 200}

    dataset = ff.open_dataset(hub.root)
    found = first_barcodes(dataset, batch_size=20, on_error="skip")

    assert found == [20 * (number % 10) for number in range(count)]
    assert hub.refused
    assert hub.calls["api"] <= 20
    assert hub.cdn.sent + hub.sent <= 2 * sum(map(len, videos)) * count // 10
