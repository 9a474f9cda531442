"""Tiers, `minClusters`, `maxClusters` and topology spread."""

from collections import Counter

import pytest

from tests.scenario import (
    Scenario,
    binpack,
    cluster,
    feed,
    spread,
)


def preferring(**weight_by_label):
    terms = [{"weight": weight, "preference": {"matchLabels": {key: "yes"}}} for key, weight in weight_by_label.items()]
    return {"preferredClusters": terms}


def across_zones(**settings):
    return {"topologySpreadConstraints": [{"topologyKey": "zone"} | settings]}


@pytest.mark.parametrize("strategy", [spread, binpack])
def test_tiers_fill_by_summed_preference_then_by_soft_taints_and_empty_backwards(strategy):
    fleet = Scenario(
        cluster("a", 2, near="yes", cheap="yes", taints=["spot:PreferNoSchedule"]),
        cluster("b", 2, own="yes"),
        cluster("c", 2, own="yes", taints=["spot:PreferNoSchedule"]),
        cluster("d", 100),
    )
    for replicas in 1, 3, 5, 7, 4, 2:
        fleet.send(strategy(replicas, limits=preferring(near=3, cheap=3, own=5)))
        assert fleet.placed() == Counter("aabbccd"[:replicas])


def test_max_clusters_holds_at_every_size():
    fleet = Scenario(cluster("a", 9), cluster("b", 6), cluster("c", 3))
    for replicas, expected in (5, {"a": 3, "b": 2}), (10, {"a": 6, "b": 4}), (17, {"a": 9, "b": 6}):
        fleet.send(spread(replicas, limits={"maxClusters": 2}))
        assert fleet.placed() == expected
    assert fleet.state() == ("Partial", "ConstraintUnsatisfiable")


def test_min_clusters_holds_at_every_size_but_never_exceeds_the_replicas():
    fleet = Scenario(*(cluster(name) for name in "abcd"))
    for replicas, counts in (1, [1]), (2, [1, 1]), (7, [1, 1, 5]), (4, [1, 1, 2]), (2, [1, 1]):
        fleet.send(binpack(replicas, limits={"minClusters": 3}))
        assert (sorted(fleet.placed().values()), fleet["web"].phase) == (counts, "Scheduled")


def test_it_waits_for_enough_clusters():
    fleet = Scenario(cluster("a"), spread(4, limits={"minClusters": 2}))
    assert fleet.state() == ("Unschedulable", "ConstraintUnsatisfiable")
    fleet.send(cluster("b"))
    assert fleet.placed() == {"a": 2, "b": 2}


@pytest.mark.parametrize(("skew", "expected"), [(1, {"a": 5, "b": 4}), (3, {"a": 6, "b": 3}), (9, {"a": 8, "b": 1})])
def test_max_skew_bounds_what_room_alone_would_give(skew, expected):
    fleet = Scenario(cluster("a", 80, zone="x"), cluster("b", 10, zone="y"))
    fleet.send(spread(9, limits=across_zones(maxSkew=skew)))
    assert fleet.placed() == expected


def test_skew_is_between_zones_and_an_unlabelled_cluster_is_in_none():
    fleet = Scenario(cluster("a", zone="x"), cluster("b", zone="x"), cluster("c", zone="x"), cluster("d", zone="y"))
    fleet.send(cluster("e", 100), spread(6, limits=across_zones()))
    assert fleet.placed() == {"a": 1, "b": 1, "c": 1, "d": 3}


def test_a_full_zone_stops_a_required_spread_but_not_a_preferred_one():
    fleet = Scenario(cluster("a", 20, zone="x"), cluster("b", 2, zone="y"), spread(8, "strict", limits=across_zones()))
    assert fleet.state("strict") == ("Unschedulable", "ConstraintUnsatisfiable")
    fleet.send(spread(8, limits=across_zones(whenUnsatisfiable="ScheduleAnyway")))
    assert fleet.placed() == {"a": 6, "b": 2}


def test_a_zone_with_no_eligible_cluster_does_not_count():
    fleet = Scenario(cluster("a", zone="x"), cluster("b", zone="y", ready=False), spread(6, limits=across_zones()))
    assert fleet.placed() == {"a": 6}


def test_a_new_zone_moves_nothing_and_takes_the_next_replicas():
    fleet = Scenario(cluster("a", zone="x"), spread(4, limits=across_zones()))
    assert fleet.send(cluster("b", zone="y")) == []
    fleet.send(spread(6, limits=across_zones()))
    assert fleet.placed() == {"a": 4, "b": 2}


@pytest.mark.parametrize(
    ("limits", "expected"), [(across_zones(), [3, 3]), ({"minClusters": 2}, [1, 5]), (preferring(near=1), [6])]
)
def test_a_changed_constraint_rebalances_and_a_preference_does_not(limits, expected):
    fleet = Scenario(cluster("a", zone="x"), binpack(6))
    fleet.send(cluster("b", zone="y", near="yes"), binpack(6, limits=limits))
    assert sorted(fleet.placed().values()) == expected


def test_a_thousand_feeds_share_the_cluster_limit_as_they_grow():
    fleet = Scenario(*(cluster(name, 2000) for name in "abcd"))
    for replicas in 1, 3:
        fleet.send(spread([feed(replicas, name=f"part-{at}") for at in range(1000)], limits={"maxClusters": 2}))
        assert (len(fleet.placed()), sum(fleet.placed().values())) == (2, 1000 * replicas)


@pytest.mark.parametrize("strategy", [spread, binpack])
def test_a_million_replicas_keep_the_skew(strategy):
    clusters = [cluster(f"c{at}", 200_000 + at, zone=f"z{at % 3}") for at in range(12)]
    by_zone = Counter()
    for name, count in Scenario(*clusters, strategy(10**6, limits=across_zones())).placed().items():
        by_zone[int(name[1:]) % 3] += count
    assert sorted(by_zone.values()) == [333_333, 333_333, 333_334]
