"""The room and quota that are held for those that have waited `reserveAfterSeconds`. See `waking.reserving`.

The ledger does not have them, since they overlap what still runs. They are in the problems of those that they bind.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from subsched.engine.subscription import Subscription
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import CLUSTER, bound_rows
from subsched.placement.earmarks import Choice, only_awaits_nodes, sparing_its_own
from subsched.placement.preemption.claims import is_within_guarantee
from subsched.placement.problem import Problem
from subsched.placement.tables.standing import OPEN


class Earmark(Struct):
    choice: Choice
    holds_room: bool  # else it lacks quota, and only that is held
    is_guaranteed: bool
    barred: Mask  # the places that those ahead of it may use
    avoided: Mask  # those where it has waited in vain
    progressed_at: float
    patience_seconds: float


class Charged(Struct):
    """The ledger's accounts, with the room of some holders as taken."""

    source: Ints  # the ledger has another when its resources or places change, and the same version
    version: int
    holders: list[Subscription]
    table: Ints


class Earmarks(dict[Subscription, Earmark]):
    def __init__(self, fleet: Fleet) -> None:
        self.has_vacancy = False  # a holder has left since they were last dealt
        self._fleet, self._ledger = fleet, fleet.ledger
        self._charged: Charged | None = None  # the last

    def put(self, subscription: Subscription, new: Earmark | None) -> None:
        old = self.pop(subscription, None)
        self._ledger.version += 1
        if new is not None:
            self[subscription] = new
        if old is None or (new and new.holds_room == old.holds_room and new.choice.room.same_as(old.choice.room)):
            return
        self.has_vacancy |= new is None
        if subscription.namespace in self._fleet.quotas.terms:
            self._fleet.quotas.freed.add(subscription.namespace)
        for row in bound_rows(old.choice.room) if old.holds_room else ():
            self._ledger.mark_freed(row)

    def binding(self, subscription: Subscription, problem: Problem) -> list[Subscription]:
        """The holders whose room it may not take. A nominee has its own, and a guarantee goes before a borrower.

        A holder is bound only by those ahead of it, or two that share a cluster's account could wait for each other.
        """
        if subscription.nominated_until is not None or only_awaits_nodes(problem):
            return []
        holders = [
            holder
            for holder, earmark in takewhile(lambda pair: pair[0] is not subscription, self.items())
            if earmark.holds_room
            and holder.priority >= subscription.priority
            and (problem.candidates.standing[earmark.choice.room.cells[CLUSTER]] == OPEN).any()
        ]
        if holders and self._fleet.quotas.guaranteed and is_within_guarantee(problem):
            return [holder for holder in holders if self[holder].is_guaranteed]
        return holders

    def quota_holder(self, subscription: Subscription) -> Subscription | None:
        """The one whose quota it may not take."""
        if subscription.nominated_until is None and self._fleet.quotas.terms_of(subscription.namespace).hard:
            first = next((holder for holder in self if holder.namespace == subscription.namespace), subscription)
            if first is not subscription and first.priority >= subscription.priority:
                return first
        return None

    def apply(self, subscription: Subscription, problem: Problem, *, is_excused: bool) -> Problem:
        holder = None if is_excused else self.quota_holder(subscription)
        if holder and (self[holder].is_guaranteed or not is_within_guarantee(problem)):
            problem.quota = problem.quota.copy()
            self._ledger.charge_quota(problem.quota, self[holder].choice.room, 1)
        if holders := self.binding(subscription, problem):
            edits = tuple((self[holder].choice.room, 1) for holder in holders)
            last = None if problem.edits else self._charged
            if (
                last
                and last.source is problem.table
                and (last.version, last.holders) == (self._ledger.version, holders)
            ):
                table = last.table
            else:
                table = problem.edited(*edits).table
                self._charged = None if problem.edits else Charged(problem.table, self._ledger.version, holders, table)
            if problem.held.pod_sets and not subscription.lack():
                table = sparing_its_own(problem, table)
            problem = replace(problem, table=table, edits=problem.edits + edits)
        return problem

    @contextmanager
    def in_ledger(self, priority: int) -> Iterator[None]:
        """For as long as this lasts, the ledger has those that bind a priority."""
        rooms = [one.choice.room for holder, one in self.items() if one.holds_room and holder.priority >= priority]
        for room in rooms:
            self._ledger.charge_views(room, 1)
        try:
            yield
        finally:
            for room in rooms:
                self._ledger.charge_views(room, -1)
