"""Where two rules meet. Random traffic found each of these."""

import pytest
from msgspec.structs import replace

from subsched.engine.simulation import Simulation
from tests import scenario
from tests.engine.corner_scene import GPU, WEB, Scene, cluster, feed, node, rejection, subscription
from tests.scenario import Scenario, replicated, running, spread, where


def test_with_nothing_to_count_it_follows_the_fleet_as_replication_does():
    service = {"apiVersion": "v1", "kind": "Service", "namespace": "shop", "name": "door"}
    scene = Scene(cluster("a"), subscription(service, dynamic={}))
    scene.send(cluster("b"), cluster("a", ready=False))
    scene.wait(1000)
    assert scene.placed() == {"a": 0, "b": 0}


def test_a_count_that_is_not_known_never_becomes_an_override_of_zero():
    adopted = running(replicated([scenario.feed()], on=[where(zone="x")]), a=3)
    fleet = Scenario(scenario.cluster("a", zone="y"), scenario.cluster("b", 0, zone="x"), adopted)
    assert (fleet["web"].binding_clusters, list(fleet["web"].replicas.values())) == (["fleet/b"], [[]])


def test_a_rejection_goes_back_one_revision_while_another_cluster_is_avoided():
    scene = Scene(cluster("a"), cluster("b"), subscription(feed(1)))
    scene.send(rejection("a", 1))
    for replicas in 2, 3:
        scene.wait(60)
        scene.send(subscription(feed(replicas)))
    scene.wait(60)
    assert scene.placed() == {"b": 3}
    scene.send(rejection("b", scene.last["shop/web"].revision))
    assert scene.placed() == {"b": 2}


def test_it_takes_room_that_its_own_attempt_freed():
    adopted = subscription(feed(2), dynamic={}, adopted={"a": 3})
    scene = Scene(cluster("a", ready=False), node("n1", "ssd", cpu=2), adopted)
    decision = scene.last["shop/web"]
    assert decision.nodes == {WEB: [{"n1": 2}]}


def test_old_requests_that_stand_obey_the_present_node_selector_after_a_restart():
    scene = Scene(cluster("a"), node("n1", "ssd", cpu=1), node("n2", "ssd", cpu=1))
    for cpu in 1, 2:
        scene.send(subscription(feed(2, cpu, disk="ssd"), dynamic={}))
    assert scene.restart() == []
    [decision] = scene.send(node("n2", "hdd", cpu=1))
    assert (decision.nodes, decision.requests[WEB]["cpu"]) == ({WEB: [{"n1": 1}]}, "1")


def test_a_resend_does_not_wake_a_parked_subscription_after_a_restart():
    web = subscription(feed(9), dynamic={})
    scene = Scene(cluster("a"), web)
    scene.wait(60)
    scene.simulation.engine.take_changes()
    scene.send({"type": "MODIFIED", "object": web})
    before = scene.simulation.engine.queue.state("Subscription/shop/web")
    scene.restart()
    assert scene.simulation.engine.queue.state("Subscription/shop/web") == before


def test_a_restored_nominee_is_promised_a_cluster_that_joins():
    scene = Scene(cluster("a", cpu=1), subscription(feed(1), name="low", dynamic={}))
    scene.send(cluster("c", cpu=1), subscription(feed(1), priority=9))
    scene.restart()
    scene.send(cluster("b", cpu=1))
    assert scene.last["shop/web"].nomination.room[0].clusters == {"fleet/a": 1, "fleet/b": 1}


def test_other_requests_are_no_cause_to_move_what_was_adopted_against_its_limits():
    limits = {"minClusters": 2}
    scene = Scene(cluster("a"), cluster("b"), subscription(feed(2, cpu=2), dynamic=limits, adopted={"a": 2}))
    scene.send(subscription(feed(2, cpu=1), dynamic=limits))
    assert scene.placed() == {"a": 2}


def test_a_restored_nominee_that_loses_its_room_says_so():
    scene = Scene(cluster("a", cpu=1), subscription(feed(1), name="low", dynamic={}))
    scene.send(subscription(feed(1), dynamic={}, priority=5))
    scene.restart()
    scene.send(subscription(feed(1), name="high", dynamic={}, priority=9))
    assert scene.last["shop/web"].reason == "Preempted"


def test_a_decision_names_a_deleted_node_for_as_long_as_the_ledger_does():
    only = node("n1", "ssd")
    scene = Scene(cluster("a"), only, subscription(feed(1)))
    scene.send(cluster("b"))
    scene.send({"type": "DELETED", "object": only}, rejection("b", 2))
    assert scene.last["shop/web"].nodes == {WEB: [{"n1": 1}]}


def test_with_zero_replicas_it_wakes_for_a_cluster_that_has_no_room():
    scene = Scene(subscription(feed(0, cpu=2)))
    scene.wait(60)
    scene.send(cluster("a", cpu=1))
    assert scene.placed() == {"a": 0}


def test_a_nominee_runs_on_where_it_is_until_it_can_move():
    low = subscription(feed(3), name="low", dynamic={}, adopted={"b": 3})
    scene = Scene(cluster("a", cpu=2), cluster("b", cpu=3), low, subscription(feed(2), dynamic={}, priority=9))
    scene.send(subscription(feed(3), dynamic={}, priority=9))
    scene.send(cluster("c"), subscription(feed(3), priority=9, schedulingStrategy="Dividing"))
    assert (scene.last["shop/web"].reason, scene.placed()) == ("Nominated", {"a": 2})
    scene.wait(31)
    assert scene.placed() == {"a": 1, "b": 1, "c": 1}


def test_a_sub_group_is_judged_by_what_it_holds_after_the_attempt():
    group = {
        "schedulingBySubGroup": True,
        "subscribers": [{"clusterAffinity": {}, "subGroupStrategy": {"minClusters": 2}}],
    }
    scene = Scene(cluster("a", ready=False), cluster("b"), subscription(feed(2), dynamic={}, adopted={"a": 0}, **group))
    assert (scene.placed(), scene.last["shop/web"].reason) == ({"b": 2}, "ConstraintUnsatisfiable")
    assert scene.restart() == []


def test_foreign_load_survives_a_restart_after_the_last_node_went():
    busy, only = cluster("a", cpu=4), node("n1", "ssd")
    busy["status"]["resourceUsage"] = {"cpuUsage": 3}
    scene = Scene(busy, only)
    scene.simulation.engine.take_changes()
    scene.send({"type": "DELETED", "object": only}, subscription(feed(2), dynamic={}))
    assert scene.restart() == []


def test_an_adopted_zero_stays_a_zero_while_the_count_is_unknown():
    scene = Scene(cluster("a"), subscription(feed(None), dynamic={}, adopted={"a": 0}))
    assert scene.last["shop/web"].replicas == {WEB: [0]}


def test_deleting_a_task_leaves_the_rejection_of_a_subscription_of_its_name():
    task = {"kind": "Task", "namespace": "shop", "name": "web"}
    scene = Scene(cluster("a"), subscription(feed(1)))
    scene.send(rejection("a", 1) | {"subscriptionKind": "Subscription"}, {"type": "DELETED", "object": task})
    assert scene.placed() == {}


def test_a_sub_group_notices_that_an_unready_holder_left_it():
    groups = [
        {"clusterAffinity": one, "subGroupStrategy": {"minClusters": 1}} for one in ({}, {"matchLabels": {"x": "y"}})
    ]
    labelled = cluster("a")
    labelled["metadata"]["labels"] = {"x": "y"}
    scene = Scene(labelled, subscription(feed(1), schedulingBySubGroup=True, subscribers=groups))
    scene.send(labelled | {"status": cluster("a", ready=False)["status"]})
    [decision] = scene.send(cluster("a", ready=False))
    assert (decision.phase, decision.reason) == ("Partial", "ConstraintUnsatisfiable")


def test_the_lowest_priority_goes_first_even_if_no_one_place_shows_the_gain():
    doomed = node("n2", "hdd", cpu=1)
    scene = Scene(cluster("b", cpu=1), subscription(feed(1), name="middle", dynamic={}, priority=5))
    scene.send(
        cluster("a"), node("n1", "ssd", cpu=1), doomed, subscription(feed(1, disk="hdd"), name="low", dynamic={})
    )
    scene.send({"type": "DELETED", "object": doomed}, subscription(feed(1), dynamic={}, priority=9))
    assert scene.placed("middle") == {"b": 1}


def test_with_no_replicas_it_wakes_for_a_cluster_whose_nodes_take_none():
    scene = Scene(node("n1", "ssd") | {"unschedulable": True}, subscription(feed(0)))
    scene.wait(60)
    scene.send(cluster("a"))
    assert scene.placed() == {"a": 0}


def test_no_rejection_is_about_an_adoption_that_is_not_published_yet():
    scene = Scene(cluster("a"), subscription(feed(1), dynamic={}, adopted={"a": 1}), rejection("a", 0))
    assert scene.placed() == {"a": 1}


def test_idle_clusters_outlast_the_counts_of_its_feeds_alike_after_a_restart():
    def forgetting(restarts):
        scene = Scene(cluster("a"), subscription(feed(None, name="db"), feed(0)))
        scene.send(subscription(feed(0, name="db"), feed(0), feed(None, name="cache"), dynamic={}))
        assert not restarts or scene.restart() == []
        scene.send(subscription(feed(None, name="db"), feed(0), feed(None, name="cache"), dynamic={}))
        return scene.last

    assert forgetting(restarts=True) == forgetting(restarts=False)


def test_which_feed_a_victim_loses_does_not_depend_on_what_came_and_went_before():
    def loses(earlier):
        others = [subscription(feed(1), name=f"other-{index}", dynamic={}) for index in range(earlier)]
        scene = Scene(cluster("a", cpu=2), *others)
        scene.send(*({"type": "DELETED", "object": other} for other in others))
        scene.send(subscription(feed(1), feed(1, name="db"), name="low", dynamic={}))
        scene.send(subscription(feed(1), dynamic={}, priority=9))
        return scene.last["shop/low"].replicas

    assert loses(earlier=0) == loses(earlier=2)


def test_new_sub_group_terms_that_move_nothing_leave_nothing_waiting_that_fits():
    one = [{"clusterAffinity": {}, "subGroupStrategy": {"minClusters": 1}}]
    scene = Scene(cluster("a", cpu=2), cluster("b", cpu=1), subscription(feed(3), dynamic={}))
    scene.send(cluster("b", cpu=2), subscription(feed(4), dynamic={}, schedulingBySubGroup=True, subscribers=one))
    assert scene.placed() == {"a": 2, "b": 2}


def test_a_lost_nomination_spares_what_its_whole_room_makes_needless():
    scene = Scene(cluster("a", cpu=1), cluster("b", cpu=1), subscription(feed(2), name="first", dynamic={}))
    scene.send(subscription(feed(2), name="middle", dynamic={}, priority=5))
    scene.send(cluster("c", cpu=1), subscription(feed(1), name="low", dynamic={}, priority=1))
    scene.send(subscription(feed(2), dynamic={}, priority=9))
    preempted = [one for one in scene.published if one.subscription == "shop/low" and "shop/web" in one.message]
    assert (scene.last["shop/web"].reason, preempted) == ("Nominated", [])


def test_a_replicated_feed_whose_count_is_lost_goes_on_alike_after_a_restart():
    def joining(restarts):
        scene = Scene(cluster("b"), subscription(feed(1, disk="ssd")))
        scene.send(subscription(feed(None)))
        assert not restarts or scene.restart() == []
        scene.send(cluster("a"), node("n1", "hdd"))
        return replace(scene.last["shop/web"], manifests=None)  # that was no news, so a restart has not heard it

    assert joining(restarts=True) == joining(restarts=False)


def test_replication_preempts_once_the_cluster_that_is_too_small_drops_out():
    scene = Scene(cluster("a", cpu=2), subscription(feed(1), name="low", dynamic={}))
    scene.send(cluster("b", cpu=1), subscription(feed(2), priority=9))
    scene.wait(60)
    scene.send(cluster("b", cpu=1, ready=False))
    assert scene.last["shop/web"].reason == "Nominated"


class FailsOnce:
    def __init__(self, call):
        self.calls_left = call

    def score(self, request, candidates):
        self.calls_left -= 1
        if not self.calls_left:
            raise RuntimeError("out of order")
        return [0]


@pytest.mark.parametrize("call", range(1, 8))
def test_a_plugin_may_fail_at_any_point_of_a_preemption(call):
    scene = Scene(cluster("a", cpu=1), subscription(feed(1), name="low", dynamic={}))
    profile = scene.simulation.engine.state.profiles["default"]
    profile.extensions["Flaky"], profile.weights["Flaky"] = FailsOnce(call), 1
    scene.send(subscription(feed(1), dynamic={}, priority=9))
    scene.wait(120)
    assert (scene.placed(), scene.placed("low")) == ({"a": 1}, {})


def test_a_score_does_not_depend_on_when_a_resource_was_first_named():
    plain, with_gpus, idle = cluster("a"), cluster("b", **{GPU: 1}), subscription(feed(0, **{GPU: 1}), dynamic={})
    for name in "web", "db", "cache", "queue":
        idle["metadata"]["name"] = name
        assert Scene(plain, with_gpus, idle).placed(name) == Scene(with_gpus, plain, idle).placed(name) == {"b": 0}


@pytest.mark.parametrize("old_feeds", [[], [scenario.feed(name="old")]], ids=["removed", "uncounted"])
def test_waiting_for_feeds_with_no_replicas_it_says_so_once(old_feeds):
    run = Scenario(scenario.cluster("a"), spread([scenario.feed(0, name="old")]))
    [decision] = run.send(spread([scenario.feed(2), scenario.feed(name="db"), *old_feeds]))
    assert (decision.reason, decision.binding_clusters) == ("WaitingForFeeds", ["fleet/a"])
    assert {name: counts for name, counts in decision.replicas.items() if counts} == {WEB: [0]}
    assert run.send(scenario.cluster("b")) + run.until(60) + run.restart() == []


def test_a_placement_that_changes_the_fair_order_changes_who_is_woken():
    waiting = spread(2, "second", namespace="lab"), spread(2, "third")
    run = Scenario(scenario.cluster("a", 1), *waiting, queue={"order": ["fair", "priority"]})
    run.until(60)
    run.send(scenario.cluster("a", 3), spread(1, "first", namespace="lab", priority=1), spread(1, "last", priority=-1))
    assert [run.placed(name) for name in ("first", "second", "third", "last")] == [{"a": 1}, {}, {"a": 2}, {}]


def test_what_needs_no_room_is_woken_by_a_cluster_whose_nodes_are_all_unschedulable():
    run = Scenario(replicated(0, preemptionPolicy="Never"))
    run.until(60)
    run.send(scenario.cluster("a"), scenario.node("n1", unschedulable=True))
    assert (run.state(), run.placed()) == (("Scheduled", "Scheduled"), {"a": 0})


def overlapping_groups(cpu):
    """Both `a` and `b` are chosen if `a` is the better, and else `b` alone."""
    return replicated(1, cpu=cpu, on=[where(keep=1), where(keep=1, name="b")], schedulingBySubGroup=True)


def test_sub_groups_choose_once_while_old_requests_stand():
    run = Scenario(scenario.cluster("a", 8), scenario.cluster("b", 4), replicated(1))
    run.send(overlapping_groups(cpu=9))
    run.send(replicated(6, "load", on=[where(name="a")]))
    run.until(60)
    run.restart()
    assert (run.state(), run.placed()) == (("Partial", "InsufficientCapacity"), {"a": 1, "b": 1})


def test_sub_groups_do_not_choose_again_after_a_restart_without_notes():
    run = Scenario(scenario.cluster("a", 8), scenario.cluster("b", 4), replicated(1))
    run.send(overlapping_groups(cpu=1))
    run.send(replicated(6, "load", on=[where(name="a")]))
    run.simulation = Simulation(snapshot={**run.engine.snapshot(), "notes": {}})
    assert run.send() == []


def test_a_cluster_that_was_never_seen_is_still_avoided_after_a_restart():
    run = Scenario(running(spread(1), a=1))
    run.send(scenario.rejection("a", 1))
    run.until(60)
    run.restart()
    run.send(scenario.cluster("a", ready=False))
    assert run.state() == ("Unschedulable", "NoEligibleCluster")
