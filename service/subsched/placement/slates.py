"""Building slates, and keeping them and their parts until a label, a taint or readiness changes."""

import hashlib

import msgspec
import numpy as np

from subsched.fleet.compiled import Ints, Mask, address
from subsched.fleet.fleet import Fleet
from subsched.model.objects import Selector, Strategy, Terms, Toleration
from subsched.placement.eligibility import judge_clusters
from subsched.placement.newcomer import METHODS
from subsched.placement.sheet import BONUS, HASH, ROW, STATIC_WEIGHT, TIER
from subsched.placement.slate import ACCEPTED, NO_DOMAIN, NO_MATCH, NO_WEIGHT, NOT_READY, Refusal, Slate
from subsched.placement.taint_toleration import TaintToleration, TaintVerdicts, judge_taints

MAX_CACHED_ROWS = 1 << 24  # slates times clusters; a row takes from 8 to 60 bytes
MAX_CACHED_SLATES = 1 << 15
DYNAMIC = Strategy.SPREAD, Strategy.BINPACK


class Slates(dict[Terms, Slate]):
    """It is a dict so that finding a slate runs no Python code."""

    def __init__(self, fleet: Fleet, scorer: TaintToleration) -> None:
        self._fleet, self._scorer = fleet, scorer
        self._matches: dict[Selector, Mask] = {}
        self._facts: dict[tuple[Toleration, ...], tuple[Mask, TaintVerdicts]] = {}
        fleet.on_reconsider.append(self.clear)

    def clear(self) -> None:
        super().clear()
        self._matches.clear()
        self._facts.clear()

    def __missing__(self, terms: Terms) -> Slate:
        if len(self) >= min(MAX_CACHED_SLATES, MAX_CACHED_ROWS // len(self._fleet.clusters.present)):
            self.clear()
        slate = self[terms] = self._build(terms)
        return slate

    def taint_scores(self, terms: Terms) -> Ints:
        """TaintToleration's scores, by cluster row. They are relative to the eligible clusters."""
        return self._scorer.score(self._judged(terms.tolerations)[1].disliked * (self[terms].position >= 0))

    def _build(self, terms: Terms) -> Slate:
        clusters, size = self._fleet.clusters, len(self._fleet.clusters.present)
        groups = [self._matching(subscriber.selector) for subscriber in terms.subscribers]
        matches, weights = np.zeros(size, np.bool_), np.zeros(size, np.int64)
        weighted = terms.strategy is Strategy.STATIC and any(subscriber.weight for subscriber in terms.subscribers)
        for subscriber, members in zip(terms.subscribers, groups, strict=True):
            matches |= members
            if weighted:
                weights[members] += subscriber.weight
        if not weighted:
            weights.fill(1)
        domains, unlabelled = np.empty((len(terms.topology), size), np.int64), np.zeros(size, np.bool_)
        for index, constraint in enumerate(terms.topology):
            domains[index] = clusters.labels.codes(constraint.label, size)[0] + 1
            unlabelled |= (domains[index] == 0) & constraint.required

        facts, taints = self._judged(terms.tolerations)
        refusals = (
            ACCEPTED,
            NO_MATCH,
            NOT_READY,
            Refusal("TaintToleration", *taints.phrases(matches)),
            NO_WEIGHT,
            NO_DOMAIN,
        )
        standing, refused_by, position = np.empty(size, np.int8), np.empty(size, np.int16), np.empty(size, np.int32)
        tally, divides = np.zeros(len(refusals), np.int64), terms.strategy is not Strategy.REPLICATION
        inputs = clusters.by_name, clusters.hashes, facts, matches, weights, unlabelled, divides
        columns = judge_clusters(*inputs, standing, refused_by, position, tally)

        rows = columns[ROW]
        disliked = taints.disliked[rows]
        columns[BONUS] = self._scorer.weight * (self._scorer.score(disliked) if taints.dislikes_any else 100)
        if terms.strategy in DYNAMIC and (terms.preferences or taints.dislikes_any):
            columns[TIER] = self._tiers(terms, rows, disliked)
        keeps = [subscriber.keep_clusters for subscriber in terms.subscribers]
        digest = ""
        if terms.strategy not in DYNAMIC or any(keeps):
            memberships = [members[rows] for members in groups] if any(keeps) else []
            digest = _digest(np.array([columns[STATIC_WEIGHT], columns[HASH], *memberships], "<i8").tobytes())
        return Slate(
            terms=terms,
            standing=standing,
            refused_by=refused_by,
            refusals=refusals,
            tally=tally.tolist(),
            columns=columns,
            position=position,
            domains=domains.take(rows, axis=1),
            groups=list(zip(groups, keeps, strict=True)) if any(keeps) else [],
            digest=digest,
            basis=_basis(terms, digest, keeps),
            constrained=bool(terms.min_clusters or terms.max_clusters or terms.topology),
            job=(*address(columns), METHODS[terms.strategy]),
        )

    def _matching(self, selector: Selector) -> Mask:
        if selector not in self._matches:
            self._matches[selector] = self._fleet.clusters.labels.select(selector, self._fleet.clusters.present)
        return self._matches[selector]

    def _judged(self, tolerations: tuple[Toleration, ...]) -> tuple[Mask, TaintVerdicts]:
        if tolerations not in self._facts:
            fleet, taints = self._fleet, judge_taints(self._fleet, tolerations)
            clusters = fleet.clusters
            down = clusters.down_since <= fleet.now, clusters.down_since + fleet.failover_seconds <= fleet.now
            facts = np.array([clusters.present, clusters.deleted, *down, taints.barred, taints.evicted])
            self._facts[tolerations] = facts, taints
        return self._facts[tolerations]

    def _tiers(self, terms: Terms, rows: Ints, disliked: Ints) -> Ints:
        """Tier 0 is filled first: the most preferred clusters, and of those the least tainted."""
        liked = np.zeros(len(rows), np.int64)
        for preference in terms.preferences:
            liked += self._matching(preference.selector)[rows] * preference.weight
        return np.unique(disliked - liked * (disliked.max(initial=0) + 1), return_inverse=True)[1]


def _basis(terms: Terms, digest: str, keeps: list[int]) -> str:
    """Decisions carry this, so its recipe is part of their format."""
    required = sorted((constraint.label, constraint.max_skew) for constraint in terms.topology if constraint.required)
    weights = digest if terms.strategy is Strategy.STATIC else ""
    rules = weights, terms.min_clusters, terms.max_clusters, required, keeps if any(keeps) else []
    return _digest(msgspec.json.encode(rules)) if any(rules) else ""


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()
