"""Storing each kind of event, unless it is stale, and queueing the subscriptions that read it."""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from subsched.engine.commit import Commit
from subsched.engine.intake.feeds import FeedSources, Resolved, Source
from subsched.engine.intake.held_over import adopted_past, harmless_outcome, is_told, released
from subsched.engine.intake.others import OthersPlacements
from subsched.engine.moves.triggers import Triggers
from subsched.engine.publishing import commit_outcome
from subsched.engine.subscription import Reading, Subscription, is_older, same_identity
from subsched.model import objects
from subsched.model.decision import Reason
from subsched.model.objects import (
    Cluster,
    Cordon,
    Event,
    KnownCapacity,
    Node,
    Quota,
    Rebalance,
    Rejection,
)

READERS_AT_ONCE = 2048  # with `short_steps`: of a manifest that has changed
DELETES_REMEMBERED_SECONDS = 3600  # far longer than a standby can lag behind the decisions and still take over
NO_PAST: Mapping[str, str] = {}


class Intake:
    def __init__(self, commit: Commit, triggers: Triggers) -> None:
        self._commit, self._state, self._triggers = commit, commit.state, triggers
        self._sources = FeedSources(commit.state.fleet)
        self.others = OthersPlacements(commit.state, self._sources)
        self.readers: list[str] = []  # subscriptions whose feeds or priority may resolve otherwise now
        self.new_ceilings: set[str] = set()  # namespaces whose `maxPriority` has changed
        self._held_over: set[str] = set()  # subscriptions whose reading holds something back
        self.to_release: dict[str, None] = {}  # those of them that are owed a try, the next one last
        self.to_adopt: list[Subscription] = []
        self.rejections: dict[str, dict[str, Rejection]] = {}  # by subscription, then by cluster
        # While following: deletes that the leader may not have acted on, as uid and time, oldest first.
        self.deletes_seen: dict[str, tuple[str | None, float]] = {}
        self.others_deletes: set[str] = set()  # subscriptions whose last event is the delete of another uid
        self.withdrawn: dict[str, str | None] = {}  # the uid of each whose decision went while its object stayed
        self.clusters_seen_changing: set[int] = set()
        self.clusters_restored: set[int] = set()  # and not reported since

    def apply(self, event: Event) -> None:
        state, key, new = self._state, event.key, event.object
        is_first = key not in state.subscriptions and key not in state.events  # so nothing is to be compared with
        if is_first and type(new) is objects.Subscription and new.policy.scheduler_name in state.profiles:
            self._accept(self._commit.create(key, new.namespace), event, new, NO_PAST)
        elif not self._put(event):
            return
        if state.keeps:
            state.store.objects.put(key, event.source)

    def disown(self, subscription: Subscription) -> None:
        self.others.reconsider(subscription.key)
        self.others_deletes.discard(subscription.key)
        self.withdrawn.pop(subscription.key, None)
        self._sources.refile(subscription.key, subscription.spec, None)
        self._sources.refile_classes(subscription.key, ())
        self._held_over.discard(subscription.key)
        self._commit.disown(subscription)

    def resolve_readers(self) -> None:
        if self.new_ceilings:
            everyone = self._state.subscriptions.values()
            self.readers += [one.key for one in everyone if one.namespace in self.new_ceilings]
            self.new_ceilings.clear()
        first = max(0, len(self.readers) - READERS_AT_ONCE) if self._state.short_steps else 0
        readers, self.readers[first:] = self.readers[first:], []
        for reader in sorted(readers):  # their order of arrival must not depend on history
            subscription = self._state.subscriptions.get(reader)
            self.others.reconsider(reader)
            if subscription and subscription.spec:
                self._take(subscription, self._resolve_again(subscription, self._past_of(subscription)))

    def recall(self, subscription: Subscription) -> None:
        """Its last decision is another, or is gone. That says what the manifests had shown by then."""
        past = subscription.decided_manifests if subscription.revision else NO_PAST
        if subscription.spec is not None and past != subscription.reading.manifests:
            self._take(subscription, self._resolve_again(subscription, past))

    def retry_held_over(self, *, only_untold: bool = False) -> None:
        """A new leader leaves those to the sweep whose decision says so already, and thus publishes nothing new."""
        keys = sorted(self._held_over, reverse=True)
        self.to_release = dict.fromkeys(key for key in keys if not (only_untold and is_told(self._state, key)))

    def release_held_over(self) -> None:
        """For a leader, once the fleet is settled. Each takes its room at once, since the next may want the same."""
        state = self._state
        end = state.work_done() + state.slice_work
        for _ in range(min(len(self.to_release), READERS_AT_ONCE) if state.short_steps else len(self.to_release)):
            key, _ = self.to_release.popitem()
            if key not in self._held_over:
                continue
            subscription = state.subscriptions[key]
            resolved = self._resolve_again(subscription, released(subscription.reading.manifests))
            if outcome := harmless_outcome(state, subscription, resolved):
                self._take(subscription, resolved)
                commit_outcome(self._commit, subscription, outcome)
            elif subscription.reason == Reason.SCHEDULED and not is_told(state, key):
                self._commit.restate(subscription)
            if state.work_done() >= end:
                return

    def _resolve_again(self, subscription: Subscription, past: Mapping[str, str] | None) -> Resolved:
        spec = subscription.written
        assert spec is not None
        return self._resolve(subscription, spec, past)

    def _resolve(
        self, subscription: Subscription, spec: objects.Subscription, past: Mapping[str, str] | None
    ) -> Resolved:
        resolved = self._sources.resolve(subscription.key, spec, past)
        if spec.adopted is not None and not subscription.revision and (past := adopted_past(spec, resolved[1])):
            return self._sources.resolve(subscription.key, spec, past)
        return resolved

    def _past_of(self, subscription: Subscription) -> Mapping[str, str] | None:
        """A replay's order is not the leader's, so a follower goes by the decision alone."""
        if self._state.following or subscription.spec is None:
            return subscription.decided_manifests if subscription.revision else NO_PAST
        return subscription.reading.manifests if subscription.revision else released(subscription.reading.manifests)

    def _take(self, subscription: Subscription, resolved: Resolved) -> None:
        commit, old, was = self._commit, subscription.spec, subscription.reading
        spec, feeds, reading = resolved
        assert old is not None
        said = _said_of(old, subscription.priority, was)
        self._take_reading(subscription, spec, reading)
        if feeds != (subscription.pod_sets, subscription.uncounted):
            commit.update(subscription, feeds)
        elif subscription.priority != self._state.priority_of(spec) or spec.preempts != old.preempts:
            commit.reprioritize(subscription)
        if said != _said_of(spec, subscription.priority, reading):
            commit.restate(subscription)
        elif reading.is_finished != was.is_finished or (reading.manifests or None) != (was.manifests or None):
            commit.enqueue(subscription)

    def _take_reading(self, subscription: Subscription, spec: objects.Subscription, reading: Reading) -> None:
        if reading.classes or subscription.reading.classes:
            self._sources.refile_classes(subscription.key, reading.classes)
        if not reading.holds_back:
            self._held_over.discard(subscription.key)
        else:
            self._held_over.add(subscription.key)
            if not self._state.following:
                self.to_release[subscription.key] = None
        self._commit.take_reading(subscription, spec, reading)

    def _put(self, event: Event) -> bool:
        """Returns whether the event is now its object's last good one."""
        state, key, new = self._state, event.key, event.object
        known = state.version_of(key)
        if known is not None and is_stale(event, known.uid, known.generation):
            state.stats.stale_events += 1
            if new is None and state.following and key in state.subscriptions:
                self.others_deletes.add(key)
            return False
        if type(new) is objects.Subscription:
            taken = self._put_subscription(event, new)
            state.stats.stale_events += not taken
            return taken
        self._put_other(event, known is not None)
        if new is None:
            state.forget_object(key)
        if new is None or isinstance(new, Rejection | Rebalance):
            return False
        state.events[key] = event
        return True

    def _put_other(self, event: Event, known: bool) -> None:
        state, new = self._state, event.object
        kind, _, name = event.key.partition("/")
        if isinstance(new, Cluster | Node) and not state.following:  # a replay's order is not the one that was judged
            state.fleet.listed.check((new.cluster, new.name) if isinstance(new, Node) else name, new.allocatable)
        state.fleet.sent_at = event.time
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
            self._put_quota(name.partition("/")[0], event.key, new if isinstance(new, Quota) else None)
        elif kind == "Cordon":
            state.fleet.advance(state.clock())
            if new or known:
                state.fleet.put_cordon(name, new if isinstance(new, Cordon) else None)
        elif kind == "KnownCapacity":
            if new or known:
                state.fleet.put_known_capacity(name, new if isinstance(new, KnownCapacity) else None)
        elif isinstance(new, Rebalance):
            if not state.following:  # a replay must not repeat it
                self._triggers.requests[new] = event.time
        elif isinstance(new, Rejection):
            self.rejections.setdefault(new.subscription, {})[new.cluster] = new
        elif kind not in ("Rejection", "Rebalance"):
            self._put_source(event.key, new if isinstance(new, Source) else None)

    def _put_quota(self, namespace: str, key: str, quota: Quota | None) -> None:
        state, ceiling = self._state, self._state.max_priority(namespace)
        state.fleet.put_quota(namespace, key, quota)
        if state.max_priority(namespace) != ceiling:
            self.new_ceilings.add(namespace)

    def _put_source(self, key: str, source: Source | None) -> None:
        is_behind = bool(self.readers)
        self.readers += self._sources.put(key, source)
        if len(self.readers) > 2 * len(self._state.subscriptions):
            self.readers = list(dict.fromkeys(self.readers))
        if not is_behind:
            self.resolve_readers()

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

    def _put_subscription(self, event: Event, spec: objects.Subscription) -> bool:
        """Returns False if it is stale."""
        state, key = self._state, event.key
        subscription = state.subscriptions.get(key)
        ours = spec.policy.scheduler_name in state.profiles
        if subscription is not None and not state.following:
            if key in state.orphans and is_stale(event, subscription.decided_uid, subscription.decided_generation):
                return False
            state.orphans.discard(key)
            if not same_identity(event.uid, subscription.uid if subscription.spec else subscription.decided_uid):
                self._commit.delete(subscription)
                self.recall(subscription)
            elif (event.uid, event.generation) == (subscription.uid, subscription.generation) and _asks_alike(
                spec, subscription
            ):
                state.to_note.add(key)  # its note has a digest of the event's bytes
                if (old := subscription.spec) and spec != subscription.written:
                    taken = replace(old, ready=spec.ready, adopted=spec.adopted, labels=spec.labels)
                    self._commit.accept_status(subscription, taken)
                    if spec.labels != old.labels:
                        self._commit.enqueue(subscription)  # a plugin may let it onto more clusters now
                return True
        self.others.put(key, None if ours else spec)
        if not ours:
            state.events[key] = event
            if subscription is not None:
                self.disown(subscription)
            return True
        if subscription is None:
            subscription = self._commit.create(key, spec.namespace)
        state.events.pop(key, None)
        past = self._past_of(subscription)
        # A bridge may send more fields of one generation than its earlier release did. That is no owner's change.
        may_differ = event.generation is None or event.generation != subscription.generation
        if subscription.spec and may_differ and not state.following and not _asks_alike(spec, subscription):
            past = released(past)
        self._accept(subscription, event, spec, past)
        return True

    def _accept(
        self, subscription: Subscription, event: Event, spec: objects.Subscription, past: Mapping[str, str] | None
    ) -> None:
        old, was = subscription.spec, subscription.reading
        said = old and _said_of(old, subscription.priority, was)
        spec, feeds, reading = self._resolve(subscription, spec, past)
        self._sources.refile(event.key, old, spec)
        if reading is not was:
            self._take_reading(subscription, spec, reading)
        if self.others_deletes:
            self.others_deletes.discard(event.key)
        if spec.adopted is not None and not subscription.revision and not self._state.following:
            self.to_adopt.append(subscription)
        self._commit.accept(subscription, event, spec, feeds)
        if said and said != _said_of(spec, subscription.priority, reading):
            self._commit.restate(subscription)

    def _delete_subscription(self, event: Event) -> None:
        state, key = self._state, event.key
        subscription = state.subscriptions.get(key)
        self.others.put(key, None)
        if state.following:
            self._remember_delete(event)
        elif subscription is not None:
            if key in state.orphans and not same_identity(event.uid, subscription.decided_uid):
                return
            self._commit.delete(subscription)
        kind, _, name = key.partition("/")
        if name in self.rejections:  # a Subscription and a Task may share a name
            pending = self.rejections.pop(name).items()
            if others := {cluster: one for cluster, one in pending if one.subscription_kind not in (None, kind)}:
                self.rejections[name] = others
        if subscription is not None:
            self.disown(subscription)

    def _remember_delete(self, event: Event) -> None:
        now, seen = self._state.clock(), self.deletes_seen
        # Deleting twice, or the successor too, still deletes what was decided first.
        uid = event.uid if seen.pop(event.key, None) is None and self._state.version_of(event.key) is None else None
        seen[event.key] = uid, now
        while next(iter(seen.values()), (None, math.inf))[1] < now - DELETES_REMEMBERED_SECONDS:
            key = next(iter(seen))
            if key in self._state.subscriptions and self._state.version_of(key) is None:
                seen[key] = seen.pop(key)[0], now  # still owed its Deleted decision
            else:
                del seen[key]


def _said_of(spec: objects.Subscription, priority: int, reading: Reading) -> tuple[object, ...]:
    """What a decision's message says beside the reason."""
    return reading.remarks, (spec.priority, priority) if spec.priority > priority else None


def _asks_alike(spec: objects.Subscription, subscription: Subscription) -> bool:
    """Whether at most the labels differ, and the status once that can no longer be adopted."""
    old = subscription.written
    return old is not None and old == replace(
        spec, labels=old.labels, ready=old.ready, adopted=old.adopted if subscription.revision else spec.adopted
    )


def is_stale(event: Event, uid: str | None, generation: int | None) -> bool:
    if event.object is None:
        return not same_identity(event.uid, uid)
    return same_identity(event.uid, uid) and is_older(event.generation, generation)
