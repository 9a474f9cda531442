"""What an instance says about each of its fleets."""

from typing import Literal

from msgspec import Struct

Role = Literal["recovering", "standby", "leader", "stopped"]


class FleetStatus(Struct, rename="camel"):
    fleet: str
    role: Role
    ready: bool
    reason: str  # why it is not ready, else empty
    leader: str | None
    lag: int  # offsets of the events topic that are not read yet
    checkpoint_age_seconds: float | None  # on the leader: since its last write, or since it took over
    checkpoint_error: str
    checkpoint_shared: bool = False  # another deployment is writing under the same keys
    config_differs: bool = False  # on a standby: from the leader's


class Counters(Struct, rename="camel"):
    """Totals for the life of the process. `events` and `skipped` include what was read again to recover."""

    events: int = 0
    skipped: int = 0
    dead_letters: int = 0
    decisions: int = 0
    commits: int = 0
    mended_events: int = 0
    takeovers: int = 0
    checkpoint_writes: int = 0
    checkpoint_rewrites: int = 0
    checkpoint_failures: int = 0
