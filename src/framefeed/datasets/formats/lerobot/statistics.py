"""A dataset's statistics, as LeRobot stored them."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from framefeed.datasets.formats.lerobot.info import RobotInfo, json_lines, read_json, understanding
from framefeed.errors import SourceNotFoundError

Statistics: TypeAlias = dict[str, dict[str, NDArray[Any]]]


def read_statistics(info: RobotInfo) -> Statistics:
    """Those of the whole dataset, by feature; empty if it has none."""
    paths = ["meta/episodes_stats.jsonl"] * (info.version == "v2.1") + ["meta/stats.json"]
    for location in map(info.inside, paths):
        try:
            with understanding(location):
                if location.endswith(".jsonl"):
                    return _of_all_episodes(info, location)
                stored = read_json(location)
                return {key: _arrays(info, key, values) for key, values in stored.items()}
        except SourceNotFoundError:
            continue
    return {}


def _arrays(info: RobotInfo, key: str, values: dict[str, Any]) -> dict[str, NDArray[Any]]:
    """Those of a feature are numbers. Some writers of JSON put null for NaN, or quote them."""
    arrays = {name: np.array(value) for name, value in values.items()}
    for name, array in arrays.items():
        if key in info.features and array.dtype.kind not in "biuf":
            try:
                arrays[name] = array.astype(np.float64)
            except (TypeError, ValueError):
                raise ValueError(f"the {name} of {key} is not made of numbers") from None
    return arrays


def _of_all_episodes(info: RobotInfo, location: str) -> Statistics:
    lists: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for line in json_lines(location):
        for key, values in line["stats"].items():
            for name, value in values.items():
                lists[key][name].append(value)
    return {key: _pooled(_arrays(info, key, values)) for key, values in lists.items()}


def _pooled(episodes: dict[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    means, weights = episodes["mean"], episodes["count"].ravel()
    mean = np.average(means, axis=0, weights=weights)
    variance = np.average(episodes["std"] ** 2 + (means - mean) ** 2, axis=0, weights=weights)
    return {
        "min": episodes["min"].min(axis=0),
        "max": episodes["max"].max(axis=0),
        "mean": mean,
        "std": np.sqrt(variance),
        "count": episodes["count"].sum(axis=0),
    }
