"""The heaps behind activeQ and backoffQ.

A node is a tuple: the fields that order it, a unique ticket, and its entry. An entry leaves a heap by giving up its
ticket. Its node is then stale, and is dropped when it comes to the top or when stale nodes outnumber live ones.
"""

from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterator
from heapq import heapify, heappop, heappush, heapreplace
from itertools import chain, count, islice, takewhile
from typing import Any

from msgspec import Struct

from subsched.queue.interface import Place

Node = tuple[Any, ...]

NO_TICKET = -1
MAX_RUNS = 256  # a deque costs 600 bytes, which pays only while labels are few
STALE_ALLOWANCE = 64


class Entry(Struct, gc=False, eq=False):
    """An item and its state. Untracked, so that a million of them add nothing to a garbage collection."""

    key: str
    item: Any
    place: Place
    entered: float
    arrival: int
    ticket: int = NO_TICKET
    attempts: int = 0
    deadline: float | None = None  # set in backoffQ only
    insist: bool = False  # set in backoffQ only
    woken: bool = False  # set in flight only


def is_live(node: Node) -> bool:
    live: bool = node[-1].ticket == node[-2]
    return live


class RunHeap:
    """A heap that costs O(1) for nodes that come in order, and O(log n) for the rest.

    Nodes with one label (a priority, a length of backoff) mostly come already sorted. They line up in a run, and only
    the first of each run is in the heap.
    """

    __slots__ = ("_heap", "_label_field", "_runs", "_stale_count", "live_count")

    def __init__(self, label_field: int = 0) -> None:
        self._label_field = label_field
        self._heap: list[Node] = []
        self._runs: dict[object, deque[Node]] = {}
        self._stale_count = 0
        self.live_count = 0

    def push(self, node: Node) -> None:
        self.live_count += 1
        label = node[self._label_field]
        try:
            run = self._runs.get(label)
        except TypeError:  # a rank need only be comparable, not hashable
            heappush(self._heap, node)
            return
        if run is None:
            if len(self._runs) < MAX_RUNS:
                self._runs[label] = deque((node,))
        elif run[-1] < node:
            run.append(node)
            return
        heappush(self._heap, node)

    def pop(self) -> Entry:
        """Take the first live entry, of which there must be one."""
        if self._stale_count:
            self.peek()
        self.live_count -= 1
        entry: Entry = self._take_top()[-1]
        return entry

    def peek(self) -> Node:
        """The first live node, of which there must be one."""
        while self._stale_count and not is_live(self._heap[0]):
            self._take_top()
            self._stale_count -= 1
        return self._heap[0]

    def upcoming(self, limit: int) -> list[Entry]:
        """The first live entry, of which there must be one, and those of its run that come straight after it."""
        run, rival = self._first_run(), min(self._heap[1:3], default=None)
        if self._stale_count:  # they must not count toward the limit
            ahead = takewhile(lambda node: rival is None or node < rival, run)
            return [node[-1] for node in islice(filter(is_live, ahead), limit)]
        nodes = list(islice(run, limit))
        return [node[-1] for node in (nodes if rival is None else nodes[: bisect(nodes, rival)])]

    def pop_upcoming(self, limit: int) -> list[Entry]:
        entries, run = self.upcoming(limit), self._first_run()
        if self._stale_count:
            return [self.pop() for _ in entries]
        for _ in entries[1:]:
            run.popleft()
        self._heap[0] = run[0]  # it comes before every rival, so the heap is still one
        self._take_top()
        self.live_count -= len(entries)
        return entries

    def discard(self, entry: Entry) -> None:
        entry.ticket = NO_TICKET
        self.live_count -= 1
        self._stale_count += 1
        if self._stale_count > self.live_count + STALE_ALLOWANCE:
            self._drop_stale()

    def entries(self) -> Iterator[Entry]:
        """Lazy, over a quick copy: the heap may change meanwhile, and the first few cost little."""
        nodes = self._heap.copy()
        for run in self._runs.values():
            nodes.extend(islice(run, 1, None))
        return (node[-1] for node in nodes if is_live(node))

    def _first_run(self) -> deque[Node]:
        top = self.peek()
        for run in self._runs.values():
            if run[0] is top:
                return run
        return deque((top,))

    def _take_top(self) -> Node:
        heap = self._heap
        top = heap[0]
        try:
            run = self._runs.get(top[self._label_field])
        except TypeError:
            run = None
        if run is not None and run[0] is top:
            run.popleft()
            if run:
                return heapreplace(heap, run[0])
            del self._runs[top[self._label_field]]
        return heappop(heap)

    def _drop_stale(self) -> None:
        self._heap = list(filter(is_live, self._heap))
        for label, run in list(self._runs.items()):
            live = self._runs[label] = deque(filter(is_live, run))
            if not live:
                del self._runs[label]
            elif live[0] is not run[0]:
                self._heap.append(live[0])
        heapify(self._heap)
        self._stale_count = 0


class NamespaceHeap:
    """activeQ under an order that depends on each namespace's share at this moment.

    A share cannot change the order within its namespace. So each namespace has a heap of its own, only their heads
    compete, and a changed share re-ranks one head.
    """

    def __init__(self, sort_key: Callable[[Entry], Node]) -> None:
        self._sort_key = sort_key
        self._heap_by_namespace: dict[str, RunHeap] = {}
        self._namespace_by_key: dict[str, str] = {}
        self._head_by_namespace: dict[str, Node] = {}
        self._heads: list[Node] = []  # also holds outdated heads, which `_head_by_namespace` no longer lists
        self._changed: dict[str, None] = {}
        self._tickets = count()
        self.live_count = 0

    def push(self, node: Node) -> None:
        entry = node[-1]
        namespace = self._namespace_by_key[entry.key] = entry.item.namespace
        if namespace not in self._heap_by_namespace:
            self._heap_by_namespace[namespace] = RunHeap()
        self._heap_by_namespace[namespace].push(node)
        self._changed[namespace] = None
        self.live_count += 1

    def pop(self) -> Entry:
        heap = self._release(self.peek()[-1])
        return heap.pop()

    def peek(self) -> Node:
        for namespace in self._changed:
            head = (self._sort_key(self._heap_by_namespace[namespace].peek()[-1]), next(self._tickets), namespace)
            self._head_by_namespace[namespace] = head
            heappush(self._heads, head)
        self._changed.clear()
        if len(self._heads) > 2 * len(self._head_by_namespace) + STALE_ALLOWANCE:
            self._heads = sorted(self._head_by_namespace.values())
        while self._head_by_namespace.get(self._heads[0][-1]) is not self._heads[0]:
            heappop(self._heads)
        return self._heap_by_namespace[self._heads[0][-1]].peek()

    def discard(self, entry: Entry) -> None:
        self._release(entry).discard(entry)

    def entries(self) -> Iterator[Entry]:
        return chain.from_iterable([heap.entries() for heap in self._heap_by_namespace.values()])

    def share_changed(self, namespace: str) -> None:
        if namespace in self._heap_by_namespace:
            self._changed[namespace] = None

    def _release(self, entry: Entry) -> RunHeap:
        """Account for an entry that is about to leave, and return the heap that it is to leave."""
        self.live_count -= 1
        namespace = self._namespace_by_key.pop(entry.key)
        heap = self._heap_by_namespace[namespace]
        if heap.live_count > 1:
            self._changed[namespace] = None
        else:
            del self._heap_by_namespace[namespace]
            self._head_by_namespace.pop(namespace, None)
            self._changed.pop(namespace, None)
        return heap
