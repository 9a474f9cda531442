"""The logs of all fleets, and the group that hands them out."""

import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from subsched.runtime.memory.log import MemoryLog


@dataclass(eq=False)
class Member:
    broker: "MemoryBroker"
    fleets: Sequence[str]
    instance: str
    on_assignment: Callable[[frozenset[str]], None]

    async def confirm(self, fleet: str) -> bool:
        return self.broker.leaders.get(fleet) is self

    def leader(self, fleet: str) -> str | None:
        member = self.broker.leaders.get(fleet)
        return member.instance if member else None

    def give_up(self, fleet: str) -> None:
        self.fleets = [name for name in self.fleets if name != fleet]
        self.broker.rebalance()


class MemoryBroker:
    def __init__(self, partitions: int = 1, clock: Callable[[], float] = time.time) -> None:
        self.members: list[Member] = []
        self.leaders: dict[str, Member] = {}
        self._partitions = partitions
        self._clock = clock
        self._logs: dict[str, MemoryLog] = {}

    def log(self, fleet: str) -> MemoryLog:
        if fleet not in self._logs:
            self._logs[fleet] = MemoryLog(fleet, self._partitions, self._clock)
        return self._logs[fleet]

    @asynccontextmanager
    async def join(
        self, fleets: Sequence[str], instance: str, on_assignment: Callable[[frozenset[str]], None]
    ) -> AsyncIterator[Member]:
        member = Member(self, fleets, instance, on_assignment)
        self.members.append(member)
        self.rebalance()
        try:
            yield member
        finally:
            self.members.remove(member)
            self.rebalance()

    def rebalance(self) -> None:
        self.leaders = {
            fleet: one for fleet, one in self.leaders.items() if one in self.members and fleet in one.fleets
        }
        counts = Counter(self.leaders.values())
        for fleet in sorted({fleet for member in self.members for fleet in member.fleets}):
            idlest = min((member for member in self.members if fleet in member.fleets), key=counts.__getitem__)
            holder = self.leaders.get(fleet)
            if holder is None or counts[holder] > counts[idlest] + 1:
                self.leaders[fleet] = idlest
                counts = Counter(self.leaders.values())
        for member in self.members:
            member.on_assignment(frozenset(fleet for fleet, leader in self.leaders.items() if leader is member))
