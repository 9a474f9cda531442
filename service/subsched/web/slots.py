"""A bound on how many requests do one costly thing at once."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from starlette.exceptions import HTTPException

MAX_WAIT_SECONDS = 30.0


class Slots:
    def __init__(self, count: int, what: str) -> None:
        self._free = anyio.Semaphore(count, fast_acquire=True)
        self._refusal = f"{count} other {what} are under way, and more are waiting: try again later"

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """First come, first served."""
        try:
            with anyio.fail_after(MAX_WAIT_SECONDS):
                await self._free.acquire()
        except TimeoutError:
            raise HTTPException(429, self._refusal, {"retry-after": "2"}) from None
        try:
            yield
        finally:
            self._free.release()
