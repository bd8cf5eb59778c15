"""A list that could mean two things gets a message with the line and the cause."""

import contextlib
import gzip
import random
import warnings

import pytest

import framefeed as ff

CASES = {
    "three numbers": ("cat/a.mp4 300 4\n", r"line 1.*more than a path and a label"),
    "several labels": ("cat/a.mp4 3\ncat/d.avi 1 5\n", r"line 2.*several labels.*JSON"),
    "an unnamed cell": ("path,label,\ncat/a.mp4,cats, dogs\n", r"line 2.*3 cells"),
    "a label before a lost file": ("0 cat/a.mp4\n1 2 x.mp4\n", r"line 2.*where the path begins"),
    "a name and a number": ("cat/a.mp4 cat 0\ncat/d.avi dog 1\n", r"line 1.*header"),
    "a number and a split": ("cat/a.mp4 0 train\ncat/d.avi 1 val\n", r"line 1.*header"),
    "three columns": ("cat/a.mp4,300,4\n", r"line 1.*more than a path and a label"),
    "two videos": ("cat/a.mp4,cat/d.avi\n", r"line 1.*more than a path and a label"),
    "two videos with blanks": ("cat/a.mp4 cat/d.avi\n", r"line 1"),
    "two unnamed videos": (
        "left,right,label\ncat/a.mp4,cat/d.avi,0\n",
        r"line 1.*'left' or 'right'",
    ),
    "a column twice": ("\npath,label,Label\ncat/a.mp4,0,1\n", r"line 2.*two columns.*'label'"),
    "an extra cell": ("path,label\ncat/a.mp4,0\ncat/d.avi,1,2\n", r"line 3.*3 cells"),
    "an unquoted comma": ("cat/a.mp4,0\nx, y.mp4,1\ncat/d.avi,2\n", r"line 2.*quote"),
    "a lost label": ("cat/a.mp4 0\n\ncat/d.avi\n", r"line 3.*1 cell"),
    "a lost first label": ("cat/a.mp4\ncat/d.avi,1\n", r"line 1.*1 cell"),
    "mixed separators": ("cat/a.mp4;0\ncat/d.avi,1\ncat/d.avi,1\n", r"line 1.*1 cell"),
    "a lost path": ("path,label\ncat/a.mp4,0\n,1\n", r"line 3.*names no video"),
    "a name among numbers": ("cat/a.mp4,0\ncat/d.avi,O\n", r"line 2.*'O' is a name"),
    "a decimal comma": ("cat/a.mp4;0\ncat/d.avi;1,5\n", r"line 2.*'1,5'"),
    "thousands": ("cat/a.mp4;7\ncat/d.avi;1.000\n", r"line 2.*1\.0000 or 1000"),
    "a total": ("cat/a.mp4,0\nTotal,1\n", r"line 2.*'Total'"),
    "a mistyped first row": ("cat/a.mp5,0\ncat/d.avi,1\n", r"line 1.*a\.mp5"),
    "a mistyped row under a header": ("path,label\ncat/a.mp5,0\ncat/d.avi,1\n", r"line 2.*a\.mp5"),
    "an open quote": (
        'path,note\ncat/a.mp4,"big\ncat/d.avi,small\n',
        r"line 2.*quote is not closed",
    ),
    "a doubtful comment": (
        "label,path\n#1,cat/a.mp4\n2,cat/d.avi\n",
        r"line 2.*comment or a sample",
    ),
    "half a second": (
        "label,youtube_id,time_start,time_end\na,b,0.5,10\n",
        r"line 2.*whole seconds",
    ),
    "a total below Kinetics": (
        "label,youtube_id,time_start,time_end\nTotal,,10,20\n",
        r"line 2.*names no video",
    ),
    "broken JSON": ('{"path": "cat/a.mp4"}\n{"path": cat}\n', r"line 2: not valid JSON"),
    "a cut array": ('[\n{"path": "cat/a.mp4"},\n', r"line 3.*not closed"),
    "deep JSON": ("[" * 100_000, r"line 1: not valid JSON"),
    "JSON of other things": ('{"a": 1}\n', r"line 1.*\['a'\].*\"path\""),
    "prose": ("Dear all,\nthe videos are late.\n", r"line 1.*'Dear all,'"),
    "nothing": ("\n \n", "empty"),
    "only a header": ("path,label\n", "empty"),
    "another encoding": (b"cat/a.mp4,0\n\x81\x8d.mp4,1\n", r"line 2.*0x81.*UTF-8"),
    "mixed encodings": ("é.mp4,0\n".encode() + b"\xe9.mp4,1\n", r"line 2.*0xe9.*UTF-8"),
    "a NUL": ("cat/a.mp4,0\ncat/d.avi\0,1\n", r"line 2.*NUL"),
    "a cut gzip": (gzip.compress(b"cat/a.mp4,0\n" * 9)[:-6], "cannot be decompressed"),
    "a workbook": (b"PK\x03\x04\x14\x00", "workbook.*CSV"),
    "a picture": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a list.*PNG"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_message_names_the_line_and_the_cause(opened, case):
    content, message = CASES[case]

    with pytest.raises(ff.DatasetError, match=rf"(?s)list\.csv\b.*{message}"):
        opened(content)


def test_a_huge_list_is_refused(opened, monkeypatch):
    monkeypatch.setenv("FRAMEFEED_MAX_LIST_BYTES", "5")

    with pytest.raises(ff.LimitError, match="FRAMEFEED_MAX_LIST_BYTES"):
        opened("cat/a.mp4 0\n")


@pytest.mark.slow
def test_mangled_lists_open_or_raise_our_own_error(opened):
    rng = random.Random(0)
    seeds = [each for each, _ in CASES.values() if isinstance(each, str) and len(each) < 200]
    pieces = [*",;|\t \n\"'#[]{}:\\\0.", "path", "label", "id", ".mp4", "1e999", "\\ud800", "é"]
    accepted = 0
    for _ in range(1500):
        text = rng.choice(seeds)
        for _ in range(rng.randint(1, 4)):
            at = rng.randint(0, len(text))
            text = text[:at] + rng.choice(pieces) + text[at + rng.choice([0, 0, 1, 5]) :]
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ff.FramefeedError):
            accepted += bool(list(opened(text)))

    assert accepted > 50
