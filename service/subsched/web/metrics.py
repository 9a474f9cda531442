"""Prometheus metrics. They are read from the service when scraped, so that scheduling pays next to nothing for them."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from subsched.explain import holdings, listings
from subsched.runtime.bridging import BridgeState, BridgeStatus
from subsched.runtime.fleet_runner import FleetRunner
from subsched.runtime.service import Service

LATENCY_BOUNDS_SECONDS = ("0.005", "0.01", "0.025", "0.05", "0.1", "0.25", "0.5", "1.0", "5.0", "15.0", "60.0", "+Inf")

# By name: what it counts, then its label besides `fleet`, if it has one.
FAMILIES = {
    "ready": ("1 while this instance can do its part for the fleet.",),
    "leader": ("1 while this instance leads the fleet.",),
    "takeovers_total": ("Times that this instance began to lead.",),
    "config_differs": ("1 while this instance stands by with another configuration than the leader's.",),
    "lag_events": ("Events in the topic that this instance has not read.",),
    "events_total": ("Events read.",),
    "skipped_events_total": ("Bookmarks and objects of unknown kinds.",),
    "stale_events_total": ("Events ignored for an older generation or another uid.",),
    "dead_letters_total": ("Records sent to the dead-letter topic.",),
    "decisions_total": ("Decisions committed.",),
    "commits_total": ("Transactions committed.",),
    "mended_events_total": ("Records written to the events topic, so that compaction keeps what is in force.",),
    "checkpoint_age_seconds": ("Time since the checkpoint was last written.",),
    "checkpoint_failing": ("1 while the checkpoint cannot be written.",),
    "checkpoint_shared": ("1 while another deployment writes under the same Redis keys.",),
    "checkpoint_writes_total": ("Writes of what changed to the checkpoint.",),
    "checkpoint_rewrites_total": ("Writes of the whole checkpoint.",),
    "checkpoint_failures_total": ("Writes to the checkpoint that failed.",),
    "queue_depth": ("Subscriptions in each queue.", "queue"),
    "subscriptions": ("Subscriptions by the phase of their last decision.", "phase"),
    "orphaned_subscriptions": ("Placements whose subscription cannot be found.",),
    "owed_objects": ("Objects whose last good version is yet to be written to the events topic again.",),
    "frozen_subscriptions": ("Subscriptions that keep their decision because their profile is not configured.",),
    "clusters": ("Clusters by readiness.", "ready"),
    "stranded_replicas": ("Replicas on clusters that are not ready.",),
    "overcommitted_clusters": ("Clusters on which more is reserved than they have.",),
    "cordoned_clusters": ("Clusters that are cordoned or draining.",),
    "draining_clusters": ("Draining clusters, by whether what is left there is moving.", "state"),
    "draining_replicas": ("Replicas left on draining clusters.",),
    "moves": ("Subscriptions whose voluntary move has a step under way, or waits for its turn.", "state"),
    "attempts_total": ("Scheduling attempts by result.", "result"),
    "preemptions_total": ("Times that a subscription lost replicas to one of higher priority.",),
    "rejections_total": ("Placements taken back after an agent's rejection.",),
    "missed_wakeups_total": ("Parked subscriptions that only the periodic sweep placed.",),
    "hub_state": ("1 for the state that the bridge to the hub is in.", "state"),
    "hub_failing": ("1 while calls to the hub fail.",),
    "hub_lag_seconds": ("Age of the oldest decision that is yet to be written to the hub.",),
    "hub_unwritten_statuses": ("Statuses that are yet to be compared with their decision, or written.",),
    "hub_held_statuses": ("Statuses that are left as they are, since writing their decision would do harm.",),
    "hub_refused_objects": ("Objects on the hub that cannot be read.",),
    "hub_patches_total": ("Statuses written.",),
    "hub_conflicts_total": ("Patches that did not land because their object had changed.",),
    "hub_failed_patches_total": ("Patches that failed for any other cause.",),
    "hub_listings_total": ("Times that a kind was listed in full.",),
}


class _Latencies:
    """A histogram that takes a whole commit at once, where prometheus-client's takes a lock for each value."""

    def __init__(self) -> None:
        self.count_by_bound = dict.fromkeys(LATENCY_BOUNDS_SECONDS, 0)
        self.sum_seconds = 0.0

    def observe(self, seconds: list[float]) -> None:
        ordered = sorted(seconds)
        for bound in LATENCY_BOUNDS_SECONDS:
            self.count_by_bound[bound] += bisect_right(ordered, float(bound))
        self.sum_seconds += sum(ordered)


class _ServiceCollector(Collector):
    def __init__(self, service: Service) -> None:
        self._fleets = service.fleets
        self._latencies_by_fleet = {name: _Latencies() for name in service.fleets}
        for name, fleet in service.fleets.items():
            fleet.latency_listeners.append(self._latencies_by_fleet[name].observe)

    def collect(self) -> Iterator[Metric]:
        readings_by_fleet = {name: dict(_readings(fleet)) for name, fleet in self._fleets.items()}
        for name, (meaning, *labels) in FAMILIES.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"subsched_{name}", meaning, labels=["fleet", *labels])
            for fleet, readings in readings_by_fleet.items():
                reading = readings.get(name)
                if isinstance(reading, dict):
                    for label, value in reading.items():
                        family.add_metric([fleet, label], value)
                elif reading is not None:
                    family.add_metric([fleet], reading)
            yield family
        histogram = HistogramMetricFamily(
            "subsched_decision_latency_seconds", "From an event to the commit of its decision.", labels=["fleet"]
        )
        for fleet, latencies in self._latencies_by_fleet.items():
            histogram.add_metric([fleet], list(latencies.count_by_bound.items()), latencies.sum_seconds)
        yield histogram


def _readings(fleet: FleetRunner) -> Iterator[tuple[str, float | dict[str, int] | None]]:
    status, counters, engine = fleet.status(), fleet.counters, fleet.engine
    yield "ready", status.ready
    yield "leader", status.role == "leader"
    yield "takeovers_total", counters.takeovers
    yield "config_differs", status.config_differs
    yield "checkpoint_shared", status.checkpoint_shared
    yield "lag_events", status.lag
    yield "mended_events_total", counters.mended_events
    yield "events_total", counters.events
    yield "skipped_events_total", counters.skipped
    yield "dead_letters_total", counters.dead_letters
    yield "decisions_total", counters.decisions
    yield "commits_total", counters.commits
    yield "checkpoint_writes_total", counters.checkpoint_writes
    yield "checkpoint_rewrites_total", counters.checkpoint_rewrites
    yield "checkpoint_failures_total", counters.checkpoint_failures
    if fleet.bridge:
        yield from _bridge_readings(fleet.bridge.status())
    # The rest comes from the leader alone, so that a sum over instances counts each thing once.
    if status.role != "leader" or engine is None:
        return
    clusters = listings.cluster_counts(engine)
    yield "checkpoint_age_seconds", status.checkpoint_age_seconds
    yield "checkpoint_failing", bool(status.checkpoint_error)
    yield "queue_depth", {str(queue): depth for queue, depth in listings.queue_depths(engine).items()}
    yield "subscriptions", engine.phase_counts()
    yield "orphaned_subscriptions", len(engine.orphans())
    yield "owed_objects", fleet.owed_objects
    yield "frozen_subscriptions", sum(engine.frozen().values())
    yield "clusters", {"true": clusters["ready"], "false": clusters["notReady"]}
    state = engine.state
    yield "stranded_replicas", holdings.replicas_on(state, holdings.not_ready(state))
    yield "overcommitted_clusters", clusters["overcommitted"]
    yield "cordoned_clusters", clusters["cordoned"]
    yield "draining_clusters", holdings.drains_by_state(state)
    yield "draining_replicas", holdings.replicas_on(state, holdings.draining(state))
    yield "moves", holdings.moves_by_state(state)
    yield "attempts_total", engine.stats.attempts
    yield "stale_events_total", engine.stats.stale_events
    yield "preemptions_total", engine.stats.preemptions
    yield "rejections_total", engine.stats.rejections
    yield "missed_wakeups_total", engine.stats.missed_wakeups


def _bridge_readings(bridge: BridgeStatus) -> Iterator[tuple[str, float | dict[str, int]]]:
    yield "hub_state", {state: int(state == bridge.state) for state in get_args(BridgeState)}
    yield "hub_failing", bool(bridge.problem)
    yield "hub_lag_seconds", bridge.lag_seconds
    yield "hub_unwritten_statuses", bridge.unwritten
    yield "hub_held_statuses", bridge.held
    yield "hub_refused_objects", bridge.refused
    yield "hub_patches_total", bridge.patches
    yield "hub_conflicts_total", bridge.conflicts
    yield "hub_failed_patches_total", bridge.failed_patches
    yield "hub_listings_total", bridge.listings


def registry(service: Service) -> CollectorRegistry:
    collectors = CollectorRegistry()
    collectors.register(_ServiceCollector(service))
    ProcessCollector(registry=collectors)
    return collectors
