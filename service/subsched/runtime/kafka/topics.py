"""A fleet's topics: how they are made, what the brokers say of them, and which settings would do harm."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from math import inf

import structlog
from aiokafka import errors
from aiokafka.admin.config_resource import ConfigResourceType
from aiokafka.protocol.admin import CreateTopicsRequest, DescribeConfigsRequest

from subsched.runtime.kafka.cluster import REQUEST_SECONDS, Cluster, check
from subsched.runtime.kafka.workarounds import TopicsRequest

MIB = 1 << 20
HOUR_MS = 3_600_000
DAY_MS = 24 * HOUR_MS
FOR_EVER_MS = 36_500 * DAY_MS  # some services say so with the largest number
SAFE_COPIES = 3
WRITE_RIGHT = 1 << 4
RIGHTS_UNKNOWN = -(1 << 31)
NO_ID = bytes(16).hex()
CLEAN_ELECTIONS = "unclean.leader.election.enable"
ESSENTIAL = ("cleanup.policy", "retention.ms")  # a topic is never created without these

_SETTING_REFUSED = (errors.PolicyViolationError, errors.InvalidConfigurationError, errors.InvalidRequestError)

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


class MissingTopic(errors.KafkaError):  # type: ignore[misc]
    def __str__(self) -> str:
        return f"the topic {self.args[0]} does not exist"


@dataclass(frozen=True)
class TopicState:
    name: str
    id: str
    leader_by_partition: Mapping[int, int]
    copies: int
    config: Mapping[str, str]  # empty if not asked for, or not allowed to ask; a managed service may leave any out
    writable: bool = True  # by this user

    @property
    def policies(self) -> set[str]:
        """Empty if they are not known."""
        return {policy.strip() for policy in self.config.get("cleanup.policy", "").lower().split(",")} - {""}

    @property
    def compacted(self) -> bool:
        return "compact" in self.policies

    def limit(self, setting: str, default: int) -> float:
        """A negative one means none. Where the broker gives no number, Kafka's default is assumed."""
        try:
            number = int(self.config[setting])
        except (KeyError, ValueError):
            number = default
        return inf if number < 0 else number

    @property
    def tombstone_retention_seconds(self) -> float:
        if self.policies and not self.compacted:
            return inf
        return self.limit("delete.retention.ms", DAY_MS) / 1000

    @property
    def max_age_ms(self) -> float:
        """Of a record that is written. Kafka 3.6 renamed the setting."""
        return min(self.limit(f"message.timestamp.{name}.max.ms", -1) for name in ("before", "difference"))

    @property
    def max_batch_bytes(self) -> int:
        limit = self.limit("max.message.bytes", MIB)
        return int(limit) if 0 < limit < inf else MIB  # every broker has some limit, whatever it reports

    @property
    def max_record_bytes(self) -> int:
        """For key and value. The rest is left for framing, and for data that grows when compressed."""
        limit = self.max_batch_bytes
        return limit - limit // 256 - 256


async def find(cluster: Cluster, names: Iterable[str]) -> dict[str, TopicState]:
    """Those of the topics that exist, without their config."""
    found = {}
    for code, name, topic_id, _, partitions, rights in (await cluster.ask(TopicsRequest(list(names)))).topics:
        if code != errors.UnknownTopicOrPartitionError.errno:
            check(code, name)
            leaders = {index: leader for _, index, leader, *_ in sorted(partitions, key=lambda row: row[1])}
            if not partitions:
                raise errors.LeaderNotAvailableError(name)
            copies = min(len(replicas) for *_, replicas, _, _ in partitions)
            writable = rights == RIGHTS_UNKNOWN or bool(rights & WRITE_RIGHT)
            found[name] = TopicState(name, topic_id.hex(), leaders, copies, {}, writable)
    return found


async def require(cluster: Cluster, names: list[str]) -> dict[str, TopicState]:
    found = await find(cluster, names)
    for name in names:
        if name not in found:
            raise MissingTopic(name)
    return found


async def describe(cluster: Cluster, names: list[str]) -> dict[str, TopicState]:
    found = await require(cluster, names)
    response = await cluster.ask(DescribeConfigsRequest([(ConfigResourceType.TOPIC, name, None) for name in names]))
    for code, _, _, name, entries in response.resources:
        if code != errors.TopicAuthorizationFailedError.errno:
            check(code, name)
            config = {setting: value for setting, value, *_ in entries if value is not None}
            found[name] = replace(found[name], config=config)
    return found


async def create_missing(cluster: Cluster, role_by_name: Mapping[str, str]) -> None:
    """Raises a retriable error until every topic can be seen."""
    missing = role_by_name.keys() - await find(cluster, role_by_name)
    if not missing:
        return
    copies = cluster.settings.replication_factor or min(SAFE_COPIES, len(cluster.client.cluster.brokers()))
    durable = {"min.insync.replicas": 2} if copies >= SAFE_COPIES else {}
    config_by_name: dict[str, dict[str, object]] = {}
    for name in sorted(missing):
        config = {**CONFIG_BY_ROLE[role_by_name[name]], **durable, CLEAN_ELECTIONS: "false"}
        if role_by_name[name] == "history":
            kept_ms = round(cluster.settings.history_retention_days * DAY_MS)
            config |= {"retention.ms": kept_ms, "segment.ms": min(kept_ms, DAY_MS)}  # only whole segments are deleted
        config_by_name[name] = config
    await _create(cluster, config_by_name, copies)
    raise errors.StaleMetadata(f"{', '.join(sorted(missing))}: created, but not yet visible")


async def _create(cluster: Cluster, config_by_name: Mapping[str, Mapping[str, object]], copies: int) -> None:
    """Managed services refuse some settings. Each round leaves out at least one more."""
    left = {name: dict(config) for name, config in config_by_name.items()}
    refusals: dict[str, str] = {}
    while left:
        # One partition: a fleet has one writer, and consumers then see its decisions in the order they were made.
        wanted: list[tuple[object, ...]] = [
            (name, 1, copies, [], [(setting, str(value)) for setting, value in left[name].items()]) for name in left
        ]
        controller = cluster.client.cluster.controller  # with ZooKeeper, no other broker creates topics
        request = CreateTopicsRequest(wanted, REQUEST_SECONDS * 1000, False)
        response = await cluster.ask(request, controller.nodeId if controller else None)
        asked, left = left, {}
        for name, code, message in response.topic_errors:
            config = asked[name]
            if errors.for_code(code) in _SETTING_REFUSED and (refused := _refused_settings(config, message or "")):
                left[name] = {setting: value for setting, value in config.items() if setting not in refused}
                refusals[name] = message
            elif code != errors.TopicAlreadyExistsError.errno:
                check(code, f"{name}: {message}")
                if without := ", ".join(sorted(config_by_name[name].keys() - config.keys())):
                    structlog.get_logger().warning(
                        "topic created without a refused setting", topic=name, setting=without, why=refusals[name]
                    )


def _refused_settings(config: Mapping[str, object], message: str) -> set[str]:
    """The one that the refusal names, or else the one that is most often refused."""
    named = set(re.findall(r"\w+(?:\.\w+)+", message)) & config.keys()
    if len(named) == 1:  # a refusal that names several may be listing those that are allowed
        return named.difference(ESSENTIAL)
    return {CLEAN_ELECTIONS} & config.keys()


def harmful_settings(role: str, topic: TopicState, brokers: int) -> Iterator[tuple[str, str]]:
    """Each as `setting=value`, with what it risks."""
    if topic.id == NO_ID and role in ("events", "decisions"):
        yield "inter.broker.protocol.version<2.8", "the topic has no id, so it goes unnoticed if it is made anew"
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
    elif "delete" in topic.policies and _has_retention(topic):
        yield "cleanup.policy", "retention deletes records that are still in force: use compact"
    elif topic.policies and not topic.compacted:
        yield "cleanup.policy", "the topic, and the time to rebuild from it, grow without bound: use compact"
    if role in ("events", "decisions") and topic.tombstone_retention_seconds * 1000 < HOUR_MS:
        yield "delete.retention.ms", "a reader that is this far behind misses deletes"
    if topic.max_batch_bytes < MIB:
        yield "max.message.bytes", "records below the limit of 1 MiB are refused"
    if config.get(CLEAN_ELECTIONS, "").lower() == "true":
        yield CLEAN_ELECTIONS, "committed records can be lost"
    if topic.copies >= SAFE_COPIES and config.get("min.insync.replicas") == "1":
        yield "min.insync.replicas", "a record that only one broker holds counts as committed"


def _has_retention(topic: TopicState) -> bool:
    by_time = topic.limit("retention.ms", 7 * DAY_MS) < FOR_EVER_MS
    return by_time or topic.limit("retention.bytes", -1) < inf
