import json
from collections import Counter

import pytest

from benchmarks.workloads.gpu import GPU, gpu_fleet
from benchmarks.workloads.mixed import PERCENT_BY_STRATEGY, ZONES, arrivals, mixed
from subsched.engine.simulation import Simulation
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
