"""The one writer. Nothing else changes a subscription, its reservations, its place in the queue or its decisions."""

import math
from zlib import crc32

from subsched.engine import stages
from subsched.engine.causes import UPDATED
from subsched.engine.stages import NOMINATED, QUEUED, RECOVERED, SEARCHING, SETTLED, UNMANAGED, WAITING, Stage
from subsched.engine.state import State
from subsched.engine.subscription import UNTOUCHABLE, Feeds, Reading, Subscription
from subsched.engine.waking.wakeups import WakeUps
from subsched.engine.waking.watchers import Watchers
from subsched.fleet.ledger import NEVER
from subsched.fleet.placements import NOWHERE, Placement
from subsched.fleet.requests import needs_shown
from subsched.fleet.reservations import AS_A_WHOLE, BY_CLUSTER, BY_REPLICA
from subsched.fleet.timers import Timers
from subsched.model import objects
from subsched.model.decision import DECISION_FORMAT, Cause, Decision, Reason, What, adds_to, encode_decision
from subsched.model.objects import Event, Policy, Strategy
from subsched.placement.moves.steps import Move
from subsched.placement.preemption.search import VictimSearch
from subsched.placement.problem import SCHEDULED, Shortfall
from subsched.queue import QueueState

SIZE_MARGIN_BYTES = 4096  # a placement that was published once must still fit with another reason and message
REPLICATION, REJECTED, FINISHED = Strategy.REPLICATION, Reason.REJECTED, Reason.FINISHED
DELETED = Cause(What.DELETED)


class Commit:
    def __init__(self, state: State, max_decision_bytes: int, keeps_history: bool) -> None:
        self.state, self.wakeups, self.watchers = state, WakeUps(state), Watchers(state)
        self.max_placement_bytes = max(max_decision_bytes - SIZE_MARGIN_BYTES, max_decision_bytes // 2)
        self.outbox: list[tuple[str, bytes | None]] = []
        self.history: list[tuple[bytes | None, bytes]] = []  # decisions that have a cause, each after the one before
        self._keeps_history = keeps_history
        self.phase_counts = {"Scheduled": 0, "Partial": 0, "Unschedulable": 0}
        self._ledger, self._queue, self._store = state.fleet.ledger, state.queue, state.store
        self._grouped = state.groups.keys
        self._spare_numbers: list[int] = []
        # When a subscription is next owed an attempt: for its nomination, its step, and a spike in usage.
        self._grace_ends, self._step_ends, self._spike_ends = self._timers = Timers[str](), Timers[str](), Timers[str]()

    # What it asks for.

    def create(self, key: str, namespace: str) -> Subscription:
        by_number = self.state.by_number
        number = self._spare_numbers.pop() if self._spare_numbers else len(by_number)
        if number == len(by_number):
            by_number.append(None)
        subscription = Subscription(key, namespace, crc32(key.encode()), number)
        self.state.subscriptions[key] = by_number[number] = subscription
        return subscription

    def accept(self, subscription: Subscription, event: Event, spec: objects.Subscription, feeds: Feeds) -> None:
        was_orphan = subscription.spec is None and subscription.revision > 0
        subscription.spec, subscription.uid, subscription.generation = spec, event.uid, event.generation
        self.update(subscription, feeds)
        if was_orphan:
            if subscription.priority == UNTOUCHABLE:  # as it was, so it is still booked as never to be evicted
                self._book_again(subscription)
            self.state.unmanaged.discard(subscription.key)
            subscription.edited = False  # it may be the very version that was decided on
            self.hold_move(subscription, subscription.move)

    def update(self, subscription: Subscription, feeds: Feeds) -> None:
        spec, (pod_sets, uncounted) = subscription.spec, feeds
        assert spec is not None
        policy = spec.policy if pod_sets or uncounted else _as_replication(spec.policy)
        priority, old = self.state.priority_of(spec), subscription.policy
        is_booked_alike = (
            subscription.priority == priority and old.strategy is policy.strategy and old.gang is policy.gang
        )
        subscription.pod_sets, subscription.uncounted, subscription.updated = pod_sets, uncounted, True
        subscription.priority, subscription.policy = priority, policy
        defaults, subscription.edited = self.state.config.policy, not self.state.following
        subscription.moves = policy.moves or defaults.moves
        surge_percent = 100 if policy.gang else defaults.surge_percent  # each step would restart a gang
        subscription.surge_percent = surge_percent if policy.surge_percent is None else policy.surge_percent
        if subscription.moves == "Auto":
            self.state.has_auto = self.state.fleet.limits.tracks_peaks = True
        if spec.apart_group or spec.together_group or subscription in self._grouped:
            self.state.groups.refile(subscription)
        if not is_booked_alike and (subscription.revision or subscription.placement.packed):
            self._book_again(subscription)
        self.enqueue(subscription)

    def take_reading(self, subscription: Subscription, spec: objects.Subscription, reading: Reading) -> None:
        subscription.spec, subscription.reading = spec, reading

    def restate(self, subscription: Subscription) -> None:
        """Its next attempt publishes, even if only the message is new."""
        if subscription.revision and not self.state.following:
            subscription.must_restate = True
            self.enqueue(subscription)

    def reprioritize(self, subscription: Subscription) -> None:
        """Its object is as it was, and its priority counts otherwise."""
        assert subscription.spec is not None
        subscription.priority = self.state.priority_of(subscription.spec)
        self._book_again(subscription)
        if subscription.stage is not SETTLED:
            self.enqueue(subscription)

    def accept_status(self, subscription: Subscription, spec: objects.Subscription) -> None:
        """Only its status differs. That matters to a move alone."""
        subscription.spec = spec
        if subscription.move is not None:
            self.enqueue(subscription)

    def ask_to_rebalance(self, subscription: Subscription, cause: Cause | None) -> None:
        """With no cause, that is seen to."""
        subscription.rebalance = cause
        self.state.to_note.add(subscription.key)
        # A nominee lines up once its grace period is over.
        if cause is not None and not subscription.is_stepping and subscription.nominated_until is None:
            self.state.turns.line_up(subscription)

    def disown(self, subscription: Subscription) -> None:
        """Keep its placement, if it has published one, and never move it."""
        self._withdraw(subscription)
        subscription.spec, subscription.pod_sets, subscription.priority = None, (), UNTOUCHABLE
        if subscription in self._grouped:
            self.state.groups.refile(subscription)
        if subscription.revision:
            self._book_again(subscription)
            self.enqueue(subscription)
            return
        self._release(subscription)
        del self.state.subscriptions[subscription.key]
        self.state.by_number[subscription.number] = None
        self._spare_numbers.append(subscription.number)

    def avoid(self, subscription: Subscription, rejecting: frozenset[int], slow: frozenset[int] | None = None) -> None:
        slow = subscription.slow if slow is None else slow
        if (rejecting, slow) != (subscription.avoided, subscription.slow):
            self.watchers.avoid(subscription, rejecting | slow)
            subscription.avoided, subscription.slow = rejecting, slow
            self._ledger.version += 1
            self.state.to_note.add(subscription.key)

    def found_slow(self, subscription: Subscription, rows: frozenset[int], since: float) -> None:
        subscription.slow_since = since
        self.avoid(subscription, subscription.avoided, subscription.slow | rows)

    # What it holds, and what is said of it.

    def hold(
        self, subscription: Subscription, placement: Placement, divided_by: str, since: float | None = None
    ) -> None:
        """The replicas that this adds began to start now, or at the time `since`."""
        if placement is not subscription.placement:
            self._book(subscription, 0, subscription.placement, placement, since)
            subscription.placement = placement
            if subscription in self._grouped:
                self.state.groups.refile(subscription)
        subscription.divided_by = divided_by

    def hold_nomination(
        self, subscription: Subscription, room: Placement = NOWHERE, until: float | None = None
    ) -> None:
        if room is not subscription.nominated:
            self._book(subscription, 1, subscription.nominated, room)
        subscription.nominated, subscription.nominated_until = room, until
        if until is None:
            self._grace_ends.cancel(subscription.key)
        else:
            self._grace_ends.set(subscription.key, until)
        if subscription in self._grouped:
            self.state.groups.refile(subscription)

    def hold_move(self, subscription: Subscription, move: Move | None) -> None:
        state, is_new = self.state, not subscription.is_stepping
        surges = [NOWHERE if one is None else one.added for one in (subscription.move, move)]
        if surges[0] is not surges[1]:
            self._ledger.exempt(2 * subscription.number, subscription.namespace, *surges)
        subscription.move = move
        state.outlook.put(subscription.key, move)
        (state.turns.under_way.add if subscription.is_stepping else state.turns.under_way.discard)(subscription)
        waits = state.config.settle_seconds, state.config.startup_seconds
        now = -math.inf if state.following or (is_new and subscription.is_stepping) else state.fleet.now
        ends = [move.since + wait for wait in waits if move.since + wait > now] if move else ()
        if ends:
            self._step_ends.set(subscription.key, min(ends))
        else:
            self._step_ends.cancel(subscription.key)

    def publish(self, subscription: Subscription, decision: Decision, encoded: bytes | None = None) -> None:
        encoded = encoded or encode_decision(decision)
        self._send(subscription, decision, encoded)
        self.remember(subscription, decision, encoded)
        subscription.must_restate = False
        if subscription.edited and decision.cause is UPDATED:
            subscription.edited = False

    def _send(self, subscription: Subscription, decision: Decision, encoded: bytes) -> None:
        self.state.stats.decisions += 1
        self.outbox.append((subscription.key, encoded))
        if self._keeps_history and decision.cause is not None:
            self.history.append((self._store.decisions.entries.get(subscription.key), encoded))

    def remember(self, subscription: Subscription, decision: Decision, encoded: bytes) -> None:
        """Take a decision as the subscription's last."""
        store, key = self._store, subscription.key
        if subscription.revision:
            self.phase_counts[subscription.phase] -= 1
            last = store.decisions.entries[key]
            if decision.revision != subscription.revision + 1:  # compaction took the one before
                store.previous.remove(key)
            # After a take-back, another cluster may yet reject the same addition.
            elif decision.reason != REJECTED or adds_to(decision, last):
                store.previous.put(key, last)
        store.decisions.put(key, encoded)
        self.phase_counts[decision.phase] += 1
        if decision.phase == "Scheduled":
            subscription.waiting_since = math.inf
        elif decision.waiting_since is not None:
            subscription.waiting_since = decision.waiting_since
        elif subscription.waiting_since == math.inf:
            subscription.waiting_since = decision.time
        subscription.revision, subscription.phase = decision.revision, decision.phase
        reason = SCHEDULED if decision.reason == FINISHED else decision.reason
        subscription.reason, subscription.decided_by = reason, decision.basis or ""
        subscription.decided_uid, subscription.decided_generation = decision.uid, decision.observed_generation
        subscription.decided_manifests = decision.manifests
        if decision.owed or subscription.owed:
            subscription.owed = needs_shown(decision.owed).requests if decision.owed else ()
        if decision.revision == 1 or not decision.binding_clusters:  # compaction may have taken a deletion before it
            subscription.placed_at = math.inf
        if decision.placed_at is not None:
            subscription.placed_at = decision.placed_at
        elif subscription.placed_at == math.inf and decision.binding_clusters:
            subscription.placed_at = -math.inf if self.state.following and decision.revision > 1 else decision.time

    def delete(self, subscription: Subscription) -> None:
        """End its placement, and say so."""
        self._withdraw(subscription)
        if subscription.revision:
            kind, _, name = subscription.key.partition("/")
            about = kind, name, subscription.decided_uid, subscription.decided_generation, subscription.revision + 1
            decision = Decision(DECISION_FORMAT, *about, self.state.clock(), "Deleted", Reason.DELETED, "", [], {}, {})
            decision.cause = DELETED
            self._send(subscription, decision, encode_decision(decision))
            self.outbox.append((subscription.key, None))
        self.forget(subscription)

    def forget(self, subscription: Subscription) -> None:
        """Its last decision is a deletion."""
        self._release(subscription)
        if subscription.revision:
            self.phase_counts[subscription.phase] -= 1
        self._store.decisions.remove(subscription.key)
        self._store.previous.remove(subscription.key)
        subscription.revision, subscription.phase, subscription.reason, subscription.decided_by = 0, "", "", ""
        subscription.owed, subscription.placed_at, subscription.waiting_since = (), math.inf, math.inf

    # Its stage, and its place in the queue.

    def enqueue(self, subscription: Subscription) -> None:
        """Something has changed that its placement depends on."""
        state, key = self.state, subscription.key
        if subscription.spec is None:
            state.unmanaged.add(key)
        if state.following:
            self._enter(subscription, RECOVERED if subscription.spec else UNMANAGED)
            state.doubtful.pop(key, None)
            state.unverified.pop(key, None)
            is_plausible = subscription.reason == SCHEDULED and subscription.is_current
            (state.unverified if is_plausible else state.doubtful)[key] = subscription
        elif subscription.spec is not None:
            self._enter(subscription, QUEUED)
            self._queue.add(subscription)

    def enqueue_due(self, now: float) -> None:
        """A nominee that is still evicting gets another grace period with its last victims."""
        for timers in self._timers:
            for key, _ in timers.take_due(now):
                if (subscription := self.state.subscriptions.get(key)) and subscription.stage is not SEARCHING:
                    self.enqueue(subscription)

    def next_timer(self) -> float:
        """Infinite if there is none."""
        return min([timers.next() for timers in self._timers])

    def call_movers(self) -> None:
        """Those whose turn to move has come."""
        while self.state.turns.can_call:
            self.enqueue(self.state.turns.call_next())

    def enqueue_group_members(self) -> None:
        """Those that wait, or that follow their eligible clusters."""
        for member in sorted(self.state.groups.take_concerned(), key=lambda member: member.key):
            # A sub-group counts its eligible clusters. Where it shares one, the member that joined is the one to leave.
            counts = any(one.keep_clusters for one in member.policy.subscribers)
            follows = member.policy.strategy is REPLICATION or (counts and self.state.groups.is_apart(member))
            if member.stage is WAITING or (member.stage is SETTLED and follows):
                self.enqueue(member)

    def requeue(self, subscription: Subscription, place: QueueState, updated: bool, edited: bool) -> None:
        """Put it back where a note says that it was."""
        self._enter(subscription, QUEUED)
        self._queue.restore(subscription, place)
        subscription.updated, subscription.edited = updated, edited

    def rest(self, subscription: Subscription) -> None:
        """It leaves the queue, with all that it asks for or with room held for it."""
        self.confirm(subscription)
        if self.state.put_off:
            self.end_putting_off(subscription)
        self._enter(subscription, SETTLED if subscription.nominated_until is None else NOMINATED)
        self._queue.done(subscription.key)

    def wait(self, subscription: Subscription, shortfall: Shortfall | None, *, park: bool = False) -> None:
        """It backs off, and is woken if its shortfall can shrink. Without one, it waits as it did."""
        self.confirm(subscription)
        if not park:
            self._queue.add_unschedulable_if_not_present(subscription)
        elif subscription.key not in self._queue:
            self._queue.park(subscription)
        self._enter(subscription, WAITING)
        subscription.failed_at = 0 if park else self._ledger.version  # a retry must find a reason that is out of date
        if shortfall is not None:
            self.wakeups.wait(subscription, shortfall)

    def park(self, subscription: Subscription, shortfall: Shortfall) -> None:
        """It lacks nothing, so it needs no retry; room that lets it move wakes it."""
        self._queue.done(subscription.key)
        self.wait(subscription, shortfall, park=True)

    def put_off(self, subscription: Subscription, since: float, until: float) -> None:
        """It does not preempt for now."""
        self.state.put_off[subscription] = since
        self._spike_ends.set(subscription.key, until)

    def end_putting_off(self, subscription: Subscription) -> float | None:
        self._spike_ends.cancel(subscription.key)
        return self.state.put_off.pop(subscription, None)

    def insist(self, subscription: Subscription) -> None:
        """It backs off, and nothing cuts that short."""
        self._enter(subscription, QUEUED)
        self._queue.add_unschedulable_if_not_present(subscription, insist=True)

    def search_on(self, subscription: Subscription, search: VictimSearch) -> None:
        """It stays in flight, and has its next slice after the others that are searching."""
        self.confirm(subscription)
        self._enter(subscription, SEARCHING)
        self.state.searches[subscription] = search

    def confirm(self, subscription: Subscription) -> None:
        """What it holds has been judged against the object as it is now."""
        subscription.updated = subscription.edited = False
        if subscription.watched is not subscription.policy:
            subscription.watched = self.watchers.watch(subscription)

    def _enter(self, subscription: Subscription, stage: Stage) -> None:
        state, left = self.state, subscription.stage
        assert stage in stages.TRANSITIONS[left], f"{subscription.key} cannot go from {left} to {stage}"
        subscription.stage = stage
        if left is WAITING and stage is not WAITING:
            self.wakeups.forget(subscription)
        elif left is SEARCHING:
            del state.searches[subscription]
        if state.earmarks and stage in (SETTLED, NOMINATED, UNMANAGED) and subscription in state.earmarks:
            state.earmarks.put(subscription, None)
        if state.keeps and not state.following:
            state.to_note.add(subscription.key)

    def _withdraw(self, subscription: Subscription) -> None:
        """Take it out of the queue and of everything that could put it back."""
        state, key = self.state, subscription.key
        self._enter(subscription, UNMANAGED)
        self._queue.delete(key)
        self.watchers.unwatch(subscription)
        subscription.watched = None
        self.avoid(subscription, frozenset(), frozenset())
        state.doubtful.pop(key, None)
        state.unverified.pop(key, None)
        state.orphans.discard(key)
        state.unmanaged.discard(key)
        state.turns.leave(subscription)
        state.turns.under_way.discard(subscription)
        self.end_putting_off(subscription)
        subscription.rebalance = None

    def _release(self, subscription: Subscription) -> None:
        self.hold(subscription, NOWHERE, "")
        self.hold_nomination(subscription)
        if subscription.move is not None:
            self.hold_move(subscription, None)

    def _book_again(self, subscription: Subscription) -> None:
        for is_nomination, held in enumerate((subscription.placement, subscription.nominated)):
            if held.packed:
                self._book(subscription, is_nomination, held, held, -math.inf)

    def _book(
        self, subscription: Subscription, is_nomination: int, old: Placement, new: Placement, since: float | None = None
    ) -> None:
        namespace, owner = subscription.namespace, 2 * subscription.number + is_nomination
        unit = BY_CLUSTER if subscription.policy.strategy is REPLICATION else BY_REPLICA
        if is_nomination or subscription.policy.gang or subscription.spec is None:
            unit = NEVER if subscription.spec is None else AS_A_WHOLE
        time = self.state.clock() if since is None else since
        self._ledger.book(owner, old, new, namespace, subscription.priority, subscription.seed, unit, time)
        if self.state.ordering.by_namespace:
            self.state.ordering.share_changed(namespace)


def _as_replication(policy: Policy) -> Policy:
    """With no countable feed there is nothing to divide."""
    kept = policy.subscribers, policy.tolerations, policy.scheduler_name
    return Policy(REPLICATION, *kept, ignored=policy.ignored, moves=policy.moves)
