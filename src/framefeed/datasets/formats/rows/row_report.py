"""What was assumed and left out while some lists were read, and how the user is told."""

from collections import Counter

from framefeed.datasets.dataset import warn
from framefeed.datasets.formats.folder import counted
from framefeed.datasets.formats.rows.roles import ROLES, SPANS, Roles
from framefeed.errors import DatasetError, OptionError


class RowReport:
    def __init__(self, name: str, subset: str | None, given: Roles) -> None:
        self.name, self.subset, self.given = name, subset, given
        self.kinds: dict[str, None] = {}
        self.roles: dict[tuple[str, ...], Roles] = {}  # by the names of the columns
        self.doubts: Roles = {}
        self.subsets: set[str] = set()
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def note(self, what: str, example: str) -> None:
        """Count a row towards one warning, which says `what` and shows the first example."""
        self._counts[what] += 1
        self._examples.setdefault(what, example)

    def finish(self, count: int) -> str:
        """Refuse an empty result, give the warnings, and return `Dataset.recognised`."""
        every = [*self.roles.values()][::-1]  # so that the first rows have the last word
        used = {role: each[role] for each in every for role in (*ROLES, "id") if each.get(role)}
        for role, column in self.given.items():
            if every and column is not None and role not in used:
                names = [*dict.fromkeys(name for names in self.roles for name in names)]
                raise OptionError(f"{self.name}: no column {column!r}. Choose one of {names}.")
        if not count:
            raise DatasetError(f"{self.name}: {self._why_empty()}.")
        left_out = sum(n for what, n in self._counts.items() if what.endswith("left out"))
        for what, n in self._counts.items():
            example = self._examples[what]
            warn(f"{self.name}: {n:,} of {count + left_out:,} {what}, such as {example}.")
        if "id" in used:
            used["video"] = f"{used.pop('id')} or else {used['video']}"
        roles = ", ".join(f"{role}={column}" for role, column in used.items())
        roles += "" if "label" in used else ", no label"
        if self.doubts:
            warn(f"{self.name}: it is read with {roles}, but {self._advice()}")
        return f"{' and '.join(self.kinds)}: {roles}; {counted(left_out, 'row')} left out"

    def _why_empty(self) -> str:
        if subsets := sorted(self.subsets - {""}):
            return f"no sample is in the subset {self.subset!r}. Choose one of {subsets}"
        if self.subsets:
            return f"no split or subset column to find {self.subset!r} in. Leave subset out"
        return "no video, as the list is empty. Check the path"

    def _advice(self) -> str:
        advice = "its columns could mean something else. Say what they mean, as in "
        advice += f"columns={self.given | self.doubts}"
        if nones := {role: None for role in self.doubts if role != "video"}:
            advice += f", or with None for a role that has no column: columns={self.given | nones}"
        if self.doubts.keys() & SPANS:
            advice += ". Times are in seconds, and end_frame is excluded"
        return f"{advice}."
