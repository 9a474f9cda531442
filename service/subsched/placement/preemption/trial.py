"""Taking victims on trial, and giving back those that can be spared."""

from bisect import bisect_left
from collections import Counter
from functools import cached_property

import numpy as np
from msgspec import structs

from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.fleet.fleet import Fleet
from subsched.fleet.nodes import TAKES
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, POD_SET, Placement, PodSet
from subsched.fleet.reservations import BOOKINGS, BY_REPLICA, EVICTED_BY, OWNER, PRIORITY, REQUEST, SEED
from subsched.placement.filters.node_offers import offers_to
from subsched.placement.gap import Gap
from subsched.placement.preemption.claims import SAFE, Claim
from subsched.placement.preemption.pricing import GAIN, SIZE, VICTIMS, find_evictable, price_places, set_taken
from subsched.placement.problem import SCHEDULED, Outcome, Problem
from subsched.placement.solve import EXACTLY, IF_SMALL, try_whole
from subsched.placement.tables.standing import LEAVE, OPEN

LEVELS_IN_TURN = 16  # under guarantees; from there on, each try goes twice as far up
MAX_PLACES_TRIED = 256  # in one round, for victims that a guarantee allows
SLOT_WORK = 32  # what looking at one of the ledger's slots counts as

# An eviction is a column: a slot of the ledger, the replicas taken from it, and whether it is known to be needed.
# The slot's owner and that owner's count of bookings tell a later slice whether it is still the same.
SLOT, TAKEN, NEEDED, HELD_BY, AS_BOOKED = range(5)
NO_EVICTIONS: Ints = np.zeros((5, 0), np.int64)


def node_hashes(fleet: Fleet, cells: Rows) -> Ints:  # as hashes, which sort alike whatever the fleet's history
    return np.where(cells[NODE] == NO_NODE, 0, fleet.nodes.hashes[cells[NODE]])


class Trial:
    """A problem on its own copy of the accounts, from which evictions are taken off."""

    def __init__(self, problem: Problem, earlier: Ints = NO_EVICTIONS, claim: Claim | None = None) -> None:
        self._fleet, self._ledger = problem.profile.fleet, problem.profile.fleet.ledger
        self.claim = claim = claim or Claim(problem)
        self.problem = structs.replace(problem, table=problem.table.copy())
        self._taken: Rows = np.zeros(len(self._ledger.slots), np.int32)
        self._owners, self._levels = claim.owners, claim.levels  # the first loses those that are ruled out
        # No rank is hit unless those below it are not enough. Under guarantees, only taking from them shows that.
        if not claim.is_limited:
            enough = bisect_left(
                claim.levels[1:], True, key=lambda at: try_whole(claim.cleared(at)).reason is SCHEDULED
            )
            self._levels = claim.levels[: 1 + enough]
        if claim.frees_quota:
            self._count_quota()
        self.evictions = NO_EVICTIONS
        self._guide: Ints | None = None  # by pod set and candidate: the replicas that victims must make room for
        if earlier.size and self._levels:
            holders = self._owners[earlier[HELD_BY]]
            is_valid = (holders[:, BOOKINGS] == earlier[AS_BOOKED]) & (holders[:, PRIORITY] <= self._levels[-1])
            self.evictions = earlier[:, is_valid & (earlier[TAKEN] > 0)]
            self.evictions[TAKEN] = self._allowed(self.evictions[SLOT], self.evictions[TAKEN])
            self.evictions = self.evictions[:, self.evictions[TAKEN] > 0]
            self._set(self.evictions[SLOT], self.evictions[TAKEN])

    def start_over(self, guide: Placement | None = None) -> None:
        """Give all back. From now on it takes victims only on the clusters of a guide, and for its replicas there."""
        self._set(self.evictions[SLOT], 0 * self.evictions[TAKEN])
        self.evictions, self._owners = NO_EVICTIONS, self.claim.owners
        self._guide = None if guide is None else Gap(self.problem).on_candidates(guide)
        self.claim.allowance.renew()
        vars(self).pop("_evictable", None)

    def furthest_from_guide(self) -> Mask:
        """By cluster row: the one where most of the guide still has no room."""
        assert self._guide is not None
        gap = Gap(self.problem)
        lacking = (self._guide - gap.held - gap.rooms).clip(0).sum(axis=0) + (self._guide > gap.held).any(axis=0)
        return self._fleet.clusters.mask(self.problem.candidates.rows[lacking.argsort(kind="stable")[-1:]])

    def take_more(self, short: Outcome, appetite: int) -> bool:
        """Make room for the pod set that is short, at the lowest rank that gives any. Says whether any is left."""
        pod_set, level = short.shortfall.pod_set if short.shortfall else None, 0
        if pod_set is None or not self._levels:
            return False
        if self.claim.frees_quota and (lacking := Gap(self.problem).quota_short):
            return self._take_for_quota(lacking)
        wanted, most = self._wanted(short, pod_set, appetite)
        while not self._take_cheapest(pod_set, wanted, most, self._levels[level] + 1):
            if level == len(self._levels) - 1:
                return self._take_lowest()
            level = min(
                level + 1 + level * (level >= LEVELS_IN_TURN or not self.claim.is_limited), len(self._levels) - 1
            )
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
        cells, owners = self._ledger.slots[evictions[SLOT]].T, self.claim.owners[evictions[HELD_BY]].T
        in_owner = (
            evictions[HELD_BY] % 2,
            cells[POD_SET],
            node_hashes(fleet, cells),
            fleet.clusters.hashes[cells[CLUSTER]],
        )
        return evictions[:, np.lexsort((*in_owner, owners[SEED], -1 - owners[PRIORITY], -evictions[NEEDED]))]

    @cached_property
    def _evictable(self) -> Ints:
        ledger, usable = self._ledger, np.ones(self.problem.table.shape[2], np.bool_)
        usable[: ledger.first_node] = self.problem.candidates.standing != LEAVE
        if self._guide is not None:
            usable[: ledger.first_node] = self._fleet.clusters.mask(
                self.problem.candidates.rows[self._guide.any(axis=0)]
            )
        return find_evictable(ledger.slots, self._owners, usable, ledger.first_node, self._levels[-1] + 1)

    def _wanted(self, short: Outcome, pod_set: PodSet, appetite: int) -> tuple[Ints, int | None]:
        """By place, how many replicas it is worth making room for. Also how many in all, unless each cluster counts."""
        problem, nodes = self.problem.profile.with_plugins(self.problem), self._fleet.nodes
        by_cluster, most = np.zeros(self._ledger.first_node, np.int64), None
        if self._guide is not None:
            by_cluster[self.problem.candidates.rows] = self._wanted_for_guide(self._guide, pod_set)
        elif problem.candidates.replicates:
            gap = Gap(structs.replace(problem, pod_sets=(pod_set,)))
            by_cluster[problem.candidates.rows] = np.maximum(0, gap.lacking[0] - gap.rooms[0])
        else:
            most = max(1, pod_set.replicas - short.placement.totals().get(pod_set.feed, 0)) * appetite
            by_cluster[problem.candidates.standing == OPEN] = most
        by_node = by_cluster[nodes.cluster] * (offers_to(problem, pod_set)[0] >= TAKES)
        by_node = by_node.clip(max=1) if pod_set.request.needs.nodes.one_to_a_node else by_node
        return np.concatenate((by_cluster, by_node)), most

    def _wanted_for_guide(self, guide: Ints, pod_set: PodSet) -> Ints:
        """By candidate. Where the pod set has its room alone, the others compete for that, and one more is wanted."""
        gap, number = Gap(self.problem), [one.feed for one in self.problem.pod_sets].index(pod_set.feed)
        added = guide[number] - gap.held[number]
        lacking: Ints = (added - gap.rooms[number]).clip(0)
        return lacking if lacking.any() else added.clip(0, 1)

    def _take_cheapest(self, pod_set: PodSet, wanted: Ints, most: int | None, below_priority: int) -> bool:
        fleet, ledger, evictable, request = self._fleet, self._ledger, self._evictable, pod_set.request
        resources = np.array(fleet.requests.columns_of(request))
        picked = np.zeros(evictable.shape[1], np.int64)
        tables = self.problem.table, fleet.requests.amounts, ledger.slots, self._owners, self._taken, evictable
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
        if self.claim.is_limited:
            lacking = np.full(len(places), most) if most else wanted[places]
            turns = np.stack((places, groups, gains.astype(np.int64), lacking))[:, order[:MAX_PLACES_TRIED]]
            self._take_allowed(picked, turns.T.tolist())
            return True
        ahead = gains[order].cumsum() - gains[order]
        ahead -= ahead[np.searchsorted(groups[order], groups[order])]
        is_chosen = np.zeros(len(wanted), np.bool_)
        is_chosen[places[order]] = ahead < (most or wanted[places[order]])
        hit = np.flatnonzero(picked * is_chosen[evictable[1]])
        self._take(evictable[0, hit], picked[hit])
        return True

    def _take_allowed(self, picked: Ints, turns: list[list[int]]) -> None:
        """Each turn is a place, its group, its gain, and what the group lacks. It takes or rules out something."""
        (slots, places), allowance, gained = self._evictable, self.claim.allowance, Counter[int]()
        hit, counts = np.flatnonzero(picked), np.zeros_like(picked)
        for place, group, gain, lacking in turns:
            if gained[group] < lacking:
                there, before = hit[slice(*np.searchsorted(places[hit], (place, place + 1)))], allowance.lenders.copy()
                if all(allowance.take(slots.item(at), picked.item(at)) == picked.item(at) for at in there.tolist()):
                    counts[there], gained[group] = picked[there], gained[group] + gain
                else:
                    allowance.lenders = before
        if not gained:  # the cheapest place gets what its lenders can spare, and the next round finds others there
            there = hit[places[hit] == turns[0][0]]
            counts[there] = self._allowed(slots[there], picked[there])
        self._take(slots[counts > 0], counts[counts > 0])

    def _allowed(self, slots: Ints, counts: Ints) -> Ints:
        """As many as guarantees allow. An owner that can spare no more is ruled out."""
        if not self.claim.is_limited:
            return counts
        allowed = np.fromiter(map(self.claim.allowance.take, slots.tolist(), counts.tolist()), np.int64, len(slots))
        if (allowed < counts).any():
            if self._owners is self.claim.owners:
                self._owners = self._owners.copy()
            self._owners[self._ledger.slots[slots[allowed < counts], OWNER], PRIORITY] = SAFE
            self._owners[~self.claim.holds_unprotected(), PRIORITY] = SAFE
        return allowed

    def _take_for_quota(self, lacking: dict[str, int]) -> bool:
        """Of its own namespace, the lowest rank first, and no more of a slot than its quota lacks."""
        ledger, slots, requests = self._ledger, self.claim.own_slots, self._fleet.requests
        amounts = requests.amounts[ledger.slots[slots, REQUEST]][:, [requests.resource_ids[name] for name in lacking]]
        left = (ledger.slots[slots, COUNT] - self._taken[slots]) * amounts.any(axis=1)
        cells, owners = ledger.slots[slots].T, self._owners[ledger.slots[slots, OWNER]].T
        left *= owners[PRIORITY] != SAFE
        places = cells[POD_SET], node_hashes(self._fleet, cells), self._fleet.clusters.hashes[cells[CLUSTER]]
        order = np.lexsort((*places, cells[OWNER] % 2 == 0, owners[SEED], owners[PRIORITY]))
        counts, short = np.zeros(len(slots), np.int64), list(lacking.values())
        for at in order[left[order] > 0].tolist():
            pairs = list(zip(short, amounts[at].tolist(), strict=True))
            counts[at] = count = max(0, min(left.item(at), max(-(-lack // each) for lack, each in pairs if each)))
            if max(short := [lack - count * each for lack, each in pairs]) <= 0:
                break
        slots = slots[counts > 0]
        counts = self._allowed(slots, counts[counts > 0])
        self._take(slots[counts > 0], counts[counts > 0])
        return bool(len(slots))

    def _count_quota(self) -> None:
        slots = self.claim.own_slots[self._taken[self.claim.own_slots] > 0]
        self.problem.quota = self.claim.quota_without(slots, self._taken[slots])

    def _take_lowest(self) -> bool:
        """Take the whole lowest rank, where no one place gains a replica: feeds compete, or requests grow."""
        slots = self._evictable[0]
        left = self._ledger.slots[slots, COUNT] - self._taken[slots]
        ranks = np.where(left > 0, self._owners[self._ledger.slots[slots, OWNER], PRIORITY], SAFE)
        lowest = ranks == ranks.min(initial=self._levels[-1])
        slots, counts = slots[lowest], self._allowed(slots[lowest], left[lowest].astype(np.int64))
        self._take(slots[counts > 0], counts[counts > 0])
        return bool(len(slots))

    def _take(self, slots: Ints, more: Ints) -> None:
        """What goes as a unit is one eviction, under its first slot in an order that has no history."""
        ledger, fleet = self._ledger, self._fleet
        cells, added = ledger.slots[slots].T, np.zeros((5, len(slots)), np.int64)
        added[SLOT], added[TAKEN], added[HELD_BY] = slots, self._taken[slots] + more, cells[OWNER]
        added[AS_BOOKED], units = ledger.owners[cells[OWNER]].T[[BOOKINGS, EVICTED_BY]]
        if len(slots) > 1 and units.any():
            unit = np.choose(units, (slots, cells[CLUSTER], 0 * slots)) + (added[HELD_BY] << 32)
            order = np.lexsort((cells[POD_SET], node_hashes(fleet, cells), fleet.clusters.hashes[cells[CLUSTER]]))
            added = added[:, order[np.unique(unit[order], return_index=True)[1]]]
        self._set(added[SLOT], added[TAKEN])
        if self.evictions.size:
            added = np.concatenate((self.evictions[:, ~np.isin(self.evictions[SLOT], slots)], added), axis=1)
        self.evictions = added

    def _set(self, slots: Ints, counts: Ints) -> None:
        ledger, amounts = self._ledger, self._fleet.requests.amounts
        tables = self.problem.table, amounts, ledger.first_node, ledger.slots, ledger.owners, self._taken
        set_taken(*tables, np.ascontiguousarray(slots), np.ascontiguousarray(counts))
        if self.claim.frees_quota:
            self._count_quota()
