"""The faults. Each is a context: while it is open the service must go on deciding, and leaving it repairs the rest."""

import json
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from random import Random

from redis import Redis

from chaos.waiting import Failure, wait_for
from chaos.world import FLEETS, GROUP, World
from infra import KafkaServer
from infra.process import start_together

Fault = Callable[[World], AbstractContextManager[None]]

SESSION_SECONDS = 6  # of the group that hands out fleets
ODD_HEADERS = [("café".encode("latin-1"), b"1"), (b"", None), (b"\xff\x00", b"\xff"), (b"\xed\xa0\x80", b"")]


@contextmanager
def kill_leader(world: World, *, at: str | None = None) -> Iterator[None]:
    leader = world.leader_at_step(at) if at else world.leader()
    leader.kill()
    yield
    leader.start()


@contextmanager
def stop_leader(world: World) -> Iterator[None]:
    leader = world.leader()
    leader.stop()
    if leader.exit_status != 0:
        raise Failure(f"SIGTERM ended an instance with status {leader.exit_status}: see {leader.log}")
    yield
    leader.start()


@contextmanager
def pause_leader(world: World) -> Iterator[None]:
    """It wakes beside its successor, with decisions of its own in hand."""
    leader = world.leader()
    leader.send_signal(signal.SIGSTOP)
    yield
    leader.send_signal(signal.SIGCONT)


@contextmanager
def pause_leader_for_a_session(world: World) -> Iterator[None]:
    """It wakes just before, during or just after the take-over."""
    leader = world.leader()
    leader.send_signal(signal.SIGSTOP)
    time.sleep(SESSION_SECONDS + world.random.uniform(-0.5, 0.7))
    leader.send_signal(signal.SIGCONT)
    yield


@contextmanager
def kill_all(world: World, *, flush: bool = False) -> Iterator[None]:
    for instance in world.instances:
        instance.kill()
    if flush:
        _tell_redis(world, "FLUSHALL")
    first, *others = world.instances
    first.start()
    yield
    start_together(others)


@contextmanager
def cut_leader_from_kafka(world: World) -> Iterator[None]:
    """It goes on writing to Redis beside its successor, and what it had sent to Kafka may yet arrive."""
    fleet = world.random.choice(FLEETS)
    leader = world.leader(fleet)
    with world.proxies[leader, "Kafka"].cut(silently=world.random.random() < 0.7):
        yield
        wait_for("a successor", lambda: any(fleet in other.leads() for other in world.instances if other is not leader))


@contextmanager
def cut_leader_from_redis(world: World) -> Iterator[None]:
    """It must go on deciding, also after it has given up on a checkpoint."""
    fleet = world.random.choice(FLEETS)
    leader = world.leader(fleet)
    with world.proxies[leader, "Redis"].cut(silently=world.random.random() < 0.7):
        yield
        failing = f'subsched_checkpoint_failing{{fleet="{fleet}"}} 1'
        # It may have been about to hand the fleet to an instance that has come back.
        wait_for(
            "the leader to miss Redis", lambda: failing in leader.get("/metrics").text or fleet not in leader.leads()
        )
        world.await_decisions()


@contextmanager
def send_odd_bytes(world: World) -> Iterator[None]:
    """Headers that are not text on a good record, which is scheduled; then a key and value that are not text."""
    topics = world.some_topics()
    probe = world.traffic_by_topics[topics].new_probe()
    topics.send_raw(probe.key.encode(), json.dumps(probe.render()).encode(), ODD_HEADERS)
    topics.send_raw("Subscription/load/café".encode("latin-1"), '{"kind": "café"}'.encode("latin-1"), ODD_HEADERS)
    yield


@contextmanager
def kill_brokers(world: World) -> Iterator[None]:
    world.kafka.await_whole()
    for broker in world.kafka.all:
        broker.kill()
    start_together(world.kafka.all)
    yield


@contextmanager
def restart_brokers_in_turn(world: World) -> Iterator[None]:
    for broker in world.random.sample(world.kafka.all, len(world.kafka.all)):
        world.kafka.await_whole()
        broker.stop()
        broker.launch()
    yield


@contextmanager
def kill_broker(world: World, find: Callable[[World], KafkaServer]) -> Iterator[None]:
    """The others must do without it. It catches up while the next faults come, unless they strike a broker."""
    broker = find(world)
    broker.kill()
    yield
    broker.launch()


@contextmanager
def pause_broker(world: World) -> Iterator[None]:
    """As when its machine is lost, no connection is closed."""
    broker = world.random.choice((partition_leader, transaction_coordinator, group_coordinator))(world)
    broker.send_signal(signal.SIGSTOP)
    yield
    broker.send_signal(signal.SIGCONT)


def partition_leader(world: World) -> KafkaServer:
    return world.kafka.leader(world.some_topics().name(world.random.choice(("events", "decisions"))))


def transaction_coordinator(world: World) -> KafkaServer:
    return world.kafka.transaction_coordinator(world.some_topics().name("decisions"))


def group_coordinator(world: World) -> KafkaServer:
    """Of the group that hands out fleets, or of one that holds a fleet's offsets."""
    return world.kafka.group_coordinator(world.random.choice((GROUP, world.some_topics().group)))


@contextmanager
def roll_redis_back(world: World) -> Iterator[None]:
    """It comes back with the checkpoint of a moment ago."""
    _tell_redis(world, "SAVE")
    time.sleep(world.random.uniform(0.3, 1))
    world.redis.kill()
    yield
    world.redis.start()


@contextmanager
def flush_redis(world: World) -> Iterator[None]:
    _tell_redis(world, "FLUSHALL")
    yield


def _tell_redis(world: World, command: str) -> None:
    with Redis.from_url(world.redis.url) as client:
        client.execute_command(command)


# A short run takes these from the top.
ON_ANY_KAFKA: dict[str, Fault] = {
    "kill -9 as a step starts": partial(kill_leader, at="starts"),
    "SIGSTOP a leader until replaced": pause_leader,
    "kill -9 all brokers": kill_brokers,
    "kill -9 Redis, older data back": roll_redis_back,
    "FLUSHALL": flush_redis,
    "kill -9 a leader": kill_leader,
    "kill -9 as a step ends": partial(kill_leader, at="ends"),
    "SIGTERM a leader": stop_leader,
    "SIGSTOP a leader for a session": pause_leader_for_a_session,
    "SIGTERM each broker in turn": restart_brokers_in_turn,
    "kill -9 all instances": kill_all,
    "kill -9 all, and FLUSHALL": partial(kill_all, flush=True),
    "cut a leader off from Kafka": cut_leader_from_kafka,
    "cut a leader off from Redis": cut_leader_from_redis,
    "records with odd bytes": send_odd_bytes,
}
ON_SEVERAL_BROKERS: dict[str, Fault] = {
    "kill -9 a partition leader": partial(kill_broker, find=partition_leader),
    "kill -9 transaction coordinator": partial(kill_broker, find=transaction_coordinator),
    "kill -9 group coordinator": partial(kill_broker, find=group_coordinator),
    "SIGSTOP a broker until replaced": pause_broker,
}
FAULTS = ON_ANY_KAFKA | ON_SEVERAL_BROKERS


def kinds_for(broker_count: int) -> list[str]:
    return list(FAULTS if broker_count > 1 else ON_ANY_KAFKA)


def choose_faults(kinds: Sequence[str], count: int, random: Random) -> list[str]:
    """Each kind equally often, in a random order."""
    names = (list(kinds) * count)[:count]
    random.shuffle(names)
    return names
