"""The scheduling queue in arrival order."""

import time
from collections.abc import Callable

from subsched.queue.interface import Item
from subsched.queue.orders import OrderLike, by_arrival
from subsched.queue.priority import KEY_ATTRIBUTE, PriorityQueue


class FIFOQueue(PriorityQueue[Item]):
    """A queue in which nothing overtakes: it has no other order, and no nominations."""

    def __init__(
        self,
        clock: Callable[[], float] = time.monotonic,
        initial_backoff: float = 1.0,
        max_backoff: float = 10.0,
        *,
        key: Callable[[Item], str] = KEY_ATTRIBUTE,
    ) -> None:
        super().__init__(by_arrival, clock, initial_backoff, max_backoff, key=key)

    def reorder(self, order: OrderLike) -> None:
        """Does nothing."""

    def nominate(self, item: Item, cluster: str, *more_clusters: str) -> None:
        """Does nothing."""
