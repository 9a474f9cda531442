"""How much fits, and ResourcesFit's and TaintToleration's scores."""

from collections import Counter

import pytest

from subsched.explain.verdicts import explain
from tests.scenario import (
    GPU,
    WEB,
    Scenario,
    binpack,
    cluster,
    deleted,
    feed,
    profiles,
    replicated,
    spread,
    static,
)


def room(fleet, wanted):
    """How many replicas fit: a running subscription takes as many more as it can."""
    fleet.send(spread([wanted | {"desiredReplicas": 1}]))
    fleet.send(spread([wanted | {"desiredReplicas": 1_000_000}]))
    return sum(fleet.placed().values())


@pytest.mark.parametrize(
    ("listed", "requests", "replicas"),
    [
        ({}, {"memory": "1Ti", "storage": "1Ti"}, 8),
        ({"memory": "3Gi"}, {"memory": "1Gi"}, 3),
        ({"ephemeral-storage": "5G"}, {"storage": "1G"}, 5),
        ({"pods": 6}, {}, 6),
        ({GPU: 5}, {GPU: 2}, 2),
        ({}, {GPU: 1}, 0),
        ({"memory": "1Gi"}, {}, 5),  # 200Mi each
        ({"memory": "1Gi"}, {"memory": 0}, 8),
        ({}, {"cpu": None}, 80),  # 100m each
        ({}, {"cpu": 0}, 1_000_000),
    ],
)
def test_what_binds_on_a_cluster_of_8_cpu(listed, requests, replicas):
    assert room(Scenario(cluster("a", 8, more=listed)), feed(1, more=requests)) == replicas


def test_a_cluster_that_reports_nothing_is_unlimited():
    assert room(Scenario(cluster("a", None)), feed(1, cpu=1000, more={GPU: 8})) == 1_000_000


def test_a_burst_is_never_promised_the_same_room():
    fleet = Scenario(cluster("a", 7), cluster("b", 5), *(binpack(1, f"s{n}", cpu=2) for n in range(9)))
    homes = [home for n in range(9) for home in fleet.placed(f"s{n}")]
    assert sorted(homes) == ["a", "a", "a", "b", "b"]
    assert [fleet[f"s{n}"].phase for n in range(9)] == ["Scheduled"] * 5 + ["Unschedulable"] * 4


def test_foreign_load_is_the_usage_that_our_reservations_do_not_explain():
    fleet = Scenario(cluster("a", 10), spread(4, "ours"))
    fleet.send(cluster("a", 10, used=5))
    assert room(fleet, feed(1)) == 10 - 4 - 1


def test_foreign_load_is_fixed_when_it_is_reported():
    ours = spread(4, "ours")
    fleet = Scenario(cluster("a", 10), ours)
    fleet.send(cluster("a", 10, used=5))
    fleet.send(deleted(ours))
    assert room(fleet, feed(1)) == 10 - 1


def test_usage_below_our_reservations_frees_nothing():
    fleet = Scenario(cluster("a", 10), spread(4, "ours"))
    fleet.send(cluster("a", 10, used=1))
    assert room(fleet, feed(1)) == 10 - 4


def test_totals_past_64_bits_do_not_wrap_round():
    quarter = {"memory": 2**61}
    fleet = Scenario(cluster("a", 100, more={"memory": 2**63 - 1}))
    fleet.send(replicated([feed(8, more=quarter)], "wraps-to-zero"), spread([feed(3, more=quarter)]))
    assert (fleet.placed("wraps-to-zero"), fleet.placed()) == ({}, {"a": 3})


def test_the_feeds_of_a_first_placement_share_the_room_and_come_all_or_none():
    fleet = Scenario(cluster("a", 6), spread([feed(3), feed(2, cpu=2, name="db")]), spread(6, "other"))
    assert (fleet.placed(), fleet.placed("other")) == ({}, {"a": 6})


def test_the_largest_feed_is_fitted_first():
    fleet = Scenario(cluster("a", 3), cluster("b", 2, used="1m"), binpack([feed(1), feed(1, cpu=3, name="db")]))
    assert fleet["web"].replicas == {WEB: [0, 1], "apps/v1/Deployment/shop/db": [1, 0]}


def scores(fleet, plugin, name="web"):
    verdicts = explain(fleet.engine, f"Subscription/shop/{name}").clusters
    return {verdict.cluster.removeprefix("fleet/"): verdict.scores[plugin] for verdict in verdicts}


@pytest.mark.parametrize(
    ("settings", "expected", "winner"),
    [
        ({}, {"a": 58, "b": 63}, "b"),  # used: (75 + 10) / 2 = 42.5 and (25 + 50) / 2 = 37.5
        ({"scoringMode": "MostAllocated"}, {"a": 42, "b": 37}, "a"),
        ({"resourceWeights": {"memory": 4}}, {"a": 77, "b": 55}, "a"),  # (75 + 40) / 5 and (25 + 200) / 5
        ({"scoringMode": "MostAllocated", "resourceWeights": {"memory": 4}}, {"a": 23, "b": 45}, "b"),
    ],
)
def test_the_score_is_the_weighted_mean_of_what_is_used(settings, expected, winner):
    fleet = Scenario(
        cluster("a", 8, more={"memory": "10Gi"}, used={"cpu": 6, "memory": "1Gi"}),
        cluster("b", 8, more={"memory": "10Gi"}, used={"cpu": 2, "memory": "5Gi"}),
        binpack(0, "probe"),
        profiles=profiles(ResourcesFit=settings),
    )
    assert scores(fleet, "ResourcesFit", "probe") == expected
    fleet.send(binpack(1))
    assert fleet.placed() == {winner: 1}


def test_another_resource_counts_in_the_score_only_where_it_is_requested():
    gpus = [feed(1, cpu=0, more={GPU: 3, "memory": 0})]
    fleet = Scenario(cluster("a", more={"memory": "1Gi", GPU: 4}), spread(gpus, "trainer"), spread(0))
    assert (scores(fleet, "ResourcesFit", "trainer"), scores(fleet, "ResourcesFit")) == ({"a": 75}, {"a": 100})


@pytest.mark.parametrize(("weight", "winner"), [(3, "busy"), (0, "disliked")])
def test_the_plugins_weights_decide_between_a_soft_taint_and_load(weight, winner):
    fleet = Scenario(
        cluster("busy", used=6),
        cluster("disliked", taints=["spot:PreferNoSchedule"]),
        static(1),
        profiles=profiles(TaintToleration={"weight": weight}),
    )
    assert scores(fleet, "TaintToleration") == {"busy": 100, "disliked": 0}
    assert fleet.placed() == {winner: 1}


def test_ties_do_not_all_go_to_one_cluster():
    fleet = Scenario(*(cluster(name, None) for name in "abcd"), *(static(1, f"s{n}") for n in range(120)))
    loads = Counter(home for n in range(120) for home in fleet.placed(f"s{n}"))
    assert all(15 <= loads[name] <= 45 for name in "abcd")
