"""What the columns of a table, or the keys of a JSON object, mean."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from framefeed.datasets.formats.folder import (
    RARER_VIDEO_EXTENSIONS,
    VIDEO_EXTENSIONS,
)
from framefeed.errors import DatasetError
from framefeed.sources import Source, is_url, locations
from framefeed.video.images.image_sequence import IMAGE_EXTENSIONS

Columns = Mapping[str, Sequence[Any]]
Roles = dict[str, Any]
"""The column of each role. `video` may have a list; `image` and `id` stand in for it."""

_VIDEOS = VIDEO_EXTENSIONS | RARER_VIDEO_EXTENSIONS
MEDIA_ENDING = rf"\.(?:mp4|{'|'.join(sorted(_VIDEOS | IMAGE_EXTENSIONS))})"
SPANS = ("start", "end", "start_frame", "end_frame")
_OF = "(clip|segment|video|action|event|time|ts?)?"
_UNIT = "(time|timestamp|ts|m?s|m?secs?|seconds?){0,2}"
_BYTES = re.compile("(video|clip|mp4|webm|mkv|avi|mov)(bytes|data|blob)?|(bytes|data|content)")
# Patterns of plain names. Among several columns, the one that fits the earliest has the role.
_NAMES = {
    "video": (
        "(file|video|clip|rel|relative)?path",
        "(video)?file(names?)?|fname",
        "(video|clip)(name)?|videos",
        "(video|content)?url|uri",
        "(youtube|video|clip)id",
        "image(s|path|file)?",
        "id",
        "name",
    ),
    "label": (
        "labels?",
        "(label|class)(id|index|idx)|categoryid",
        "(class|action|video)label|actionclass",
        "class|cls|target",
        "(class|label|category)name",
        "category|action|activity|tag",
    ),
    "subset": ("split", "subset"),
    "start": (f"{_OF}(start|begin){_UNIT}|t0|onset|from",),
    "end": (f"{_OF}(end|stop){_UNIT}|t1|offset|to",),
    "start_frame": ("(start|begin|first)frame(idx|index)?|framestart",),
    "end_frame": ("(end|stop|last)frame(idx|index)?|frame(end|stop)",),
}
_NO_LABEL = re.compile(
    "caption|text|descri|prompt|sentence|title|question|answer|narration|note|duration|second"
    "|length|fps|size|frame|width|height|time(?!nt)|url|path|file|page|source|key$|^(sen|u)id$"
    r"|^(index|from|to)$|^(unnamed|indexlevel)\d"  # as pandas names a frame's index
)


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """`Video Path`, `video_path` and `videoPath` are one name."""
    return re.sub(r"[\W_]", "", name).lower()


def named(names: Collection[str], role: str, ranks: slice = slice(None)) -> list[str]:
    """Those that suggest a role, the best first."""
    return [n for each in _NAMES[role][ranks] for n in names if re.fullmatch(each, plain(n))]


def is_known(name: str) -> bool:
    is_prose = plain(name) in ("from", "to")  # a title above the table may have these
    return not is_prose and any(named([name], role) for role in _NAMES)


def is_no_label(name: str) -> bool:
    return _NO_LABEL.search(plain(name)) is not None


def is_media(value: Any, *, stills: bool = True) -> bool:
    """Whether a value is, or is the path of, a video or a still. A list counts as its first."""
    if not isinstance(value := value[0] if value and isinstance(value, list) else value, str):
        return stills and isinstance(value, Source)
    name = locations.base_name(value.strip()) if "?" in value else value.strip()
    extension = name.rpartition(".")[2].lower() if "." in name else ""
    return extension in _VIDEOS or (stills and extension in IMAGE_EXTENSIONS)


def _is_bytes(cell: Any) -> bool:
    return isinstance(cell, Source)


def column_of(names: Sequence[str], given: Any) -> Any:
    """The column that a user means by a name or a position, or None."""
    if isinstance(given, list | tuple):
        return None if None in (found := [column_of(names, each) for each in given]) else found
    alike = [name for name in names if given is not None and plain(name) == plain(str(given))]
    numbered = [name for at, name in enumerate(names) if str(at) == str(given)]
    return given if given in names else next(iter(alike + numbered), None)


def find_video(columns: Columns, given: Roles, place: str) -> Any:
    """The column that holds videos' paths, else the best name. None if there is neither."""
    if "video" in given:
        return column_of(list(columns), given["video"])
    held = {name: [*filter(None, cells[:50])] for name, cells in columns.items()}
    found = {name: sum(is_media(each, stills=False) for each in held[name]) for name in held}
    videos = [name for name in held if 2 * found[name] >= len(held[name]) > 0]
    for name in held:  # the video itself wins over the path or URL that it once had
        is_named = _BYTES.fullmatch(plain(name))
        if is_named and (is_named[1] or not videos) and any(map(_is_bytes, held[name])):
            return name
    stills = [name for name in held if any(map(is_media, held[name][:1]))]
    first = (named(videos or columns, "video", slice(at, at + 1)) for at in range(8))
    if len(best := next(filter(None, first), videos or stills)) < 2:
        return best[0] if best else None
    if all(name.endswith("_file_name") for name in best):  # Hugging Face's cameras
        return best
    raise DatasetError(
        f"{place}: either {best[0]!r} or {best[1]!r} could be the video. Pass "
        f"columns={ {'video': best[0]} }, or a list of both for two cameras."
    )


def find_roles(columns: Columns, given: Roles, place: str) -> tuple[Roles, Roles]:
    """The roles, and the `columns` to pass for those that are in doubt."""
    roles = {role: column_of(list(columns), name) for role, name in given.items()}
    video = roles["video"] = find_video(columns, given, place)
    taken = [*roles.values(), *(video if isinstance(video, list) else ())]
    free = [name for name in columns if name not in taken]
    roles["image"] = next(iter(named(free, "video", slice(5, 6))), None)
    if "video" in given and not (video or roles["image"]):
        raise DatasetError(f"{place}: no column {given['video']!r}. Choose one of {[*columns]}.")
    if not (video or roles["image"]):
        raise DatasetError(
            f"{place}: none of the columns {list(columns)[:12]} names a video. Call that one "
            """"path", or pass its name as in columns={'video': 'clip'}."""
        )
    if "video" not in given and isinstance(video, str) and is_url(columns[video][0]):
        roles["id"] = next((n for n in named(free, "video") if not is_url(columns[n][0])), None)
    labels = named(free, "label")
    roles.setdefault("label", next(iter(labels), None))
    roles.setdefault("subset", next(iter(named(free, "subset")), None))
    spans = [
        {role: found[0] for role in pair if (found := named(free, role))}
        for pair in (SPANS[:2], SPANS[2:])
        if named(free, pair[0]) and not given.keys() & SPANS
    ]
    doubts = max(spans, key=len, default={})
    others = [name for name in free if not is_known(name) and not is_no_label(name)]
    others = [name for name in others if isinstance(columns[name][0], str | int | float)]
    others.sort(key=lambda name: not re.search("class|label", plain(name)))
    is_weak = labels == named(free, "label", slice(-1, None))
    if "label" not in given and (labels[1:] or (is_weak and others)):
        doubts["label"] = [*labels, *others][0]
    is_still = "video" not in given and named([str(video)], "video", slice(5, 6))
    ids = named(free, "video", slice(6, None))
    if is_still and ids and not {"conversations", "messages"} & {*columns}:
        doubts["video"] = ids[0]  # the image may be only the thumbnail of that video
    return roles, doubts
