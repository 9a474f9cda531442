"""Waiting subscriptions, grouped by shape and laid out as columns, so that one kernel call screens them all."""

import heapq
from collections.abc import Hashable
from typing import Generic, TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from subsched.engine.entry import Entry
from subsched.fleet.compiled import Ints, kernel, subroutine
from subsched.fleet.demands import Demand
from subsched.model.objects import Terms

# A lane's column. SHORTFALL is the least room, in replicas, that must appear before it can gain: 0 has it tested
# whatever was freed, and VACANT never.
SCREEN, TERMS, ORDER_CLASS, HEAD_ARRIVAL, SHORTFALL = range(5)
VACANT = 1 << 62

Value = TypeVar("Value", bound=Hashable)


class Screen(Struct, frozen=True, gc=False, cache_hash=True):
    """A cheap test that a change must pass before it can help a lane: room for this demand."""

    demand: Demand
    preempts_below: int | None


class Shape(Struct, frozen=True, gc=False, cache_hash=True):
    """Subscriptions of equal shape fit or fail together, and only their arrival orders them."""

    screen: Screen
    terms: Terms
    order_class: Hashable
    least_room: int  # in replicas: with less, an attempt changes nothing
    intricate: bool  # it depends on which clusters are eligible, and not only on their room
    namespace: str | None  # where it has a quota
    rest: Hashable


@subroutine
def may_gain(table: Ints, lane: int, room: Ints, most_room: Ints, reach: NDArray[np.uint8], freed: Ints) -> bool:
    """Whether the freed room covers a lane's shortfall. If not, it counts toward it."""
    shortfall, screen, gain = table[SHORTFALL, lane], table[SCREEN, lane], 0
    if shortfall == VACANT or (shortfall and not most_room[screen]):
        return False
    terms = table[TERMS, lane]
    for column in range(len(freed)):
        gain += room[screen, column] * ((reach[terms, freed[column] >> 3] >> (freed[column] & 7)) & 1)
        if gain >= shortfall:
            return True
    table[SHORTFALL, lane] -= gain
    return not shortfall


@kernel("UniTuple(i8, 2)(i8[:, ::1], i8[::1], i8, i8[:, ::1], i8[::1], u1[:, ::1], i8[::1], i8[::1])", allocates=False)
def first_hopeful(
    table: Ints,
    hopeful: Ints,
    count: int,
    room: Ints,
    most_room: Ints,
    reach: NDArray[np.uint8],
    freed: Ints,
    places: Ints,
) -> tuple[int, int]:
    """Drop the hopeful lanes that the freed room cannot help. Returns how many are left, and the first in queue order.

    `room` is by screen and freed cluster, `reach` has a bit by terms and cluster, and `places` ranks the order classes.
    """
    kept, first, first_place, first_arrival = 0, -1, VACANT, 0
    for at in range(count):
        lane = hopeful[at]
        if not may_gain(table, lane, room, most_room, reach, freed):
            continue
        hopeful[kept] = lane
        place, arrival = places[table[ORDER_CLASS, lane]], table[HEAD_ARRIVAL, lane]
        if place < first_place or (place == first_place and arrival < first_arrival):
            first, first_place, first_arrival = kept, place, arrival
        kept += 1
    return kept, first


class Lane:
    __slots__ = ("_arrivals", "_heap", "number", "shape")

    def __init__(self, shape: Shape, number: int) -> None:
        self.shape, self.number = shape, number
        self._arrivals: dict[Entry, int] = {}
        self._heap: list[tuple[int, int, Entry]] = []  # below its top, it may hold entries that have left

    def __bool__(self) -> bool:
        return bool(self._arrivals)

    @property
    def head(self) -> Entry:
        return self._heap[0][2]

    @property
    def head_arrival(self) -> int:
        return self._heap[0][0]

    def add(self, entry: Entry, arrival: int) -> None:
        self._arrivals[entry] = arrival
        heapq.heappush(self._heap, (arrival, id(entry), entry))

    def remove(self, entry: Entry) -> None:
        del self._arrivals[entry]
        if len(self._heap) > 2 * len(self._arrivals) + 16:
            self._heap = sorted((arrival, id(member), member) for member, arrival in self._arrivals.items())
        while self._heap and self._arrivals.get(self.head) != self.head_arrival:
            heapq.heappop(self._heap)


class Numbering(Generic[Value]):
    """Small numbers for the values that lanes have, each with the lanes that have it."""

    def __init__(self) -> None:
        self.numbers: dict[Value, int] = {}
        self.lanes: list[dict[Lane, None]] = []  # by number
        self.changes = 0  # to the set of values
        self.new: set[Value] = set()  # since whoever keeps columns by these numbers emptied it
        self._spare: list[int] = []

    def add(self, value: Value, lane: Lane) -> int:
        number = self.numbers.get(value)
        if number is None:
            number = self.numbers[value] = self._spare.pop() if self._spare else len(self.lanes)
            self.lanes[number : number + 1] = [{}]
            self.new.add(value)
            self.changes += 1
        self.lanes[number][lane] = None
        return number

    def remove(self, value: Value, lane: Lane) -> None:
        lanes = self.lanes[self.numbers[value]]
        del lanes[lane]
        if not lanes:
            self._spare.append(self.numbers.pop(value))
            self.new.discard(value)
            self.changes += 1

    def lanes_of(self, value: Value) -> list[int]:
        return [lane.number for lane in self.lanes[self.numbers[value]]] if value in self.numbers else []


class Lanes:
    def __init__(self) -> None:
        self.by_entry: dict[Entry, Lane] = {}
        self.by_number: list[Lane | None] = []
        self.table: Ints = np.zeros((5, 0), np.int64)
        self.screens, self.terms, self.order_classes = Numbering[Screen](), Numbering[Terms](), Numbering[Hashable]()
        self.namespaces, self.intricacy = Numbering[str | None](), Numbering[bool]()
        self.moved: set[int] = set()  # lanes that have opened, or whose head is earlier; emptied by its reader
        self._by_shape: dict[Shape, Lane] = {}
        self._spare_numbers: list[int] = []

    def add(self, entry: Entry, shape: Shape, arrival: int) -> None:
        if entry in self.by_entry:
            if self.by_entry[entry].shape == shape:
                return
            self.remove(entry)
        lane = self.by_entry[entry] = self._by_shape.get(shape) or self._open(shape)
        lane.add(entry, arrival)
        if lane.head is entry:
            self.table[HEAD_ARRIVAL, lane.number] = arrival
            self.moved.add(lane.number)

    def remove(self, entry: Entry) -> None:
        lane = self.by_entry.pop(entry, None)
        if lane is not None:
            lane.remove(entry)
            if lane:
                self.table[HEAD_ARRIVAL, lane.number] = lane.head_arrival
            else:
                self._close(lane)

    def _open(self, shape: Shape) -> Lane:
        if not self._spare_numbers:
            size = len(self.by_number)
            self._spare_numbers += reversed(range(size, size + size // 4 + 8))
            self.by_number += [None] * len(self._spare_numbers)
            self.table = np.pad(self.table, ((0, 0), (0, len(self._spare_numbers))), constant_values=VACANT)
        lane = self._by_shape[shape] = Lane(shape, self._spare_numbers.pop())
        self.by_number[lane.number] = lane
        screen, terms = self.screens.add(shape.screen, lane), self.terms.add(shape.terms, lane)
        self.table[:, lane.number] = screen, terms, self.order_classes.add(shape.order_class, lane), 0, 1
        self.namespaces.add(shape.namespace, lane)
        self.intricacy.add(shape.intricate, lane)
        return lane

    def _close(self, lane: Lane) -> None:
        shape = lane.shape
        del self._by_shape[shape]
        self.by_number[lane.number], self.table[SHORTFALL, lane.number] = None, VACANT
        self._spare_numbers.append(lane.number)
        self.screens.remove(shape.screen, lane)
        self.terms.remove(shape.terms, lane)
        self.order_classes.remove(shape.order_class, lane)
        self.namespaces.remove(shape.namespace, lane)
        self.intricacy.remove(shape.intricate, lane)
