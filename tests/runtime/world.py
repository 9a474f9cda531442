"""Real services on the in-process log and store, behind a network that a test can break."""

import asyncio
import copy
from collections import deque
from contextlib import aclosing, asynccontextmanager, suppress
from contextvars import Context
from functools import partial
from random import Random
from types import SimpleNamespace

import anyio

from subsched.model.config import Config
from subsched.runtime.losses import EventsLost
from subsched.runtime.memory import MemoryBroker, MemoryCheckpoints
from subsched.runtime.memory.broker import Member
from subsched.runtime.ports import LogError, StoreError
from subsched.runtime.service import Service
from tests.runtime.virtual_time import PROCESS, clock

SESSION_SECONDS = 3.0
CALL_DEADLINE_SECONDS = 2.0


class World:
    """`async with World() as world:`; an error that escapes any service, or a check, fails the block."""

    def __init__(self, seed=0, *, fleets=("default",), partitions=1, config=None):
        self.random = Random(seed)
        self.fleets = fleets
        self.config = config or Config()
        self.broker = MemoryBroker(partitions, clock)
        self.checkpoints = MemoryCheckpoints()
        self.log = self.broker.log(fleets[0])
        self.store = self.checkpoints.store(fleets[0])
        self.processes = []
        self.kafka_up = self.redis_up = self.may_write_events = True
        self.redis_full = False
        self.doubt = {LogError: 0.0, StoreError: 0.0}  # the share of writes that fail with an unknown outcome
        self.max_delay_seconds = 0.005
        self.on_stored = lambda fleet, epoch: None  # after each write of a checkpoint, by the writer of that epoch
        self._requests = set()

    async def __aenter__(self):
        self.loop = asyncio.get_running_loop()
        self.tasks = await anyio.create_task_group().__aenter__()
        return self

    async def __aexit__(self, *error):
        self.tasks.cancel_scope.cancel()
        for request in self._requests:
            request.cancel()
        for process in self.processes:
            process.kill()
        try:
            return await self.tasks.__aexit__(*error)
        except BaseExceptionGroup as errors:
            while isinstance(errors, BaseExceptionGroup):
                errors = errors.exceptions[0]
            raise errors from None

    def start(self, **options):
        process = Process(self, f"instance-{len(self.processes)}", options)
        self.processes.append(process)
        self.tasks.start_soon(process.run)
        return process

    def running(self):
        return [process for process in self.processes if not process.ended]

    def leaders(self, fleet="default"):
        return [process for process in self.running() if process.service.fleets[fleet].status().role == "leader"]

    def later(self, seconds, action, *arguments):
        """Do something outside any process."""
        self.loop.call_later(seconds, action, *arguments, context=Context())

    def delay(self):
        return self.max_delay_seconds * self.random.random() ** 3

    def deliver(self, seconds, request):
        """Run a request on a server, whatever becomes of its sender."""

        async def arrive():
            await asyncio.sleep(seconds)
            try:
                return await request()
            except Exception as error:
                return error

        task = self.loop.create_task(arrive(), context=Context())
        self._requests.add(task)
        task.add_done_callback(self._requests.discard)
        return task

    def copy_of_store(self, fleet="default"):
        store = self.checkpoints.store(fleet)
        return copy.deepcopy((store.stored_head, store.sections, store.stated_sizes))

    def set_store(self, contents=(None, {}, {}), fleet="default"):
        store = self.checkpoints.store(fleet)
        store.stored_head, store.sections, store.stated_sizes = copy.deepcopy(contents)


class Process:
    """One instance. It is also the broker and the checkpoints that its service sees."""

    def __init__(self, world, name, options):
        self.world, self.name = world, name
        self.frozen = None
        self.ended = self.cut_off = False
        self.error = None
        self.epochs = {}  # by fleet: of its last writer
        self.service = Service(self, self, world.fleets, world.config, instance=name, clock=clock, **options)
        self.fleet = self.service.fleets[world.fleets[0]]
        self._scope = anyio.CancelScope()
        self._member = None
        self._fuse = None

    async def run(self):
        PROCESS.set(self)
        with self._scope:
            try:
                await self.service.run()
            except EventsLost as error:
                self.error = error
        self.ended = True
        if not self._scope.cancel_called and self._member in self.world.broker.members:  # it left while cut off
            self._fall_silent()

    def after_steps(self, steps, action):
        """Do something to it at whichever await it reaches after this many more steps."""
        self._fuse = [steps, action]

    def stepped(self):
        if self._fuse:
            self._fuse[0] -= 1
            if self._fuse[0] <= 0:
                action, self._fuse = self._fuse[1], None
                action()

    def terminate(self):
        self._inside(0, self.service.stop)

    def kill(self, noticed_in_seconds=SESSION_SECONDS):
        self.ended = self.cut_off = True  # so its clean-up reaches nobody
        self.world.loop.thaw(self)
        self._scope.cancel()
        self._fall_silent(noticed_in_seconds)

    def pause(self):
        if not self.ended and self.frozen is None:
            self.frozen = []
            self._fall_silent()

    def partition(self):
        self.cut_off = True
        self._fall_silent()

    def resume(self):
        if not self.ended:
            self.cut_off = False
            self.world.loop.thaw(self)
            self._update_membership()

    def log(self, fleet):
        return RemoteLog(self, fleet)

    def store(self, fleet):
        return RemoteStore(self, fleet)

    @asynccontextmanager
    async def join(self, fleets, instance, on_assignment):
        on_the_way = deque()

        def tell(assigned):
            if not self.cut_off:
                on_the_way.append(assigned)
                self._inside(self.world.delay(), lambda: on_assignment(on_the_way.popleft()))

        self._member = member = Member(self.world.broker, fleets, instance, tell)
        self._update_membership()
        try:
            yield RemoteMembership(self, member)
        finally:
            if not self.cut_off:
                self.ended = True
                self._update_membership()

    def _inside(self, seconds, action):
        context = Context()
        context.run(PROCESS.set, self)
        self.world.loop.call_later(seconds, action, context=context)

    def _fall_silent(self, noticed_in_seconds=SESSION_SECONDS):
        self.world.later(noticed_in_seconds, self._update_membership)

    def _update_membership(self):
        if self._member:
            broker = self.world.broker
            broker.members = [member for member in broker.members if member is not self._member]
            if not self.ended and not self.cut_off and self.frozen is None:
                broker.members.append(self._member)
            broker.rebalance()

    async def reach(self, error):
        """One trip over the network, to Kafka or Redis as the kind of error says."""
        await asyncio.sleep(self.world.delay())
        if self.cut_off or not (self.world.kafka_up if error is LogError else self.world.redis_up):
            await asyncio.sleep(CALL_DEADLINE_SECONDS)
            raise error("the server is away")

    async def ask(self, error, request, *arguments):
        await self.reach(error)
        answer = await request(*arguments)
        await asyncio.sleep(self.world.delay())
        return answer

    async def change(self, error, request):
        await self.reach(error)
        world = self.world
        if world.random.random() < world.doubt[error]:
            if world.random.random() < 0.7:
                world.deliver(world.random.choice((0, 0.05, 1.5)), request)
            raise error("no answer came")
        answer = await asyncio.shield(world.deliver(world.delay(), request))
        if isinstance(answer, Exception):
            raise answer
        await self.reach(error)
        return answer


class RemoteMembership:
    def __init__(self, process, member):
        self._process, self._member = process, member
        self.leader, self.give_up = member.leader, member.give_up

    async def confirm(self, fleet):
        with suppress(LogError):
            return await self._process.ask(LogError, self._member.confirm, fleet)
        return False


class RemoteLog:
    def __init__(self, process, fleet):
        self._process, self._fleet = process, fleet

    @property
    def _log(self):
        return self._process.world.broker.log(self._fleet)

    def __getattr__(self, query):
        return partial(self._process.ask, LogError, getattr(self._log, query))

    @asynccontextmanager
    async def reader(self, topic, offsets):
        process, held = self._process, []

        async def read(max_records, wait_seconds):
            if not held:
                held.extend(await reader.read(max_records, wait_seconds))
            await process.reach(LogError)
            # One partition at a time, in any order: order holds only within each.
            return [held.pop(process.world.random.randrange(len(held)))] if held else []

        await process.reach(LogError)
        async with self._log.reader(topic, offsets) as reader:
            yield SimpleNamespace(read=read)

    @asynccontextmanager
    async def writer(self):
        process = self._process
        await process.reach(LogError)
        async with self._log.writer() as writer:
            process.epochs[self._fleet] = self._log.epoch
            await process.reach(LogError)
            yield SimpleNamespace(
                commit=lambda *batch: process.change(LogError, partial(writer.commit, *batch)),
                mend=lambda *batch: process.change(LogError, partial(writer.mend, *batch)),
                history=writer.history,
                max_event_bytes=writer.max_event_bytes * process.world.may_write_events,
            )

    @asynccontextmanager
    async def producer(self):
        await self._process.reach(LogError)
        yield SimpleNamespace(send=lambda events: self._process.change(LogError, partial(self._log.send, events)))


class RemoteStore:
    def __init__(self, process, fleet):
        self._process, self._fleet = process, fleet
        self._store = process.world.checkpoints.store(fleet)

    def __getattr__(self, query):
        return partial(self._process.ask, StoreError, getattr(self._store, query))

    async def load(self, version, sections):
        await self._process.reach(StoreError)
        async with aclosing(self._store.load(version, sections)) as chunks:
            async for chunk in chunks:
                await self._process.reach(StoreError)
                yield chunk

    async def write(self, *arguments):
        await self._change(self._store.write, arguments)

    async def replace(self, *arguments):
        await self._change(self._store.replace, arguments)

    async def _change(self, method, arguments):
        world, epoch = self._process.world, self._process.epochs[self._fleet]

        async def request():
            if world.redis_full:
                raise StoreError("the server is full")
            await method(*arguments)
            world.on_stored(self._fleet, epoch)

        await self._process.change(StoreError, request)
