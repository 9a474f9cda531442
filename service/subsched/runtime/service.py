"""An instance of the scheduler: it stands by for each of its fleets, and leads those that the group gives it."""

from collections.abc import Callable, Sequence

import anyio
import structlog

from subsched.engine import Engine
from subsched.model.config import Config
from subsched.runtime import collector
from subsched.runtime.clock import WallClock
from subsched.runtime.context import FleetContext
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.losses import EventsLost
from subsched.runtime.ports import Broker, Checkpoints, Membership

MAX_WARM_UP_SECONDS = 60.0
MAX_STOP_SECONDS = 6.0


class Service:
    def __init__(
        self,
        broker: Broker,
        checkpoints: Checkpoints | None,
        fleets: Sequence[str] = ("default",),
        config: Config | None = None,
        *,
        instance: str = "subsched",
        accept_gap: bool = False,
        refill_topics: bool = False,
        clock: Callable[[], float] | None = None,
    ) -> None:
        self.config = config = config or Config()
        clock = WallClock() if clock is None else clock
        Engine(config, clock)  # bad plugin settings are refused now, and not at each recovery
        self.fleets: dict[str, FleetRunner] = {}
        for name in fleets:
            store = checkpoints.store(name) if checkpoints else None
            context = FleetContext(name, broker.log(name), store, config, clock, accept_gap, refill_topics)
            self.fleets[name] = FleetRunner(context)
        self._broker = broker
        self._instance = instance
        self._stopping = False
        self._running: anyio.CancelScope | None = None
        self._membership: Membership | None = None
        self._lost: list[EventsLost] = []

    async def run(self) -> None:
        """Run until `stop`, through any outage. Raises EventsLost once gaps in the log have stopped every fleet."""
        with collector.sparing_old_objects():
            async with anyio.create_task_group() as membership:
                membership.start_soon(self._stay_in_group)
                async with anyio.create_task_group() as runners:
                    self._running = runners.cancel_scope
                    for fleet in self.fleets.values():
                        runners.start_soon(self._run_fleet, fleet)
                membership.cancel_scope.cancel()  # only now, so that the successor finds the last checkpoint
        if len(self._lost) == len(self.fleets):
            raise self._lost[0]

    def stop(self) -> None:
        """Have `run` close the queues, commit, checkpoint, leave the group and return."""
        if self._running and not self._stopping:
            self._running.deadline = anyio.current_time() + MAX_STOP_SECONDS
        self._stopping = True
        for fleet in self.fleets.values():
            fleet.stop()

    async def _run_fleet(self, fleet: FleetRunner) -> None:
        try:
            await fleet.run()
        except EventsLost as error:
            structlog.get_logger().error("the fleet has stopped", fleet=fleet.name, cause=str(error))
            self._lost.append(error)
            if self._membership and len(self._lost) < len(self.fleets):
                self._membership.give_up(fleet.name)  # another instance may hold what this one lacks

    async def _stay_in_group(self) -> None:
        # Joining cold would take fleets from a working leader, and leave them unled while they load.
        with anyio.move_on_after(MAX_WARM_UP_SECONDS):
            for fleet in self.fleets.values():
                await fleet.prepared()
        async with self._broker.join(list(self.fleets), self._instance, self._assign) as membership:
            self._membership = membership
            for fleet in self.fleets.values():
                fleet.join(membership)
            await anyio.sleep_forever()

    def _assign(self, names: frozenset[str]) -> None:
        for name, fleet in self.fleets.items():
            fleet.assign(name in names)
