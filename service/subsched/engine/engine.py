"""The engine's face. `plan`, `simulate`, the service and the fault simulation all drive this one class."""

import math
from collections.abc import Callable, Mapping

from subsched.engine import cycle
from subsched.engine.adoption import adopt
from subsched.engine.entry import Entry
from subsched.engine.intake import Intake
from subsched.engine.newcomers import Newcomers, Start, at_once
from subsched.engine.notes import Notes
from subsched.engine.recovery import Recovery
from subsched.engine.rejections import apply_rejections
from subsched.engine.state import State
from subsched.engine.store import SECTIONS, Changes, Keeps, Snapshot
from subsched.model.config import Config
from subsched.model.objects import Event

VERIFIED_PER_SETTLE = 128


class Engine:
    """Apply events, `settle`, then `attempt` what the queue gives, and take the decisions.

    With `following`, it tracks another writer through `restore`, `apply` and `learn`, until it is told to `lead`.
    With `short_steps`, it finds those that a change in a large fleet concerns over several calls of `settle`.
    `start` may give the newcomers' kernel another core. Nothing is left running when a method returns.
    """

    SECTIONS = SECTIONS

    def __init__(
        self,
        config: Config | None = None,
        clock: Callable[[], float] = lambda: 0.0,
        *,
        following: bool = False,
        max_decision_bytes: int = 1_000_000,
        keeps: Keeps = Keeps.CHANGES,
        short_steps: bool = False,
        start: Start = at_once,
    ) -> None:
        self.state = state = State(config or Config(), clock, following, max_decision_bytes, keeps)
        state.watchers.marks_in_steps = short_steps
        self.queue, self.stats = state.queue, state.stats
        self.decisions: Mapping[str, bytes] = state.store.decisions.entries  # the last of each, encoded
        self._intake = Intake(state)
        self._notes = Notes(state, self._intake)
        self._recovery = Recovery(state, self._intake, self._notes)
        self._newcomers = Newcomers(state, start)
        self._unsettled = False

    def apply(self, event: Event) -> None:
        """Raises InvalidInput, and changes nothing, past a limit of the whole fleet."""
        self._unsettled = True
        self._intake.apply(event)

    def settle(self) -> None:
        """Fire due timers, and queue what the events since the last call concern. Call it again at `next_timer`."""
        self._settle_events()
        state = self.state
        if not state.following:
            while (end := state.registry.next_grace_end()) is not None and end <= state.fleet.now:
                state.touch(state.registry.pop_grace_end())
            self._recovery.verify(VERIFIED_PER_SETTLE)
        state.wakeups.run()

    def next_timer(self) -> float | None:
        """When `settle` next has work. Backoff is the queue's own."""
        state = self.state
        if self._unsettled or state.watchers.has_suspects or (state.unverified and not state.following):
            return state.clock()
        if state.following:
            return state.fleet.next_alarm()
        return min(
            (t for t in (state.fleet.next_alarm(), state.registry.next_grace_end()) if t is not None), default=None
        )

    def attempt(self, entry: Entry) -> None:
        """Try an entry that was just popped from the queue."""
        state = self.state
        if self._unsettled:
            self._settle_events()
        cycle.attempt(state, entry)
        wakeups = state.wakeups
        if wakeups.baton is entry:
            wakeups.baton = None
        wakeups.run()

    def drain(self, limit: int, most_singly: float = math.inf) -> int:
        """Make up to `limit` attempts, and say how many. One made singly takes ten times as long as one in a run."""
        if self._unsettled:
            self.settle()
        queue, done = self.queue, 0
        while done < limit and most_singly > 0 and queue.active_count:
            placed = self._newcomers.place(limit - done)
            if not placed:
                most_singly -= 1
                self.attempt(queue.pop_nowait())
            done += placed or 1
        return done

    def sweep(self) -> None:
        """Check the parked again, in the background: no wake-up should be missing, but a reason may be out of date."""
        self._recovery.sweep()

    def take_decisions(self) -> list[tuple[str, bytes | None]]:
        """Keys with encoded decisions or tombstones, in order. They belong in one transaction."""
        if self._unsettled and not self.state.following:
            self.settle()
        publisher = self.state.publisher
        decisions, publisher.outbox = publisher.outbox, []
        return decisions

    @property
    def notes_due(self) -> int:
        """How many notes `take_changes` has yet to write, which is what it spends its time on."""
        return len(self.state.to_note)

    def take_changes(self) -> Changes:
        """What a checkpoint must add to hold the state that the decisions taken so far led to."""
        self._write_notes()
        return self.state.store.take_changes()

    def snapshot(self) -> Snapshot:
        assert self.state.keeps, "this engine keeps only its decisions"
        self._write_notes()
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
        return limit if self.state.watchers.has_suspects else self._recovery.verify(limit)

    def lead(self, notes: Mapping[str, bytes] | None = None) -> None:
        """Stop following, once both topics are read to the end. Notes may be stale or missing."""
        self._settle_events()
        self._notes.read_clusters(notes or {})
        self._settle_events()
        self._recovery.take_over(notes or {})
        self.settle()

    def phase_counts(self) -> dict[str, int]:
        return self.state.publisher.phase_counts.copy()

    def orphans(self) -> list[str]:
        """Subscriptions that have a placement, and whose object cannot be found."""
        return sorted(self.state.orphans)

    def _settle_events(self) -> None:
        state, intake = self.state, self._intake
        self._unsettled = False
        state.fleet.advance(state.clock())
        self._settle_fleet()
        if state.following or not (intake.to_adopt or intake.rejections or state.watchers.has_suspects):
            return
        to_adopt, intake.to_adopt = intake.to_adopt, []
        for entry in to_adopt:
            adopt(state, entry)
        rejections, intake.rejections = intake.rejections, {}
        for by_cluster in rejections.values():
            apply_rejections(state, list(by_cluster.values()))
        self._settle_fleet()

    def _settle_fleet(self) -> None:
        state = self.state
        concerned: list[Entry] = []
        if state.fleet.changed:
            changes = state.fleet.refresh()
            state.clusters_to_note |= changes.reported
            state.ordering.fleet_changed()
            forgiving = state.watchers.forgive(changes)
            state.to_note.update(entry.key for entry in forgiving)
            state.watchers.suspect(changes)
            concerned = [entry for entry in forgiving if entry.key in self.queue or entry.watched]
        if state.watchers.has_suspects:
            concerned += state.watchers.concerned()
        if concerned:
            state.touch_all(set(concerned))

    def _write_notes(self) -> None:
        if not self.state.following:
            self._notes.write()
