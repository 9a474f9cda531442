"""The oracle itself: its search against plain enumeration, and its rules against placements that break one each."""

from collections import Counter
from dataclasses import replace
from itertools import combinations_with_replacement, product
from math import comb, prod
from random import Random

import pytest

from tests.engine.oracle import generate
from tests.engine.oracle.problem import (
    REPLICATION,
    SPREAD,
    TOGETHER,
    Cluster,
    Feed,
    Fleet,
    Place,
    Problem,
    Subscriber,
    Subscription,
)
from tests.engine.oracle.rules import faults
from tests.engine.oracle.search import find

MOST_PLACEMENTS = 300


def every_division(problem):
    feeds, places = problem.subscription.feeds, problem.fleet.capacity
    each = (combinations_with_replacement([(feed.name, place) for place in places], feed.replicas) for feed in feeds)
    return (Counter(cell for cells in chosen for cell in cells) for chosen in product(*each))


def test_the_search_finds_a_placement_exactly_where_enumeration_does():
    outcomes = Counter()
    for shape, seed in product(generate.ALL_SHAPES, range(25)):
        random = Random(f"{shape} {seed}")
        fleet, web = generate.draw(random, shape)
        generate.tighten(random, fleet, web, Counter())
        found = find(problem := Problem(fleet, web))
        assert not found or not faults(problem, found, whole=True), (shape, seed)
        size = prod(comb(len(fleet.capacity) + feed.replicas - 1, feed.replicas) for feed in web.feeds)
        # With sub-groups the search is stricter than `faults`, by design.
        if size <= MOST_PLACEMENTS and web.strategy != REPLICATION and not web.grouped:
            exists = any(not faults(problem, placement, whole=True) for placement in every_division(problem))
            assert exists == bool(found), (shape, seed)
            outcomes[exists] += 1
    assert min(outcomes[True], outcomes[False]) >= 10


@pytest.mark.parametrize(
    ("changes", "replicas", "expected"),
    [
        ({}, "a a b", []),
        ({}, "a a a", ["capacity"]),
        ({}, "a b", ["replica count", "all or nothing"]),
        ({}, "a a d", ["eligibility"]),
        ({}, "a a c", ["a replica names no node"]),
        ({}, "a a c/n2", ["node rules"]),
        ({"max_clusters": 2}, "a b c/n1", ["maxClusters"]),
        ({"max_per_cluster": 1}, "a a b", ["replicasPerCluster"]),
        ({"group": TOGETHER}, "a a b", ["eligibility"]),
        ({"min_clusters": 3}, "a a b", ["minClusters"]),
        ({"max_skews": {"zone": 1}}, "a a b", ["maxSkew"]),
        ({"max_skews": {"zone": 1}}, "a a c/n1", []),
        ({"subscribers": (Subscriber({}, keep=1),)}, "a a b", ["sub-groups"]),
        ({"feeds": (Feed("f", 4, 1, 1),)}, "a a b b", ["quota"]),
        ({"strategy": REPLICATION, "feeds": (Feed("f", 1, 1, 1),)}, "a b", ["every eligible cluster"]),
    ],
)
def test_a_broken_rule_is_named(changes, replicas, expected):
    clusters = {name: Cluster({"zone": zone}, ready=name != "d") for name, zone in zip("abcd", "xxyy", strict=True)}
    places = Place("a"), Place("b"), Place("c", "n1"), Place("c", "n2"), Place("d")
    capacity = {place: Counter(cpu=2, memory=2) for place in places}
    fleet = Fleet(clusters, capacity, unschedulable={Place("c", "n2")}, quota={"pods": 3})
    web = replace(Subscription("web", SPREAD, (Feed("f", 3, 1, 1),)), **changes)
    placement = Counter(("f", Place(*place.split("/"))) for place in replicas.split())
    assert faults(Problem(fleet, web), placement, whole=True) == expected
