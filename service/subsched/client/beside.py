"""A service that is given beside Kafka. It spares reading a topic through, and is done without where it is away."""

from collections.abc import AsyncIterator, Collection
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING

import anyio

from subsched.client.transport import ClientError, OnProgress
from subsched.model.decision import Decision
from subsched.model.errors import InvalidInput

if TYPE_CHECKING:
    from subsched.client.http import HttpApi

ANSWER_SECONDS = 3.0


class ServiceBeside:
    def __init__(self, server: str, fleet: str, token: str | None, on_progress: OnProgress) -> None:
        self._server, self._fleet, self._token, self._on_progress = server, fleet, token, on_progress

    def open(self) -> AbstractAsyncContextManager["HttpApi"]:
        from subsched.client.http import HttpApi  # httpx is slow to import, and most calls do without

        return HttpApi.open(self._server, self._fleet, self._token, self._on_progress)

    @asynccontextmanager
    async def if_serving(self, *roles: str) -> AsyncIterator["HttpApi | None"]:
        """None unless it answers promptly, and has the fleet from Kafka in one of these roles."""
        async with AsyncExitStack() as stack:
            serving = None
            with suppress(ClientError, InvalidInput):
                api = await stack.enter_async_context(self.open())
                with anyio.move_on_after(ANSWER_SECONDS):
                    status = await api.status()
                    has_it = any(one.name == self._fleet and one.ready and one.role in roles for one in status.fleets)
                    serving = api if has_it and not status.embedded else None
            yield serving

    async def latest(self, keys: Collection[str]) -> dict[str, Decision] | None:
        """None where the leader cannot be asked. A standby may lag behind what a wait has seen."""
        from subsched.client.http import HttpTransport

        with suppress(ClientError, InvalidInput):
            async with self.if_serving("leader") as api:
                return await HttpTransport(api).latest(keys) if api else None
        return None
