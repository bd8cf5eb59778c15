"""A list gives the same samples however it was saved."""

import csv
import gzip
import io
import itertools
import json
import unicodedata

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

pytestmark = pytest.mark.filterwarnings("error")

PATHS = ["cat/a.mp4", "big dog/b 1.MOV", "café/c.v2.webm", "cat/d.avi"]
KEYS = ["cat/a", "big dog/b 1", "café/c.v2", "cat/d"]
LABELS = {  # as written, as numbered, and the classes
    "numbers": ([3, 0, 12, 3], [3, 0, 12, 3], []),
    "names": (["cat", "big dog", "café", "cat"], [2, 0, 1, 2], ["big dog", "café", "cat"]),
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
TITLES = [
    "",
    "Video list\n",
    "Kinetics 400\n\n",
    "Training set, spring; second try\nExported 01/02/2024\n\n",
    "Video label list\n",
    "Name: pets\n",
    "Video\n",
    "Labels\n",
    "# path and label\n",
]


def assert_clean(dataset, folder, kind):
    _, labels, classes = LABELS[kind]
    assert [sample.video for sample in dataset] == [str(folder / path) for path in PATHS]
    assert [(sample.key, sample.label) for sample in dataset] == list(
        zip(KEYS, labels, strict=True)
    )
    assert dataset.classes == classes
    assert all(sample.fields == {} for sample in dataset)


@settings(max_examples=400, suppress_health_check=list(HealthCheck))
@given(
    kind=st.sampled_from(list(LABELS)),
    separator=st.sampled_from([",", ";", "\t", "|", ", ", " ; ", " ", "   ", "::"]),
    header=st.sampled_from(
        [
            None,
            ("path", "label"),
            ("FILENAME", "Class"),
            ("video_path", "target"),
            ("Video", "ClassLabel"),
        ]
    ),
    swapped=st.booleans(),
    quoted=st.booleans(),
    path_form=st.sampled_from(["{}", "./{}", "{root}/{}", "windows"]),
    title=st.sampled_from(TITLES),
    blank=st.sampled_from(["", "\n", "  \n", "{0}{0}\n"]),
    trailing=st.booleans(),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(ENCODINGS),
    name=st.sampled_from(["list.csv", "list.txt", "list"]),
)
@pytest.mark.slow
def test_any_mix_of_habits_gives_the_clean_samples(
    opened,
    tmp_path,
    kind,
    separator,
    header,
    swapped,
    quoted,
    path_form,
    title,
    blank,
    trailing,
    newline,
    encoding,
    name,
):
    paths = [
        path.replace("/", "\\") if path_form == "windows" else path_form.format(path, root=tmp_path)
        for path in PATHS
    ]
    rows = [*[header] * bool(header), *zip(paths, LABELS[kind][0], strict=True)]
    if swapped:
        rows = [row[::-1] for row in rows]
    cell = '"{}"' if quoted else "{}"
    lines = [separator.join(map(cell.format, row)) + separator * trailing + "\n" for row in rows]
    text = title + blank.format(separator).join(lines)

    assert_clean(opened(text.replace("\n", newline).encode(encoding), name), tmp_path, kind)


def table(kind, line="{0},{1}\n"):
    return "".join(itertools.starmap(line.format, zip(PATHS, LABELS[kind][0], strict=True)))


def objects(kind, path="path", label="label"):
    return [{path: each, label: value} for each, value in zip(PATHS, LABELS[kind][0], strict=True)]


FORMS = {
    "no final newline": lambda kind: table(kind).rstrip(),
    "tabs and spaces mixed": lambda kind: table(kind, "{0}\t{1}\n").replace("\t", " ", 1),
    "aligned": lambda kind: table(kind, "  {0:30}{1:>8}\n"),
    "Excel's hint": lambda kind: "sep=;\npath;label\n" + table(kind, "{0};{1}\n"),
    "a padded title": lambda kind: "Pets,,\n,,\npath,label,\n" + table(kind, "{0},{1},\n"),
    "pandas' index": lambda kind: ",path,label\n" + table(kind, "7,{0},{1}\n"),
    "an empty first column": lambda kind: table(kind, ",{0},{1}\n"),
    "a header in German": lambda kind: "Datei;Klasse\n" + table(kind, "{0};{1}\n"),
    "half a known header": lambda kind: "label,where\n" + table(kind, "{1},{0}\n"),
    "a name of two words": lambda kind: "Video ID  Label\n" + table(kind, "{0}  {1}\n"),
    "a commented header": lambda kind: "# path label\n" + table(kind, "{0} {1}\n"),
    "comments": lambda kind: "#cat/old.mp4,9\n" + table(kind, "{0},{1}\n# x.mp4, gone\n"),
    "two files joined": lambda kind: table(kind, "\ufeffpath,label\n{0},{1}\n"),
    "Markdown": lambda kind: "| path | label |\n|---|---|\n" + table(kind, "| {0} | {1} |\n"),
    "text cells": lambda kind: table(kind, '{0},="{1}"\n'),
    "single quotes": lambda kind: table(kind, "'{0}','{1}'\n"),
    "decomposed": lambda kind: unicodedata.normalize("NFD", table(kind)),
    "no-break spaces": lambda kind: table(kind).replace(" ", "\xa0"),
    "gzip": lambda kind: gzip.compress(table(kind).encode()),
    "JSON Lines": lambda kind: "\n\n".join(map(json.dumps, objects(kind))),
    "JSON Lines, other keys": lambda kind: "\r\n".join(
        map(json.dumps, objects(kind, "videoPath", "Class"))
    ).encode("utf-16"),
    "JSON pairs a line": lambda kind: "\n".join(json.dumps([*o.values()]) for o in objects(kind)),
    "a JSON array": lambda kind: json.dumps(objects(kind), indent=2),
    "a wrapped array": lambda kind: json.dumps({"version": 1, "data": objects(kind)}),
    "a JSON map": lambda kind: json.dumps(dict(zip(PATHS, LABELS[kind][0], strict=True))),
}


@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize("form", FORMS)
def test_other_forms_give_the_clean_samples(opened, tmp_path, form, kind):
    assert_clean(opened(FORMS[form](kind)), tmp_path, kind)


def test_windows_1252_is_read_with_a_warning(opened, tmp_path):
    with pytest.warns(UserWarning, match="line 3: not UTF-8.*'é'") as caught:
        assert_clean(opened(table("names").encode("cp1252")), tmp_path, "names")
    assert caught[0].filename.endswith("conftest.py")  # the caller, not the library


@pytest.mark.parametrize("separator", ",;\t")
def test_other_columns_are_fields_whatever_they_hold(opened, separator):
    captions = ['a "big" cat; asleep,\tstill', "two\nlines", "", "see b.mp4 too"]
    text = io.StringIO()
    rows = zip(captions, [0, 1, 2, 0], PATHS, strict=True)
    csv.writer(text, delimiter=separator).writerows([["Short Caption", "label", "path"], *rows])

    dataset = opened(text.getvalue())

    assert [sample.key for sample in dataset] == KEYS
    assert [sample.fields for sample in dataset] == [{"short_caption": each} for each in captions]


@pytest.mark.parametrize("header", ["", "path\n", "My videos\n"])
def test_paths_alone_have_no_labels(opened, header):
    dataset = opened(header + "\n".join(PATHS[1:] + PATHS[:1]))

    assert [(each.key, each.label) for each in dataset] == [(k, None) for k in KEYS[1:] + KEYS[:1]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a, b.mp4 0\nc;d.mp4 1\n", [("a, b", 0), ("c;d", 1)]),
        ("a, b.mp4\n", [("a, b", None)]),
        ("1 x.mp4\n", [("1 x", None)]),
        ("1 cat/a.mp4\n", [("cat/a", 1)]),
        ("#1.mp4 0\ncat/a.mp4 1\n", [("#1", 0), ("cat/a", 1)]),
        ("[raw] e.mp4 0\n", [("[raw] e", 0)]),
        ("old.rmvb 0\ncat/a.mp4 1\n", [("old", 0), ("cat/a", 1)]),
        ("it's.mp4,0\n", [("it's", 0)]),
        ("path frames label\nbig dog/b 1.MOV 300 4\n", [("big dog/b 1", 4)]),
        ("video id label\ncat/a.mp4 17 4\n", [("cat/a", 4)]),
        ("cat a\nbig dog d\n", [("a", 1), ("d", 0)]),
        ("cat/a 0\ncat/d 1\n", [("cat/a", 0), ("cat/d", 1)]),
        ("cat/a.mp4 class 1\ncat/d.avi class 0\n", [("cat/a", 1), ("cat/d", 0)]),
        ("video_id\na\nd\n", [("a", None), ("d", None)]),
        (",path\n5,cat/a.mp4\n", [("cat/a", None)]),
        ("cat/a.mp4 cats, dogs\n", [("cat/a", 0)]),
    ],
)
def test_odd_names_are_told_from_separators(opened, touch, text, expected):
    touch("a, b.mp4", "c;d.mp4", "1 x.mp4", "#1.mp4", "[raw] e.mp4", "old.rmvb", "it's.mp4")

    assert [(sample.key, sample.label) for sample in opened(text)] == expected
