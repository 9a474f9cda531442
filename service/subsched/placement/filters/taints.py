"""TaintToleration and readiness: what the clusters' own state means under some tolerations."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from subsched.fleet.clusters import UP
from subsched.fleet.compiled import Codes, Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.model.config import Section
from subsched.model.names import first_few
from subsched.model.objects import DRAIN_TAINT, Toleration
from subsched.placement.filters.candidates import Refusal
from subsched.placement.tables.standing import LEAVE, OPEN, STAY

PluginWeight = Annotated[int, Meta(ge=0, le=100)]


class TaintToleration(Section, frozen=True):
    weight: PluginWeight = 3

    @staticmethod
    def score(disliked: Ints) -> Ints:
        """100 for no untolerated PreferNoSchedule taint, down to 0 for as many as the worst cluster has."""
        return 100 - 100 * disliked // max(1, int(disliked.max(initial=0)))


class Tolerance(Struct):
    """By cluster row. The standings leave out failover and cordons."""

    if_matched: Codes
    if_unmatched: Codes
    down: Mask
    overdue: Mask  # down for `failoverSeconds`
    recovering: Mask  # ready again, for less than that
    cordoned: Mask
    draining: Mask
    barred: Mask
    disliked: Ints | None  # untolerated PreferNoSchedule taints, if there are any
    barring: list[tuple[str, Ints]]  # each taint's key, and the rows that it bars

    def refusal(self, matches: Mask) -> Refusal:
        named = first_few(sorted({key for key, rows in self.barring if matches[rows].any()}))
        return Refusal("TaintToleration", f"is tainted ({named})", f"are tainted ({named})")


def tolerance(fleet: Fleet, tolerations: tuple[Toleration, ...], *, if_all_ready: bool = False) -> Tolerance:
    """Judge every cluster, and set the fleet's alarm for each toleration that will run out."""
    clusters, barring = fleet.clusters, []
    barred, gone, disliked = np.zeros_like(clusters.present), clusters.deleted.copy(), np.zeros_like(clusters.hashes)
    for taint, since_by_row in clusters.tainted_since.items():
        first = next((toleration for toleration in tolerations if toleration.tolerates(taint)), None)
        if taint.key == DRAIN_TAINT or (first and (first.seconds is None or taint.effect != "NoExecute")):
            continue
        rows = np.fromiter(since_by_row, np.int64)
        if first:
            ends = np.fromiter(since_by_row.values(), np.float64) + float(first.seconds or 0)
            for end, row in zip(ends.tolist(), rows.tolist(), strict=True):
                fleet.alarm(end, row)
            rows = rows[ends <= fleet.now]
        if taint.effect == "PreferNoSchedule":
            disliked[rows] += 1
        else:
            barring.append((taint.key, rows))
            barred[rows] = True
            gone[rows] |= taint.effect == "NoExecute"
    down_since = np.where(clusters.present & if_all_ready, UP, clusters.down_since)
    down, overdue = down_since <= fleet.now, fleet.overdue() & (down_since < UP) & ~gone
    recovering = ~down & (clusters.up_since + fleet.config.failover_seconds > fleet.now)
    matched = np.where(gone, LEAVE, np.where(clusters.present & ~down & ~barred, OPEN, STAY)).astype(np.int8)
    unmatched = np.where(clusters.present, np.int8(LEAVE), np.int8(OPEN))  # an absent one has no labels to judge
    cordons = clusters.mask([*clusters.cordoned]), clusters.mask([*clusters.draining])
    dislikes = disliked if disliked.any() else None
    return Tolerance(matched, unmatched, down, overdue, recovering, *cordons, barred, dislikes, barring)
