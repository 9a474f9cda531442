"""Where a queue keeps its items, and in what order. When they move is the business of priority.py."""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, Generic

from subsched.queue.heaps import Entry, NamespaceHeap, RunHeap
from subsched.queue.interface import ACTIVE, BACKOFF, IN_FLIGHT, UNSCHEDULABLE, Item, NoMatchingItem, Place, QueueState
from subsched.queue.orders import Order, OrderLike, as_order, within_namespace
from subsched.queue.waiting import ManualClock, Signal


class Places(Generic[Item]):
    """Each entry is in activeQ, backoffQ or the pool, as its `place` says, or else in flight."""

    def __init__(self, order: OrderLike, clock: Callable[[], float], key: Callable[[Item], str]) -> None:
        self._clock = clock
        self._key = key
        self._entries: dict[str, Entry] = {}
        self._active: RunHeap | NamespaceHeap = RunHeap()  # nodes: rank, entered, arrival, ticket, entry
        self._backoff = RunHeap(label_field=1)  # nodes: deadline, length of the wait, ticket, entry
        self._pool: dict[str, None] = {}
        self._tickets = count()
        self._last_arrival = -1
        self._last_entered = -math.inf
        self._has_active = Signal()
        self._alarm = clock.moved if isinstance(clock, ManualClock) else Signal()
        self._alarm_time = -math.inf  # when `run` will wake by itself
        self._adopt_order(order)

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

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, item_or_key: Item | str) -> bool:
        return self._key_of(item_or_key) in self._entries

    @property
    def active_count(self) -> int:
        return self._active.live_count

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
