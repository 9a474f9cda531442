"""How this instance is doing: the probes, the metrics and the status."""

from importlib.metadata import version

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from subsched.model.api import ConfigReport, FleetStatus, Status
from subsched.model.config import config_digest
from subsched.model.names import printable
from subsched.runtime.bridging import BridgeStatus
from subsched.runtime.service import Service
from subsched.web.fleets import check_leading, fleet_named
from subsched.web.metrics import registry
from subsched.web.queries import InFleet
from subsched.web.room_metrics import room_metrics


class Health:
    def __init__(self, service: Service, *, instance: str, embedded: bool) -> None:
        self._service = service
        self._instance = instance
        self._embedded = embedded
        self._version = version("subsched")
        self._config_digest = config_digest(service.config)
        self._registry = registry(service)

    async def get_status(self) -> Status:
        """Show this instance's role in each fleet, who leads, and the digest of its configuration."""
        statuses = [fleet.status() for fleet in self._service.fleets.values()]
        fleets = [
            FleetStatus(
                one.fleet, one.role, one.leader, one.ready, one.reason, one.config_differs, one.checkpoint_shared
            )
            for one in statuses
        ]
        return Status(self._version, self._instance, self._embedded, fleets, self._config_digest)

    async def get_config(self, query: InFleet) -> ConfigReport:
        """Show the configuration in force, which is the leader's."""
        fleet = fleet_named(self._service, query.fleet)
        if fleet.status().config_differs:
            check_leading(fleet)
        return ConfigReport(self._config_digest, self._service.config)

    async def alive(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(self, _: Request) -> Response:
        fleets = (await self.get_status()).fleets
        bridges = [fleet.bridge.status() for fleet in self._service.fleets.values() if fleet.bridge]
        is_ready = all(fleet.ready for fleet in fleets) and all(bridge.is_ready for bridge in bridges)
        lines = [*map(_readiness, fleets), *map(_bridge_readiness, bridges)]
        return PlainTextResponse("".join(lines), 200 if is_ready else 503)

    async def metrics(self, _: Request) -> Response:
        text = generate_latest(self._registry) + await room_metrics(self._service)
        return Response(text, media_type=CONTENT_TYPE_LATEST)


def _bridge_readiness(bridge: BridgeStatus) -> str:
    detail = ""
    if bridge.state == "serving":
        detail = (
            f", {bridge.unwritten} unwritten, lag {bridge.lag_seconds:.1f} s, {bridge.failed_patches} failed patches"
        )
    elif bridge.state == "standby" and bridge.holder:
        detail = f", the Lease is held by {printable(bridge.holder)}"
    return f"hub: {bridge.state}{detail}{bridge.problem and ', not ready: '}{' '.join(bridge.problem.split())}\n"


def _readiness(fleet: FleetStatus) -> str:
    leader = f", led by {fleet.leader}" if fleet.role == "standby" and fleet.leader else ""
    problem = "" if fleet.ready else f", not ready: {fleet.problem}"
    return f"{fleet.name}: {fleet.role}{leader}{problem}\n"
