"""Candidates: the clusters that may take a subscription's new replicas, whatever their load."""

import numpy as np
from msgspec import Struct, structs

from subsched.fleet.compiled import Codes, Ints, Mask, Rows
from subsched.fleet.placements import NOWHERE, Placement
from subsched.model.objects import Moves, Policy, Strategy
from subsched.placement.tables.block import unpack_block
from subsched.placement.tables.columns import BONUS, BY_DOMAIN, DOMAINS, ROW, STATIC_WEIGHT, TIER
from subsched.placement.tables.rules import BINPACK, FIT_WEIGHT, MAX_CLUSTERS, MOST_ALLOCATED, SKEWS, STATIC, STRATEGY
from subsched.placement.tables.standing import OVERDUE, STAY


class Refusal(Struct, frozen=True):
    """Why some clusters take no new replicas. It feeds a decision's message and `explain` alike."""

    plugin: str
    one: str  # as said of one cluster
    many: str


ACCEPTED = Refusal("", "", "")
NO_MATCH = Refusal("Matching", "does not match", "do not match")
NOT_READY = Refusal("Readiness", "is not ready", "are not ready")
CORDONED = Refusal("Cordon", "is cordoned", "are cordoned")
NO_WEIGHT = Refusal("Static", "has no weight", "have no weight")
NO_DOMAIN = Refusal("TopologySpread", "lacks the topology label", "lack the topology label")
REJECTED = Refusal("Agent", "rejected it", "rejected it")
SLOW = Refusal("Readiness", "was slow to start it", "were slow to start it")

Refused = tuple[tuple[Refusal, Ints], ...]  # each with the rows of the clusters that it is the first to name


class Failing(Struct, frozen=True):
    """The clusters of a Static policy that are not ready, and not yet overdue."""

    clusters: Mask
    divided_by: str  # what `divides_by` would be if they were ready


class CandidateSet(Struct, eq=False, gc=False):
    """It is shared by equal policies. Its arrays are described in `tables`, and the others are parts of the first."""

    block: Ints
    columns: Ints
    rules: Ints
    standing: Codes
    size: int
    policy: Policy
    replicates: bool
    constrained: bool  # by cluster limits or topology
    groups: tuple[tuple[Mask, int], ...]  # each sub-group's members by cluster row, and how many it keeps
    digest: str  # of the candidates, their weights and sub-groups; empty where those do not matter
    divides_by: str  # a digest of the weights or limits: a placement is divided afresh when it changes
    moves: Moves
    # By cluster row, or None where there is none. Replicas STAY on the first two until `placement.moves` takes them.
    overdue: Mask | None  # only where a failover needs more than the standing OVERDUE
    draining: Mask | None
    recovering: Mask | None  # candidates that no failover may go to yet
    failing: Failing | None
    refused: Refused | None = None  # by the policy; see `CandidateCache.refused`
    dropped: Refused = ()  # by `narrowed`
    plugin_scores: tuple[tuple[str, Ints], ...] = ()  # other packages' scores, by column
    own_replicas: Placement = NOWHERE  # see `beside`

    @property
    def rows(self) -> Ints:
        rows: Ints = self.columns[ROW]
        return rows

    def dropped_for(self, refusal: Refusal) -> Ints | None:
        return next((rows for cause, rows in self.dropped if cause is refusal), None)

    def should_leave(self, rows: Rows) -> Mask:
        """For each of some clusters, whether replicas there move as far as there is room."""
        leaves: Mask = self.standing[rows] == OVERDUE
        for clusters in self.overdue, self.draining:
            leaves = leaves if clusters is None else leaves | clusters[rows]
        return leaves

    def narrowed(self, keep: Mask, refusal: Refusal, standing: int = STAY) -> "CandidateSet":
        """A copy without some of its columns."""
        if not len(rows := self.columns[ROW, ~keep]):
            return self
        standings = self.standing.copy()
        standings[rows] = standing
        return self._with(self.columns.compress(keep, axis=1), standings, dropped=(*self.dropped, (refusal, rows)))

    def without(self, clusters: Mask | None, refusal: Refusal, standing: int = STAY) -> "CandidateSet":
        return self if clusters is None else self.narrowed(~clusters[self.rows], refusal, standing)

    def barred(self, clusters: Mask, refusal: Refusal, standing: int) -> "CandidateSet":
        """As `without`, and the standing also applies to those of the clusters that are no candidates."""
        narrow = self.without(clusters, refusal, standing)
        standings = np.where(clusters, np.minimum(narrow.standing, np.int8(standing)), narrow.standing)
        return narrow if (standings == narrow.standing).all() else narrow._with(narrow.columns.copy(), standings)

    def leaving(self, clusters: Mask, standing: int) -> "CandidateSet":
        """A copy in which replicas do not STAY on some clusters."""
        standings = np.where(clusters & (self.standing == STAY), np.int8(standing), self.standing)
        return self._with(self.columns.copy(), standings, overdue=None, draining=None)

    def favouring(self, points: Ints, scale: int) -> "CandidateSet":
        """A copy whose scores are multiplied, and then raised by some points for each cluster row."""
        columns, rules = self.columns.copy(), self.rules.copy()
        columns[BONUS] = scale * columns[BONUS] + points[self.rows]
        rules[FIT_WEIGHT] *= scale
        return structs.replace(self, rules=rules)._with(columns, self.standing)

    def beside(self, own_replicas: Placement) -> "CandidateSet":
        """A copy for planning without some replicas that run all the same, and count toward one to a node."""
        return structs.replace(self, own_replicas=own_replicas)

    def with_max_clusters(self, most: int) -> "CandidateSet":
        rules = self.rules.copy()
        rules[MAX_CLUSTERS] = most
        changed = structs.replace(self, rules=rules, policy=structs.replace(self.policy, max_clusters=most))
        return changed._with(self.columns.copy(), self.standing)

    def weighted(self, weights: Ints) -> "CandidateSet":
        """A copy that is divided by these weights alone, one for each column."""
        columns, rules = self.columns[:DOMAINS].copy(), np.zeros(SKEWS, np.int64)
        columns[STATIC_WEIGHT], columns[TIER] = weights, 0
        rules[STRATEGY], rules[MOST_ALLOCATED] = STATIC, self.rules[MOST_ALLOCATED] or self.rules[STRATEGY] == BINPACK
        static = structs.replace(self, rules=rules, policy=Policy(Strategy.STATIC), constrained=False, groups=())
        return static._with(columns.compress(weights > 0, axis=1), self.standing)

    def scored(self, plugin: str, scores: Ints, weight: int) -> "CandidateSet":
        columns = self.columns.copy()
        columns[BONUS] += weight * scores
        return self._with(columns, self.standing, plugin_scores=(*self.plugin_scores, (plugin, scores)))

    def steered(self, liking: Ints, shown: tuple[tuple[str, Ints], ...]) -> "CandidateSet":
        """A copy in which each tier is split, and the better liked of its columns fill first."""
        columns = self.columns.copy()
        columns[TIER] = np.unique(columns[TIER] * (liking.max() + 1) - liking, return_inverse=True)[1]
        return self._with(columns, self.standing, plugin_scores=(*self.plugin_scores, *shown))

    def _with(self, columns: Ints, standing: Codes, **changes: object) -> "CandidateSet":
        tables = dict(zip(self.__struct_fields__, laid_out(columns, self.rules, standing), strict=False))
        return structs.replace(self, **tables, **changes)


def laid_out(columns: Ints, rules: Ints, standing: Codes) -> tuple[Ints, Ints, Ints, Codes, int]:
    """The first fields of a `CandidateSet`."""
    size, finest_first = columns.shape[1], sorted(columns[DOMAINS:], key=lambda line: -line.max(initial=0))
    columns[BY_DOMAIN] = np.lexsort(finest_first) if finest_first else np.arange(size)
    block = np.concatenate((columns.ravel(), rules, standing.view(np.int64)))  # the fleet's rows come in eights
    return block, *unpack_block(block, size, len(columns) - DOMAINS, len(standing)), size
