"""A slate: what a subscription's terms make of each cluster, apart from load. It is shared by equal terms."""

import hashlib

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from subsched.fleet.cells import CLUSTER, COUNT, Cells
from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.fleet.fleet import Fleet
from subsched.model.objects import Strategy, Terms
from subsched.placement.sheet import BONUS, HASH, ROW, STATIC_WEIGHT, TIER
from subsched.placement.taint_toleration import TaintToleration, judge_taints

# What becomes of replicas on a cluster: they leave at once, move as far as there is room, stay, or may be added to.
LEAVE, OVERDUE, STAY, OPEN = range(4)


class Refusal(Struct, frozen=True):
    """Why some clusters take no new replicas. It feeds a decision's message and `explain` alike."""

    plugin: str
    one: str  # as said of one cluster
    many: str


ACCEPTED = Refusal("", "", "")
NO_MATCH = Refusal("Matching", "does not match", "do not match")
NOT_READY = Refusal("Readiness", "is not ready", "are not ready")
NO_WEIGHT = Refusal("Static", "has no weight", "have no weight")
NO_DOMAIN = Refusal("TopologySpread", "lacks the topology label", "lack the topology label")


class Slate(Struct, eq=False, gc=False):
    terms: Terms
    standing: NDArray[np.int8]  # by cluster row
    refused_by: NDArray[np.int16]  # by cluster row: an index into `refusals`, or -1 where there is no cluster
    refusals: tuple[Refusal, ...]
    tally: list[int]  # how many clusters each refusal names
    columns: Ints  # see `sheet`
    position: Rows  # by cluster row: its column, or -1
    domains: Ints  # by topology constraint and column
    groups: list[tuple[Mask, int]]  # each sub-group's members by cluster row, and how many it keeps
    digest: str  # of the eligible clusters, their weights and their sub-groups
    basis: str  # a placement is divided afresh when this changes
    constrained: bool
    plugin_scores: dict[str, Ints] = {}  # other packages' scores, by column

    @property
    def size(self) -> int:
        return int(self.columns.shape[1])

    def per_column(self, cells: Cells) -> Ints:
        """The replicas that cells hold on each eligible cluster."""
        sums = np.bincount(self.position[cells[CLUSTER]] + 1, cells[COUNT], self.size + 1)
        return sums[1:].astype(np.int64)

    def narrowed(self, keep: Mask, refusal: Refusal, standing: int = STAY) -> "Slate":
        """A copy without some of its columns."""
        dropped = self.columns[ROW, ~keep]
        if not len(dropped):
            return self
        columns = self.columns.compress(keep, axis=1)
        narrow = msgspec.structs.replace(
            self,
            standing=self.standing.copy(),
            refused_by=self.refused_by.copy(),
            refusals=(*self.refusals, refusal),
            tally=[columns.shape[1], *self.tally[1:], len(dropped)],
            columns=columns,
            position=_positions(columns[ROW], len(self.position)),
            domains=self.domains.compress(keep, axis=1),
        )
        narrow.standing[dropped], narrow.refused_by[dropped] = standing, len(self.refusals)
        return narrow

    def scored(self, plugin: str, scores: Ints, weight: int) -> "Slate":
        columns = self.columns.copy()
        columns[BONUS] += weight * scores
        return msgspec.structs.replace(self, columns=columns, plugin_scores=self.plugin_scores | {plugin: scores})


def build_slate(fleet: Fleet, terms: Terms, scorer: TaintToleration) -> Slate:
    clusters = fleet.clusters
    groups = [clusters.labels.select(subscriber.selector, clusters.present) for subscriber in terms.subscribers]
    matches, weights = np.zeros_like(clusters.present), np.zeros(len(clusters.present), np.int64)
    for subscriber, members in zip(terms.subscribers, groups, strict=True):
        matches |= members
        weights += members * subscriber.weight
    if terms.strategy is not Strategy.STATIC or not any(subscriber.weight for subscriber in terms.subscribers):
        weights[:] = 1
    taints = judge_taints(fleet, terms.tolerations, matches)
    domains = np.empty((len(terms.topology), len(matches)), np.int64)
    for index, constraint in enumerate(terms.topology):
        domains[index] = clusters.labels.codes(constraint.label, len(matches))[0]
    unlabelled = (domains[[constraint.required for constraint in terms.topology]] < 0).any(axis=0)

    down = clusters.down_since <= fleet.now
    overdue = clusters.down_since + fleet.failover_seconds <= fleet.now
    refusals = ACCEPTED, NO_MATCH, NOT_READY, Refusal("TaintToleration", *taints.phrases), NO_WEIGHT, NO_DOMAIN
    refused_by = np.zeros(len(matches), np.int16)
    for index, refused in reversed(list(enumerate((~matches, down, taints.barred, weights == 0, unlabelled), 1))):
        refused_by[refused] = index
    refused_by[~clusters.present] = -1

    standing = np.full(len(matches), STAY, np.int8)
    standing[refused_by == 0] = OPEN
    if terms.strategy is not Strategy.REPLICATION:
        standing[overdue | (refused_by == refusals.index(NO_WEIGHT))] = OVERDUE
    standing[clusters.deleted | (clusters.present & ~matches) | taints.evicted] = LEAVE

    rows = clusters.by_name[standing[clusters.by_name] == OPEN]
    columns = np.empty((5, len(rows)), np.int64)
    columns[ROW], columns[STATIC_WEIGHT], columns[HASH] = rows, weights[rows], clusters.hashes[rows]
    columns[TIER] = _tiers(fleet, terms, rows, taints.disliked[rows])
    columns[BONUS] = scorer.weight * scorer.score(taints.disliked[rows])
    keeps = [subscriber.keep_clusters for subscriber in terms.subscribers]
    memberships = [members[rows] for members in groups] if any(keeps) else []
    digest = _digest(np.array([columns[STATIC_WEIGHT], columns[HASH], *memberships], "<i8").tobytes())
    return Slate(
        terms=terms,
        standing=standing,
        refused_by=refused_by,
        refusals=refusals,
        tally=np.bincount(refused_by + 1, minlength=len(refusals) + 1)[1:].tolist(),
        columns=columns,
        position=_positions(rows, len(matches)),
        domains=np.ascontiguousarray(domains[:, rows] + 1),
        groups=list(zip(groups, keeps, strict=True)) if any(keeps) else [],
        digest=digest,
        basis=_basis(terms, digest, keeps),
        constrained=bool(terms.min_clusters or terms.max_clusters or terms.topology),
    )


def _tiers(fleet: Fleet, terms: Terms, rows: Ints, disliked: Ints) -> Ints | int:
    """Tier 0 is filled first: the most preferred clusters, and of those the least tainted."""
    if terms.strategy not in (Strategy.SPREAD, Strategy.BINPACK) or not (terms.preferences or disliked.any()):
        return 0
    liked = np.zeros(len(rows), np.int64)
    for preference in terms.preferences:
        liked += fleet.clusters.labels.select(preference.selector, fleet.clusters.present)[rows] * preference.weight
    return np.unique(disliked - liked * (disliked.max(initial=0) + 1), return_inverse=True)[1]


def _basis(terms: Terms, digest: str, keeps: list[int]) -> str:
    """Decisions carry this, so its recipe is part of their format."""
    required = sorted((constraint.label, constraint.max_skew) for constraint in terms.topology if constraint.required)
    weights = digest if terms.strategy is Strategy.STATIC else ""
    rules = weights, terms.min_clusters, terms.max_clusters, required, keeps if any(keeps) else []
    return _digest(msgspec.json.encode(rules)) if any(rules) else ""


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()


def _positions(rows: Ints, size: int) -> Rows:
    position = np.full(size, -1, np.int32)
    position[rows] = np.arange(len(rows))
    return position
