"""What the columns of a table, or the keys of a JSON object, mean."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

from framefeed.datasets.formats.folder import RARER_VIDEO_EXTENSIONS, VIDEO_EXTENSIONS
from framefeed.errors import DatasetError, OptionError
from framefeed.sources import Source, is_url, locations
from framefeed.video.images.image_sequence import IMAGE_EXTENSIONS

Columns = Mapping[str, Sequence[Any]]
Roles = dict[str, Any]
"""The column of each role. `video` may have a list; `image` and `id` stand in for it."""

SPANS = ("start", "end", "start_frame", "end_frame")
ROLES = ("video", "label", "subset", *SPANS)
CHAT = {"conversations", "messages"}
_VIDEOS = VIDEO_EXTENSIONS | RARER_VIDEO_EXTENSIONS
MEDIA_ENDING = rf"\.(?:mp4|{'|'.join(sorted(_VIDEOS | IMAGE_EXTENSIONS))})"

# Patterns of plain names. Among several columns, the one that fits the earliest has the role.
PATH_NAMES = [
    "(file|video|clip|rel|relative)?path",
    "(video)?file(names?)?|fname",
    "(video|clip)(name)?|videos",
    "(video|content)?url|uri",
    "(youtube|video|clip)id",
]
IMAGE_NAMES = ["image(s|path|file)?"]
_ID_NAMES = ["id", "name"]
VIDEO_NAMES = PATH_NAMES + IMAGE_NAMES + _ID_NAMES
_LABEL_NAMES = [
    "labels?",
    "(label|class)(id|index|idx)|categoryid",
    "(class|action|video)label|actionclass",
    "class|cls|target",
    "(class|label|category)name",
    "category|action|activity|tag",
]
_SUBSET_NAMES = ["split", "subset"]
_OF = "(clip|segment|video|action|event|time|ts?)?"
_UNIT = "(time|timestamp|ts|m?s|m?secs?|seconds?){0,2}"
_SPAN_NAMES = {
    "start": f"{_OF}(start|begin){_UNIT}|t0|onset|from",
    "end": f"{_OF}(end|stop){_UNIT}|t1|offset|to",
    "start_frame": "(start|begin|first)frame(idx|index)?|framestart",
    "end_frame": "(end|stop|last)frame(idx|index)?|frame(end|stop)",
}
_KNOWN = re.compile("|".join([*VIDEO_NAMES, *_LABEL_NAMES, *_SUBSET_NAMES, *_SPAN_NAMES.values()]))
_NO_LABEL = re.compile(
    "caption|text|descri|prompt|sentence|title|question|answer|narration|note|duration|second"
    "|length|fps|size|frame|width|height|time(?!nt)|url|path|file|page|source|key$|^(sen|u)id$"
    r"|^(index|from|to)$|^(unnamed|indexlevel)\d"  # as pandas names a frame's index
)


@lru_cache(maxsize=1024)
def plain(name: str) -> str:
    """`Video Path`, `video_path` and `videoPath` are one name."""
    return re.sub(r"[\W_]", "", name).lower()


def named(names: Collection[str], patterns: Sequence[str]) -> list[str]:
    """The names that fit, the best first."""
    return [name for each in patterns for name in names if re.fullmatch(each, plain(name))]


def is_known(name: str) -> bool:
    is_prose = plain(name) in ("from", "to")  # a title above the table may have these
    return not is_prose and _KNOWN.fullmatch(plain(name)) is not None


def is_no_label(name: str) -> bool:
    return _NO_LABEL.search(plain(name)) is not None


def is_media(value: Any, *, stills: bool = True) -> bool:
    """Whether a value is the path of a video, or of a still. A list counts as its first item."""
    if value and isinstance(value, list):
        value = value[0]
    if not isinstance(value, str):
        return stills and isinstance(value, Source)  # bytes could be either
    name = locations.base_name(value.strip()) if "?" in value else value.strip()
    extension = name.rpartition(".")[2].lower() if "." in name else ""
    return extension in _VIDEOS or (stills and extension in IMAGE_EXTENSIONS)


def checked_columns(columns: Any) -> Roles:
    """The roles that the option `columns` gives."""
    given = {} if columns is None else columns
    if not hasattr(given, "keys") or {*given.keys()} - {*ROLES}:
        raise OptionError(
            f"columns={columns!r} must be a dict from roles to columns, such as {{'video': 'id', "
            f"'label': None}}. The roles are {', '.join(ROLES)}."
        )
    if given.get("video", "") in (None, [], ()):
        raise OptionError(f"columns={columns!r} needs a column for video, which cannot be None.")
    if len({role.endswith("frame") for role in SPANS if given.get(role) is not None}) > 1:
        raise OptionError(f"columns={columns!r} has both times and frames. Give only one kind.")
    return dict(given)


def column_of(names: Sequence[str], given: Any) -> Any:
    """The column that a user means by a name or a position, or None. A list gives a list."""
    if isinstance(given, list | tuple):
        found = [column_of(names, each) for each in given]
        return None if None in found else found
    if given is None or given in names:
        return given
    alike = [name for name in names if plain(name) == plain(str(given))]
    return _first(alike + [name for at, name in enumerate(names) if str(at) == str(given)])


def find_video(columns: Columns, given: Roles, place: str) -> Any:
    """The column that holds videos or their paths, else the best name. None if there is neither."""
    if "video" in given:
        return column_of([*columns], given["video"])
    held = {name: filled for name in columns if (filled := [*filter(None, columns[name][:50])])}
    paths = {name: sum(is_media(cell, stills=False) for cell in held[name]) for name in held}
    videos = [name for name in held if 2 * paths[name] >= len(held[name])]
    binary = [name for name in held if any(isinstance(cell, Source) for cell in held[name])]
    if found := named(binary, ["(video|clip|mp4|webm|mkv|avi|mov)(bytes|data|blob)?"]):
        return found[0]  # the video itself wins over the path or URL that it once had
    if not videos and (found := named(binary, ["bytes|data|content"])):
        return found[0]
    best = _first([found for each in VIDEO_NAMES if (found := named(videos or columns, [each]))])
    best = best or videos or [name for name in held if is_media(held[name][0])]
    if len(best) < 2:
        return _first(best)
    if all(name.endswith("_file_name") for name in best):  # Hugging Face's cameras
        return best
    raise DatasetError(
        f"{place}: either {best[0]!r} or {best[1]!r} could be the video. Pass "
        f"columns={ {'video': best[0]} }, or a list of both for two cameras."
    )


def find_label(names: list[str], given: Roles) -> Any:
    return column_of(names, given.get("label", _first(named(names, _LABEL_NAMES))))


def find_roles(columns: Columns, given: Roles, place: str) -> tuple[Roles, Roles]:
    """The roles, and the `columns` to pass for those that are in doubt."""
    roles = {role: column_of([*columns], name) for role, name in given.items()}
    video = roles["video"] = find_video(columns, given, place)
    taken = [*roles.values(), *(video if isinstance(video, list) else ())]
    free = [name for name in columns if name not in taken]
    roles["image"] = _first(named(free, IMAGE_NAMES))
    roles.setdefault("label", _first(named(free, _LABEL_NAMES)))
    roles.setdefault("subset", _first(named(free, _SUBSET_NAMES)))
    if not (video or roles["image"]):
        cause = f"no column {given['video']!r}" if "video" in given else "no column names a video"
        raise DatasetError(
            f"{place}: {cause}. Pass one of {[*columns][:12]}, as in columns={{'video': 'clip'}}, "
            'or call it "path".'
        )
    doubts = _doubts({name: columns[name][0] for name in free}, given)
    if "video" not in given and isinstance(video, str):
        ids = [name for name in named(free, VIDEO_NAMES) if not is_url(columns[name][0])]
        if is_url(columns[video][0]):
            roles["id"] = _first(ids)
        if named([video], IMAGE_NAMES) and named(ids, _ID_NAMES) and CHAT.isdisjoint(columns):
            doubts["video"] = named(ids, _ID_NAMES)[0]  # the image may be that video's thumbnail
    return roles, doubts


def _doubts(free: dict[str, Any], given: Roles) -> Roles:
    """The span and the label that the user may have meant. `free` has a cell of each column."""
    doubts: Roles = {}
    if not given.keys() & SPANS:
        found = {role: named(free, [pattern]) for role, pattern in _SPAN_NAMES.items()}
        pairs = [pair for pair in (SPANS[:2], SPANS[2:]) if found[pair[0]]]
        spans = [{role: found[role][0] for role in pair if found[role]} for pair in pairs]
        doubts = max(spans, key=len, default={})
    labels = named(free, _LABEL_NAMES)
    is_sure = named(free, _LABEL_NAMES[:-1])  # a `category` or a `tag` may be anything
    unknown = [name for name in free if not is_known(name) and not is_no_label(name)]
    others = [name for name in unknown if isinstance(free[name], str | int | float)]
    others.sort(key=lambda name: not re.search("class|label", plain(name)))
    if "label" not in given and (labels[1:] or (others and not is_sure)):
        doubts["label"] = (labels + others)[0]
    return doubts


def _first(items: list[Any]) -> Any:
    return items[0] if items else None
