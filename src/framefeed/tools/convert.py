"""`convert`: a dataset, rewritten for Datumaro."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, cast

from framefeed._support.atomic import replacing
from framefeed.datasets import Dataset, Sample, open_dataset
from framefeed.datasets.dataset import describe, warn
from framefeed.datasets.formats.datumaro import KeyLike, WriteReport, generate_key
from framefeed.datasets.formats.datumaro.datumaro_dataset import DatumaroSample
from framefeed.datasets.formats.datumaro.export import Target, write
from framefeed.datasets.formats.datumaro.keys import as_key, refuse_key_as_path
from framefeed.datasets.formats.datumaro.releases import confined_id
from framefeed.errors import OptionError
from framefeed.tools.inputs import is_table, reported
from framefeed.tools.progress import Progress, no_progress


def convert(
    source: str | os.PathLike[str] | Dataset,
    out: str | os.PathLike[str],
    *,
    to: str,
    release: str | None = None,
    subset: str | None = None,
    root: str | os.PathLike[str] | None = None,
    columns: Mapping[str, str | int | None] | None = None,
    images: bool = False,
    coordinates: str = "upright",
    encryption_key: KeyLike | None = None,
    out_key_file: str | os.PathLike[str] | None = None,
    encrypt_media: bool = True,
    decrypt: bool = False,
    progress: Progress = no_progress,
) -> WriteReport:
    """Rewrite a dataset and its media in the new folder `out`, which appears whole or not at all.

    `subset`, `root`, `columns`, `images`, `coordinates` and `encryption_key` say how a path or a
    table is opened, as in `open_dataset`. The other options are those of `write_datumaro`.

        convert("export", "sealed", to="datumaro_binary", out_key_file="new.key")

    Args:
        out_key_file: Encrypt with the key in this file. If there is no such file, a new key is
            made and saved there.
        decrypt: Allow a plain copy of an encrypted dataset whose key comes from the environment.
    """
    key = new_key = key_path = None
    if out_key_file is not None:
        key_path = Path(out_key_file).expanduser()
        refuse_key_as_path(str(key_path))
        if key_path.resolve().is_relative_to(Path(out).expanduser().resolve()):
            raise OptionError(f"{key_path}: the key would travel with the data. Keep it elsewhere.")
        new_key = None if key_path.exists() else generate_key()
        key = as_key(new_key or key_path)
    target = Target.of(out, to, release, key, encrypt_media)
    if isinstance(source, str | os.PathLike) or is_table(source):
        source = open_dataset(
            cast(Any, source),
            subset=subset,
            root=root,
            columns=columns,
            images=images,
            encryption_key=encryption_key,
            coordinates=coordinates,
        )
        reported(source)
        # A key in the environment is no sign that the caller knows the data to be encrypted.
        if source.encrypted and not (key or decrypt or encryption_key):
            raise OptionError(
                f"{source.name}: this is encrypted, and the copy would not be. Give the copy a key "
                "with out_key_file=, or pass decrypt=True."
            )
    elif subset or root or columns or images or encryption_key or coordinates != "upright":
        raise OptionError(
            "subset, root, columns, images, coordinates and encryption_key apply only to a path. "
            "Pass them to open_dataset."
        )
    if key_path and new_key:
        _save(new_key, key_path)  # first, so that no dataset ever exists without its key
    try:
        name = None if "subsets" in describe(source).details else subset
        report = write({name: _counted(source, progress)}, target, source)
    except Exception:
        if key_path and new_key:
            key_path.unlink()
        raise
    for message in report.warnings:
        warn(message)
    return report


def _save(key: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial:
        with open(partial, "x", opener=lambda at, flags: os.open(at, flags, 0o600)) as file:
            file.write(key)
            file.flush()
            os.fsync(file.fileno())
        path.touch(0o600, exist_ok=False)  # another's key is never replaced


def _counted(dataset: Dataset, progress: Progress) -> Iterator[Sample]:
    total = len(dataset)
    for done, sample in enumerate(dataset, 1):
        if isinstance(dataset, Dataset) and not isinstance(sample, DatumaroSample) and sample.key:
            # A list file's keys are paths, such as ../a/b.
            sample = sample.replace(key=confined_id(sample.key))
        yield sample
        if done % max(total // 1000, 1) == 0 or done == total:
            progress("Converting", done, total)
