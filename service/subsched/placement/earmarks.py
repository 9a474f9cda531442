"""Choosing the room that is held, as it is freed, for a subscription that has waited too long.

The room is a placement that would make it whole: what fits now, and the rest where the least must be freed. Others see
it as taken. So on those places they get only what is freed beyond it.
"""

from bisect import bisect_left

import numpy as np
from msgspec import Struct, structs

from subsched.fleet.accounts import CAPACITY, CARRY, FOREIGN, FREE, OVERDRAWN, RESERVED, UNLIMITED
from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.nodes import TAKES
from subsched.fleet.placements import CLUSTER, COUNT, NO_NODE, NODE, NOWHERE, Cells, Placement
from subsched.fleet.reservations import PRIORITY, release_below
from subsched.placement.filters.candidates import NO_MATCH
from subsched.placement.filters.places import fitting_part
from subsched.placement.gap import Gap
from subsched.placement.preemption.nomination import additions
from subsched.placement.problem import SCHEDULED, Problem
from subsched.placement.solve import EXACTLY, IF_SMALL, try_whole
from subsched.placement.tables.standing import OPEN

EIGHTHS = 8  # how far a place is from having room is measured in these parts of its capacity


class Choice(Struct, frozen=True):
    room: Placement  # beyond what it holds
    start: Placement  # what it holds, and what fitted when this was chosen
    eighths: int  # the most that any place has yet to free


def usable_places(problem: Problem, plane: int = CAPACITY) -> Mask:
    """By account: a replica could run there if nothing else did, or with FREE, now."""
    fleet, capacity, is_open = problem.profile.fleet, problem.table[plane], problem.candidates.standing == OPEN
    usable = np.zeros(capacity.shape[1], np.bool_)
    for request in {one.request for one in problem.pod_sets if one.replicas}:
        columns = fleet.requests.columns_of(request)
        has = capacity[columns]
        fits = ((has >= fleet.requests.amounts[request.id, columns, None]) | (has == UNLIMITED)).all(axis=0)
        on_nodes = is_open[fleet.nodes.cluster] & (fleet.nodes.verdicts(request.needs.nodes)[0] == TAKES)
        usable |= fits & np.concatenate((is_open & ~fleet.nodes.reported & (not request.only_on_nodes), on_nodes))
    return usable


def places_in(problem: Problem, cells: Cells) -> Mask:
    """By account."""
    places = np.zeros(problem.table.shape[2], np.bool_)
    places[np.where(cells[NODE] == NO_NODE, cells[CLUSTER], problem.profile.fleet.ledger.first_node + cells[NODE])] = (
        True
    )
    return places


def busy_places(problem: Problem, room: Placement) -> Mask:
    """By account: some of that room is still in use there."""
    fitting = fitting_part(problem.profile.fleet, problem.table, room)
    return places_in(problem, room.cells[:, room.counts_in(fitting) < room.cells[COUNT]])


def blocked_places(problem: Problem, is_lasting: Mask) -> Mask | None:
    """By account: some owners alone leave no room for a replica. None if they alone keep it from being whole."""
    fleet, table = problem.profile.fleet, problem.table.copy()
    ranked = fleet.ledger.owners.copy()
    ranked[:, PRIORITY] = is_lasting
    release_below(table, fleet.requests.amounts, fleet.ledger.first_node, fleet.ledger.slots, ranked, 1)
    cleared = structs.replace(problem, table=table, quota=fleet.quotas.uncapped)
    if try_whole(cleared, EXACTLY | IF_SMALL).reason is not SCHEDULED:
        return None
    return usable_places(problem) & ~usable_places(cleared, FREE)


def only_awaits_nodes(problem: Problem) -> bool:
    """Whether all it lacks is nodes for replicas that ran before their cluster reported any. That takes no new room."""
    if not problem.held.pod_sets:
        return False
    cells = problem.held.cells
    without_node = cells[CLUSTER, (cells[NODE] == NO_NODE) & (cells[COUNT] > 0)]
    return bool(problem.profile.fleet.nodes.reported[without_node].any()) and not any(Gap(problem).missing)


def sparing_its_own(problem: Problem, earmarked: Ints) -> Ints:
    """Where it runs, only what is free is held. So a plan that gives its room back may have that again."""
    own = places_in(problem, problem.held.cells)
    own[problem.held.cells[CLUSTER]] = True
    before, after = problem.table[FREE][:, own], earmarked[FREE][:, own]
    in_use = np.where(after > OVERDRAWN, (before.clip(max=0) - after).clip(0), 0)
    if not in_use.any():
        return earmarked
    table = earmarked.copy()
    table[RESERVED][:, own] -= in_use
    table[FREE][:, own] += in_use
    return table


class Chooser:
    """Its methods raise PluginFailed."""

    def __init__(self, problem: Problem, barred: Mask) -> None:
        """`barred` are the places that it must leave alone. Its quota does not count."""
        self._fleet = fleet = problem.profile.fleet
        self._problem = structs.replace(problem, quota=fleet.quotas.uncapped)
        if barred.any():
            table = self._problem.table = problem.table.copy()
            is_limited = (table[CAPACITY] != UNLIMITED) & barred
            np.copyto(table[FOREIGN], table[CAPACITY], where=is_limited)
            np.copyto(table[FREE], -table[RESERVED], where=is_limited)
        self._others = self._problem.holding(NOWHERE, problem.divided_by) if problem.held.packed else self._problem

    def choose(self) -> Choice | None:
        """None if it could not fit even with all of that room freed."""
        held = self._problem.held
        start = try_whole(self._problem, 0).placement
        if _replicas(start) > _replicas(held) and (choice := self._nearest(start)):
            return choice
        if (choice := self._nearest(held)) is None or _replicas(start) <= _replicas(held):
            return choice
        # Its limits bar some of the room that is free. That on the clusters which would do must still be held.
        elsewhere = ~self._fleet.clusters.mask(choice.room.cells[CLUSTER])
        there = structs.replace(self._problem, candidates=self._problem.candidates.without(elsewhere, NO_MATCH))
        return self._nearest(try_whole(there, 0).placement) or choice

    def may_improve(self, choice: Choice) -> bool:
        """Whether more fits now than it holds room for, or some place has come nearer."""
        if sum(one.replicas for one in self._problem.pod_sets) > 1:
            fitting = _replicas(try_whole(self._problem, 0).placement)
            if fitting > _replicas(choice.start):
                return True
        return choice.eighths > 1 and self._whole(choice.start, choice.eighths - 1) is not None

    def _nearest(self, start: Placement) -> Choice | None:
        wholes = {EIGHTHS: self._whole(start, EIGHTHS)}
        if wholes[EIGHTHS] is None:
            return None

        def is_enough(eighths: int) -> bool:
            return wholes.setdefault(eighths, self._whole(start, eighths)) is not None

        eighths = 1 + bisect_left(range(1, EIGHTHS), True, key=is_enough)
        whole = wholes[eighths]
        assert whole is not None
        return Choice(additions(self._fleet, whole, self._problem.held), start, eighths)

    def _whole(self, start: Placement, eighths: int) -> Placement | None:
        """Its placement if each place freed so much."""
        table = self._others.table.copy()
        is_limited = table[CAPACITY] != UNLIMITED
        most = table[CAPACITY] // EIGHTHS * eighths + table[CAPACITY] % EIGHTHS * eighths // EIGHTHS
        table[RESERVED] = (table[RESERVED] - most).clip(0) * is_limited * (eighths < EIGHTHS)
        table[CARRY] = 0
        np.copyto(table[FREE], (table[CAPACITY] - table[FOREIGN]).clip(0) - table[RESERVED], where=is_limited)
        self._problem.profile.planner.work_done += 4 * table.size
        problem = structs.replace(self._others, table=table)
        outcome = try_whole(problem.holding(start, problem.divided_by) if start.packed else problem, EXACTLY | IF_SMALL)
        return outcome.placement if outcome.reason is SCHEDULED else None


def _replicas(placement: Placement) -> int:
    return sum(placement.totals().values())
