"""The subscriptions by key and by owner number, and the one place where their holdings enter the ledger."""

import heapq
from collections.abc import Callable
from zlib import crc32

import numpy as np

from subsched.engine.entry import UNTOUCHABLE, Entry
from subsched.fleet.compiled import Ints, longer
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Share
from subsched.placement.shares import minus


class Registry:
    def __init__(self, fleet: Fleet) -> None:
        self.entries: dict[str, Entry] = {}
        self.by_number: list[Entry | None] = []
        self.seeds: Ints = np.zeros(64, np.int64)  # by number
        self.on_booking: Callable[[str], None] | None = None  # told each namespace whose reservations change
        self._fleet, self._ledger = fleet, fleet.ledger
        self._spare_numbers: list[int] = []
        self._grace_ends: list[tuple[float, str]] = []  # a heap; an item that its entry no longer agrees with is dead

    def create(self, key: str, namespace: str, priority: int = UNTOUCHABLE) -> Entry:
        if self._spare_numbers:
            number = self._spare_numbers.pop()
        else:
            number = len(self.by_number)
            self.by_number.append(None)
            if number == len(self.seeds):
                self.seeds = longer(self.seeds)
        self.seeds[number] = seed = crc32(key.encode())
        self.entries[key] = self.by_number[number] = entry = Entry(key, namespace, seed, priority, number=number)
        return entry

    def drop(self, entry: Entry) -> None:
        self.release(entry)
        del self.entries[entry.key]
        self.by_number[entry.number] = None
        self._spare_numbers.append(entry.number)

    def release(self, entry: Entry) -> None:
        self.hold(entry, ())
        self.nominate(entry, (), None)

    def hold(self, entry: Entry, shares: tuple[Share, ...]) -> None:
        entry.shares = self._rebook(entry, entry.shares, shares)
        if len(shares) > 1 or entry.nominated:
            self._ledger.rank(entry.shares + entry.nominated)

    def nominate(self, entry: Entry, shares: tuple[Share, ...], until: float | None) -> None:
        entry.nominated, entry.nominated_until = self._rebook(entry, entry.nominated, shares), until
        if until is not None:
            self._ledger.rank(entry.shares + entry.nominated)
            heapq.heappush(self._grace_ends, (until, entry.key))

    def set_priority(self, entry: Entry, priority: int) -> None:
        for share in entry.shares + entry.nominated:
            self._ledger.release(share, entry.priority, entry.namespace)
            self._ledger.book(share, entry.number, priority, entry.namespace)
            if priority < entry.priority:  # those between the two priorities can now preempt it
                self._ledger.mark_freed(share.cells, entry.namespace)
        entry.priority = priority
        if len(entry.shares) > 1 or entry.nominated:
            self._ledger.rank(entry.shares + entry.nominated)

    def next_grace_end(self) -> float | None:
        while self._grace_ends:
            until, key = self._grace_ends[0]
            if key in self.entries and self.entries[key].nominated_until == until:
                return until
            heapq.heappop(self._grace_ends)
        return None

    def pop_grace_end(self) -> Entry:
        return self.entries[heapq.heappop(self._grace_ends)[1]]

    def _rebook(self, entry: Entry, old: tuple[Share, ...], new: tuple[Share, ...]) -> tuple[Share, ...]:
        if len(new) != 1 or not new[0].cells.size:
            # Feeds compete for nodes in this order, so it must be the same after a restart.
            new = tuple(sorted((share for share in new if share.cells.size), key=lambda share: share.feed))
        if old == new:
            return old
        ledger, namespace = self._ledger, entry.namespace
        for share in old:
            ledger.release(share, entry.priority, namespace)
            kept = next((twin for twin in new if twin.feed == share.feed and twin.demand is share.demand), None)
            ledger.mark_freed(minus(self._fleet, share.cells, kept.cells) if kept else share.cells, namespace)
        for share in new:
            ledger.book(share, entry.number, entry.priority, namespace)
        if self.on_booking:
            self.on_booking(namespace)
        return new
