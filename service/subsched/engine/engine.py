"""The engine's face. `plan`, `simulate`, the service and the fault simulation all drive this one class."""

import math
from collections import Counter
from collections.abc import Callable, Mapping

from subsched.engine import cycle
from subsched.engine.checkpoint.notes import Notes
from subsched.engine.checkpoint.recovery import Recovery
from subsched.engine.checkpoint.store import SECTIONS, Changes, Keeps, Snapshot
from subsched.engine.commit import Commit
from subsched.engine.intake.adoption import adopt
from subsched.engine.intake.capacity import record_capacities
from subsched.engine.intake.events import Intake, is_stale
from subsched.engine.intake.rejections import apply_rejections
from subsched.engine.lookahead import Lookahead, Start, at_once
from subsched.engine.moves.readiness import still_slow
from subsched.engine.moves.shedding import Shedding
from subsched.engine.moves.triggers import Triggers
from subsched.engine.state import State
from subsched.engine.subscription import Subscription
from subsched.fleet.placements import bound_rows
from subsched.model.config import Config
from subsched.model.objects import Cluster, Event, KnownCapacity
from subsched.placement.filters.cache import policies_concerned
from subsched.placement.problem import Outcome

VERIFIED_PER_SETTLE = 128


class Engine:
    """Apply events, `settle`, then `attempt` what the queue gives, and take the decisions.

    With `following`, it tracks another writer through `restore`, `apply` and `learn`, until it is told to `lead`.
    With `short_steps`, each call does a bounded amount of work, and leaves the rest to later calls of `settle`.
    `start` may give the planner another core during `drain`. Nothing is left running when a method returns.
    """

    SECTIONS = SECTIONS

    def __init__(
        self, config: Config | None = None, clock: Callable[[], float] = lambda: 0.0, *, following: bool = False,
        max_decision_bytes: int = 1_000_000, keeps: Keeps = Keeps.CHANGES, short_steps: bool = False,
        start: Start = at_once, history: bool = False,
    ) -> None:  # fmt: skip
        self.state = state = State(config or Config(), clock, following, keeps, short_steps)
        self.queue, self.stats = state.queue, state.stats
        self.decisions: Mapping[str, bytes] = state.store.decisions.entries  # the last of each, encoded
        self._commit = commit = Commit(state, max_decision_bytes, history)
        self._wakeups, self._watchers = commit.wakeups, commit.watchers
        self.waiting = commit.wakeups.waiting
        self._triggers, self._shedding = Triggers(commit), Shedding(commit)
        self._intake = Intake(commit, self._triggers)
        self._notes = Notes(commit, self._intake)
        self._recovery = Recovery(commit, self._intake, self._notes)
        self._lookahead = Lookahead(state, start)
        self._unsettled = False

    def apply(self, event: Event) -> None:
        """A leader raises InvalidInput, and changes nothing, past a limit of the whole fleet. A follower never does."""
        self._unsettled = True
        self._intake.apply(event)

    def is_stale(self, event: Event) -> bool:
        """Whether it is an older generation of what is held, or the delete of another object of that name."""
        known = self.state.version_of(event.key)
        return known is not None and is_stale(event, known.uid, known.generation)

    def recall(self, event: Event) -> None:
        """Take what still holds of an older version that is read late: the capacity that later reports leave out."""
        if type(cluster := event.object) is Cluster and cluster.allocatable:
            self._unsettled = True
            self.state.fleet.put_known_capacity(
                cluster.name, KnownCapacity(cluster.name, cluster.allocatable, event.time)
            )

    def settle(self) -> None:
        """Fire due timers, and queue what the events since the last call concern. Call it again at `next_timer`."""
        self._settle_events()
        state = self.state
        if not state.following:
            self._commit.enqueue_due(state.fleet.now)
            if self._intake.to_release:
                self._intake.release_held_over()
            if state.unverified:
                self._recovery.verify(VERIFIED_PER_SETTLE)
            if state.searches:
                cycle.attempt(self._commit, next(iter(state.searches)))
            self._triggers.run()
            if state.fleet.limits.shrunk_since or self._shedding.next_timer() < math.inf:
                self._shedding.run()
            self._follow_up()
        self._wakeups.run()

    def next_timer(self) -> float | None:
        """When `settle` next has work. Backoff is the queue's own."""
        state, soonest = self.state, self.state.fleet.next_alarm()
        if self._unsettled or self._is_behind:
            return state.clock()
        if not state.following:
            if state.unverified or state.searches or self._wakeups.is_searching or self._triggers.is_behind:
                return state.clock()
            if self._intake.to_release:
                return state.clock()
            soonest = min(soonest, self._commit.next_timer(), self._triggers.next_timer(), self._shedding.next_timer())
            if reserving := self._wakeups.reserving:
                soonest = min(soonest, max(state.clock(), reserving.due_at))
        return None if soonest == math.inf else soonest

    def attempt(self, entry: Subscription) -> None:
        """Try a subscription that was just popped from the queue."""
        if self._unsettled:
            self._settle_events()
        self._attempt(entry)

    def drain(self, limit: int, most_singly: float = math.inf) -> int:
        """Make up to `limit` attempts, and say how many. One made singly takes longer than one that was foreseen."""
        if self._unsettled:
            self.settle()
        state, queue, done = self.state, self.queue, 0
        end = state.work_done() + state.slice_work if state.short_steps else 0
        while done < limit and most_singly > 0 and queue.active_count and not (end and state.work_done() > end):
            made = self._lookahead.attempt_some(limit - done, self._attempt)
            if not made:
                most_singly -= 1
                self._attempt(queue.pop_nowait())
            done += made or 1
        return done

    def sweep(self) -> None:
        """Check the parked again, in the background: no wake-up should be missing, but a reason may be out of date."""
        self._recovery.sweep()

    def take_decisions(self) -> list[tuple[str, bytes | None]]:
        """Keys with encoded decisions or tombstones, in order. They belong in one transaction."""
        if self._unsettled and not self.state.following:
            self.settle()
        decisions, self._commit.outbox = self._commit.outbox, []
        return decisions

    def take_history(self) -> list[tuple[bytes | None, bytes]]:
        """With `history`: of the decisions taken so far, those that have a cause, each after the one before it."""
        history, self._commit.history = self._commit.history, []
        return history

    def take_events(self) -> list[tuple[str, bytes | None]]:
        """Keys with values or tombstones for the events topic: what a rebuild must know, and compaction would lose."""
        events, self.state.own_events = self.state.own_events, {}
        return list(events.items())

    @property
    def notes_due(self) -> int:
        """How many notes `take_changes` has yet to write, which is what it spends its time on."""
        return len(self.state.to_note)

    def take_changes(self) -> Changes:
        """What a checkpoint must add to hold the state that the decisions taken so far led to."""
        self._notes.write()
        return self.state.store.take_changes()

    def snapshot(self) -> Snapshot:
        assert self.state.keeps, "this engine keeps only its decisions"
        self._notes.write()
        return self.state.store.snapshot()

    def restore(self, section: str, entries: Mapping[str, bytes]) -> None:
        """Load part of a snapshot, in the order of `SECTIONS`. The notes are for `lead`."""
        self._unsettled = True
        self._recovery.restore(section, entries)

    def learn(self, key: str, decision: bytes | None) -> None:
        """Take a committed decision, or a tombstone, as a fact."""
        self._unsettled = True
        self._recovery.learn(key, decision)

    def verify(self, limit: int) -> int:
        """Check up to `limit` subscriptions against their decisions. Says how many: 0 when all are checked."""
        self._settle_events()
        return limit if self._is_behind else self._recovery.verify(limit)

    def forget_openings(self) -> None:
        """It has caught up on old events. Clusters that opened on the way may have done so long ago."""
        for row in list(self.state.fleet.openings.by_row):
            self.state.fleet.openings.close(row)

    def lead(self, notes: Mapping[str, bytes] | None = None) -> None:
        """Stop following, once both topics are read to the end. Notes may be stale or missing."""
        if self.state.fleet.lacks_columns:
            self.state.fleet.deal_columns()
        self._settle_events()
        self._notes.read_clusters(notes or {})
        self._settle_events()
        self._recovery.take_over(notes or {})
        fleet = self.state.fleet
        fleet.end_replay()
        self._triggers.led_since = fleet.now
        if self.state.keeps:
            record_capacities(self.state, fleet.clusters.rows.values())
        self.settle()

    def phase_counts(self) -> dict[str, int]:
        return self._commit.phase_counts.copy()

    def orphans(self) -> list[str]:
        """Subscriptions that have a placement, and whose object cannot be found."""
        return sorted(self.state.orphans)

    def frozen(self) -> dict[str, int]:
        """By each profile that is not configured, how many subscriptions name it and have a decision, which stands."""
        names = map(self.state.missing_profile, self.state.unmanaged)
        return dict(sorted(Counter(name for name in names if name is not None).items()))

    @property
    def _is_behind(self) -> bool:
        """Whether it has yet to find some of the subscriptions that a change concerns."""
        return self._watchers.has_suspects or bool(self._intake.readers)

    def _attempt(self, subscription: Subscription, outcome: Outcome | None = None) -> None:
        cycle.attempt(self._commit, subscription, outcome)
        turns = self.state.turns
        if turns.called or turns.in_line or self.state.groups.changed:
            turns.called.discard(subscription)
            self._follow_up()
        if self._wakeups.waiting.groups or self.state.earmarks.has_vacancy:
            self._wakeups.run()

    def _follow_up(self) -> None:
        """Queue those whose group has changed, or whose turn has come."""
        if self.state.groups.changed:
            self._commit.enqueue_group_members()
        if not self._triggers.is_behind:  # the line is in queue order only once all are in it
            self._commit.call_movers()

    def _settle_events(self) -> None:
        state, intake = self.state, self._intake
        self._unsettled = False
        state.fleet.advance(state.clock())
        if intake.readers or intake.new_ceilings:
            intake.resolve_readers()
        self._settle_fleet()
        if state.following:
            intake.others.recount()
            return
        if not (intake.to_adopt or intake.others.stale or intake.rejections or self._watchers.has_suspects):
            return
        to_adopt, intake.to_adopt = intake.to_adopt, []
        for subscription in to_adopt:
            adopt(self._commit, subscription)
        intake.others.recount()  # only now, so that adoption sees what was counted as another's
        rejections, intake.rejections = intake.rejections, {}
        for by_cluster in rejections.values():
            apply_rejections(self._commit, list(by_cluster.values()))
        self._settle_fleet()

    def _settle_fleet(self) -> None:
        state, commit, watchers = self.state, self._commit, self._watchers
        concerned: set[Subscription] = set()
        if state.fleet.changed:
            changes = state.fleet.refresh()
            state.clusters_to_note |= changes.reported
            if state.keeps and not state.following:
                record_capacities(state, changes.reported)
            state.ordering.fleet_changed()
            if self._wakeups.reserving:
                self._wakeups.reserving.fleet_changed(changes)
            for subscription in watchers.avoiding(changes):  # a cluster that changes is no longer avoided
                slow = subscription.slow and still_slow(state, subscription, changes)
                if subscription.avoided.isdisjoint(changes.altered) and slow == subscription.slow:
                    continue
                commit.avoid(subscription, subscription.avoided - changes.altered, slow)
                if subscription.key in self.queue or subscription.watched or subscription.moves == "Auto":
                    concerned.add(subscription)
            if shrunk := changes.altered & state.fleet.limits.shrunk_since.keys():  # a step may have lost its room
                concerned |= {one for one in state.turns.under_way if one.move and shrunk & bound_rows(one.move.added)}
            if changes.standing or changes.nodes:
                is_concerned = policies_concerned(state.fleet, changes.standing)
                watchers.suspect(changes, is_concerned)
            if changes.standing:
                for profile in state.profiles.values():
                    profile.candidates.forget(changes.standing)
                state.groups.clusters_changed(set(changes.standing))
                self._wakeups.waiting.candidates_changed(is_concerned)
        if watchers.has_suspects:
            concerned.update(watchers.concerned())
        for subscription in sorted(concerned, key=lambda one: one.key):  # their arrival must not depend on history
            commit.enqueue(subscription)
