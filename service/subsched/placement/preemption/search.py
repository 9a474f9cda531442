"""Choosing victims (PostFilter).

Victims are taken on trial, lowest priority first and where the fewest are hit, until the subscription fits in full.
Then each is given back all that the subscription can do without, highest priority first. Every victim has a strictly
lower priority, so a chain of preemptions ends.
"""

from bisect import bisect_left
from functools import cached_property

import numpy as np
from msgspec import Struct, structs

from subsched.fleet.accounts import FOREIGN, set_limits
from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.fleet.fleet import Fleet
from subsched.fleet.nodes import TAKES
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET, PodSet
from subsched.fleet.reservations import BOOKINGS, BY_REPLICA, EVICTED_BY, OWNER, PRIORITY, SEED
from subsched.placement.gap import Gap
from subsched.placement.preemption.pricing import GAIN, SIZE, VICTIMS, find_evictable, price_places, set_taken
from subsched.placement.problem import HELPED_BY_ROOM, SCHEDULED, Outcome, Problem, Shortfall
from subsched.placement.profile import PluginFailed
from subsched.placement.solve import EXACTLY, IF_SMALL, try_whole
from subsched.placement.tables.standing import LEAVE, OPEN

MAX_APPETITE = 1 << 20  # each round that falls short makes room for twice as many, up to this factor
MAX_QUESTIONED = 16  # evictions that are tested against the load that has lasted
SLOT_WORK = 32  # what looking at one of the ledger's slots counts as

# An eviction is a column: a slot of the ledger, the replicas taken from it, and whether it is known to be needed.
# The slot's owner and that owner's count of bookings tell a later slice whether it is still the same.
SLOT, TAKEN, NEEDED, HELD_BY, AS_BOOKED = range(5)


def fits_by_preempting(problem: Problem, shortfall: Shortfall | None) -> bool:
    """Whether it would fit in full with everything of lower priority gone. Raises PluginFailed."""
    if shortfall is None or shortfall.reason not in HELPED_BY_ROOM or shortfall.pod_set is None:
        return False
    return problem.profile.fleet.ledger.holds_below(problem.priority) and _fits(problem, problem.priority)


def wants_to_preempt(problem: Problem, shortfall: Shortfall | None) -> bool:
    """Whether an attempt would search for victims, or find that a plugin fails."""
    try:
        return problem.spec.preempts and fits_by_preempting(problem, shortfall)
    except PluginFailed:
        return True


def _fits(problem: Problem, below_priority: int) -> bool:
    return try_whole(problem.without_lower(below_priority)).reason is SCHEDULED


def _nodes(fleet: Fleet, cells: Rows) -> Ints:  # as hashes, which sort alike whatever the fleet's history
    return np.where(cells[NODE] == NO_NODE, 0, fleet.nodes.hashes[cells[NODE]])


class VictimSearch(Struct):
    """How far a search has got. It goes on in slices, each of which starts from the fleet as it is then."""

    evictions: Ints = np.zeros((5, 0), np.int64)
    appetite: int = 1
    stride: int = 1  # how many evictions the next trial gives back
    has_evicted: bool = False  # some victims are gone already, and their room is held
    idle_instalments: int = 0  # those that freed room for no further replica; each doubles the next
    put_off_since: float | None = None  # when it was first found to need victims only for a spike in usage
    found: tuple[Problem, Outcome] | None = None  # once it has enough: the problem without the victims, and its plan

    def advance(self, problem: Problem, work: float) -> bool:
        """Search on for about so much work, and say whether it has ended. Raises PluginFailed."""
        planner, self.found = problem.profile.planner, None
        trial, end = _Trial(problem, self.evictions), planner.work_done + work + SLOT_WORK * self.evictions.shape[1]
        outcome = try_whole(trial.problem)
        while outcome.shortfall is not None and outcome.reason is not SCHEDULED:
            if not trial.take_more(outcome, self.appetite):
                return True
            self.evictions, self.appetite = trial.evictions, min(2 * self.appetite, MAX_APPETITE)
            outcome = try_whole(trial.problem)
            if planner.work_done > end and outcome.reason is not SCHEDULED:
                return False
        self.evictions, self.appetite = trial.in_sparing_order(), 1
        at = np.count_nonzero(self.evictions[NEEDED])
        while at < self.evictions.shape[1]:
            batch = self.evictions[:, at : at + self.stride]
            spared = trial.spare(batch)
            outcome = spared or outcome
            if spared or batch.shape[1] == 1:
                batch[NEEDED], at = 1, at + batch.shape[1]
            self.stride = 2 * self.stride if not batch[TAKEN].any() else max(1, batch.shape[1] // 2)
            if planner.work_done > end and at < self.evictions.shape[1]:
                return False
        self.evictions, self.found = self.evictions[:, self.evictions[TAKEN] > 0], (trial.problem, outcome)
        return True

    def is_due_to_spike(self, problem: Problem, lasting: dict[tuple[int, int], int]) -> bool:
        """Whether it would need fewer victims under the foreign load that has lasted, by cluster row and resource."""
        calm, slots = problem.edited(), problem.profile.fleet.ledger.slots
        for (row, resource), load in lasting.items():
            limits = calm.table[: FOREIGN + 1, :, row].copy()
            limits[FOREIGN, resource] = min(load, limits[FOREIGN, resource])
            set_limits(calm.table[None], row, limits)
        if try_whole(calm).reason is SCHEDULED:
            return True
        is_elsewhere = ~np.isin(slots[self.evictions[SLOT], CLUSTER], [row for row, _ in lasting])
        trial, questioned = _Trial(calm, self.evictions), is_elsewhere.argsort(kind="stable")[:MAX_QUESTIONED]
        return any(trial.spare(self.evictions[:, [at]]) for at in questioned.tolist())

    def instalment(self, fleet: Fleet, victims: int) -> Mask:
        """The evictions of about so many victims. It empties whole places, since only room for a replica is held."""
        cells, victims = fleet.ledger.slots[self.evictions[SLOT]].T, victims << self.idle_instalments
        places = (fleet.clusters.name_rank[cells[CLUSTER]].astype(np.int64) << 32) + _nodes(fleet, cells) % (1 << 32)
        order, numbers = places.argsort(kind="stable"), self.evictions[HELD_BY] // 2
        firsts, end = np.sort(np.unique(numbers[order], return_index=True)[1]), None
        if len(firsts) > victims:
            end = np.searchsorted(places[order], places[order[firsts[victims]]]) or firsts[victims]
        return np.isin(numbers, numbers[order[:end]])

    def drop_evictions_of(self, numbers: set[int]) -> bool:
        """These subscriptions have been evicted. Says whether others are still to be."""
        is_left = [owner // 2 not in numbers for owner in self.evictions[HELD_BY].tolist()]
        self.evictions, self.has_evicted = self.evictions[:, is_left], True
        return any(is_left)


class _Trial:
    """A problem on its own copy of the accounts, from which evictions are taken off."""

    def __init__(self, problem: Problem, earlier: Ints) -> None:
        self._fleet, self._ledger = problem.profile.fleet, problem.profile.fleet.ledger
        self.problem = structs.replace(problem, table=problem.table.copy())
        self._taken: Rows = np.zeros(len(self._ledger.slots), np.int32)
        # No priority is hit unless those below it are not enough.
        levels = self._ledger.priorities[: bisect_left(self._ledger.priorities, problem.priority)]
        self._levels = levels[: 1 + bisect_left(levels[1:], True, key=lambda level: _fits(problem, level))]
        self.evictions = earlier
        if earlier.size:
            holders = self._ledger.owners[earlier[HELD_BY]]
            is_valid = (holders[:, BOOKINGS] == earlier[AS_BOOKED]) & (holders[:, PRIORITY] <= self._levels[-1])
            self.evictions = earlier[:, is_valid & (earlier[TAKEN] > 0)]
            self._set(self.evictions[SLOT], self.evictions[TAKEN])

    def take_more(self, short: Outcome, appetite: int) -> bool:
        """Make room for the pod set that is short, at the lowest priority that gives any. Says whether any is left."""
        pod_set, level = short.shortfall.pod_set if short.shortfall else None, 0
        if pod_set is None:
            return False
        wanted, most = self._wanted(short, pod_set, appetite)
        while not self._take_cheapest(pod_set, wanted, most, self._levels[level] + 1):
            if level == len(self._levels) - 1:
                return self._take_lowest()
            level = min(2 * level + 1, len(self._levels) - 1)
        return True

    def spare(self, batch: Ints) -> Outcome | None:
        """Give back some evictions, or as much of one as can be. Gives the plan that then fits, if any was spared."""
        before, found = batch[TAKEN].copy(), None
        owner = self._ledger.owners[batch[HELD_BY, 0]]
        too_few, enough = -1, int(before[0]) if len(before) == 1 and owner[EVICTED_BY] == BY_REPLICA else 1
        while enough - too_few > 1:  # mostly it is all or none, so those come first
            count = 0 if too_few < 0 else enough - 1 if not too_few and not found else (too_few + enough) // 2
            self._set(batch[SLOT], np.full(len(before), count))
            if (outcome := try_whole(self.problem, EXACTLY | IF_SMALL)).reason is SCHEDULED:
                found, enough, batch[TAKEN] = outcome, count, count
            else:
                too_few = count
        self._set(batch[SLOT], batch[TAKEN])
        return found

    def in_sparing_order(self) -> Ints:
        """Those that are known to be needed come first. The order does not depend on the fleet's history."""
        evictions, fleet = self.evictions, self._fleet
        if evictions.shape[1] < 2:
            return evictions
        cells, owners = self._ledger.slots[evictions[SLOT]].T, self._ledger.owners[evictions[HELD_BY]].T
        in_owner = evictions[HELD_BY] % 2, cells[POD_SET], _nodes(fleet, cells), fleet.clusters.hashes[cells[CLUSTER]]
        return evictions[:, np.lexsort((*in_owner, owners[SEED], -1 - owners[PRIORITY], -evictions[NEEDED]))]

    @cached_property
    def _evictable(self) -> Ints:
        ledger, usable = self._ledger, np.ones(self.problem.table.shape[2], np.bool_)
        usable[: ledger.first_node] = self.problem.candidates.standing != LEAVE
        return find_evictable(ledger.slots, ledger.owners, usable, ledger.first_node, self._levels[-1] + 1)

    def _wanted(self, short: Outcome, pod_set: PodSet, appetite: int) -> tuple[Ints, int | None]:
        """By place, how many replicas it is worth making room for. Also how many in all, unless each cluster counts."""
        problem, nodes = self.problem.profile.with_plugins(self.problem), self._fleet.nodes
        by_cluster, most = np.zeros(self._ledger.first_node, np.int64), None
        if problem.candidates.replicates:
            gap = Gap(structs.replace(problem, pod_sets=(pod_set,)))
            by_cluster[problem.candidates.rows] = np.maximum(0, gap.lacking[0] - gap.rooms[0])
        else:
            most = max(1, pod_set.replicas - short.placement.totals().get(pod_set.feed, 0)) * appetite
            by_cluster[problem.candidates.standing == OPEN] = most
        by_node = by_cluster[nodes.cluster] * (nodes.verdicts(pod_set.request.needs.nodes)[0] == TAKES)
        return np.concatenate((by_cluster, by_node)), most

    def _take_cheapest(self, pod_set: PodSet, wanted: Ints, most: int | None, below_priority: int) -> bool:
        fleet, ledger, evictable, request = self._fleet, self._ledger, self._evictable, pod_set.request
        resources = np.array(fleet.requests.columns_of(request))
        picked = np.zeros(evictable.shape[1], np.int64)
        tables = self.problem.table, fleet.requests.amounts, ledger.slots, ledger.owners, self._taken, evictable
        prices = price_places(*tables, resources, wanted, request.id, below_priority, picked)
        self.problem.profile.planner.work_done += len(ledger.slots) + SLOT_WORK * len(picked)
        places = np.flatnonzero(prices[VICTIMS])
        if not len(places):
            return False
        gains, victims, sizes = prices[:, places][[GAIN, VICTIMS, SIZE]]
        clusters = np.concatenate((np.arange(ledger.first_node), fleet.nodes.cluster))[places]
        hashes = fleet.clusters.hashes[clusters] ^ np.append(0 * fleet.clusters.hashes, fleet.nodes.hashes)[places]
        groups = clusters if most is None else 0 * clusters
        order = np.lexsort((hashes, sizes / gains, victims / gains, groups))
        ahead = gains[order].cumsum() - gains[order]
        ahead -= ahead[np.searchsorted(groups[order], groups[order])]
        is_chosen = np.zeros(len(wanted), np.bool_)
        is_chosen[places[order]] = ahead < (most or wanted[places[order]])
        hit = np.flatnonzero(picked * is_chosen[evictable[1]])
        self._take(evictable[0, hit], picked[hit])
        return True

    def _take_lowest(self) -> bool:
        """Take the whole lowest priority, where no one place gains a replica: feeds compete, or requests grow."""
        slots = self._evictable[0]
        left = self._ledger.slots[slots, COUNT] - self._taken[slots]
        slots, left = slots[left > 0], left[left > 0]
        priorities = self._ledger.owners[self._ledger.slots[slots, OWNER], PRIORITY]
        lowest = priorities == priorities.min(initial=self._levels[-1])
        self._take(slots[lowest], left[lowest])
        return bool(len(slots))

    def _take(self, slots: Ints, more: Ints) -> None:
        """What goes as a unit is one eviction, under its first slot in an order that has no history."""
        ledger, fleet = self._ledger, self._fleet
        cells, added = ledger.slots[slots].T, np.zeros((5, len(slots)), np.int64)
        added[SLOT], added[TAKEN], added[HELD_BY] = slots, self._taken[slots] + more, cells[OWNER]
        added[AS_BOOKED], units = ledger.owners[cells[OWNER]].T[[BOOKINGS, EVICTED_BY]]
        if len(slots) > 1 and units.any():
            unit = np.choose(units, (slots, cells[CLUSTER], 0 * slots)) + (added[HELD_BY] << 32)
            order = np.lexsort((cells[POD_SET], _nodes(fleet, cells), fleet.clusters.hashes[cells[CLUSTER]]))
            added = added[:, order[np.unique(unit[order], return_index=True)[1]]]
        self._set(added[SLOT], added[TAKEN])
        if self.evictions.size:
            added = np.concatenate((self.evictions[:, ~np.isin(self.evictions[SLOT], slots)], added), axis=1)
        self.evictions = added

    def _set(self, slots: Ints, counts: Ints) -> None:
        ledger, amounts = self._ledger, self._fleet.requests.amounts
        tables = self.problem.table, amounts, ledger.first_node, ledger.slots, ledger.owners, self._taken
        set_taken(*tables, np.ascontiguousarray(slots), np.ascontiguousarray(counts))
