"""Membership of the consumer group that hands out fleets: whoever is assigned a fleet's leader topic runs it.

Each member joins with a claim: its name, and what it was last given. The group's leader answers everyone with the
names of all the fleets' leaders. Nothing is ever written to or read from a leader topic.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import msgspec
import structlog
from aiokafka import AIOKafkaConsumer, errors
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment, ConsumerProtocolMemberMetadata
from aiokafka.protocol.group import HeartbeatRequest, LeaveGroupRequest

from subsched.runtime.kafka import topics
from subsched.runtime.kafka.balance import balance
from subsched.runtime.kafka.cluster import Cluster, check
from subsched.runtime.kafka.workarounds import seat_of, shut_down
from subsched.runtime.ports import LogError

SESSION_MS = 6000  # the least that a broker allows by default
HEARTBEAT_MS = 250  # a member learns of a rebalance from its next heartbeat
REBALANCE_SECONDS = 30
LEAVE_SECONDS = 1
REJOIN_SECONDS = 1


class Claim(msgspec.Struct):
    instance: str
    generation: int = -1  # in which it was given `held`; of two claims to a fleet the later holds
    held: frozenset[str] = frozenset()


@asynccontextmanager
async def join_group(
    cluster: Cluster, topic_by_fleet: Mapping[str, str], instance: str, on_assignment: Callable[[frozenset[str]], None]
) -> AsyncIterator["KafkaMembership"]:
    membership = KafkaMembership(cluster, topic_by_fleet, instance, on_assignment)
    scope = anyio.CancelScope()
    # Not in a task group, which would wrap the caller's own exceptions.
    staying = asyncio.create_task(membership.stay(scope))
    try:
        yield membership
    finally:
        scope.cancel()
        with anyio.CancelScope(shield=True):
            await staying


class KafkaMembership:
    """It is also the consumer's partition assignor: `name`, `metadata`, `assign` and `on_assignment`."""

    name = "subsched-1"  # the version of the claims and answers

    def __init__(
        self,
        cluster: Cluster,
        topic_by_fleet: Mapping[str, str],
        instance: str,
        on_assignment: Callable[[frozenset[str]], None],
    ) -> None:
        self._cluster = cluster
        self._group = cluster.settings.group
        self._topic_by_fleet = topic_by_fleet
        self._offered = set(topic_by_fleet.values())
        self._notify = on_assignment
        self._claim = Claim(instance)
        self._member_id = ""
        self._instance_by_topic: dict[str, str] = {}
        self._consumer: Any = None
        self._last_failure = ""

    def leader(self, fleet: str) -> str | None:
        return self._instance_by_topic.get(self._topic_by_fleet.get(fleet, ""))

    def give_up(self, fleet: str) -> None:
        self._offered.discard(self._topic_by_fleet[fleet])
        if self._consumer:
            self._consumer.subscribe(sorted(self._offered))

    async def confirm(self, fleet: str) -> bool:
        async def attempt() -> bool:
            claim = self._claim
            if self._topic_by_fleet.get(fleet) not in claim.held:
                return False
            heartbeat = HeartbeatRequest(self._group, claim.generation, self._member_id)
            code = (await self._cluster.ask_coordinator(self._group, heartbeat)).error_code
            # While a rebalance only prepares, this generation is still the newest.
            if code != errors.RebalanceInProgressError.errno:
                check(code)
            return True

        try:
            return await self._cluster.query(f"ask the group {self._group}", attempt)
        except LogError:
            return False

    async def stay(self, scope: anyio.CancelScope) -> None:
        with scope:
            while True:
                try:
                    await self._take_part()
                except LogError as error:
                    if str(error) != self._last_failure:
                        self._last_failure = str(error)
                        structlog.get_logger().warning("out of the group, and retrying", error=str(error))
                await anyio.sleep(REJOIN_SECONDS)

    async def _take_part(self) -> None:
        cluster, doing = self._cluster, f"stay in the group {self._group}"
        roles = dict.fromkeys(self._topic_by_fleet.values(), "leader")
        await cluster.query("create topics", lambda: topics.create_missing(cluster, roles))
        self._consumer = consumer = cluster.make(
            AIOKafkaConsumer,
            group_id=self._group,
            partition_assignment_strategy=[self],
            session_timeout_ms=SESSION_MS,
            heartbeat_interval_ms=HEARTBEAT_MS,
            request_timeout_ms=2 * SESSION_MS,
            enable_auto_commit=False,
        )
        try:
            consumer.subscribe(sorted(self._offered))
            with cluster.deadline(doing, REBALANCE_SECONDS):
                await consumer.start()
            while True:
                # Polling is how the consumer reports errors, and how it knows that we are alive.
                with cluster.deadline(doing, REBALANCE_SECONDS):
                    await consumer.getmany(timeout_ms=1000)
        finally:
            await shut_down(consumer)
            await self._leave(seat_of(consumer)[1])

    async def _leave(self, member_id: str) -> None:
        if member_id:
            with anyio.move_on_after(LEAVE_SECONDS, shield=True), suppress(errors.KafkaError):
                await self._cluster.ask_coordinator(self._group, LeaveGroupRequest(self._group, member_id))

    def metadata(self, subscribed: Collection[str]) -> Any:
        return ConsumerProtocolMemberMetadata(0, sorted(subscribed), msgspec.json.encode(self._claim))

    def assign(self, _: object, members: Mapping[str, Any]) -> dict[str, Any]:
        claims = {member: msgspec.json.decode(data.user_data, type=Claim) for member, data in members.items()}
        oldest_first = sorted(claims, key=lambda member: claims[member].generation)
        member_by_topic = balance(
            {member: data.subscription for member, data in members.items()},
            {topic: member for member in oldest_first for topic in claims[member].held},
        )
        leaders = msgspec.json.encode({topic: claims[member].instance for topic, member in member_by_topic.items()})
        return {
            member: ConsumerProtocolMemberAssignment(
                0, [(topic, [0]) for topic, owner in member_by_topic.items() if owner == member], leaders
            )
            for member in members
        }

    def on_assignment(self, assignment: Any) -> None:
        self._consumer.pause(*assignment.partitions())
        generation, self._member_id = seat_of(self._consumer)
        held = frozenset(partition.topic for partition in assignment.partitions())
        self._claim = Claim(self._claim.instance, generation, held)
        self._instance_by_topic = msgspec.json.decode(assignment.user_data, type=dict[str, str])
        self._last_failure = ""
        self._notify(frozenset(fleet for fleet, topic in self._topic_by_fleet.items() if topic in held))
