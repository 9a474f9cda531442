"""What each cluster has and what others use of it, from its reports or its nodes, and whether it has shrunk."""

import numpy as np

from subsched.fleet.accounts import CAPACITY, FOREIGN, UNLIMITED
from subsched.fleet.capacity import NO_ROOM, Capacities
from subsched.fleet.compiled import Ints
from subsched.fleet.ledger import Ledger
from subsched.fleet.requests import Requests
from subsched.fleet.reservations import USED_RESOURCES
from subsched.fleet.timers import Timers
from subsched.fleet.usage import LoadLevels, Peaks, foreign_load
from subsched.model.config import Config
from subsched.model.limits import MAX_AMOUNT
from subsched.model.objects import Amounts


class Limits:
    def __init__(self, ledger: Ledger, requests: Requests, config: Config) -> None:
        self.capacities = Capacities(NO_ROOM if config.unreported_capacity == "None" else ())
        self.loads = LoadLevels(config.stable_seconds)
        self.peaks = Peaks(config.stable_seconds)
        self.tracks_peaks = False  # only `moves: Auto` reads them
        self.shrunk_since: dict[int, float] = {}  # by row: a loss of capacity left it with less than is reserved
        self.shrunk_timers = Timers[int]()  # when each of those must shed the excess
        self._ledger, self._requests, self._failover_seconds = ledger, requests, config.failover_seconds

    def as_reported(self, row: int, usage: Amounts, now: float, *, knows_last: bool = True) -> None:
        """Unless the last foreign load is known, no young reservation is taken to be in the report."""
        ledger, ids = self._ledger, self._requests.resource_ids
        had, last, reserved, carry, _ = ledger.table[:, :, row].tolist()
        foreign = [0] * len(last)
        for name, used in usage:
            at = ids[name]
            ours, young = reserved[at] + (carry[at] << 64), ledger.youth.totals.item(at, row) % (1 << 64)
            foreign[at] = foreign_load(used, ours, min(ours, young), last[at] if knows_last else used)
            if knows_last and foreign[at] < last[at] and self.tracks_peaks:
                self.peaks.fell(row, at, last[at], now)
        capacity = self._reported_capacity(row)
        if capacity != had:
            self._limit(row, capacity, foreign, now)
        elif foreign != last:
            ledger.limit(row, row, capacity, foreign)
        if foreign != last:
            self._record(row, foreign, now)

    def set_foreign(self, row: int, foreign: list[int], now: float) -> None:
        self._limit(row, self._reported_capacity(row), foreign, now)
        self._record(row, foreign, now)

    def by_nodes(self, row: int, places: Ints, now: float) -> None:
        table = self._ledger.table
        self._ledger.partly_reported.discard(row)
        capacities = table[CAPACITY][:, places]
        capacity = [UNLIMITED if UNLIMITED in each else min(sum(each), MAX_AMOUNT) for each in capacities.tolist()]
        loads = np.minimum(table[FOREIGN][:, places], capacities).clip(0).tolist()
        self._limit(row, capacity, [min(sum(each), MAX_AMOUNT) for each in loads], now)
        self._record(row, [0] * USED_RESOURCES, now)  # a node's load is others' requests, which do not spike

    def set_shrunk(self, row: int, since: float | None) -> None:
        if since is None:
            self.shrunk_since.pop(row, None)
            self.shrunk_timers.cancel(row)
        else:
            self.shrunk_since[row] = since
            self.shrunk_timers.set(row, since + self._failover_seconds)

    def _reported_capacity(self, row: int) -> list[int]:
        is_partial = row in self.capacities.from_hub and bool(self.capacities.known(row))
        (self._ledger.partly_reported.add if is_partial else self._ledger.partly_reported.discard)(row)
        return self._requests.capacity(self.capacities.in_force(row), is_partial=is_partial)

    def _limit(self, row: int, capacity: list[int], foreign: list[int], now: float) -> None:
        ledger, had = self._ledger, self._ledger.table[CAPACITY, :, row].tolist()
        was_shrunk = row in self.shrunk_since and bool(ledger.excess(row))
        ledger.limit(row, row, capacity, foreign)
        if capacity != had and not (was_shrunk and ledger.excess(row)):
            has_lost = any(
                new != UNLIMITED and (new < old or old == UNLIMITED) for new, old in zip(capacity, had, strict=True)
            )
            self.set_shrunk(row, now if has_lost and ledger.excess(row) else None)

    def _record(self, row: int, foreign: list[int], now: float) -> None:
        for resource in range(USED_RESOURCES):
            self.loads.record(row, resource, foreign[resource], now)
