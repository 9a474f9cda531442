"""A backup beside a running service, and a restore, against starting the service with no checkpoint."""

import os
import subprocess
import time
from collections.abc import Iterator
from statistics import median

from benchmarks.checkpoint import restart_seconds
from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig import clients

MOST_REBUILDS = 2


def backup(lab: Lab) -> Iterator[Figure]:
    """`backup` from the topics and `restore`, as whole processes, with 100,000 placed"""
    turns = [_turn(lab, f"restored-{number}") for number in range(lab.rounds)]
    for name in ("backup", "restore"):
        seconds, rebuilding = (median(turn[which] for turn in turns) for which in (name, "rebuild"))
        detail = f"{seconds:.1f} s; a rebuild: {rebuilding:.1f} s; {len(lab.workload.subscriptions):,} placed"
        ratio = median(turn[name] / turn["rebuild"] for turn in turns)
        yield Figure(name, ratio, "x a rebuild", "under", MOST_REBUILDS, detail)


def _turn(lab: Lab, new_fleet: str) -> dict[str, float]:
    deployment = lab.placed
    fleet = deployment.events_topic.split(".")[1]
    seconds = {
        "backup": _seconds(lab, "backup", fleet),
        "rebuild": restart_seconds(deployment, rebuild=True),
        "restore": _seconds(lab, "restore", new_fleet),
    }
    keys = (key for key, _ in lab.workload.subscriptions)
    clients.await_keys(deployment.kafka, f"subsched.{new_fleet}.decisions", keys)
    return seconds


def _seconds(lab: Lab, command: str, fleet: str) -> float:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("SUBSCHED_")}
    arguments = [command, str(lab.folder / "fleet.backup"), "--kafka", lab.kafka.address, "--fleet", fleet]
    started = time.perf_counter()
    subprocess.run(
        [*lab.ours.command, *arguments],
        env=environment | {"SUBSCHED_KAFKA_GROUP": fleet},
        capture_output=True,
        check=True,
    )
    return time.perf_counter() - started
