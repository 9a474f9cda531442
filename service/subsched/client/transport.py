"""What a client needs from Kafka or from HTTP. Each raises only ClientError, or InvalidInput for the caller's fault."""

import logging
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol, runtime_checkable

from subsched.client.clusters import ClusterState
from subsched.model.decision import Decision
from subsched.model.history import HistoryPage, HistoryQuery
from subsched.model.objects import Event
from subsched.model.reports import DrainReport

DEFAULT_FLEET = "default"

Remark = Callable[[str], None]  # is given a line that the user should see
# Is told what is being read, how much is done, and of how much if that is known. A read ends with the two equal.
OnProgress = Callable[[str, int, int | None], None]
Followed = tuple[dict[str, Decision], AsyncIterator[Decision]]


def no_progress(what: str, done: int, total: int | None) -> None:
    pass


def log_remark(line: str) -> None:
    logging.getLogger("subsched.client").warning("%s", line)


class ClientError(Exception):
    """The scheduler or its broker is away, or refused a call. The message is one line, and holds no secret."""


class Transport(Protocol):
    async def send(self, events: Sequence[Event]) -> None:
        """Return once the events are in the log, in order by key."""

    async def settle(self, keys: Collection[str]) -> None:
        """Return once the scheduler has acted on all that was sent. Raises InvalidInput if it refused one of `keys`."""

    async def latest(self, keys: Collection[str]) -> dict[str, Decision]:
        """The last decision under each of these keys that has one."""

    def follow(self) -> AbstractAsyncContextManager[Followed]:
        """The last decision under every key, and then each later one."""


@runtime_checkable
class KeyedTransport(Protocol):
    """What a transport adds if it can look for single objects."""

    def follow_keys(self, keys: Collection[str]) -> AbstractAsyncContextManager[Followed]:
        """As `follow`, but the last decisions are only those under these keys."""

    async def namesakes(self, kind: str, names: Collection[str]) -> Collection[str]:
        """The keys of this kind's objects that have one of these names, in any namespace where that can be known."""


@runtime_checkable
class HistoryTransport(Protocol):
    """What a transport adds if it can read the history. One that does not still serves every other call."""

    async def history(self, query: HistoryQuery, limit: int, after: int | None) -> HistoryPage:
        """One page. It may be short or empty, and yet have a `next`."""


@runtime_checkable
class ClusterTransport(Protocol):
    """What a transport adds if it can list the clusters, which cordons and drains need."""

    async def clusters(self) -> list[ClusterState]: ...


@runtime_checkable
class DrainTransport(Protocol):
    """What a transport adds if it can ask the leader. With any other, a drain is followed by its decisions."""

    async def drains(self, clusters: Sequence[str], limit: int) -> DrainReport: ...
