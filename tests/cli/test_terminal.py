"""File names and labels reach a terminal as text."""

import io
import sys

import pytest

from framefeed._support.progress_bar import progress_bar
from framefeed._support.warning import warn
from framefeed.cli.app import main
from tests.support.writing import write_video

NAME = "a\x1b]0;b\x07\nerror: c\r\x9b\u202ed"
SHOWN = r"a\x1b]0;b\x07\nerror: c\r\x9b\u202ed"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("names") / NAME
    write_video(folder / NAME / f"{NAME}.mp4", 10)
    (folder / NAME / f"bad {NAME}.mp4").write_bytes(b"no video")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(
    "line",
    [
        "probe {video}",
        "probe {video} {video}",
        "probe {folder}",
        "check {folder} --workers 0",
        "index {folder} --workers 0",
        "pack {folder} {out} --workers 0",
        "sheet {folder} {out}.png",
        "bench {folder} --seconds 0.1 --workers 0 --pack-videos 0",
        "convert {folder} {out} --to datumaro",
    ],
)
def test_every_command_shows_names_as_text(line, folder, tmp_path, capfd):
    paths = {"folder": folder, "video": folder / NAME / f"{NAME}.mp4", "out": tmp_path / NAME}

    with pytest.raises(SystemExit):
        main([word.format(**paths) for word in line.split()])

    text = "".join(capfd.readouterr())
    assert r"\x1b]0;b" in text
    assert text.replace("\n", "").isprintable() and "\nerror: c" not in text


def test_a_warning_shows_names_as_text():
    with pytest.warns(UserWarning) as caught:
        warn(NAME)

    assert str(caught[0].message) == SHOWN


def test_a_progress_bar_shows_names_as_text(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")

    with progress_bar() as advance:
        advance(NAME, 1, 1)

    assert SHOWN in terminal.getvalue()
