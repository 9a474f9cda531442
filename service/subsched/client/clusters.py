"""Clusters and their cordons as a client knows them: from the API's listing, or from the events topic."""

from collections.abc import Collection, Iterable

from msgspec import Struct

from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import DRAIN_TAINT, Cluster, Cordon, Event, Labels
from subsched.model.reports import ClusterReport
from subsched.model.selection import matching, named
from subsched.runtime.ports import Record

KINDS = ("ManagedCluster", "Cordon")


class ClusterState(Struct, frozen=True, rename="camel"):
    name: str
    labels: Labels
    ready: bool  # over Kafka, as it last reported: only the scheduler counts silence
    cordon: Cordon | None
    has_drain_taint: bool

    @property
    def is_draining(self) -> bool:
        return self.has_drain_taint or (self.cordon is not None and self.cordon.drain)


def as_reported(report: ClusterReport) -> ClusterState:
    cordon = Cordon(report.name, report.cordon.drain, report.cordon.reason) if report.cordon else None
    is_tainted = any(taint.startswith((f"{DRAIN_TAINT}:", f"{DRAIN_TAINT}=")) for taint in report.taints)
    return ClusterState(report.name, report.labels, report.ready, cordon, is_tainted)


def chosen(clusters: Iterable[ClusterState], names: Iterable[str], selector: str | None) -> list[ClusterState]:
    by_name = {cluster.name: cluster for cluster in clusters}
    labels = {name: cluster.labels for name, cluster in by_name.items()}
    found = {named(labels, name) for name in names} if selector is None else matching(labels, selector)
    return [by_name[name] for name in sorted(found)]


class LastEvents:
    """The objects of some kinds. As for the scheduler, a bad or stale record leaves the last good one in force."""

    def __init__(self, kinds: Collection[str], names: Collection[str] = ()) -> None:
        self.by_key: dict[str, Event] = {}
        self._prefixes = tuple(f"{kind}/".encode() for kind in kinds)
        self._suffixes = tuple(f"/{name}".encode() for name in names) or (b"",)

    def read(self, record: Record) -> None:
        if record.key and not self._is_wanted(record.key):  # most of the topic is not
            return
        try:
            events = decode_record(record.key, record.value)
        except InvalidInput:
            return
        for event in events:
            if self._is_wanted(event.key.encode()) and not self._is_stale(event):
                self.by_key.pop(event.key, None)
                if event.object is not None:
                    self.by_key[event.key] = event

    def _is_wanted(self, key: bytes) -> bool:
        return key.startswith(self._prefixes) and key.endswith(self._suffixes)

    def _is_stale(self, event: Event) -> bool:
        if (known := self.by_key.get(event.key)) is None:
            return False
        is_same = event.uid == known.uid or event.uid is None or known.uid is None
        if event.object is None:
            return not is_same
        has_generations = event.generation is not None and known.generation is not None
        return is_same and has_generations and (event.generation or 0) < (known.generation or 0)


class ClusterEvents(LastEvents):
    def __init__(self) -> None:
        super().__init__(KINDS)

    def clusters(self) -> list[ClusterState]:
        objects = [event.object for _, event in sorted(self.by_key.items())]
        cordons = {one.cluster: one for one in objects if isinstance(one, Cordon)}
        return [
            ClusterState(
                one.name, one.labels, one.ready, cordons.get(one.name), any(t.key == DRAIN_TAINT for t in one.taints)
            )
            for one in objects
            if isinstance(one, Cluster)
        ]
