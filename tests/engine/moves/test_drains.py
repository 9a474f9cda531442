"""Cordons, and drains step by step."""

import pytest

from subsched.engine.moves import in_step
from tests.engine.moves.scene import cause, cordon, drain, rebuild, reporting, restart, shown, story, uncordon
from tests.scenario import (
    Scenario,
    binpack,
    cluster,
    deleted,
    feed,
    node,
    quota,
    rejection,
    replicated,
    spread,
    static,
    where,
)

STEPS = [(0, "a=4 b=6"), (60, "a=2 b=6"), (60, "a=2 b=8"), (120, "b=8")]
ONE_CLUSTER = {"maxClusters": 1}


def two_clusters(*documents, **config):
    return Scenario(cluster("a", 20), cluster("b", 20), *documents, **config)


@pytest.mark.parametrize("strategy", [spread, static])
@pytest.mark.parametrize("order", [drain("a"), cluster("a", 20, taints=["subsched/drain:NoExecute"])])
def test_each_step_adds_before_it_removes(strategy, order):
    fleet = two_clusters(quota(cpu=8), strategy(8))
    fleet.send(order)
    fleet.until(1000)
    assert story(fleet) == STEPS
    assert {(cause(one), one.phase) for one in fleet.history()[1:]} == {("Drain a", "Scheduled")}


@pytest.mark.parametrize("strategy", [spread, static, replicated])
def test_a_cordon_outlives_reports_and_moves_nothing(strategy):
    fleet = two_clusters(strategy(4))
    fleet.send(cordon("a"))
    fleet.send(cluster("a", 21), strategy(4, "next"))
    fleet.until(1000)
    assert (story(fleet), fleet.placed("next")) == ([], {"b": 4})


@pytest.mark.parametrize("recover", [restart, rebuild])
@pytest.mark.parametrize("time", [0, 30, 60, 90])
def test_a_move_goes_on_under_another_leader(recover, time):
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    fleet.until(time)
    assert recover(fleet) == []
    fleet.until(1000)
    assert story(fleet) == STEPS


def test_what_has_no_room_stays_and_moves_when_room_appears():
    fleet = Scenario(cluster("a", 4), cluster("b", 5), spread(8), spread(0, "low", priority=-1))
    fleet.send(drain("a"))
    fleet.until(1000)
    assert (fleet.placed(), fleet.state()) == ({"a": 3, "b": 5}, ("Scheduled", "Scheduled"))
    fleet.send(cluster("c", 3))
    fleet.until(2000)
    assert fleet.placed() == {"b": 5, "c": 3}


def test_a_surge_preempts_nothing():
    fleet = Scenario(cluster("a", 4), spread(4, priority=9))
    fleet.send(cluster("b", 4), spread(4, "low"), drain("a"))
    fleet.send()
    fleet.until(1000)
    assert fleet.engine.stats.preemptions == 0


def test_a_drain_that_is_called_off_ends_with_the_desired_count():
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    fleet.until(70)
    fleet.send(uncordon("a"))
    fleet.until(1000)
    assert (story(fleet)[3:], cause(fleet["web"])) == ([(70, "a=2 b=6")], "StepUndone b")


def test_static_goes_back_by_steps_after_the_maintenance():
    fleet = two_clusters(static(8))
    fleet.send(drain("a"))
    fleet.until(1000)
    fleet.send(uncordon("a"))
    fleet.until(5000)
    assert story(fleet)[4:] == [(1300, "a=2 b=8"), (1360, "a=2 b=6"), (1360, "a=4 b=6"), (1420, "a=4 b=4")]


@pytest.mark.parametrize("recover", [restart, rebuild])
def test_a_move_that_is_called_off_half_way_ends_within_max_clusters(recover):
    fleet = Scenario(cluster("a", 20), binpack(8, limits=ONE_CLUSTER))
    fleet.send(cluster("b", 20), drain("a"))
    fleet.until(70)
    fleet.send(uncordon("a"))
    recover(fleet)
    fleet.until(5000)
    assert fleet.placed() == {"a": 8}
    assert all(8 <= sum(*one.replicas.values()) <= 10 and one.phase == "Scheduled" for one in fleet.history())


def test_it_does_not_start_what_would_end_on_too_many_or_too_few_clusters():
    fleet = Scenario(cluster("a", 8), binpack(6, limits=ONE_CLUSTER))
    fleet.send(cluster("b", 5), spread(2, "pair", limits={"minClusters": 2}))
    fleet.send(drain("a"))
    assert fleet.until(1000) == []


def test_no_more_than_concurrent_moves_run_and_the_rest_go_in_queue_order():
    fleet = Scenario(cluster("a"), *(spread(1, f"p{level}", priority=level) for level in range(5)), concurrentMoves=2)
    fleet.send(cluster("b"), drain("a"))
    fleet.until(1000)
    assert [story(fleet, f"p{level}")[0][0] for level in range(5)] == [120, 60, 60, 0, 0]


def test_a_step_bounds_each_feed_and_their_sum():
    fleet = Scenario(cluster("a", 20), spread([feed(8), feed(1, name="x"), feed(1, name="y")]))
    fleet.send(cluster("b", 20), drain("a"))
    fleet.until(1000)
    assert {sum(map(sum, one.replicas.values())) for one in fleet.history()} == {10, 12}
    assert fleet.placed() == {"b": 10}


def test_a_change_of_scale_does_not_start_the_step_again():
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    fleet.until(30)
    fleet.send(spread(9))
    fleet.until(60)
    assert story(fleet)[:3] == [(0, "a=4 b=6"), (30, "a=4 b=7"), (60, "a=2 b=7")]


def test_growth_takes_the_room_of_the_surge_if_it_must():
    fleet = Scenario(cluster("a", 4), cluster("b", 6), static(8))
    fleet.send(drain("a"))
    fleet.send(static(10))
    assert (fleet.placed(), fleet["web"].move, fleet["web"].phase) == ({"a": 4, "b": 6}, None, "Scheduled")


def test_a_step_is_undone_when_its_destination_fails_and_ends_when_its_source_goes():
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    fleet.send(cluster("b", 20, ready=False))
    fleet.send(cluster("b", 20))
    fleet.send(deleted(cluster("a")))
    assert [placed for _, placed in story(fleet)] == ["a=4 b=6", "a=4 b=4", "a=4 b=6", "b=8"]


def test_a_rejected_step_goes_elsewhere():
    fleet = Scenario(cluster("a"), spread(1))
    fleet.send(cluster("b", 9), cluster("c"), drain("a"))
    fleet.send(rejection("b", 2))
    fleet.until(1000)
    assert story(fleet) == [(0, "a=1 b=1"), (0, "a=1"), (1, "a=1"), (1, "a=1 c=1"), (61, "c=1")]


def test_a_rejected_step_ends_also_where_it_has_older_replicas():
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    [rejected] = fleet.send(rejection("b", fleet["web"].revision))[:1]
    assert (fleet.placed(), rejected.reason, rejected.move) == ({"a": 4, "b": 4}, "Rejected", None)


def test_reported_readiness_decides():
    fleet = Scenario(cluster("a"), reporting(spread(2), a=2))
    fleet.send(cluster("b"), drain("a"))
    for time, ready in (5, 1), (100, 1), (200, 2):
        fleet.until(time)
        fleet.send(reporting(spread(2), a=2, b=ready))
    assert story(fleet) == [(0, "a=2 b=1"), (5, "a=1 b=1"), (5, "a=1 b=2"), (200, "b=2")]


def test_a_step_that_does_not_start_is_undone_and_its_cluster_avoided():
    fleet = Scenario(cluster("a"), reporting(spread(2), a=2))
    fleet.send(cluster("b", 99), cluster("c"), drain("a"))
    fleet.until(310)
    fleet.send(cluster("b", 99, used=1), reporting(spread(2), a=2, c=1))
    assert [placed for _, placed in story(fleet)] == ["a=2 b=1", "a=2", "a=2 c=1", "a=1 c=1", "a=1 c=2"]
    assert (fleet.history()[2].time, cause(fleet.history()[2])) == (300, "StepUndone b")


def test_with_nowhere_that_it_starts_the_fleet_goes_quiet():
    fleet = Scenario(cluster("a"), reporting(spread(1), a=1))
    fleet.send(cluster("b"), drain("a"))
    fleet.until(100_000)
    assert story(fleet) == [(0, "a=1 b=1"), (300, "a=1")]


def test_replicas_that_stay_keep_their_nodes():
    fleet = Scenario(cluster("a"), cluster("b"), node("a1"), node("b1", of="b"), node("b2", 2, of="b"), spread(4))
    before = fleet.nodes()
    fleet.send(drain("a"))
    fleet.until(1000)
    assert fleet.placed() == {"b": 4}
    assert all(fleet.nodes()[name] >= count for name, count in before.items() if name != "a1")


def test_replication_leaves_at_once():
    fleet = two_clusters(replicated(3))
    fleet.send(drain("a"))
    assert (story(fleet), cause(fleet["web"])) == ([(0, "b=3")], "Drain a")


@pytest.mark.parametrize("feeds", [3, [{"apiVersion": "v1", "kind": "Namespace", "name": "shop"}]])
@pytest.mark.parametrize("recover", [restart, rebuild])
def test_the_last_copy_waits_for_its_replacement(feeds, recover):
    fleet = two_clusters(replicated(feeds))
    fleet.send(drain("a"), drain("b"))
    fleet.until(1000)
    assert list(fleet.placed()) == ["a"]
    fleet.send(cluster("c"))
    fleet.until(1030)
    recover(fleet)
    fleet.until(1059)
    assert list(fleet.placed()) == ["a", "c"]
    fleet.until(1060)
    assert (list(fleet.placed()), fleet["web"].move) == (["c"], None)


@pytest.mark.parametrize("feeds", [3, [{"apiVersion": "v1", "kind": "Namespace", "name": "shop"}]])
def test_a_sub_groups_replacement_comes_first(feeds):
    fleet = two_clusters(replicated(feeds, on=[where(keep=2)], schedulingBySubGroup=True))
    fleet.send(drain("a"))
    assert fleet.until(1000) == []
    fleet.send(cluster("c"))
    rebuild(fleet)
    fleet.until(2000)
    assert [(one.time, len(one.binding_clusters)) for one in fleet.history()] == [(0, 2), (1000, 3), (1060, 2)]
    assert list(fleet.placed()) == ["b", "c"]


def test_a_member_that_holds_nothing_is_replaced_in_one_step():
    def sized(replicas):
        return replicated(replicas, on=[where(keep=1)], schedulingBySubGroup=True)

    fleet = Scenario(cluster("a"), sized(0))
    fleet.send(drain("a"), sized(2))
    fleet.send(cluster("b"))
    rebuild(fleet)
    fleet.until(1000)
    assert [one.time for one in fleet.history() if "fleet/b" in one.binding_clusters] == [0, 60]
    assert fleet.placed() == {"b": 2}


def test_a_step_that_is_undone_is_not_taken_again_at_once(monkeypatch):
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    monkeypatch.setattr(in_step, "_goes_with", lambda *_: False)
    fleet.send(spread(8, priority=1))
    assert (fleet["web"].cause.what, fleet["web"].move, fleet.placed()) == ("StepUndone", None, {"a": 4, "b": 4})


def test_one_with_no_replicas_is_bound_elsewhere():
    fleet = Scenario(cluster("a"), spread(0))
    fleet.send(drain("a"))
    fleet.send(cluster("b"))
    assert story(fleet) == [(0, "b=0")]


@pytest.mark.parametrize("strategy", [spread, static])
@pytest.mark.parametrize("change", [drain("a"), cluster("a", ready=False), cluster("a", 1), cluster("c", 99)])
def test_never_means_never(strategy, change):
    fleet = Scenario(cluster("a"), cluster("b"), strategy(4, policy={"moves": "Never"}))
    fleet.send(change, {"kind": "Rebalance", "name": "all"})
    fleet.until(5000)
    assert {shown(one) for one in fleet.history()} == {"a=2 b=2"}


def test_under_never_larger_requests_and_more_replicas_move_nothing():
    never = {"limits": ONE_CLUSTER, "policy": {"moves": "Never"}}
    fleet = Scenario(cluster("a", 4), binpack(2, **never))
    fleet.send(cluster("b", 99), binpack(2, cpu=3, **never))
    fleet.send(binpack(9, **never))
    fleet.until(1000)
    assert [placed for _, placed in story(fleet)] == ["a=2", "a=4"]


def test_a_step_lends_no_quota_to_growth():
    fleet = Scenario(cluster("a"), quota(cpu=2), spread(2))
    fleet.send(spread(3), cluster("b"), drain("a"))
    fleet.until(1000)
    assert (fleet.placed(), fleet.state()) == ({"b": 2}, ("Partial", "QuotaExceeded"))


@pytest.mark.parametrize("recover", [restart, rebuild, lambda _: None])
def test_a_surge_takes_no_quota_from_others(recover):
    fleet = two_clusters(quota(cpu=10), spread(8))
    fleet.send(drain("a"))
    recover(fleet)
    fleet.send(spread(2, "other"), spread(1, "too-much"))
    assert (fleet.state("other")[1], fleet.state("too-much")[1]) == ("Scheduled", "QuotaExceeded")
    fleet.send(deleted(spread(8)))
    fleet.send(spread(8, "too-much"), spread(1, "again"))
    assert (fleet.state("too-much")[1], fleet.state("again")[1]) == ("Scheduled", "QuotaExceeded")


def test_usage_reports_do_not_send_the_step_back_where_it_did_not_start():
    fleet = Scenario(cluster("a"), reporting(spread(1), a=1))
    fleet.send(cluster("b"), drain("a"))
    for time in range(100, 4100, 100):
        fleet.until(time)
        fleet.send(cluster("b", used=time % 3))
        fleet.restart() if time == 1000 else None
    assert story(fleet) == [(0, "a=1 b=1"), (300, "a=1"), (3900, "a=1 b=1")]


def test_a_cluster_that_joins_takes_static_replicas_only_from_the_drain():
    fleet = Scenario(cluster("a"), cluster("b"), static(16))
    fleet.send(drain("a"))
    fleet.send(cluster("c", 20))
    fleet.until(1000)
    assert [placed for _, placed in story(fleet)] == ["a=8 b=8 c=4", "a=4 b=8 c=4", "a=4 b=8 c=8", "b=8 c=8"]


def test_losing_only_the_surge_to_a_preemptor_leaves_it_scheduled():
    fleet = Scenario(cluster("a"), spread(8))
    fleet.send(cluster("b"), drain("a"))
    fleet.send(spread(8, "urgent", priority=5))
    assert [(shown(one), one.phase) for one in fleet.history()[2:]] == [("a=8", "Scheduled")]


@pytest.mark.parametrize("recover", [restart, rebuild])
def test_two_that_need_one_cluster_do_not_both_head_for_room_for_one(recover):
    fleet = Scenario(cluster("a"), spread(4, limits=ONE_CLUSTER), spread(4, "db", limits=ONE_CLUSTER))
    fleet.send(cluster("b", 6), drain("a"))
    assert recover(fleet) == []
    fleet.until(5000)
    assert sorted(shown(fleet[name]) for name in ("web", "db")) == ["a=4", "b=4"]


def test_growth_during_a_drain_goes_ahead_and_the_rest_follow_by_steps():
    fleet = Scenario(cluster("a", 20), spread(8, limits=ONE_CLUSTER))
    fleet.send(cluster("b", 20), drain("a"))
    fleet.until(10)
    fleet.send(spread(9, limits=ONE_CLUSTER))
    fleet.until(5000)
    assert (story(fleet)[1], fleet.placed()) == ((10, "a=8 b=3"), {"b": 9})


def test_a_step_does_not_end_on_a_cluster_that_has_lost_the_room():
    fleet = Scenario(cluster("a"), spread(8))
    fleet.send(cluster("b"), drain("a"))
    fleet.send(cluster("b", 0))
    fleet.until(5000)
    assert (fleet.placed(), cause(fleet["web"])) == ({"a": 8}, "StepUndone b")


def test_a_cluster_that_is_deleted_during_a_step_is_the_cause():
    fleet = two_clusters(spread(8))
    fleet.send(drain("a"))
    fleet.send(deleted(cluster("a")))
    assert cause(fleet["web"]) == "ClusterLost a"


def test_a_copy_needs_no_quota_to_be_replaced_or_to_come_back():
    fleet = two_clusters(replicated(4))
    fleet.send(quota(cpu=4), drain("a"))
    fleet.send(uncordon("a"), cluster("c", 3))
    assert fleet.placed() == {"a": 4, "b": 4}
    last = Scenario(cluster("a"), quota(cpu=4), replicated(4))
    last.send(cluster("b"), drain("a"))
    last.until(1000)
    last.send(cluster("c"))
    assert story(last, since=2) == [(0, "a=4 b=4"), (60, "b=4"), (1000, "b=4")]


def test_the_only_copy_that_is_ready_stays():
    fleet = two_clusters(reporting(replicated(2), a=2))
    fleet.send(drain("a"))
    fleet.until(1000)
    assert fleet.placed() == {"a": 2, "b": 2}
    fleet.send(reporting(replicated(2), a=2, b=2))
    assert fleet.placed() == {"b": 2}


def test_a_member_that_grows_while_it_is_being_replaced_leaves_whole():
    def copies(replicas):
        return replicated(replicas, on=[where(keep=1)], schedulingBySubGroup=True)

    fleet = Scenario(cluster("a", 1), copies(1))
    fleet.send(copies(2))
    fleet.send(cluster("b"), {"kind": "Rebalance", "name": "all"})
    fleet.send(cluster("a", 2))
    fleet.until(1000)
    assert len(fleet.placed()) == 1


def test_growth_half_way_through_a_move_takes_no_running_replica():
    fleet = Scenario(cluster("a", 20), spread(8, limits=ONE_CLUSTER))
    fleet.send(cluster("b", 20), drain("a"))
    fleet.until(70)
    fleet.send(uncordon("a"), spread(9, limits=ONE_CLUSTER))
    assert fleet.placed()["b"] >= 2
    fleet.until(5000)
    assert list(fleet.placed().values()) == [9]
