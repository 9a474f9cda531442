"""Which clusters may take new replicas: matching, readiness, taints and sub-groups."""

import pytest

from tests.scenario import Scenario, cluster, deleted, replicated, spread, where


@pytest.mark.parametrize(
    ("expression", "bound"),
    [
        ({"operator": "In", "values": ["prod", "lab"]}, "a"),
        ({"operator": "NotIn", "values": ["prod"]}, "bc"),
        ({"operator": "Exists"}, "ab"),
        ({"operator": "DoesNotExist"}, "c"),
    ],
)
def test_each_operator(expression, bound):
    selector = {"clusterAffinity": {"matchExpressions": [{"key": "env"} | expression]}}
    fleet = Scenario(cluster("a", env="prod"), cluster("b", env="test"), cluster("c"), replicated(1, on=[selector]))
    assert list(fleet.placed()) == list(bound)


def test_a_subscriber_needs_all_its_labels_and_any_subscriber_is_enough():
    fleet = Scenario(cluster("a", env="prod", zone="x"), cluster("b", env="prod", zone="y"), cluster("c", zone="z"))
    fleet.send(replicated(1, on=[where(env="prod", zone="x"), where(zone="z"), where(name="a")]))
    assert fleet.placed() == {"a": 1, "c": 1}


def test_a_cluster_is_ready_unless_it_says_otherwise():
    clusters = cluster("a"), cluster("b", ready=True), cluster("c", ready=False), cluster("d", ready="Unknown")
    assert Scenario(*clusters, replicated(1)).placed() == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("toleration", "bound"),
    [
        ({"key": "other", "operator": "Exists"}, "c"),
        ({"key": "repair", "operator": "Exists"}, "abc"),
        ({"key": "repair", "operator": "Exists", "effect": "NoSchedule"}, "ac"),
        ({"key": "repair", "value": "disks"}, "c"),
        ({"operator": "Exists"}, "abc"),
    ],
)
def test_a_taint_bars_what_does_not_tolerate_its_key_value_and_effect(toleration, bound):
    fleet = Scenario(
        cluster("a", taints=["repair:NoSchedule"]),
        cluster("b", taints=["repair:NoExecute"]),
        cluster("c", taints=["repair:PreferNoSchedule"]),
        replicated(1, clusterTolerations=[toleration]),
    )
    assert list(fleet.placed()) == list(bound)


def test_the_reason_names_the_first_step_that_left_nothing():
    fleet = Scenario(cluster("a", 1), cluster("b", taints=["repair:NoSchedule"]), cluster("c", ready=False))
    fleet.send(*(spread(1, name, cpu=2, on=[where(name=name)]) for name in "abcd"), spread(1, cpu=2))
    reasons = [fleet[name].reason for name in "abcd"]
    assert reasons == ["InsufficientCapacity", "NoEligibleCluster", "NoEligibleCluster", "NoMatchingCluster"]
    assert fleet["web"].message == "0 of 3 clusters fit: 1 is not ready, 1 is tainted (repair), 1 lacks cpu"


def grouped(strategy, replicas, east, west):
    return strategy(
        replicas, on=[where(keep=east, side="east"), where(keep=west, side="west")], schedulingBySubGroup=True
    )


def test_each_sub_group_keeps_its_best_scored_clusters():
    east = [cluster(name, used=used, side="east") for name, used in (("a", 4), ("b", 0), ("c", 2))]
    west = [cluster(name, used=used, side="west") for name, used in (("d", 1), ("e", 3))]
    assert Scenario(*east, *west, grouped(replicated, 1, east=2, west=1)).placed() == {"b": 1, "c": 1, "d": 1}


def test_a_sub_group_prefers_its_holder_to_a_better_cluster_and_replaces_it_when_it_goes():
    holder = cluster("a", used=4, side="east")
    fleet = Scenario(holder, cluster("d", side="west"), grouped(replicated, 1, east=1, west=1))
    assert fleet.send(cluster("b", side="east")) == []
    fleet.send(deleted(holder))
    assert fleet.placed() == {"b": 1, "d": 1}


def test_a_sub_group_with_too_few_clusters_is_partial_until_more_join():
    fleet = Scenario(cluster("a", side="east"), cluster("d", side="west"), grouped(replicated, 1, east=2, west=1))
    assert (fleet.placed(), fleet.state()) == ({"a": 1, "d": 1}, ("Partial", "ConstraintUnsatisfiable"))
    fleet.send(cluster("b", side="east"))
    assert (fleet.placed(), fleet["web"].phase) == ({"a": 1, "b": 1, "d": 1}, "Scheduled")


def test_a_sub_group_passes_over_its_best_cluster_if_that_has_too_little_room():
    fleet = Scenario(cluster("a", 1, side="east"), cluster("b", 8, used=4, side="east"), cluster("d", side="west"))
    fleet.send(grouped(replicated, 2, east=1, west=1))
    assert fleet.placed() == {"b": 2, "d": 2}
