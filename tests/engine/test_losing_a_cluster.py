"""What becomes of running replicas when their cluster changes, and when an agent rejects them."""

import pytest

from tests.scenario import (
    WEB,
    Scenario,
    cluster,
    deleted,
    identified,
    node,
    rejection,
    replicated,
    spread,
    static,
    where,
)

EVICTING = ["repair:NoExecute"]


def tolerating(seconds):
    return [{"key": "repair", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]


@pytest.mark.parametrize("strategy", [static, spread])
@pytest.mark.parametrize("change", [deleted(cluster("a")), cluster("a"), cluster("a", env="prod", taints=EVICTING)])
def test_they_leave_at_once_even_with_no_room_elsewhere(strategy, change):
    fleet = Scenario(cluster("a", 3, env="prod"), cluster("b", 3, env="prod"), strategy(4, on=[where(env="prod")]))
    fleet.send(change)
    assert (fleet.placed(), fleet["web"].phase) == ({"b": 3}, "Partial")


@pytest.mark.parametrize("strategy", [static, spread])
@pytest.mark.parametrize("change", [cluster("a", taints=["repair:NoSchedule"]), cluster("a", 2), cluster("a", used=50)])
def test_they_stay_through_no_schedule_and_through_lack_of_room(strategy, change):
    fleet = Scenario(cluster("a"), cluster("b"), strategy(4))
    fleet.send(change)
    fleet.until(10_000)
    assert [decision.replicas[WEB] for decision in fleet.history()] == [[2, 2]] * len(fleet.history())


def test_toleration_seconds_count_from_the_taint_through_heartbeats_and_a_restart():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4, clusterTolerations=tolerating(40)))
    fleet.send(spread(2, "loyal", clusterTolerations=tolerating(None)))
    for time in 100, 120:
        fleet.until(time)
        fleet.send(cluster("a", taints=EVICTING, used=time // 120))
    fleet.restart()
    [moved] = fleet.until(10_000)
    assert (moved.time, fleet.placed(), fleet.placed("loyal")) == (140, {"b": 4}, {"a": 1, "b": 1})
    fleet.send(spread(1, "late", on=[where(name="a")], clusterTolerations=tolerating(40)))
    assert fleet["late"].reason == "NoEligibleCluster"


@pytest.mark.parametrize("strategy", [static, spread])
def test_short_outages_move_nothing_and_do_not_add_up(strategy):
    fleet = Scenario(cluster("a"), cluster("b"), strategy(4), failoverSeconds=50)
    for time, ready in (0, False), (40, True), (45, False), (85, True):
        fleet.until(time)
        fleet.send(cluster("a", ready=ready))
    fleet.until(10_000)
    assert {tuple(decision.replicas[WEB]) for decision in fleet.history()} == {(2, 2)}


def test_failover_counts_from_the_first_report_through_a_restart_and_replication_stays():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4), replicated(1, "logs"), failoverSeconds=50)
    for time, ready in (7, False), (30, "Unknown"):
        fleet.until(time)
        fleet.send(cluster("a", ready=ready))
    fleet.restart()
    [moved] = fleet.until(10_000)
    assert (moved.time, fleet.placed(), fleet.placed("logs")) == (57, {"b": 4}, {"a": 1, "b": 1})
    assert fleet.send(cluster("a")) == []


def test_failover_moves_only_as_far_as_there_is_room():
    fleet = Scenario(cluster("a", 4), cluster("b", 4), spread(6))
    fleet.send(cluster("a", 4, ready=False))
    fleet.until(1000)
    assert (fleet.placed(), fleet["web"].phase) == ({"a": 2, "b": 4}, "Scheduled")
    assert "wait for room elsewhere" in fleet["web"].message
    fleet.send(cluster("c"))
    assert fleet.placed() == {"b": 4, "c": 2}


def test_a_rejection_takes_back_what_the_revision_added_and_backs_off():
    fleet = Scenario(cluster("a"), cluster("b"), spread(2))
    fleet.send(spread(6))
    fleet.send(rejection("a", 2, message="node n1 lacks cpu"))
    assert (fleet.placed(), fleet.state()) == ({"a": 1, "b": 3}, ("Partial", "Rejected"))
    assert fleet["web"].message == "fleet/a rejected revision 2: node n1 lacks cpu"
    assert fleet.send(cluster("b", 9)) == []  # nothing cuts this backoff short
    [placed] = fleet.until(100)
    assert (placed.time, fleet.placed()) == (1, {"a": 1, "b": 5})


@pytest.mark.parametrize("change", [cluster("a", 9), node("n1")])
def test_a_rejecting_cluster_is_avoided_by_that_subscription_until_it_changes(change):
    fleet = Scenario(cluster("a"), spread(2))
    fleet.send(rejection("a", 1), spread(1, "other"))
    fleet.until(100)
    fleet.send(cluster("a"))
    fleet.until(200)
    assert (fleet.state(), fleet.placed("other")) == (("Unschedulable", "Rejected"), {"a": 1})
    fleet.send(change)
    fleet.until(210)
    assert fleet.placed() == {"a": 2}


@pytest.mark.parametrize("stale", [rejection("a", 1), rejection("a", 2, uid="earlier"), rejection("b", 2)])
def test_a_rejection_of_anything_but_the_present_placement_is_ignored(stale):
    fleet = Scenario(cluster("a"), identified(spread(1), "u"))
    fleet.send(identified(spread(2), "u"))
    assert fleet.send(stale) + fleet.until(100) == []
