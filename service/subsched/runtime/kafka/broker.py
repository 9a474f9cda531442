"""A Kafka cluster as a `ports.Broker`."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from subsched.model.errors import InvalidInput
from subsched.runtime.kafka import topics
from subsched.runtime.kafka.cluster import Cluster
from subsched.runtime.kafka.group import join_group
from subsched.runtime.kafka.log import KafkaLog
from subsched.runtime.kafka.workarounds import never_auto_created, shut_down
from subsched.runtime.ports import LogError, Membership, NoHistory, Topic
from subsched.runtime.settings import KafkaSettings

FLEET_TOPICS = (Topic.EVENTS, Topic.DECISIONS, Topic.DEAD_LETTERS)


@asynccontextmanager
async def connect_kafka(settings: KafkaSettings) -> AsyncIterator["KafkaBroker"]:
    """Raises LogError at once for a wrong address, password or certificate, and for a broker that is too old."""
    cluster = Cluster(settings)
    try:
        await cluster.connect()
        await cluster.check_version()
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

    async def missing_topics(self, fleet: str) -> list[str]:
        """Those that `prepare` would create. A fleet exists unless all `FLEET_TOPICS` are missing."""
        names = [self.log(fleet).name_by_role[role] for role in FLEET_TOPICS]
        found = await self._cluster.query("describe topics", lambda: topics.find(self._cluster, names))
        return [name for name in names if name not in found]

    def absence(self, fleet: str) -> str:
        return (
            f"the fleet {fleet} does not exist: Kafka at {self._cluster.settings.address} has no topic "
            f"{self.log(fleet).name_by_role[Topic.EVENTS]}. Check its name; `serve` or `apply` creates a fleet"
        )

    @asynccontextmanager
    async def naming_absence(self, fleet: str) -> AsyncIterator[None]:
        """Where a call fails for want of a topic, and the fleet has none at all, say that instead."""
        try:
            yield
        except LogError as error:
            wants_topic = isinstance(error, NoHistory) or isinstance(error.__cause__, topics.MissingTopic)
            if wants_topic and len(await self.missing_topics(fleet)) == len(FLEET_TOPICS):
                raise LogError(self.absence(fleet)) from error
            raise

    def join(
        self, fleets: Sequence[str], instance: str, on_assignment: Callable[[frozenset[str]], None]
    ) -> AbstractAsyncContextManager[Membership]:
        topic_by_fleet = {fleet: self.log(fleet).name_by_role["leader"] for fleet in fleets}
        return join_group(self._cluster, topic_by_fleet, instance, on_assignment)
