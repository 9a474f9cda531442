"""A slate: what a subscription's terms make of each cluster, apart from load. It is shared by equal terms."""

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from subsched.fleet.cells import CLUSTER, COUNT, Cells
from subsched.fleet.compiled import Ints, Mask, Rows
from subsched.model.objects import Terms
from subsched.placement.sheet import BONUS, ROW, STAY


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


class Roster(Struct, eq=False, gc=False):
    """The part of a slate that is about its eligible clusters. It is small, and all that most placements need."""

    columns: Ints
    digest: str
    basis: str
    simple: bool  # it has no cluster limits, topology or sub-groups
    job: tuple[int, ...]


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
    digest: str  # of the eligible clusters, their weights and sub-groups; empty where those do not matter
    basis: str  # a placement is divided afresh when this changes
    constrained: bool  # by cluster limits or topology
    job: tuple[int, ...]  # its part of a job for `place_run`; a narrowed or scored copy has none
    plugin_scores: dict[str, Ints] = {}  # other packages' scores, by column

    @property
    def size(self) -> int:
        return int(self.columns.shape[1])

    @property
    def is_plain(self) -> bool:
        """Whether nothing but its terms chose its clusters: no sub-group, agent or other package's plugin."""
        return bool(self.job) and not self.groups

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
            job=(),
            position=np.full_like(self.position, -1),
            domains=self.domains.compress(keep, axis=1),
        )
        narrow.position[columns[ROW]] = np.arange(columns.shape[1])
        narrow.standing[dropped], narrow.refused_by[dropped] = standing, len(self.refusals)
        return narrow

    def scored(self, plugin: str, scores: Ints, weight: int) -> "Slate":
        columns = self.columns.copy()
        columns[BONUS] += weight * scores
        return msgspec.structs.replace(
            self, columns=columns, job=(), plugin_scores=self.plugin_scores | {plugin: scores}
        )
