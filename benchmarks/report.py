"""Rewrites the tables and the chart of docs/performance.md from results.json.

Run it as `.venv-peers/bin/python -m benchmarks.report`.
"""

from __future__ import annotations

import re
from pathlib import Path

from benchmarks.results import SAVED, Result, Run, load
from benchmarks.tables import tables

DOCS = Path(__file__).parent.parent / "docs"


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
            f"{facts['backend']} back end; {facts['footage']}; best of {facts['rounds']} rounds.\n"
            f"{versions}."
        )
        workloads.setdefault(text, []).append(f"`{name}`")
    if len(workloads) == 1:
        return next(iter(workloads))
    return "\n\n".join(f"{', '.join(names)}: {text}" for text, names in workloads.items())


def draw(races: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 1 + 0.42 * len(races)), dpi=130, layout="constrained")
    axes = figure.subplots()
    labels = [f"{race.name}\nvs {race.rival.partition(':')[0]}" for race in races]
    bars = axes.barh(labels, [race.value for race in races], height=0.62, color="#2a6fbb")
    backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    axes.bar_label(bars, fmt="%.2f\N{MULTIPLICATION SIGN}", padding=4, bbox=backing)
    axes.axvline(1, color="#333333", linestyle="--", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(axis="y", length=0, labelsize=9)
    axes.set_title("framefeed's speed over the fastest peer's", loc="left")
    axes.set_xlabel("Times as fast; the dashed line is the peer")
    figure.savefig(path, metadata={"Software": None})


def main() -> None:
    runs = load(SAVED)
    results = [result for run in runs.values() for result in run.results]
    path = DOCS / "performance.md"
    page = replace_block(path.read_text(), "results", tables(results))
    path.write_text(replace_block(page, "conditions", conditions(runs)))
    draw([result for result in results if result.rival], DOCS / "benchmark.png")


if __name__ == "__main__":
    main()
