"""What the service knows of a bridge, which feeds a fleet from some hub and carries its decisions back."""

from typing import Literal, Protocol

from msgspec import Struct

from subsched.model.objects import Event

BridgeState = Literal["standby", "listing", "serving"]


class BridgeError(Exception):
    """The hub is away or refused a call. The message is one line for an operator, and holds no secret."""


class BridgeStatus(Struct):
    state: BridgeState = "standby"
    holder: str | None = None  # who may write to the hub
    problem: str = ""
    lag_seconds: float = 0.0  # the age of the oldest decision that is yet to be written
    unwritten: int = 0
    held: int = 0  # decisions that it would be unsafe to write
    refused: int = 0  # the hub's objects that cannot be read
    patches: int = 0
    conflicts: int = 0
    failed_patches: int = 0
    listings: int = 0

    @property
    def is_ready(self) -> bool:
        return not self.problem and self.state != "listing"


class Bridge(Protocol):
    @property
    def is_store(self) -> bool:
        """Whether the hub is the fleet's only store. A standby then knows nothing of the fleet."""

    def status(self) -> BridgeStatus: ...

    async def store(self, event: Event) -> bool:
        """Keep an operator's event on the hub, and pass it on. False if it is of a kind that needs no keeping.

        Raises InvalidInput if it cannot be kept there, or BridgeError.
        """
