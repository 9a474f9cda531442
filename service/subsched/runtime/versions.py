"""Applies each key's newest version to the engine, and notes where the events topic then says something else."""

from collections.abc import Callable, Mapping

from subsched.engine import Engine
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.runtime.cursor import Cursor
from subsched.runtime.debts import Debts
from subsched.runtime.origins import Origin, Origins
from subsched.runtime.ports import Entries, Record
from subsched.runtime.refusals import Refusals

DEBTS, ORIGINS = "debts", "origins"
REQUESTS = ("Rebalance/", "Rejection/")
MAX_REORDER_SECONDS = 60.0  # how much later than its delete an older version may be written to another partition
FORGOTTEN_AT_ONCE = 1000


class Versions:
    def __init__(
        self, engine: Engine, cursor: Cursor, clock: Callable[[], float], stored: Mapping[str, Entries]
    ) -> None:
        self.objects: Mapping[str, bytes] = engine.state.store.objects.entries
        self.debts = Debts(self.objects, stored.get(DEBTS, {}))
        self.origins = Origins(engine, stored.get(ORIGINS, {}), clock())
        self.refusals = Refusals()
        self.sections = {DEBTS: self.debts.section, ORIGINS: self.origins.section}
        self._engine, self._cursor, self._clock = engine, cursor, clock

    def apply(self, partition: int, record: Record, event: Event) -> None:
        """For an event that states what is. Raises InvalidInput as the engine does."""
        key, objects = event.key, self.objects
        if event.object is None and key.startswith(REQUESTS):
            self.pass_over(partition, record, is_request=record.value is not None)
            return
        is_tracked = len(self._cursor.offsets) > 1
        origin = self.origins.find(key) if is_tracked else None
        is_superseded = is_tracked and self.origins.is_superseded(origin, event, partition, record.timestamp)
        # The good version that was written again is no new report: a silent cluster stays silent.
        is_echo = key in self.debts.keys and objects.get(key) == event.source and self.debts.has(key, partition)
        if is_superseded and key in objects:
            self._engine.recall(event)
        elif origin and not is_superseded and origin.yields_to_early_delete(event, record.timestamp):
            self._engine.apply(Event(key, None))
        elif not is_superseded and not is_echo:
            try:
                self._engine.apply(event)
            except InvalidInput:  # past a limit that only a leader holds to, so a rebuild must not find this record
                self.debts.owe(key, [partition] if record.key else [])
                raise
        held = objects.get(key)
        is_in_force = not is_superseded and held == (None if event.object is None else event.source)
        if self.refusals and is_in_force and not is_echo:
            self.refusals.pop(key, None)
        if record.key:
            is_right = is_in_force or (is_superseded and record.value is None)
            if is_right and (held or record.value is None):
                self.debts.clear(key, partition)
            elif not (is_superseded and held):
                self.debts.owe(key, [partition])
        if is_tracked:
            origin = origin or Origin(partition, record.timestamp, [])
            if is_in_force:
                origin.partition, origin.timestamp = partition, record.timestamp
            elif event.object is None and event.uid and not is_superseded:
                origin.early_delete = event.uid, partition, record.timestamp
            self._track(partition, record, key, origin)
        elif is_in_force:
            self.origins.recent[key] = record.timestamp

    def pass_over(self, partition: int, record: Record, *, is_request: bool = False) -> None:
        """For a record that leaves the objects as they are: one that is refused or skipped, or a request."""
        if not record.key:
            return
        key = record.key.decode(errors="replace")
        if is_request or key in self.objects:
            self.debts.owe(key, [partition])
        elif record.value is None:
            self.debts.clear(key, partition)

    def take_changes(self) -> dict[str, dict[str, bytes | None]]:
        self.origins.forget_deleted(self._cursor.current_at - MAX_REORDER_SECONDS, FORGOTTEN_AT_ONCE)
        if len(self._cursor.offsets) == 1:
            self.origins.forget_recent(self._cursor.probed_at, self._clock())
        changes = {name: section.changed for name, section in self.sections.items() if section.changed}
        for name in changes:
            self.sections[name].changed = {}
        return changes

    def snapshot(self) -> dict[str, dict[str, bytes]]:
        return {name: section.entries.copy() for name, section in self.sections.items()}

    def _track(self, partition: int, record: Record, key: str, origin: Origin) -> None:
        if key not in self.objects:
            # A tombstone expires, and an old version in another partition would then come back.
            if origin.holders is None:
                origin.holders = list(self._cursor.offsets)
            self.debts.owe(key, (other for other in origin.holders if other != partition))
        self.origins.note(key, origin, partition, is_tombstone=record.value is None, now=self._clock())
