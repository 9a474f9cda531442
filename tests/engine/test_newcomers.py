"""Placing newcomers in runs is only a shortcut: it decides exactly as attempts made one by one do."""

import random

import msgspec
import pytest

from subsched.engine import Engine, newcomers
from subsched.model.decode import decode_record

STRATEGIES = [
    {},
    {"schedulingStrategy": "Dividing"},
    *(
        {"schedulingStrategy": "Dividing", "dividingScheduling": {"type": "Dynamic", "dynamicDividing": dynamic}}
        for dynamic in ({"strategy": "Spread"}, {"strategy": "Binpack"}, {"maxClusters": 2})
    ),
]


def cluster(rng, number):
    taints = [{"key": "old", "effect": rng.choice(["NoSchedule", "PreferNoSchedule"])}] * (rng.random() < 0.2)
    return {
        "kind": "ManagedCluster",
        "metadata": {"name": f"{'c' * 150}{number}", "labels": {"zone": f"z{number % 3}"}},
        "spec": {"taints": taints},
        "status": {"allocatable": {"cpu": rng.randint(5, 60), "memory": "99Gi"} if number else {}},
    }


def subscription(rng, number):
    feed = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "desiredReplicas": rng.randint(0, 9)}
    feed["replicaRequirements"] = {"resources": {"requests": {"cpu": rng.choice(["250m", "1", "0"])}}}
    selectors = [{"matchLabels": {"zone": f"z{zone}"}} for zone in rng.sample(range(3), rng.randint(1, 3))]
    spec = {
        "subscribers": [{"clusterAffinity": one, "weight": rng.choice([0, 0, 2])} for one in selectors],
        "feeds": [{"apiVersion": "v1", "kind": "Service", "name": "web"}] * rng.randint(0, 1) + [feed],
        "priority": rng.choice([0, 0, 5]),
    }
    strategy = rng.choices(STRATEGIES, (1, 6, 6, 6, 1))[0]
    return {"kind": "Subscription", "metadata": {"name": f"s{number}"}, "spec": spec | strategy}


def play(seed, drain, **options):
    rng, engine = random.Random(seed), Engine(**options)
    waves = [[cluster(rng, n) for n in range(12)]]
    waves += [[subscription(rng, n) for n in range(first, first + 60)] for first in (0, 60, 100)]
    for wave in waves:
        for document in wave:
            engine.apply(*decode_record(None, msgspec.json.encode(document)))
        engine.settle()
        drain(engine)
    return engine.take_decisions(), engine.snapshot(), engine.stats


def one_by_one(engine):
    while engine.queue.active_count:
        engine.attempt(engine.queue.pop_nowait())


def in_runs(engine):
    while engine.drain(25):
        pass


@pytest.mark.parametrize("seed", range(12))
def test_runs_decide_as_single_attempts_do(seed, monkeypatch):
    runs, place_run = [], newcomers.place_run
    monkeypatch.setattr(newcomers, "place_run", lambda *arguments: runs.append(place_run(*arguments)) or runs[-1])
    assert play(seed, in_runs) == play(seed, one_by_one)
    assert sum(placed for placed, _ in runs) > 20


def test_a_decision_too_large_for_a_record_is_caught_in_a_run_too():
    decisions, _, _ = play(1, in_runs, max_decision_bytes=2400)
    too_large = [msgspec.json.decode(value) for _, value in decisions if b"DecisionTooLarge" in value]
    assert len(too_large) > 5 and not any(decision["bindingClusters"] for decision in too_large[:5])
    assert max(len(value) for _, value in decisions) <= 2400
