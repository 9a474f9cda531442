"""Rebalancing when asked, and by itself."""

import pytest

from tests.engine.moves.scene import cause, cordon, rebalance, rebuild, restart, story
from tests.scenario import Scenario, binpack, cluster, deleted, replicated, spread, static, where

AUTO = {"moves": "Auto"}
PREFERS_A = {"preferredClusters": [{"preference": {"matchLabels": {"name": "a"}}}]}
ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}]}


def back_from_an_outage(*more, **config):
    fleet = Scenario(cluster("a", 20), cluster("b", 20), spread(8), *more, **config)
    fleet.send(cluster("a", 20, ready=False))
    fleet.until(1000)
    fleet.send(cluster("a", 20))
    return fleet


@pytest.mark.parametrize("recover", [restart, lambda _: None])
def test_auto_fails_back_once_the_cluster_is_stable(recover):
    fleet = back_from_an_outage(policy=AUTO)
    fleet.until(1100)
    recover(fleet)
    fleet.until(9000)
    assert story(fleet, since=2) == [(1300, "a=2 b=8"), (1360, "a=2 b=6"), (1360, "a=4 b=6"), (1420, "a=4 b=4")]
    assert cause(fleet["web"]) == "Rebalance a"


def test_a_cluster_that_flaps_gets_nothing_back():
    fleet = back_from_an_outage(policy=AUTO)
    for time in range(1200, 3000, 200):
        fleet.until(time)
        fleet.send(cluster("a", 20, ready=False))
        fleet.send(cluster("a", 20))
    assert fleet.placed() == {"b": 8}


@pytest.mark.parametrize(
    ("scope", "moved"),
    [
        ({}, "web other"),
        ({"namespace": "shop"}, "web"),
        ({"subscriptions": ["lab/other"]}, "other"),
        ({"subscriptions": []}, ""),
    ],
)
def test_without_auto_only_those_that_are_asked_go_back(scope, moved):
    fleet = back_from_an_outage(spread(4, "other", namespace="lab"))
    assert fleet.until(5000) == []
    fleet.send(rebalance(**scope))
    fleet.until(9000)
    assert [name for name in ("web", "other") if "a" in fleet.placed(name)] == moved.split()


@pytest.mark.parametrize("recover", [restart, rebuild])
def test_a_rebalance_goes_on_after_a_restart_and_is_not_repeated(recover):
    fleet = back_from_an_outage()
    fleet.send(rebalance())
    recover(fleet)
    fleet.until(2000)
    assert (fleet.placed(), cause(fleet["web"])) == ({"a": 4, "b": 4}, "Rebalance once")
    fleet.send(cluster("c", 20))
    recover(fleet)
    assert fleet.until(9000) == []


def test_one_that_waits_for_its_turn_keeps_it_through_a_restart():
    fleet = back_from_an_outage(spread(4, "other"), concurrentMoves=1)
    fleet.send(rebalance())
    fleet.restart()
    fleet.until(9000)
    assert "a" in fleet.placed().keys() & fleet.placed("other").keys()


@pytest.mark.parametrize("strategy", [spread, static, binpack])
@pytest.mark.parametrize("replicas", [1, 2, 4, 7])
def test_ties_go_to_the_holders(strategy, replicas):
    for first in "abc":
        fleet = Scenario(cluster(first, 8), strategy(replicas))
        fleet.send(*(cluster(name, 8) for name in "abc"))
        fleet.send(rebalance())
        fleet.until(5000)
        assert fleet.placed()[first] == max(fleet.placed().values())
        assert fleet.send(rebalance()) == []


def test_replicas_on_a_cordoned_cluster_stay():
    fleet = Scenario(cluster("a"), spread(4))
    assert fleet.send(cluster("b", 99), cordon("a"), rebalance()) == []


def test_a_sub_group_goes_to_the_better_cluster_by_one_copy():
    fleet = Scenario(cluster("a", used=4), replicated(2, on=[where(keep=1)], schedulingBySubGroup=True))
    fleet.send(cluster("b"), rebalance())
    fleet.until(1000)
    assert story(fleet) == [(0, "a=2 b=2"), (60, "b=2")]


@pytest.mark.parametrize(
    ("subscription", "before", "after"),
    [
        (spread(8, limits=PREFERS_A), {"a": 2, "b": 6}, {"a": 8}),
        (static(8), {"a": 2, "b": 6}, {"a": 4, "b": 4}),
        (spread(8, limits=ZONES), {"a": 2, "b": 6}, {"a": 4, "b": 4}),
    ],
    ids=["preference", "overflow", "skew"],
)
@pytest.mark.parametrize("recover", [restart, rebuild])
def test_auto_mends_a_flaw_when_room_appears(subscription, before, after, recover):
    other = spread(6, "other", on=[where(name="a")])
    fleet = Scenario(cluster("a", 8, zone="x"), cluster("b", 50, zone="y"), other, subscription, policy=AUTO)
    fleet.until(1000)
    recover(fleet)
    assert fleet.placed() == before
    fleet.send(deleted(other))
    fleet.until(5000)
    assert fleet.placed() == after


def test_two_that_want_the_same_room_do_not_chase_each_other():
    both = [spread(4, name, limits=PREFERS_A) for name in ("web", "other")]
    fleet = Scenario(cluster("a", 0), cluster("b", 50), *both, policy=AUTO)
    fleet.until(1000)
    fleet.send(cluster("a", 5))
    fleet.until(2000)
    assert fleet.placed().get("a", 0) + fleet.placed("other").get("a", 0) == 5
    assert fleet.until(100_000) == []


def test_the_drift_of_free_room_starts_none():
    fleet = Scenario(cluster("a", 20), cluster("b", 20), spread(8), policy=AUTO)
    fleet.until(100)
    fleet.send(cluster("b", 200, note="relabelled"), cluster("a", 20, used=15))
    assert fleet.until(9000) == []


def test_a_cluster_that_comes_to_match_counts_as_joining():
    fleet = Scenario(cluster("a", env="prod"), cluster("b"), spread(4, on=[where(env="prod")]), policy=AUTO)
    fleet.until(1000)
    fleet.send(cluster("b", env="prod"))
    fleet.until(9000)
    assert (story(fleet)[0][0], fleet.placed()) == (1300, {"a": 2, "b": 2})


def test_a_cluster_that_would_get_nothing_starts_none():
    fleet = Scenario(cluster("a", 20), cluster("b", 20), spread(8), policy=AUTO)
    fleet.until(1000)
    fleet.send(cluster("b", 200), cluster("c", 1))
    assert fleet.until(9000) == []


def test_movers_do_not_all_head_for_the_same_room():
    fleet = Scenario(cluster("a", 400), *(binpack(8, f"s{number}") for number in range(20)))
    fleet.send(cluster("b", 400), rebalance())
    fleet.until(5000)
    assert sum(fleet.placed(f"s{number}").get("a", 0) for number in range(20)) == 80
    assert fleet.send(rebalance()) == []


@pytest.mark.parametrize("closing", [cordon("b"), cluster("b", 20, ready=False, zone="y")])
def test_replicas_on_a_closed_cluster_are_no_skew_to_mend(closing):
    zones = (cluster(name, 20, zone=zone) for name, zone in zip("abc", "xyy", strict=True))
    fleet = Scenario(*zones, spread(8, limits=ZONES), policy=AUTO)
    assert fleet.send(closing) + fleet.restart() + fleet.send(rebalance()) == []


def test_room_that_a_fall_in_usage_frees_must_last():
    fleet = Scenario(cluster("a", used=8), cluster("b"), spread(4, limits=PREFERS_A), policy=AUTO)
    for time, used in (1000, 0), (1001, 8), (2000, 0):
        fleet.until(time)
        fleet.send(cluster("a", used=used))
    fleet.until(9000)
    assert (story(fleet)[0][0], fleet.placed()) == (2300, {"a": 4})
