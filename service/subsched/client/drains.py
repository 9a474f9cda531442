"""A drain's progress as the decisions show it, for where the scheduler cannot be asked."""

import heapq
from collections.abc import AsyncIterator, Callable, Collection, Iterable

import anyio

from subsched.model.decision import Decision
from subsched.model.reports import DrainReport, Leftover

POLL_SECONDS = 0.5
QUIET_SECONDS = 3.0  # far longer than a leader takes from the end of one move to the start of the next


class DecidedDrain:
    """No decision says that a subscription waits for its turn. But none does unless a step is under way somewhere."""

    def __init__(self, clusters: Collection[str], current: Iterable[Decision], limit: int) -> None:
        self._clusters, self._limit = set(clusters), limit
        self._left: dict[str, dict[str, int]] = {}
        self._stepping: set[str] = set()
        self._replacing: set[str] = set()  # a new copy is starting
        self._moved_at = anyio.current_time()
        for decision in current:
            self._learn(decision)

    def report(self) -> DrainReport:
        replicas = sum(sum(held.values()) for held in self._left.values())
        still = self._left.keys() - self._stepping - self._replacing
        report = DrainReport(sorted(self._clusters), [], replicas, moving=len(self._left) - len(still))
        if self._stepping or anyio.current_time() < self._moved_at + QUIET_SECONDS:
            report.waiting = len(still)
            return report
        report.stuck = len(still)
        for key in heapq.nsmallest(self._limit, still):
            kind, _, name = key.partition("/")
            report.leftovers.append(Leftover(kind, name, self._left[key], None))
        return report

    async def until_at_rest(self, later: AsyncIterator[Decision], tell: Callable[[DrainReport], None]) -> DrainReport:
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._follow, later)
                while not (report := self.report()).is_at_rest:
                    tell(report)
                    await anyio.sleep(POLL_SECONDS)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as errors:  # a caller catches ClientError, not a group
            raise errors.exceptions[0] from None
        return report

    async def _follow(self, later: AsyncIterator[Decision]) -> None:
        async for decision in later:
            self._learn(decision)

    def _learn(self, decision: Decision) -> None:
        key, move = decision.key, decision.move
        if self._left.pop(key, None) is not None or key in self._stepping:
            self._moved_at = anyio.current_time()
        if not self._clusters.isdisjoint(decision.binding_clusters):
            self._left[key] = {name: n for name, n in decision.by_cluster().items() if name in self._clusters}
        (self._stepping.add if move and move.added else self._stepping.discard)(key)
        is_replacing = move is not None and not move.added and _has_new_copy(decision, self._clusters)
        (self._replacing.add if is_replacing else self._replacing.discard)(key)


def _has_new_copy(decision: Decision, draining: set[str]) -> bool:
    """A move that is paused by `minClusters` or `maxClusters` has a `basis`, and waits for room instead."""
    return decision.basis is None and not draining.issuperset(decision.binding_clusters)
