"""The TaintToleration plugin. Its verdicts do not depend on load, so they are kept with the slate."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.model.config import Section
from subsched.model.objects import Toleration

MAX_NAMED_TAINTS = 3

PluginWeight = Annotated[int, Meta(ge=0, le=100)]


class TaintToleration(Section, frozen=True):
    weight: PluginWeight = 3

    @staticmethod
    def score(disliked: Ints) -> Ints:
        """100 for no untolerated PreferNoSchedule taint, down to 0 for as many as the worst cluster has."""
        return 100 - 100 * disliked // max(1, int(disliked.max(initial=0)))


class TaintVerdicts(Struct):
    """By cluster row."""

    barred: Mask
    evicted: Mask
    disliked: Ints  # untolerated PreferNoSchedule taints
    phrases: tuple[str, str]


def judge_taints(fleet: Fleet, tolerations: tuple[Toleration, ...], matches: Mask) -> TaintVerdicts:
    """Judge the matching clusters, and set the fleet's alarm for each toleration that will run out."""
    barred, evicted, disliked = np.zeros_like(matches), np.zeros_like(matches), np.zeros(len(matches), np.int64)
    keys = set()
    for taint, since_by_row in fleet.clusters.tainted_since.items():
        limits = [toleration.seconds for toleration in tolerations if toleration.tolerates(taint)]
        if limits and (None in limits or taint.effect != "NoExecute"):
            continue
        rows = np.fromiter(since_by_row, np.int64)
        refused = matches[rows]
        if limits:
            ends = np.fromiter(since_by_row.values(), np.float64) + float(min(s for s in limits if s is not None))
            for end, row in zip(ends[refused].tolist(), rows[refused].tolist(), strict=True):
                fleet.alarm(end, row)
            refused &= ends <= fleet.now
        if taint.effect == "PreferNoSchedule":
            disliked[rows] += 1
        elif refused.any():
            keys.add(taint.key)
            barred[rows[refused]] = True
            evicted[rows[refused]] |= taint.effect == "NoExecute"
    named = ", ".join(sorted(keys)[:MAX_NAMED_TAINTS] + ["..."] * (len(keys) > MAX_NAMED_TAINTS))
    return TaintVerdicts(barred, evicted, disliked, (f"is tainted ({named})", f"are tainted ({named})"))
