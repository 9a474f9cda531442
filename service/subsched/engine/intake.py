"""Applying events. Nothing is placed here: what an event concerns is marked, and queued."""

import math

from subsched.engine.entry import UNTOUCHABLE, Entry, is_older, same_identity
from subsched.engine.feeds import FeedSources
from subsched.engine.state import State
from subsched.model.objects import (
    Cluster,
    Event,
    FeedInventory,
    Node,
    Quota,
    Rejection,
    Strategy,
    Subscription,
    Terms,
    Workload,
)
from subsched.placement.claim import Want

DELETES_REMEMBERED_SECONDS = 3600  # far longer than a standby can lag behind the decisions and still take over

Feeds = tuple[tuple[Want, ...], tuple[str, ...]]  # those that have a count, and those whose count is not known


class Intake:
    def __init__(self, state: State) -> None:
        self._state = state
        self._sources = FeedSources(state.fleet)
        self.to_adopt: list[Entry] = []
        self.rejections: dict[str, dict[str, Rejection]] = {}  # by subscription, then by cluster
        # While following: deletes that the leader may not have acted on, as uid and time, oldest first.
        self.deletes_seen: dict[str, tuple[str | None, float]] = {}
        self.clusters_seen_changing: set[int] = set()
        self.clusters_restored: set[int] = set()  # and not reported since

    def apply(self, event: Event) -> None:
        state, key, new = self._state, event.key, event.object
        if (
            type(new) is Subscription
            and key not in state.registry.entries
            and key not in state.events
            and new.terms.scheduler_name in state.planner.profiles
        ):  # the commonest event, which has nothing to be compared with
            feeds = self._sources.resolve(key, new)
            self._accept(state.registry.create(key, new.namespace, new.priority), event, new, feeds)
        elif not self._put(event):
            return
        if state.keeps:
            state.store.objects.put(key, event.source)

    def disown(self, entry: Entry) -> None:
        """Keep the entry's placement, if it has one, and never move it."""
        state = self._state
        self._sources.refile(entry.key, entry.spec, None)
        state.withdraw(entry)
        entry.spec, entry.wants = None, ()
        if entry.revision:
            state.registry.set_priority(entry, UNTOUCHABLE)
            if state.following:
                state.touch(entry)
        else:
            state.registry.drop(entry)

    def _put(self, event: Event) -> bool:
        """Returns whether the event is now its object's last good one."""
        state, key, new = self._state, event.key, event.object
        known = state.version_of(key)
        if known is not None and _is_stale(event, known.uid, known.generation):
            state.stats.stale_events += 1
            return False
        if type(new) is Subscription:
            taken = self._put_subscription(event, new)
            state.stats.stale_events += not taken
            return taken
        self._put_other(event, known is not None)
        if new is None:
            state.forget_object(key)
        if new is None or isinstance(new, Rejection):
            return False
        state.events[key] = event
        return True

    def _put_other(self, event: Event, known: bool) -> None:
        state, new = self._state, event.object
        kind, _, name = event.key.partition("/")
        if kind in ("Subscription", "Task"):
            self._delete_subscription(event)
        elif kind == "ManagedCluster":
            self._put_cluster(name, new if isinstance(new, Cluster) else None)
        elif kind == "Node":
            cluster, _, node = name.rpartition("/")
            state.fleet.advance(state.clock())
            if new or known:
                state.fleet.put_node(cluster, node, new if isinstance(new, Node) else None)
        elif kind == "FleetQuota":
            namespace = name.partition("/")[0]
            if new and namespace not in state.fleet.quotas.by_namespace:
                state.wakeups.quota_appeared(namespace)
            state.fleet.quotas.put(namespace, event.key, new.hard if isinstance(new, Quota) else None)
        elif isinstance(new, Rejection):
            self.rejections.setdefault(new.subscription, {})[new.cluster] = new
        elif kind != "Rejection":
            self._put_source(event.key, new if isinstance(new, FeedInventory | Workload) else None)

    def _put_source(self, key: str, source: FeedInventory | Workload | None) -> None:
        for reader in self._sources.put(key, source):
            entry = self._state.registry.entries.get(reader)
            if entry and entry.spec:
                feeds = self._sources.resolve(reader, entry.spec)
                if feeds != (entry.wants, entry.uncounted):
                    self._update(entry, feeds)

    def _put_cluster(self, name: str, cluster: Cluster | None) -> None:
        fleet = self._state.fleet
        fleet.advance(self._state.clock())
        row = fleet.clusters.rows.get(name)
        old = None if row is None else fleet.clusters.objects[row]
        fleet.put_cluster(name, cluster)
        if self._state.following and row is not None and old is not None:
            self.clusters_restored.discard(row)
            if cluster is None or (old.ready, old.taints) != (cluster.ready, cluster.taints):
                self.clusters_seen_changing.add(row)

    def _put_subscription(self, event: Event, spec: Subscription) -> bool:
        """Returns False if it is stale."""
        state, key = self._state, event.key
        entry = state.registry.entries.get(key)
        ours = spec.terms.scheduler_name in state.planner.profiles
        feeds = self._sources.resolve(key, spec) if ours else ((), ())
        if entry is not None and not state.following:
            if key in state.orphans and _is_stale(event, entry.decided_uid, entry.decided_generation):
                return False
            state.orphans.discard(key)
            if not same_identity(event.uid, entry.uid if entry.spec else entry.decided_uid):
                state.retire(entry)
            elif (spec, event.uid, event.generation) == (entry.spec, entry.uid, entry.generation):
                state.to_note.add(key)  # its note has a digest of the event's bytes
                return True
        if not ours:
            state.events[key] = event
            if entry is not None:
                self.disown(entry)
            return True
        if entry is None:
            entry = state.registry.create(key, spec.namespace, spec.priority)
        state.events.pop(key, None)
        if entry.priority != spec.priority:
            state.registry.set_priority(entry, spec.priority)
        self._accept(entry, event, spec, feeds)
        return True

    def _accept(self, entry: Entry, event: Event, spec: Subscription, feeds: Feeds) -> None:
        self._sources.refile(event.key, entry.spec, spec)
        entry.spec, entry.uid, entry.generation = spec, event.uid, event.generation
        if spec.adopted is not None and not entry.revision and not self._state.following:
            self.to_adopt.append(entry)
        self._update(entry, feeds)

    def _update(self, entry: Entry, feeds: Feeds) -> None:
        assert entry.spec is not None
        entry.wants, entry.uncounted = feeds
        entry.terms = entry.spec.terms if entry.wants or entry.uncounted else _as_replication(entry.spec.terms)
        entry.updated = True
        self._state.touch(entry)

    def _delete_subscription(self, event: Event) -> None:
        state, key = self._state, event.key
        entry = state.registry.entries.get(key)
        if state.following:
            self._remember_delete(event)
        elif entry is not None:
            if entry.spec is None and key in state.orphans and not same_identity(event.uid, entry.decided_uid):
                return
            state.retire(entry)
        kind, _, name = key.partition("/")
        if name in self.rejections:  # a Subscription and a Task may share a name
            pending = self.rejections.pop(name).items()
            if others := {cluster: one for cluster, one in pending if one.subscription_kind not in (None, kind)}:
                self.rejections[name] = others
        if entry is not None:
            self.disown(entry)

    def _remember_delete(self, event: Event) -> None:
        now, seen = self._state.clock(), self.deletes_seen
        # Deleting twice, or the successor too, still deletes what was decided first.
        uid = event.uid if seen.pop(event.key, None) is None and self._state.version_of(event.key) is None else None
        seen[event.key] = uid, now
        while next(iter(seen.values()), (None, math.inf))[1] < now - DELETES_REMEMBERED_SECONDS:
            key = next(iter(seen))
            if key in self._state.registry.entries and self._state.version_of(key) is None:
                seen[key] = seen.pop(key)[0], now  # still owed its Deleted decision
            else:
                del seen[key]


def _as_replication(terms: Terms) -> Terms:
    """With no countable feed there is nothing to divide."""
    return Terms(
        Strategy.REPLICATION, terms.subscribers, terms.tolerations, terms.scheduler_name, ignored=terms.ignored
    )


def _is_stale(event: Event, uid: str | None, generation: int | None) -> bool:
    if event.object is None:
        return not same_identity(event.uid, uid)
    return same_identity(event.uid, uid) and is_older(event.generation, generation)
