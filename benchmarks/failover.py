"""From a signal to the leader until a warm standby's first decision is read, at Kafka's default group settings."""

import time
from collections.abc import Iterator
from signal import SIGKILL, SIGTERM, Signals

from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig.deployment import Deployment, metric
from chaos.waiting import Failure, wait_for
from infra.instance import Instance

TARGET_SECONDS_BY_SIGNAL = {SIGKILL: 9, SIGTERM: 3}
MAX_ROUNDS = 2  # each needs a new standby
IDLE_WINDOW_SECONDS = 1.0
IDLE_CPU_SHARE = 0.1


def failover(lab: Lab) -> Iterator[Figure]:
    """the next decision after kill -9 and after SIGTERM, with 100,000 placed and a warm standby"""
    for signal, target in TARGET_SECONDS_BY_SIGNAL.items():
        runs = [_failover_seconds(lab.placed, signal) for _ in range(min(lab.rounds, MAX_ROUNDS))]
        detail = f"the worst of {', '.join(f'{run:.1f}' for run in runs)} s; {len(lab.workload.subscriptions):,} placed"
        yield Figure(f"failover after {signal.name}", max(runs), "s", "at most", target, detail)


def _failover_seconds(deployment: Deployment, signal: Signals) -> float:
    leader, standby = deployment.leader, deployment.spare
    standby.start()
    wait_for("the standby to be warm", lambda: _is_idle(standby))
    if not leader.leads():
        raise Failure("the leader gave way to an instance that joined")

    def depose() -> None:
        leader.send_signal(signal)
        wait_for("the standby to lead", standby.leads)  # else a leader that is stopping might still answer

    seconds = deployment.seconds_to_decide_after(depose)
    leader.kill()
    deployment.leader, deployment.spare = standby, leader
    return seconds


def _is_idle(instance: Instance) -> bool:
    before = metric(instance, "process_cpu_seconds_total")
    time.sleep(IDLE_WINDOW_SECONDS)
    return metric(instance, "process_cpu_seconds_total") - before < IDLE_CPU_SHARE * IDLE_WINDOW_SECONDS
