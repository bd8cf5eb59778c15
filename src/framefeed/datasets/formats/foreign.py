"""Annotation formats that are not read, and how to get them in."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import closing

from framefeed.errors import SourceError
from framefeed.sources import as_source, locations

_DATUMARO_NAMES = {"COCO": "coco", "MOT": "mot_seq", "CVAT XML": "cvat"}
_ADVICE = {
    "zip": (
        "this looks like a zipped CVAT export. Unzip it, and open the folder. It must have been "
        'exported in the "Datumaro 1.0" format, with its images.'
    ),
    "Datumaro": (
        "this looks like a Datumaro dataset. Pass the folder that holds `annotations`, alone; it "
        "must be on this machine."
    ),
}
_SNIFFED_BYTES = 1 << 16
_MAX_SNIFFED_FILES = 4
_MOT_FILE = re.compile(r"(^|/)(seqinfo\.ini|gt/gt\.txt|det/det\.txt)$")
_TELLING_NAME = re.compile(r"(annotation|coco|instances|labels).*\.(json|xml)$|\.zip$", re.I)
_MARKS = {
    "zip": re.compile(rb"annotations(\.xml|/[^/]+\.json)|gt/gt\.txt|obj\.names"),
    "CVAT XML": re.compile(rb"<annotations>\s*<(version|meta|image|track)\b"),
    "Datumaro": re.compile(
        rb'"dm_format_version"|"categories"\s*:\s*\{\s*(\}|"(label|mask|points)")'
    ),
    "COCO": re.compile(
        rb'"(licenses|iscrowd|supercategory|category_id)"\s*:|"images"\s*:\s*\[\s*\{'
    ),
}
_KINDS = {"zip": ["zip"], "xml": ["CVAT XML"], "json": ["Datumaro", "COCO"]}


def conversion_advice(kind: str) -> str:
    """What follows a file's name in a message. `kind` is "COCO", "MOT", "CVAT XML" or "zip"."""
    return _ADVICE.get(kind) or (
        f"this looks like {kind}, whose annotations are not read. Export the task from CVAT in the "
        '"Datumaro 1.0" format and unzip it, or convert it with `datum convert -if '
        f"{_DATUMARO_NAMES[kind]} -i FOLDER -f datumaro -o OUT -- --save-media`. Then open that "
        "folder."
    )


def foreign_annotations(folder: str, files: Iterable[str]) -> str | None:
    """A message about the first of a folder's files that is of such a format, if one is."""
    candidates = []
    for path in files:
        if _MOT_FILE.search(path):
            return f"{path}: {conversion_advice('MOT')}"
        if _TELLING_NAME.search(path):
            candidates.append(path)
    for path in candidates[:_MAX_SNIFFED_FILES]:
        extension = path.rpartition(".")[2].lower()
        content = peek(locations.join(folder, path), end=extension == "zip")
        for kind in _KINDS[extension]:
            if _MARKS[kind].search(content):
                return f"{path}: {conversion_advice(kind)}"
    return None


def peek(location: str, *, end: bool = False) -> bytes:
    """The start or the end of a file that may tell what a folder is; empty if it is unreadable."""
    try:
        with closing(as_source(location)) as source:
            return source.read(max(source.size - _SNIFFED_BYTES, 0) if end else 0, _SNIFFED_BYTES)
    except SourceError:
        if "://" in location:  # a server's bad moment must not change what the folder means
            raise
        return b""
