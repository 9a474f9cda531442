"""The bridge's life. It serves the hub for a *tenure*: while this instance both leads the fleet and holds the Lease.

Each tenure starts from nothing: it lists the hub, brings the scheduler level with it, and only then writes.
"""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

import anyio
import structlog
from msgspec.structs import replace

from subsched.hub.api import Api
from subsched.hub.feeder import Feeder
from subsched.hub.lease import CLUSTERNETS, OUR_OWN, Lease
from subsched.hub.mirror import Mirror, rekeyed
from subsched.hub.objects import cordon_patch
from subsched.hub.problems import Problems
from subsched.hub.recorder import EventReason
from subsched.hub.resources import CLUSTERS, WATCHED, check_rights, installed, rights_to_serve
from subsched.hub.seat import Seat
from subsched.hub.watching import Watcher
from subsched.hub.writer import Writer
from subsched.model.errors import InvalidInput
from subsched.model.objects import Cordon, Event
from subsched.runtime.attachment import Attachment, while_leading
from subsched.runtime.bridging import BridgeError, BridgeStatus
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.ports import LogError

PASSING_KINDS = "Rebalance", "Rejection", "Node"  # requests, and reports that their sender repeats
LOG_RETRY_SECONDS = 1.0
MAX_FLUSH_SECONDS = 10.0
TOUCHED_PER_TURN = 500


@dataclass
class _Tenure:
    mirror: Mirror
    feeder: Feeder
    writer: Writer


class HubBridge:
    def __init__(self, api: Api, served: Collection[str], instance: str, lease: str | None, *, embedded: bool) -> None:
        self._api, self._served = api, served
        self._problems, self._status = Problems(), BridgeStatus()
        name = lease or (CLUSTERNETS if "default" in served else OUR_OWN)
        self._lease = Lease(api, name, instance, self._problems)
        self.seat = Seat(self._lease) if embedded else None
        self._tenure: _Tenure | None = None

    @property
    def is_store(self) -> bool:
        return self.seat is not None

    async def check(self) -> None:
        """Raises BridgeError unless the hub can be served."""
        watched = await installed(self._api)
        await check_rights(self._api, rights_to_serve(watched, self._lease.name, writes_cordons=self.is_store))

    async def run(self, fleet: FleetRunner) -> None:
        while True:
            if self.seat:
                await self._lease.while_held(partial(self._lead_from, self.seat, fleet))
                continue
            try:
                await while_leading(fleet, self._serve_under_lease)
            except* LogError as errors:
                structlog.get_logger().warning("the bridge starts again", cause=_first_cause(errors))
                await anyio.sleep(LOG_RETRY_SECONDS)
            self._problems.clear("lease")  # a standby does not ask

    def status(self) -> BridgeStatus:
        status = replace(self._status, holder=self._lease.holder, problem=str(self._problems))
        if tenure := self._tenure:
            since = tenure.writer.unwritten_since
            status.lag_seconds = anyio.current_time() - next(iter(since.values())) if since else 0.0
            status.unwritten, status.held = len(since), len(tenure.writer.held)
            status.refused = len(tenure.mirror.refused)
        return status

    async def store(self, event: Event) -> bool:
        kind = event.key.partition("/")[0]
        if kind in PASSING_KINDS:
            return False
        if kind != "Cordon":
            raise InvalidInput(f"{event.key}: the hub is this scheduler's only store, so change it there, with kubectl")
        if (tenure := self._tenure) is None:
            raise BridgeError("the bridge is not serving the hub yet")
        if (cluster := tenure.mirror.identities.get(rekeyed(event.key, CLUSTERS.kind))) is None:
            raise InvalidInput(f"{event.key}: the hub has no such cluster")
        patch = cordon_patch(event.object if isinstance(event.object, Cordon) else None)
        path = CLUSTERS.path(cluster.namespace, cluster.name)
        tenure.mirror.put_answer(cluster, await self._api.call("annotate a cluster", "PATCH", path, patch))
        with anyio.move_on_after(MAX_FLUSH_SECONDS):
            await tenure.feeder.flush()
        return True

    async def _lead_from(self, seat: Seat, fleet: FleetRunner) -> None:
        with seat.taken():
            while True:
                self._status.state = "listing"
                try:
                    await while_leading(fleet, self._serve)
                finally:
                    self._status.state = "standby"

    async def _serve_under_lease(self, scheduler: Attachment) -> None:
        while True:
            await self._lease.while_held(partial(self._serve, scheduler))

    async def _serve(self, scheduler: Attachment) -> None:
        mirror, status = Mirror(self._served), self._status
        watchers = [Watcher(self._api, resource, mirror, self._problems, status) for resource in WATCHED]
        feeder = Feeder(mirror, scheduler)
        writer = Writer(self._api, mirror, scheduler, self._lease.is_held, self._problems, status)
        status.state = "listing"
        try:
            async with anyio.create_task_group() as tasks:
                mirror.listeners += [feeder.changed, partial(_report_refusal, mirror, writer)]
                for watcher in watchers:
                    tasks.start_soon(watcher.run)
                for watcher in watchers:
                    await watcher.listed.wait()
                mirror.listeners.append(writer.changed)
                scheduler.listeners.append(writer.decided)
                await feeder.take_over(trusts_decisions=self._lease.follows(scheduler.identity))
                await self._lease.follow(scheduler.identity)
                scheduler.listeners.append(feeder.decided)
                tasks.start_soon(feeder.run)
                for number, key in enumerate(list(mirror.subscriptions), 1):  # all that frees room must be known first
                    writer.changed(key)
                    if not number % TOUCHED_PER_TURN:
                        await anyio.lowlevel.checkpoint()
                self._tenure, status.state = _Tenure(mirror, feeder, writer), "serving"
                structlog.get_logger().info("serving the hub", server=self._api.server, objects=len(mirror.identities))
                await writer.run()
        finally:
            self._tenure, status.state = None, "standby"
            scheduler.listeners.clear()


def _report_refusal(mirror: Mirror, writer: Writer, key: str) -> None:
    if cause := mirror.refused.get(key):
        identity = mirror.identities[key]
        reason: EventReason = "FailedScheduling" if key in mirror.subscriptions else "Invalid"
        if writer.recorder.note(identity, reason, cause, cause):
            structlog.get_logger().warning("an object on the hub is refused", key=key, cause=cause)


def _first_cause(error: BaseException) -> str:
    return _first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else str(error)
