"""Choosing victims (PostFilter). Evicting them is the engine's work.

Victims are taken on trial, lowest priority first and where the fewest are hit, until the subscription fits in full.
Then each is given back all that the subscription can do without, highest priority first. Every victim has a strictly
lower priority, so a chain of preemptions ends.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from subsched.fleet.cells import CLUSTER, COUNT, NO_NODE, NODE, SLOT, Cells, select
from subsched.fleet.compiled import Ints, Rows
from subsched.fleet.holdings import OWNER, PRIORITY
from subsched.fleet.ledger import Share
from subsched.model.objects import Strategy
from subsched.placement.claim import Claim, Plan, Reason, Want
from subsched.placement.evictions import GAIN, SIZE, VICTIMS, group_by_place, price_places
from subsched.placement.planner import Planner
from subsched.placement.profile import PluginFailed
from subsched.placement.sheet import LEAVE, LIMIT, OPEN, ROW

HELPED_BY_ROOM = Reason.CAPACITY, Reason.CONSTRAINT, Reason.REJECTED
MAX_APPETITE = 1 << 20  # each round that falls short makes room for twice as many, up to this factor


class Holder(Claim, eq=False, gc=False):
    """A claim that may also hold room by nomination."""

    nominated: tuple[Share, ...] = ()


class Bite(Struct, eq=False):
    """What one victim loses in one place. Under Replication that is all it has on a cluster, or nothing."""

    victim: Holder
    pieces: list[tuple[Share, Cells]]  # each a share, and those of its cells that are hit
    size: int  # the replicas of its one cell; 1 where it is all or nothing
    taken: int = 0

    def lost(self, taken: int) -> list[tuple[Share, Cells]]:
        if taken in (0, self.size):
            return self.pieces if taken else []
        share, cells = self.pieces[0][0], self.pieces[0][1].copy()
        cells[COUNT] = taken
        return [(share, cells)]


def fits_by_preempting(planner: Planner, claim: Claim, plan: Plan) -> bool:
    """Whether a subscription that is short would fit in full with everything of lower priority gone.

    If a plugin fails it may, so that the search is made, and the attempt fails there and is repeated.
    """
    if plan.reason not in HELPED_BY_ROOM or plan.short is None:
        return False
    ledger = planner.fleet.ledger
    books = ledger.without_lower(claim.priority)
    return books is not ledger.books and planner.plan(claim, books).reason in (Reason.SCHEDULED, Reason.PLUGIN)


class VictimSearch:
    def __init__(self, planner: Planner, claim: Claim, holders: Sequence[Holder | None], seeds: Ints) -> None:
        """`holders` and their `seeds` are indexed by the owner numbers in the ledger."""
        self._planner, self._claim, self._holders, self._seeds = planner, claim, holders, seeds
        self._fleet, self._ledger = planner.fleet, planner.fleet.ledger
        self._bites: dict[int, Bite] = {}  # by slot; the slots of a replicated cluster share one
        self._below_priority = claim.priority

    def run(self, plan: Plan) -> tuple[Plan, list[Bite]] | None:
        """The whole plan and what it costs others, or None. The books are left as they were. Raises PluginFailed."""
        found = self._search(plan)
        # Places are priced one at a time, which can miss that lower priorities make enough room between them.
        while found and found[1]:
            highest = found[1][0].victim.priority
            books = self._ledger.without_lower(highest)
            if books is self._ledger.books or self._planner.plan(self._claim, books).reason is not Reason.SCHEDULED:
                break
            self._bites, self._below_priority = {}, highest
            if (gentler := self._search(plan)) is None:
                break
            found = gentler
        return found

    def _search(self, plan: Plan) -> tuple[Plan, list[Bite]] | None:
        """Its bites come highest priority first."""
        try:
            appetite = 1
            while plan.reason is not Reason.SCHEDULED:
                if plan.short is None or not (
                    self._take_cheapest(plan.short, max(1, plan.missing) * appetite) or self._take_all()
                ):
                    return None
                plan = self._replan()
                appetite = min(2 * appetite, MAX_APPETITE)
            bites = sorted(
                dict.fromkeys(self._bites.values()), key=lambda bite: (-bite.victim.priority, bite.victim.key)
            )
            for bite in bites:
                plan = self._spare(bite, plan)
            return plan, [Bite(bite.victim, bite.lost(bite.taken), 1, 1) for bite in bites if bite.taken]
        finally:
            for bite in self._bites.values():
                self._set(bite, 0)

    def _replan(self) -> Plan:
        plan = self._planner.plan(self._claim, self._ledger.books)
        if plan.reason is Reason.PLUGIN:
            raise PluginFailed(plan.detail)
        return plan

    def _spare(self, bite: Bite, plan: Plan) -> Plan:
        """Give back as much of a bite as leaves the subscription whole: mostly all or none, so those come first."""
        too_few, enough = -1, bite.taken
        while enough - too_few > 1:
            if too_few < 0:
                trial = 0
            elif (too_few, enough) == (0, bite.taken):
                trial = enough - 1
            else:
                trial = (too_few + enough) // 2
            taken = bite.taken
            self._set(bite, trial)
            attempt = self._replan()
            if attempt.reason is Reason.SCHEDULED:
                plan, enough = attempt, trial
            else:
                too_few = trial
            self._set(bite, taken)
        self._set(bite, enough)
        return plan

    def _evictable(self, standing: int, below_priority: int) -> tuple[Rows, Rows]:
        """The slots that can still be taken from, and their holdings with what is left of each."""
        draft = self._planner.draft(self._claim, self._ledger.books)
        slots = self._ledger.holdings.find(draft.slate.standing >= standing, below_priority)
        held = self._ledger.holdings.table.take(slots, axis=0)
        for slot, bite in self._bites.items():
            at = np.searchsorted(slots, slot)
            if at < len(slots) and slots[at] == slot:
                held[at, COUNT] = bite.size - bite.taken if bite.size > 1 else 0
        left = held[:, COUNT] > 0
        return (slots, held) if left.all() else (slots[left], held.compress(left, axis=0))

    def _take_cheapest(self, want: Want, replicas: int) -> bool:
        """Make room for so many replicas at the lowest priority that gives any. Says whether there was one."""
        needed = self._needed_by_cluster(want) if self._claim.terms.strategy is Strategy.REPLICATION else None
        usable = np.append(self._fleet.nodes.masks(want.demand.needs.nodes)[1], True)  # NO_NODE indexes the last
        slots, held = self._evictable(OPEN, self._below_priority)
        wanted, priorities = usable.take(held[:, NODE]), held[:, PRIORITY]
        if needed is not None:
            wanted &= needed[held[:, CLUSTER]] > 0
        most, untried = replicas if needed is None else int(needed.max()), wanted
        while untried.any():
            low = priorities <= priorities[untried].min()
            chosen = np.flatnonzero(wanted & low)
            if (ranks := self._ledger.ranks(slots[chosen])).any():
                chosen = chosen[ranks.argsort(kind="stable")]
            order, starts = group_by_place(held, chosen, len(self._fleet.clusters.present), len(usable))
            if self._take_best_places(slots[order], held.take(order, axis=0), starts, want, most, needed):
                return True
            untried = wanted & ~low
        return False

    def _take_best_places(
        self, slots: Rows, held: Rows, starts: Ints, want: Want, replicas: int, needed: Ints | None
    ) -> bool:
        books, fleet = self._ledger.books, self._fleet
        taken, ties = np.zeros(len(slots), np.int64), self._seeds.take(held[:, OWNER])
        request, amounts = want.demand.request, fleet.demands.amounts
        prices = price_places(books.clusters, books.nodes, held, ties, starts, amounts, request, replicas, taken)
        useful = np.flatnonzero(prices[VICTIMS])
        firsts = held.take(starts[useful], axis=0)
        clusters, nodes = firsts[:, CLUSTER], firsts[:, NODE]
        hashes = fleet.clusters.hashes.take(clusters) ^ fleet.nodes.hashes.take(nodes) * (nodes != NO_NODE)
        gains = prices[GAIN, useful]
        gained: Counter[int] = Counter()
        for at in np.lexsort((hashes, prices[SIZE, useful] / gains, prices[VICTIMS, useful] / gains)):
            cluster, place = 0 if needed is None else int(clusters[at]), useful[at]
            if needed is None and gained[0] >= replicas:
                break
            if needed is None or gained[cluster] < needed[cluster]:
                gained[cluster] += int(gains[at])
                for hit in starts[place] + np.flatnonzero(taken[starts[place] : starts[place + 1]]):
                    self._take(int(slots[hit]), int(taken[hit]))
        return bool(len(useful))

    def _needed_by_cluster(self, want: Want) -> Ints:
        """Under Replication: how many replicas each cluster has no room for."""
        draft = self._planner.draft(self._claim, self._ledger.books)
        gaps = want.replicas - draft.survey(want.demand)[LIMIT]
        for share in self._claim.shares:
            if share.feed == want.feed and share.demand is want.demand:
                gaps -= draft.slate.per_column(share.cells)
        needed = np.zeros(len(draft.slate.standing), np.int64)
        needed[draft.slate.columns[ROW]] = gaps.clip(0)
        return needed

    def _take_all(self) -> bool:
        """Take the whole lowest priority, where no one place gains a replica: feeds compete, or requests grow."""
        slots, held = self._evictable(LEAVE + 1, self._below_priority)
        lowest = held[:, PRIORITY] == held[:, PRIORITY].min(initial=self._claim.priority)
        slots, held, fleet = slots[lowest], held[lowest], self._fleet
        nodes = fleet.nodes.hashes[held[:, NODE]] * (held[:, NODE] != NO_NODE)
        order = np.lexsort((self._ledger.ranks(slots), nodes, fleet.clusters.hashes[held[:, CLUSTER]]))
        for slot, count in zip(slots[order].tolist(), held[order, COUNT].tolist(), strict=True):
            self._take(slot, count)
        return bool(len(slots))

    def _take(self, slot: int, replicas: int) -> None:
        if slot not in self._bites:
            bite = self._bite(slot)
            self._bites |= {hit: bite for _, cells in bite.pieces for hit in cells[SLOT].tolist()}
        bite = self._bites[slot]
        self._set(bite, min(bite.size, bite.taken + replicas))

    def _bite(self, slot: int) -> Bite:
        cluster, _, count, owner, *_ = self._ledger.holdings.table[slot].tolist()
        victim = self._holders[owner]
        assert victim is not None
        if any(slot in share.cells[SLOT] for share in victim.nominated):  # a nomination is lost as a whole
            return Bite(victim, [(share, share.cells) for share in victim.nominated], 1)
        shares = victim.shares
        whole = victim.terms.strategy is Strategy.REPLICATION
        hits = [(share, share.cells[CLUSTER] == cluster if whole else share.cells[SLOT] == slot) for share in shares]
        pieces = [(share, select(share.cells, hit)) for share, hit in hits if hit.any()]
        return Bite(victim, pieces, 1 if whole else count)

    def _set(self, bite: Bite, taken: int) -> None:
        if taken != bite.taken:
            for amount, sign in (bite.taken, 1), (taken, -1):
                for share, cells in bite.lost(amount):
                    self._ledger.books.charge(cells, share.demand.request, sign)
            bite.taken = taken
