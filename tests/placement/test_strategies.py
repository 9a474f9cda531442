"""Replication, Static, Spread and Binpack. A quotient is weight / (2 * held + 1), and the largest takes the next."""

from collections import Counter

import pytest

from tests.scenario import (
    WEB,
    Scenario,
    binpack,
    cluster,
    feed,
    replicated,
    spread,
    static,
    where,
)

SERVICE = {"apiVersion": "v1", "kind": "Service", "namespace": "shop", "name": "door"}


def weights(**by_cluster):
    return [where(weight, name=name) for name, weight in by_cluster.items()]


def test_replication_leaves_out_a_cluster_that_cannot_take_every_feed():
    fleet = Scenario(cluster("a", 5), cluster("b", 4), replicated([feed(3), feed(2, name="db"), SERVICE]))
    assert fleet["web"].replicas == {WEB: [3], "apps/v1/Deployment/shop/db": [2], "v1/Service/shop/door": []}
    assert fleet.state() == ("Partial", "InsufficientCapacity")
    fleet.send(cluster("b", 5), cluster("c", 5))
    assert (fleet.placed(), fleet["web"].phase) == ({"a": 5, "b": 5, "c": 5}, "Scheduled")


def test_static_goes_up_and_down_one_sequence():
    # a: 7, 2.33, 1.4, 1, 0.78   b: 4, 1.33, 0.8   c: 2, 0.67
    order = "abacababac"
    fleet = Scenario(cluster("a"), cluster("b"), cluster("c"))
    for replicas in *range(1, 11), *range(9, 0, -1):
        fleet.send(static(replicas, on=weights(a=7, b=4, c=2)))
        assert fleet.placed() == Counter(order[:replicas])


def test_static_divides_a_million_exactly():
    fleet = Scenario(cluster("a", None), cluster("b", None), static(1_000_000, on=weights(a=1, b=2)))
    assert fleet.placed() == {"a": 333_333, "b": 666_667}


@pytest.mark.parametrize(
    ("subscribers", "expected"),
    [
        ([where(1), where(2, name="a")], {"a": 6, "b": 2}),
        ([where()], {"a": 4, "b": 4}),
        (weights(a=0, b=0), {"a": 4, "b": 4}),
        (weights(a=5, b=None), {"a": 8}),
    ],
)
def test_a_static_weight_is_the_sum_over_its_subscribers(subscribers, expected):
    assert Scenario(cluster("a"), cluster("b"), static(8, on=subscribers)).placed() == expected


def test_what_a_full_cluster_cannot_take_goes_to_the_weighted_ones_and_stays_there():
    fleet = Scenario(cluster("a", 1), cluster("b"), cluster("c"), cluster("d"))
    fleet.send(static(9, on=weights(a=5, b=3, c=1, d=0)))
    assert fleet.placed() == {"a": 1, "b": 6, "c": 2}
    assert fleet.send(cluster("a", 100)) == []


def test_static_is_divided_afresh_for_new_weights_and_for_a_new_cluster():
    fleet = Scenario(cluster("a"), cluster("b"), static(6))
    fleet.send(cluster("c"))
    assert fleet.placed() == {"a": 2, "b": 2, "c": 2}
    fleet.send(static(6, on=weights(a=3, b=2, c=1)))
    assert fleet.placed() == {"a": 3, "b": 2, "c": 1}


def test_among_equal_static_choices_the_holder_beats_a_better_score():
    fleet = Scenario(cluster("a", used=6), static(1))
    fleet.send(cluster("b"), cluster("c"))
    assert fleet.placed() == {"a": 1}


def test_spread_weighs_a_cluster_by_its_room_not_its_size():
    fleet = Scenario(cluster("a", 100, used=96), cluster("b", 12), spread(8))
    assert fleet.placed() == {"a": 2, "b": 6}


def test_spread_counts_what_it_holds_as_room():
    fleet = Scenario(cluster("a", 6), spread(5))
    assert fleet.send(cluster("b", 6)) == []
    fleet.send(spread(9))
    assert fleet.placed() == {"a": 5, "b": 4}  # b's 6, 2, 1.2 and 0.86 all beat a's 6 / 11
    fleet.send(spread(4))
    assert fleet.placed() == {"a": 2, "b": 2}


def test_scaling_down_adds_to_no_cluster():
    fleet = Scenario(cluster("a", 6), spread(6))
    fleet.send(cluster("b", 100), spread(3))
    assert fleet.placed() == {"a": 3}


def test_scaling_down_takes_from_ineligible_clusters_first():
    fleet = Scenario(cluster("a"), cluster("b"), spread(8))
    fleet.send(cluster("a", taints=["repair:NoSchedule"]), spread(5))
    assert fleet.placed() == {"a": 1, "b": 4}


def test_an_unlimited_cluster_weighs_as_the_roomiest_limited_one():
    fleet = Scenario(cluster("a", None), cluster("b", 8), cluster("c", 4), spread(10))
    assert fleet.placed() == {"a": 4, "b": 4, "c": 2}


def test_a_first_placement_is_all_or_nothing_and_a_running_one_takes_what_fits():
    fleet = Scenario(cluster("a", 3), cluster("b", 2), spread(6))
    assert (fleet.placed(), fleet["web"].phase) == ({}, "Unschedulable")
    fleet.send(spread(1))
    fleet.send(spread(6))
    assert (fleet.placed(), fleet.state()) == ({"a": 3, "b": 2}, ("Partial", "InsufficientCapacity"))


@pytest.mark.parametrize(
    ("replicas", "expected"),
    [(3, {"a": 3}), (5, {"b": 5}), (8, {"c": 8}), (12, {"a": 2, "c": 10}), (18, {"a": 2, "b": 6, "c": 10})],
)
def test_binpack_takes_the_best_cluster_that_holds_the_rest_or_else_the_roomiest(replicas, expected):
    fleet = Scenario(cluster("a", 4), cluster("b", 8, used=2), cluster("c", 20, used=10), binpack(replicas))
    assert fleet.placed() == expected


def test_binpack_fills_its_holders_first_and_empties_the_smallest():
    fleet = Scenario(cluster("a", 4), binpack(2))
    fleet.send(cluster("b", 100), binpack(6))
    assert fleet.placed() == {"a": 4, "b": 2}
    fleet.send(binpack(4))
    assert fleet.placed() == {"a": 4}


@pytest.mark.parametrize("strategy", [static, spread, binpack])
def test_scaled_to_zero_it_stays_bound_and_frees_its_room(strategy):
    fleet = Scenario(cluster("a", 3), cluster("b", 3), strategy(6), strategy(6, "next"))
    fleet.send(strategy(0))
    assert (fleet.placed(), fleet["web"].phase) == ({"a": 0, "b": 0}, "Scheduled")
    assert fleet.placed("next") == {"a": 3, "b": 3}


def test_new_with_no_replicas_it_is_bound_to_its_best_cluster():
    assert Scenario(cluster("a", used=1), cluster("b"), cluster("c", used=2), spread(0)).placed() == {"b": 0}


def test_with_no_countable_feed_it_is_placed_as_replication():
    assert Scenario(cluster("a"), cluster("b"), binpack([SERVICE])).placed() == {"a": 0, "b": 0}


def test_larger_requests_are_met_in_place_then_by_moving_and_else_the_old_ones_stand():
    fleet = Scenario(cluster("a", 4), binpack(2))
    fleet.send(cluster("b", 6), binpack(2, cpu=2))
    assert fleet.placed() == {"a": 2}
    fleet.send(binpack(2, cpu=3))
    assert fleet.placed() == {"a": 1, "b": 1}
    fleet.send(binpack(2, cpu=7))
    assert (fleet.placed(), fleet["web"].requests[WEB]["cpu"]) == ({"a": 1, "b": 1}, "3")
    assert fleet.state() == ("Partial", "InsufficientCapacity")
    fleet.send(cluster("c", 14))
    assert (fleet.placed(), fleet["web"].requests[WEB]["cpu"]) == ({"c": 2}, "7")


def test_smaller_requests_free_room_at_once():
    fleet = Scenario(cluster("a", 4), spread(2, cpu=2), spread(2, "next"))
    fleet.send(spread(2, cpu=1))
    assert fleet.placed("next") == {"a": 2}
