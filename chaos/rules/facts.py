"""What a fleet was told and when, and so what its leader may have believed at any time.

A leader reads late. An event may be in force from when it is sent, until its successor is known to have been read.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Settings:
    failover_seconds: float
    settle_seconds: float
    startup_seconds: float
    concurrent_moves: int


@dataclass(frozen=True)
class Wish:
    """One generation of a subscription with one feed. Only `replicas` differs between generations."""

    name: str
    uid: str
    generation: int
    replicas: int
    cpu: int  # in the unit of the reports
    strategy: str
    priority: int
    moves: str
    surge_percent: int
    max_clusters: int
    group_size: int
    prefers: str | None
    namespace: str = "default"
    gang: bool = False


@dataclass(frozen=True)
class Report:
    state: str  # "ready", "not ready", "tainted" (NoExecute), "draining" (by its taint) or "gone"
    cpu: int  # the last that it has listed
    usage: int | None = None
    lists_cpu: bool = True


GONE = Report("gone", 0)


@dataclass
class Fact(Generic[Value]):
    value: Value
    sent_at: float
    read_by: float = math.inf


class Series(list[Fact[Value]]):
    """The facts about one object, oldest first."""

    def __init__(self, at_first: Value) -> None:
        super().__init__([Fact(at_first, -math.inf, -math.inf)])

    @property
    def latest(self) -> Value:
        return self[-1].value

    def span(self, start: float, end: float) -> range:
        """The indices of those that may have been in force at some time between the two."""
        stop = bisect_right(self, end, key=lambda fact: fact.sent_at)
        return range(bisect_left(self, start, hi=stop, key=lambda fact: fact.read_by) - 1, stop)

    def believed(self, start: float, end: float) -> list[Value]:
        return [self[index].value for index in self.span(start, end)]


class Facts:
    def __init__(self) -> None:
        self.reports: dict[str, Series[Report]] = defaultdict(lambda: Series(GONE))  # by cluster
        self.cordons: dict[str, Series[str]] = defaultdict(lambda: Series(""))  # by cluster: "cordon" or "drain"
        self.requests: dict[str, Series[Collection[str] | None]] = defaultdict(lambda: Series(()))  # None names all
        self.guarantees: dict[str, Series[int]] = defaultdict(lambda: Series(0))  # of cpu, by namespace
        self.readiness: dict[str, Series[Mapping[str, int]]] = {}  # by the uid of each that reports it
        self.masked_until: dict[str, float] = {}  # by subscription: compaction could make it an orphan until then
        self.rejected: set[tuple[str, str]] = set()  # uid and cluster
