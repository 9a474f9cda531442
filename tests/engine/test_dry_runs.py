"""A dry run of a drain or a rebalance predicts what the real one then does, whatever is under way."""

import math
from random import Random

import pytest

from subsched.explain.drains import survey
from subsched.explain.whatif import what_if
from subsched.model.decision import decode_decision
from tests.scenario import Scenario, binpack, cluster, cordon, events, replicated, spread, static, where

NAMES = "abcde"
SEEDS = range(60)


def some_cluster(random, name, **fields):
    return cluster(name, random.randint(4, 20), region="us" if name in "ab" else "eu", **fields)


def some_subscription(random, number):
    policy = {
        "moves": random.choice(("WhenNeeded", "WhenNeeded", "Auto", "Never")),
        "surgePercent": random.choice((25, 50)),
    }
    spec = {"cpu": random.randint(1, 2), "priority": random.randint(0, 1), "policy": policy}
    spec["on"] = [random.choice((where(), where(), where(region="us"), where(region="eu")))]
    kind = random.choice((spread, spread, binpack, static, replicated))
    if kind in (spread, binpack):
        spec["limits"] = random.choice(({}, {}, {"minClusters": 2}, {"maxClusters": 1}))
    return kind(1 if kind is replicated else random.randint(1, 5), f"s{number}", **spec)


def lived_in(random):
    """It is left with outages, drains and steps under way."""
    objects = [some_cluster(random, name) for name in NAMES[:3]] + [some_subscription(random, n) for n in range(8)]
    fleet = Scenario(*objects, concurrentMoves=random.choice((1, 2, 100)))
    fleet.until(1)
    fleet.send(*(some_cluster(random, name) for name in NAMES[3:]))
    for _ in range(random.randint(0, 3)):
        name = random.choice(NAMES)
        changes = some_cluster(random, name, ready=random.random() < 0.4), cordon(name, drain=random.random() < 0.5)
        fleet.send(random.choice((*changes, some_subscription(random, random.randrange(10)))))
        fleet.until(fleet.simulation.now + random.choice((1, 40, 290, 700)))
    return fleet


def at_rest(fleet):
    for _ in fleet.simulation.run_until(math.inf):
        pass
    return {one.subscription: one.by_cluster() for one in map(decode_decision, fleet.engine.decisions.values())}


def predicted_and_real(seed, requests, drain=()):
    untouched, fleet = at_rest(lived_in(Random(seed))), lived_in(Random(seed))
    tried = () if drain else events(*requests)
    outcome = what_if(fleet.config, fleet.engine.snapshot(), fleet.simulation.now, tried, drain)
    fleet.send(*requests)
    assert all(one.before == untouched[one.subscription] for one in outcome.differences), seed
    assert untouched | {one.subscription: one.after for one in outcome.differences} == at_rest(fleet), seed
    return outcome, fleet


def check_drain(seed):
    names, asked = Random(seed).choice((("ab", "region=us"), ("c", "c"), ("a", "fleet/a")))
    outcome, fleet = predicted_and_real(seed, [cordon(name, drain=True) for name in names], [asked])
    drained = [f"fleet/{name}" for name in names]
    left = survey(fleet.engine, drained, limit=100)
    stranded = {one.subscription for one in outcome.differences if one.stranded.keys() & drained}
    assert (left.is_at_rest, {one.subscription for one in left.leftovers}) == (True, stranded), seed
    assert not any("about to" in one.wait.message for one in left.leftovers), seed
    return outcome


def check_rebalance(seed):
    scope = Random(seed).choice(({}, {"namespace": "shop"}, {"subscriptions": ["shop/s1", "shop/s2", "shop/s3"]}))
    return predicted_and_real(seed, [{"kind": "Rebalance", "name": "now"} | scope])[0]


@pytest.mark.parametrize(("check", "seen"), [(check_drain, {"Moved", "Stranded"}), (check_rebalance, {"Moved"})])
def test_a_dry_run_predicts_the_real_one(check, seen):
    assert {change for seed in SEEDS for change in check(seed).counts} >= seen
