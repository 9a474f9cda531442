"""One fleet as it runs in production: `subsched serve` on Kafka, with a Redis of its own."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

import anyio
from confluent_kafka import TopicPartition
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

from benchmarks.rig import clients
from benchmarks.rig.build import Build
from benchmarks.workloads.events import Record, Workload
from benchmarks.workloads.mixed import arrivals
from chaos.waiting import PATIENCE_SECONDS, Failure, wait_for
from infra import RedisServer
from infra.instance import Instance
from subsched.runtime.redis import connect_redis
from subsched.runtime.settings import RedisSettings

RESIDENT = "process_resident_memory_bytes"


class Deployment:
    def __init__(self, folder: Path, kafka: str, fleet: str, build: Build, stack: ExitStack) -> None:
        self.kafka = kafka
        self.events_topic, self.decisions_topic = f"subsched.{fleet}.events", f"subsched.{fleet}.decisions"
        self.fill_seconds = 0.0
        self._fleet = fleet
        self._redis_url = stack.enter_context(RedisServer(folder / "redis")).url
        self.redis = stack.enter_context(Redis.from_url(self._redis_url))
        self.leader, self.spare = (
            Instance(folder / name, kafka, self._redis_url, [fleet], group=fleet, program=build.command)
            for name in "ab"
        )
        stack.callback(self.spare.kill)
        stack.enter_context(self.leader)
        self._offsets = stack.enter_context(closing(clients.open_consumer(kafka, f"{fleet}.{fleet}")))
        self._backlog = clients.open_transactional_producer(kafka)
        self._prober = clients.open_producer(kafka)
        self._staged_end = 0
        wait_for("a leader", self.leader.leads)
        self._prober.list_topics(self.events_topic, PATIENCE_SECONDS)  # connects

    def send(self, record: Record) -> None:
        """At once, and without waiting for anything."""
        self._prober.produce(self.events_topic, record.value, record.key)

    def stage(self, records: Sequence[Record]) -> None:
        """Put events in the topic, but keep them from the service until `release`."""
        self._staged_end = clients.stage(self._backlog, self.events_topic, records)

    def release(self) -> float:
        """The seconds until their offset is committed, which is with their last decision or up to 0.25 s after it.

        Returns once the checkpoint has them too.
        """
        started = time.perf_counter()
        self._backlog.commit_transaction(PATIENCE_SECONDS)
        answered = 0
        while answered < self._staged_end:
            answered = wait_for(f"answers past offset {answered}", partial(self._answered_past, answered))
        seconds = time.perf_counter() - started
        self.await_checkpoint()
        return seconds

    def await_checkpoint(self) -> None:
        wait_for("the checkpoint", lambda: anyio.run(self._checkpointed) >= self._staged_end)

    def fill(self, workload: Workload) -> float:
        """The seconds that its fleet and subscriptions take, as one backlog."""
        self.stage(workload.opening)
        self.fill_seconds = self.release()
        self.check_decided(workload)
        return self.fill_seconds

    def check_decided(self, workload: Workload) -> None:
        clients.await_keys(self.kafka, self.decisions_topic, (key for key, _ in workload.subscriptions))

    def seconds_to_decide_after(self, upset: Callable[[], None]) -> float:
        """From the start of `upset` to reading the decision for a subscription that is sent when it returns."""
        [probe] = arrivals(1, f"probe-{uuid4().hex}")
        with closing(clients.open_tail(self.kafka, self.decisions_topic)) as tail:
            started = time.perf_counter()
            upset()
            self.send(probe)
            while (message := tail.poll(PATIENCE_SECONDS)) is not None:
                if clients.key_of(message) == probe.key:
                    return time.perf_counter() - started
            raise Failure(f"no decision came for {probe.key}")

    def _answered_past(self, offset: int) -> int | None:
        [position] = self._offsets.committed([TopicPartition(self.events_topic, 0)], PATIENCE_SECONDS)
        return position.offset if position.offset > offset else None

    async def _checkpointed(self) -> int:
        async with connect_redis(RedisSettings.load(self._redis_url, {})) as checkpoints:
            head = await checkpoints.store(self._fleet).head()
        return head.events.get(0, 0) if head else 0


@contextmanager
def deploy(folder: Path, kafka: str, fleet: str, build: Build) -> Iterator[Deployment]:
    with ExitStack() as stack:
        yield Deployment(folder, kafka, fleet, build, stack)


def metric(instance: Instance, name: str) -> float:
    families = text_string_to_metric_families(instance.get("/metrics").text)
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)
