"""Moves beside something else: a slow cluster, an update, a short outage, a second drain, a tight fit, a group."""

import pytest

from subsched.explain.verdicts import explain
from tests.engine.moves.scene import cause, drain, rebalance, rebuild, reporting, restart, shown, story, uncordon
from tests.scenario import Scenario, cluster, deleted, feed, quota, replicated, spread, static, where

KEY = "Subscription/shop/web"


def with_slow_b(move):
    """The step to `b` is undone at 300."""
    fleet = Scenario(cluster("a", 2), reporting(spread(2), a=2))
    fleet.send(cluster("b"), move)
    fleet.until(1000)
    assert story(fleet) == [(0, "a=2 b=1"), (300, "a=2")]
    return fleet


@pytest.mark.parametrize(
    ("change", "placed"),
    [(cluster("a", 2, ready=False), "b=2"), (deleted(cluster("a")), "b=2"), (reporting(spread(4), a=2), "a=2 b=2")],
)
def test_a_slow_step_does_not_keep_failover_or_growth_from_its_cluster(change, placed):
    fleet = with_slow_b(rebalance())
    fleet.send(change)
    fleet.until(1300)
    assert (shown(fleet["web"]), fleet.state()) == (placed, ("Scheduled", "Scheduled"))


@pytest.mark.parametrize(
    ("time", "changes", "is_tried"),
    [
        (3899, [cluster("b", used=1)], False),
        (3900, [cluster("b")], True),
        (1000, [cluster("b", zone="y")], True),
        (1000, [rebalance()], True),
        (1000, [uncordon("a"), drain("a")], True),
        (1000, [cluster("c", 0), drain("c")], False),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_when_a_step_tries_a_slow_cluster_again(time, changes, is_tried, restarts):
    fleet = with_slow_b(drain("a"))
    assert not (restarts and fleet.restart())
    fleet.until(time)
    for change in changes:
        fleet.send(change)
    assert shown(fleet["web"]) == ("a=2 b=1" if is_tried else "a=2")


def test_explain_tells_of_the_slow_cluster():
    explanation = explain(with_slow_b(drain("a")).engine, KEY)
    assert explanation.waits[0].message.endswith("0 of 2 clusters fit: 1 is cordoned, 1 was slow to start it")
    assert explanation.fixes == ["a step did not start on fleet/b: mend that, and ask for a rebalance to try again"]


def test_a_sub_group_whose_step_is_undone_is_still_whole():
    fleet = Scenario(cluster("a"), reporting(replicated(2, on=[where(keep=1)], schedulingBySubGroup=True), a=2))
    fleet.send(cluster("b"), cluster("c"), drain("a"))
    fleet.until(1000)
    assert [placed for _, placed in story(fleet)] == ["a=2 c=2", "a=2", "a=2 b=2", "a=2"]
    assert {decision.phase for decision in fleet.history()} == {"Scheduled"}


def weighted(*weights, **spec):
    return static(12, on=[where(weight, name=name) for name, weight in zip("abcd", weights, strict=False)], **spec)


AT_MOST_6 = {"replicasPerCluster": {"max": 6}}


@pytest.mark.parametrize(
    ("change", "placed"),
    [
        (weighted(1, 10, 1, policy=AT_MOST_6), "b=6 c=6"),
        (weighted(1, 1, 11), "b=1 c=11"),
        (cluster("d", 20), "b=6 c=1 d=5"),
    ],
)
def test_static_follows_a_change_made_during_the_last_step_of_a_drain(change, placed):
    fleet = Scenario(*(cluster(name, 20) for name in "abc"), weighted(1, 10, 1, 9))
    fleet.send(drain("a"))
    fleet.until(20)
    fleet.send(change)
    fleet.until(1000)
    assert (shown(fleet["web"]), rebuild(fleet)) == (placed, [])


def test_a_stuck_drain_does_not_hide_a_broken_limit():
    fleet = Scenario(cluster("a"), cluster("b", 10), cluster("c", 1), weighted(1, 10, 1))
    fleet.send(drain("a"), weighted(1, 10, 1, policy=AT_MOST_6))
    assert fleet.state() == ("Partial", "ConstraintUnsatisfiable")


def overflowed():
    """`a` has room by now for the share that it could not take."""
    fleet = Scenario(cluster("a", 2), cluster("b", 20), cluster("c", 20), static(12))
    fleet.send(cluster("a", 20))
    assert shown(fleet["web"]) == "a=2 b=5 c=5"
    return fleet


@pytest.mark.parametrize("meanwhile", [Scenario.send, restart, rebuild])
def test_static_moves_nothing_for_a_short_outage(meanwhile):
    fleet = overflowed()
    fleet.send(cluster("c", 20, ready=False))
    meanwhile(fleet)
    fleet.until(299)
    fleet.send(cluster("c", 20))
    fleet.until(1000)
    assert story(fleet) == []


def test_static_is_divided_afresh_once_the_outage_has_lasted():
    fleet = overflowed()
    fleet.send(cluster("c", 20, ready=False))
    fleet.until(1000)
    assert (story(fleet), cause(fleet["web"])) == ([(300, "a=6 b=6")], "Failover c")


def test_static_that_grew_during_an_outage_follows_its_weights_afterwards():
    fleet = overflowed()
    fleet.send(cluster("c", 20, ready=False), static(18))
    fleet.send(cluster("c", 20))
    assert shown(fleet["web"]) == "a=6 b=6 c=6"


@pytest.mark.parametrize(
    "subscription", [spread(8, limits={"minClusters": 2}), spread(8, on=[where(keep=2)], schedulingBySubGroup=True)]
)
def test_of_two_drains_one_goes_on_where_both_cannot(subscription):
    fleet = Scenario(cluster("a"), cluster("b"), subscription)
    fleet.send(cluster("c"), drain("a"), drain("b"))
    fleet.until(1000)
    assert shown(fleet["web"]) == "b=4 c=4"


@pytest.mark.parametrize("change", [drain("a"), cluster("a", 20, ready=False)])
def test_feeds_that_fit_only_tightly_all_leave(change):
    fleet = Scenario(cluster("a", 20), spread([feed(2, 3), feed(3, 2, name="db")]))
    fleet.send(cluster("b", 6), cluster("c", 6), change)
    fleet.until(1000)
    assert (sorted(fleet.placed().values()), fleet["web"].message) == ([2, 3], "")


@pytest.mark.parametrize("strategy", [static, replicated])
def test_a_cluster_that_joins_is_not_laid_to_a_group(strategy):
    fleet = Scenario(cluster("a"), strategy(4, policy={"apartGroup": "g"}))
    fleet.until(10)
    fleet.send(cluster("b"))
    assert cause(fleet["web"]) == "ClustersChanged b"


def test_the_copy_that_replaces_a_drained_one_past_the_quota_is_laid_to_the_drain():
    fleet = Scenario(cluster("a"), quota(cpu=4), replicated(4))
    fleet.send(cluster("b"))
    [first, *_] = fleet.send(drain("a"))
    assert (shown(first), cause(first)) == ("a=4 b=4", "Drain a")


def test_a_failover_that_cuts_a_drain_short_is_called_one():
    fleet = Scenario(cluster("a"), spread(4), failoverSeconds=30)
    fleet.send(cluster("b"), cluster("a", ready=False), drain("a"))
    fleet.until(1000)
    assert (story(fleet), cause(fleet["web"])) == ([(0, "a=4 b=1"), (30, "b=4")], "Failover a")


def test_what_cannot_leave_is_not_said_to_lack_replicas():
    fleet = Scenario(cluster("a", 4), cluster("b", 1), spread(5))
    fleet.send(drain("a"))
    assert "holds" not in explain(fleet.engine, KEY).waits[0].message


def test_a_victim_that_was_just_scaled_to_nothing_keeps_to_its_sub_group():
    one_copy = {"on": [where(keep=1)], "schedulingBySubGroup": True}
    fleet = Scenario(cluster("a", 4), replicated(4, **one_copy))
    fleet.send(cluster("b", 0))
    fleet.send(replicated(0, **one_copy), spread(4, "urgent", priority=1))
    assert (story(fleet), fleet.placed("urgent")) == ([(0, "a=0")], {"a": 4})
