"""Clusters that report nodes, and Tasks."""

import pytest

from tests.scenario import (
    GPU,
    WEB,
    Scenario,
    binpack,
    cluster,
    deleted,
    feed,
    node,
    profiles,
    replicated,
    spread,
    task,
    where,
)


def test_nodes_replace_allocatable_and_a_replica_needs_one_node():
    fleet = Scenario(cluster("a", 100), node("n1", 5), node("n2", 5, used=2), spread(3, "wide", cpu=3))
    assert (fleet.placed("wide"), fleet["wide"].reason) == ({}, "InsufficientCapacity")
    fleet.send(spread(2, cpu=3))
    assert fleet.nodes() == {"n1": 1, "n2": 1}


def test_every_resource_must_be_on_the_same_node():
    fleet = Scenario(cluster("a"), node("n1", 8), node("n2", 1, more={GPU: 4}), task("job", 2, more={GPU: 1}))
    assert fleet["job"].phase == "Unschedulable"
    fleet.send(node("n3", 2, more={GPU: 1}))
    assert fleet.nodes("job") == {"n3": 1}


def test_the_decision_names_nodes_only_where_there_are_some():
    fleet = Scenario(cluster("a"), cluster("b"), node("n1"), replicated(2), replicated(1, "bare", on=[where(name="b")]))
    assert (fleet["web"].nodes, fleet["bare"].nodes) == ({WEB: [{"n1": 2}, {}]}, None)


@pytest.mark.parametrize(
    ("strategy", "mode", "expected"),
    [
        (spread, "LeastAllocated", {"empty": 3, "half": 1}),  # at 0, 20 and 40 % it is emptier than one at 50 %
        (spread, "MostAllocated", {"half": 4}),
        (binpack, "LeastAllocated", {"half": 4}),
    ],
)
def test_nodes_are_chosen_by_the_scoring_mode_except_under_binpack(strategy, mode, expected):
    nodes = node("empty", 5), node("half", 10, used=5)
    fleet = Scenario(cluster("a"), *nodes, strategy(4), profiles=profiles(ResourcesFit={"scoringMode": mode}))
    assert fleet.nodes() == expected


def test_an_unschedulable_node_keeps_its_replicas_and_takes_only_what_tolerates_it():
    fleet = Scenario(cluster("a"), node("n1"), task("old"))
    assert fleet.send(node("n1", unschedulable=True)) == []
    fleet.send(task("plain"), task("repair", toleratesUnschedulable=True))
    assert (fleet["plain"].phase, fleet.nodes("repair")) == ("Unschedulable", {"n1": 1})


def test_a_task_is_pinned_by_name_or_by_label():
    fleet = Scenario(cluster("a"), cluster("b"), cluster("bare", 100), node("n1", label="hdd"), node("big", 64))
    fleet.send(node("n2", of="b", label="ssd", used=2), task("pinned", nodeName="n1"), task("lost", nodeName="n9"))
    fleet.send(task("fast", nodeSelectors=["nvme", "ssd"]))
    assert (fleet.nodes("pinned"), fleet.nodes("fast"), fleet.placed("lost")) == ({"n1": 1}, {"n2": 1}, {})
    assert (fleet["fast"].kind, fleet["fast"].replicas) == ("Task", {"Task/shop/fast": [1]})


def test_zero_in_a_task_means_unset():
    fleet = Scenario(cluster("a"), task("job", 0, more={"memory": 0}))
    assert fleet["job"].requests == {"Task/shop/job": {"cpu": "100m", "memory": "200Mi"}}


def test_a_node_selector_is_checked_only_where_nodes_are_reported():
    fleet = Scenario(cluster("a"), node("n1", 64), node("n2", labels={"disk": "ssd"}), cluster("b"))
    fleet.send(replicated([feed(2, nodeSelector={"disk": "ssd"})]))
    assert fleet["web"].nodes == {WEB: [{"n2": 2}, {}]}
    assert "nodeSelector on clusters that report no nodes" in fleet["web"].message


def test_only_a_deleted_nodes_replicas_are_placed_again():
    fleet = Scenario(cluster("a"), node("n1", 2), node("n2", 2), spread(4))
    fleet.send(node("n3", 1), deleted(node("n1")))
    assert (fleet.nodes(), fleet["web"].phase) == ({"n2": 2, "n3": 1}, "Partial")


def test_a_cluster_whose_last_node_is_deleted_falls_back_to_its_allocatable():
    fleet = Scenario(cluster("a", 8), node("n1", 2), spread(2), spread(6, "next"))
    fleet.send(deleted(node("n1")))
    assert (fleet.placed(), fleet["web"].nodes, fleet.placed("next")) == ({"a": 2}, None, {"a": 6})
