"""The nodes' labels and membership, as columns. A deleted node's row is used again once nothing is booked on it."""

import numpy as np

from subsched.fleet.compiled import Codes, Ints, Mask, longer
from subsched.fleet.labels import stable_hash
from subsched.fleet.node_rules import NodeIndex
from subsched.model.objects import Node, NodeRules

MAX_CACHED_RULES = 1024

REFUSES, KEEPS, TAKES = range(3)  # what a node does with replicas under some rules: it KEEPS them and takes no more
# In an offer, these may be added to TAKES: it takes one replica at most; it is filled after the others of its cluster.
ONLY_ONE, RELUCTANTLY = 4, 8

# The rows of the fleet's layout. By cluster row: its rank by name, and where its nodes start and end in MEMBER,
# which has their places. By node row: a stable hash.
NAME_RANK, FIRST_MEMBER, END_MEMBER, MEMBER, NODE_HASH = range(5)


class Nodes:
    def __init__(self) -> None:
        self.rows: dict[tuple[int, str], int] = {}  # by cluster row and node name
        self.names: list[str] = []
        self.objects: list[Node | None] = []
        self.cluster: Ints = np.zeros(8, np.int64)
        self.hashes: Ints = np.zeros(8, np.int64)
        self.present: Mask = np.zeros(8, np.bool_)
        self.schedulable: Mask = np.zeros(8, np.bool_)
        self.absent: set[int] = set()
        # The nodes of cluster c are members[starts[c]:starts[c + 1]].
        self.members: Ints = np.zeros(0, np.int64)
        self.starts: Ints = np.zeros(1, np.int64)
        self.reported: Mask = np.zeros(0, np.bool_)  # by cluster: it has nodes
        self.index = NodeIndex()
        self._spare_rows: list[int] = []
        self._verdicts: dict[NodeRules, tuple[Codes, Codes]] = {}  # and the offers
        self._regroup = True
        self.version = 0  # grows whenever verdicts are out of date

    def add_row(self, cluster: int, name: str) -> int:
        if self._spare_rows:
            row = self._spare_rows.pop()
        else:
            row = len(self.names)
            self.names.append(name)
            self.objects.append(None)
        if row == len(self.present):
            self.cluster, self.hashes = longer(self.cluster), longer(self.hashes)
            self.present, self.schedulable = longer(self.present), longer(self.schedulable)
            self._forget_verdicts()
        self.rows[cluster, name], self.names[row] = row, name
        self.cluster[row], self.hashes[row] = cluster, stable_hash(name)
        self.absent.add(row)
        return row

    def recycle(self, row: int) -> None:
        self.absent.remove(row)
        del self.rows[int(self.cluster[row]), self.names[row]]
        self._spare_rows.append(row)

    def put(self, row: int, new: Node | None) -> bool:
        """Store or delete a node. Returns whether that bears on which replicas may be on it."""
        old = self.objects[row]
        self.objects[row] = new
        if not self.index.put(row, old, new):
            return False
        self.present[row], self.schedulable[row] = new is not None, new is not None and not new.unschedulable
        (self.absent.discard if new else self.absent.add)(row)
        self._regroup |= not (old and new)
        self._forget_verdicts()
        return True

    def group(self, cluster_rows: int) -> None:
        """Bring `members`, `starts` and `reported` up to date."""
        if self._regroup or len(self.reported) != cluster_rows:
            rows = np.flatnonzero(self.present)
            self.members = rows[np.argsort(self.cluster[rows], kind="stable")]
            self.starts = np.searchsorted(self.cluster[self.members], np.arange(cluster_rows + 1))
            self.reported = np.diff(self.starts) > 0
            self._regroup = False

    def of_cluster(self, cluster: int) -> Ints:
        return self.members[self.starts[cluster] : self.starts[cluster + 1]]

    def verdicts(self, rules: NodeRules) -> Codes:
        """REFUSES, KEEPS or TAKES for each node row, as a table of one line."""
        return (self._verdicts.get(rules) or self._judge(rules))[0]

    def offers(self, rules: NodeRules) -> Codes:
        """The verdicts as kernels read them, for a feed that has no replica on any node yet."""
        return (self._verdicts.get(rules) or self._judge(rules))[1]

    def _judge(self, rules: NodeRules) -> tuple[Codes, Codes]:
        if len(self._verdicts) == MAX_CACHED_RULES:
            self._verdicts.clear()
        judged = self.index.judge(rules, self.present, self.schedulable)
        verdicts = offers = (judged.keeps.astype(np.int8) + judged.takes)[None]
        if rules.one_to_a_node:
            offers = offers + judged.takes * np.int8(ONLY_ONE)
        if self.index.tainted:
            offers = offers + judged.is_reluctant * np.int8(RELUCTANTLY)
        self._verdicts[rules] = verdicts, offers
        return verdicts, offers

    def _forget_verdicts(self) -> None:
        self._verdicts.clear()
        self.version += 1
