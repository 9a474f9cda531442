"""An event loop that never waits, runs the same way each time, and can freeze or kill a process between two awaits."""

import asyncio
import heapq
from contextlib import closing
from contextvars import ContextVar
from unittest.mock import patch

EPOCH_SECONDS = 1_700_000_000.0
MAX_STEPS = 200_000

# What a task, and all that it starts, belongs to. It has `frozen`, a list of held callbacks or None, and `stepped()`.
PROCESS = ContextVar("process", default=None)


class Stuck(AssertionError):
    pass


class VirtualLoop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.steps = 0

    def time(self):
        return self.now

    def thaw(self, process):
        held, process.frozen = process.frozen or [], None
        self._ready.extend(held)

    def _run_once(self):
        if not self._ready:
            if not self._scheduled:
                raise Stuck("every task waits for ever")
            self.now = max(self.now, self._scheduled[0].when())
        while self._scheduled and self._scheduled[0].when() <= self.now:
            self._ready.append(heapq.heappop(self._scheduled))
        self.now += 1e-6  # a turn takes time, or a wait that rounds to nothing would spin
        for _ in range(len(self._ready)):
            handle = self._ready.popleft()
            if handle.cancelled():
                continue
            process = handle._context.get(PROCESS)
            if process and process.frozen is not None:
                process.frozen.append(handle)
                continue
            self.steps += 1
            if self.steps == MAX_STEPS:
                raise Stuck("the loop spins")
            handle._run()
            if process:
                process.stepped()


def clock():
    return EPOCH_SECONDS + asyncio.get_running_loop().time()


class OrderedSet(dict):
    """anyio keeps tasks and scopes in sets, and would cancel them in the order of their addresses."""

    add = dict.setdefault
    remove = dict.__delitem__

    def discard(self, item):
        self.pop(item, None)


def run(main):
    """Run `main()` on virtual time."""
    with patch("anyio._backends._asyncio.set", OrderedSet, create=True), closing(VirtualLoop()) as loop:
        return loop.run_until_complete(main())
