"""The library's messages name arguments, and the command line shows them as flags."""

import shutil
import warnings

import pytest

import framefeed as ff
from framefeed.cli import main

ARGUMENTS = {"pack": ["in", "out"], "convert": ["in", "out", "--to", "datumaro"], "index": ["in"]}


@pytest.fixture
def run(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit):
            main(list(map(str, arguments)))
        return capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("command", "message", "shown"),
    [
        ("pack", "a: no. Pass decrypt=True.", "a: no. Pass --decrypt."),
        ("pack", "a: no. Pass it with encryption_key=.", "a: no. Pass it with --key-file."),
        ("pack", "It is in /b, so pass root='/b. c'.", "It is in /b, so pass --root='/b. c'."),
        ("pack", "short_side=0 must be 1 or more.", "--short-side=0 must be 1 or more."),
        (
            "convert",
            "Give one with out_key_file=, or pass decrypt=True.",
            "Give one with --out-key-file, or pass --decrypt.",
        ),
        (
            "pack",
            "/pass decrypt=True.mp4: no. Pass decrypt=True.",
            "/pass decrypt=True.mp4: no. Pass --decrypt.",
        ),
        ("index", "a: no. Pass decrypt=True.", None),  # it has no such flag
        ("pack", "root=1/subset=train/a.mp4: no such file.", None),
        ("pack", "workers=0 must be here: no such file.", None),
        ("pack", "a: it holds b with root= in it.mp4.", None),
        ("pack", "a: the label is 'pass decrypt=True.'", None),
        ("pack", "a: the label is 'b: workers=0 must be c'.", None),
        ("pack", "a: the key with root= is odd. Rename it.", None),
    ],
)
def test_errors_and_warnings(command, message, shown, run, monkeypatch):
    def fail(*arguments, **options):
        warnings.warn(message, stacklevel=1)
        raise ff.OptionError(message)

    monkeypatch.setattr(f"framefeed.tools.{command}", fail)

    with warnings.catch_warnings(action="always"):
        printed = run(command, *ARGUMENTS[command]).err

    assert printed == f"warning: {shown or message}\nerror: {shown or message}\n"


def test_notes_are_rewritten_but_not_paths_or_json(run, monkeypatch):
    text = "Or pass beside=True."
    report = ff.IndexReport(text, 1, 1, 1, 0, (), (text,))
    monkeypatch.setattr("framefeed.tools.index", lambda *arguments, **options: report)

    first, *_, note = run("index", "in").out.splitlines()

    assert text in first and note.endswith("Or pass --beside.")
    assert run("index", "in", "--json").out.count(text) == 2


def test_a_real_refusal_keeps_the_name_of_its_folder(run, video_path, tmp_path):
    out, other = tmp_path / "pass overwrite=True", shutil.copy(video_path, tmp_path / "other.mp4")
    ff.pack(video_path, out, workers=0)

    printed = run("pack", other, out, "--workers=0").err

    assert printed.startswith(f"error: {out}: ") and "or pass --overwrite to replace" in printed
