"""The parts that the engine's stages share, and the few steps that more than one of them takes."""

from collections.abc import Callable, Iterable
from operator import attrgetter

from subsched.engine.entry import Entry
from subsched.engine.ordering import Ordering
from subsched.engine.publisher import Publisher
from subsched.engine.registry import Registry
from subsched.engine.stats import Stats
from subsched.engine.store import Keeps, Store
from subsched.engine.wakeups import WakeUps
from subsched.engine.watchers import Watchers
from subsched.fleet.fleet import Fleet
from subsched.model.config import Config
from subsched.model.objects import Event
from subsched.placement.claim import SCHEDULED
from subsched.placement.planner import Planner


class State:
    def __init__(
        self, config: Config, clock: Callable[[], float], following: bool, max_decision_bytes: int, keeps: Keeps
    ) -> None:
        self.config, self.clock, self.following = config, clock, following
        self.stats, self.store = Stats(), Store(keeps is Keeps.CHANGES)
        self.keeps = keeps is not Keeps.DECISIONS  # objects and notes
        self.fleet = Fleet(config.failover_seconds)
        self.fleet.advance(clock())
        self.planner = Planner(self.fleet, config.profiles)
        self.registry = Registry(self.fleet)
        self.ordering = Ordering(config.queue, clock, self.fleet, self.registry)
        self.queue = self.ordering.queue
        self.publisher = Publisher(self.store, self.stats, max_decision_bytes)
        self.wakeups = WakeUps(self.planner, self.ordering)
        self.watchers = Watchers(self.planner, self.registry)
        self.events: dict[str, Event] = {}  # the last good one of each object that is not an entry's `spec`
        self.orphans: set[str] = set()
        self.to_note: set[str] = set()  # subscriptions whose note is out of date
        self.clusters_to_note: set[int] = set()
        # Entries that are owed an attempt, or may be, while there is no queue to put them in. See `recovery`.
        self.doubtful: dict[str, Entry] = {}
        self.unverified: dict[str, Entry] = {}

    def version_of(self, key: str) -> Entry | Event | None:
        """What holds an object's uid and generation, if the object is known."""
        entry = self.registry.entries.get(key)
        return entry if entry is not None and entry.spec is not None else self.events.get(key)

    def forget_object(self, key: str) -> None:
        self.events.pop(key, None)
        self.store.objects.remove(key)

    def touch(self, entry: Entry) -> None:
        """Something has changed that the entry's placement depends on."""
        key = entry.key
        if self.following:
            self.doubtful.pop(key, None)
            self.unverified.pop(key, None)
            (self.unverified if entry.reason == SCHEDULED and is_current(entry) else self.doubtful)[key] = entry
        elif entry.spec is not None:
            if entry.failed_at >= 0:
                self.stop_waiting(entry)
            self.queue.add(entry)
            if self.keeps:
                self.to_note.add(key)

    def touch_all(self, entries: Iterable[Entry]) -> None:
        for entry in sorted(entries, key=attrgetter("key")):  # their order of arrival must not depend on history
            self.touch(entry)

    def stop_waiting(self, entry: Entry) -> None:
        entry.failed_at = -1
        self.wakeups.forget(entry)

    def withdraw(self, entry: Entry) -> None:
        """Take an entry out of the queue and of everything that could put it back."""
        self.stop_waiting(entry)
        self.queue.delete(entry.key)
        self.watchers.unwatch(entry)
        self.watchers.avoid(entry, frozenset())
        self.doubtful.pop(entry.key, None)
        self.unverified.pop(entry.key, None)
        self.orphans.discard(entry.key)
        if not self.following:
            self.to_note.add(entry.key)

    def retire(self, entry: Entry) -> None:
        """End a subscription's placement, and say so."""
        self.withdraw(entry)
        self.registry.release(entry)
        self.publisher.publish_deletion(entry, self.clock())
        entry.basis = ""


def is_current(entry: Entry) -> bool:
    """Whether its last decision is about the object as it is now."""
    decided = entry.decided_uid, entry.decided_generation
    return bool(entry.revision and entry.spec) and (entry.uid, entry.generation) == decided
