"""Finds entries from the newest back. It reads the blocks that an index points to, and what no index covers."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import msgspec

from subsched.model.history import (
    HISTORY_FORMAT,
    INDEX_KEY,
    HistoryEntry,
    HistoryIndex,
    HistoryPage,
    HistoryQuery,
    decode_entry,
    decode_index,
)
from subsched.runtime.history.index import BLOCK_OFFSETS, digests
from subsched.runtime.ports import Log, NoHistory, OffsetOutOfRange, Record

MAX_PAGE_READS = 500
MAX_PAGE_BYTES = 4 << 20

_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


async def look_up(log: Log, query: HistoryQuery, limit: int, after: int | None = None) -> HistoryPage:
    """Up to `limit` entries below the offset `after`. A page that took much reading ends early, perhaps empty."""
    first, end = await log.history_offsets()
    if not end:
        raise NoHistory("there is no history: no scheduler has written any, which takes the right to Write its topic")
    search = _Search(log, query, limit, first, end if after is None else min(after, end))
    try:
        await search.run()
    except OffsetOutOfRange:  # retention has just taken the rest
        search.position = first
    return HistoryPage(search.found, search.position if search.position > first else None, search.warning)


class _Search:
    def __init__(self, log: Log, query: HistoryQuery, limit: int, first: int, position: int) -> None:
        self.position = position  # all from here up has been searched
        self.found: list[HistoryEntry] = []
        self.warning = ""
        self._log = log
        self._query = query
        self._digests = digests(query)
        self._since = query.since or 0.0
        self._limit = limit
        self._first = first
        self._reads = self._bytes = 0

    async def run(self) -> None:
        width = BLOCK_OFFSETS
        while self._goes_on():
            if index := await self._scan(self.position - width):
                await self._follow(index)
            width = 1 if index and index.blocks else BLOCK_OFFSETS  # what comes before a block is an index

    def _goes_on(self) -> bool:
        return self.position > self._first and self._reads < MAX_PAGE_READS and not self._is_full()

    def _is_full(self) -> bool:
        return len(self.found) >= self._limit or self._bytes >= MAX_PAGE_BYTES

    async def _follow(self, index: HistoryIndex) -> None:
        for block in reversed(index.blocks):
            if block.time < self._since:
                self.position = self._first
            if not self._goes_on():
                return
            if all(digest in block.names for digest in self._digests):
                self.position = min(self.position, block.end)
                await self._scan(block.start)
            else:
                self.position = min(self.position, block.start)

    async def _scan(self, start: int) -> HistoryIndex | None:
        """Search back to `start`, or to an index if one comes first."""
        start = max(start, self._first)
        if start >= self.position:
            return None
        self._reads += 1
        times: list[float] = []
        index = None
        for record, read in self._readable(await self._log.read_history(start, self.position)):
            self.position = record.offset
            if isinstance(read, HistoryIndex):
                index, start = read, record.offset
                break
            times.append(read.time)
            if self._query.matches(read):
                self.found.append(read)
                self._bytes += len(record.value or b"")
                if self._is_full():
                    return None
        # Not at the first old entry: leaders' clocks differ a little.
        self.position = self._first if times and max(times) < self._since else start
        return index

    def _readable(self, records: Sequence[Record]) -> Iterator[tuple[Record, HistoryEntry | HistoryIndex]]:
        for record in reversed(records):
            read: HistoryEntry | HistoryIndex | None = None
            with suppress(*_UNREADABLE):
                read = (decode_index if record.key == INDEX_KEY else decode_entry)(record.value or b"")
            if read is None or read.format != HISTORY_FORMAT:
                if record.key != INDEX_KEY:
                    self.warning = f"the record at offset {record.offset} is no entry that this release reads"
            elif isinstance(read, HistoryEntry) or read.offset == record.offset:
                yield record, read
