"""Waiting for a change or for a time. anyio is imported on first use, since offline callers never wait."""

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import anyio


class Signal:
    """Wakes whoever waits at that moment. Waiters check their condition again, so a cancelled one takes nothing."""

    def __init__(self) -> None:
        self.awaited: anyio.Event | None = None

    def notify(self) -> None:
        if self.awaited is not None:
            self.awaited.set()
            self.awaited = None

    async def wait(self, timeout_seconds: float = math.inf) -> None:
        import anyio

        if self.awaited is None:
            self.awaited = anyio.Event()
        with anyio.move_on_after(timeout_seconds):
            await self.awaited.wait()


async def let_others_run() -> None:
    import anyio.lowlevel

    await anyio.lowlevel.checkpoint()


class ManualClock:
    """A clock that moves only when told to. A queue's `run` follows it, and never sleeps in real time."""

    def __init__(self, now: float = 0.0) -> None:
        self._now = now
        self.moved = Signal()

    def __call__(self) -> float:
        return self._now

    def advance(self, seconds: float) -> None:
        self.advance_to(self._now + seconds)

    def advance_to(self, time: float) -> None:
        if not time >= self._now:
            raise ValueError(f"the clock cannot go from {self._now} to {time}")
        self._now = time
        self.moved.notify()
