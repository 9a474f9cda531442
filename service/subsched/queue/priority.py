"""The scheduling queue. An item that it knows is in exactly one of four places.

    add ──► activeQ ──pop──► in flight ──done──► forgotten
              ▲ ▲                │ add_unschedulable_if_not_present
              │ └── backoffQ ◄───┤ left at its deadline, or by `add` or `activate`
              └──── the pool ◄───┘ after the longest backoff; left only by `add` or `activate`

Every change is synchronous, so tasks on one event loop need no lock. It is not for use across threads.
"""

import math
import time
from collections.abc import Callable, Iterator
from itertools import count
from operator import attrgetter
from typing import Any, Generic

from subsched.queue.heaps import Entry, NamespaceHeap, RunHeap
from subsched.queue.interface import (
    ACTIVE,
    BACKOFF,
    IN_FLIGHT,
    UNSCHEDULABLE,
    DifferentNames,
    Item,
    NoMatchingItem,
    Place,
    QueueClosed,
    QueueEmpty,
    QueueMetrics,
    QueueState,
)
from subsched.queue.nominations import Nominations
from subsched.queue.orders import Order, OrderLike, as_order, by_priority, within_namespace
from subsched.queue.waiting import ManualClock, Signal, let_others_run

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


class PriorityQueue(Generic[Item]):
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
        self._clock = clock
        self._key = key
        self._ladder = backoff_ladder(initial_backoff, max_backoff)
        self._entries: dict[str, Entry] = {}
        self._active: RunHeap | NamespaceHeap = RunHeap()  # nodes: rank, entered, arrival, ticket, entry
        self._backoff = RunHeap(label_field=1)  # nodes: deadline, length of the wait, ticket, entry
        self._pool: dict[str, None] = {}
        self._nominations = Nominations[Item]()
        self._tickets = count()
        self._last_arrival = -1
        self._last_entered = -math.inf
        self._closed = False
        self._has_active = Signal()
        self._alarm = clock.moved if isinstance(clock, ManualClock) else Signal()
        self._alarm_time = -math.inf  # when `run` will wake by itself
        self._adopt_order(order)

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

    @property
    def order(self) -> Order:
        return self._order

    def reorder(self, order: OrderLike) -> None:
        """Sort activeQ afresh: by a new order, or by the same one after what it reads has changed."""
        self._adopt_order(order)

    def share_changed(self, namespace: str) -> None:
        """Tell a `fair` order that this namespace's share is no longer the same."""
        if isinstance(self._active, NamespaceHeap):
            self._active.share_changed(namespace)

    def sort_key(self, key: str) -> tuple[Any, float, int]:
        """What a known item would be sorted by in activeQ at this moment."""
        return self._sort_key(self._known(key))

    def nominate(self, item: Item, cluster: str, *more_clusters: str) -> None:
        """Record that room on these clusters, and no others, is held for the item until it is done or deleted."""
        self._nominations.put(self._key(item), item, {cluster, *more_clusters})

    def nominated(self, cluster: str) -> list[Item]:
        return self._nominations.on(cluster)

    def remove_nomination(self, item_or_key: Item | str) -> None:
        self._nominations.remove(self._key_of(item_or_key))

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, item_or_key: Item | str) -> bool:
        return self._key_of(item_or_key) in self._entries

    @property
    def active_count(self) -> int:
        return self._active.live_count

    def metrics(self) -> QueueMetrics:
        waiting = self._active.live_count, self._backoff.live_count, len(self._pool)
        return QueueMetrics(*waiting, len(self) - sum(waiting), len(self._nominations.clusters_by_key))

    def keys(self, place: Place) -> Iterator[str]:
        """The keys in one place, in no particular order. The queue may be changed while they are read."""
        if place == UNSCHEDULABLE:
            return iter(list(self._pool))
        if place == IN_FLIGHT:
            return iter([key for key, entry in self._entries.items() if entry.place == IN_FLIGHT])
        return (entry.key for entry in {ACTIVE: self._active, BACKOFF: self._backoff}[place].entries())

    def attempts(self, key: str) -> int:
        entry = self._entries.get(key)
        return 0 if entry is None else entry.attempts

    def state(self, key: str) -> QueueState | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        return QueueState(entry.place, entry.attempts, entry.deadline, entry.entered, entry.arrival, entry.insist)

    def restore(self, item: Item, state: QueueState) -> None:
        """Put an item back as `state` found it. One that was in flight has lost its attempt, and goes to activeQ."""
        key, rank = self._key(item), self._rank(item)
        if key in self._entries:
            self._leave(self._entries[key])
        entry = self._entries[key] = Entry(key, item, IN_FLIGHT, state.entered, state.arrival, attempts=state.attempts)
        self._last_arrival = max(self._last_arrival, state.arrival)
        self._last_entered = max(self._last_entered, state.entered)
        if state.place == BACKOFF and state.deadline is not None:
            self._enter_backoff(entry, state.deadline, 0.0, state.insist)
        elif state.place == UNSCHEDULABLE:
            self._park(entry)
        else:
            self._enter_active(entry, rank)

    def _key_of(self, item_or_key: Item | str) -> str:
        return item_or_key if isinstance(item_or_key, str) else self._key(item_or_key)

    def _known(self, key: str) -> Entry:
        if key not in self._entries:
            raise NoMatchingItem(f"{key!r} is not in the queue")
        return self._entries[key]

    def _sort_key(self, entry: Entry) -> tuple[Any, float, int]:
        return self._order(entry.item), entry.entered, entry.arrival

    def _adopt_order(self, order: OrderLike) -> None:
        whole = as_order(order)
        fixed = within_namespace(whole)
        rank = fixed or whole
        active = RunHeap() if fixed is None else NamespaceHeap(self._sort_key)
        for entry in self._active.entries():
            active.push((rank(entry.item), entry.entered, entry.arrival, entry.ticket, entry))
        self._order: Order = whole
        self._rank: Order = rank
        self._active = active

    def _admit(self, key: str, item: Item) -> Entry:
        now = self._clock()
        if now > self._last_entered:  # a clock that is set back must not let newcomers overtake
            self._last_entered = now
        self._last_arrival += 1
        entry = self._entries[key] = Entry(key, item, IN_FLIGHT, self._last_entered, self._last_arrival)
        return entry

    def _leave(self, entry: Entry) -> None:
        if entry.place == ACTIVE:
            self._active.discard(entry)
        elif entry.place == BACKOFF:
            self._backoff.discard(entry)
        elif entry.place == UNSCHEDULABLE:
            del self._pool[entry.key]
        entry.deadline, entry.insist, entry.woken = None, False, False

    def _enter_active(self, entry: Entry, rank: Any) -> None:
        entry.place = ACTIVE
        entry.ticket = ticket = next(self._tickets)
        self._active.push((rank, entry.entered, entry.arrival, ticket, entry))
        if self._has_active.awaited is not None:
            self._has_active.notify()

    def _enter_backoff(self, entry: Entry, deadline: float, wait_seconds: float, insist: bool) -> None:
        entry.place, entry.deadline, entry.insist = BACKOFF, deadline, insist
        entry.ticket = ticket = next(self._tickets)
        self._backoff.push((deadline, wait_seconds, ticket, entry))
        if deadline < self._alarm_time:
            self._alarm.notify()

    def _park(self, entry: Entry) -> None:
        entry.place = UNSCHEDULABLE
        self._pool[entry.key] = None
