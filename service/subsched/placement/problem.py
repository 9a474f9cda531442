"""What `solve` is asked, and what it answers."""

from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct, structs

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.placements import CELL_BYTES, CLUSTER, Placement, PodSet
from subsched.model.decision import Cause, Reason
from subsched.model.objects import Subscription
from subsched.placement.filters.candidates import CandidateSet

if TYPE_CHECKING:
    from subsched.placement.moves.steps import Move
    from subsched.placement.profile import Profile

# What a placement was divided by is a digest of weights or limits, empty where there are none, or one of these.
ADOPTED = "adopted"  # another scheduler's, to be taken as it stands
UNMET = "unmet"  # it breaks its limits, and is divided afresh until they hold

SCHEDULED = Reason.SCHEDULED  # for the hot path: looking up a member of an enum is slow
HELPED_BY_ROOM = frozenset((Reason.CAPACITY, Reason.CONSTRAINT, Reason.REJECTED))
STUCK_DETAIL = "some replicas should leave their cluster, and wait for room elsewhere"
GAVE_UP = "the search for a placement reached its limit of work: use fewer feeds, replicas or topology constraints"


class Problem(Struct, eq=False, gc=False):
    """One subscription against the fleet. Nothing writes to its tables, which may be the ledger's own."""

    key: str
    spec: Subscription
    seed: int  # a stable hash of the key, which breaks ties
    pod_sets: tuple[PodSet, ...]  # by feed
    uncounted: tuple[str, ...]  # the workload feeds whose count is not known yet
    held: Placement  # it is reserved in `table` and `quota`
    divided_by: str
    profile: "Profile"
    candidates: CandidateSet
    table: Ints  # the fleet's accounts
    quota: Ints  # its namespace's
    edits: tuple[tuple[Placement, int], ...] = ()  # how those two differ from the ledger: each added, or taken off
    priority: int = 0  # its own, or its namespace's `maxPriority`

    @property
    def is_afresh(self) -> bool:
        is_outdated = self.divided_by != self.candidates.divides_by and self.divided_by != ADOPTED
        return is_outdated and self.candidates.moves != "Never"

    def holds_on(self, clusters: Mask | None) -> bool:
        return clusters is not None and bool(np.count_nonzero(clusters[self.held.cells[CLUSTER]]))

    def with_max_clusters(self, most: int) -> "Problem":
        if most == self.candidates.policy.max_clusters:
            return self
        return structs.replace(self, candidates=self.candidates.with_max_clusters(most))

    def as_held(self) -> "Problem":
        """The problem of moving what it holds, no more and no less. That needs no quota."""
        problem = structs.replace(self, quota=self.profile.fleet.quotas.uncapped)
        if self.candidates.replicates:
            held = {one.feed: one.request for one in self.held.pod_sets}
            problem.pod_sets = tuple(
                [PodSet(one.feed, held.get(one.feed, one.request), one.replicas) for one in self.pod_sets]
            )
        elif self.held.pod_sets:
            totals = self.held.totals()
            problem.pod_sets = tuple([PodSet(one.feed, one.request, totals[one.feed]) for one in self.held.pod_sets])
            problem.uncounted = ()
        return problem

    def edited(self, *edits: tuple[Placement, int]) -> "Problem":
        """The same problem on copies of its accounts."""
        problem = structs.replace(self, table=self.table.copy(), quota=self.quota.copy(), edits=self.edits + edits)
        cells = sum([len(placement.packed) for placement, _ in edits]) // CELL_BYTES
        self.profile.planner.work_done += self.table.size + 4 * cells * self.table.shape[1]
        for placement, sign in edits:
            self.profile.fleet.ledger.charge(problem.table, problem.quota, placement, sign)
        return problem

    def holding(self, placement: Placement, divided_by: str) -> "Problem":
        """The problem that it would be once a placement is committed."""
        problem = self if placement is self.held else self.edited((self.held, -1), (placement, 1))
        return structs.replace(problem, held=placement, divided_by=divided_by)

    def without_lower(self, priority: int) -> "Problem":
        """The problem with everything below a priority evicted. That makes room, and never quota."""
        problem = structs.replace(self, table=self.profile.fleet.ledger.without_lower(priority), edits=())
        return structs.replace(problem.edited(*self.edits), quota=self.quota) if self.edits else problem


class Shortfall(Struct, eq=False, gc=False):
    """Why a subscription waits. Its message, what wakes it and the fixes for it are all worked out from this."""

    problem: Problem  # as it stands once the outcome is committed
    reason: Reason  # SCHEDULED if it lacks nothing, and only has replicas that should be elsewhere
    pod_set: PodSet | None = None  # the first that lacks something
    detail: str = ""
    rearranges: bool = False  # it would change what it holds, so even room too small for a replica may help
    outgrown: bool = False  # larger requests would cost it replicas
    better: Ints | None = None  # the clusters where room would let it mend a preference, a skew or an overflow
    has_better_room: bool = False  # they have some, so what it lacks may be where it is


class Outcome(Struct, eq=False, gc=False):
    placement: Placement  # the problem's own `held`, if that stays as it is
    divided_by: str
    shortfall: Shortfall | None = None
    shaped_by_load: bool = False  # it was divided afresh, and another time could give another result
    broken_limit: str = ""  # `minClusters` or `maxClusters`, for a person
    cause: Cause | None = None  # where it is not plain from what has changed
    move: "Move | None" = None  # its voluntary move, if that starts or changes
    ends_move: bool = False

    @property
    def reason(self) -> Reason:
        return SCHEDULED if self.shortfall is None else self.shortfall.reason
