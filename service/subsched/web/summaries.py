"""The operations that sum up a fleet."""

import time
from itertools import islice

import anyio.lowlevel

from subsched.engine import Engine
from subsched.explain import holdings, listings
from subsched.model.api import Overview, QueueReport, Queues, Waiting
from subsched.model.reports import QueueName, QueueStatus
from subsched.runtime.service import Service
from subsched.web.fleets import fleet_named, leading_engine
from subsched.web.queries import InFleet
from subsched.web.quotas import waiting_demand

QUEUE_SAMPLE = 10
REFUSALS_SAMPLE = 5


class Summaries:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def get_overview(self, query: InFleet) -> Overview:
        """Count what is wrong, waiting and moving, and give the fleet's room by resource."""
        fleet = fleet_named(self._service, query.fleet)
        engine = leading_engine(fleet)
        resources = listings.fleet_resources(engine, await waiting_demand(engine))
        await anyio.lowlevel.checkpoint()
        state, status = engine.state, fleet.status()
        return Overview(
            time=time.time(),
            clusters=listings.cluster_counts(engine),
            phases=engine.phase_counts(),
            resources=resources,
            stranded_replicas=holdings.replicas_on(state, holdings.not_ready(state)),
            moves=holdings.moves_by_state(state),
            drains=holdings.drains_by_state(state),
            orphaned=len(state.orphans),
            frozen=sum(engine.frozen().values()),
            refused=list(islice(reversed(fleet.refusals.values()), REFUSALS_SAMPLE)),
            lag_events=status.lag,
            checkpoint_problem=status.checkpoint_error,
        )

    async def get_queues(self, query: InFleet) -> Queues:
        """Show the three queues."""
        engine = leading_engine(fleet_named(self._service, query.fleet))
        depths = listings.queue_depths(engine)
        queues = {name: QueueReport(depth, _sample(engine, name)) for name, depth in depths.items()}
        return Queues(
            time.time(),
            queues["active"],
            queues["backoff"],
            queues["unschedulable"],
            engine.stats.attempts,
            engine.phase_counts(),
        )


def _sample(engine: Engine, queue: QueueName) -> list[Waiting]:
    sample = []
    for key in islice(engine.queue.keys(queue), QUEUE_SAMPLE):
        if (state := engine.queue.state(key)) is not None:
            kind, _, name = key.partition("/")
            sample.append(Waiting(kind, name, QueueStatus(queue, state.attempts, state.deadline)))
    return sample
