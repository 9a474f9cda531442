"""The committed decisions that a fleet's stream readers have yet to be sent. They are kept once, for all readers."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import anyio
import anyio.lowlevel

from subsched.runtime.context import Decisions as Records

MAX_BACKLOG_BYTES = 64 << 20
RECORD_OVERHEAD_BYTES = 128  # what Python takes for one, beside its value


class _Commit(NamedTuple):
    records: Records
    size_bytes: int


class Reader:
    def __init__(self, position: int, cut_off: Callable[[], None]) -> None:
        self.position = position  # the number of the next commit that it takes
        self.cut_off = cut_off


class Feed:
    """A reader that falls too far behind is cut off, and never waited for."""

    def __init__(self) -> None:
        self.readers: set[Reader] = set()
        self.size_bytes = 0
        self._commits: deque[_Commit] = deque()
        self._first = 0
        self._grown = anyio.Event()

    @property
    def end(self) -> int:
        return self._first + len(self._commits)

    def add(self, records: Records) -> None:
        if not self.readers:
            return
        self._drop_below(min(reader.position for reader in self.readers))
        while self.size_bytes > MAX_BACKLOG_BYTES:
            self._drop_below(self._first + 1)
        for reader in [each for each in self.readers if each.position < self._first]:
            self.readers.remove(reader)
            reader.cut_off()
        size_bytes = sum([len(value) for _, value in records if value]) + RECORD_OVERHEAD_BYTES * len(records)
        self._commits.append(_Commit(records, size_bytes))
        self.size_bytes += size_bytes
        self._grown.set()
        self._grown = anyio.Event()

    @contextmanager
    def reading(self, cut_off: Callable[[], None]) -> Iterator[Reader]:
        reader = Reader(self.end, cut_off)
        self.readers.add(reader)
        try:
            yield reader
        finally:
            self.readers.discard(reader)
            if not self.readers:
                self._drop_below(self.end)

    def take(self, reader: Reader) -> Iterator[tuple[str, bytes | None]]:
        """What has been committed by now. The reader moves on as it is iterated."""
        for position in range(reader.position, self.end):
            if reader not in self.readers:
                return
            reader.position = position + 1
            yield from self._commits[position - self._first].records

    def keys_from(self, position: int) -> Iterator[str]:
        commits = list(islice(self._commits, max(0, position - self._first), None))
        return (key for commit in commits for key, _ in commit.records)

    async def wait(self, reader: Reader) -> None:
        await (self._grown.wait() if reader.position == self.end else anyio.lowlevel.checkpoint())

    def _drop_below(self, position: int) -> None:
        while self._first < position:
            self.size_bytes -= self._commits.popleft().size_bytes
            self._first += 1
