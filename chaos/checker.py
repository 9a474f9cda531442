"""Judges a fleet by its topics.

It relies on the traffic: clusters, nodes and a subscription's terms never change, and there are two priorities.
So a replica may leave its place only for a delete, a lower count or a preemption.
"""

from collections import Counter
from dataclasses import dataclass
from enum import StrEnum

from chaos.history import History, Json, Place, Record, Version, by_cluster, millis, promised, read_version, running

NOT_NEWS = ("revision", "time", "message")


class Kind(StrEnum):
    LOST = "lost events"
    REVISION = "gaps or repeats"
    OVER_COMMIT = "over-commits"
    MOVED = "moves without cause"
    WAITING = "left waiting"


@dataclass(frozen=True)
class Violation:
    kind: Kind
    time: float
    detail: str


def check(history: History, *, settled: bool = True) -> list[Violation]:
    """Safety at each transaction; and, if the fleet should have `settled`, an answer to each event."""
    checker = _Checker(history.events)
    for transaction in history.transactions():
        checker.commit(transaction)
    if settled:
        checker.check_answers()
        checker.check_dead_letters(history)
    return checker.violations


class _Checker:
    def __init__(self, events: list[Record]) -> None:
        self.violations: list[Violation] = []
        self._labels_by_cluster: dict[str, dict[str, str]] = {}
        self._capacity_millis: dict[Place, int] = {}
        self._promised_millis: Counter[Place] = Counter()
        self._versions: dict[tuple[str, int], Version] = {}  # by uid and generation
        self._last_event_by_key: dict[str, Record] = {}
        self._decision_by_key: dict[str, Json] = {}
        self._revision_by_uid: Counter[str] = Counter()
        for event in events:
            self._learn(event)

    def _learn(self, event: Record) -> None:
        kind, _, name = event.key.partition("/")
        if kind == "ManagedCluster":
            self._labels_by_cluster[name] = event.body["metadata"]["labels"]
            if cpu := event.body.get("status", {}).get("allocatable", {}).get("cpu"):
                self._capacity_millis[name, ""] = millis(cpu)
        elif kind == "Node":
            place = event.body["cluster"], event.body["name"]
            self._capacity_millis[place] = event.body["allocatableResource"]["milliCPU"]
        elif not event.is_unreadable:
            self._last_event_by_key[event.key] = event
            if event.body:
                version = read_version(event.body)
                self._versions[version.uid, version.generation] = version

    def _report(self, kind: Kind, record: Record, detail: str) -> None:
        self.violations.append(Violation(kind, record.time, f"{record.key} at offset {record.offset}: {detail}"))

    def _version(self, decision: Json) -> Version:
        return self._versions[decision["uid"], decision["observedGeneration"]]

    def commit(self, transaction: list[Record]) -> None:
        nominees = [self._version(record.body) for record in transaction if "nomination" in record.body]
        grown: dict[Place, Record] = {}
        for record in transaction:
            before, after = self._decision_by_key.pop(record.key, {}), record.body
            if after:
                self._decision_by_key[record.key] = after
                self._check_revision(record, before)
            elif before.get("phase") != "Deleted":
                self._report(Kind.REVISION, record, "a tombstone that follows no Deleted decision")
            if before and before["uid"] == after.get("uid") and after["phase"] != "Deleted":
                self._check_moves(record, before, nominees)
            elif before:
                self._check_withdrawal(record, before["uid"])
            grown |= dict.fromkeys(promised(after) - promised(before), record)
            self._charge(before, -1)
            self._charge(after, 1)
        for place, record in grown.items():
            if place in self._capacity_millis and (free := self._free_millis(place)) < 0:
                self._report(Kind.OVER_COMMIT, record, f"{place} is promised {-free}m more than it has")

    def _charge(self, decision: Json, sign: int) -> None:
        for place, count in promised(decision).items():
            self._promised_millis[place] += sign * count * self._version(decision).cpu_millis

    def _free_millis(self, place: Place) -> int:
        return self._capacity_millis[place] - self._promised_millis[place]

    def _check_revision(self, record: Record, before: Json) -> None:
        after = record.body
        last, self._revision_by_uid[after["uid"]] = self._revision_by_uid[after["uid"]], after["revision"]
        if after["revision"] != last + 1:
            self._report(Kind.REVISION, record, f"revision {after['revision']} follows {last}")
        elif before | dict.fromkeys(NOT_NEWS) == after | dict.fromkeys(NOT_NEWS):
            self._report(Kind.REVISION, record, f"revision {after['revision']} says the same as {last}")
        if before.get("uid") == after["uid"] and after["observedGeneration"] < before["observedGeneration"]:
            self._report(Kind.LOST, record, f"generation {before['observedGeneration']} was forgotten")

    def _check_withdrawal(self, record: Record, uid: str) -> None:
        wanted = self._last_event_by_key[record.key].body
        if wanted and wanted["metadata"]["uid"] == uid:
            self._report(Kind.MOVED, record, "withdrawn, although it was never deleted")

    def _check_moves(self, record: Record, before: Json, nominees: list[Version]) -> None:
        version, old, new = self._version(record.body), running(before), running(record.body)
        if record.body["reason"] == "Preempted" and any(other.priority > version.priority for other in nominees):
            return
        # Under Replication each cluster is scaled by itself.
        parts = {cluster for cluster, _ in old} if version.strategy == "Replication" else {None}
        for was, now in ((_within(old, part), _within(new, part)) for part in parts):
            if was - now and (now - was or sum(by_cluster(now)) != version.replicas):
                self._report(Kind.MOVED, record, f"went from {dict(was)} to {dict(now)}, and wants {version.replicas}")

    def check_answers(self) -> None:
        for key, event in self._last_event_by_key.items():
            decision = self._decision_by_key.get(key)
            if not event.body:
                if decision:
                    self._report(Kind.LOST, event, "deleted, but still decided")
            elif not decision or self._version(decision) != read_version(event.body):
                self._report(Kind.LOST, event, "no decision answers this version")
            else:
                self._check_outcome(event, decision)

    def _check_outcome(self, event: Record, decision: Json) -> None:
        version, counts = self._version(decision), by_cluster(running(decision))
        if decision["phase"] == "Scheduled":
            if (set(counts) if version.strategy == "Replication" else {sum(counts)}) != {version.replicas}:
                self._report(Kind.LOST, event, f"Scheduled with {counts} for {version.replicas} replicas")
        elif "nomination" in decision:
            self._report(Kind.WAITING, event, "still nominated")
        elif version.strategy != "Replication" and self._room(version) >= (1 if counts else version.replicas):
            self._report(Kind.WAITING, event, f"{decision['phase']} beside room for {self._room(version)} replicas")

    def _room(self, version: Version) -> int:
        return sum(
            max(0, self._free_millis(place)) // version.cpu_millis
            for place in self._capacity_millis
            if any(wanted.items() <= self._labels_by_cluster[place[0]].items() for wanted in version.selectors)
        )

    def check_dead_letters(self, history: History) -> None:
        letters_by_offset = Counter(letter.body["offset"] for letter in history.dead_letters)
        for event in history.events:
            letters = letters_by_offset[event.offset]
            if letters != event.is_unreadable:
                kind = Kind.REVISION if letters > 1 else Kind.LOST
                self._report(kind, event, f"{letters} dead letters")


def _within(places: Counter[Place], cluster: str | None) -> Counter[Place]:
    return Counter({place: count for place, count in places.items() if cluster in (place[0], None)})
