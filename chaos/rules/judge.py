"""Follows a fleet's decisions, and holds the checks that each change must pass."""

from collections.abc import Callable, Sequence

from chaos.rules import budget, causes, teams
from chaos.rules.change import Change
from chaos.rules.decision import Decision
from chaos.rules.facts import Facts, Settings
from chaos.rules.load import Load

Check = Callable[[Change], None]  # raises BrokenPromise


class Judge:
    def __init__(self, facts: Facts, settings: Settings) -> None:
        self.facts, self.settings, self.load = facts, settings, Load()
        self.last: dict[str, Decision] = {}  # by subscription's name
        self._created_at: dict[str, float] = {}  # by uid
        self._size_before: dict[str, int] = {}  # by uid: its replicas before their number last changed
        self._requests = budget.Requests()
        self.budget_checks: list[Check] = [
            budget.check_never,
            budget.check_surge,
            budget.check_floor,
            budget.check_wait,
            budget.Concurrency().check,
            self._requests.check,
            teams.check_gang,
            lambda change: teams.check_guarantee(change, self.last.values()),
        ]
        self.cause_checks: list[Check] = [causes.check_cause, causes.check_departures, causes.check_arrivals]

    def see(self, new: Decision, transaction: Sequence[Decision]) -> Change:
        old, self.last[new.wish.name] = self.last.get(new.wish.name), new
        self.load.change(old, new)
        if old is None or old.wish.uid != new.wish.uid or old.body["phase"] == "Deleted":
            nothing = {"revision": 0, "time": new.time, "phase": "", "bindingClusters": [], "replicas": {}}
            old = Decision(nothing, new.wish)
        created_at = self._created_at.setdefault(new.wish.uid, new.time)
        size_before = self._size_before.get(new.wish.uid, 0)
        if (size := (old.held - old.added).total()) != (new.held - new.added).total():
            self._size_before[new.wish.uid] = size
        change = Change(old, new, transaction, created_at, self.facts, self.load, self.settings, size_before)
        if _leaves_clusters_unjudged(change):
            new.judged_at = old.judged_at
        return change

    def end_transaction(self) -> None:
        self._requests.end_transaction()


def _leaves_clusters_unjudged(change: Change) -> bool:
    """A loss is announced without an attempt, and Static is not divided afresh until its drain has ended."""
    if change.what in ("Preempted", "Rejected"):
        return True
    # A new basis proves nothing: it may be of an earlier attempt that had nothing else to publish.
    return change.wish.strategy == "Static" and any(map(change.may_be_draining, change.new.bound))
