"""A Kafka cluster as a `ports.Broker`."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from subsched.model.errors import InvalidInput
from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.group import join_group
from subsched.runtime.kafka.log import KafkaLog
from subsched.runtime.kafka.workarounds import never_auto_created, shut_down
from subsched.runtime.ports import Membership
from subsched.runtime.settings import KafkaSettings


@asynccontextmanager
async def connect_kafka(settings: KafkaSettings) -> AsyncIterator["KafkaBroker"]:
    """Raises LogError at once for a wrong address, password or certificate."""
    cluster = Cluster(settings)
    try:
        await cluster.connect()
        yield KafkaBroker(cluster)
    finally:
        await shut_down(cluster.client)


class KafkaBroker:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._logs: dict[str, KafkaLog] = {}
        self._use_by_topic: dict[str, str] = {}

    def log(self, fleet: str) -> KafkaLog:
        if fleet not in self._logs:
            log = KafkaLog(self._cluster, fleet)
            for role, topic in log.name_by_role.items():
                use = f"the {role} topic of the fleet {fleet}"
                if (other := self._use_by_topic.setdefault(topic, use)) != use:
                    raise InvalidInput(f"{topic} cannot be both {other} and {use}: check SUBSCHED_*_TOPIC")
                never_auto_created.add(topic)
            self._logs[fleet] = log
        return self._logs[fleet]

    def join(
        self, fleets: Sequence[str], instance: str, on_assignment: Callable[[frozenset[str]], None]
    ) -> AbstractAsyncContextManager[Membership]:
        topic_by_fleet = {fleet: self.log(fleet).name_by_role["leader"] for fleet in fleets}
        return join_group(self._cluster, topic_by_fleet, instance, on_assignment)
