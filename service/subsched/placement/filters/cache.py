"""The clusters that pass a policy's selectors and tolerations, cached for each distinct policy."""

import hashlib
from collections.abc import Callable
from functools import cache
from typing import Any

import msgspec
import numpy as np

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.model.objects import Labels, Policy, Selector, Strategy, Toleration
from subsched.placement.filters import candidates as refusals
from subsched.placement.filters.candidates import CandidateSet, Failing, Refused, laid_out
from subsched.placement.filters.taints import TaintToleration, Tolerance, tolerance
from subsched.placement.tables.columns import BONUS, DOMAINS, HASH, ROW, STATIC_WEIGHT, TIER
from subsched.placement.tables.standing import OPEN, OVERDUE, STAY

MAX_CACHED_ROWS = 1 << 26  # clusters times the entries of one cache; a row takes from 1 to 16 bytes
MAX_CACHED_COLUMNS = 1 << 22  # the candidates of all policies; a column takes about 50 bytes
MAX_CACHED_ENTRIES = 1 << 15
FEW_CLUSTERS = 16  # up to here, matching their labels one by one is cheaper than judging the fleet again
STRATEGIES = Strategy.REPLICATION, Strategy.STATIC, Strategy.SPREAD, Strategy.BINPACK  # as `tables` numbers them
REPLICATION, STATIC, *DYNAMIC = STRATEGIES


def policies_concerned(fleet: Fleet, labels_before: dict[int, Labels | None]) -> Callable[[Policy], bool]:
    """Tells which policies may see these clusters otherwise than before."""
    labels = [*labels_before.values(), *map(fleet.clusters.labels_of, labels_before)]

    @cache  # many policies share each selector
    def matches(selector: Selector) -> bool:
        return any(all(rule.admits(one) for rule in selector) for one in labels if one is not None)

    return lambda policy: len(labels_before) > FEW_CLUSTERS or any(matches(one.selector) for one in policy.subscribers)


class CandidateCache(dict[Policy, CandidateSet]):
    """It is a dict, so that finding one runs no Python code."""

    def __init__(self, fleet: Fleet, scorer: TaintToleration, fit_weight: int, most_allocated: bool) -> None:
        self._fleet, self._scorer, self._scoring = fleet, scorer, (fit_weight, most_allocated)
        self._columns = 0
        self._matches: dict[Selector, Mask] = {}
        self._tolerances: dict[tuple[Toleration, ...], Tolerance] = {}

    def __missing__(self, policy: Policy) -> CandidateSet:
        while self and (self._columns >= MAX_CACHED_COLUMNS or self._is_full(self)):
            self._columns -= self.popitem()[1].size  # the newest: when more are in use than fit, the others still serve
        candidates = self[policy] = self.build(policy, self._tolerance(policy))
        self._columns += candidates.size
        return candidates

    def forget(self, labels_before: dict[int, Labels | None]) -> None:
        """These clusters have changed. One that comes or goes counts in what is said under every policy."""
        self._tolerances.clear()
        labels_of = self._fleet.clusters.labels_of
        if any(labels != labels_of(row) or labels is None for row, labels in labels_before.items()):
            self._matches.clear()
        everyone = any(labels is None or labels_of(row) is None for row, labels in labels_before.items())
        for policy in list(self if everyone else filter(policies_concerned(self._fleet, labels_before), self)):
            self._columns -= self.pop(policy).size

    def refused(self, candidates: CandidateSet) -> Refused:
        """All present clusters that are no candidates. Few decisions need this, so it is worked out on demand."""
        policy = candidates.policy
        judged = self[policy]
        if judged.refused is None:
            matches, weights, domains = self._select(policy)
            taints, left, refused = self._tolerance(policy), self._fleet.clusters.present, []
            for refusal, mask in (
                (refusals.NO_MATCH, ~matches),
                (refusals.NOT_READY, taints.down),
                (refusals.CORDONED, taints.cordoned),
                (taints.refusal(matches), taints.barred),
                (refusals.NO_WEIGHT, weights == 0 if weights is not None else False),
                (refusals.NO_DOMAIN, _unlabelled(policy, domains)),
            ):
                refused.append((refusal, np.flatnonzero(left & mask)))
                left = left & ~np.asarray(mask)
            judged.refused = tuple(one for one in refused if len(one[1]))
        return judged.refused + candidates.dropped

    def taint_scores(self, policy: Policy) -> Ints:
        """TaintToleration's scores, by cluster row. They are relative to the candidates."""
        disliked, is_candidate = self._tolerance(policy).disliked, self[policy].standing == OPEN
        return self._scorer.score(is_candidate * (0 if disliked is None else disliked))

    def build(self, policy: Policy, taints: Tolerance) -> CandidateSet:
        """Past the cache."""
        clusters, replicates = self._fleet.clusters, policy.strategy is REPLICATION
        matches, weights, domains = self._select(policy)
        moves = policy.moves or self._fleet.config.policy.moves
        standing = np.where(matches, taints.if_matched, np.minimum(taints.if_matched, taints.if_unmatched))
        if weights is not None:
            standing[(standing == OPEN) & (weights == 0)] = STAY if moves == "Never" else OVERDUE
        if domains:
            standing[(standing == OPEN) & _unlabelled(policy, domains)] = STAY
        uncordoned = rows = clusters.rows_by_name(standing == OPEN)
        if clusters.cordoned:
            standing[(standing == OPEN) & taints.cordoned] = STAY
            rows = rows[~taints.cordoned[rows]]
        has_groups = any(one.keep_clusters for one in policy.subscribers)
        overdue = draining = None
        recovering = _or_none(taints.recovering & (standing == OPEN))
        if moves != "Never":
            draining = _or_none(taints.draining & (standing == STAY)) if clusters.draining else None
            overdue = _or_none(taints.overdue & (standing == STAY)) if has_groups or not replicates else None
            if overdue is not None and recovering is None and not replicates:
                standing[overdue], overdue = OVERDUE, None

        columns = np.zeros((DOMAINS + len(domains), len(rows)), np.int64)
        columns[ROW], columns[HASH] = rows, clusters.hashes[rows]
        columns[STATIC_WEIGHT] = 1 if weights is None else weights[rows]
        disliked = None if taints.disliked is None else taints.disliked[rows]
        columns[BONUS] = self._scorer.weight * (100 if disliked is None else self._scorer.score(disliked))
        if policy.strategy in DYNAMIC and (policy.preferences or disliked is not None):
            columns[TIER] = self._tiers(policy, rows, np.zeros_like(rows) if disliked is None else disliked)
        for line, codes in zip(columns[DOMAINS:], domains, strict=True):
            line[:] = np.unique(codes[rows], return_inverse=True)[1]

        groups: tuple[tuple[Mask, int], ...] = ()
        if has_groups:
            groups = tuple((self._matching(one.selector), one.keep_clusters) for one in policy.subscribers)
        digest = basis = ""
        if policy.strategy not in DYNAMIC or groups:
            digest = basis = self._digest_of(rows, weights, groups)
            if len(uncordoned) > len(rows):  # a cordon moves nothing by itself
                basis = self._digest_of(uncordoned, weights, groups)
        skews = [one.max_skew if one.required else -one.max_skew for one in policy.topology]
        limits = STRATEGIES.index(policy.strategy), policy.min_clusters, policy.max_clusters
        rules = np.array([*limits, *self._scoring, policy.min_per_cluster, policy.max_per_cluster, *skews], np.int64)
        constrained = bool(policy.min_clusters or policy.max_clusters or policy.topology or policy.max_per_cluster)
        keeps, failing = [keep for _, keep in groups], None
        divides_by = _divides_by(policy, basis, keeps)
        if policy.strategy is STATIC and (lately := _failing(taints, matches, weights)) is not None:
            before = clusters.rows_by_name(lately | clusters.mask(uncordoned))
            failing = Failing(lately, _divides_by(policy, self._digest_of(before, weights, groups), keeps))
        tables, leaving = laid_out(columns, rules, standing), (moves, overdue, draining, recovering, failing)
        return CandidateSet(*tables, policy, replicates, constrained, groups, digest, divides_by, *leaving)

    def _digest_of(self, rows: Ints, weights: Ints | None, groups: tuple[tuple[Mask, int], ...]) -> str:
        lines = [np.ones_like(rows) if weights is None else weights[rows], self._fleet.clusters.hashes[rows]]
        return _digest(np.array([*lines, *(members[rows] for members, _ in groups)], "<i8").tobytes())

    def _select(self, policy: Policy) -> tuple[Mask, Ints | None, list[Ints]]:
        """By cluster row: whether it matches, its weight if there are any, and its value of each topology label."""
        clusters = self._fleet.clusters
        weighted = policy.strategy is STATIC and any(subscriber.weight for subscriber in policy.subscribers)
        matches, weights = np.zeros(len(clusters.present), np.bool_), np.zeros(len(clusters.present), np.int64)
        for subscriber in policy.subscribers:
            members = self._matching(subscriber.selector)
            matches |= members
            if weighted:
                weights[members] += subscriber.weight
        domains = [clusters.labels.codes(constraint.label, len(matches))[0] for constraint in policy.topology]
        return matches, weights if weighted else None, domains

    def _matching(self, selector: Selector) -> Mask:
        members = self._matches.get(selector)
        if members is None:
            if self._is_full(self._matches):
                self._matches.popitem()
            clusters = self._fleet.clusters
            members = self._matches[selector] = clusters.labels.select(selector, clusters.present)
        return members

    def _tolerance(self, policy: Policy) -> Tolerance:
        if policy.tolerations not in self._tolerances:
            if self._is_full(self._tolerances, bytes_per_row=16):
                self._tolerances.popitem()
            self._tolerances[policy.tolerations] = tolerance(self._fleet, policy.tolerations)
        return self._tolerances[policy.tolerations]

    def _is_full(self, entries: dict[Any, Any], bytes_per_row: int = 1) -> bool:
        most = MAX_CACHED_ROWS // (bytes_per_row * len(self._fleet.clusters.present))
        return len(entries) >= max(1, min(MAX_CACHED_ENTRIES, most))

    def _tiers(self, policy: Policy, rows: Ints, disliked: Ints) -> Ints:
        """Tier 0 is filled first: the most preferred clusters, and of those the least tainted."""
        liked = np.zeros(len(rows), np.int64)
        for preference in policy.preferences:
            liked += self._matching(preference.selector)[rows] * preference.weight
        return np.unique(disliked - liked * (disliked.max(initial=0) + 1), return_inverse=True)[1]


def _or_none(mask: Mask) -> Mask | None:
    return mask if np.count_nonzero(mask) else None


def _failing(taints: Tolerance, matches: Mask, weights: Ints | None) -> Mask | None:
    lately = matches & taints.down & ~taints.overdue & ~taints.barred
    return _or_none(lately if weights is None else lately & (weights > 0))


def _unlabelled(policy: Policy, domains: list[Ints]) -> Mask:
    required = [codes < 0 for constraint, codes in zip(policy.topology, domains, strict=True) if constraint.required]
    return np.asarray(np.any(required, axis=0))


def _divides_by(policy: Policy, digest: str, keeps: list[int]) -> str:
    """Decisions carry this as their `basis`, so its recipe is part of their format."""
    required = sorted((constraint.label, constraint.max_skew) for constraint in policy.topology if constraint.required)
    rules = digest if policy.strategy is STATIC else "", policy.min_clusters, policy.max_clusters, required, keeps
    bounds = [policy.min_per_cluster, policy.max_per_cluster] * bool(policy.min_per_cluster or policy.max_per_cluster)
    return _digest(msgspec.json.encode([*rules, *bounds])) if any(rules) or bounds else ""


def _digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=6).hexdigest()
