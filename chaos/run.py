"""One run: load, faults in turn, a wait for the last answers, and the verdict."""

import time
from collections.abc import Callable, Sequence

from chaos.checker import Violation, check
from chaos.faults import FAULTS
from chaos.history import History
from chaos.report import Blow, Report
from chaos.topics import Topics
from chaos.waiting import Failure
from chaos.world import World

WARM_UP_SECONDS = 3
MAX_CALM_SECONDS = 1.5  # short, so that a fault often meets a checkpoint that has not yet healed
SETTLE_SECONDS = 15  # for shedding's next pass


def run(world: World, faults: Sequence[str], events_per_second: float, say: Callable[[str], None]) -> Report:
    report = Report()
    try:
        with world.under_load(events_per_second):
            time.sleep(WARM_UP_SECONDS)
            for number, fault in enumerate(faults, 1):
                say(f"{time.strftime('%X')} {number}/{len(faults)} {fault}")
                report.blows.append(blow := Blow(fault, time.time()))
                with FAULTS[fault](world):
                    blow.seconds_to_decide = world.await_decisions() - blow.time
                world.await_health()
                time.sleep(world.random.uniform(0, MAX_CALM_SECONDS))
        world.kafka.await_whole()
        _calm_down(world)
        world.await_checkpoints()
        world.await_health()
    except Failure as failure:
        report.failure = str(failure)
    for topics in world.traffic_by_topics:
        history, violations = judge(topics, settled=not report.failure)
        report.histories.append(history)
        report.violations += violations
    return report


def _calm_down(world: World) -> None:
    """The outages and drains that are in force stay so."""
    for topics in world.traffic_by_topics:
        topics.await_answers()
    world.await_quiet()
    for topics, traffic in world.traffic_by_topics.items():
        traffic.clusters.renew()
        topics.await_answers()
    world.await_quiet()


def judge(topics: Topics, *, settled: bool = True) -> tuple[History, list[Violation]]:
    """A breach of safety stays in the topics, so looking again forgives only an answer that was on its way."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        is_last_look = not settled or time.monotonic() > deadline
        history = topics.history()
        violations = check(history, settled=settled)
        if not violations or is_last_look:
            return history, violations
        time.sleep(0.5)
