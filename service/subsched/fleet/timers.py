"""One time for each key, the earliest first."""

import heapq
import math
from typing import Generic, TypeVar

Key = TypeVar("Key", int, str)


class Timers(Generic[Key]):
    def __init__(self) -> None:
        self.times: dict[Key, float] = {}
        self._heap: list[tuple[float, Key]] = []  # an item that `times` disagrees with is dead

    def set(self, key: Key, time: float) -> None:
        if self.times.get(key) != time:
            self.times[key] = time
            heapq.heappush(self._heap, (time, key))
            if len(self._heap) > 2 * len(self.times) + 16:
                self._heap = sorted((time, key) for key, time in self.times.items())

    def cancel(self, key: Key) -> None:
        self.times.pop(key, None)

    def next(self) -> float:
        """Infinite if there is none."""
        heap = self._heap
        while heap and self.times.get(heap[0][1]) != heap[0][0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else math.inf

    def take_due(self, now: float) -> list[tuple[Key, float]]:
        due = []
        while self.times and self.next() <= now:
            time, key = heapq.heappop(self._heap)
            del self.times[key]
            due.append((key, time))
        return due
