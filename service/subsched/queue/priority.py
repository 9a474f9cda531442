"""The scheduling queue. An item that it knows is in exactly one of four places.

    add ──► activeQ ──pop──► in flight ──done──► forgotten
              ▲ ▲                │ add_unschedulable_if_not_present
              │ └── backoffQ ◄───┤ left at its deadline, or by `add` or `activate`
              └──── the pool ◄───┘ after the longest backoff; left only by `add` or `activate`

Every change is synchronous, so tasks on one event loop need no lock. It is not for use across threads.
"""

import math
import time
from collections.abc import Callable
from operator import attrgetter

from subsched.queue.heaps import RunHeap
from subsched.queue.interface import ACTIVE, IN_FLIGHT, DifferentNames, Item, QueueClosed, QueueEmpty, QueueMetrics
from subsched.queue.nominations import Nominations
from subsched.queue.orders import OrderLike, by_priority
from subsched.queue.places import Places
from subsched.queue.waiting import ManualClock, let_others_run

FLUSH_CHUNK = 4096
MIN_SLEEP_SECONDS = 0.001  # a shorter sleep may round to none, and `run` would spin
KEY_ATTRIBUTE = attrgetter("key")


def backoff_ladder(initial_seconds: float, max_seconds: float) -> list[float]:
    """The wait after the first failed attempt, the second, and so on up to the longest."""
    for name, seconds in (("initial_backoff", initial_seconds), ("max_backoff", max_seconds)):
        if not 0 < seconds < math.inf:
            raise ValueError(f"{name} must be a positive number of seconds, not {seconds!r}")
    ladder = [min(initial_seconds, max_seconds)]
    while ladder[-1] < max_seconds:
        ladder.append(min(2 * ladder[-1], max_seconds))
    return ladder


class PriorityQueue(Places[Item]):
    """Items to be tried, in `order`, with exponential backoff between failed attempts."""

    def __init__(
        self,
        order: OrderLike = by_priority,
        clock: Callable[[], float] = time.monotonic,
        initial_backoff: float = 1.0,
        max_backoff: float = 10.0,
        *,
        key: Callable[[Item], str] = KEY_ATTRIBUTE,
    ) -> None:
        super().__init__(order, clock, key)
        self._ladder = backoff_ladder(initial_backoff, max_backoff)
        self._nominations = Nominations[Item]()
        self._closed = False

    def add(self, item: Item) -> None:
        """Put a new item, or a new version of a known one, in activeQ. An insisting backoff still runs its course."""
        key = self._key(item)
        rank = self._rank(item)  # first, so that an item that the order refuses changes nothing
        entry = self._entries.get(key)
        if self._nominations.clusters_by_key:
            self._nominations.refresh(key, item)
        if entry is None:
            self._enter_active(self._admit(key, item), rank)
            return
        entry.item = item
        if not entry.insist:
            self._leave(entry)
            self._enter_active(entry, rank)

    def update(self, old: Item, new: Item) -> None:
        """As `add(new)`. If the key has changed, `old` is deleted."""
        self.add(new)
        if self._key(old) != self._key(new):
            self.delete(old)

    def replace(self, key: str, new: Item) -> None:
        """As `add(new)`, but only for a known item that keeps its key."""
        if self._key(new) != key:
            raise DifferentNames(f"{self._key(new)!r} cannot replace {key!r}")
        self._known(key)
        self.add(new)

    def delete(self, item_or_key: Item | str) -> bool:
        """Forget an item and its nomination, wherever it is. Says whether the item was there."""
        key = self._key_of(item_or_key)
        self._nominations.remove(key)
        entry = self._entries.pop(key, None)
        if entry is not None:
            self._leave(entry)
        return entry is not None

    def activate(self, key: str) -> bool:
        """Wake an item from backoffQ or the pool, and say whether it moved. One in flight wakes when it fails."""
        entry = self._entries.get(key)
        if entry is None or entry.insist or entry.place == ACTIVE:
            return False
        if entry.place == IN_FLIGHT:
            entry.woken = True
            return False
        rank = self._rank(entry.item)
        self._leave(entry)
        self._enter_active(entry, rank)
        return True

    def front(self) -> Item:
        """The item that `pop` would give."""
        if not self._active.live_count:
            raise QueueEmpty
        item: Item = self._active.peek()[-1].item
        return item

    def upcoming(self, limit: int) -> list[Item]:
        """The items that the next pops would give: at most `limit`, and only as many as are cheap to tell."""
        if limit < 1 or not self._active.live_count:
            return []
        if isinstance(self._active, RunHeap):
            return [entry.item for entry in self._active.upcoming(limit)]
        return [self.front()]

    def pop_upcoming(self, limit: int) -> list[Item]:
        """Pop the items that `upcoming` gives. A lower limit gives exactly that many of them."""
        if limit < 1 or not self._active.live_count:
            return []
        if not isinstance(self._active, RunHeap):
            return [self.pop_nowait()]
        entries = self._active.pop_upcoming(limit)
        for entry in entries:
            entry.place = IN_FLIGHT
            entry.attempts += 1
        return [entry.item for entry in entries]

    def pop_nowait(self) -> Item:
        """Start an attempt on the first item, to be ended by `done` or `add_unschedulable_if_not_present`."""
        if not self._active.live_count:
            raise QueueEmpty
        entry = self._active.pop()
        entry.place = IN_FLIGHT
        entry.attempts += 1
        item: Item = entry.item
        return item

    async def pop(self) -> Item:
        """As `pop_nowait`, but waits while activeQ is empty. It yields to other tasks only then."""
        while not self._closed:
            if self._active.live_count:
                return self.pop_nowait()
            await self._has_active.wait()
        raise QueueClosed

    def done(self, item_or_key: Item | str) -> None:
        """The attempt succeeded: forget the item, unless a newer version was added meanwhile."""
        key = item_or_key if isinstance(item_or_key, str) else self._key(item_or_key)
        entry = self._entries.get(key)
        if entry is not None and entry.place == IN_FLIGHT:
            del self._entries[key]
            if self._nominations.clusters_by_key:
                self._nominations.remove(key)

    def add_unschedulable_if_not_present(self, item: Item, *, insist: bool = False) -> None:
        """The attempt failed: back off, or park if the longest backoff is behind it. An unknown item has failed once.

        With `insist` nothing cuts the backoff short, it repeats at the maximum, and it applies to a waiting item too.
        """
        key = self._key(item)
        entry = self._entries.get(key)
        if entry is None:
            self._rank(item)  # refuse it now, and not inside `run`
            entry = self._admit(key, item)
        elif entry.place == IN_FLIGHT:
            entry.item = item
            if entry.woken and not insist:
                self.add(item)
                return
            entry.woken = False
        elif insist and not entry.insist:
            self._leave(entry)
        else:
            return
        attempts = entry.attempts = entry.attempts or 1
        if attempts <= len(self._ladder):
            wait_seconds = self._ladder[attempts - 1]
        elif insist:
            wait_seconds = self._ladder[-1]
        else:
            self._park(entry)
            return
        self._enter_backoff(entry, self._clock() + wait_seconds, wait_seconds, insist)

    def park(self, item: Item) -> None:
        """Put an item that is known not to fit straight in the pool, as if its backoff had run its course."""
        self._rank(item)  # refuse it now, and not when it wakes
        key = self._key(item)
        entry = self._entries.get(key) or self._admit(key, item)
        self._leave(entry)
        entry.item, entry.attempts = item, max(entry.attempts, len(self._ladder))
        self._park(entry)

    def next_deadline(self) -> float | None:
        return self._backoff.peek()[0] if self._backoff.live_count else None

    def flush_backoff(self, limit: float = math.inf) -> int:
        """Move up to `limit` items whose backoff is over to activeQ, and say how many moved."""
        now, backoff, moved = self._clock(), self._backoff, 0
        while moved < limit and backoff.live_count and (node := backoff.peek())[0] <= now:
            rank = self._rank(node[-1].item)
            entry = backoff.pop()
            entry.deadline, entry.insist = None, False
            self._enter_active(entry, rank)
            moved += 1
        return moved

    async def run(self) -> None:
        """Move items from backoffQ to activeQ as their deadlines come, until `close`."""
        while not self._closed:
            if self.flush_backoff(FLUSH_CHUNK) == FLUSH_CHUNK:
                await let_others_run()
                continue
            deadline = self.next_deadline()
            self._alarm_time = math.inf if deadline is None else deadline
            sleep_seconds = math.inf if isinstance(self._clock, ManualClock) else self._alarm_time - self._clock()
            await self._alarm.wait(max(sleep_seconds, MIN_SLEEP_SECONDS))

    def close(self) -> None:
        """End `run`, and make `pop` raise `QueueClosed`. The items stay, and calls that do not wait still work."""
        self._closed = True
        self._has_active.notify()
        self._alarm.notify()

    def nominate(self, item: Item, cluster: str, *more_clusters: str) -> None:
        """Record that room on these clusters, and no others, is held for the item until it is done or deleted."""
        self._nominations.put(self._key(item), item, {cluster, *more_clusters})

    def nominated(self, cluster: str) -> list[Item]:
        return self._nominations.on(cluster)

    def remove_nomination(self, item_or_key: Item | str) -> None:
        self._nominations.remove(self._key_of(item_or_key))

    def metrics(self) -> QueueMetrics:
        waiting = self._active.live_count, self._backoff.live_count, len(self._pool)
        return QueueMetrics(*waiting, len(self) - sum(waiting), len(self._nominations.clusters_by_key))
