"""The room that there will be once the moves under way have ended.

A move reserves only its step. If targets were planned against that alone, all movers would head for the same room.
"""

import numpy as np
from msgspec.structs import replace

from subsched.fleet.accounts import FOREIGN, FREE, OVERDRAWN, RESERVED
from subsched.fleet.compiled import Ints
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import bound_rows
from subsched.placement.moves.steps import Move
from subsched.placement.problem import Problem


class Outlook:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._moves = fleet, dict[str, Move]()  # by subscription: those with a step under way
        self._changes: Ints = np.zeros((0, 0, 0), np.int64)  # accounts in which only RESERVED means anything
        self._first_node, self._ids = 0, fleet.requests.resource_ids

    def put(self, key: str, move: Move | None) -> None:
        old, new = self._moves.get(key), move if move and move.added.packed else None
        if old is not None and (new is None or new.later_added is not old.later_added):
            for row in bound_rows(old.later_added):
                self._fleet.ledger.mark_freed(row)  # a drain may have waited for it
        if old is not None:
            self._charge(old, -1)
            del self._moves[key]
        if new is not None:
            self._charge(new, 1)
            self._moves[key] = new

    def ahead(self, problem: Problem, *, at_peak_usage: bool = False) -> Problem:
        """With `at_peak_usage`, foreign load is the highest that it has lately been."""
        if not self._moves and not at_peak_usage:
            return problem
        table = problem.table.copy()
        taken = self._laid_out()[RESERVED].copy()
        table[RESERVED] += taken
        if at_peak_usage:
            peaks = self._fleet.limits.peaks.at(self._fleet.now)
            resources, rows = peaks.shape
            more = (peaks - table[FOREIGN, :resources, :rows]).clip(0)
            table[FOREIGN, :resources, :rows] += more
            taken[:resources, :rows] += more
        table[FREE] -= taken * (table[FREE] > OVERDRAWN)
        return replace(problem, table=table)

    def _laid_out(self) -> Ints:
        ledger, ids = self._fleet.ledger, self._fleet.requests.resource_ids
        if (self._changes.shape, self._first_node) != (ledger.table.shape, ledger.first_node) or self._ids is not ids:
            self._changes, self._first_node, self._ids = np.zeros_like(ledger.table), ledger.first_node, ids
            for move in self._moves.values():
                self._charge(move, 1)
        return self._changes

    def _charge(self, move: Move, sign: int) -> None:
        changes, quota = self._laid_out(), self._fleet.quotas.uncapped.copy()
        for part, direction in (move.later_added, sign), (move.later_leaving, -sign), (move.leaving, -sign):
            self._fleet.ledger.charge(changes, quota, part, direction)
