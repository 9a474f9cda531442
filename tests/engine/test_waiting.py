"""Backoff, wake-ups, queue orders and quota."""

import pytest

from tests.scenario import GI, Scenario, cluster, deleted, feed, node, quota, replicated, spread, task, where

PARKED = 60  # by when a subscription that keeps failing has been parked


def test_backoff_doubles_to_its_maximum_and_then_it_is_parked():
    fleet = Scenario(cluster("a", 1), spread(2), queue={"initialBackoffSeconds": 2, "maxBackoffSeconds": 5})
    fleet.until(10_000)
    assert (fleet.attempt_times(), len(fleet.history())) == ([0, 2, 6, 11], 1)


@pytest.mark.parametrize("time", [0.5, PARKED])
@pytest.mark.parametrize(
    "change",
    [
        cluster("a", 6, used=1, env="prod"),
        cluster("a", 5, used=0, env="prod"),
        cluster("new", env="prod"),
        cluster("other", env="prod"),
        cluster("tainted", env="prod"),
        cluster("down", env="prod"),
        node("n1", 8),
        spread(2, "holder"),
        deleted(spread(3, "holder")),
        spread(1),
    ],
)
def test_whatever_lets_it_fit_wakes_it_at_once(change, time):
    fleet = Scenario(cluster("a", 5, used=1, env="prod"), spread(3, "holder"))
    fleet.send(cluster("tainted", env="prod", taints=["repair:NoSchedule"]), cluster("down", env="prod", ready=False))
    fleet.send(cluster("other"), spread(2, on=[where(env="prod")]))
    fleet.until(time)
    assert fleet["web"].phase == "Unschedulable"
    fleet.send(change)
    assert (fleet["web"].phase, fleet["web"].time) == ("Scheduled", time)


def test_a_change_that_cannot_help_wakes_nothing():
    web = spread(9, on=[where(env="prod")])
    fleet = Scenario(cluster("a", used=1, env="prod"), web)
    fleet.until(PARKED)
    for change in web, cluster("a", used=1, env="prod"), cluster("a", used=2, env="prod"), cluster("b", 100):
        assert fleet.send(change) == []
    assert fleet.attempt_times() == [0, 1, 3, 7, 15, 25]


def test_the_sweep_refreshes_the_reason_of_a_parked_subscription():
    fleet = Scenario(cluster("a", 1), spread(2))
    fleet.until(PARKED)
    assert fleet.send(deleted(cluster("a"))) == []
    fleet.engine.sweep()
    fleet.send()
    assert (fleet["web"].reason, fleet.engine.stats.missed_wakeups) == ("NoMatchingCluster", 0)


def test_freed_room_goes_in_queue_order_and_passes_what_is_too_large():
    fleet = Scenario(cluster("a", 5), spread(5, "holder", priority=9), spread(3, "early"))
    fleet.until(PARKED)
    fleet.send(spread(3, "urgent", priority=5), spread(2, "small", priority=-1))
    fleet.send(deleted(spread(5, "holder")))
    assert [fleet.placed(name) for name in ("urgent", "early", "small")] == [{"a": 3}, {}, {"a": 2}]


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ("fifo", "plain tolerant picky large urgent pinned"),
        ("priority", "urgent plain tolerant picky large pinned"),
        ("greed", "pinned large picky plain tolerant urgent"),
        ("affinity", "picky plain tolerant large urgent pinned"),
        ("toleration", "tolerant plain picky large urgent pinned"),
        (["priority", "toleration", "greed"], "urgent tolerant pinned large picky plain"),
    ],
)
def test_each_order(order, expected):
    fleet = Scenario(
        cluster("a"),
        node("n1", 100, more={"memory": 100 * GI}),
        spread(1, "plain"),
        spread(1, "tolerant", clusterTolerations=[{"operator": "Exists"}]),
        spread(5, "picky", on=[where(name="a")]),
        spread([feed(1, more={"memory": "9Gi"})], "large"),
        spread(1, "urgent", priority=1),
        task("pinned", nodeName="n1"),
        queue={"order": order},
    )
    assert fleet.attempt_order() == expected.split()


def test_fair_serves_the_namespace_that_holds_least_at_each_moment():
    heavy = [spread(3, f"heavy{n}", namespace="heavy") for n in range(3)]
    light = [spread(2, f"light{n}", namespace="light") for n in range(3)]
    fleet = Scenario(cluster("a", 100), *heavy, *light, queue={"order": "fair"})
    assert fleet.attempt_order() == ["heavy0", "light0", "light1", "heavy1", "light2", "heavy2"]


def test_a_quota_caps_one_namespace_over_the_whole_fleet():
    fleet = Scenario(cluster("a"), cluster("b"), quota(cpu="6500m"), replicated(2, "first"), spread(3))
    fleet.send(spread(9, "outsider", namespace="lab"))
    assert (fleet.state(), fleet["outsider"].phase) == (("Unschedulable", "QuotaExceeded"), "Scheduled")
    assert fleet["web"].message == "the quota of namespace shop has 2.5 cpu left, and a replica takes 1"


@pytest.mark.parametrize("change", [quota(cpu=7), deleted(quota()), spread(2, "first")])
def test_room_in_the_quota_wakes_what_it_held_back(change):
    fleet = Scenario(cluster("a"), quota(cpu=5), spread(4, "first"), spread(3))
    fleet.until(PARKED)
    fleet.send(change)
    assert fleet.placed() == {"a": 3}


def test_a_lowered_quota_evicts_nothing_and_stops_growth():
    fleet = Scenario(cluster("a"), spread(4))
    assert fleet.send(quota(cpu=1)) == []
    fleet.send(spread(5))
    assert (fleet.placed(), fleet.state()) == ({"a": 4}, ("Partial", "QuotaExceeded"))


def test_a_quota_on_pods_counts_replicas_and_replication_takes_whole_clusters():
    fleet = Scenario(cluster("a"), cluster("b", used=4), cluster("c"), quota(pods=5), replicated(2))
    assert (fleet.placed(), fleet.state()) == ({"a": 2, "c": 2}, ("Partial", "QuotaExceeded"))
