"""A bound on the share of the event loop that HTTP takes from scheduling.

A commit needs a dozen turns of the loop, and at each it waits for whatever else is ready to run. So requests run in
rounds of about a millisecond, however many there are. While scheduling has work, a rest follows each round.

A request is stepped from one await to the next, and each step is timed. So no handler has to know of this: it only
has to await now and then. What it starts in another task or thread is not counted.
"""

import asyncio
import math
import time
import types
from collections.abc import Awaitable, Callable, Generator, Hashable
from itertools import chain, islice, zip_longest
from typing import Any

from subsched.runtime.context import SLICE_SECONDS
from subsched.runtime.service import Service

ROUND_SECONDS = 0.001
SHORT_STEP_SECONDS = 0.00025  # says how many to wake for a round
BUSY_SECONDS = 0.25  # since scheduling last did anything


class Activity:
    """Tells whether scheduling has work, from its counters. A standby has no decision to be late with."""

    def __init__(self, service: Service) -> None:
        self._fleets = service.fleets.values()
        self._count = 0
        self._changed_at = -math.inf

    def is_busy(self) -> bool:
        led = (fleet.counters for fleet in self._fleets if fleet.status().role == "leader")
        count = sum(counters.events + counters.decisions for counters in led)
        if count != self._count:
            self._count, self._changed_at = count, time.monotonic()
        return time.monotonic() - self._changed_at < BUSY_SECONDS


class Pacer:
    """Lanes take turns, so that a crowd in one does not starve another."""

    def __init__(
        self,
        is_busy: Callable[[], bool],
        share: float,
        max_rest_seconds: float,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._is_busy = is_busy
        self._share = share
        self._max_rest_seconds = max_rest_seconds
        self._clock = clock
        self._waiters_by_lane: dict[Hashable, dict[asyncio.Event, None]] = {}  # both in the order of their turns
        self._allowed_seconds = ROUND_SECONDS
        self._spent_seconds = 0.0
        self._round_is_ending = False  # until the next begins

    @types.coroutine
    def run(self, awaitable: Awaitable[None], lane: Hashable) -> Generator[Any, None, None]:
        """What has begun has a lane of its own, so that it ends and frees its memory however many more arrive."""
        work = awaitable.__await__()
        error: BaseException | None = None
        has_begun = has_turn = False
        while True:
            try:
                if error is None and not has_turn:
                    yield from self.turn((lane, has_begun)).__await__()
            except BaseException as raised:
                error = raised
            started, has_begun = self._clock(), True
            try:
                awaited = work.send(None) if error is None else work.throw(error)
            except StopIteration:
                return
            finally:
                error = None
                self.charge(self._clock() - started)
            # A bare checkpoint need not wait for the loop, whose turns are long while it schedules.
            if not (has_turn := awaited is None and self._has_time()):
                try:
                    yield awaited
                except BaseException as raised:
                    error = raised

    async def turn(self, lane: Hashable) -> None:
        if self._has_time() and not self._waiters_by_lane:
            return
        called = asyncio.Event()
        waiters = self._waiters_by_lane.setdefault(lane, {})
        waiters[called] = None
        try:
            while await called.wait() and not self._has_time():
                called.clear()  # it keeps its place
        finally:
            del waiters[called], self._waiters_by_lane[lane]
            if waiters:
                self._waiters_by_lane[lane] = waiters

    def charge(self, seconds: float) -> None:
        self._spent_seconds += seconds
        if not self._round_is_ending:
            self._round_is_ending = True
            asyncio.get_running_loop().call_soon(self._end_round)

    def _has_time(self) -> bool:
        return self._spent_seconds < self._allowed_seconds

    def _end_round(self) -> None:
        rest_seconds = min(self._spent_seconds * (1 / self._share - 1), self._max_rest_seconds)
        self._allowed_seconds = self._spent_seconds = 0.0
        if self._is_busy():
            asyncio.get_running_loop().call_later(rest_seconds, self._begin_round, self._clock() + rest_seconds)
        else:
            self._begin_round(self._clock())

    def _begin_round(self, due: float) -> None:
        """A round that scheduling has kept waiting is longer, so that the share holds for both sides."""
        owed_seconds = min(self._share * (self._clock() - due), SLICE_SECONDS)
        self._allowed_seconds = self._spent_seconds + max(ROUND_SECONDS, owed_seconds)
        self._round_is_ending = False
        in_order = filter(None, chain.from_iterable(zip_longest(*self._waiters_by_lane.values())))
        for called in islice(in_order, math.ceil(max(ROUND_SECONDS, owed_seconds) / SHORT_STEP_SECONDS)):
            called.set()
        if self._waiters_by_lane:
            self.charge(0)  # the round ends after those who were called have run
