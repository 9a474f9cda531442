"""Checkpoints in dictionaries."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping, Sequence

from anyio import current_time
from anyio.lowlevel import checkpoint

from subsched.runtime.ports import Changes, CheckpointConflict, CheckpointDamaged, Entries, Head, StoreBusy

CHUNK_ENTRIES = 1000
HOLD_SECONDS = 3.0


class MemoryStore:
    def __init__(self) -> None:
        self.stored_head: Head | None = None
        self.sections: dict[str, dict[str, bytes]] = {}
        self.stated_sizes: dict[str, int] = {}
        self._held_until: dict[object, float] = {}  # by load

    async def version(self) -> str | None:
        return self._version()

    async def head(self) -> Head | None:
        self._check_whole()
        return self.stored_head

    async def sizes(self) -> dict[str, int]:
        return self._sizes()

    async def load(self, version: str, sections: Sequence[str]) -> AsyncGenerator[tuple[str, Entries], None]:
        hold = object()
        try:
            for section in sections:
                keys = list(self.sections.get(section, ()))
                for first in range(0, len(keys), CHUNK_ENTRIES):
                    self._check_intact(version)
                    self._held_until[hold] = current_time() + HOLD_SECONDS
                    yield section, {key: self.sections[section][key] for key in keys[first : first + CHUNK_ENTRIES]}
            self._check_intact(version)
        finally:
            self._held_until.pop(hold, None)

    async def write(self, expected: str, head: Head, changes: Changes) -> None:
        await checkpoint()
        if self._version() == head.version:
            return
        self._check_intact(expected)
        self._check_not_held()
        for section, entries in changes.items():
            stored = self.sections.setdefault(section, {})
            for key, value in entries.items():
                if value is None:
                    stored.pop(key, None)
                else:
                    stored[key] = value
        self.stored_head, self.stated_sizes = head, self._sizes()

    async def replace(self, expected: str | None, head: Head, sections: Mapping[str, Entries]) -> None:
        await checkpoint()
        self._check_version(expected)
        self._check_not_held()
        self.sections = {section: dict(entries) for section, entries in sections.items()}
        self.stored_head, self.stated_sizes = head, self._sizes()

    def _version(self) -> str | None:
        return self.stored_head.version if self.stored_head else None

    def _sizes(self) -> dict[str, int]:
        return {section: len(entries) for section, entries in self.sections.items() if entries}

    def _check_intact(self, version: str) -> None:
        self._check_version(version)
        self._check_whole()

    def _check_version(self, expected: str | None) -> None:
        if self._version() != expected:
            raise CheckpointConflict("another checkpoint is stored than was expected")

    def _check_whole(self) -> None:
        if self._sizes() != self.stated_sizes:
            raise CheckpointDamaged("the checkpoint has lost entries")

    def _check_not_held(self) -> None:
        if any(until > current_time() for until in self._held_until.values()):
            raise StoreBusy("the checkpoint is being loaded")


class MemoryCheckpoints:
    def __init__(self) -> None:
        self._stores: dict[str, MemoryStore] = defaultdict(MemoryStore)

    def store(self, fleet: str) -> MemoryStore:
        return self._stores[fleet]
