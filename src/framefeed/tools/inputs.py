"""What `sheet`, `check`, `bench` and `pack` take as their source."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeAlias

from framefeed._support.arguments import check_dataset
from framefeed.datasets import Dataset, Sample, open_dataset
from framefeed.datasets.formats.table import FORMATS
from framefeed.errors import DatasetError, FramefeedError, OptionTypeError
from framefeed.loading import Loader
from framefeed.video import VideoDecoder
from framefeed.video.images.image_sequence import ImageSequence

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathLike | Sequence[PathLike] | Sample | Sequence[Sample] | ImageSequence

_listener: ContextVar[Callable[[str], object] | None] = ContextVar("listener", default=None)


@contextmanager
def reporting_to(listener: Callable[[str], object]) -> Iterator[None]:
    """Pass `listener` the `recognised` line of the dataset that a tool opens."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def reported(dataset: Dataset) -> Dataset:
    """The same dataset, once any listener knows how it was read."""
    if dataset.recognised and (listener := _listener.get()) is not None:
        listener(dataset.recognised)
    return dataset


def is_table(source: object) -> bool:
    """Whether it is a table in memory, which `open_dataset` takes."""
    return any(form.recognises_object(source) for form in FORMATS)


def as_dataset(source: Any, options: dict[str, Any]) -> Sequence[Sample]:
    """Samples as they are, or what `open_dataset` makes of paths or a table with `options`."""
    if is_table(source):
        return reported(open_dataset(source, **options))
    if isinstance(source, ImageSequence):
        source = Sample(source, key=source.name)
    source = [source] if isinstance(source, Sample) else source
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(first, str | os.PathLike):
        check_dataset(source)
        refuse_options(options)
        return source  # type: ignore[no-any-return]
    try:
        return reported(open_dataset(source, **options))
    except DatasetError:
        is_alone = first is source or len(source) == 1
        if is_alone and os.path.isfile(first) and _is_video(first):  # oddly named
            return [Sample(os.path.abspath(first), key=os.path.basename(first))]
        raise


def refuse_options(options: dict[str, Any]) -> None:
    """With nothing to open, what is left over for `open_dataset` is a mistake."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise OptionTypeError(
                f"{name} is not an option here. Those of open_dataset apply only to a path or URL."
            )


def _is_video(path: PathLike) -> bool:
    try:
        with VideoDecoder(path) as video:
            return video.metadata.container != "tty"  # FFmpeg can play a text file
    except FramefeedError:
        return False


class ReportingLoader(Loader):
    """A `Loader` for tools that report unreadable samples themselves, so it does not."""

    _watches_skips = False
