"""Writing and reading notes: the state that neither topic holds.

A note may be older than the topics, so each says what it was written about, and is believed only that far.
"""

import math
from collections.abc import Mapping
from zlib import crc32

import msgspec

from subsched.engine.checkpoint.cluster_notes import backdate, cluster_note, restore_load
from subsched.engine.commit import Commit
from subsched.engine.intake.events import Intake
from subsched.engine.subscription import Subscription, same_identity
from subsched.model.notes import ClusterNote, Note, QueueNote, SubscriptionNote, decode_note, encode_note
from subsched.queue import QueueState

CLUSTER_PREFIX = "ManagedCluster/"


class Notes:
    def __init__(self, commit: Commit, intake: Intake) -> None:
        self._commit, self._state, self._intake = commit, commit.state, intake
        self._departed: set[int] = set()  # deleted clusters that have a note

    def write(self) -> None:
        """Bring the store's notes up to date. A follower has none of its own."""
        state, vacated = self._state, set[int]()
        if state.following:
            return
        if self._departed and not state.queue.active_count:
            vacated = self._departed - state.fleet.ledger.bound_clusters()
        for row in state.clusters_to_note:
            (self._departed.add if state.fleet.clusters.deleted[row] else self._departed.discard)(row)
            key = CLUSTER_PREFIX + state.fleet.clusters.names[row]
            self._put(key, cluster_note(state.fleet, row, self._digest(key)))
        for row in vacated - state.clusters_to_note:
            self._departed.remove(row)
            self._put(CLUSTER_PREFIX + state.fleet.clusters.names[row], None)
        for key in state.to_note:
            subscription = state.subscriptions.get(key)
            self._put(key, self._subscription_note(subscription) if subscription and subscription.spec else None)
        state.to_note.clear()
        state.clusters_to_note.clear()

    def read_clusters(self, notes: Mapping[str, bytes]) -> None:
        fleet = self._state.fleet
        restored = self._intake.clusters_restored
        fleet.openings.take_stable(fleet.now)  # the leader saw to these, unless a note says otherwise
        for name, row in fleet.clusters.rows.items():
            note = decode_note(notes.get(CLUSTER_PREFIX + name), ClusterNote)
            current = note is not None and note.digest == self._digest(CLUSTER_PREFIX + name)
            if (
                not (note and current and restore_load(fleet, row, note))
                and row in restored
                and not fleet.nodes.reported[row]
            ):
                fleet.read_usage(row, knows_last=False)  # it was read before the reservations that its usage includes
            # A checkpoint's clusters come before its reservations, so only a note tells that one has not shrunk.
            is_adopted = note is not None and note.overdrawn and note.shrunk_since is None
            if not is_adopted and row not in fleet.limits.shrunk_since and fleet.has_known_excess(row):
                fleet.limits.set_shrunk(row, fleet.now)
            if note and (current or row not in self._intake.clusters_seen_changing):
                backdate(fleet, row, note)
            if note and current and note.shrunk_since is None and (note.overdrawn or not fleet.nodes.reported[row]):
                fleet.limits.set_shrunk(row, None)
            if note and current and note.silent_since is not None:
                is_unheard = row in restored or fleet.reported_at.get(row, math.inf) < note.silent_since
                if is_unheard and fleet.config.stale_seconds:
                    fleet.silence(row, note.silent_since)
        self._state.clusters_to_note.update(fleet.clusters.rows.values())

    def read_subscription(self, subscription: Subscription, encoded: bytes) -> bool:
        """Returns whether the subscription has its place in the queue back."""
        state, note = self._state, decode_note(encoded, SubscriptionNote)
        if note is None or note.revision > subscription.revision or not same_identity(note.uid, subscription.uid):
            return False
        state.to_note.add(subscription.key)
        # A cluster that is absent and holds nothing has no row yet, and its arrival must still wake the subscription.
        self._commit.avoid(subscription, frozenset(map(state.fleet.cluster_row, note.avoided)))
        self._commit.found_slow(subscription, frozenset(map(state.fleet.cluster_row, note.slow)), note.slow_since)
        # A later decision may have begun that move, and another ended it.
        has_begun = subscription.move is not None and subscription.move.cause == note.rebalance
        if note.rebalance is not None and subscription.revision - note.revision <= (not has_begun):
            self._commit.ask_to_rebalance(subscription, note.rebalance)
        if note.revision != subscription.revision:
            return False
        if note.put_off_since is not None:
            self._commit.put_off(subscription, note.put_off_since, state.clock())
        if subscription.revision and subscription.divided_by == subscription.decided_by:
            self._commit.hold(subscription, subscription.placement, note.basis or "")
        if note.queue is None:
            return False
        is_outdated = note.digest != self._digest(subscription.key)
        self._commit.requeue(
            subscription, QueueState(*msgspec.structs.astuple(note.queue)), note.updated or is_outdated, note.edited
        )
        if is_outdated:
            self._commit.enqueue(subscription)
        return True

    def _put(self, key: str, note: Note | None) -> None:
        notes = self._state.store.notes
        if note is None:
            notes.remove(key)
        elif notes.entries.get(key) != (encoded := encode_note(note)):
            notes.put(key, encoded)

    def _digest(self, key: str) -> int:
        return crc32(self._state.store.objects.entries.get(key, b""))

    def _subscription_note(self, subscription: Subscription) -> Note | None:
        state, queued = self._state, self._state.queue.state(subscription.key)
        is_plain = subscription.divided_by == subscription.decided_by and subscription.rebalance is None
        if queued is None and not (subscription.avoided or subscription.slow) and is_plain:
            return None
        return SubscriptionNote(
            self._digest(subscription.key),
            subscription.revision,
            subscription.divided_by or None,
            QueueNote(*msgspec.structs.astuple(queued)) if queued else None,
            subscription.updated,
            sorted(state.fleet.clusters.names[row] for row in subscription.avoided),
            subscription.rebalance,
            state.put_off.get(subscription),
            subscription.edited,
            sorted(state.fleet.clusters.names[row] for row in subscription.slow),
            subscription.slow_since if subscription.slow else 0.0,
            subscription.uid,
        )
