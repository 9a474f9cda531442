"""Which placed subscriptions a change in the fleet concerns."""

import math
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.compiled import Codes
from subsched.fleet.fleet import FleetChanges
from subsched.fleet.placements import CLUSTER
from subsched.fleet.reservations import mark_owners
from subsched.model.objects import Policy
from subsched.placement.filters.places import lacks_nodes
from subsched.placement.problem import ADOPTED
from subsched.placement.tables.standing import OPEN, STAY

SUSPECT, CERTAIN = 1, 2
SUSPECTS_AT_ONCE, SUSPECTS_IN_A_SHORT_STEP = 2048, 512
SLOTS_AT_ONCE, MEMBERS_AT_ONCE = 1 << 21, 1 << 13  # to be marked; both take about as long
POLICY_SLOTS = 1 << 12  # judging the fleet under one policy takes about as long as marking so many
MAX_MARKINGS = 8


class Watch(Struct):
    """Subscriptions that follow the set of eligible clusters, and the digest of that set when they last looked."""

    digest: str
    members: set[Subscription] = set()


class Watchers:
    def __init__(self, state: State) -> None:
        self.has_suspects = False
        self._state, self._fleet = state, state.fleet
        self._marks: Codes = np.zeros(0, np.int8)  # by owner
        self._markings: deque[Iterator[int]] = deque()  # one for each change whose marks are not all made
        self._watches: dict[Policy, Watch] = {}
        self._avoiders: dict[int, set[Subscription]] = {}  # by cluster row

    def watch(self, subscription: Subscription) -> Policy | None:
        """Replication, Static and sub-groups depend on clusters that they do not hold, too. Gives its `watched`."""
        if subscription.watched is not None:
            self.unwatch(subscription)
        policy = subscription.policy
        watch = self._watches.get(policy)
        if watch is None:
            candidates = self._state.candidates(subscription)
            if not candidates.digest:
                return None
            watch = self._watches[policy] = Watch(candidates.digest + candidates.divides_by)
        watch.members.add(subscription)
        return policy

    def unwatch(self, subscription: Subscription) -> None:
        if subscription.watched is not None:
            members = self._watches[subscription.watched].members
            members.remove(subscription)
            if not members:
                del self._watches[subscription.watched]

    def avoid(self, subscription: Subscription, rows: frozenset[int]) -> None:
        for row in (subscription.avoided | subscription.slow) - rows:
            self._avoiders[row].remove(subscription)
        for row in rows:
            self._avoiders.setdefault(row, set()).add(subscription)

    def avoiding(self, changes: FleetChanges) -> set[Subscription]:
        """Those that may cease to avoid a cluster. A drain anywhere may be a reason to try a slow one again."""
        has_drain = not self._fleet.clusters.draining.keys().isdisjoint(changes.standing)
        rows = self._avoiders.keys() if has_drain else changes.altered | changes.reported
        return {subscription for row in rows & self._avoiders.keys() for subscription in self._avoiders[row]}

    def suspect(self, changes: FleetChanges, is_concerned: Callable[[Policy], bool]) -> None:
        """Mark those that a change may concern. It may be all of them, so `concerned` looks at a few at a time."""
        policies = list(filter(is_concerned, self._watches)) if changes.standing else []
        self._markings.append(self._mark(changes, policies))
        self.has_suspects = True

    def concerned(self) -> list[Subscription]:
        if self._markings:
            # Under a stream of changes the marking must keep up, however long that holds the caller.
            budget = SLOTS_AT_ONCE if self._state.short_steps and len(self._markings) <= MAX_MARKINGS else math.inf
            for cost in self._markings[0]:
                if (budget := budget - cost) <= 0:
                    return []
            self._markings.popleft()
        by_number = self._marks.reshape(-1, 2)
        most = min(SUSPECTS_AT_ONCE, SUSPECTS_IN_A_SHORT_STEP) if self._state.short_steps else SUSPECTS_AT_ONCE
        numbers = np.unique(np.flatnonzero(self._marks)[: 2 * most + 2] // 2)
        self.has_suspects = len(numbers) > most or bool(self._markings)
        numbers = numbers[:most]
        marks = by_number[numbers].max(axis=1).tolist()
        by_number[numbers] = 0
        suspects = (self._state.by_number[number] for number in numbers.tolist())
        managed = [(one, mark) for one, mark in zip(suspects, marks, strict=True) if one and one.spec]
        return [subscription for subscription, mark in managed if mark == CERTAIN or self._must_look(subscription)]

    def is_disturbed(self, subscription: Subscription) -> bool:
        """Whether it has replicas that should not stay where they are, or that lack a node."""
        candidates, rows = self._state.candidates(subscription), subscription.placement.cells[CLUSTER]
        if candidates.standing[rows].min(initial=STAY) < STAY or candidates.should_leave(rows).any():
            return True
        return lacks_nodes(self._fleet, subscription.placement)

    def _mark(self, changes: FleetChanges, policies: list[Policy]) -> Iterator[int]:
        """In steps, between which the fleet may change again. Each yields its cost, as a number of slots."""
        clusters, ledger = self._fleet.clusters, self._fleet.ledger
        for first in range(0, len(ledger.slots), SLOTS_AT_ONCE):
            by_cluster = np.zeros(len(clusters.present), np.int8)
            by_node = np.zeros(len(self._fleet.nodes.present), np.int8)
            by_cluster[[*changes.standing]] = by_node[[*changes.node_rows]] = SUSPECT
            by_cluster[[*changes.switched]] = CERTAIN
            without_node = clusters.mask([*changes.nodes]) * np.int8(SUSPECT)
            marks = by_cluster, without_node, by_node, self._all_marks()
            mark_owners(ledger.slots[first : first + SLOTS_AT_ONCE], *marks)
            yield min(SLOTS_AT_ONCE, len(ledger.slots) - first)
        for policy in policies:
            watch, members = self._watches.get(policy), []
            candidates = self._state.profiles[policy.scheduler_name].candidates[policy]
            digest = candidates.digest + candidates.divides_by  # only the second covers cordoned clusters
            if watch is not None and watch.digest != digest:
                watch.digest, members = digest, list(watch.members)
            yield POLICY_SLOTS
            for first in range(0, len(members), MEMBERS_AT_ONCE):
                some = members[first : first + MEMBERS_AT_ONCE]
                self._all_marks()[[2 * one.number for one in some if one.placement.packed]] = CERTAIN  # others wait
                yield len(some) * SLOTS_AT_ONCE // MEMBERS_AT_ONCE

    def _all_marks(self) -> Codes:
        if (missing := 2 * len(self._state.by_number) - len(self._marks)) > 0:
            self._marks = np.pad(self._marks, (0, missing))
        return self._marks

    def _must_look(self, subscription: Subscription) -> bool:
        """A sub-group counts clusters that it holds and cannot add to, which no digest covers."""
        is_judged_by_all = subscription.divided_by == ADOPTED or bool(self._state.candidates(subscription).groups)
        held_for_it = self._state.candidates(subscription).standing[subscription.nominated.cells[CLUSTER]]
        return (
            is_judged_by_all
            or held_for_it.min(initial=OPEN) < OPEN
            or subscription.move is not None
            or self.is_disturbed(subscription)
        )
