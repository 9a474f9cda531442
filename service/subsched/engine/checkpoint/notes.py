"""Writing and reading notes: the state that neither topic holds.

A note may be older than the topics, so each says what it was written about, and is believed only that far.
"""

from collections.abc import Mapping
from zlib import crc32

import msgspec

from subsched.engine.commit import Commit
from subsched.engine.intake.events import Intake
from subsched.engine.subscription import Subscription
from subsched.fleet.accounts import FOREIGN
from subsched.fleet.clusters import UP
from subsched.model.notes import ClusterNote, Note, QueueNote, SubscriptionNote, decode_note, encode_note
from subsched.model.objects import Taint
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
            self._put(CLUSTER_PREFIX + state.fleet.clusters.names[row], self._cluster_note(row))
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
        for name, row in fleet.clusters.rows.items():
            note = decode_note(notes.get(CLUSTER_PREFIX + name), ClusterNote)
            current = note is not None and note.digest == self._digest(CLUSTER_PREFIX + name)
            foreign = note.foreign if note and current else None
            if foreign is not None and foreign.keys() <= fleet.requests.resource_ids.keys():
                fleet.set_foreign(row, fleet.requests.vector(foreign.items()))
            elif row in self._intake.clusters_restored and (cluster := fleet.clusters.objects[row]) and cluster.usage:
                fleet.put_cluster(name, cluster)  # it was read before the reservations that its usage includes
            if note and (current or row not in self._intake.clusters_seen_changing):
                self._backdate(name, row, note)
        self._state.clusters_to_note.update(fleet.clusters.rows.values())

    def read_subscription(self, subscription: Subscription, encoded: bytes) -> bool:
        """Returns whether the subscription has its place in the queue back."""
        state, note = self._state, decode_note(encoded, SubscriptionNote)
        if note is None or note.revision > subscription.revision:
            return False
        state.to_note.add(subscription.key)
        # A cluster that is absent and holds nothing has no row yet, and its arrival must still wake the subscription.
        self._commit.avoid(subscription, frozenset(map(state.fleet.cluster_row, note.avoided)))
        if note.revision != subscription.revision:
            return False
        if subscription.revision and subscription.divided_by == subscription.decided_by:
            self._commit.hold(subscription, subscription.placement, note.basis or "")
        if note.queue is None:
            return False
        is_outdated = note.digest != self._digest(subscription.key)
        self._commit.requeue(
            subscription, QueueState(*msgspec.structs.astuple(note.queue)), note.updated or is_outdated
        )
        if is_outdated:
            self._commit.enqueue(subscription)
        return True

    def _backdate(self, name: str, row: int, note: ClusterNote) -> None:
        fleet = self._state.fleet
        clusters = fleet.clusters
        if note.deleted and not clusters.present[row]:
            fleet.put_cluster(name, None)
        if note.down_since is not None and note.down_since < clusters.down_since[row] < UP:
            fleet.backdate_outage(row, note.down_since)
        for key, effect, value, since in note.tainted_since:
            since_by_row = clusters.tainted_since.get(Taint(key, effect, value), {})
            if since < since_by_row.get(row, since):
                since_by_row[row] = since
                fleet.reconsider(row)

    def _put(self, key: str, note: Note | None) -> None:
        notes = self._state.store.notes
        if note is None:
            notes.remove(key)
        elif notes.entries.get(key) != (encoded := encode_note(note)):
            notes.put(key, encoded)

    def _digest(self, key: str) -> int:
        return crc32(self._state.store.objects.entries.get(key, b""))

    def _subscription_note(self, subscription: Subscription) -> Note | None:
        queued = self._state.queue.state(subscription.key)
        if queued is None and not subscription.avoided and subscription.divided_by == subscription.decided_by:
            return None
        avoided = sorted(self._state.fleet.clusters.names[row] for row in subscription.avoided)
        queue = QueueNote(*msgspec.structs.astuple(queued)) if queued else None
        return SubscriptionNote(
            self._digest(subscription.key),
            subscription.revision,
            subscription.divided_by or None,
            queue,
            subscription.updated,
            avoided,
        )

    def _cluster_note(self, row: int) -> Note | None:
        fleet = self._state.fleet
        clusters, cluster = fleet.clusters, fleet.clusters.objects[row]
        blank = ClusterNote(self._digest(CLUSTER_PREFIX + clusters.names[row]))
        note = ClusterNote(blank.digest, bool(clusters.deleted[row]))
        if clusters.down_since[row] < UP:
            note.down_since = float(clusters.down_since[row])
        if cluster:
            timed = (taint for taint in cluster.taints if taint.effect == "NoExecute")
            note.tainted_since = [(t.key, t.effect, t.value, clusters.tainted_since[t][row]) for t in timed]
        if cluster and cluster.usage:
            foreign, ids = fleet.ledger.table[FOREIGN, :, row], fleet.requests.resource_ids
            note.foreign = {name: int(foreign[ids[name]]) for name, _ in cluster.usage}
        return None if note == blank else note
