"""The short form of `make chaos`, and its verdict."""

from random import Random

from rich.console import Console

from chaos.checker import Kind, Violation
from chaos.faults import FAULTS, choose_faults
from chaos.report import Blow, Report
from chaos.run import run
from chaos.world import open_world
from infra import KafkaServer, RedisServer


def shown(report):
    console = Console(width=132)
    with console.capture() as capture:
        report.show(console)
    return [" ".join(line.split()) for line in capture.get().splitlines()]


def test_five_kinds_of_fault_under_load_break_no_promise(running, tmp_path):
    with (
        running(KafkaServer(tmp_path / "kafka")) as kafka,
        running(RedisServer(tmp_path / "redis")) as redis,
        open_world(tmp_path, kafka, redis, instance_count=2, seed=1) as world,
    ):
        report = run(world, fault_count=5, events_per_second=60, say=print)
    assert report.passed, "\n".join(shown(report))
    assert len({blow.fault for blow in report.blows}) == 5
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
    chosen = choose_faults(2 * len(FAULTS), Random(7))
    assert chosen == choose_faults(2 * len(FAULTS), Random(7)) != choose_faults(2 * len(FAULTS), Random(8))
    assert sorted(chosen) == sorted(2 * list(FAULTS))
