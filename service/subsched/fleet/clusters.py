"""The clusters' labels, taints, readiness and cordons, as columns. A cluster keeps its row for good."""

import math
from functools import cached_property

import numpy as np

from subsched.fleet.compiled import Floats, Ints, Mask, Rows, longer
from subsched.fleet.labels import LabelIndex, stable_hash
from subsched.model.objects import DRAIN_TAINT, Cluster, Cordon, Labels, Taint

UP = math.inf  # in `down_since`
NEVER_DOWN = -math.inf  # in `up_since`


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
        self.up_since: Floats = np.zeros(8)  # when it was last seen to become ready again
        self.hashes: Ints = np.zeros(8, np.int64)
        self.silent: dict[int, float] = {}  # since when; they are not ready, whatever they last reported
        self.cordons: dict[int, Cordon] = {}
        self.cordoned: set[int] = set()  # by one of those, or by the taint
        self.draining: dict[int, float] = {}  # since when

    def add_row(self, name: str, now: float) -> int:
        row = self.rows[name] = len(self.names)
        self.names.append(name)
        self.objects.append(None)
        if row == len(self.present):
            self.present, self.deleted = longer(self.present), longer(self.deleted)
            self.down_since, self.hashes = longer(self.down_since), longer(self.hashes)
            self.up_since = longer(self.up_since)
        self.down_since[row], self.up_since[row], self.hashes[row] = now, NEVER_DOWN, stable_hash(name)
        vars(self).pop("by_name", None)
        vars(self).pop("name_rank", None)
        return row

    def put(self, row: int, new: Cluster | None, now: float) -> bool:
        """Store or delete a cluster. Returns whether that bears on where subscriptions may be."""
        old = self.objects[row]
        self.objects[row] = new
        was_silent = self.silent.pop(row, None) is not None
        if (
            old
            and new
            and (old.labels, old.taints, old.ready) == (new.labels, new.taints, new.ready)
            and not was_silent
        ):
            return False
        self.labels.relabel(row, old.labels if old else {}, new.labels if new else {})
        self._retaint(row, set(old.taints if old else ()), set(new.taints if new else ()), now)
        self._judge_cordon(row, now)
        if not new or new.ready:
            if old and self.down_since[row] < UP:
                self.up_since[row] = now
            self.down_since[row] = UP
        elif self.down_since[row] == UP:
            self.down_since[row] = now
        self.present[row], self.deleted[row] = new is not None, new is None
        return True

    def put_cordon(self, row: int, cordon: Cordon | None, now: float) -> None:
        self.cordons.pop(row, None)
        if cordon:
            self.cordons[row] = cordon
        self._judge_cordon(row, now)

    def silence(self, row: int, since: float) -> None:
        self.silent[row] = since
        self.down_since[row] = min(since, self.down_since[row])

    def is_open(self, row: int) -> bool:
        """Whether it takes the replicas of any subscription."""
        return bool(self.present[row] and self.down_since[row] == UP and row not in self.cordoned)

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

    def _judge_cordon(self, row: int, now: float) -> None:
        cluster, cordon = self.objects[row], self.cordons.get(row)
        drains = (cordon and cordon.drain) or (cluster and any(taint.key == DRAIN_TAINT for taint in cluster.taints))
        (self.cordoned.add if cordon or drains else self.cordoned.discard)(row)
        if drains:
            self.draining.setdefault(row, now)
        else:
            self.draining.pop(row, None)

    def _retaint(self, row: int, old: set[Taint], new: set[Taint], now: float) -> None:
        for taint in old - new:
            del self.tainted_since[taint][row]
            if not self.tainted_since[taint]:
                del self.tainted_since[taint]
        for taint in new - old:
            self.tainted_since.setdefault(taint, {})[row] = now
