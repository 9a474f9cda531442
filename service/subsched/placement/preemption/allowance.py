"""How much one preemptor may evict of the namespaces that have a guarantee.

Each unit that goes (a replica, a copy or a gang) must be beyond the guarantee in some resource that it uses. One that
uses none of those resources is not protected. A unit that *straddles* the guarantee yields only to another guarantee.

Its own namespace is no lender, unless a victim there could come back by the guarantee once the preemptor is evicted.
"""

from bisect import bisect_left
from collections.abc import Collection, Iterator

import numpy as np
from msgspec import Struct

from subsched.fleet.compiled import Floats, Mask, Rows
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import NAMESPACE
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE
from subsched.fleet.reservations import BY_CLUSTER, BY_REPLICA, END, EVICTED_BY, FIRST_SLOT, NEXT, OWNER, REQUEST
from subsched.model.limits import MAX_AMOUNT

Unit = tuple[int, ...]  # by guaranteed resource


class Lender(Struct, frozen=True):
    columns: list[int]  # of its guaranteed resources
    surplus: Unit  # what it would still hold beyond its guarantee
    units: frozenset[Unit] = frozenset()  # the sizes that have been taken
    wholes: frozenset[tuple[int, int]] = frozenset()  # the owner and cluster of each copy or gang among them
    replaced: frozenset[int] = frozenset()  # a unit that uses all these columns, if there are any, may go regardless


class Allowance:
    def __init__(self, fleet: Fleet, preemptor: str, *, straddles: bool, own_claim: Collection[str] | None) -> None:
        """With `own_claim`, the guaranteed resources that the preemptor requests, its own namespace is a lender too."""
        self._ledger, self._amounts, self._straddles = fleet.ledger, fleet.requests.amounts, straddles
        quotas, ids = fleet.quotas, fleet.requests.resource_ids
        self.lenders: dict[int, Lender] = {}  # by the number of a namespace
        for namespace in quotas.guaranteed - {preemptor if own_claim is None else None}:
            guaranteed = {name: amount for name, amount in quotas.terms[namespace].guaranteed.items() if name in ids}
            surplus = tuple(quotas.reserved(namespace, name) - amount for name, amount in guaranteed.items())
            claim = own_claim if own_claim and namespace == preemptor else ()
            replaced = frozenset(ids[name] for name in claim if name in ids)
            columns = [ids[name] for name in guaranteed]
            self.lenders[quotas.numbers[namespace]] = Lender(columns, surplus, replaced=replaced)
        self._untouched = self.lenders.copy()

    def renew(self) -> None:
        """Nothing is taken after all."""
        self.lenders = self._untouched.copy()

    def may_cover(self, slots: Rows) -> Mask:
        """For some of the ledger's slots: false where no replica can be taken."""
        numbers = self._ledger.owners[slots[:, OWNER], NAMESPACE]
        columns = sorted({column for lender in self.lenders.values() for column in lender.columns})
        is_protected, is_beyond = np.zeros((2, len(slots)), np.bool_)
        for column in columns:
            surplus = np.full(max(numbers.max(initial=0), *self.lenders) + 1, -1)  # where it is not guaranteed
            for number, lender in self.lenders.items():
                if column in lender.columns:
                    surplus[number] = min(MAX_AMOUNT, max(0, lender.surplus[lender.columns.index(column)]))
            amounts, surplus = self._amounts[slots[:, REQUEST], column], surplus[numbers]
            is_protected |= (amounts > 0) & (surplus >= 0)
            is_beyond |= (amounts > 0) & (surplus >= (1 if self._straddles else amounts))
        for number, lender in self.lenders.items():
            if lender.replaced:
                uses_all = self._amounts[slots[:, REQUEST]][:, [*lender.replaced]].all(axis=1)
                is_beyond |= (numbers == number) & uses_all
        return np.asarray(is_beyond | ~is_protected)

    def bounds(self, slots: Rows) -> Iterator[tuple[int, Floats, float]]:
        """For each namespace that is guaranteed a single resource and has some of these slots.

        Gives that resource, how much of it the slots have on each place, and the most that could be taken in all.
        """
        ledger, numbers = self._ledger, self._ledger.owners[slots[:, OWNER], NAMESPACE]
        for number, lender in self.lenders.items():
            if len(lender.columns) == 1 and not lender.replaced and len(own := slots[numbers == number]):
                each = self._amounts[own[:, REQUEST], lender.columns[0]].astype(float)
                held, most = each * own[:, COUNT], float(max(0, lender.surplus[0]))
                if self._straddles:
                    is_by_replica = ledger.owners[own[:, OWNER], EVICTED_BY] == BY_REPLICA
                    most += np.where(is_by_replica, each, np.bincount(own[:, OWNER], held)[own[:, OWNER]]).max()
                places = np.where(own[:, NODE] == NO_NODE, own[:, CLUSTER], ledger.first_node + own[:, NODE])
                by_place = np.bincount(places, held, ledger.table.shape[2]).astype(float)
                yield lender.columns[0], by_place, min(most, held.sum())

    def take(self, slot: int, count: int) -> int:
        """Take as many of so many replicas of a slot as is allowed, and say how many."""
        owner, cluster = self._ledger.slots.item(slot, OWNER), self._ledger.slots.item(slot, CLUSTER)
        number, evicted_by = self._ledger.owners.item(owner, NAMESPACE), self._ledger.owners.item(owner, EVICTED_BY)
        whole = owner, cluster if evicted_by == BY_CLUSTER else -1
        if (lender := self.lenders.get(number)) is None or whole in lender.wholes:
            return count
        if evicted_by == BY_REPLICA:
            unit, most, wholes = self._size([(slot, 1)], lender), count, lender.wholes
        else:
            unit, most, wholes = self._size(self._slots_of(*whole), lender), 1, lender.wholes | {whole}
        if not any(unit):
            return count
        used = {column for column, each in zip(lender.columns, unit, strict=True) if each}
        units = lender.units if lender.replaced and lender.replaced <= used else lender.units | {unit}

        def after(times: int) -> Lender:
            surplus = tuple(left - times * each for left, each in zip(lender.surplus, unit, strict=True))
            return Lender(lender.columns, surplus, units, wholes, lender.replaced)

        if times := bisect_left(range(1, most + 1), True, key=lambda times: not self._is_allowed(after(times))):
            self.lenders[number] = after(times)
        return count if times == most else times

    def _is_allowed(self, lender: Lender) -> bool:
        return all(
            any(
                each and (left + each > 0 if self._straddles else left >= 0)
                for left, each in zip(lender.surplus, unit, strict=True)
            )
            for unit in lender.units
        )

    def _size(self, replicas: list[tuple[int, int]], lender: Lender) -> Unit:
        requests = [(self._ledger.slots.item(slot, REQUEST), count) for slot, count in replicas]
        return tuple(
            sum(count * self._amounts.item(one, column) for one, count in requests) for column in lender.columns
        )

    def _slots_of(self, owner: int, cluster: int) -> list[tuple[int, int]]:
        """With their counts; on one cluster, or on all."""
        slots, slot, found = self._ledger.slots, self._ledger.owners.item(owner, FIRST_SLOT), []
        while slot != END:
            if cluster in (-1, slots.item(slot, CLUSTER)):
                found.append((slot, slots.item(slot, COUNT)))
            slot = slots.item(slot, NEXT)
        return found
