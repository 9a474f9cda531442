"""Waiting for plain state to change."""

import math
from collections.abc import Callable

import anyio


class Conditions:
    """Whoever changes the state calls `notify`, which wakes only the tasks whose condition now holds."""

    def __init__(self) -> None:
        self._waiting: dict[anyio.Event, Callable[[], object]] = {}

    def notify(self) -> None:
        for event, holds in self._waiting.items():
            if holds():
                event.set()

    async def until(self, holds: Callable[[], object], timeout_seconds: float = math.inf) -> None:
        """Return once the condition holds, or on the timeout. It does not yield if the condition holds already."""
        if holds():
            return
        with anyio.move_on_after(timeout_seconds):
            while not holds():
                event = anyio.Event()
                self._waiting[event] = holds
                try:
                    await event.wait()
                finally:
                    del self._waiting[event]
