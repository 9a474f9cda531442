"""Which broker does what, and whether all have caught up."""

from functools import reduce

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, PartitionMetadata  # type: ignore[attr-defined]

from chaos.topics import ASK_SECONDS, THROUGH_OUTAGES
from chaos.waiting import Failure, wait_for
from infra import KafkaCluster, KafkaServer

Partitions = dict[str, dict[int, PartitionMetadata]]  # by topic and number


class Brokers:
    """Each question waits until the cluster is whole, so that a fault never takes a second copy away."""

    def __init__(self, cluster: KafkaCluster) -> None:
        self.address = cluster.address
        self.all = list(cluster.brokers.values())
        self._by_node = cluster.brokers

    def await_whole(self) -> Partitions:
        for broker in self.all:
            broker.await_ready()
        return wait_for("every broker to catch up", self._partitions_if_whole, poll_seconds=0.25)

    def leader(self, topic: str) -> KafkaServer:
        return self._by_node[self.await_whole()[topic][0].leader]

    def transaction_coordinator(self, transactional_id: str) -> KafkaServer:
        return self._coordinator("__transaction_state", transactional_id)

    def group_coordinator(self, group: str) -> KafkaServer:
        return self._coordinator("__consumer_offsets", group)

    def _coordinator(self, topic: str, name: str) -> KafkaServer:
        """The leader of the partition that Java's hash of the name picks."""
        partitions = self.await_whole()[topic]
        hashed = reduce(lambda value, letter: (31 * value + ord(letter)) % 2**32, name, 0)
        return self._by_node[partitions[min(hashed, 2**32 - hashed) % len(partitions)].leader]

    def _partitions_if_whole(self) -> Partitions | None:
        """Every broker must say so: one that has just woken still tells of the time before."""
        partitions: Partitions = {}
        for broker in self.all:
            if broker.exit_status is not None:
                raise Failure(f"a broker ended: see {broker.log}")
            try:
                client = AdminClient({"bootstrap.servers": broker.address, **THROUGH_OUTAGES})
                topics = client.list_topics(timeout=ASK_SECONDS).topics
            except KafkaException:
                return None
            partitions = {name: topic.partitions for name, topic in topics.items()}
            for partition in (one for each in partitions.values() for one in each.values()):
                if partition.leader not in self._by_node or len(partition.isrs) < len(self.all):
                    return None
        return partitions
