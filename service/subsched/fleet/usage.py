"""Foreign load: the reported usage that is not ours, and how long it has lasted."""

import numpy as np

from subsched.fleet.compiled import Floats, Ints, Mask
from subsched.fleet.reservations import USED_RESOURCES
from subsched.fleet.timers import Timers

MAX_LEVELS = 16

Levels = list[tuple[int, float]]  # each amount, rising, with the time since which the load has been at least that


def foreign_load(usage: int, reserved: int, young: int, last: int) -> int:
    """A young reservation may be missing from a report, so it cannot explain away load that was there before."""
    return max(0, usage - reserved, min(last, usage - reserved + young))


class LoadLevels:
    """By cluster row and resource id."""

    def __init__(self, stable_seconds: float) -> None:
        self.levels: dict[tuple[int, int], Levels] = {}
        self._stable_seconds = stable_seconds
        self._risen: set[tuple[int, int]] = set()  # those that may have a level which has not lasted yet

    def record(self, row: int, resource: int, load: int, now: float) -> None:
        levels, since = self.levels.pop((row, resource), []), now
        while levels and (levels[-1][0] >= load or len(levels) >= MAX_LEVELS):
            level, began = levels.pop()
            since = began if level >= load else since
        while len(levels) > 1 and levels[1][1] + self._stable_seconds <= now:
            del levels[0]
        if load:
            self.restore(row, resource, [*levels, (load, since)])

    def restore(self, row: int, resource: int, levels: Levels) -> None:
        self.levels[row, resource] = levels
        self._risen.add((row, resource))

    def unstable(self, now: float, clusters: Mask) -> tuple[dict[tuple[int, int], int], float]:
        """Of each load on some clusters that has risen lately, the part that has lasted; and when all will have."""
        lasting, all_stable_at = {}, now
        for key in [key for key in self._risen if clusters[key[0]]]:
            levels = [(level, since + self._stable_seconds) for level, since in self.levels.get(key, ())]
            if levels and levels[-1][1] > now:
                lasting[key] = max((level for level, stable_at in levels if stable_at <= now), default=0)
                all_stable_at = max(all_stable_at, levels[-1][1])
            else:
                self._risen.remove(key)
        return lasting, all_stable_at


class Peaks:
    """By resource id and cluster row: the highest foreign load that ended less than `stable_seconds` ago."""

    def __init__(self, stable_seconds: float) -> None:
        self.timers = Timers[int]()  # by row: when a peak is forgotten
        self._stable_seconds = stable_seconds
        self._loads: Ints = np.zeros((USED_RESOURCES, 0), np.int64)
        self._until: Floats = np.zeros((USED_RESOURCES, 0))

    def fell(self, row: int, resource: int, load: int, now: float) -> None:
        """It has fallen from that load."""
        if (missing := row + 1 - self._loads.shape[1]) > 0:
            self._loads = np.pad(self._loads, ((0, 0), (0, missing)))
            self._until = np.pad(self._until, ((0, 0), (0, missing)))
        if load >= self._loads.item(resource, row) or self._until.item(resource, row) <= now:
            self._loads[resource, row] = load
            self._until[resource, row] = until = now + self._stable_seconds
            self.timers.set(row, until)

    def at(self, now: float) -> Ints:
        return self._loads * (self._until > now)
