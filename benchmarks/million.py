"""The service with ten times the subscriptions: its pace, its memory, and how long its event loop is held."""

from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.lab import SUBSCRIPTIONS, Lab
from benchmarks.rig.deployment import RESIDENT, metric
from benchmarks.rig.stalls import MAX_STALL_MILLIS, longest_stall
from benchmarks.workloads.events import event
from benchmarks.workloads.mixed import CLUSTERS, member, mixed

JOINING_CORES = 1000


def million(lab: Lab) -> Iterator[Figure]:
    """the service with 1,000,000 subscriptions: time, memory, and blocks of its event loop"""
    usual_count, count = len(lab.workload.subscriptions), lab.scaled(10 * SUBSCRIPTIONS)
    usual_micros = lab.placed.fill_seconds / usual_count * 1e6
    workload = mixed(count)
    with lab.deployment() as deployment:
        leader = deployment.leader
        empty_bytes = metric(leader, RESIDENT)
        deployment.stage(workload.records)
        filling_stall, seconds = longest_stall(leader, deployment.release)
        full_bytes = metric(leader, RESIDENT)
        deployment.check_decided(workload)
        deployment.stage([event(2, member(CLUSTERS, JOINING_CORES)), event(2, member(0, 1), "DELETED")])
        changing_stall, changing_seconds = longest_stall(leader, deployment.release)

    name, micros = f"{count:,} subscriptions", seconds / count * 1e6
    detail = f"{micros:,.0f} us each; {usual_micros:,.0f} us at {usual_count:,}"
    yield Figure(f"{name}, time for each", micros / usual_micros, "x that at a tenth", "at most", 1.5, detail)
    detail = f"{full_bytes / 2**20:,.0f} MiB resident; {empty_bytes / 2**20:,.0f} MiB when empty"
    yield Figure(f"{name}, memory for each", (full_bytes - empty_bytes) / count / 1024, "KiB", "under", 4, detail)
    for stall, when, span in (
        (filling_stall, "placing", seconds),
        (changing_stall, "clusters change", changing_seconds),
    ):
        detail = f"the slowest answer to /healthz in {span:.1f} s of work"
        yield Figure(f"{name}, loop blocked: {when}", stall * 1000, "ms", "at most", MAX_STALL_MILLIS, detail)
