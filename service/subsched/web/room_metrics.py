"""Metrics by resource and by team. Users choose those names, so they are bounded in number, and written in turns."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from subsched.engine import Engine
from subsched.explain import listings, quotas
from subsched.model.objects import CPU
from subsched.runtime.service import Service
from subsched.web.paging import OBJECTS_PER_TURN, first_keys, in_turns, ranked, unranked
from subsched.web.quotas import waiting_demand

MAX_TEAMS = 200
MAX_TEAM_RESOURCES = 8
MAX_FLEET_RESOURCES = 64
SAMPLES_PER_TURN = 100

# As `metrics.FAMILIES`. Amounts are in cores, bytes or pieces.
FAMILIES = {
    "fleet_allocatable": ("What the ready clusters have.", "resource"),
    "fleet_reserved": ("What is reserved of that.", "resource"),
    "fleet_foreign": ("What others use of it.", "resource"),
    "fleet_free": ("What is left of it, on clusters that are not cordoned.", "resource"),
    "fleet_waiting": ("What the waiting subscriptions lack.", "resource"),
    "team_used": ("What a namespace holds.", "team", "resource"),
    "team_guaranteed": ("What its quota guarantees.", "team", "resource"),
    "team_cap": ("What its quota allows at most.", "team", "resource"),
    "team_borrowed": ("What it holds beyond its guarantee.", "team", "resource"),
    "team_waiting": ("What its waiting subscriptions lack.", "team", "resource"),
    "unlisted_teams": ("Namespaces beyond the bound on those that have metrics.",),
}

Sample = tuple[list[str], float]


@dataclass(eq=False)
class _OneFamily(Collector):
    name: str
    samples: list[Sample]

    def collect(self) -> Iterator[Metric]:
        meaning, *labels = FAMILIES[self.name]
        family = GaugeMetricFamily(f"subsched_{self.name}", meaning, labels=["fleet", *labels])
        for values, reading in self.samples:
            family.add_metric(values, reading)
        yield family


async def room_metrics(service: Service) -> bytes:
    samples_by_name: dict[str, list[Sample]] = {name: [] for name in FAMILIES}
    for fleet in service.fleets.values():
        if fleet.leads and fleet.engine:
            await _read(fleet.name, fleet.engine, samples_by_name)
    text = []
    for name, samples in samples_by_name.items():
        text.append(head := generate_latest(_OneFamily(name, [])))
        async for some in in_turns(samples, SAMPLES_PER_TURN):
            text.append(generate_latest(_OneFamily(name, some)).removeprefix(head))
    return b"".join(text)


async def _read(fleet: str, engine: Engine, samples_by_name: dict[str, list[Sample]]) -> None:
    def add(prefix: str, report: object, *labels: str) -> None:
        """Each family is a field of the report."""
        for name, samples in samples_by_name.items():
            if name.startswith(prefix) and (amount := getattr(report, name.removeprefix(prefix))) is not None:
                samples.append(([fleet, *labels], amount / 1000 if labels[-1] == CPU else amount))

    def by_interest(teams: list[str]) -> list[str]:
        return [ranked(team, quotas.has_quota(engine, team), descending=True) for team in teams]

    resources = listings.fleet_resources(engine, await waiting_demand(engine))
    for resource in sorted(resources, key=lambda name: not resources[name].allocatable)[:MAX_FLEET_RESOURCES]:
        add("fleet_", resources[resource], resource)
    teams = await first_keys(quotas.namespaces(engine), by_interest, "", MAX_TEAMS)
    samples_by_name["unlisted_teams"].append(([fleet], teams.total - len(teams.items)))
    async for some in in_turns(map(unranked, teams.items), OBJECTS_PER_TURN):
        for team in some:
            own = quotas.quota_report(engine, team).resources
            capped_first = sorted(own, key=lambda name: own[name].cap is None and own[name].guaranteed is None)
            for resource in capped_first[:MAX_TEAM_RESOURCES]:
                add("team_", own[resource], team, resource)
