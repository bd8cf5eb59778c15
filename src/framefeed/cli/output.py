"""What commands share: data on standard output, progress on standard error."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from framefeed._support.terminal import escaped
from framefeed.cli.flags import with_flags

_MESSAGE_ROWS = ("note", "warning", "unreadable", "left out", "skipped")

RECOGNISED: list[str] = []
"""How the running command has read its dataset, until its report says so."""


def say_recognised(line: str) -> None:
    """A person at a terminal is told at once, in time to stop a long job; a log, in the report."""
    if sys.stderr.isatty():
        print(printable(f"read as: {line}"), file=sys.stderr)
    else:
        RECOGNISED[:] = [line]


def print_report(report: Any, rows: Iterable[tuple[str, object]], *, as_json: bool) -> None:
    """Print a report as JSON, or else its rows as two columns, of names and of values."""
    if as_json:
        print(json.dumps(report, indent=2, default=_plain))
        return
    rows = [*(("read as", line) for line in RECOGNISED), *rows]
    width = max((len(name) for name, _ in rows), default=0)
    for name, value in rows:
        text = with_flags(str(value)) if name in _MESSAGE_ROWS else value
        print(printable(f"{name:<{width}}  {text}"))


def first_rows(
    name: str, messages: Sequence[str], most: int = 20, rest: str = "--json lists"
) -> Iterator[tuple[str, str]]:
    """A row for each of the first messages, and one that counts the others."""
    yield from ((name, message) for message in messages[:most])
    if len(messages) > most:
        yield name, f"and {len(messages) - most:,} more, which {rest}"


def printable(text: str) -> str:
    """One line that the output can encode and a terminal only shows, whatever names it holds."""
    encoding = sys.stdout.encoding or "utf-8"
    return escaped(text).encode(encoding, "backslashreplace").decode(encoding)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} has no JSON form")
