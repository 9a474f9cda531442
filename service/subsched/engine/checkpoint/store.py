"""All that the engine needs to start again, as bytes by section and key, with a journal of what changed."""

from enum import Enum, auto

Snapshot = dict[str, dict[str, bytes]]
Changes = dict[str, dict[str, bytes | None]]

OBJECTS = "objects"  # each object's last good event
DECISIONS = "decisions"  # each subscription's last decision
PREVIOUS = "previous"  # the one before it, which is what a Rejection goes back to
NOTES = "notes"  # what neither topic knows: see `notes`
SECTIONS = OBJECTS, DECISIONS, PREVIOUS, NOTES


class Keeps(Enum):
    """How much of its state an engine keeps as bytes. Each level includes those before it, and costs more."""

    DECISIONS = auto()
    SNAPSHOT = auto()
    CHANGES = auto()


class Section:
    __slots__ = ("changed", "entries", "journalled")

    def __init__(self, journalled: bool) -> None:
        self.journalled = journalled
        self.entries: dict[str, bytes] = {}
        self.changed: dict[str, bytes | None] = {}

    def put(self, key: str, value: bytes) -> None:
        self.entries[key] = value
        if self.journalled:
            self.changed[key] = value

    def remove(self, key: str) -> None:
        if self.entries.pop(key, None) is not None and self.journalled:
            self.changed[key] = None


class Store:
    def __init__(self, journalled: bool) -> None:
        self.sections = {name: Section(journalled) for name in SECTIONS}
        self.objects, self.decisions, self.previous, self.notes = self.sections.values()

    def take_changes(self) -> Changes:
        changes = {name: section.changed for name, section in self.sections.items() if section.changed}
        for name in changes:
            self.sections[name].changed = {}
        return changes

    def snapshot(self) -> Snapshot:
        return {name: section.entries.copy() for name, section in self.sections.items()}
