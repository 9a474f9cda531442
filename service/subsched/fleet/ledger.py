"""The reservation ledger: every replica that a decision placed, and the room that is left."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterable

import numpy as np

from subsched.fleet import reservations
from subsched.fleet.accounts import (
    BIND_IF_LISTED,
    CAPACITY,
    CARRY,
    FREE,
    GAINED,
    RESERVED,
    UNLIMITED,
    reserved_amount,
    set_limits,
    unlimited_table,
)
from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.fleet.nodes import Nodes
from subsched.fleet.placements import CELL_BYTES, CLUSTER, COUNT, NODE, POD_SET, Placement
from subsched.fleet.quotas import Quotas
from subsched.fleet.requests import Requests
from subsched.fleet.reservations import (
    END,
    FREED,
    NEXT,
    OVERDREW,
    OWNER,
    PRIORITY,
    REQUEST,
    RESULT_BITS,
    SEED,
    SLOT_FIELDS,
    VACANT,
    charge,
)
from subsched.fleet.resources import SHARED
from subsched.fleet.youth import Youth
from subsched.model.limits import MAX_FEEDS

MAX_VIEWS = 16
MAX_GROWTH_ROWS = 1 << 17  # growing touches every new page, and must not stall the caller
NO_FLOOR = -(1 << 62)
NAMESPACE = reservations.BOOKINGS + 1  # an owner's last field: see `Quotas.numbers`
NEVER = reservations.AS_A_WHOLE + 1  # in an owner's EVICTED_BY

Charge = tuple[str, Placement, int, int]  # a namespace, and how often a placement is charged to its places and to that


class Ledger:
    """`tables[0]` has all reservations. Each further *view* leaves out those below a priority, its floor."""

    def __init__(self, requests: Requests, nodes: Nodes, startup_seconds: float, now: float) -> None:
        self.first_node = 8  # the place of node row 0
        self.youth = Youth(startup_seconds, now, self.first_node)
        self._lay_out(unlimited_table(BIND_IF_LISTED, 16))
        self.quotas = Quotas(requests)
        self.slots: Rows = np.empty((0, SLOT_FIELDS), np.int32)  # these two are resized in place: keep no view of them
        self.owners: Rows = np.empty((0, NAMESPACE + 1), np.int32)
        self.priorities: list[int] = []  # of all that hold something, in order
        self.gangs: set[int] = set()  # owners
        self.surging: set[int] = set()  # the owners that hold something which takes no quota
        self.version = 1  # grows with every change that could alter a plan
        self.freed_at: Ints = np.zeros((1, self.first_node), np.int64)  # by view and cluster: when it last gained room
        self.last_freed_at = 0
        self.partly_reported: set[int] = set()  # clusters on which a resource that they do not list is unlimited
        self._requests, self._nodes = requests, nodes
        self._request_ids: Ints = np.zeros(4 * MAX_FEEDS + 2, np.int64)  # new and old; a nomination has two for a feed
        self._id_items = self._request_ids.data  # far quicker to write to
        self._holders: dict[int, int] = {}  # by priority
        self._vacant = self._vacancies = 0

    def book(
        self,
        owner: int,
        old: Placement,
        new: Placement,
        namespace: str,
        priority: int,
        seed: int,
        evicted_by: int,
        time: float,
    ) -> None:
        """Let an owner hold a new placement in place of its old one. What that adds began to start at `time`."""
        added = (len(new.packed) - len(old.packed)) // CELL_BYTES
        if added > self._vacancies or owner >= len(self.owners):
            self._grow(owner, added)
        if new.pod_sets:
            self._holders[priority] = holders = self._holders.get(priority, 0) + 1
            if holders == 1:
                insort(self.priorities, priority)
        if old.pod_sets:
            before = self.owners.item(owner, PRIORITY)
            self._holders[before] -= 1
            if not self._holders[before]:
                del self._holders[before], self.priorities[bisect_left(self.priorities, before)]
        self._vacancies -= added
        self.version = version = self.version + 1
        quota, ids, amounts = self.quotas[namespace], self._ids(new), self._requests.amounts
        youth = self.youth
        result = reservations.rebook(
            self.tables, self.floors, self.freed_at, quota, amounts, self.slots, self.owners, ids, old.packed,
            new.packed, owner, priority, seed, evicted_by, self._vacant, version, youth.totals, youth.now,
            youth.enrol(owner, time),
        )  # fmt: skip
        self._vacant = result >> RESULT_BITS
        self.owners[owner, NAMESPACE] = self.quotas.numbers[namespace]
        if evicted_by == reservations.AS_A_WHOLE or self.gangs:
            is_gang = evicted_by == reservations.AS_A_WHOLE and new.pod_sets and not owner % 2
            (self.gangs.add if is_gang else self.gangs.discard)(owner)
        if new.pod_sets and namespace in self.quotas.guaranteed:
            self.quotas.may_have_borrowed = True
        if result & OVERDREW:
            self.quotas.maybe_overdrawn.add(namespace)
        if result & FREED:
            self.last_freed_at = version
            if namespace in self.quotas.terms:
                self.quotas.freed.add(namespace)
        if not new.pod_sets:
            self.quotas.close_if_unused(namespace)

    def charge(self, table: Ints, quota: Ints, placement: Placement, sign: int) -> None:
        """Add a placement to copies of the accounts, or take it off. The ledger itself stays as it is."""
        charge(
            table, quota, self._requests.amounts, self.first_node, self._ids(placement), placement.packed, sign, sign
        )

    def charge_quota(self, quota: Ints, placement: Placement, sign: int) -> None:
        """As `charge`, for a namespace's account alone."""
        charge(
            self.table, quota, self._requests.amounts, self.first_node, self._ids(placement), placement.packed, 0, sign
        )

    def charge_views(self, placement: Placement, sign: int) -> None:
        """Add a placement to every table, or take it off. It takes no quota, and counts as no change."""
        ids, quota = self._ids(placement), self.quotas.uncapped
        for table in self.tables:
            charge(table, quota, self._requests.amounts, self.first_node, ids, placement.packed, sign, 0)

    def release_quota(self, quota: Ints, slots: Ints, counts: Rows) -> None:
        """Take so many replicas of some slots off a copy of a namespace's account."""
        cells = self.slots[slots, : COUNT + 1]
        cells[:, POD_SET], cells[:, COUNT] = np.arange(len(slots)), counts
        ids = self.slots[slots, REQUEST].astype(np.int64)
        charge(self.table, quota, self._requests.amounts, self.first_node, ids, cells.tobytes(), 0, -1)

    def replace_load(self, old: Placement, new: Placement) -> None:
        """Reserve for what has no owner here. It takes no quota, and nothing evicts it."""
        self.charge_views(old, -1)
        self.charge_views(new, 1)
        self.version += 1
        for cluster in set(old.cells[CLUSTER].tolist()):
            self.mark_freed(cluster)

    def exempt(self, owner: int, namespace: str, old: Placement, new: Placement) -> None:
        """Of what is booked, a new part in place of an old one takes room and no quota."""
        (self.surging.add if new.packed else self.surging.discard)(owner)
        self.charge_quota(self.quotas[namespace], old, 1)
        self.charge_quota(self.quotas[namespace], new, -1)
        self.quotas.maybe_overdrawn.add(namespace)
        self.quotas.close_if_unused(namespace)

    def bound_clusters(self) -> set[int]:
        """Those on which anything is reserved or bound."""
        reservations.mark_bound(self.slots, bound := np.zeros(self.first_node, np.bool_))
        return set(np.flatnonzero(bound).tolist())

    def holders_on(self, clusters: Mask) -> list[int]:
        """The owners that have replicas on some clusters, the lowest priority first."""
        slots = self.slots
        owners = np.unique(slots[(slots[:, OWNER] != VACANT) & clusters.take(slots[:, CLUSTER], mode="clip"), OWNER])
        ordered: list[int] = owners[np.lexsort((self.owners[owners, SEED], self.owners[owners, PRIORITY]))].tolist()
        return ordered

    def excess(self, cluster: int) -> dict[str, int]:
        """By resource, how much more is reserved than a cluster has, or than its nodes have one by one."""
        return dict(Counter(self.excess_at(cluster)) | self.excess_on_nodes(cluster))

    def excess_on_nodes(self, cluster: int) -> Counter[str]:
        places, total = self.first_node + self._nodes.of_cluster(cluster), Counter[str]()
        for place in places[self.overdrawn(places)].tolist() if len(places) else ():
            total.update(self.excess_at(place))
        return total

    def overdrawn(self, places: Ints) -> Mask:
        """For each, whether more is reserved there than it has."""
        table = self.table[:, :, places]
        is_over = ((table[RESERVED] > table[CAPACITY]) | (table[CARRY] > 0)) & (table[CAPACITY] >= 0)
        return np.asarray(is_over.any(axis=0))

    def excess_at(self, place: int) -> dict[str, int]:
        capacities = zip(self._requests.resource_ids, self.table[CAPACITY, :, place].tolist(), strict=True)
        over = {
            name: reserved_amount(self.table, at, place) - has for at, (name, has) in enumerate(capacities) if has >= 0
        }
        if over.pop(SHARED, 0):
            over |= self._shared_on(place)
        return {name: amount for name, amount in over.items() if amount > 0}

    def holds_below(self, priority: int) -> bool:
        return bool(self.priorities) and self.priorities[0] < priority

    def without_lower(self, priority: int) -> Ints:
        """The accounts as they would be with everything of lower priority evicted. Valid until the next call."""
        if not self.holds_below(priority):
            return self.table
        view = self._views[priority] = self._views.pop(priority, 0) or self._open_view(priority)
        table: Ints = self.tables[view]
        return table

    def limit(self, place: int, cluster: int, capacity: list[int], foreign: list[int]) -> None:
        """Say what a place has, and what others use of it."""
        change = set_limits(self.tables, place, np.array((capacity, foreign), np.int64))
        self.version += bool(change)
        if change == GAINED:
            self.mark_freed(cluster)

    def mark_freed(self, cluster: int) -> None:
        self.version += 1
        self.freed_at[:, cluster] = self.last_freed_at = self.version

    def renumber(self, names: list[str], charges: Iterable[Charge]) -> None:
        """Give columns to just these resources. `charges` are all that the accounts hold."""
        requests, old = self._requests, self._requests.resource_ids
        affected = requests.asking_for(old.keys() ^ names) if SHARED in names else set()
        charges = [
            one for one in (charges if affected else ()) if any(each.request in affected for each in one[1].pod_sets)
        ]
        self._recharge(charges, -1)
        requests.renumber(names, affected)
        self.quotas.renumber(old)
        table, is_limited = requests.renumbered(self.table, old), (self.table[CAPACITY] != UNLIMITED).any(axis=0)
        is_limited[list(self.partly_reported)] = False
        table[np.ix_([CAPACITY, FREE], [name not in old for name in names], is_limited)] = 0
        self.freed_at = self.freed_at[:1].copy()
        self._lay_out(table)
        self._recharge(charges, 1)
        self.version += SHARED in names  # a plan's copy of the accounts is of no use once columns have moved

    def resize(self, cluster_rows: int, node_rows: int) -> None:
        """Make room for more rows."""
        old, (_, resources, places) = self.table, self.table.shape
        table = unlimited_table(resources, cluster_rows + node_rows)
        table[:, :, np.r_[: self.first_node, cluster_rows : cluster_rows + places - self.first_node]] = old
        self.freed_at = np.pad(self.freed_at[:1], ((0, 0), (0, cluster_rows - self.first_node)))
        self.youth.totals = np.pad(self.youth.totals, ((0, 0), (0, cluster_rows - self.first_node)))
        self.first_node = cluster_rows
        self._lay_out(table)

    def _recharge(self, charges: list[Charge], sign: int) -> None:
        for namespace, placement, placed, paid in charges:
            tables = self.table, self.quotas[namespace], self._requests.amounts
            charge(*tables, self.first_node, self._ids(placement), placement.packed, sign * placed, sign * paid)
            self.quotas.maybe_overdrawn.add(namespace)

    def _shared_on(self, place: int) -> dict[str, int]:
        """What is reserved there of each resource that has no column."""
        slots, reserved = self.slots, Counter[str]()
        field, row = (CLUSTER, place) if place < self.first_node else (NODE, place - self.first_node)
        there = slots[(slots[:, OWNER] != VACANT) & (slots[:, field] == row)]
        for request, count in there[:, [REQUEST, COUNT]].tolist():
            reserved.update({name: count * each for name, each in self._requests.shared.get(request, {}).items()})
        return dict(sorted(reserved.items()))

    def _lay_out(self, table: Ints) -> None:
        self._room = np.empty((1 + MAX_VIEWS, *table.shape), np.int64)  # a view takes memory only once it is opened
        self.table: Ints = self._room[0]
        self.table[:], self.tables, self.floors = table, self._room[:1], np.array([NO_FLOOR])
        self._views: dict[int, int] = {}  # by floor, the one used longest ago first

    def _ids(self, placement: Placement) -> Ints:
        for number, pod_set in enumerate(placement.pod_sets):
            self._id_items[number] = pod_set.request.id
        return self._request_ids

    def _open_view(self, floor: int) -> int:
        if len(self._views) == MAX_VIEWS:
            view = self._views.pop(next(iter(self._views)))
        else:
            view = len(self.tables)
            self.tables = self._room[: view + 1]
            self.floors, self.freed_at = (np.concatenate((each, each[:1])) for each in (self.floors, self.freed_at))
        self.tables[view], self.floors[view], self.freed_at[view] = self.table, floor, self.freed_at[0]
        amounts = self._requests.amounts
        reservations.release_below(self.tables[view], amounts, self.first_node, self.slots, self.owners, floor)
        return view

    def _grow(self, owner: int, cells: int) -> None:
        if owner >= len(self.owners):
            _lengthen(self.owners, owner + 1 - len(self.owners))[:] = END
        if cells > self._vacancies:
            first, added = len(self.slots), _lengthen(self.slots, cells)
            added[:, OWNER], added[:, NEXT] = VACANT, np.arange(first + 1, len(self.slots) + 1)
            added[-1, NEXT], self._vacant = self._vacant, first
            self._vacancies += len(added)


def _lengthen(table: Rows, at_least: int) -> Rows:
    """Gives the new rows."""
    rows = len(table)
    table.resize((rows + max(at_least, 256, min(rows // 2, MAX_GROWTH_ROWS)), table.shape[1]), refcheck=False)
    return table[rows:]
