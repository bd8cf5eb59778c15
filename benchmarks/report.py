"""Rewrites the tables and the chart of docs/performance.md from results.json.

Run it as `.venv-peers/bin/python -m benchmarks.report`.
"""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.results import SAVED, Result, Run, load
from benchmarks.tables import tables

DOCS = Path(__file__).parent.parent / "docs"
_TICKS = (1, 2, 5, 10, 20, 50)


def replace_block(page: str, name: str, content: str) -> str:
    """The page with new content between `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    block = f"{start}\n{content}\n{end}"
    page, count = re.subn(f"{start}.*?{end}", lambda _: block, page, flags=re.DOTALL)
    if count != 1:
        raise SystemExit(f"The page must hold {start} and {end} once.")
    return page


def conditions(runs: dict[str, Run]) -> str:
    """A paragraph for each set of conditions under which workloads ran."""
    workloads: dict[str, list[str]] = {}
    for name, run in runs.items():
        facts = run.conditions
        versions = ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
        text = (
            f"{facts['processor']}, {facts['cores']} cores, {facts['system']}; "
            f"{facts['backend']} back end; {facts['footage']}; {facts['rounds']} rounds.\n"
            f"{versions}."
        )
        workloads.setdefault(text, []).append(f"`{name}`")
    if len(workloads) == 1:
        return next(iter(workloads))
    return "\n\n".join(f"{', '.join(names)}: {text}" for text, names in workloads.items())


def draw(races: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    races = sorted(races, key=lambda race: race.value)
    figure = Figure(figsize=(7.5, 1 + 0.27 * len(races)), dpi=130, layout="constrained")
    axes = figure.subplots()
    labels = [f"{race.name} (vs {race.rival.partition(':')[0]})" for race in races]
    colours = ["#2a6fbb" if race.value >= 1 else "#c8553d" for race in races]
    axes.barh(labels, [race.value - 1 for race in races], left=1, height=0.62, color=colours)
    for row, race in enumerate(races):
        text = f"{race.value:.{2 if race.value < 10 else 0}f}\N{MULTIPLICATION SIGN}"
        low, high = _ends(race)
        axes.hlines(row, low, high, color="#111111", linewidth=1)
        axes.text(1.04 * max(high, 1), row, text, va="center", fontsize=9)
    axes.set_xscale("log")
    axes.set_xticks(_TICKS, [str(tick) for tick in _TICKS])
    ends = [end for race in races for end in _ends(race)]
    axes.set_xlim(0.85 * min(*ends, 1), 1.6 * max(ends))
    axes.axvline(1, color="#333333", linestyle="--", linewidth=1)
    axes.invert_yaxis()
    axes.margins(y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.set_title("framefeed's speed over the fastest peer's", loc="left")
    axes.set_xlabel("Times as fast (log scale): the median and range of the rounds")
    figure.savefig(path, metadata={"Software": None})


def _ends(race: Result) -> tuple[float, float]:
    return race.range or (race.value, race.value)


def main() -> None:
    runs = load(SAVED)
    results = [result for run in runs.values() for result in run.results]
    path = DOCS / "performance.md"
    page = replace_block(path.read_text(), "results", tables(results))
    path.write_text(replace_block(page, "conditions", conditions(runs)))
    draw([result for result in results if result.rival], DOCS / "benchmark.png")


if __name__ == "__main__":
    main()
