"""One Kafka node, or three that hold three copies of everything and go on without any one of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

from infra.kafka import KafkaServer, new_cluster_id
from infra.process import HOST, free_port, start_together

SIZES = (1, 3)
REPLICATED = {
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "offsets.topic.replication.factor": 3,
    "transaction.state.log.replication.factor": 3,
    "transaction.state.log.min.isr": 2,
    # So that every broker is a coordinator, and is one again soon after a restart.
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "leader.imbalance.check.interval.seconds": 5,
    # A loss is noticed in seconds, but a busy machine is not taken for one.
    "broker.session.timeout.ms": 3000,
    "replica.lag.time.max.ms": 4000,
    "replica.socket.timeout.ms": 3000,
    "request.timeout.ms": 8000,  # a transaction's marker that went to a silent broker is sent again only then
    "replica.fetch.backoff.ms": 200,
    "controller.quorum.fetch.timeout.ms": 1500,
    "controller.quorum.election.backoff.max.ms": 300,
    # Less to do while idle, and to replay at a start.
    "metadata.max.idle.interval.ms": 0,
    "num.network.threads": 1,
    "num.io.threads": 4,
}


class KafkaCluster:
    """Each node is a broker and a controller. As a context manager it is started, and then killed.

    Clients follow the addresses that brokers advertise. So each listener in `proxied` advertises other ports than its
    own, and `routes` says, for each, what a proxy must forward where.
    """

    def __init__(self, folder: Path, size: int = 3, *, proxied: Sequence[str] = ()) -> None:
        cluster_id, listeners = new_cluster_id(), dict.fromkeys(proxied, "PLAINTEXT")
        settings = REPLICATED if size > 1 else {}
        self.brokers = {
            node: KafkaServer(
                folder / str(node), {**settings, "node.id": node}, listeners=listeners, cluster_id=cluster_id
            )
            for node in range(1, size + 1)
        }
        self.address = ",".join(broker.address for broker in self.brokers.values())
        self.routes: dict[str, dict[str, str]] = {name: {} for name in proxied}
        voters = ",".join(f"{node}@{broker.addresses['CONTROLLER']}" for node, broker in self.brokers.items())
        for broker in self.brokers.values():
            advertised = {"PLAINTEXT": broker.address} | {name: f"{HOST}:{free_port()}" for name in proxied}
            broker.settings["controller.quorum.voters"] = voters
            broker.settings["advertised.listeners"] = ",".join(f"{name}://{at}" for name, at in advertised.items())
            for name in proxied:
                self.routes[name][advertised[name]] = broker.addresses[name]

    def start(self, *, detached: bool = False) -> None:
        start_together(list(self.brokers.values()), detached=detached)  # none is ready without a quorum

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        for broker in self.brokers.values():
            broker.kill()
