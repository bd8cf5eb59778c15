"""What `sheet`, `check`, `bench` and `pack` take as their source."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, TypeAlias

from framefeed._support.arguments import check_dataset
from framefeed.datasets import Sample, open_dataset
from framefeed.errors import DatasetError, FramefeedError, OptionTypeError
from framefeed.video import VideoDecoder

PathLike: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = PathLike | Sequence[PathLike] | Sample | Sequence[Sample]


def as_dataset(source: Any, options: dict[str, Any]) -> Sequence[Sample]:
    """Samples as they are, or what `open_dataset` makes of paths with its `options`."""
    source = [source] if isinstance(source, Sample) else source
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(first, str | os.PathLike):
        check_dataset(source)
        refuse_options(options)
        return source  # type: ignore[no-any-return]
    try:
        return open_dataset(source, **options)
    except DatasetError:
        is_alone = first is source or len(source) == 1
        if is_alone and os.path.isfile(first) and _is_video(first):  # oddly named
            return [Sample(os.path.abspath(first), key=os.path.basename(first))]
        raise


def refuse_options(options: dict[str, Any]) -> None:
    """With nothing to open, what is left over for `open_dataset` is a mistake."""
    for name, value in options.items():
        if value is not None:
            raise OptionTypeError(
                f"{name} is not an option here. Those of open_dataset apply only to a path or URL."
            )


def _is_video(path: PathLike) -> bool:
    try:
        with VideoDecoder(path) as video:
            return video.metadata.container != "tty"  # FFmpeg can play a text file
    except FramefeedError:
        return False
