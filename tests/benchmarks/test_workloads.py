import json
from collections import Counter

import pytest
from msgspec.structs import replace

from benchmarks.workloads import hard
from benchmarks.workloads.gpu import GPU, gpu_fleet
from benchmarks.workloads.mixed import PERCENT_BY_STRATEGY, ZONES, arrivals, mixed
from benchmarks.workloads.running import RunningFleet, running
from benchmarks.workloads.tight import problems
from subsched.engine.simulation import Simulation
from subsched.model.decision import decode_decision
from subsched.model.decode import decode_record


def objects(records):
    return [json.loads(value)["object"] for _, value in records]


def strategy(spec):
    method = spec.get("dividingScheduling", {})
    return method.get("dynamicDividing", {}).get("strategy") or method.get("type") or spec["schedulingStrategy"]


def played(workload):
    """The engine after it. Decoding also refuses any record whose key is not its object's."""
    simulation = Simulation()
    list(simulation.run(event for key, value in workload.records for event in decode_record(key.encode(), value)))
    return simulation.engine


def test_the_seed_alone_decides_a_workload():
    assert mixed(50, 40) == mixed(50, 40) != mixed(50, 40, seed=2)
    assert gpu_fleet(10, 50) == gpu_fleet(10, 50) != gpu_fleet(10, 50, seed=2)
    assert running(20, 80, 40) == running(20, 80, 40) != running(20, 80, 40, seed=2)
    assert problems(2, 0) == problems(2, 0) != problems(2, 0, seed=2)


def test_the_mix_has_its_stated_shares_and_no_key_twice():
    workload = mixed(4000, 200)
    counts = Counter(strategy(item["spec"]) for item in objects(workload.subscriptions))
    assert {name: count / 40 for name, count in counts.items()} == pytest.approx(PERCENT_BY_STRATEGY, abs=2)
    clusters = objects(workload.fleet)
    assert {item["metadata"]["labels"]["zone"] for item in clusters} == set(ZONES)
    assert 0 < sum(bool(item["spec"]["taints"]) for item in clusters) < 20
    assert len({key for key, _ in workload.records + arrivals(100, "more")}) == 4300


def test_the_mix_fits_unless_it_is_overloaded():
    assert played(mixed(1000, 128)).phase_counts()["Scheduled"] > 950
    assert 400 < played(mixed(1000, 128, load=1.3)).phase_counts()["Scheduled"] < 850


def test_the_gpu_fleet_is_overloaded_and_preempts():
    workload = gpu_fleet(1500, 8000)
    feeds = [item["spec"]["feeds"][0] for item in objects(workload.subscriptions)]
    wanted = sum(int(feed["replicaRequirements"]["resources"]["requests"].get(GPU, 0)) for feed in feeds)
    present = sum(item["allocatableResource"][GPU] for item in objects(workload.fleet) if item["kind"] == "Node")
    assert wanted / present == pytest.approx(1.3, abs=0.1)
    assert played(gpu_fleet(30, 200)).stats.preemptions > 10


def test_the_fleet_in_use_has_every_rule_and_its_stated_changes():
    workload = running(1000, 4000, 64)
    specs = [item["spec"] for item in objects(workload.subscriptions)]
    rules = {rule for spec in specs for rule in spec.get("dividingScheduling", {}).get("dynamicDividing", ())}
    assert rules == {"strategy", "minClusters", "maxClusters", "topologySpreadConstraints", "preferredClusters"}
    assert {sum("desiredReplicas" in feed for feed in spec["feeds"]) for spec in specs} == {1, 2, 3}
    changes = Counter((key.partition("/")[0], json.loads(value)["type"]) for key, value in workload.changes)
    assert {change: count / 40 for change, count in changes.items()} == pytest.approx(
        {
            ("Subscription", "MODIFIED"): 50,
            ("ManagedCluster", "MODIFIED"): 30,
            ("Subscription", "ADDED"): 10,
            ("Subscription", "DELETED"): 10,
        },
        abs=2,
    )
    assert any(b'"status":"False"' in value for _, value in workload.changes)


def test_the_fleet_in_use_fits_unless_it_is_overloaded():
    assert played(running(300, 100, 64)).phase_counts()["Scheduled"] > 270
    assert played(running(300, 100, 64, load=1.1)).stats.preemptions > 0


def test_a_small_fleet_can_take_the_clusters_of_a_large_one():
    large, small = RunningFleet(200, 40, 0.6), RunningFleet(20, 40, 0.6)
    small.move_to(large)
    assert large.workload(100).fleet == small.workload(100).fleet


@pytest.mark.parametrize("slack", [0, 0.15])
def test_a_tight_problem_is_solved_by_its_known_placement_and_not_by_a_heap(slack):
    posed = problems(20, slack)
    assert all(problem.is_solved_by(problem.known) for problem in posed)
    for problem in posed:
        heap = Counter((feed, 0) for feed, _ in problem.known.elements())
        assert not problem.is_solved_by(heap + heap)
        assert slack or problem.is_solved_by(heap) == (heap == problem.known)


@pytest.mark.parametrize(
    ("case", "victims"),
    [
        (hard.preemptor(1, 1), 10),
        (hard.preemptor(1, hard.TENANTS_PER_CLUSTER), 100),
        (hard.many_replicas(2, ["zone", "provider"]), 0),
        (hard.many_replicas(2, ["site"]), 0),
        (hard.many_feeds(2, 5), 0),
        (hard.shared_manifest(1, 30), 0),
    ],
    ids=lambda value: getattr(value, "name", ""),
)
def test_a_hard_input_is_placed_in_the_end_and_leaves_room_for_a_bystander(case, victims):
    simulation, bystander = Simulation(), hard.bystander(0)
    for records in (case.setting, [case.trigger, bystander]):
        events = (replace(event, time=None) for key, value in records for event in decode_record(key.encode(), value))
        decisions = [decode_decision(line) for batch in simulation.run(events) for line in batch]
    reason_by_key = {decision.key: decision.reason for decision in decisions}
    assert {reason_by_key[key] for key in [*case.concerned, bystander.key]} == {"Scheduled"}
    assert Counter(reason_by_key.values())["Preempted"] == victims
