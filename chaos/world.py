"""Brokers, a Redis and several instances of a run's own, under load."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from chaos.brokers import Brokers
from chaos.checker import MAX_BUSY_SECONDS, SETTINGS
from chaos.proxy import Proxy
from chaos.topics import Topics
from chaos.traffic import Traffic
from chaos.waiting import POLL_SECONDS, Failure, wait_for
from infra import KafkaCluster, RedisServer
from infra.instance import Instance
from infra.process import HOST, free_port, start_together

FLEETS = ("north", "south")  # two, so that an instance that comes back can be handed one by a working leader
GROUP = "chaos"
CONFIG = {
    "queue": {"maxBackoffSeconds": 2},
    "preemptionGraceSeconds": 2,
    "stableSeconds": 1,
    "failoverSeconds": SETTINGS.failover_seconds,
    "settleSeconds": SETTINGS.settle_seconds,
    "startupSeconds": SETTINGS.startup_seconds,
    "concurrentMoves": SETTINGS.concurrent_moves,
}
QUIET_SECONDS = 3  # longer than each of these
STEP_POLL_SECONDS = 0.005


@dataclass
class World:
    random: Random
    kafka: Brokers
    redis: RedisServer
    instances: list[Instance] = field(default_factory=list)
    proxies: dict[tuple[Instance, str], Proxy] = field(default_factory=dict)  # to "Kafka" and to "Redis"
    traffic_by_topics: dict[Topics, Traffic] = field(default_factory=dict)

    def some_topics(self) -> Topics:
        return self.random.choice(list(self.traffic_by_topics))

    def leader(self, fleet: str | None = None) -> Instance:
        fleet = fleet or self.random.choice(FLEETS)
        return wait_for(f"a leader of {fleet}", lambda: next((i for i in self.instances if fleet in i.leads()), None))

    def await_decisions(self) -> float:
        """The time at which every fleet has answered an event that is sent now."""
        probes = [(topics, traffic.probe()) for topics, traffic in self.traffic_by_topics.items()]
        wait_for("the next decisions", lambda: all(topics.decision(key) for topics, key in probes))
        return time.time()

    def leader_at_step(self, edges: str) -> Instance:
        """The next to commit one of the "starts" or "ends" of steps, as soon as it has."""
        leaders = {topics: self.leader(topics.fleet) for topics in self.traffic_by_topics}
        seen = {topics: topics.count(edges) for topics in leaders}

        def find() -> Instance | None:
            return next((leaders[topics] for topics in leaders if topics.count(edges) > seen[topics]), None)

        return wait_for(f"one of the {edges} of steps", find, STEP_POLL_SECONDS)

    def await_quiet(self) -> None:
        """Or until it is plain that they will not be, which the checker then reports."""
        began = busy_at = time.monotonic()
        seen = 0
        while time.monotonic() < busy_at + QUIET_SECONDS and busy_at < began + MAX_BUSY_SECONDS + QUIET_SECONDS:
            time.sleep(POLL_SECONDS)
            if (arrived := sum(topics.count("decisions") for topics in self.traffic_by_topics)) > seen:
                seen, busy_at = arrived, time.monotonic()
                for traffic in self.traffic_by_topics.values():
                    traffic.report_readiness()

    def await_health(self) -> None:
        """Wait until all are ready, and agree on the leaders. None may have ended or met a bug."""

        def healthy() -> bool:
            for instance in self.instances:
                if instance.exit_status is not None or b"Traceback" in instance.log.read_bytes():
                    raise Failure(f"an instance ended or raised: see {instance.log}")
            statuses = [instance.fleets() for instance in self.instances]
            views = [view for status in statuses for view in status.values()]
            return (
                all(statuses)
                and all(view["ready"] and view["leader"] for view in views)
                and len({(view["name"], view["leader"]) for view in views}) == len(FLEETS)
                and sorted(view["name"] for view in views if view["role"] == "leader") == sorted(FLEETS)
            )

        wait_for("every instance to be ready", healthy)

    def await_checkpoints(self) -> None:
        verify = [sys.executable, "-m", "subsched", "checkpoint", "verify", "--kafka", self.kafka.address]
        commands = [[*verify, "--redis", self.redis.url, "--fleet", fleet] for fleet in FLEETS]
        env = {name: value for name, value in os.environ.items() if not name.startswith("SUBSCHED_")}
        wait_for(
            "whole checkpoints",
            lambda: not any(subprocess.run(command, capture_output=True, env=env).returncode for command in commands),
        )

    @contextmanager
    def under_load(self, events_per_second: float) -> Iterator[None]:
        with ExitStack() as stack:
            for traffic in self.traffic_by_topics.values():
                stack.enter_context(traffic.flowing(events_per_second / len(FLEETS)))
            yield


def make_kafka(folder: Path, broker_count: int, instance_count: int) -> KafkaCluster:
    """With a listener for each instance, so that one alone can be cut off."""
    return KafkaCluster(folder, broker_count, proxied=[f"INSTANCE{number}" for number in range(instance_count)])


@contextmanager
def open_world(folder: Path, kafka: KafkaCluster, redis: RedisServer, seed: int) -> Iterator[World]:
    """It has an instance for each of Kafka's proxied listeners."""
    with ExitStack() as stack:
        config = folder.resolve() / "config.yaml"
        config.write_text(json.dumps(CONFIG))
        flags = ["--config", str(config)]
        world = World(Random(seed), Brokers(kafka), redis)
        for number, target_by_address in enumerate(kafka.routes.values()):
            redis_address = f"{HOST}:{free_port()}"
            addresses = ",".join(target_by_address), f"redis://{redis_address}"
            instance = Instance(folder / f"instance-{number}", *addresses, FLEETS, group=GROUP, flags=flags)
            world.proxies[instance, "Kafka"] = stack.enter_context(Proxy(target_by_address))
            world.proxies[instance, "Redis"] = stack.enter_context(Proxy({redis_address: f"{HOST}:{redis.port}"}))
            world.instances.append(instance)
            stack.callback(instance.kill)
        start_together(world.instances)
        world.await_health()
        for fleet in FLEETS:
            topics = stack.enter_context(closing(Topics(kafka.address, fleet, GROUP)))
            world.traffic_by_topics[topics] = Traffic(topics.send, topics.decisions, f"{seed}/{fleet}")
        yield world
