"""The clusters' labels, taints and readiness, as columns. A cluster keeps its row for the life of the process."""

import math
from functools import cached_property

import numpy as np

from subsched.fleet.compiled import Floats, Ints, Mask, Rows, longer
from subsched.fleet.labels import LabelIndex, stable_hash
from subsched.model.objects import Cluster, Labels, Taint

UP = math.inf  # in `down_since`


class Clusters:
    """Columns are longer than `names`: a row past the end is neither present nor deleted."""

    def __init__(self) -> None:
        self.rows: dict[str, int] = {}
        self.names: list[str] = []
        self.objects: list[Cluster | None] = []
        self.labels = LabelIndex()
        self.tainted_since: dict[Taint, dict[int, float]] = {}  # by taint, then row
        self.present: Mask = np.zeros(8, np.bool_)
        self.deleted: Mask = np.zeros(8, np.bool_)  # neither present nor deleted: named in a placement, never seen
        self.down_since: Floats = np.zeros(8)
        self.hashes: Ints = np.zeros(8, np.int64)

    def add_row(self, name: str, now: float) -> int:
        row = self.rows[name] = len(self.names)
        self.names.append(name)
        self.objects.append(None)
        if row == len(self.present):
            self.present, self.deleted = longer(self.present), longer(self.deleted)
            self.down_since, self.hashes = longer(self.down_since), longer(self.hashes)
        self.down_since[row], self.hashes[row] = now, stable_hash(name)
        vars(self).pop("by_name", None)
        vars(self).pop("name_rank", None)
        return row

    def put(self, row: int, new: Cluster | None, now: float) -> bool:
        """Store or delete a cluster. Returns whether that bears on where subscriptions may be."""
        old = self.objects[row]
        self.objects[row] = new
        if old and new and (old.labels, old.taints, old.ready) == (new.labels, new.taints, new.ready):
            return False
        self.labels.relabel(row, old.labels if old else {}, new.labels if new else {})
        self._retaint(row, set(old.taints if old else ()), set(new.taints if new else ()), now)
        if not new or new.ready:
            self.down_since[row] = UP
        elif self.down_since[row] == UP:
            self.down_since[row] = now
        self.present[row], self.deleted[row] = new is not None, new is None
        return True

    def labels_of(self, row: int) -> Labels | None:
        cluster = self.objects[row]
        return cluster.labels if cluster else None

    @cached_property
    def by_name(self) -> Ints:
        """All rows, in the order of their names."""
        return np.array(sorted(range(len(self.names)), key=self.names.__getitem__), np.int64)

    @cached_property
    def name_rank(self) -> Ints:
        return np.argsort(self.by_name)

    def rows_by_name(self, among: Mask) -> Ints:
        return self.by_name[among[self.by_name]]

    def mask(self, rows: Ints | Rows | list[int]) -> Mask:
        mask = np.zeros_like(self.present)
        mask[rows] = True
        return mask

    def _retaint(self, row: int, old: set[Taint], new: set[Taint], now: float) -> None:
        for taint in old - new:
            del self.tainted_since[taint][row]
            if not self.tainted_since[taint]:
                del self.tainted_since[taint]
        for taint in new - old:
            self.tainted_since.setdefault(taint, {})[row] = now
