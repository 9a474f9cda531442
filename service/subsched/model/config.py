"""The scheduler's configuration. What is left out keeps its default, and an unknown key is an error."""

import math
from hashlib import sha256
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field, json, structs

from subsched.model.objects import Moves

OrderName = Literal["priority", "fifo", "greed", "affinity", "toleration", "fair"]
Seconds = Annotated[float, Meta(ge=0, le=1e9)]
PositiveSeconds = Annotated[float, Meta(gt=0, le=1e9)]


class Section(Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    pass


class QueueConfig(Section, frozen=True):
    order: OrderName | list[OrderName] = "priority"
    initial_backoff_seconds: PositiveSeconds = 1.0
    max_backoff_seconds: PositiveSeconds = 10.0
    reserve_after_seconds: Seconds = 0.0


class ProfileConfig(Section, frozen=True):
    scheduler_name: str = "default"
    plugins: dict[str, dict[str, Any] | None] = {}  # each plugin checks its own settings


class PolicyConfig(Section, frozen=True):
    """The defaults of each subscription's `policy`."""

    moves: Moves = "WhenNeeded"
    surge_percent: Annotated[int, Meta(ge=0, le=100)] = 25


class WorkloadPaths(Section, frozen=True):
    """Where the objects of a kind have their count and their pod template: keys and list indexes, joined by dots."""

    replicas: str = "spec.replicas"
    template: str = "spec.template"


class Config(Section, frozen=True):
    queue: QueueConfig = QueueConfig()
    failover_seconds: Seconds = 300.0
    preemption_grace_seconds: Seconds = 30.0
    profiles: list[ProfileConfig] = field(default_factory=lambda: [ProfileConfig()])
    startup_seconds: Seconds = 300.0
    stable_seconds: Seconds = 300.0
    settle_seconds: Seconds = 60.0
    concurrent_moves: Annotated[int, Meta(ge=1, le=1_000_000)] = 100
    stale_seconds: Seconds = 0.0
    unreported_capacity: Literal["Unlimited", "None"] = "Unlimited"
    policy: PolicyConfig = PolicyConfig()
    max_priority: Annotated[int, Meta(ge=-(2**31), le=2**31 - 1)] | None = None
    workload_kinds: dict[str, WorkloadPaths] = {}


def config_digest(config: Config) -> str:
    """The same for the same settings, however their file is laid out."""
    return sha256(json.encode(config, order="sorted")).hexdigest()[:12]


def without_silence(config: Config) -> Config:
    """For a virtual clock that runs on after the last report. Off would forget which clusters are silent already."""
    return structs.replace(config, stale_seconds=math.inf) if config.stale_seconds else config
