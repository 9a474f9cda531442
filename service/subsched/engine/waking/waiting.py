"""The waiting subscriptions, in groups of equal shape, and what each group needs as columns for the kernel."""

import heapq
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.engine.waking import screen as kernel
from subsched.engine.waking.claimants import Claimants
from subsched.engine.waking.demand import Demand
from subsched.engine.waking.numbering import Numbering
from subsched.engine.waking.screen import ARRIVAL, NEVER_PREEMPTS, NOTHING, ORDER_CLASS, TESTED_AT, UNTESTED, VACANT
from subsched.fleet.compiled import Ints
from subsched.fleet.requests import Request
from subsched.model.objects import NodeRules, Policy
from subsched.placement.gap import Need
from subsched.placement.needs import Needs
from subsched.placement.tables.standing import OPEN

Screen = tuple[Request, int, int, int]  # as a line of the kernel's, from PREEMPTS_BELOW on
Reach = Policy | bytes  # all its candidates, or a bit for each cluster


class Group:
    """Subscriptions of equal shape fit or fail together, and only their arrival orders them."""

    __slots__ = (
        "_heap",
        "arrivals",
        "columns",
        "lack",
        "namespace",
        "needs",
        "order_class",
        "policy",
        "priority",
        "shape",
    )

    def __init__(self, shape: Hashable, like: Subscription, order_class: Hashable) -> None:
        self.shape, self.policy, self.namespace, self.order_class = shape, like.policy, like.namespace, order_class
        self.priority = like.priority
        self.columns: list[int] = []
        self.lack = Counter[str]()  # of each member, by resource
        self.needs: list[tuple[Screen, Reach, int, int]] = []  # for each column; the numbers are IN_ALL and EACH
        self.arrivals: dict[Subscription, int] = {}
        self._heap: list[tuple[int, int, Subscription]] = []  # below its top, it may hold those that have left

    def __len__(self) -> int:
        return len(self.arrivals)

    @property
    def head(self) -> Subscription:
        return self._heap[0][2]

    @property
    def head_arrival(self) -> int:
        return self._heap[0][0]

    def add(self, subscription: Subscription, arrival: int) -> None:
        self.arrivals[subscription] = arrival
        heapq.heappush(self._heap, (arrival, id(subscription), subscription))

    def remove(self, subscription: Subscription) -> None:
        del self.arrivals[subscription]
        if len(self._heap) > 2 * len(self.arrivals) + 16:
            self._heap = sorted((arrival, id(member), member) for member, arrival in self.arrivals.items())
        while self._heap and self.arrivals.get(self.head) != self.head_arrival:
            heapq.heappop(self._heap)


class Waiting:
    def __init__(self, state: State) -> None:
        self.groups: dict[Subscription, Group] = {}
        self.has_untested = False
        self.demand = Demand()
        self._state, self._fleet, self._ledger = state, state.fleet, state.fleet.ledger
        self._by_shape: dict[Hashable, Group] = {}
        self._by_column: list[Group | None] = []
        self._spare_columns: list[int] = []
        self._table: Ints = np.zeros((TESTED_AT + 1, 0), np.int64)
        self._rules = Numbering[NodeRules](lambda rules: state.fleet.nodes.verdicts(rules)[0], np.int8)
        self._screens = Numbering[Screen](self._screen_line, np.int64)
        self._reaches = Numbering[Reach](self._reach_line, np.uint8)
        self._order_classes = Numbering[Hashable](lambda _: (), np.int8)
        self._by_order_class: dict[Hashable, dict[Group, None]] = {}
        self._by_quota: dict[str, set[Group]] = {}  # by namespace: those that more quota may help
        self._by_policy: dict[Policy, set[Group]] = {}  # those whose needs hold only for the present candidates
        self._by_borrowing: set[Group] = set()
        self._claimants = Claimants[Group](state.fleet.quotas)
        self._priorities = Counter[int]()  # of the groups
        self._places: Ints | None = None  # by order class
        self._nodes_version = -1

    def add(self, subscription: Subscription, shape: Hashable, arrival: int) -> Group:
        """The group has no needs yet if it is new."""
        lack = subscription.lack()
        if (group := self.groups.get(subscription)) is not None:
            if (group.shape, group.lack) == (shape, lack):
                return group
            self.remove(subscription)
        group = self._by_shape.get(shape)
        if group is None:
            group = self._by_shape[shape] = Group(shape, subscription, self._state.ordering.order_class(subscription))
            group.lack = lack
            self._priorities[group.priority] += 1
            if group.order_class not in self._by_order_class:
                self._by_order_class[group.order_class], self._places = {}, None
            self._by_order_class[group.order_class][group] = None
            self._order_classes.add(group.order_class)
        self.groups[subscription] = group
        group.add(subscription, arrival)
        self.demand.count(group.namespace, group.lack, 1)
        self._write([group], ARRIVAL, group.head_arrival)
        return group

    def remove(self, subscription: Subscription) -> None:
        group = self.groups.pop(subscription, None)
        if group is None:
            return
        group.remove(subscription)
        self.demand.count(group.namespace, group.lack, -1)
        if group:
            self._write([group], ARRIVAL, group.head_arrival)
            return
        self._drop_needs(group)
        self._file(group, by_quota=False, by_policy=False)
        self._by_borrowing.discard(group)
        self._claimants.put(group, group.namespace, ())
        self._priorities[group.priority] -= 1
        if not self._priorities[group.priority]:
            del self._priorities[group.priority]
        self._order_classes.remove(group.order_class)
        del self._by_shape[group.shape], self._by_order_class[group.order_class][group]
        if not self._by_order_class[group.order_class]:
            del self._by_order_class[group.order_class]

    def set_needs(self, group: Group, needs: Needs, is_intricate: bool) -> None:
        """It has just been tried, and this is what it lacks."""
        head, lines = group.head, []
        every = [(need, NEVER_PREEMPTS) for need in needs.free] + [(one, head.priority) for one in needs.by_preempting]
        for need, preempts_below in every:
            screen = need.request, preempts_below, 2 * head.number if need.given_back else 0, need.given_back
            lines.append((screen, self._reach_of(group, need), need.replicas, need.each))
            is_intricate |= need.clusters is not None or need.given_back > 0
        # A group that no room can help still needs a column, to take its turn when something else may.
        lines = lines or [((self._fleet.requests.nothing, NEVER_PREEMPTS, 0, 0), b"", 0, 0)]
        if lines != group.needs:
            columns, turn = [], (self._order_classes.numbers[group.order_class], group.head_arrival, 0)
            for screen, reach, replicas, each in lines:
                self._rules.add(screen[0].needs.nodes)
                columns.append(column := self._spare_column())
                self._table[:, column] = self._screens.add(screen), self._reaches.add(reach), replicas, each, *turn
                self._by_column[column] = group
            self._drop_needs(group)
            group.columns, group.needs = columns, lines
        self._write([group], TESTED_AT, self._ledger.version)
        self._file(group, by_quota=needs.quota, by_policy=is_intricate)
        (self._by_borrowing.add if needs.borrowing else self._by_borrowing.discard)(group)
        self._claimants.put(group, group.namespace, needs.claim)

    def quota_gained(self, namespace: str) -> None:
        self._test_again(self._by_quota.get(namespace, ()))
        self.has_untested |= self._claimants.gained(namespace)

    def others_borrowed(self) -> None:
        self._test_again(self._by_borrowing)

    def test_all_again(self) -> None:
        self._test_again(self._by_shape.values())

    def test_again(self, subscription: Subscription) -> None:
        self._test_again([self.groups[subscription]] if subscription in self.groups else ())

    def shapes(self) -> Iterable[Group]:
        return self._by_shape.values()

    def first_heads(self, most: int) -> list[Subscription]:
        """Of about so many groups at the front of the queue."""
        if len(self._by_shape) <= most:
            return [group.head for group in self._by_shape.values()]
        table, columns = self._table, np.flatnonzero(self._table[TESTED_AT] != VACANT)
        order = np.lexsort((table[ARRIVAL, columns], self._ranked()[table[ORDER_CLASS, columns]]))
        return [group.head for column in columns[order[:most]].tolist() if (group := self._by_column[column])]

    def candidates_changed(self, is_concerned: Callable[[Policy], bool]) -> None:
        self._reaches.stale.update([r for r in self._reaches.numbers if isinstance(r, Policy) and is_concerned(r)])
        for policy in filter(is_concerned, self._by_policy):
            self._test_again(self._by_policy[policy])

    def order_changed(self) -> None:
        self._places = None

    def first_hopeful(self, since: int) -> Group | None:
        """The first group in queue order that the room freed since a version of the ledger may help."""
        fleet = self._fleet
        if self._nodes_version != fleet.nodes.version:
            self._nodes_version = fleet.nodes.version
            self._rules.stale.update(self._rules.numbers)
        if self._claimants.may_fit:
            places, numbers = self._ranked().tolist(), self._order_classes.numbers
            self._test_again(self._claimants.firsts(lambda one: (places[numbers[one.order_class]], one.head_arrival)))
        if self._state.earmarks:  # the screen must not miss the room of one that an earmark does not bind
            with self._state.earmarks.in_ledger(max(self._priorities, default=0)):
                column = self._screen(since)
        else:
            column = self._screen(since)
        self.has_untested &= column >= 0
        return self._by_column[column] if column >= 0 else None

    def _screen(self, since: int) -> int:
        fleet, ledger = self._fleet, self._ledger
        return kernel.first_hopeful(
            self._table, self._screens.table(kernel.GIVEN_BACK + 1), self._reaches.table(ledger.first_node // 8),
            self._rules.table(len(fleet.nodes.present)), self._ranked(), ledger.tables, ledger.floors, ledger.freed_at,
            fleet.requests.amounts, fleet.layout, ledger.slots, ledger.owners,
            ledger.priorities[0] if ledger.priorities else VACANT, since, ledger.last_freed_at,
        )  # fmt: skip

    def _ranked(self) -> Ints:
        if self._places is None:
            self._places = self._rank_order_classes()
        return self._places

    def _test_again(self, groups: Iterable[Group]) -> None:
        self.has_untested |= bool(groups)
        self._write(groups, TESTED_AT, UNTESTED)

    def _write(self, groups: Iterable[Group], field: int, value: int) -> None:
        for group in groups:
            for column in group.columns:
                self._table[field, column] = value

    def _file(self, group: Group, *, by_quota: bool, by_policy: bool) -> None:
        _set_member(self._by_quota, group.namespace, group, by_quota)
        _set_member(self._by_policy, group.policy, group, by_policy)

    def _drop_needs(self, group: Group) -> None:
        for column, (screen, reach, _, _) in zip(group.columns, group.needs, strict=True):
            self._table[TESTED_AT, column], self._by_column[column] = VACANT, None
            self._spare_columns.append(column)
            self._screens.remove(screen)
            self._reaches.remove(reach)
            self._rules.remove(screen[0].needs.nodes)

    def _spare_column(self) -> int:
        if not self._spare_columns:
            size = len(self._by_column)
            self._spare_columns += reversed(range(size, size + size // 4 + 8))
            self._by_column += [None] * len(self._spare_columns)
            self._table = np.pad(self._table, ((0, 0), (0, len(self._spare_columns))))
            self._table[TESTED_AT, size:] = VACANT
        return self._spare_columns.pop()

    def _rank_order_classes(self) -> Ints:
        rank, numbers = self._state.queue.order, self._order_classes.numbers
        ranks = sorted((rank(next(iter(groups)).head), numbers[one]) for one, groups in self._by_order_class.items())
        places = np.zeros(max(numbers.values(), default=0) + 1, np.int64)
        for place, (_, equals) in enumerate(groupby(ranks, key=lambda ranked: ranked[0])):
            places[[number for _, number in equals]] = place
        return places

    def _reach_of(self, group: Group, need: Need) -> Reach:
        if need.clusters is None:
            return group.policy
        return np.packbits(self._fleet.clusters.mask(need.clusters), bitorder="little").tobytes()

    def _reach_line(self, reach: Reach) -> NDArray[np.uint8]:
        if isinstance(reach, bytes):
            return np.frombuffer(reach, np.uint8)
        standing = self._state.profiles[reach.scheduler_name].candidates[reach].standing
        return np.packbits(standing == OPEN, bitorder="little")

    def _screen_line(self, screen: Screen) -> tuple[int, ...]:
        request, *others = screen
        number = NOTHING if request is self._fleet.requests.nothing else request.id
        return number, 0, request.only_on_nodes, self._rules.numbers[request.needs.nodes], *others


def _set_member(sets: dict[Any, set[Group]], key: Hashable, group: Group, is_member: bool) -> None:
    if is_member:
        sets.setdefault(key, set()).add(group)
    elif key in sets:
        sets[key].discard(group)
        if not sets[key]:
            del sets[key]
