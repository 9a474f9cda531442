"""The nodes' labels and membership, as columns. A deleted node's row is used again once nothing is booked on it."""

import numpy as np

from subsched.fleet.compiled import Codes, Ints, Mask, longer
from subsched.fleet.labels import LabelIndex, stable_hash
from subsched.model.objects import Labels, Node, NodeRules, Requirement

MAX_CACHED_RULES = 1024

REFUSES, KEEPS, TAKES = range(3)  # what a node does with replicas under some rules: it KEEPS them and takes no more

# The rows of the fleet's layout. By cluster row: its rank by name, and where its nodes start and end in MEMBER,
# which has their places. By node row: a stable hash.
NAME_RANK, FIRST_MEMBER, END_MEMBER, MEMBER, NODE_HASH = range(5)


def _identity(node: Node | None) -> Labels:
    return {"name": node.name, "label": node.label} if node else {}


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
        self._labels = LabelIndex()
        self._identities = LabelIndex()
        self._spare_rows: list[int] = []
        self._verdicts: dict[NodeRules, Codes] = {}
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
        if old and new and (old.label, old.labels, old.unschedulable) == (new.label, new.labels, new.unschedulable):
            return False
        self._labels.relabel(row, old.labels if old else {}, new.labels if new else {})
        self._identities.relabel(row, _identity(old), _identity(new))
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
        if rules not in self._verdicts:
            if len(self._verdicts) == MAX_CACHED_RULES:
                self._verdicts.clear()
            wanted = {"name": (rules.name,) if rules.name else (), "label": rules.label_in}
            identity = tuple(Requirement(key, "In", values) for key, values in wanted.items() if values)
            matches = self._identities.select(identity, self._labels.select(rules.selector, self.present))
            takes = matches if rules.tolerates_unschedulable else matches & self.schedulable
            self._verdicts[rules] = (matches.astype(np.int8) + takes)[None]
        return self._verdicts[rules]

    def _forget_verdicts(self) -> None:
        self._verdicts.clear()
        self.version += 1
