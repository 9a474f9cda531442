"""The lanes that freed room may help, in queue order. Every test here is necessary, and none is sufficient.

Between two gains of room it only shrinks. So a measure that is out of date errs on the hopeful side, and is taken
again only when the first lane turns out not to fit.
"""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby
from typing import Any

import numpy as np

from subsched.engine.entry import Entry
from subsched.engine.lanes import SHORTFALL, Lane, Lanes, Screen
from subsched.engine.lineup import Lineup
from subsched.fleet.books import Books
from subsched.fleet.compiled import Ints
from subsched.model.objects import NodeRules, Terms
from subsched.placement.planner import Planner
from subsched.placement.sheet import LEAVE, LIMIT, MAX_ROOM, ROW
from subsched.placement.slate import Slate


class Prospects:
    def __init__(self, planner: Planner, lanes: Lanes, rank: Callable[[Entry], Any]) -> None:
        self.count = 0  # above zero while any lane may be hopeful
        self._planner, self._fleet, self._lanes, self._rank = planner, planner.fleet, lanes, rank
        self._lineup = Lineup(lanes)
        self._fit = next(iter(planner.profiles.values())).fit  # all agree on room
        self._requests: dict[tuple[int | None, NodeRules], Ints] = {}  # of the screens, by what else they have
        self._roomless: list[int] = []  # screens that ask for nothing: they pass even where no node takes a replica
        self._requests_at = -1  # the screens' count of changes
        self._freed: Ints = np.zeros((5, 0), np.int64)  # those clusters, as a slate's columns
        self._room: Ints = np.zeros((0, 0), np.int64)  # by screen and freed cluster
        self._most_room: Ints = np.zeros(0, np.int64)
        self._measured_at = -1  # the ledger's version
        self._reach = np.zeros((0, 0), np.uint8)  # by terms: a bit for each cluster where it may have replicas
        self._epoch = self._fleet.epoch
        self._places: Ints = np.zeros(0, np.int64)  # by order class

    def gain(self, clusters: set[int], namespaces: set[str]) -> None:
        """Room has appeared on these clusters, or under these namespaces' quotas."""
        lanes = self._lanes
        unscreened = [number for namespace in namespaces for number in lanes.namespaces.lanes_of(namespace)]
        if self._epoch != self._fleet.epoch:
            self._epoch = self._fleet.epoch
            unscreened += lanes.intricacy.lanes_of(True)
            lanes.terms.new.update(lanes.terms.numbers)
        lanes.table[SHORTFALL, unscreened] = 0
        rows = list(clusters.union(self._freed[ROW].tolist()) if self.count else clusters)
        self._freed = np.zeros((5, len(rows)), np.int64)
        self._freed[ROW] = rows
        self.count = len(lanes.by_number)
        self._lineup.begin(unscreened)
        self._measure()
        self.reorder()

    def reorder(self) -> None:
        classes = self._lanes.order_classes
        ranks = [(self._rank(next(iter(classes.lanes[number])).head), number) for number in classes.numbers.values()]
        self._places = np.zeros(len(classes.lanes), np.int64)
        for place, (_, equals) in enumerate(groupby(sorted(ranks), key=lambda ranked: ranked[0])):
            self._places[[number for _, number in equals]] = place
        classes.new.clear()

    def first(self) -> Lane | None:
        """The first hopeful lane for which there is as much room as it needs at the least."""
        lanes = self._lanes
        if lanes.screens.new or lanes.terms.new:
            self._measure()
        if lanes.order_classes.new:
            self.reorder()
        while True:
            number = self._lineup.first((self._room, self._most_room, self._reach, self._freed[ROW]), self._places)
            if number is None:
                self.count = 0
                return None
            lane = lanes.by_number[number]
            assert lane is not None
            shape = lane.shape
            room = int(self._survey(shape.screen, self._slate(shape.terms).columns).sum()) if shape.least_room else 0
            if room >= shape.least_room or lanes.table[SHORTFALL, lane.number] == 0:
                return lane
            self.give_up(lane, shape.least_room - room)
            if self._measured_at != self._fleet.ledger.version:
                self._measure()

    def give_up(self, first: Lane, shortfall: int = 1) -> None:
        self._lanes.table[SHORTFALL, first.number] = shortfall
        self._lineup.drop_first()

    def _measure(self) -> None:
        screens = self._lanes.screens
        if self._requests_at != screens.changes:
            self._group_requests()
        self._map_reach()
        self._room = np.zeros((len(screens.lanes), self._freed.shape[1]), np.int64)
        for (preempts_below, rules), requests in self._requests.items():
            self._fit.measure(self._books(preempts_below), self._freed, rules, requests, self._room)
        for number in self._roomless:
            self._room[number] = MAX_ROOM
        self._most_room = self._room.max(axis=1, initial=0)
        self._measured_at = self._fleet.ledger.version

    def _group_requests(self) -> None:
        """They point into the screens' demands, so they are good only until the screens change."""
        screens, grouped = self._lanes.screens, defaultdict(list)
        self._roomless = []
        for screen, number in screens.numbers.items():
            if (demand := screen.demand) is self._fleet.demands.nothing:
                self._roomless.append(number)
            else:
                grouped[screen.preempts_below, demand.needs.nodes].append((number, *demand.request_address))
        self._requests = {key: np.array(requests, np.int64) for key, requests in grouped.items()}
        self._requests_at = screens.changes
        screens.new.clear()

    def _map_reach(self) -> None:
        terms = self._lanes.terms
        rows, width = len(terms.lanes), len(self._fleet.clusters.present) // 8
        if rows > len(self._reach) or width != self._reach.shape[1]:
            self._reach = np.zeros((2 * rows, width), np.uint8)
            terms.new.update(terms.numbers)
        for one in terms.new:
            self._reach[terms.numbers[one]] = np.packbits(self._slate(one).standing != LEAVE, bitorder="little")
        terms.new.clear()

    def _slate(self, terms: Terms) -> Slate:
        return self._planner.profiles[terms.scheduler_name].slates[terms]

    def _books(self, preempts_below: int | None) -> Books:
        ledger = self._fleet.ledger
        return ledger.books if preempts_below is None else ledger.without_lower(preempts_below)

    def _survey(self, screen: Screen, columns: Ints) -> Ints:
        room: Ints = self._fit.survey(self._books(screen.preempts_below), columns, screen.demand)[LIMIT]
        return room
