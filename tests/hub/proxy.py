"""A plain HTTP proxy in front of the API server, which a test can have refuse or hold back requests."""

import asyncio
import threading
import time
from contextlib import suppress

import aiohttp
from aiohttp import web

from infra.process import HOST, free_port


class Proxy:
    def __init__(self, server):
        self._server, self._port = server, free_port()
        self.url = f"http://{HOST}:{self._port}"
        self.patches = []  # the time and the subscription of each that was asked for
        self.refuse_patch = lambda name: None  # or a status, with Retry-After if that is a pair
        self.holds_watches = False  # those under way end, and new ones wait
        self.expired_watches = 0

    def __enter__(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._serve(started)])
        self._thread.start()
        started.wait()
        return self

    def __exit__(self, *_):
        self._stop()
        self._thread.join()

    async def _serve(self, started):
        stopped, loop = asyncio.Event(), asyncio.get_running_loop()
        self._stop = lambda: loop.call_soon_threadsafe(stopped.set)
        runner = web.ServerRunner(web.Server(self._handle, handler_cancellation=True), shutdown_timeout=0.1)
        async with aiohttp.ClientSession() as self._session:
            await runner.setup()
            await web.TCPSite(runner, HOST, self._port).start()
            started.set()
            await stopped.wait()
            await runner.cleanup()

    async def _handle(self, request):
        if request.path.endswith("/status"):
            name = request.path.split("/")[-2]
            self.patches.append((time.monotonic(), name))
            if refusal := self.refuse_patch(name):
                status, *wait = refusal if isinstance(refusal, tuple) else [refusal]
                return web.Response(status=status, headers=[("Retry-After", str(seconds)) for seconds in wait])
        is_watch = "watch" in request.query
        while is_watch and self.holds_watches:
            await asyncio.sleep(0.05)
        headers = {name: request.headers[name] for name in ("Authorization", "Content-Type")}
        options = {"headers": headers, "data": await request.read(), "ssl": self._server.tls}
        response = web.StreamResponse(status=502)
        with suppress(aiohttp.ClientError):
            async with self._session.request(request.method, self._server.url + request.raw_path, **options) as answer:
                response.set_status(answer.status)
                await response.prepare(request)
                async for chunk in answer.content.iter_any():
                    if is_watch and self.holds_watches:
                        break
                    self.expired_watches += b'"code":410' in chunk
                    await response.write(chunk)
        return response
