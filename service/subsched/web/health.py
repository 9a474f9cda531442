"""How this instance is doing: the probes, the metrics and the status."""

from importlib.metadata import version

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from subsched.model.api import FleetStatus, Status
from subsched.model.config import config_digest
from subsched.runtime.service import Service
from subsched.web.metrics import registry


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

    async def alive(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def ready(self, _: Request) -> Response:
        fleets = (await self.get_status()).fleets
        status = 200 if all(fleet.ready for fleet in fleets) else 503
        return PlainTextResponse("".join(map(_readiness, fleets)), status)

    async def metrics(self, _: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)


def _readiness(fleet: FleetStatus) -> str:
    leader = f", led by {fleet.leader}" if fleet.role == "standby" and fleet.leader else ""
    problem = "" if fleet.ready else f", not ready: {fleet.problem}"
    return f"{fleet.name}: {fleet.role}{leader}{problem}\n"
