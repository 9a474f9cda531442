"""What the service needs from the world: a log, a group that hands out fleets, and a checkpoint store.

Kafka and Redis implement these, and so does `memory`. Three rules hold for every implementation:

- No call waits for ever. It returns, or raises one of the errors below; a library's own errors never leak.
- Any call may be cancelled, and leaving a context cleans up in bounded time, even when cancelled.
- No call holds the event loop for long, however much data it is given.
"""

from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from enum import StrEnum
from typing import Protocol

from msgspec import Struct

MIN_HISTORY_RECORD_BYTES = 32_000


class LogError(Exception):
    """The log is away or refused a call. The message is one line for an operator, and holds no secret."""


class Fenced(LogError):
    """A newer writer has taken the fleet."""


class Denied(LogError):
    """This user lacks a right to a topic."""


class NoHistory(LogError):
    """The fleet has no history. The message says why."""


class TopicMissing(LogError):
    """The events or the decisions topic does not exist."""


class OffsetOutOfRange(LogError):
    """A reader's position is no longer, or not yet, in its partition."""


class StoreError(Exception):
    """The checkpoint store is away or full. A write that raises this may have been applied, or may yet be."""


class StoreBusy(StoreError):
    """A write was refused, because the checkpoint is being loaded."""


class StoreShared(StoreError):
    """Another deployment keeps its checkpoint under the same keys."""


class CheckpointConflict(Exception):
    """The stored checkpoint is not the version that the caller expects."""


class CheckpointDamaged(Exception):
    """The stored checkpoint is not whole, or cannot be read."""


class Topic(StrEnum):
    EVENTS = "events"
    DECISIONS = "decisions"
    DEAD_LETTERS = "dead-letters"
    HISTORY = "history"  # it may be missing, and only its first partition is used


Offsets = dict[int, int]  # by partition: the offset of the next record


def covers(offsets: Offsets, others: Offsets) -> bool:
    return all(offsets.get(partition, 0) >= offset for partition, offset in others.items())


class Record(Protocol):
    """A stored record. aiokafka's ConsumerRecord is one as it stands."""

    @property
    def offset(self) -> int: ...
    @property
    def timestamp(self) -> int: ...  # milliseconds since the epoch
    @property
    def key(self) -> bytes | None: ...
    @property
    def value(self) -> bytes | None: ...


class UnreadableBatch(Struct):
    """A `Record` that stands for a batch whose own records cannot be had, so that a reader gets past it."""

    offset: int
    timestamp: int
    cause: str
    key: bytes | None = None
    value: bytes | None = b""


class Fetched(Struct):
    """The next records of one partition, in order. There may be none, where the position only passed markers."""

    partition: int
    records: Sequence[Record]
    next_offset: int


class Message(Struct, gc=False):
    """A record to be written."""

    key: bytes | None
    value: bytes | None


class Mend(Struct, gc=False):
    """A record that the leader writes to the events topic."""

    key: bytes
    value: bytes | None
    partition: int | None = None  # by default, the key's own
    timestamp: int | None = None  # by default, now


class Committed(Struct, frozen=True):
    offsets: Offsets  # the last `consumed` that a writer committed; partitions with none are left out
    mark: str  # what it said with them


class LogInfo(Struct, frozen=True):
    identity: str  # `name@id name@id`, of the events and the decisions topic; a topic that is made anew has a new id
    events_topic: str
    tombstone_retention_seconds: float  # the shorter of the events' and the decisions'; inf without compaction
    max_decision_bytes: int  # a record whose key and value total no more than this is accepted
    max_dead_letter_bytes: int


class HistoryTail(Struct):
    """Where a writer's next history record goes. It moves with each commit, past the transaction's marker."""

    next_offset: int = 0
    max_record_bytes: int = 0  # for key and value; at least MIN_HISTORY_RECORD_BYTES
    problem: str = ""  # why this writer may be given no history, else empty


class Reader(Protocol):
    async def read(self, max_records: int, wait_seconds: float) -> list[Fetched]:
        """Return committed records as soon as there are any, or nothing after `wait_seconds`.

        Positions that moved past markers, aborted or compacted records are reported too, and promptly: by following
        `next_offset` a caller always reaches `end_offsets`. An outage may look like an idle topic.
        Raises OffsetOutOfRange rather than skip.
        """


class Writer(Protocol):
    history: HistoryTail
    max_event_bytes: int  # for the key and value of a `Mend`; 0 where it may not write events

    async def commit(
        self,
        decisions: Sequence[tuple[str, bytes | None]],
        dead_letters: Sequence[Message],
        consumed: Offsets | None,
        history: Sequence[Message] = (),
        mark: str = "",
    ) -> Offsets:
        """Write all of this in one transaction; `consumed` and its `mark` become what the fleet has `committed`.

        A key always goes to the same partition, in order. Returns, for each partition of the decisions topic that was
        written to, the offset after the last record written. At least one argument is not empty, so success proves
        that the writer was not fenced. After an error or a cancellation the outcome is unknown, and the writer spent.
        It fails rather than write to a decisions topic that was made after the writer was opened.
        """

    async def mend(self, mends: Sequence[Mend], read: Offsets, counts: Callable[[Record], bool]) -> bool:
        """Append all of these to the events topic, or none if a record that `counts` has such a key, from `read` on.

        Says which. Errors are as for `commit`, and the two must not overlap.
        """


class Producer(Protocol):
    async def send(self, events: Sequence[Message]) -> Offsets:
        """Append to the events topic, each key in order on its own partition, and wait until all is acknowledged.

        Returns, for each partition written to, the offset after the last record written.
        """


class Log(Protocol):
    """One fleet's topics. Each may have several partitions."""

    async def prepare(self) -> LogInfo:
        """Create the missing topics but the history, warn of harmful settings (once), and `describe`."""

    async def describe(self) -> LogInfo:
        """Ask afresh. Creates nothing."""

    async def identity(self) -> str:
        """As in `describe`, but cheap. Raises TopicMissing."""

    async def start_offsets(self, topic: Topic) -> Offsets:
        """Where each partition begins. Retention moves this; compaction does not."""

    async def end_offsets(self, topic: Topic) -> Offsets:
        """The last stable offset of each partition, new partitions included. Always a round trip: it is the probe."""

    async def committed(self) -> Committed:
        """Deleting the events topic deletes these too."""

    async def committed_offsets(self) -> Offsets: ...

    async def history_offsets(self) -> tuple[int, int]:
        """Where the history begins and ends. Raises NoHistory if its topic is missing."""

    async def read_history(self, start: int, end: int) -> Sequence[Record]:
        """The committed records in this short range of `history_offsets`. Raises OffsetOutOfRange rather than skip."""

    def reader(self, topic: Topic, offsets: Offsets) -> AbstractAsyncContextManager[Reader]:
        """Read exactly these partitions, from these offsets, in no group."""

    def writer(self) -> AbstractAsyncContextManager[Writer]:
        """Fence every earlier writer of the fleet, and create the history topic if that is needed and allowed.

        Once entered, their transactions have ended for good, and `end_offsets` and `committed_offsets` cover all that
        they committed. Once left, this writer does nothing more in the background: above all, it never fences again.
        """

    def producer(self) -> AbstractAsyncContextManager[Producer]: ...


class Membership(Protocol):
    """An instance's place in the group. It only advises who should lead: safety comes from the writer's fence."""

    async def confirm(self, fleet: str) -> bool:
        """Whether the group, asked now, still gives this instance the fleet. False also where it cannot be asked.

        It keeps a leader that wakes from a pause from fencing its successor.
        """

    def leader(self, fleet: str) -> str | None:
        """The name of the instance that has the fleet, as last heard."""

    def give_up(self, fleet: str) -> None:
        """Stop offering to run this fleet, so that another instance gets it. It is not the last."""


class Broker(Protocol):
    def log(self, fleet: str) -> Log: ...

    def join(
        self, fleets: Sequence[str], instance: str, on_assignment: Callable[[frozenset[str]], None]
    ) -> AbstractAsyncContextManager[Membership]:
        """Stay in the group, rejoining after any outage, until the context is left; then leave it at once.

        Entering does not wait for the group. `on_assignment` gets all of this instance's fleets after each completed
        rebalance, and is not called when one begins, so a fleet that is kept is never interrupted. Fleets are spread
        evenly, and stay where they are as far as that allows. `instance` is any text, such as an HTTP address.
        """


Entries = Mapping[str, bytes]
Changes = Mapping[str, Mapping[str, bytes | None]]  # by section and key; None deletes


class Head(Struct, frozen=True, rename="camel"):
    """What a checkpoint is a checkpoint of. It is stored as JSON."""

    format: int
    version: str  # never used twice, so that a store that was rolled back cannot match by chance
    log: str  # LogInfo.identity
    events: Offsets
    decisions: Offsets
    time: float  # the state holds every record that was written before this


class CheckpointStore(Protocol):
    """One fleet's checkpoint: a head, and named sections that map keys to bytes. It may lose acknowledged writes."""

    async def version(self) -> str | None:
        """The stored version, even of a damaged checkpoint; None where there is none. It is what `replace` expects."""

    async def head(self) -> Head | None:
        """Raises CheckpointDamaged if it is unreadable, or if a section has lost entries, as by eviction."""

    async def sizes(self) -> dict[str, int]:
        """The number of entries in each section that has any."""

    def load(self, version: str, sections: Sequence[str]) -> AsyncGenerator[tuple[str, Entries], None]:
        """Yield these sections of that version, in this order, in chunks of about a thousand entries, each key once.

        So that a load can finish beside a busy leader, `write` and `replace` raise StoreBusy meanwhile. That hold ends
        with the generator, lapses a few seconds after its last step, and is done without where the store is full.
        Raises CheckpointConflict or CheckpointDamaged, at the latest in place of ending, unless what was yielded is
        the whole of those sections at that version.
        """

    async def write(self, expected: str, head: Head, changes: Changes) -> None:
        """Apply the changes (perhaps none, perhaps 100,000) and the head at once, on top of version `expected`.

        Succeeds without effect if `head.version` is stored already, so it can be repeated. Raises CheckpointConflict
        on any other version or none, and CheckpointDamaged if the checkpoint is not whole; both leave it untouched.
        """

    async def replace(self, expected: str | None, head: Head, sections: Mapping[str, Entries]) -> None:
        """Stage a whole checkpoint in chunks, then swap it in at once if `version()` is still `expected`.

        Else raises CheckpointConflict. The old one stays in force until the swap, concurrent calls do not mix, and
        what an interrupted call staged is removed in time.
        """


class Checkpoints(Protocol):
    def store(self, fleet: str) -> CheckpointStore: ...
