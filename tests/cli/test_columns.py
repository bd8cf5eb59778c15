"""`--column` and `--images`, the line that says how a dataset was read, and captions."""

import json
import shlex
import shutil
import warnings

import numpy as np
import pytest
from PIL import Image

import framefeed as ff
from framefeed.cli import main

SPANS = ["--column", "start=start", "--column", "end=end"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, video_path):
    monkeypatch.chdir(tmp_path)
    shutil.copy(video_path, "a.mp4")
    (tmp_path / "list.csv").write_text("path,start,end,caption\na.mp4,0.2,0.4,A dog runs\n")

    def run(*arguments):
        with pytest.raises(SystemExit) as exit, warnings.catch_warnings(action="always"):
            main(arguments)
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "command",
    [
        "index --workers 0",
        "check --workers 0",
        "pack out --workers 0",
        "sheet out.png",
        "convert out --to datumaro",
        "bench --workers 0 --seconds 0.01 --pack-videos 0 --batch-size 1",
    ],
)
def test_each_command_takes_columns_and_says_how_it_read_them(run, command):
    name, *rest = command.split()
    line = ff.open_dataset("list.csv", columns={"start": "start", "end": "end"}).recognised

    status, out, err = run(name, "list.csv", *rest, *SPANS)

    assert (status, out.splitlines()[0].split(None, 2)) == (0, ["read", "as", line])
    assert "--column" not in err


def test_the_flags_that_a_warning_shows_can_be_pasted(run):
    _, _, warning = run("sheet", "list.csv", "out.png")
    words = shlex.split(warning[warning.index("--column") :])[:4]

    flags = [word.rstrip(".,") for word in words]
    _, out, err = run("sheet", "list.csv", "out.png", "--columns", "3", "--json", *flags)

    assert "columns=" not in warning and not err
    report = json.loads(out)
    assert (report["frame_indices"], report["captions"]) == ([[5, 7, 9]], ["A dog runs"])


def test_no_column_and_misspelt_columns(run):
    assert run("check", "list.csv", "--column", "start=", "--column", "end=none")[::2] == (0, "")
    assert run("check", "list.csv", "--column", "start")[0] == 2
    assert run("check", "list.csv", *SPANS, *SPANS)[0] == 2


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Pass columns={}.", "Pass --column none."),
        ("Use columns=, or not.", "Use --column ROLE=NAME, or not."),
        ("Use columns={'label': None, 'end': 2}.", "Use --column label=none --column end=2."),
        ("Use columns={'video': ['a b', 'c']}.", "Use --column video='a b' --column video=c."),
        ("The label is 'a columns={}.'", "The label is 'a columns={}.'"),
    ],
)
def test_columns_are_shown_as_flags(message, shown, run, monkeypatch):
    def fail(columns, **options):
        assert columns == {"video": ["a", "b"]}
        raise ff.OptionError(message)

    monkeypatch.setattr("framefeed.tools.check", fail)

    _, _, err = run("check", "list.csv", "--column", "video=a", "--column", "video=b")

    assert err == f"error: {shown}\n"


def test_images(run, tmp_path):
    (tmp_path / "stills").mkdir()
    Image.new("RGB", (16, 16)).save("stills/a.png")

    _, out, _ = run("index", "stills", "--images", "--workers", "0", "--json")

    assert json.loads(out)["num_samples"] == len(ff.open_dataset("stills", images=True)) == 1


@pytest.mark.parametrize(
    ("fields", "caption"),
    [
        ({"name": "b", "txt": "a\n"}, "a"),
        ({"caption": "", "json": {"caption": "a"}}, "a"),
        ({"short_caption": ["a", "b"]}, "a / b"),
        ({"conversations": [{"from": "human", "value": "a"}]}, "a"),
        ({"text": np.zeros(3), "note": "a"}, ""),
    ],
)
def test_which_field_is_the_caption(fields, caption, video_path, tmp_path):
    sample = ff.Sample(video_path, label=0, fields=fields)

    assert ff.sheet(sample, tmp_path / "a.png", frames=1).captions == [caption]


def test_a_long_caption_takes_three_lines(video_path, tmp_path):
    samples = [ff.Sample(video_path, fields={"txt": "word " * count}) for count in (1, 50_000)]

    short, long = (ff.sheet(sample, tmp_path / "a.png", frames=2) for sample in samples)

    assert (long.width, long.height) == (short.width, short.height + 2 * 18)


def test_tools_take_tables_and_image_sequences(video_path, tmp_path):
    table = pytest.importorskip("pyarrow").table({"clip": [str(video_path)], "t": [2.3]})
    Image.new("RGB", (16, 16)).save(tmp_path / "1.png")
    stills = ff.ImageSequence([tmp_path / "1.png"] * 2)
    cases = [(table, {"columns": {"video": "clip", "start": "t"}}, [58, 59]), (stills, {}, [0, 1])]

    for number, (source, options, frames) in enumerate(cases):
        assert ff.check(source, workers=0, **options).ok
        assert ff.sheet(source, tmp_path / "a.png", **options).frame_indices == [frames]
        for transcode in (False, True):
            out = tmp_path / f"{number}-{transcode}"
            ff.pack(source, out, workers=0, transcode=transcode, **options)
            assert ff.sheet(out, tmp_path / "a.png").frame_indices == [frames]
        with pytest.raises(ff.OptionError, match="index"):
            ff.index(source)
