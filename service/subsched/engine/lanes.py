"""Waiting subscriptions, grouped so that freed room is tested once for each shape and not once for each of them."""

import heapq
from collections.abc import Hashable

from msgspec import Struct

from subsched.engine.entry import Entry
from subsched.fleet.demands import Demand
from subsched.model.objects import Terms


class Screen(Struct, frozen=True, gc=False, cache_hash=True):
    """A cheap test that a change must pass before it can help a lane: room for this demand."""

    demand: Demand
    preempts_below: int | None


class Shape(Struct, frozen=True, gc=False):
    """Subscriptions of equal shape fit or fail together, and only their arrival orders them."""

    screen: Screen
    terms: Terms
    least_room: int  # in replicas: with less, an attempt changes nothing
    intricate: bool  # it depends on which clusters are eligible, and not only on their room
    namespace: str | None  # where it has a quota
    rest: Hashable


class Lane:
    __slots__ = ("_arrivals", "_heap", "shape")

    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self._arrivals: dict[Entry, int] = {}
        self._heap: list[tuple[int, int, Entry]] = []  # may hold entries that have left

    def __bool__(self) -> bool:
        return bool(self._arrivals)

    def add(self, entry: Entry, arrival: int) -> None:
        self._arrivals[entry] = arrival
        heapq.heappush(self._heap, (arrival, id(entry), entry))

    def remove(self, entry: Entry) -> None:
        del self._arrivals[entry]
        if len(self._heap) > 2 * len(self._arrivals) + 16:
            self._heap = sorted((arrival, id(member), member) for member, arrival in self._arrivals.items())

    def head(self) -> Entry:
        while self._arrivals.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][2]


class Lanes:
    def __init__(self) -> None:
        self.by_entry: dict[Entry, Lane] = {}
        self.by_screen: dict[Screen, dict[Terms, dict[Shape, Lane]]] = {}
        self.by_namespace: dict[str, set[Lane]] = {}
        self.intricate: set[Lane] = set()

    def add(self, entry: Entry, shape: Shape, arrival: int) -> None:
        if entry in self.by_entry:
            if self.by_entry[entry].shape == shape:
                return
            self.remove(entry)
        lanes = self.by_screen.setdefault(shape.screen, {}).setdefault(shape.terms, {})
        lane = lanes.get(shape)
        if lane is None:
            lane = lanes[shape] = Lane(shape)
            if shape.intricate:
                self.intricate.add(lane)
            if shape.namespace is not None:
                self.by_namespace.setdefault(shape.namespace, set()).add(lane)
        lane.add(entry, arrival)
        self.by_entry[entry] = lane

    def remove(self, entry: Entry) -> None:
        lane = self.by_entry.pop(entry, None)
        if lane is None:
            return
        lane.remove(entry)
        if lane:
            return
        shape = lane.shape
        self.intricate.discard(lane)
        by_terms = self.by_screen[shape.screen]
        del by_terms[shape.terms][shape]
        if not by_terms[shape.terms]:
            del by_terms[shape.terms]
        if not by_terms:
            del self.by_screen[shape.screen]
        if shape.namespace is not None:
            self.by_namespace[shape.namespace].remove(lane)
            if not self.by_namespace[shape.namespace]:
                del self.by_namespace[shape.namespace]
