"""Clusters that have lately joined or returned, or may have become eligible in another way."""

import math

from msgspec import Struct
from msgspec.structs import replace

from subsched.fleet.timers import Timers
from subsched.model.objects import Cluster, Labels, Policy, Taint

MAX_OPENINGS = 8  # of one cluster; a further one prolongs the last


class Opening(Struct, frozen=True):
    since: float
    labels: Labels | None = None  # before; None if it was closed to all
    taints: tuple[Taint, ...] = ()  # before
    uncordoned: bool = False
    sent_at: float = math.inf  # of its event, if that was read as a standby and so perhaps late

    @property
    def time(self) -> float:
        return min(self.since, self.sent_at)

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
        self.by_row: dict[int, list[Opening]] = {}  # the oldest first
        self.timers = Timers[int]()
        self.last_stable: dict[int, Opening] = {}  # by row
        self.has_uncordoned = False  # at any time so far
        self._stable_seconds = stable_seconds

    def changed(self, row: int, before: Cluster | None, now: float, sent_at: float, *, uncordoned: bool) -> None:
        """It is open now. `before` is None if it was closed."""
        opening = Opening(now, before.labels, before.taints) if before else Opening(now, uncordoned=uncordoned)
        opening, openings = replace(opening, sent_at=sent_at), self.by_row.get(row, [])
        if len(openings) == MAX_OPENINGS:
            opening = replace(openings.pop(), since=now, sent_at=sent_at)
        self.put(row, [*openings, opening])

    def put(self, row: int, openings: list[Opening]) -> None:
        self.close(row)
        if openings:
            self.by_row[row] = openings
            self.has_uncordoned |= openings[0].uncordoned
            self.timers.set(row, openings[0].since + self._stable_seconds)

    def close(self, row: int) -> None:
        self.by_row.pop(row, None)
        self.timers.cancel(row)

    def new_to(self, policy: Policy) -> list[int]:
        return [row for row, openings in self.by_row.items() if any(one.is_new_to(policy) for one in openings)]

    def take_stable(self, now: float) -> list[tuple[int, Opening]]:
        stable = []
        for row, _ in self.timers.take_due(now):
            openings = self.by_row[row]
            count = sum([one.since + self._stable_seconds <= now for one in openings])
            stable += [(row, one) for one in openings[:count]]
            self.put(row, openings[count:])
            self.last_stable[row] = openings[count - 1]
        return stable
