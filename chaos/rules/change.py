"""A decision beside the one before it, and what its leader may have believed."""

from collections.abc import Sequence
from dataclasses import dataclass

from chaos.history import Json
from chaos.rules.decision import Decision
from chaos.rules.facts import Facts, Report, Settings
from chaos.rules.load import Load

TICK_SECONDS = 0.002  # Kafka's timestamps are whole milliseconds


@dataclass
class Change:
    old: Decision  # for a new subscription, one that holds nothing
    new: Decision
    transaction: Sequence[Decision]
    created_at: float
    facts: Facts
    load: Load  # with this change
    settings: Settings
    size_before_old: int = 0  # the replicas that it held before `old` changed their number

    def __post_init__(self) -> None:
        old, new = self.old, self.new
        self.wish, self.time = new.wish, new.time
        self.cause: Json = new.body.get("cause", {})
        self.what: str = self.cause.get("what", "")
        self.named: str = self.cause.get("cluster", "")
        self.lost, self.gained = old.held - new.held, new.held - old.held
        self.left = [name for name in old.bound if name in self.lost or name not in new.bound]
        self.entered = [name for name in new.bound if name in self.gained or name not in old.bound]
        self.is_updated = old.wish != new.wish
        self.scaled_down_by = max(0, (old.held - old.added).total() - new.wish.replicas)
        goes_on = old.is_stepping and new.is_stepping and old.move["since"] == new.move["since"]
        self.starts_step, self.ends_step = new.is_stepping and not goes_on, old.is_stepping and not goes_on

    def reports(self, name: str, since: float | None = None) -> list[Report]:
        return self.facts.reports[name].believed(since or self.time, self.time)

    def cordons(self, name: str, since: float | None = None) -> list[str]:
        return self.facts.cordons[name].believed(since or self.time, self.time)

    def may_be(self, name: str, *states: str, since: float | None = None) -> bool:
        return any(report.state in states for report in self.reports(name, since))

    def may_be_lost(self, name: str) -> bool:
        return self.may_be(name, "gone", "tainted")

    def may_be_draining(self, name: str, since: float | None = None) -> bool:
        return "drain" in self.cordons(name, since) or self.may_be(name, "draining", since=since)

    def may_be_open(self, name: str, since: float | None = None) -> bool:
        return self.may_be(name, "ready", since=since) and "" in self.cordons(name, since)

    def may_be_closed(self, name: str, since: float | None = None) -> bool:
        return any(report.state != "ready" for report in self.reports(name, since)) or any(self.cordons(name, since))

    def may_be_overdue(self, name: str) -> bool:
        then = self.time - self.settings.failover_seconds + TICK_SECONDS
        was_down = any(report.state == "not ready" for report in self.facts.reports[name].believed(then, then))
        return was_down and self.may_be(name, "not ready")

    def has_rejected(self, name: str) -> bool:
        return (self.wish.uid, name) in self.facts.rejected

    def step_has_lasted(self, seconds: float) -> bool:
        return bool(self.time + TICK_SECONDS >= self.old.move["since"] + seconds)

    def __str__(self) -> str:
        return f"{self.wish} went from {self.old} to {self.new}"
