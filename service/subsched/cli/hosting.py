"""What `serve` and `demo` share: one event loop for the service and its HTTP server, which a signal ends cleanly."""

import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from subsched.cli.connection import STOP_SIGNALS
from subsched.cli.errors import Failure
from subsched.model.config import Config
from subsched.web.address import Address

if TYPE_CHECKING:
    from subsched.runtime.service import Service
    from subsched.web.tokens import Tokens

Task = Callable[[], Coroutine[Any, Any, None]]

HTTP_OFF = "off"
DEFAULT_HTTP = "127.0.0.1:8080"


@dataclass(frozen=True)
class Host:
    """This process as others see it. It is set up before the engine loads, so that a taken port fails at once."""

    listener: socket.socket | None
    instance: str
    tokens: "Tokens"

    @classmethod
    def open(cls, http: str, instance: str | None = None) -> Self:
        from subsched.web.tokens import Tokens

        tokens = Tokens()
        if http == HTTP_OFF:
            return cls(None, instance or f"{socket.gethostname()}:{os.getpid()}", tokens)
        listener = Address.parse(http).listen()
        return cls(listener, instance or Address.of(listener).url, tokens)

    async def run(self, service: "Service", config: Config, *, embedded: bool, beside: Task | None = None) -> None:
        """Run the service until it is stopped, by a signal or otherwise. What runs `beside` it is then cancelled."""
        import anyio

        from subsched.runtime.losses import EventsLost
        from subsched.web.app import App
        from subsched.web.server import serving

        async with AsyncExitStack() as stack:
            signals = stack.enter_context(anyio.open_signal_receiver(*STOP_SIGNALS))
            tasks = await stack.enter_async_context(anyio.create_task_group())
            stack.callback(tasks.cancel_scope.cancel)

            async def stop_on_signal() -> None:
                async for _ in signals:
                    service.stop()

            tasks.start_soon(stop_on_signal)
            if beside:
                tasks.start_soon(beside)
            if self.listener:
                app = App(service, config, instance=self.instance, embedded=embedded)
                await stack.enter_async_context(serving(app, self.listener, self.tokens))
            try:
                await service.run()
            except EventsLost as error:
                raise Failure(str(error)) from error


def exit_on_signal() -> None:
    """Until the service runs there is nothing to save, and being told to stop is no failure."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: os._exit(0))


def run_loop(main: Callable[[], Awaitable[None]]) -> None:
    import anyio

    anyio.run(main, backend_options={"use_uvloop": sys.platform != "win32"})
