"""The short form of `make chaos`, and its verdict."""

from random import Random

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource
from rich.console import Console

from chaos.checker import Kind, Violation
from chaos.faults import FAULTS, choose_faults, kinds_for
from chaos.report import Blow, Report
from chaos.run import run
from chaos.world import FLEETS, GROUP, make_kafka, open_world
from infra import RedisServer


def shown(report):
    console = Console(width=132)
    with console.capture() as capture:
        report.show(console)
    return [" ".join(line.split()) for line in capture.get().splitlines()]


@pytest.fixture(scope="module")
def world(running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("chaos")
    with (
        running(make_kafka(folder / "kafka", broker_count=3, instance_count=2)) as kafka,
        running(RedisServer(folder / "redis")) as redis,
        open_world(folder, kafka, redis, seed=1) as world,
    ):
        yield world


def test_three_brokers_hold_every_topic_and_two_must_acknowledge(world):
    partitions = world.kafka.await_whole()
    assert partitions.keys() >= {"__consumer_offsets", "__transaction_state", "subsched.north.decisions"}
    assert {len(one.isrs) for each in partitions.values() for one in each.values()} == {3}
    admin = AdminClient({"bootstrap.servers": world.kafka.address})
    configs = admin.describe_configs([ConfigResource("topic", name) for name in partitions]).values()
    assert {config.result()["min.insync.replicas"].value for config in configs} == {"2"}


def test_a_fault_aims_at_the_coordinator_that_kafka_names(world):
    groups = [GROUP, *(f"{GROUP}.{fleet}" for fleet in FLEETS), *"abc", "hashes-to-a-negative-number"]
    admin = AdminClient({"bootstrap.servers": world.kafka.address})
    for group, described in admin.describe_consumer_groups(groups).items():
        assert world.kafka.group_coordinator(group).settings["node.id"] == described.result().coordinator.id


def test_seven_kinds_of_fault_under_load_break_no_promise(world):
    faults = [
        "kill -9 transaction coordinator",
        "cut a leader off from Kafka",
        "kill -9 Redis, older data back",
        "records with odd bytes",
        "cut a leader off from Redis",
        "FLUSHALL",
        "kill -9 as a step starts",
    ]
    report = run(world, faults, events_per_second=40, say=print)
    assert report.passed, "\n".join(shown(report))
    assert [blow.fault for blow in report.blows] == faults
    assert report.causes().keys() >= {"Drain", "Rebalance"}
    for history in report.histories:
        reasons = {record.body.get("reason") for record in history.decisions}
        assert reasons >= {"Scheduled", "InsufficientCapacity", "Deleted"}


def test_a_violation_fails_the_run_and_is_put_down_to_the_fault_before_it():
    blows = [Blow("FLUSHALL", 10, 0.5), Blow("kill -9 a leader", 20, 6), Blow("FLUSHALL", 30, 1.5)]
    report = Report(blows, violations=[Violation(Kind.OVER_COMMIT, 25, "too much")])
    lines = shown(report)
    assert {"kill -9 a leader 1 6.0 s, 6.0 s 0 0 1 0 0 0", "FLUSHALL 2 1.0 s, 1.5 s 0 0 0 0 0 0"} <= set(lines)
    assert (report.passed, lines[-2:]) == (False, ["over-commits: too much", "FAILED"])


def test_a_stall_fails_the_run():
    report = Report([Blow("FLUSHALL", 10)], failure="no decision came")
    assert not report.passed
    assert "FLUSHALL 1 never 0 0 0 0 0 0" in shown(report)


def test_a_seed_decides_the_order_of_faults_and_each_kind_has_its_share():
    chosen, again, other = (choose_faults(kinds_for(3), 2 * len(FAULTS), Random(seed)) for seed in (7, 7, 8))
    assert chosen == again != other
    assert sorted(chosen) == sorted(2 * list(FAULTS))


def test_one_broker_is_never_left_to_a_replacement():
    assert {"kill -9 all brokers", "cut a leader off from Kafka"} <= set(kinds_for(1))
    assert not {"kill -9 a partition leader", "SIGSTOP a broker until replaced"} & set(kinds_for(1))
