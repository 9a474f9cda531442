"""How long a service's event loop is held, seen from outside.

The loop itself answers /healthz. So the slowest answer is at least the longest block, less the pause between
requests. It may be more, since an answer takes a few turns of the loop and both processes wait for a core.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from threading import Event

from chaos.waiting import PATIENCE_SECONDS
from infra.instance import Instance

MAX_STALL_MILLIS = 250
PAUSE_SECONDS = 0.01


def longest_stall(instance: Instance, work: Callable[[], float]) -> tuple[float, float]:
    """The seconds of the slowest answer while `work` runs, and what `work` gave."""
    url, done = instance.get("/healthz").url, Event()

    def probe() -> float:
        slowest = 0.0
        with closing(HTTPConnection(url.host, url.port, PATIENCE_SECONDS)) as connection:
            while not done.wait(PAUSE_SECONDS):
                asked = time.perf_counter()
                connection.request("GET", url.path)
                try:
                    connection.getresponse().read()
                except TimeoutError:
                    return time.perf_counter() - asked
                slowest = max(slowest, time.perf_counter() - asked)
        return slowest

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            result = work()
        finally:
            done.set()
        return probing.result(), result
