"""Judges a fleet by its topics.

It relies on the traffic: nodes never change, no cluster is deleted, and a subscription changes only its count.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum

from chaos.events import Events, read_wish
from chaos.history import History, Json, Place, Record, promised, running
from chaos.mending import check_mending
from chaos.rules.change import Change
from chaos.rules.decision import Decision
from chaos.rules.facts import Settings, Wish
from chaos.rules.judge import Judge
from chaos.rules.progress import check_settled
from chaos.rules.promise import BrokenPromise

SETTINGS = Settings(failover_seconds=1.5, settle_seconds=0.3, startup_seconds=2, concurrent_moves=4)
MAX_BUSY_SECONDS = 60  # after the last event
NOT_NEWS = ("revision", "time", "message", "cause", "owed")


class Kind(StrEnum):
    LOST = "lost events"
    REVISION = "gaps or repeats"
    OVER_COMMIT = "over-commits"
    MOVED = "moves without cause"
    BUDGET = "moves over budget"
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
    checker.check_mending(history, settled=settled)
    if settled:
        checker.check_answers()
        checker.check_quiet(history)
        checker.check_dead_letters(history)
    return checker.violations


class _Checker:
    def __init__(self, events: list[Record]) -> None:
        self.violations: list[Violation] = []
        self._events = Events(events)
        self._judge = Judge(self._events.facts, SETTINGS)
        self._promised_millis: Counter[Place] = Counter()
        self._decision_by_key: dict[str, Json] = {}
        self._revision_by_uid: Counter[str] = Counter()

    def _report(self, kind: Kind, record: Record, detail: str) -> None:
        self.violations.append(Violation(kind, record.time, f"{record.key} at offset {record.offset}: {detail}"))

    @contextmanager
    def _reporting(self, kind: Kind, record: Record) -> Iterator[None]:
        try:
            yield
        except BrokenPromise as broken:
            self._report(kind, record, str(broken))

    def commit(self, transaction: list[Record]) -> None:
        decided = {one.offset: Decision(one.body, self._events.wish(one.body)) for one in transaction if one.body}
        decisions = list(decided.values())
        grown: dict[Place, Record] = {}
        for record in transaction:
            before, after = self._decision_by_key.pop(record.key, {}), record.body
            if after:
                self._decision_by_key[record.key] = after
                self._events.see_answer(after)
                self._check_revision(record, before)
                self._check_change(record, self._judge.see(decided[record.offset], decisions))
            elif before.get("phase") != "Deleted":
                self._report(Kind.REVISION, record, "a tombstone that follows no Deleted decision")
            if before and (before["uid"] != after.get("uid") or after["phase"] == "Deleted"):
                self._check_withdrawal(record, before["uid"])
            grown |= dict.fromkeys(promised(after) - promised(before), record)
            self._charge(before, -1)
            self._charge(after, 1)
        self._judge.end_transaction()
        for place, record in grown.items():
            if (free := self._free_millis(place, record.body["time"], decisions[-1].time)) < 0:
                self._report(Kind.OVER_COMMIT, record, f"{place} is promised {-free}m more than it has")

    def _charge(self, decision: Json, sign: int) -> None:
        for place, count in promised(decision).items():
            self._promised_millis[place] += sign * count * self._events.wish(decision).cpu

    def _free_millis(self, place: Place, start: float, end: float) -> int:
        """By the largest capacity that the leader may have believed between the two times."""
        reports = self._events.facts.reports[place[0]].believed(start, end)
        capacity = self._events.node_millis[place] if place[1] else max(report.cpu for report in reports)
        return capacity - self._promised_millis[place]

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
        wanted = self._events.last_by_key[record.key].body
        if wanted and wanted["metadata"]["uid"] == uid:
            self._report(Kind.MOVED, record, "withdrawn, although it was never deleted")

    def _check_change(self, record: Record, change: Change) -> None:
        for kind, checks in ((Kind.BUDGET, self._judge.budget_checks), (Kind.MOVED, self._judge.cause_checks)):
            with self._reporting(kind, record):
                for each in checks:
                    each(change)
        old, new = running(change.old.body), running(change.new.body)
        swapped = {cluster for cluster, node in old - new if node} & {cluster for cluster, node in new - old if node}
        if swapped and not change.old.is_stepping and change.what != "Outgrown":
            self._report(Kind.MOVED, record, f"moved between nodes, from {dict(old)} to {dict(new)}: {change}")

    def check_answers(self) -> None:
        for key, event in self._events.last_by_key.items():
            decision = self._decision_by_key.get(key)
            if not event.body:
                if decision:
                    self._report(Kind.LOST, event, "deleted, but still decided")
            elif not decision or self._events.wish(decision) != read_wish(event.body):
                self._report(Kind.LOST, event, "no decision answers this version")
            else:
                self._check_outcome(event, Decision(decision, read_wish(event.body)))

    def _check_outcome(self, event: Record, decision: Decision) -> None:
        wish, held = decision.wish, decision.held - decision.added
        if decision.is_whole and (set(held.values()) if decision.replicates else {held.total()}) != {wish.replicas}:
            self._report(Kind.LOST, event, f"Scheduled with {dict(held)} for {wish.replicas} replicas")
            return
        with self._reporting(Kind.WAITING, event):
            check_settled(decision, self._judge, {name: self._room(wish, name) for name in self._events.matching(wish)})

    def _room(self, wish: Wish, cluster: str) -> int:
        nodes = {place: cpu for place, cpu in self._events.node_millis.items() if place[0] == cluster}
        capacities = nodes or {(cluster, ""): self._events.facts.reports[cluster].latest.cpu}
        return sum(max(0, cpu - self._promised_millis[place]) // wish.cpu for place, cpu in capacities.items())

    def check_mending(self, history: History, *, settled: bool) -> None:
        for record, problem in check_mending(history, settled=settled):
            self._report(Kind.LOST, record, problem)

    def check_quiet(self, history: History) -> None:
        """Reports of readiness answer decisions, and so do not count as news."""
        news = [event.time for event in history.events if "aggregatedStatuses" not in event.body.get("status", {})]
        for last in history.decisions[-1:]:
            if last.time > max(news) + MAX_BUSY_SECONDS:
                self._report(Kind.BUDGET, last, f"still deciding {MAX_BUSY_SECONDS} s after the last event")

    def check_dead_letters(self, history: History) -> None:
        letters_by_offset = Counter(letter.body["offset"] for letter in history.dead_letters)
        for event in (*history.events, *history.own_events):
            letters = letters_by_offset[event.offset]
            if letters != event.is_unreadable:
                kind = Kind.REVISION if letters > 1 else Kind.LOST
                self._report(kind, event, f"{letters} dead letters")
