"""`open_dataset`: finds the format of a source, and opens it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from framefeed._support.arguments import whole_or_none
from framefeed.datasets.dataset import Dataset
from framefeed.datasets.formats.datumaro import KeyLike
from framefeed.datasets.formats.interface import Format, SourcePath, name_of
from framefeed.datasets.formats.shards.tar import BLOCK
from framefeed.datasets.formats.table import FORMATS
from framefeed.datasets.saved import open_saved
from framefeed.datasets.saved.lookup import SavedDataset
from framefeed.datasets.string_table import Texts
from framefeed.errors import (
    DatasetError,
    FramefeedError,
    OptionError,
    OptionTypeError,
    SourceNotFoundError,
)
from framefeed.sources import as_source, is_url, locations, redact
from framefeed.sources.locations import PathLike

_DEFAULTS: dict[str, Any]
_DEFAULTS = {"root": None, "subset": None, "encryption_key": None, "coordinates": "upright"}
_DEFAULTS |= {"columns": None, "images": False, "episodes": None, "cameras": None, "video": None}
_REFUSALS = {
    "root": "root is only for the paths in a list file. Leave it out.",
    "subset": "{noun}s have no subsets. Name only the files of {value!r}.",
    "encryption_key": "not a Datumaro dataset. Leave encryption_key out.",
    "coordinates": "not a Datumaro dataset. Leave coordinates out.",
    "video": "not a Datumaro dataset. Leave video out.",
    "columns": "{noun}s have no columns. Leave columns out.",
    "images": "images is only for folders, separate files and lists. Leave it out.",
    "episodes": "not a LeRobot dataset, as it has no meta/info.json. Leave episodes out.",
    "cameras": "not a LeRobot dataset, as it has no meta/info.json. Leave cameras out.",
}


def open_dataset(
    source: PathLike | Iterable[PathLike],
    *,
    subset: str | Sequence[str] | None = None,
    root: PathLike | None = None,
    encryption_key: KeyLike | None = None,
    workers: int = 0,
    coordinates: str = "upright",
    columns: Mapping[str, str | int | None] | None = None,
    images: bool = False,
    episodes: Iterable[int] | None = None,
    cameras: Iterable[str] | None = None,
    video: PathLike | Mapping[str, PathLike] | None = None,
) -> Dataset:
    """The samples of a folder, list file, set of tar shards, pack, Datumaro or LeRobot dataset.

    The format is recognised from the source, and no video is decoded. If `index` has saved an
    index that still holds, the samples come from that, without listing the files again.

    Args:
        source: A path or URL, a pattern such as `"shard-{000..099}.tar"` or `"*.tar"`, or a list
            of those.
        subset: A subfolder, a value of a list's `split` column, or Datumaro subsets. None is all.
        root: The folder that the paths in a list file start from; by default the list's own.
            For Datumaro, one more folder in which media may lie.
        encryption_key: The key of an encrypted Datumaro dataset, or the path of its file.
        workers: How many shards, or parts of a Datumaro file, are read at a time while opening.
        coordinates: "stored" if Datumaro annotations were drawn without a video's rotation.
        columns: Which column of a list or table has which role. The roles are `video`, `label`,
            `subset`, `start` and `end` (in seconds or `HH:MM:SS.ff`), and `start_frame` and
            `end_frame` (which is excluded). A column is given by its name or its position from 0.
            None says that there is none. Roles that are left out are found by the columns' names.
        images: Whether stills are taken too, as videos of one frame.
        episodes: The `episode_index` of each LeRobot episode to read. None is all.
        cameras: The keys of the LeRobot cameras to read. None is all.
        video: The file that was annotated, for a Datumaro export without media. Each item becomes
            one of its frames. Several are given as a dict by subset, or by the folder in the ids.

    Raises:
        DatasetError: The source holds no video, or can be understood in more than one way.

    Example:
        >>> train = open_dataset("videos", subset="train")
        >>> sample = train[0]
    """
    options: dict[str, Any] = {"root": root, "subset": subset, "workers": workers}
    options |= {"encryption_key": encryption_key, "coordinates": coordinates, "video": video}
    options |= {"columns": columns, "images": images, "episodes": episodes, "cameras": cameras}
    for form in FORMATS:
        if form.recognises_object(source):
            return _open(form, source, f"the {form.noun}", options)
    source = locations.as_patterns(source)
    scan = partial(scan_dataset, source, **options)
    is_for_datumaro = encryption_key is not None or coordinates != "upright" or video is not None
    if is_for_datumaro or not isinstance(subset, str | None):
        return scan()
    saved = open_saved(
        source,
        root=root,
        subset=subset,
        columns=columns,
        images=images,
        scan=scan,
        reopen=open_dataset,
    )
    if isinstance(saved, SavedDataset) and (episodes is not None or cameras is not None):
        return scan()  # which refuses them, as no saved listing is of a LeRobot dataset
    return scan() if saved is None else saved


def scan_dataset(source: PathLike | Iterable[PathLike], **options: Any) -> Dataset:
    """`open_dataset`, but from the files themselves even where there is a saved index."""
    patterns = locations.as_patterns(source)
    patterns = [patterns] if isinstance(patterns, str) else patterns
    name = name_of(patterns)
    try:
        with locations.recording() as consulted:
            found = locations.expand(patterns)
            form = _common_format(found, name, is_alone=len(found) == 1 and found == patterns)
            dataset = _open(form, found, name, options)
    except FramefeedError as error:
        error.args = (redact(str(error)),)
        raise
    dataset.name = redact(dataset.name)
    dataset.listed_from = Texts(consulted) if form.records_listing else None
    return dataset


def _open(form: Format, found: object, name: str, given: dict[str, Any]) -> Dataset:
    """Check the options, and pass the format those that it takes."""
    options: dict[str, Any] = _DEFAULTS | given
    workers = whole_or_none("workers", given.get("workers"), 0, name=name, strict=False)
    options["workers"] = workers or 0
    if options["root"] is not None:
        options["root"] = locations.as_text(options["root"], "root")
    if not (form.several_subsets or isinstance(options["subset"], str | None)):
        raise OptionTypeError(f"subset={options['subset']!r} must be one name.")

    def refuse(*names: str) -> None:
        for option in names:
            default, value = _DEFAULTS[option], options[option]
            is_given = value is not None if default is None else value != default
            if option not in form.options and is_given:
                cause = _REFUSALS[option].format(noun=form.noun, value=value)
                raise OptionError(f"{name}: {cause}")

    refuse("root", "subset")
    dataset = form.open(found, name, **{option: options[option] for option in form.options})
    refuse(*_DEFAULTS)  # only now, as opening may tell where the Datumaro dataset really is
    return dataset


def _common_format(found: list[str], name: str, *, is_alone: bool) -> Format:
    examples = {_format_of(location, is_alone): location for location in reversed(found)}
    if len(examples) > 1:
        kinds = " and ".join(f"the {form.noun} {location}" for form, location in examples.items())
        raise DatasetError(f"{name}: this mixes {kinds}. Name files of one kind.")
    return next(iter(examples))


def _format_of(location: str, is_alone: bool) -> Format:
    name = locations.base_name(location)
    is_folder = not name or (not is_url(location) and os.path.isdir(location))
    path = SourcePath(location, name, is_folder, is_alone)
    for form in FORMATS:
        if form.recognises(path):
            return form
    try:
        with closing(as_source(location)) as source:
            start = source.read(0, BLOCK)
        is_folder = is_url(location) and start.lstrip().startswith(b"<")  # a web server's listing
    except SourceNotFoundError:
        is_folder = True  # in a bucket, a folder is only the start of other names
    path = SourcePath(location, name, is_folder, is_alone, None if is_folder else start)
    return next(form for form in FORMATS if form.recognises(path))
