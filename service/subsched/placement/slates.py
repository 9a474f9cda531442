"""Building slates, and keeping them and their parts until a label, a taint or readiness changes."""

import hashlib
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from subsched.fleet.compiled import Ints, Mask, Rows, address
from subsched.fleet.fleet import Fleet
from subsched.model.objects import Selector, Strategy, Terms, Toleration
from subsched.placement.eligibility import UNLABELLED, judge_clusters
from subsched.placement.newcomer import METHODS
from subsched.placement.sheet import BONUS, HASH, ROW, STATIC_WEIGHT, TIER
from subsched.placement.slate import ACCEPTED, NO_DOMAIN, NO_MATCH, NO_WEIGHT, NOT_READY, Refusal, Roster, Slate
from subsched.placement.taint_toleration import TaintToleration, TaintVerdicts, judge_taints

MAX_CACHED_ROWS = 1 << 24  # clusters times the slates, or the parts of one kind; a row takes from 1 to 16 bytes
MAX_CACHED_COLUMNS = 1 << 22  # the eligible clusters of all rosters; a column takes about 50 bytes
MAX_CACHED_SLATES = 1 << 15
DYNAMIC = Strategy.SPREAD, Strategy.BINPACK


class _Verdicts(Struct):
    """What `judge_clusters` says under some terms."""

    columns: Ints
    matches: Mask
    domains: Ints  # by topology constraint and cluster row
    standing: NDArray[np.int8]
    refused_by: NDArray[np.int16]
    position: Rows
    tally: Ints


class _Rosters(dict[Terms, Roster]):
    def __init__(self, build: Callable[[Terms], Roster]) -> None:
        self._build = build

    def __missing__(self, terms: Terms) -> Roster:
        return self._build(terms)


class Slates(dict[Terms, Slate]):
    """It is a dict, as is `rosters`, so that finding one runs no Python code."""

    def __init__(self, fleet: Fleet, scorer: TaintToleration) -> None:
        self.rosters = _Rosters(lambda terms: self._add_roster(terms, self._judge(terms).columns))
        self._fleet, self._scorer = fleet, scorer
        self._roster_columns = 0
        self._matches: dict[Selector, tuple[Mask, Ints]] = {}
        self._facts: dict[tuple[Toleration, ...], tuple[Mask, TaintVerdicts]] = {}
        fleet.on_reconsider.append(self.clear)

    def clear(self) -> None:
        super().clear()
        self.rosters.clear()
        self._roster_columns = 0
        self._matches.clear()
        self._facts.clear()

    def __missing__(self, terms: Terms) -> Slate:
        self._make_room(self)
        slate = self[terms] = self._build(terms)
        return slate

    def taint_scores(self, terms: Terms) -> Ints:
        """TaintToleration's scores, by cluster row. They are relative to the eligible clusters."""
        return self._scorer.score(self._judged(terms.tolerations)[1].disliked * (self[terms].position >= 0))

    def _make_room(self, cache: dict[Any, Any]) -> None:
        while cache and len(cache) >= min(MAX_CACHED_SLATES, MAX_CACHED_ROWS // len(self._fleet.clusters.present)):
            cache.popitem()  # the newest: when more are in use than fit, the others still serve

    def _build(self, terms: Terms) -> Slate:
        verdicts = self._judge(terms)
        roster = self.rosters.get(terms) or self._add_roster(terms, verdicts.columns)
        tainted = Refusal("TaintToleration", *self._judged(terms.tolerations)[1].phrases(verdicts.matches))
        groups = [(self._matching(one.selector)[0], one.keep_clusters) for one in terms.subscribers]
        return Slate(
            terms=terms,
            standing=verdicts.standing,
            refused_by=verdicts.refused_by,
            refusals=(ACCEPTED, NO_MATCH, NOT_READY, tainted, NO_WEIGHT, NO_DOMAIN),
            tally=verdicts.tally.tolist(),
            columns=roster.columns,
            position=verdicts.position,
            domains=verdicts.domains.take(roster.columns[ROW], axis=1),
            groups=groups if any(keep for _, keep in groups) else [],
            digest=roster.digest,
            basis=roster.basis,
            constrained=_is_constrained(terms),
            job=roster.job,
        )

    def _judge(self, terms: Terms) -> _Verdicts:
        clusters, size = self._fleet.clusters, len(self._fleet.clusters.present)
        weighted = terms.strategy is Strategy.STATIC and any(subscriber.weight for subscriber in terms.subscribers)
        matches, weights = np.zeros(size, np.bool_), np.zeros(size, np.int64)
        for subscriber in terms.subscribers:
            members, rows = self._matching(subscriber.selector)
            matches |= members
            if weighted:
                weights[rows] += subscriber.weight
        if not weighted:
            weights.fill(1)
        domains, unlabelled = np.empty((len(terms.topology), size), np.int64), np.zeros(size, np.bool_)
        for index, constraint in enumerate(terms.topology):
            domains[index] = clusters.labels.codes(constraint.label, size)[0] + 1
            unlabelled |= (domains[index] == 0) & constraint.required

        facts, divides = self._judged(terms.tolerations)[0], terms.strategy is not Strategy.REPLICATION
        by_row = np.empty(size, np.int8), np.empty(size, np.int16), np.empty(size, np.int32)
        inputs = clusters.by_name, clusters.hashes, facts, matches, weights, unlabelled, divides
        tally = np.zeros(UNLABELLED + 1, np.int64)
        return _Verdicts(judge_clusters(*inputs, *by_row, tally), matches, domains, *by_row, tally)

    def _add_roster(self, terms: Terms, columns: Ints) -> Roster:
        if len(self.rosters) >= MAX_CACHED_SLATES or self._roster_columns >= MAX_CACHED_COLUMNS:
            self.clear()
        rows, taints = columns[ROW], self._judged(terms.tolerations)[1]
        scores = self._scorer.score(taints.disliked[rows]) if taints.dislikes_any else 100
        columns[BONUS] = self._scorer.weight * scores
        if terms.strategy in DYNAMIC and (terms.preferences or taints.dislikes_any):
            columns[TIER] = self._tiers(terms, rows, taints.disliked[rows])
        keeps = [subscriber.keep_clusters for subscriber in terms.subscribers]
        digest = ""
        if terms.strategy not in DYNAMIC or any(keeps):
            memberships = [self._matching(one.selector)[0][rows] for one in terms.subscribers] if any(keeps) else []
            digest = _digest(np.array([columns[STATIC_WEIGHT], columns[HASH], *memberships], "<i8").tobytes())
        simple, job = not (_is_constrained(terms) or any(keeps)), (*address(columns), METHODS[terms.strategy])
        roster = self.rosters[terms] = Roster(columns, digest, _basis(terms, digest, keeps), simple, job)
        self._roster_columns += len(rows)
        return roster

    def _matching(self, selector: Selector) -> tuple[Mask, Ints]:
        """The clusters that match, as a mask and as rows."""
        found = self._matches.get(selector)
        if found is None:
            self._make_room(self._matches)
            members = self._fleet.clusters.labels.select(selector, self._fleet.clusters.present)
            found = self._matches[selector] = members, members.nonzero()[0]
        return found

    def _judged(self, tolerations: tuple[Toleration, ...]) -> tuple[Mask, TaintVerdicts]:
        if tolerations not in self._facts:
            self._make_room(self._facts)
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
            liked += self._matching(preference.selector)[0][rows] * preference.weight
        return np.unique(disliked - liked * (disliked.max(initial=0) + 1), return_inverse=True)[1]


def _is_constrained(terms: Terms) -> bool:
    return bool(terms.min_clusters or terms.max_clusters or terms.topology)


def _basis(terms: Terms, digest: str, keeps: list[int]) -> str:
    """Decisions carry this, so its recipe is part of their format."""
    required = sorted((constraint.label, constraint.max_skew) for constraint in terms.topology if constraint.required)
    weights = digest if terms.strategy is Strategy.STATIC else ""
    rules = weights, terms.min_clusters, terms.max_clusters, required, keeps if any(keeps) else []
    return _digest(msgspec.json.encode(rules)) if any(rules) else ""


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()
