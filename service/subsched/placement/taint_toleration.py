"""The TaintToleration plugin. Its verdicts do not depend on load, so they are kept with the slate."""

from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field

from subsched.fleet.compiled import Ints, Mask
from subsched.fleet.fleet import Fleet
from subsched.model.config import Section
from subsched.model.names import first_few
from subsched.model.objects import Toleration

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
    dislikes_any: bool = False
    barring: list[tuple[str, Ints]] = field(default_factory=list)  # each taint's key, and the rows that it bars

    def phrases(self, matches: Mask) -> tuple[str, str]:
        named = first_few(sorted({key for key, rows in self.barring if matches[rows].any()}))
        return f"is tainted ({named})", f"are tainted ({named})"


def judge_taints(fleet: Fleet, tolerations: tuple[Toleration, ...]) -> TaintVerdicts:
    """Judge every cluster, and set the fleet's alarm for each toleration that will run out."""
    size = len(fleet.clusters.present)
    verdicts = TaintVerdicts(np.zeros(size, np.bool_), np.zeros(size, np.bool_), np.zeros(size, np.int64))
    for taint, since_by_row in fleet.clusters.tainted_since.items():
        limits = [toleration.seconds for toleration in tolerations if toleration.tolerates(taint)]
        if limits and (None in limits or taint.effect != "NoExecute"):
            continue
        rows = np.fromiter(since_by_row, np.int64)
        if limits:
            ends = np.fromiter(since_by_row.values(), np.float64) + float(min(s for s in limits if s is not None))
            for end, row in zip(ends.tolist(), rows.tolist(), strict=True):
                fleet.alarm(end, row)
            rows = rows[ends <= fleet.now]
        if taint.effect == "PreferNoSchedule":
            verdicts.disliked[rows] += 1
            verdicts.dislikes_any = True
        else:
            verdicts.barring.append((taint.key, rows))
            verdicts.barred[rows] = True
            verdicts.evicted[rows] |= taint.effect == "NoExecute"
    return verdicts
