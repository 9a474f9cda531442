"""What `moves: Auto` mends when room appears: a preference, a skew or a Static overflow.

A flaw is measured on the subscription's own placement, whatever the load. A move must lessen it, so none
goes in circles.
"""

import numpy as np

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.placements import Placement
from subsched.model.objects import Strategy
from subsched.placement.filters.candidates import CandidateSet
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import DOMAINS, STATIC_WEIGHT, TIER

ROUNDING = 1e-9


def can_have_flaws(candidates: CandidateSet) -> bool:
    if candidates.replicates or candidates.size < 2:
        return False
    policy = candidates.policy
    return policy.strategy is Strategy.STATIC or bool(policy.topology or np.count_nonzero(candidates.columns[TIER]))


def better_clusters(candidates: CandidateSet, placement: Placement) -> Mask | None:
    """By cluster row: one more replica there, in place of one elsewhere, may lessen a flaw."""
    policy, columns = candidates.policy, candidates.columns
    if not can_have_flaws(candidates) or not placement.pod_sets:
        return None
    better = np.zeros(candidates.size, np.bool_)
    for held in _on_candidates(candidates, placement):
        may_give, may_gain = held > policy.min_per_cluster, held < (policy.max_per_cluster or MAX_ROOM)
        if policy.strategy is Strategy.STATIC:
            weakest = (columns[STATIC_WEIGHT] / (2 * held - 1))[may_give].min(initial=np.inf)
            better |= may_gain & (columns[STATIC_WEIGHT] / (2 * held + 1) > weakest * (1 + ROUNDING))
        better |= may_gain & (columns[TIER] < columns[TIER, may_give].max(initial=0))
        for domains, constraint in zip(columns[DOMAINS:], policy.topology, strict=True):
            totals = np.bincount(domains, held)[domains]
            better |= may_gain & (totals < totals.max() - constraint.max_skew)
    if not better.any():
        return None
    clusters = np.zeros(len(candidates.standing), np.bool_)
    clusters[candidates.rows[better]] = True
    return clusters


def lessens_flaws(candidates: CandidateSet, old: Placement, new: Placement) -> bool:
    return _flaws(candidates, new, 1 + ROUNDING) < _flaws(candidates, old, 1.0)


def _flaws(candidates: CandidateSet, placement: Placement, margin: float) -> tuple[float, int, float]:
    """The gravest first. The last is what Webster's method makes least."""
    columns, counts, skew = candidates.columns, _on_candidates(candidates, placement), 0.0
    for domains, constraint in zip(columns[DOMAINS:], candidates.policy.topology, strict=True):
        for held in counts:
            totals = np.sort(np.bincount(domains, held)[np.unique(domains)])
            behind = np.searchsorted(totals, totals - constraint.max_skew)  # for each domain, those too far behind it
            skew += (behind * (totals - constraint.max_skew) - np.r_[0, totals.cumsum()][behind]).sum()
    is_static = candidates.policy.strategy is Strategy.STATIC
    overflow = float((counts.astype(float) ** 2 / columns[STATIC_WEIGHT]).sum()) * margin if is_static else 0.0
    return skew, int((counts * columns[TIER]).sum()), overflow


def _on_candidates(candidates: CandidateSet, placement: Placement) -> Ints:
    return placement.by_cluster(placement.pod_sets, len(candidates.standing))[:, candidates.rows]
