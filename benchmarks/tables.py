"""Results as Markdown, for the terminal and for the docs."""

from __future__ import annotations

from benchmarks.results import Result
from benchmarks.timing import OURS


def tables(results: list[Result], *, tasks: bool = True) -> str:
    """The races against rivals, the other figures, and the notes on both."""
    races = [_race_row(result) for result in results if result.rival]
    figures = [_figure_row(result) for result in results if not result.rival]
    if not tasks:
        for row in races:
            del row["Request"]
    notes = [f"- `{result.name}`: {note}." for result in results for note in result.notes]
    return "\n\n".join(filter(None, (_table(races), _table(figures), "\n".join(notes))))


def _race_row(result: Result) -> dict[str, str]:
    return {
        "Workload": f"`{result.name}`",
        "Request": result.task,
        "framefeed, ms": _digits(result.milliseconds[OURS]),
        "Fastest peer": result.rival,
        "Peer, ms": _digits(result.milliseconds[result.rival]),
        "Speed-up": f"{result.value:.2f}",
        "Range": _range(result),
        "Target": _target(result),
        "Over floor": f"{result.over_floor:.2f}" if result.over_floor else "",
    }


def _figure_row(result: Result) -> dict[str, str]:
    return {
        "Workload": f"`{result.name}`",
        "Figure": result.task,
        "Measured": _digits(result.value),
        "Range": _range(result),
        "Target": _target(result),
    }


def _range(result: Result) -> str:
    return " to ".join(map(_digits, result.range or ()))


def _target(result: Result) -> str:
    bound = "at most " if result.at_most else ""
    return f"{bound}{result.target:g}{'' if result.met else ' (missed)'}"


def _digits(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _table(rows: list[dict[str, str]]) -> str:
    if not rows:
        return ""
    widths = {title: max(len(title), *(len(row[title]) for row in rows)) for title in rows[0]}
    head = [{title: title for title in widths}, {title: "-" * n for title, n in widths.items()}]
    return "\n".join(
        "| " + " | ".join(row[title].ljust(width) for title, width in widths.items()) + " |"
        for row in head + rows
    )
