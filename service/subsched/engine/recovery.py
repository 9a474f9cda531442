"""Following another writer, and taking over from it.

A follower applies events and learns decisions, and publishes nothing. What they touch is `doubtful` if its decision
is plainly not the last word, and otherwise `unverified`: a dry run, when there is time, shows whether it is.
Taking over settles the doubtful. Verifying goes on in the background, so that its cost never delays the first decision.
"""

from collections.abc import Mapping

from subsched.engine.cycle import shown_reason
from subsched.engine.entry import Entry, is_older, same_identity
from subsched.engine.intake import Intake
from subsched.engine.notes import Notes
from subsched.engine.records import nominated_shares, placed_shares, read_decision, render
from subsched.engine.state import State, is_current
from subsched.engine.store import DECISIONS, OBJECTS, PREVIOUS
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Cluster
from subsched.placement.claim import SCHEDULED, Plan, Reason, same_shares
from subsched.placement.preemption import fits_by_preempting


class Recovery:
    def __init__(self, state: State, intake: Intake, notes: Notes) -> None:
        self._state, self._intake, self._notes = state, intake, notes
        self._swept: dict[str, Entry] = {}

    def restore(self, section: str, entries: Mapping[str, bytes]) -> None:
        state = self._state
        for key, value in entries.items():
            if section == OBJECTS:
                self._restore_object(key, value)
            elif section == DECISIONS:
                self.learn(key, value)
            elif section == PREVIOUS:
                state.store.previous.put(key, value)
        state.store.take_changes()

    def learn(self, key: str, encoded: bytes | None) -> None:
        state = self._state
        decision = None if encoded is None else read_decision(key, encoded)
        entry = state.registry.entries.get(key)
        if encoded is None or decision is None or decision.phase == "Deleted":
            if entry is not None:
                state.registry.release(entry)
                state.publisher.forget(entry)
                (state.touch if entry.spec else self._intake.disown)(entry)
            return
        shares = placed_shares(state.fleet, decision, entry.wants if entry else ())
        nominated = nominated_shares(state.fleet, decision.nomination) if decision.nomination else ()
        entry = entry or state.registry.create(key, decision.subscription.partition("/")[0])
        state.registry.hold(entry, shares)
        if nominated or entry.nominated:
            state.registry.nominate(entry, nominated, decision.nomination.until if decision.nomination else None)
        state.publisher.remember(entry, decision, encoded)
        entry.basis = entry.decided_basis
        state.touch(entry)

    def take_over(self, notes: Mapping[str, bytes]) -> None:
        state = self._state
        state.following = False
        doubtful, state.doubtful = state.doubtful, {}
        for entry in doubtful.values():
            self._reconcile(entry)
        for key, note in notes.items():
            if (noted := state.registry.entries.get(key)) and noted.spec and self._notes.read_subscription(noted, note):
                doubtful[key] = noted
        for entry in doubtful.values():
            if entry.spec is not None and not entry.revision:
                self._intake.to_adopt.append(entry)
            if not is_current(entry) and entry.key not in state.queue:
                state.touch(entry)
        # The last in are verified first, and room that was freed must still go by priority.
        for entry in reversed(sorted(doubtful.values(), key=lambda entry: -entry.priority)):  # noqa: C413
            if entry.spec is not None:
                state.unverified.pop(entry.key, None)
                state.unverified[entry.key] = entry
        self._intake.deletes_seen.clear()

    def sweep(self) -> None:
        state = self._state
        self._swept = {key: state.registry.entries[key] for key in state.queue.keys("unschedulable")}
        state.unverified |= self._swept

    def verify(self, limit: int) -> int:
        state, count = self._state, min(limit, len(self._state.unverified))
        for _ in range(count):
            key, entry = state.unverified.popitem()
            if not state.following:
                self._verify_leading(entry, self._swept.pop(key, None) is not None)
            elif (plan := self._standing_plan(entry)) is None or plan.waiting:
                state.doubtful[key] = entry
        return count

    def _restore_object(self, key: str, source: bytes) -> None:
        events = decode_record(None, source)
        if len(events) != 1 or events[0].key != key or events[0].object is None:
            raise InvalidInput(f"{key}: the stored event is about something else")
        self._intake.apply(events[0])
        if isinstance(cluster := events[0].object, Cluster):
            self._intake.clusters_restored.add(self._state.fleet.clusters.rows[cluster.name])

    def _reconcile(self, entry: Entry) -> None:
        """A placement is withdrawn only by a delete or a successor that was seen. Else it is kept, as an orphan."""
        state, key = self._state, entry.key
        if not entry.revision:
            return
        event, deleted = state.version_of(key), self._intake.deletes_seen.get(key)
        was_deleted = deleted is not None and same_identity(deleted[0], entry.decided_uid)
        if event is None:
            replaced, behind = was_deleted, False
        else:
            behind = is_older(event.generation, entry.decided_generation)
            replaced = not same_identity(event.uid, entry.decided_uid) or (behind and was_deleted)
        if replaced:
            state.retire(entry)
        elif behind:  # compaction kept a stale event, and dropped the one that the decision is about
            state.forget_object(key)
        if (behind and not replaced) or entry.spec is None:
            self._intake.disown(entry)
        if entry.revision and state.version_of(key) is None:
            state.orphans.add(key)

    def _verify_leading(self, entry: Entry, swept: bool) -> None:
        state = self._state
        queued = state.queue.state(entry.key)
        if queued is not None and (queued.place == "active" or queued.insist):
            return
        if entry.nominated:
            entry.updated = False
            state.watchers.watch(entry)
            if state.watchers.is_disturbed(entry):
                state.touch(entry)
            return
        plan = self._standing_plan(entry)
        assert entry.spec is not None
        if plan is None or (entry.spec.preempts and fits_by_preempting(state.planner, entry, plan)):
            state.stats.missed_wakeups += swept and entry.reason != Reason.TOO_LARGE
            state.touch(entry)
        elif plan.reason is Reason.PLUGIN or (swept and shown_reason(entry, plan) != entry.reason):
            state.touch(entry)
        elif plan.waiting:
            if queued is None:
                state.queue.park(entry)
            # Not the present version: its reason may be out of date, and a retry should find that out.
            entry.failed_at = 0
            state.wakeups.wait(entry, plan)
            state.to_note.add(entry.key)
        elif queued is not None:
            state.touch(entry)

    def _standing_plan(self, entry: Entry) -> Plan | None:
        """The entry's plan, if it is the placement that was last published. Only why it is short may differ."""
        state = self._state
        if not is_current(entry):
            return None
        plan = state.planner.plan(entry, state.fleet.ledger.books)
        reason = SCHEDULED if plan.reason is SCHEDULED else plan.reason if entry.reason == SCHEDULED else entry.reason
        if state.publisher.is_news(entry, render(state.fleet, entry, plan.shares, reason, 0.0)):
            return None
        if state.publisher.needs_basis(entry, plan):
            return None
        if not same_shares(plan.shares, entry.shares):  # the same, but for what a decision does not say of a demand
            state.registry.hold(entry, plan.shares)
        if entry.basis != plan.basis:
            entry.basis = plan.basis
            state.to_note.add(entry.key)
        entry.updated = False
        state.watchers.watch(entry)
        return plan
