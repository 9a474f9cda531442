"""Sub-groups: each subscriber keeps its best few candidates, and present holders come first."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from msgspec import structs

from subsched.fleet.compiled import Ints
from subsched.fleet.placements import CLUSTER, COUNT, Placement
from subsched.placement.filters.candidates import CandidateSet, Refusal
from subsched.placement.problem import Problem
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import TIER
from subsched.placement.tables.standing import LEAVE, OPEN, OVERDUE, STAY

RERANKED_CLUSTERS = 6
CHOICE_WORK = 1 << 16
NOT_CHOSEN = Refusal("SubGroup", "is not among its sub-group's best", "are not among their sub-group's best")


def subgroup_choices(problem: Problem) -> Iterator[tuple[CandidateSet, str]]:
    """The chosen candidates alone, and what is wrong if a group has too few.

    The first choice is by score, the next by room, and the rest rank the roomiest few in other ways.
    """
    candidates, planner = problem.candidates, problem.profile.planner
    rows, held = candidates.rows, _held(candidates, problem.held)
    room = np.full(candidates.size, MAX_ROOM)  # else a group could settle on a full cluster while another has room
    rooms = planner.rooms(problem)
    for pod_set, own in zip(problem.pod_sets, rooms, strict=True):
        if pod_set.replicas:
            room = np.minimum(room, own // (pod_set.replicas if candidates.replicates else 1))
    ties, seen = (-planner.ranks(problem), candidates.columns[TIER]), set()
    by_score, by_room = (rows[np.lexsort((*ties, key, -held[rows]))] for key in (room == 0, -room))
    roomiest = rows[np.lexsort((*ties, -rooms.sum(axis=0), -held[rows]))]
    for order in chain((by_score, by_room), _other_orders(candidates, roomiest, int(np.count_nonzero(held[rows])))):
        # Groups may overlap, so a holder is dropped only when the policy that chose it has changed.
        chosen, too_few = (held > 0) & (candidates.standing == OPEN) & (not problem.is_afresh), ""
        for index, (members, keep) in enumerate(candidates.groups):
            staying = int((members & (held > 0) & (candidates.standing == STAY)).sum())
            best = order[members[order]]
            chosen[best[: max(0, keep - staying)] if keep else best] = True
            # A member that has nowhere to fail over to is stranded, and that alone changes no phase.
            count = len(best) + staying + int((members & (held > 0) & (candidates.standing == OVERDUE)).sum())
            if count < keep and not too_few:
                too_few = f"subscribers[{index}] asks for {keep} eligible clusters, and has {count}"
        if chosen.tobytes() not in seen or order is by_room:
            seen.add(chosen.tobytes())
            narrow = candidates.narrowed(chosen[rows], NOT_CHOSEN, LEAVE if candidates.replicates else OVERDUE)
            yield structs.replace(narrow, groups=()), too_few
        if not planner.spend(CHOICE_WORK * len(candidates.groups)):
            return


def _other_orders(candidates: CandidateSet, order: Ints, holders: int) -> Iterator[Ints]:
    """One for each set of the few clusters after the holders that some ranking would choose."""
    few = order[holders : holders + RERANKED_CLUSTERS].tolist()
    taken = order[:holders]
    groups = [({row for row in few if mask[row]}, keep - mask[taken].sum()) for mask, keep in candidates.groups if keep]
    pending, seen = [list[int]()], set[frozenset[int]]()
    while pending:
        front = pending.pop()
        open_members = {row for members, left in groups if len(members.intersection(front)) < left for row in members}
        following = [row for row in few if row in open_members and row not in front]
        if not following:
            yield np.array([*taken, *front, *order[holders:][~np.isin(order[holders:], front)]], np.int64)
        for row in reversed(following):
            if frozenset((*front, row)) not in seen:
                seen.add(frozenset((*front, row)))
                pending.append([*front, row])


def has_spare_holders(candidates: CandidateSet, placement: Placement) -> bool:
    """Whether overlap leaves a group more holders than it keeps, so that choosing under another load could drop one."""
    held = _held(candidates, placement) > 0
    return any(0 < keep < np.count_nonzero(members & held) for members, keep in candidates.groups)


def _held(candidates: CandidateSet, placement: Placement) -> Ints:
    """By cluster row: above zero where it is bound, and higher with more replicas."""
    cells = placement.cells
    return np.bincount(cells[CLUSTER], cells[COUNT] + 1, len(candidates.standing)).astype(np.int64)
