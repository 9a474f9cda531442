"""A fleet's topics: how they are made, what the brokers say of them, and which settings would do harm."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf

from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from subsched.runtime.kafka.cluster import REQUEST_SECONDS, Cluster, check
from subsched.runtime.kafka.workarounds import TopicsRequest

MIB = 1 << 20
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
SAFE_COPIES = 3
WRITE_RIGHT = 1 << 4
RIGHTS_UNKNOWN = -(1 << 31)

_COMPACTED = {
    "cleanup.policy": "compact",
    "delete.retention.ms": 7 * DAY_MS,  # how long a checkpoint, or a consumer, may lag and still see every delete
    "min.compaction.lag.ms": HOUR_MS,  # a consumer that is nearly up to date sees every revision
    "segment.bytes": 128 * MIB,  # the newest segment is never compacted
    "max.message.bytes": 2 * MIB,
}
CONFIG_BY_ROLE: Mapping[str, Mapping[str, object]] = {
    "events": _COMPACTED,
    "decisions": _COMPACTED,
    "dead-letters": {"cleanup.policy": "delete", "retention.ms": 30 * DAY_MS, "max.message.bytes": 2 * MIB},
    "history": {"cleanup.policy": "delete", "max.message.bytes": 2 * MIB},
    "leader": {},
}


@dataclass(frozen=True)
class TopicState:
    name: str
    id: str
    leader_by_partition: Mapping[int, int]
    copies: int
    config: Mapping[str, str]  # empty if not asked for, or not allowed to ask: then Kafka's defaults are assumed
    writable: bool = True  # by this user

    @property
    def compacted(self) -> bool:
        return "compact" in self.config.get("cleanup.policy", "")

    @property
    def tombstone_retention_seconds(self) -> float:
        if self.config and not self.compacted:
            return inf
        return int(self.config.get("delete.retention.ms", DAY_MS)) / 1000

    @property
    def max_record_bytes(self) -> int:
        """For key and value. The rest is left for framing, and for data that grows when compressed."""
        limit = int(self.config.get("max.message.bytes", MIB))
        return limit - limit // 256 - 256


async def find(cluster: Cluster, names: Iterable[str]) -> dict[str, TopicState]:
    """Those of the topics that exist, without their config."""
    found = {}
    for code, name, topic_id, _, partitions, rights in (await cluster.ask(TopicsRequest(list(names)))).topics:
        if code != errors.UnknownTopicOrPartitionError.errno:
            check(code, name)
            leaders = {index: leader for _, index, leader, *_ in sorted(partitions, key=lambda row: row[1])}
            copies = min(len(replicas) for *_, replicas, _, _ in partitions)
            writable = rights == RIGHTS_UNKNOWN or bool(rights & WRITE_RIGHT)
            found[name] = TopicState(name, topic_id.hex(), leaders, copies, {}, writable)
    return found


async def require(cluster: Cluster, names: list[str]) -> dict[str, TopicState]:
    found = await find(cluster, names)
    for name in names:
        if name not in found:
            raise errors.KafkaError(f"the topic {name} does not exist")
    return found


async def describe(cluster: Cluster, names: list[str]) -> dict[str, TopicState]:
    found = await require(cluster, names)
    response = await cluster.ask(DescribeConfigsRequest([(ConfigResourceType.TOPIC, name, None) for name in names]))
    for code, _, _, name, entries in response.resources:
        if code != errors.TopicAuthorizationFailedError.errno:
            check(code, name)
            found[name] = replace(found[name], config={setting: value for setting, value, *_ in entries})
    return found


async def create_missing(cluster: Cluster, role_by_name: Mapping[str, str]) -> None:
    """Raises a retriable error until every topic can be seen."""
    missing = role_by_name.keys() - await find(cluster, role_by_name)
    if not missing:
        return
    copies = cluster.settings.replication_factor or min(SAFE_COPIES, len(cluster.client.cluster.brokers()))
    durable = {"min.insync.replicas": 2} if copies >= SAFE_COPIES else {}
    wanted: list[tuple[object, ...]] = []
    for name in sorted(missing):
        config = {**CONFIG_BY_ROLE[role_by_name[name]], **durable, "unclean.leader.election.enable": "false"}
        if role_by_name[name] == "history":
            kept_ms = round(cluster.settings.history_retention_days * DAY_MS)
            config |= {"retention.ms": kept_ms, "segment.ms": min(kept_ms, DAY_MS)}  # only whole segments are deleted
        # One partition: a fleet has one writer, and consumers then see its decisions in the order they were made.
        wanted.append((name, 1, copies, [], [(setting, str(value)) for setting, value in config.items()]))
    response = await cluster.ask(CreateTopicsRequest(wanted, REQUEST_SECONDS * 1000, False))
    for name, code, message in response.topic_errors:
        if code != errors.TopicAlreadyExistsError.errno:
            check(code, f"{name}: {message}")
    raise errors.StaleMetadata(f"{', '.join(sorted(missing))}: created, but not yet visible")


def harmful_settings(role: str, topic: TopicState, brokers: int) -> Iterator[tuple[str, str]]:
    """Each as `setting=value`, with what it risks."""
    if topic.copies == 1 < brokers:
        yield "replication.factor=1", "the loss of one broker loses the topic"
    if not topic.config:
        yield "DescribeConfigs=denied", "its settings cannot be checked, and Kafka's defaults are assumed"
        return
    for setting, harm in _harms(role, topic):
        yield f"{setting}={topic.config[setting]}", harm


def _harms(role: str, topic: TopicState) -> Iterator[tuple[str, str]]:
    config = topic.config
    if role == "dead-letters":
        if topic.compacted:
            yield "cleanup.policy", "dead letters replace each other, and one without a key is refused: use delete"
    elif role == "history":
        if topic.compacted:
            yield "cleanup.policy", "only the last change of each subscription is kept: use delete"
    elif "delete" in config["cleanup.policy"] and {config["retention.ms"], config["retention.bytes"]} != {"-1"}:
        yield "cleanup.policy", "retention deletes records that are still in force: use compact"
    elif not topic.compacted:
        yield "cleanup.policy", "the topic, and the time to rebuild from it, grow without bound: use compact"
    if role in ("events", "decisions") and topic.tombstone_retention_seconds * 1000 < HOUR_MS:
        yield "delete.retention.ms", "a reader that is this far behind misses deletes"
    if int(config["max.message.bytes"]) < MIB:
        yield "max.message.bytes", "records below the limit of 1 MiB are refused"
    if config.get("unclean.leader.election.enable") == "true":
        yield "unclean.leader.election.enable", "committed records can be lost"
    if topic.copies >= SAFE_COPIES and config.get("min.insync.replicas") == "1":
        yield "min.insync.replicas", "a record that only one broker holds counts as committed"
