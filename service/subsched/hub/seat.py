"""Without Kafka there is no group to say who leads, so the holder of the Lease does."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Self

from subsched.hub.lease import Lease
from subsched.runtime.memory import MemoryBroker
from subsched.runtime.ports import Log


class Seat:
    """A `Broker` whose logs are in memory, and the `Membership` that it gives."""

    def __init__(self, lease: Lease) -> None:
        self._lease, self._memory = lease, MemoryBroker()
        self._is_taken = False
        self._announce: Callable[[], None] = lambda: None

    def log(self, fleet: str) -> Log:
        return self._memory.log(fleet)

    @asynccontextmanager
    async def join(
        self, fleets: Sequence[str], instance: str, on_assignment: Callable[[frozenset[str]], None]
    ) -> AsyncIterator[Self]:
        self._announce = lambda: on_assignment(frozenset(fleets if self._is_taken else ()))
        self._announce()
        yield self

    @contextmanager
    def taken(self) -> Iterator[None]:
        self._is_taken = True
        self._announce()
        try:
            yield
        finally:
            self._is_taken = False
            self._announce()

    async def confirm(self, fleet: str) -> bool:
        return self._is_taken

    def leader(self, fleet: str) -> str | None:
        return self._lease.holder

    def give_up(self, fleet: str) -> None:
        raise AssertionError("a bridge serves one fleet, and the last is never given up")
