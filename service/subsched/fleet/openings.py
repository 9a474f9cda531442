"""Clusters that have lately joined or returned, or may have become eligible in another way."""

from msgspec import Struct

from subsched.fleet.timers import Timers
from subsched.model.objects import Cluster, Labels, Policy, Taint


class Opening(Struct, frozen=True):
    since: float
    labels: Labels | None = None  # before; None if it was closed to all
    taints: tuple[Taint, ...] = ()  # before
    uncordoned: bool = False

    def is_new_to(self, policy: Policy) -> bool:
        """For a policy under which the cluster is eligible now: whether it was not before."""
        if (labels := self.labels) is None:
            return True
        if not any(all(rule.admits(labels) for rule in one.selector) for one in policy.subscribers):
            return True
        barring = (taint for taint in self.taints if taint.effect != "PreferNoSchedule")
        return not all(any(one.tolerates(taint) for one in policy.tolerations) for taint in barring)


class Openings:
    """Each is kept until it has lasted `stable_seconds`."""

    def __init__(self, stable_seconds: float) -> None:
        self.by_row: dict[int, Opening] = {}
        self.timers = Timers[int]()
        self.has_uncordoned = False  # at any time so far
        self._stable_seconds = stable_seconds

    def changed(self, row: int, before: Cluster | None, now: float, *, uncordoned: bool = False) -> None:
        """It is open now. `before` is None if it was closed."""
        first = self.by_row.get(row)
        first = first or (Opening(now, before.labels, before.taints) if before else Opening(now, uncordoned=uncordoned))
        self.put(row, Opening(now, first.labels, first.taints, first.uncordoned))

    def put(self, row: int, opening: Opening) -> None:
        self.by_row[row] = opening
        self.has_uncordoned |= opening.uncordoned
        self.timers.set(row, opening.since + self._stable_seconds)

    def close(self, row: int) -> None:
        self.by_row.pop(row, None)
        self.timers.cancel(row)

    def take_stable(self, now: float) -> dict[int, Opening]:
        return {row: self.by_row.pop(row) for row, _ in self.timers.take_due(now)}
