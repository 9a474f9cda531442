"""Sub-groups: each subscriber keeps its best few eligible clusters, and present holders come first."""

import numpy as np

from subsched.fleet.cells import CLUSTER, COUNT
from subsched.fleet.ledger import Share
from subsched.model.objects import Strategy
from subsched.placement.division import tie_ranks
from subsched.placement.draft import Draft
from subsched.placement.sheet import LEAVE, LIMIT, MAX_ROOM, OPEN, OVERDUE, ROW, STAY, TIER
from subsched.placement.slate import Refusal, Slate

NOT_CHOSEN = Refusal("SubGroup", "is not among its sub-group's best", "are not among their sub-group's best")


def choose_subgroups(draft: Draft, by_room: bool) -> tuple[Slate, str]:
    """The slate with the chosen clusters alone, and what is wrong if a group has too few."""
    slate, claim = draft.slate, draft.claim
    rows, replicates = slate.columns[ROW], claim.terms.strategy is Strategy.REPLICATION
    held = np.zeros(len(slate.standing), np.int64)
    for share in claim.shares:
        np.add.at(held, share.cells[CLUSTER], share.cells[COUNT] + 1)

    # Without this a group could settle on a full cluster while another has room.
    sheets = [draft.survey(want.demand) for want in claim.wants] or [draft.survey(draft.fleet.demands.nothing)]
    room = np.full(slate.size, MAX_ROOM)
    for want, sheet in zip(claim.wants, sheets, strict=False):
        if want.replicas:
            room = np.minimum(room, sheet[LIMIT] // (want.replicas if replicates else 1))
    ranks = tie_ranks(slate.columns, sheets[0], claim.seed)
    order = rows[np.lexsort((-ranks, slate.columns[TIER], -room if by_room else room == 0, -held[rows]))]

    # Groups may overlap, so a holder is dropped only when the terms that chose it have changed.
    same_terms = claim.basis in (None, slate.basis)
    chosen = (held > 0) & (slate.standing == OPEN) & same_terms
    problem = ""
    for index, (members, keep) in enumerate(slate.groups):
        staying = int((members & (held > 0) & (slate.standing == STAY)).sum())
        best = order[members[order]]
        chosen[best[: max(0, keep - staying)] if keep else best] = True
        if len(best) + staying < keep and not problem:
            problem = f"subscribers[{index}] asks for {keep} eligible clusters, and has {len(best) + staying}"
    return slate.narrowed(chosen[rows], NOT_CHOSEN, LEAVE if replicates else OVERDUE), problem


def has_spare_holders(slate: Slate, shares: tuple[Share, ...]) -> bool:
    """Whether overlap leaves a group more holders than it keeps, so that choosing under another load could drop one."""
    held = np.zeros(len(slate.standing), np.bool_)
    for share in shares:
        held[share.cells[CLUSTER]] = True
    return any(0 < keep < np.count_nonzero(members & held) for members, keep in slate.groups)
