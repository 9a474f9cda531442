"""The budget of `concurrentMoves`. Those beyond it wait in line, in queue order."""

import heapq
from typing import Any

from subsched.engine.subscription import Subscription
from subsched.queue import PriorityQueue


class Turns:
    def __init__(self, most: int, queue: PriorityQueue[Subscription]) -> None:
        self.under_way: set[Subscription] = set()  # they have replicas to spare
        self.called: set[Subscription] = set()  # a turn is kept for their next attempt
        self.in_line: dict[Subscription, int] = {}  # with their tickets
        self._most, self._queue, self._tickets = most, queue, 0
        self._heap: list[tuple[Any, int, Subscription]] = []  # an item that `in_line` disagrees with is dead

    def may_start(self, subscription: Subscription) -> bool:
        """One that is between two steps goes ahead of the line."""
        is_first = subscription.move is not None or not self.in_line
        return subscription in self.called or (is_first and self._has_room)

    @property
    def can_call(self) -> bool:
        return bool(self.in_line) and self._has_room

    def line_up(self, subscription: Subscription) -> None:
        if subscription not in self.in_line:
            self._tickets = self.in_line[subscription] = self._tickets + 1
            heapq.heappush(self._heap, (self._queue.order(subscription), self._tickets, subscription))
            if len(self._heap) > 2 * len(self.in_line) + 16:
                self._heap = sorted(item for item in self._heap if self.in_line.get(item[2]) == item[1])

    def call_next(self) -> Subscription:
        while True:
            _, ticket, subscription = heapq.heappop(self._heap)
            if self.in_line.get(subscription) == ticket:
                del self.in_line[subscription]
                self.called.add(subscription)
                return subscription

    def leave(self, subscription: Subscription) -> None:
        self.in_line.pop(subscription, None)
        self.called.discard(subscription)

    @property
    def _has_room(self) -> bool:
        return len(self.under_way) + len(self.called) < self._most
