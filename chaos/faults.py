"""The faults. Each is a context: while it is open the service must go on deciding, and leaving it repairs the rest."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from random import Random

from redis import Redis

from chaos.waiting import Failure
from chaos.world import World

Fault = Callable[[World], AbstractContextManager[None]]

SESSION_SECONDS = 6  # of the group that hands out fleets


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
    for instance in others:
        instance.start()


@contextmanager
def kill_broker(world: World) -> Iterator[None]:
    world.kafka.restart()
    yield


@contextmanager
def stop_broker(world: World) -> Iterator[None]:
    world.kafka.stop()
    world.kafka.start()
    yield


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
FAULTS: dict[str, Fault] = {
    "kill -9 as a step starts": partial(kill_leader, at="starts"),
    "SIGSTOP a leader until replaced": pause_leader,
    "kill -9 the broker": kill_broker,
    "kill -9 Redis, older data back": roll_redis_back,
    "FLUSHALL": flush_redis,
    "kill -9 a leader": kill_leader,
    "kill -9 as a step ends": partial(kill_leader, at="ends"),
    "SIGTERM a leader": stop_leader,
    "SIGSTOP a leader for a session": pause_leader_for_a_session,
    "SIGTERM the broker": stop_broker,
    "kill -9 all instances": kill_all,
    "kill -9 all, and FLUSHALL": partial(kill_all, flush=True),
}


def choose_faults(count: int, random: Random) -> list[str]:
    """Each kind equally often, in a random order."""
    names = (list(FAULTS) * count)[:count]
    random.shuffle(names)
    return names
