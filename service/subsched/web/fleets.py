"""Finding the fleet and the engine that a request means, or saying why there is none."""

from typing import TypeVar

from starlette.exceptions import HTTPException

from subsched.engine import Engine
from subsched.model.errors import InvalidInput
from subsched.model.names import quoted
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.service import Service

Found = TypeVar("Found")


class OnlyTheLeader(HTTPException):
    """A standby cannot answer this. `relay` asks the leader, and refuses only if that fails."""

    def __init__(self, fleet: str, leader: str | None) -> None:
        cause = f"this instance is a standby for fleet {fleet}; its leader is {leader or 'not known yet'}"
        super().__init__(503, cause, {"retry-after": "1"})
        self.fleet, self.leader = fleet, leader


def fleet_named(service: Service, name: str) -> FleetRunner:
    if not name:
        return next(iter(service.fleets.values()))
    if name not in service.fleets:  # not a 404, which a client takes to mean that there is no such object
        raise InvalidInput(f"no fleet {quoted(name)} here: this instance has {', '.join(service.fleets)}")
    return service.fleets[name]


def warm_engine(fleet: FleetRunner) -> Engine:
    """The leader's engine, or that of a standby which has caught up."""
    if fleet.engine is None:
        raise HTTPException(503, f"fleet {fleet.name} is not ready: {fleet.status().reason}", {"retry-after": "1"})
    if fleet.bridge and fleet.bridge.is_store and (status := fleet.status()).role == "standby":  # it holds nothing
        raise HTTPException(503, OnlyTheLeader(fleet.name, status.leader).detail)
    return fleet.engine


def leading_engine(fleet: FleetRunner) -> Engine:
    """Only the leader has the queues and the timers."""
    check_leading(fleet)
    return warm_engine(fleet)


def found(thing: Found | None, what: str, name: str) -> Found:
    if thing is None:
        raise HTTPException(404, f"no {what} {quoted(name)}")
    return thing


def check_leading(fleet: FleetRunner) -> None:
    status = fleet.status()
    if status.role == "standby":
        raise OnlyTheLeader(fleet.name, status.leader)
