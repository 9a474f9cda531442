"""What the parts that run one fleet share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import structlog
from structlog.typing import FilteringBoundLogger

from subsched.model.config import Config, config_digest
from subsched.runtime.conditions import Conditions
from subsched.runtime.ports import CheckpointStore, Log
from subsched.runtime.status import Counters

# How long a task computes before it yields. A commit takes a dozen turns of the loop, and waits this long at each.
SLICE_SECONDS = 0.008

Decisions = Sequence[tuple[str, bytes | None]]


@dataclass
class FleetContext:
    name: str
    log: Log
    store: CheckpointStore | None
    config: Config
    clock: Callable[[], float]
    accept_gap: bool
    refill_topics: bool = False
    counters: Counters = field(default_factory=Counters)
    conditions: Conditions = field(default_factory=Conditions)
    decision_listeners: list[Callable[[Decisions], None]] = field(default_factory=list)
    latency_listeners: list[Callable[[list[float]], None]] = field(default_factory=list)
    history_problem: str = ""  # why this instance could write no history when it last led
    failed_mends: int = 0  # in a row, over all terms
    outlived_logs: set[str] = field(default_factory=set)  # the identities that its state has had before
    _warned: set[str] = field(default_factory=set)

    @cached_property
    def logger(self) -> FilteringBoundLogger:
        logger: FilteringBoundLogger = structlog.get_logger(fleet=self.name)
        return logger

    @cached_property
    def config_digest(self) -> str:
        return config_digest(self.config)

    def warn_once(self, event: str, **details: str) -> None:
        """For what lasts, and would else be said again in every term."""
        if event not in self._warned:
            self._warned.add(event)
            self.logger.warning(event, **details)

    def announce(self, decisions: Decisions) -> None:
        for listener in tuple(self.decision_listeners):
            listener(decisions)
