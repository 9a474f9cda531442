"""Young reservations: those that are so new that their replicas may be missing from a usage report.

Time is in ticks, which are whole seconds. Replicas that join a cell keep those there young with them.
"""

import math
from array import array

import numpy as np

from subsched.fleet.compiled import Ints, Rows, kernel
from subsched.fleet.reservations import END, FIRST_SLOT, MATURES_AT, NEXT, USED_RESOURCES, YOUNG, count_young
from subsched.fleet.timers import Timers

LAST_TICK = (1 << 31) - 1


@kernel("void(i8[:, ::1], i8[:, ::1], i4[:, ::1], i4[:, ::1], i4[::1], i8)")
def _mature(totals: Ints, amounts: Ints, slots: Rows, owners: Rows, cohort: Rows, now: int) -> None:
    for owner in cohort:
        slot = owners[owner, FIRST_SLOT]
        while slot != END:
            if slots[slot, MATURES_AT] <= now:
                count_young(totals, amounts, slots, slot, -1)
                slots[slot, YOUNG] = 0
            slot = slots[slot, NEXT]


class Youth:
    def __init__(self, startup_seconds: float, origin: float, clusters: int) -> None:
        self.totals: Ints = np.zeros((USED_RESOURCES, clusters), np.int64)  # by resource and cluster row
        self.now = 0
        self._startup_seconds, self._origin = startup_seconds, math.floor(origin)
        self._cohorts: dict[int, array[int]] = {}  # by tick: the owners that may mature then
        self._timers = Timers[int]()
        self._last: tuple[float, int] = (math.nan, 0)

    def enrol(self, owner: int, time: float) -> int:
        """An owner has added replicas at a time. Gives the tick at which they mature."""
        if time != self._last[0]:
            since = max(time, self._origin - self._startup_seconds) if self._startup_seconds else self._origin
            self._last = time, min(LAST_TICK, math.ceil(since + self._startup_seconds - self._origin))
        if (tick := self._last[1]) > self.now:
            if tick not in self._cohorts:
                self._cohorts[tick] = array("i")
                self._timers.set(tick, tick)
            self._cohorts[tick].append(owner)
        return tick

    def advance(self, now: float, amounts: Ints, slots: Rows, owners: Rows) -> None:
        self.now = min(LAST_TICK, max(self.now, int(now - self._origin)))
        for tick, _ in self._timers.take_due(self.now):
            _mature(self.totals, amounts, slots, owners, np.frombuffer(self._cohorts.pop(tick), np.int32), self.now)
