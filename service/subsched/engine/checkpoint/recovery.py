"""Following another writer, and taking over from it.

A follower applies events and learns decisions, and publishes nothing. What they touch is `doubtful` if its decision
is plainly not the last word, and otherwise `unverified`: a dry run, when there is time, shows whether it is.
Taking over settles the doubtful. Verifying goes on in the background, so that its cost never delays the first decision.
"""

import math
from collections.abc import Mapping

from subsched.engine.checkpoint.notes import Notes
from subsched.engine.checkpoint.records import read_move, read_placement, read_room
from subsched.engine.checkpoint.store import DECISIONS, OBJECTS, PREVIOUS
from subsched.engine.commit import Commit
from subsched.engine.intake.events import Intake
from subsched.engine.moves.pacing import Pace, foresee
from subsched.engine.publishing import decide, has_too_many_counts, is_news, move_after, needs_basis, shown_reason
from subsched.engine.stages import SEARCHING
from subsched.engine.subscription import Subscription, is_older, same_identity
from subsched.engine.waking.wakeups import would_change
from subsched.fleet.placements import NOWHERE
from subsched.model.decision import Reason, What, read_decision
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Cluster, Event
from subsched.placement.problem import SCHEDULED


class Recovery:
    def __init__(self, commit: Commit, intake: Intake, notes: Notes) -> None:
        self._commit, self._state, self._intake, self._notes = commit, commit.state, intake, notes
        self._swept: dict[str, Subscription] = {}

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
        state, commit = self._state, self._commit
        decision = None if encoded is None else read_decision(key, encoded)
        subscription = state.subscriptions.get(key)
        self._intake.others.reconsider(key)
        if encoded is None or decision is None or decision.phase == "Deleted":
            if subscription is not None:
                if subscription.revision and subscription.decided_uid == subscription.uid:
                    self._intake.withdrawn[key] = subscription.uid
                commit.forget(subscription)
                self._intake.recall(subscription)
                (commit.enqueue if subscription.spec else self._intake.disown)(subscription)
            return
        placement = read_placement(state.fleet, decision, subscription.pod_sets if subscription else ())
        nomination = decision.nomination
        room = read_room(state.fleet, nomination.room) if nomination else NOWHERE
        move = read_move(state.fleet, decision.move) if decision.move else None
        subscription = subscription or commit.create(key, decision.subscription.partition("/")[0])
        is_adopted = decision.cause is not None and decision.cause.what == What.ADOPTED
        commit.hold(subscription, placement, decision.basis or "", -math.inf if is_adopted else decision.time)
        if move is not None or subscription.move is not None:
            commit.hold_move(subscription, move)
        commit.hold_nomination(subscription, room, nomination.until if nomination else None)
        commit.remember(subscription, decision, encoded)
        self._intake.recall(subscription)
        commit.enqueue(subscription)

    def take_over(self, notes: Mapping[str, bytes]) -> None:
        state = self._state
        self._drop_replaced()
        state.following = False
        state.groups.changed.clear()  # verifying covers their members
        doubtful, state.doubtful = state.doubtful, {}
        for subscription in doubtful.values():
            self._reconcile(subscription)
        for key, note in notes.items():
            if (noted := state.subscriptions.get(key)) and noted.spec and self._notes.read_subscription(noted, note):
                doubtful[key] = noted
        for subscription in doubtful.values():
            if subscription.spec is not None and not subscription.revision:
                self._intake.to_adopt.append(subscription)
            if not subscription.is_current and subscription.key not in state.queue:
                self._commit.enqueue(subscription)
        # The last in are verified first, and room that was freed must still go by priority.
        reserving, in_turn = self._commit.wakeups.reserving, list(doubtful.values())
        if reserving:  # before anybody is tried, who would take the room that was held
            in_turn.sort(key=lambda subscription: subscription.waiting_since)
            reserving.deal(in_turn)
        for subscription in reversed(sorted(in_turn, key=lambda subscription: -subscription.priority)):  # noqa: C413
            if subscription.spec is not None:
                state.unverified.pop(subscription.key, None)
                state.unverified[subscription.key] = subscription
        self._intake.deletes_seen.clear()
        self._intake.retry_held_over(only_untold=True)

    def sweep(self) -> None:
        state = self._state
        self._swept = {key: state.subscriptions[key] for key in state.queue.keys("unschedulable")}
        state.unverified |= self._swept
        self._intake.retry_held_over()

    def verify(self, limit: int) -> int:
        """Says how many were checked, or the limit if their work ended the call early."""
        state, count = self._state, min(limit, len(self._state.unverified))
        end = state.work_done() + state.slice_work if count else 0
        for _ in range(count):
            if state.short_steps and state.work_done() > end:
                return limit
            key, subscription = state.unverified.popitem()
            if not state.following:
                self._verify_leading(subscription, self._swept.pop(key, None) is not None)
            elif (pace := self._standing(subscription)) is None or pace.outcome.shortfall or pace.awaits_turn:
                state.doubtful[key] = subscription
        return count

    def _restore_object(self, key: str, source: bytes) -> None:
        events = decode_record(None, source)
        if len(events) != 1 or events[0].key != key or events[0].object is None:
            raise InvalidInput(f"{key}: the stored event is about something else")
        self._intake.apply(events[0])
        if isinstance(cluster := events[0].object, Cluster):
            self._intake.clusters_restored.add(self._state.fleet.clusters.rows[cluster.name])

    def _drop_replaced(self) -> None:
        """A checkpoint may hold an object whose successor was deleted too, and then compacted away.

        That delete looks like a late one of a predecessor. The withdrawn decision tells them apart.
        """
        intake = self._intake
        for key in sorted(intake.others_deletes & intake.withdrawn.keys()):
            subscription = self._state.subscriptions[key]
            if not subscription.revision and subscription.uid == intake.withdrawn[key]:
                intake.apply(Event(key, None))
        intake.others_deletes.clear()
        intake.withdrawn.clear()

    def _reconcile(self, subscription: Subscription) -> None:
        """A placement is withdrawn only by a delete or a successor that was seen. Else it is kept, as an orphan."""
        state, key = self._state, subscription.key
        if not subscription.revision:
            return
        event, deleted = state.version_of(key), self._intake.deletes_seen.get(key)
        was_deleted = deleted is not None and same_identity(deleted[0], subscription.decided_uid)
        if event is None:
            replaced, behind = was_deleted, False
        else:
            behind = is_older(event.generation, subscription.decided_generation)
            replaced = not same_identity(event.uid, subscription.decided_uid) or (behind and was_deleted)
        if replaced:
            self._commit.delete(subscription)
            self._intake.recall(subscription)
        elif behind:  # compaction kept a stale event, and dropped the one that the decision is about
            state.forget_object(key)
        if (behind and not replaced) or subscription.spec is None:
            self._intake.disown(subscription)
        if subscription.revision and state.version_of(key) is None:
            state.orphans.add(key)

    def _verify_leading(self, subscription: Subscription, swept: bool) -> None:
        state, commit = self._state, self._commit
        queued = state.queue.state(subscription.key)
        if subscription.stage is SEARCHING or (queued is not None and (queued.place == "active" or queued.insist)):
            return
        if subscription.nominated_until is not None:
            commit.rest(subscription)
            if commit.watchers.is_disturbed(subscription):
                commit.enqueue(subscription)
            return
        pace = self._standing(subscription)
        shortfall = pace and pace.outcome.shortfall
        if pace is None or would_change(state, subscription, state.describe(subscription), pace):
            state.stats.missed_wakeups += swept and subscription.reason != Reason.TOO_LARGE
            commit.enqueue(subscription)
        elif shortfall and not (swept and shown_reason(subscription, shortfall) != subscription.reason):
            commit.wait(subscription, shortfall, park=True)
        elif queued is not None:
            commit.enqueue(subscription)
        else:
            commit.rest(subscription)

    def _standing(self, subscription: Subscription) -> Pace | None:
        """What an attempt would do, if that keeps the last published placement. Only why it is short may differ."""
        state = self._state
        if not subscription.is_current:
            return None
        pace = foresee(state, subscription, state.describe(subscription))
        outcome = pace.outcome
        if has_too_many_counts(self._commit, subscription, outcome.placement) or needs_basis(subscription, outcome):
            return None
        reason = outcome.reason if SCHEDULED in (outcome.reason, subscription.reason) else subscription.reason
        decision = decide(
            state, subscription, outcome.placement, reason, outcome.divided_by, move_after(subscription, outcome)
        )
        if is_news(state, subscription, decision):
            return None
        if subscription.divided_by != outcome.divided_by:
            state.to_note.add(subscription.key)
        # The placement is the same, but for what a decision does not say of a request.
        self._commit.hold(subscription, outcome.placement, outcome.divided_by, -math.inf)
        self._commit.confirm(subscription)
        return pace
