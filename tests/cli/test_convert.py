"""`framefeed convert`."""

import json

import pytest

import framefeed as ff
from interop import content, ours
from tests.datumaro.helpers import DATA
from tests.datumaro.test_training import check, write_set
from tests.support.commands import error_message, run_command

SOURCE = DATA / "1.10-mixed-json"


@pytest.mark.slow
def test_a_dataset_is_encrypted_with_a_new_key_and_decrypted_again(tmp_path):
    sealed, opened, key_file = tmp_path / "sealed", tmp_path / "opened", tmp_path / "new.key"
    first = run_command(
        "convert", SOURCE, sealed, "--to=datumaro_binary", "--out-key-file", key_file
    )
    missing = run_command("convert", sealed, opened, "--to=datumaro")
    second = run_command(
        "convert", sealed, opened, "--to=datumaro", "--key-file", key_file, "--json"
    )

    assert "for Datumaro 1.11" in first.stdout
    assert first.stderr.startswith("warning: ") and "videos, point clouds" in first.stderr
    assert key_file.stat().st_mode & 0o777 == 0o600
    assert "no key was given" in error_message(missing)
    assert json.loads(second.stdout)["subsets"] == {"train": 6, "検証": 1}
    assert "copy of encrypted data is NOT encrypted" in second.stderr
    assert ours.describe(ff.open_dataset(opened)) == content.as_read(content.ORDINARY["mixed"])
    assert key_file.read_text()[6:] not in str([first, missing, second])


@pytest.mark.slow
def test_an_existing_key_file_is_used_as_it_is(tmp_path):
    (tmp_path / "key").write_text(content.KEY + "\n")
    options = ["--out-key-file=key", "--subset=検証", "--release=1.10"]
    run_command("convert", SOURCE, "out", "--to=datumaro_binary", *options, cwd=tmp_path)

    assert ff.open_dataset(tmp_path / "out", encryption_key=content.KEY).subsets == ["検証"]
    assert (tmp_path / "key").read_text() == content.KEY + "\n"


@pytest.mark.slow
def test_a_failure_gives_one_message_and_leaves_no_dataset_or_key(tmp_path):
    for options, cause in (
        (["--release=1.9", "--out-key-file=key"], "cannot read cuboid_2d"),
        (["--out-key-file=out/key"], "would travel with the data"),
        (["--key-file", content.KEY], "A key was given where the path"),
    ):
        done = run_command("convert", SOURCE, "out", "--to=datumaro_binary", *options, cwd=tmp_path)

        assert cause in error_message(done) and content.KEY not in done.stderr
        assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_key_in_the_environment_makes_no_plain_copy_unasked(monkeypatch, tmp_path):
    monkeypatch.setenv("FRAMEFEED_ENCRYPTION_KEY", content.KEY)
    command = "convert", DATA / "1.10-mixed-encrypted", tmp_path / "out", "--to=datumaro_binary"

    assert "pass --decrypt" in error_message(run_command(*command))
    assert list(tmp_path.iterdir()) == []
    run_command(*command, "--decrypt")
    assert not ff.open_dataset(tmp_path / "out").encrypted


@pytest.mark.slow
def test_shapes_on_the_stored_picture_are_written_upright(tmp_path):
    root = write_set(tmp_path, rotation=90)
    run_command("convert", root, tmp_path / "out", "--to=datumaro", "--coordinates=stored")
    (batch,) = ff.Loader(ff.open_dataset(tmp_path / "out")[:1], workers=0)

    assert check(batch.frames[0, 0], batch.annotations[0])


def test_options_for_opening_are_not_ignored_for_an_open_dataset(tmp_path):
    with pytest.raises(ff.OptionError, match="only to a path"):
        ff.convert(ff.open_dataset(SOURCE), tmp_path, to="datumaro", subset="train")


def test_the_callers_samples_keep_their_keys(video_path, tmp_path):
    samples = [ff.Sample(video_path, key="../a/b")]
    dataset = ff.CheckReport(1, 1, False, ()).usable(samples)

    ff.convert(dataset, tmp_path / "out", to="datumaro")

    assert samples[0].key == "../a/b"
