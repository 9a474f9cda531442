import asyncio
import selectors

import anyio
import pytest

from subsched.queue import ManualClock, PriorityQueue, QueueClosed
from subsched.queue.priority import FLUSH_CHUNK
from tests.queue.items import Job


class VirtualTime(selectors.DefaultSelector):
    """Jumps over each sleep of its event loop, and records how long it was."""

    def __init__(self):
        super().__init__()
        self.sleeps = []

    def select(self, timeout=None):
        assert timeout is not None, "every task waits for ever"
        if timeout:
            self.sleeps.append(timeout)
        return super().select(0)

    def run(self, main):
        loop = asyncio.SelectorEventLoop(self)
        loop.time = lambda: sum(self.sleeps)
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            return runner.run(main())


async def keep_failing(queue, times):
    with pytest.raises(QueueClosed):
        while True:
            job = await queue.pop()
            times.append(anyio.current_time())
            queue.add_unschedulable_if_not_present(job)


@pytest.mark.parametrize("epoch", [0, 1_798_198_575.3])
def test_run_sleeps_from_deadline_to_deadline(epoch):
    times, time = [], VirtualTime()

    async def main():
        queue = PriorityQueue(clock=lambda: epoch + anyio.current_time())
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(queue.run)
            tasks.start_soon(keep_failing, queue, times)
            queue.add(Job("a"))
            await anyio.sleep(100)
            queue.close()

    time.run(main)
    assert times == [0, 1, 3, 7, 15, 25]
    assert time.sleeps == [1, 2, 4, 8, 10, 75]


def test_an_earlier_deadline_shortens_the_sleep():
    async def main():
        queue = PriorityQueue(clock=anyio.current_time)
        queue.add(Job("late"))
        for _ in range(4):
            queue.activate("late")
            queue.add_unschedulable_if_not_present(queue.pop_nowait())
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(queue.run)
            await anyio.sleep(2)
            queue.add_unschedulable_if_not_present(Job("soon"))
            popped = [((await queue.pop()).key, anyio.current_time()) for _ in range(2)]
            queue.close()
        return popped

    assert VirtualTime().run(main) == [("soon", 3), ("late", 8)]


@pytest.mark.anyio
async def test_run_follows_a_manual_clock_and_yields_during_a_large_flush():
    clock = ManualClock()
    queue = PriorityQueue(clock=clock, initial_backoff=3600, max_backoff=3600)
    for number in range(3 * FLUSH_CHUNK):
        queue.add_unschedulable_if_not_present(Job(str(number)))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(queue.run)
        clock.advance(3599)
        await anyio.wait_all_tasks_blocked()
        assert queue.active_count == 0
        clock.advance(1)
        seen = set()
        for _ in range(20):
            await anyio.lowlevel.checkpoint()
            seen.add(queue.active_count)
        queue.close()
    assert seen - {0} == {FLUSH_CHUNK, 2 * FLUSH_CHUNK, 3 * FLUSH_CHUNK}


def test_a_manual_clock_does_not_go_back():
    with pytest.raises(ValueError, match="from 5 to 4"):
        ManualClock(5).advance(-1)


@pytest.mark.anyio
async def test_close_wakes_every_waiter_and_ends_run():
    queue = PriorityQueue()
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(queue.run)
            for _ in range(3):
                tasks.start_soon(keep_failing, queue, [])
            await anyio.wait_all_tasks_blocked()
            queue.close()
            queue.close()
    queue.add(Job("a"))
    with pytest.raises(QueueClosed):
        await queue.pop()
    assert queue.pop_nowait().key == "a"


@pytest.mark.anyio
@pytest.mark.parametrize("cancel_first", [True, False])
async def test_a_cancelled_pop_leaves_its_item_to_the_next_waiter(cancel_first):
    queue = PriorityQueue()
    first, second = asyncio.create_task(queue.pop()), asyncio.create_task(queue.pop())
    await anyio.wait_all_tasks_blocked()
    steps = [first.cancel, lambda: queue.add(Job("a"))]
    for step in steps if cancel_first else reversed(steps):
        step()
    assert (await asyncio.wait_for(second, 30)).key == "a"
    assert (first.cancelled(), queue.attempts("a")) == (True, 1)
