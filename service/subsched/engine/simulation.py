"""The engine on a virtual clock, which jumps from each event or timer to the next."""

import math
from collections.abc import Callable, Iterable, Iterator

import msgspec

from subsched.engine.checkpoint.store import NOTES, SECTIONS, Keeps, Snapshot
from subsched.engine.engine import Engine
from subsched.engine.lookahead import Start, at_once
from subsched.model.config import Config
from subsched.model.decision import Decision, Reason, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event

ATTEMPTS_PER_BATCH = 4096

OnProgress = Callable[[int, int], None]  # attempts made, and those plus the ones that are due


class Simulation:
    def __init__(
        self, config: Config | None = None, *, trace: bool = False, snapshot: Snapshot | None = None, now: float = 0.0,
        keeps: Keeps = Keeps.SNAPSHOT, start: Start = at_once,
    ) -> None:  # fmt: skip
        self.now = now
        self.engine = Engine(config, lambda: self.now, following=snapshot is not None, keeps=keeps, start=start)
        self._trace = trace
        self._attempts = 0
        self._on_progress: OnProgress | None = None
        if snapshot is not None:
            for section in SECTIONS:
                self.engine.restore(section, snapshot.get(section, {}))
            self.engine.lead(snapshot.get(NOTES))

    def run(self, events: Iterable[Event], on_progress: OnProgress | None = None) -> Iterator[list[bytes]]:
        """Play timed events until only parked subscriptions are left. Yields batches of JSON lines."""
        self._on_progress = on_progress
        yield from self.feed(events)
        yield from self.run_until(math.inf)

    def plan(self, events: Iterable[Event], on_progress: OnProgress | None = None) -> list[Decision]:
        """Apply everything at once, and run until nothing more happens. Gives the last decision of each."""
        for _ in self.run((msgspec.structs.replace(event, time=None) for event in events), on_progress):
            pass
        last = map(decode_decision, self.engine.decisions.values())
        return sorted(last, key=lambda decision: (decision.subscription, decision.kind))

    def feed(self, events: Iterable[Event]) -> Iterator[list[bytes]]:
        """Play timed events, up to the end of the last one's instant."""
        apply = self.engine.apply
        for event in events:
            try:
                if event.time is not None and event.time != self.now:
                    if event.time < self.now:
                        before = f"that of the event before it, {self.now:.15g}"
                        raise InvalidInput(f"time {event.time:.15g} is before {before}")
                    yield from self.run_until(event.time)
                    self.now = event.time
                apply(event)
            except InvalidInput as error:
                raise InvalidInput(f"{event.key}: {error}") from error
        yield from self._instant()

    def run_until(self, end: float) -> Iterator[list[bytes]]:
        """Finish this instant, and play the timers that are due before `end`."""
        engine = self.engine
        while True:
            yield from self._instant()
            timer, retry = engine.next_timer(), engine.queue.next_deadline()
            if end == math.inf and timer is None and retry is not None and self._only_failing_plugins_left():
                return
            soonest = min(math.inf if timer is None else timer, math.inf if retry is None else retry)
            if soonest >= end:
                return
            self.now = max(self.now, soonest)

    def _instant(self) -> Iterator[list[bytes]]:
        engine = self.engine
        while engine.verify(ATTEMPTS_PER_BATCH):
            pass
        engine.settle()
        engine.queue.flush_backoff()
        while True:
            if lines := self._traced_batch() if self._trace else self._batch():
                yield lines
            if not engine.queue.active_count:
                return
            if self._on_progress:
                self._on_progress(self._attempts, self._attempts + engine.queue.active_count)

    def _batch(self) -> list[bytes]:
        self._attempts += self.engine.drain(ATTEMPTS_PER_BATCH)
        return self._decided()

    def _traced_batch(self) -> list[bytes]:
        queue, lines = self.engine.queue, self._decided()
        while queue.active_count and len(lines) < ATTEMPTS_PER_BATCH:
            entry = queue.pop_nowait()
            kind, _, name = entry.key.partition("/")
            trace = {"trace": "attempt", "time": self.now, "kind": kind, "subscription": name}
            lines.append(msgspec.json.encode(trace | {"attempt": queue.attempts(entry.key)}))
            self.engine.attempt(entry)
            self._attempts += 1
            lines += self._decided()
        return lines

    def _decided(self) -> list[bytes]:
        return [decision for _, decision in self.engine.take_decisions() if decision is not None]

    def _only_failing_plugins_left(self) -> bool:
        """They are never parked, so a run ends once each has failed after the longest backoff."""
        state, queue = self.engine.state, self.engine.queue
        settings = state.config.queue
        longest = math.log2(max(1, settings.max_backoff_seconds / settings.initial_backoff_seconds)) + 2
        return self.engine.stats.attempts["error"] > 0 and all(
            queue.attempts(key) >= longest and state.subscriptions[key].reason in (Reason.PLUGIN, Reason.PREEMPTED)
            for key in queue.keys("backoff")
        )
