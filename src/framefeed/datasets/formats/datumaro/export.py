"""`write_datumaro`: samples to a dataset that Datumaro reads."""

from __future__ import annotations

import numbers
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from framefeed._support.atomic import replacing
from framefeed.annotations import kinds
from framefeed.annotations.json_form import plain
from framefeed.datasets.dataset import Description, describe, warn
from framefeed.datasets.formats.datumaro import model, releases
from framefeed.datasets.formats.datumaro.binary.datum_writing import BinaryWriter
from framefeed.datasets.formats.datumaro.datumaro_dataset import DatumaroSample
from framefeed.datasets.formats.datumaro.json_writing import JsonWriter
from framefeed.datasets.formats.datumaro.keys import Key, KeyLike, as_key
from framefeed.datasets.formats.datumaro.media import Video
from framefeed.datasets.formats.datumaro.media_copying import MediaCopier
from framefeed.datasets.sample import Sample
from framefeed.errors import DatasetError, OptionError, OptionTypeError

FORMATS = ("datumaro_binary", "datumaro")
_DEFAULT_SUBSET = "default"


@dataclass(frozen=True)
class WriteReport:
    """What `write_datumaro` or `convert` wrote. `subsets` has the number of items in each."""

    path: Path
    format: str
    release: str
    encrypted: bool
    subsets: dict[str, int]
    num_media_files: int
    warnings: list[str]


class Target(NamedTuple):
    """The options of a write, checked."""

    path: Path
    format: str
    release: releases.Release
    key: Key | None
    encrypt_media: bool

    @classmethod
    def of(
        cls, out: str | os.PathLike[str], to: str, release: str | None, key: Key | None, media: bool
    ) -> Target:
        if to not in FORMATS:
            raise OptionError(f"to={to!r} is not a format. Choose {' or '.join(FORMATS)}.")
        if key is not None and to != "datumaro_binary":
            raise OptionError("Only datumaro_binary can be encrypted. Choose it, or give no key.")
        path = Path(out).expanduser()
        if path.exists() and not (path.is_dir() and not any(path.iterdir())):
            raise OptionError(f"{path}: already exists, and is never replaced. Name a new folder.")
        chosen = releases.choose_release(release, encrypted=key is not None)
        return cls(path, to, chosen, key, media and key is not None)


def write_datumaro(
    samples: Iterable[Sample] | Mapping[str, Iterable[Sample]],
    out: str | os.PathLike[str],
    *,
    to: str = "datumaro_binary",
    release: str | None = None,
    encryption_key: KeyLike | None = None,
    encrypt_media: bool = True,
    categories: Mapping[str, Any] | Sequence[str] | None = None,
    infos: Mapping[str, Any] | None = None,
) -> WriteReport:
    """Write samples and their media as a new Datumaro dataset, which appears whole or not at all.

    A sample with an `anchor` becomes a video frame, an image file an image, and any other a clip
    of its `frame_range`. Its `key` becomes the id, and its `fields` the attributes.

    Args:
        samples: A dataset, or a dict of them by subset.
        to: "datumaro_binary" or "datumaro", which is JSON.
        release: The Datumaro that is to read it, such as "1.10"; by default the newest that can.
        encryption_key: A key from `generate_key`, or the path of a file that holds one.
        encrypt_media: Whether a key also encrypts images. Datumaro needs other media plain.
        categories: The names of the labels, or a dict like `dataset.categories`. As with `infos`,
            the default is the dataset's own.

    Example:
        >>> frame = Sample("street.mp4", key="a", anchor=7, annotations=[Bbox(4, 2, 9, 9, label=0)])
        >>> write_datumaro([frame], "streets", categories=["car"]).subsets
        {'default': 1}
    """
    key = None if encryption_key is None else as_key(encryption_key)
    target = Target.of(out, to, release, key, encrypt_media)
    groups: Mapping[Any, Any] = samples if isinstance(samples, Mapping) else {None: samples}
    report = write(groups, target, next(iter(groups.values()), None), categories, infos)
    for message in report.warnings:
        warn(message)
    return report


def write(
    groups: Mapping[str | None, Iterable[Sample]],
    target: Target,
    dataset: Any,
    categories: Any = None,
    infos: Any = None,
) -> WriteReport:
    """The samples under the name None keep their own subsets. `dataset` supplies defaults."""
    if isinstance(dataset, list | tuple) and dataset and isinstance(dataset[0], DatumaroSample):
        dataset = dataset[0].dataset
    described = describe(dataset)
    try:
        header = _header(described, categories, infos)
    except model.MALFORMED as error:
        cause = f"the categories or infos are not valid: {error}"
        raise OptionError(f"{target.path}: {cause}.") from None
    with replacing(target.path.resolve()) as folder, ExitStack() as files:
        (folder / "annotations").mkdir(parents=True)
        job = _Export(target, folder, files, model.class_names(header.categories))
        for name, samples in groups.items():
            for subset in described.details.get("subsets", ()) if name is None else [name]:
                job.declare(subset)
            for sample in samples:
                job.add(sample, name)
        job.finish(header)
    counts = {name: len(subset.ids) for name, subset in sorted(job.subsets.items())}
    encrypted, release = target.key is not None, str(target.release)
    return WriteReport(
        target.path, target.format, release, encrypted, counts, job.media.copied, job.warnings()
    )


def _header(dataset: Description, categories: Any, infos: Any) -> model.Header:
    if categories is None:
        categories = dataset.details.get("categories") or dataset.classes or {}
    if isinstance(categories, str):
        raise ValueError("the names of the labels must be in a list")
    if not isinstance(categories, Mapping):
        categories = {"label": {"labels": [{"name": name} for name in categories]}}
    categories = model.complete_categories(plain(categories))
    names = model.class_names(categories)
    if len(set(names) - {""}) != len(names):
        raise ValueError("the names of the labels must differ, and not be empty")
    infos = plain(dict(dataset.details.get("infos", {}) if infos is None else infos))
    media_type = model.MEDIA_NUMBERS.get(dataset.details.get("media_type", ""), model.NO_MEDIA)
    return model.Header(infos, categories, media_type)


class _Subset(NamedTuple):
    writer: BinaryWriter | JsonWriter
    body: BinaryIO
    ids: set[str]


class _Export:
    def __init__(self, target: Target, folder: Path, files: ExitStack, classes: list[str]) -> None:
        self._target, self._folder, self._files = target, folder / "annotations", files
        self._labels = {name: number for number, name in enumerate(classes)}
        self._kinds: set[int] = set()
        self._warnings: dict[str, str] = {}  # one on each topic
        self.subsets: dict[str, _Subset] = {}
        media_key = target.key if target.encrypt_media else None
        self.media = MediaCopier(str(folder), target.release, media_key)

    def declare(self, name: str) -> _Subset:
        if name not in self.subsets:
            if not isinstance(name, str) or name[:1] in ("", ".") or {"/", "\\", "\0"} & set(name):
                raise OptionError(f"{name!r} cannot name a subset, as it must name a file.")
            _, form, release, key, encrypt_media = self._target
            writer = (
                JsonWriter() if form == "datumaro" else BinaryWriter(release, key, encrypt_media)
            )
            body = self._files.enter_context((self._folder / f".{name}.body").open("x+b"))
            self.subsets[name] = _Subset(writer, body, set())
        return self.subsets[name]

    def add(self, sample: Sample, name: str | None) -> None:
        if not isinstance(sample, Sample):
            raise OptionTypeError(f"{sample!r:.80} is not a Sample. Wrap each video in one.")
        name = name or sample.subset or _DEFAULT_SUBSET
        subset = self.declare(name)
        item_id = str(len(subset.ids) if sample.key is None else sample.key).replace("\\", "/")
        try:
            if not item_id or item_id in subset.ids:
                raise ValueError(f"each item of the subset {name!r} needs a key of its own")
            annotations = self._annotations(sample)
            media = self.media.copy(sample, item_id, name)
            item = model.Item(item_id, name, media, dict(sample.fields), annotations)
            subset.writer.add(item, subset.body)
        except (DatasetError, OSError):
            raise
        except (*model.MALFORMED, TypeError) as error:
            raise OptionError(
                f"{self._target.path}: {sample!r} cannot be written: {error}."
            ) from None
        subset.ids.add(item_id)
        self._kinds.add(model.MEDIA_NUMBERS["none" if media is None else media.kind])
        self._note_losses(sample, item)

    def _note_losses(self, sample: Sample, item: model.Item) -> None:
        """Prepare a warning for each way in which the item falls short of its sample."""
        _, form, release, key, _ = self._target
        if key is None and sample.encrypted:
            self._warnings["plain"] = (
                "this copy of encrypted data is NOT encrypted. Give it a key if need be"
            )
        if release >= releases.WITH_CONFINED_IDS and releases.confined_id(item.id) != item.id:
            self._warnings["id"] = (
                f"Datumaro 1.13.12 refuses a dataset with an id such as {item.id!r}, as it could "
                "lead out of a folder. Change those keys, or use an earlier release"
            )
        has_ids = form == "datumaro" or release >= releases.WITH_OBJECT_IDS
        if not has_ids and any(each.object_id >= 0 for each in item.annotations):
            self._warnings["objects"] = f"object ids are left out, as Datumaro {release} has none"
        is_clip = isinstance(item.media, Video) and item.media.start_frame != item.media.end_frame
        if is_clip and sample.timeline is not None and sample.annotations:
            self._warnings["clip"] = (
                f"{sample!r} has no anchor, so the annotations of its one frame are written as "
                "those of a whole clip. Keep its anchor, or give it annotations=[]"
            )

    def _annotations(self, sample: Sample) -> list[kinds.Annotation]:
        annotations, label = list(sample.annotations), sample.label
        annotations = list(map(self._writable, annotations))
        label = self._labels.get(label, label) if isinstance(label, str) else label
        stated = [each.label for each in annotations if isinstance(each, kinds.Label)]
        if stated and isinstance(label, numbers.Integral) and label not in stated:
            self._warnings["label"] = (
                f"the label of {sample!r} is left out, as its Label annotations say otherwise. "
                "Change those too"
            )
        elif label is not None and not stated:
            if not isinstance(label, numbers.Integral):
                raise ValueError("its label must be a whole number, or a name in categories=")
            annotations.insert(0, kinds.Label(int(label)))
        return annotations

    def _writable(self, annotation: kinds.Annotation) -> kinds.Annotation:
        """The annotation as it is written, with a warning if Datumaro has no such type."""
        if isinstance(annotation, kinds.RotatedBbox):
            self._warnings["rotated"] = (
                "each RotatedBbox is written as a Bbox with CVAT's rotation attribute, as "
                "Datumaro's formats have no such type"
            )
            annotation = annotation.as_bbox()
        elif isinstance(annotation, kinds.Skeleton | kinds.UnknownAnnotation):
            is_skeleton, name = isinstance(annotation, kinds.Skeleton), str(annotation.type)
            if self._target.format == "datumaro":
                reader = "Datumaro outside CVAT" if is_skeleton else "Datumaro"
                outcome = f'{reader} may refuse them. Write for it with to="datumaro_binary"'
            else:
                outcome = f"Datumaro will see them as {'points' if is_skeleton else 'captions'}"
            self._warnings[f"type {name}"] = f"{name!r:.60} annotations are kept, but {outcome}"
        _check(annotation, self._target.release)
        return annotation

    def finish(self, header: model.Header) -> None:
        if not header.media_type or not model.media_type_allows(header.media_type, self._kinds):
            header = header._replace(media_type=model.narrowest_media_type(self._kinds))
        if self._target.format == "datumaro" and len(self._kinds - {model.NO_MEDIA}) > 1:
            header = header._replace(media_type=model.ANY_MEDIA)  # its JSON reader is stricter
        if not self.subsets:
            self.declare(_DEFAULT_SUBSET)  # or the categories would be lost
        for name, (writer, body, _) in self.subsets.items():
            writer.end(body)
            body.seek(0)
            with (self._folder / f"{name}{writer.extension}").open("xb") as file:
                file.write(writer.start(header))
                shutil.copyfileobj(body, file)
                file.flush()
                os.fsync(file.fileno())
            body.close()
            os.remove(body.name)

    def warnings(self) -> list[str]:
        target, media, found = self._target, self.media, []
        if target.encrypt_media and media.left_plain:
            found.append(
                "videos, point clouds and their images are NOT encrypted, as Datumaro could not "
                f"read them. Protect those files ({media.left_plain:,}) in another way"
            )
        if media.missing:
            found.append(
                f"media files are missing ({len(media.missing):,}), such as {media.missing[0]}. "
                "Their items are written without them"
            )
        return [f"{target.path}: {message}." for message in [*found, *self._warnings.values()]]


def _check(annotation: Any, release: releases.Release) -> None:
    """Refuse what a reader would refuse, as the fields can be changed after they were checked."""
    if not isinstance(annotation, kinds.Annotation) or not hasattr(annotation, "type"):
        raise ValueError(f"{annotation!r:.60} is not an annotation such as Bbox")
    if not isinstance(annotation.attributes, (dict, Mapping)):
        raise ValueError("attributes must be a dict")
    label = annotation.label if isinstance(annotation, kinds.Labelled) else None
    if not hasattr(label, "__index__") and (label is not None or annotation.type == "label"):
        raise ValueError(f"label={label!r} must be a position among the categories")
    if isinstance(annotation, kinds.Shape):
        count = len(annotation.points)
        if count % 2 or count != (annotation.num_coordinates or count):
            raise ValueError(f"a {annotation.type} cannot have {count} coordinates")
        if isinstance(annotation, kinds.Polygon) and count < 6:
            raise ValueError("a polygon needs three points")
        if isinstance(annotation, kinds.Points) and 2 * len(annotation.visibility) != count:
            raise ValueError("each point needs a visibility")
        if isinstance(annotation, kinds.Cuboid2D):
            release.require(releases.WITH_CUBOID_2D, "cuboid_2d annotations")
