"""Numbering, encoding and remembering decisions."""

from subsched.engine.entry import Entry
from subsched.engine.records import adds_to, read_basis, same_content
from subsched.engine.stats import Stats
from subsched.engine.store import Store
from subsched.model.decision import DECISION_FORMAT, Decision, encode_decision
from subsched.placement.claim import SCHEDULED, Plan, Reason

SIZE_MARGIN_BYTES = 4096  # a placement that was published once must still fit with another reason and message


class Publisher:
    def __init__(self, store: Store, stats: Stats, max_decision_bytes: int) -> None:
        self.outbox: list[tuple[str, bytes | None]] = []
        self.phase_counts = {"Scheduled": 0, "Partial": 0, "Unschedulable": 0}
        self.max_placement_bytes = max(max_decision_bytes - SIZE_MARGIN_BYTES, max_decision_bytes // 2)
        self._store, self._stats = store, stats

    def is_news(self, entry: Entry, decision: Decision) -> bool:
        return entry.reason != decision.reason or not same_content(decision, self._store.decisions.entries[entry.key])

    def needs_basis(self, entry: Entry, plan: Plan) -> bool:
        """Whether a new basis is news by itself: a rebuild from the old one would divide afresh, and move replicas."""
        return plan.crowded and bool(entry.shares) and plan.basis != entry.decided_basis

    def publish(self, entry: Entry, decision: Decision, encoded: bytes | None = None) -> None:
        encoded = encoded or encode_decision(decision)
        self._stats.decisions += 1
        self.outbox.append((entry.key, encoded))
        self.remember(entry, decision, encoded)

    def publish_first(self, entries: list[Entry], encoded: list[bytes]) -> None:
        """As `publish`, for many entries whose first decisions say that they are scheduled as they are now."""
        decisions = list(zip([entry.key for entry in entries], encoded, strict=True))
        self._stats.decisions += len(entries)
        self.outbox += decisions
        self._store.decisions.put_all(decisions)
        self.phase_counts["Scheduled"] += len(entries)
        for entry in entries:
            entry.revision, entry.phase, entry.reason = 1, "Scheduled", SCHEDULED
            entry.decided_uid, entry.decided_generation, entry.decided_basis = entry.uid, entry.generation, entry.basis

    def publish_deletion(self, entry: Entry, now: float) -> None:
        if entry.revision:
            kind, _, name = entry.key.partition("/")
            about = kind, name, entry.decided_uid, entry.decided_generation, entry.revision + 1
            decision = Decision(DECISION_FORMAT, *about, now, "Deleted", Reason.DELETED, "", [], {}, {})
            self._stats.decisions += 1
            self.outbox += (entry.key, encode_decision(decision)), (entry.key, None)
            self.forget(entry)

    def remember(self, entry: Entry, decision: Decision, encoded: bytes) -> None:
        if entry.revision:
            self.phase_counts[entry.phase] -= 1
            last = self._store.decisions.entries[entry.key]
            if decision.revision != entry.revision + 1:  # compaction took the one before
                self._store.previous.remove(entry.key)
            # After a take-back, another cluster may yet reject the same addition.
            elif decision.reason != Reason.REJECTED or adds_to(decision, last):
                self._store.previous.put(entry.key, last)
        self._store.decisions.put(entry.key, encoded)
        self.phase_counts[decision.phase] += 1
        entry.revision, entry.phase, entry.reason = decision.revision, decision.phase, decision.reason
        entry.decided_uid, entry.decided_generation = decision.uid, decision.observed_generation
        entry.decided_basis = read_basis(decision.basis)

    def forget(self, entry: Entry) -> None:
        if entry.revision:
            self.phase_counts[entry.phase] -= 1
        self._store.decisions.remove(entry.key)
        self._store.previous.remove(entry.key)
        entry.revision, entry.phase, entry.reason = 0, "", ""
        entry.basis = entry.decided_basis = ""
