"""What an operator is told: what is stranded, what a move waits for, and how far a drain has come."""

import pytest

from subsched.explain import holdings, listings
from subsched.explain.drains import survey
from subsched.explain.verdicts import explain
from tests.scenario import Scenario, cluster, cordon, deleted, replicated, spread, static, where

KEY = "Subscription/shop/web"
NEVER = {"moves": "Never"}
NONE_READY = {"aggregatedStatuses": [{"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web",
    "feedStatusDetails": [{"clusterName": "a", "replicaStatus": {"readyReplicas": 4}}]}]}  # fmt: skip


def told(fleet, name="web"):
    return explain(fleet.engine, f"Subscription/shop/{name}")


def waits(fleet, name="web"):
    return {wait.what: wait.message for wait in told(fleet, name).waits}


def draining(*subscriptions, beside=(cluster("b"),), **config):  # noqa: B008
    fleet = Scenario(cluster("a"), *subscriptions, **config)
    fleet.send(*beside, cordon("a", drain=True))
    return fleet


def test_replicas_on_a_silent_cluster_are_stranded_in_every_report():
    fleet = Scenario(cluster("a"), spread(3), staleSeconds=30)
    assert (told(fleet).summary, told(fleet).waits) == ("it holds all that it asks for", [])
    fleet.until(40)
    report, state = listings.cluster_report(fleet.engine, "fleet/a"), fleet.engine.state
    assert (report.ready, report.silent, report.stranded) == (False, True, 3)
    assert told(fleet).subscription.stranded == {"fleet/a": 3}
    assert told(fleet).summary == "3 replicas are stranded on fleet/a, which is not ready"
    assert waits(fleet) == {"Failover": "it fails over from fleet/a in 290 s, as far as there is room"}
    assert (listings.stranded_keys(fleet.engine), holdings.replicas_on(state, holdings.not_ready(state))) == ([KEY], 3)


def test_a_failover_waits_for_a_cluster_to_recover_and_else_for_room():
    fleet = Scenario(cluster("a"), cluster("b"), spread(4), replicated(1, "copy"), spread(2, "db", policy=NEVER))
    fleet.send(cluster("a", ready=False), cluster("b", ready=False))
    fleet.until(400)
    assert "2 are not ready" in waits(fleet)["Room"]
    assert (list(waits(fleet, "copy")), list(waits(fleet, "db"))) == (["Cluster"], ["Policy"])
    fleet.send(cluster("b"))
    assert waits(fleet) == {"Recovery": "it may fail over to fleet/b in 300 s, after failoverSeconds of being ready"}


def test_a_step_waits_to_settle_and_the_next_subscription_for_its_turn():
    fleet = draining(spread(4, priority=1), spread(2, "next"), concurrentMoves=1)
    fleet.until(15)
    assert told(fleet).summary == "it is moving: Drain fleet/a"
    assert waits(fleet) == {"Settling": "the old replicas leave in 45 s, once those on fleet/b have had settleSeconds"}
    assert list(waits(fleet, "next")) == ["Turn"]
    report = survey(fleet.engine, ["fleet/a", "fleet/b"])
    assert (report.replicas, report.moving, report.waiting, report.not_draining) == (6, 1, 1, ["fleet/b"])
    assert holdings.drains_by_state(fleet.engine.state) == {"moving": 1, "stuck": 0, "empty": 0}
    fleet.until(1000)
    assert (survey(fleet.engine).subscriptions, holdings.drains_by_state(fleet.engine.state)["empty"]) == (0, 1)


def test_a_step_waits_for_readiness_where_that_is_reported():
    fleet = draining(spread(4) | {"status": NONE_READY})
    fleet.until(100)
    assert "on fleet/b are reported ready; otherwise the step is undone in 200 s" in waits(fleet)["Readiness"]


def test_a_last_copy_waits_for_its_replacement():
    fleet = draining(replicated(1), beside=())
    assert (list(waits(fleet)), survey(fleet.engine).stuck) == (["Room"], 1)
    fleet.send(cluster("b"))
    assert (list(waits(fleet)), survey(fleet.engine).moving) == (["Settling"], 1)


def test_what_cannot_leave_is_listed_with_why_and_its_fix_lets_it_leave():
    both = spread(2, "both", limits={"minClusters": 2})
    fleet = Scenario(cluster("a", 12), spread(2, cpu=3), spread(1, "db", policy=NEVER))
    fleet.send(cluster("b", 2), both)
    fleet.send(cordon("a", drain=True, reason="disks"))
    fleet.until(1000)
    report = survey(fleet.engine, limit=10)
    assert {one.subscription: (one.replicas, one.wait.what) for one in report.leftovers} == {
        "shop/both": ({"fleet/a": 1}, "Limit"),
        "shop/db": ({"fleet/a": 1}, "Policy"),
        "shop/web": ({"fleet/a": 2}, "Room"),
    }
    assert (report.is_at_rest, len(survey(fleet.engine, limit=1).leftovers)) == (True, 1)
    assert holdings.drains_by_state(fleet.engine.state)["stuck"] == 1
    assert listings.cluster_report(fleet.engine, "fleet/a").cordon.reason == "disks"
    assert told(fleet).fixes == ["fleet/b is 5 cpu short"]
    fleet.send(cluster("b", 7))
    fleet.until(2000)
    assert fleet.placed() == {"b": 2}


def test_a_failback_waits_until_the_cluster_is_stable():
    fleet = Scenario(cluster("a"), spread(4, policy={"moves": "Auto"}))
    fleet.until(10)
    fleet.send(cluster("b"))
    assert waits(fleet) == {"Recovery": "it rebalances in 300 s, after stableSeconds of fleet/b being eligible"}


def test_a_preemption_waits_out_a_spike():
    fleet = Scenario(cluster("a"), spread(4, "low"))
    fleet.until(1000)
    fleet.send(cluster("a", used=8), spread(3, priority=1))
    assert list(waits(fleet)) == ["Usage"]


def test_a_cluster_that_has_shrunk_is_promised_more_than_it_has():
    fleet = Scenario(cluster("a"), cluster("z", 0), spread(6))
    assert holdings.overcommitted_clusters(fleet.engine.state) == 0
    fleet.send(cluster("a", 4))
    assert holdings.overcommitted_clusters(fleet.engine.state) == 1
    assert (listings.cluster_report(fleet.engine, "fleet/a").excess, list(waits(fleet))) == (
        {"cpu": 2000},
        ["Failover"],
    )


APART, AT_MOST_2 = {"apartGroup": "g"}, {"replicasPerCluster": {"max": 2}}
ONLY_A = {"on": [where(name="a")]}


@pytest.mark.parametrize(
    ("objects", "fix", "mending"),
    [
        ([cluster("a"), cordon("a"), spread(2)], "fleet/a matches, but is cordoned", [deleted(cordon("a"))]),
        (
            [cluster("a", 1), cluster("b", 1), cordon("a"), cordon("b"), spread(2)],
            "fleet/a and 1 more match, but are cordoned",
            [deleted(cordon("a")), deleted(cordon("b"))],
        ),
        (
            [cluster("a", taints=["subsched/drain:NoSchedule"]), spread(2)],
            "fleet/a matches, but is tainted subsched/drain",
            [cluster("a")],
        ),
        (
            [cluster("a"), static(3, policy=AT_MOST_2)],
            "try raising replicasPerCluster.max, and it would then fit",
            [static(3)],
        ),
        (
            # Selecting b too would not help: the group is there as well.
            [
                cluster("a"),
                cluster("b"),
                spread(2, "other", policy=APART, priority=1),
                spread(2, policy=APART, **ONLY_A),
            ],
            "try leaving its apartGroup, and it would then fit",
            [spread(2, **ONLY_A)],
        ),
    ],
)
def test_the_only_fix_that_is_offered_places_it(objects, fix, mending):
    fleet = Scenario(*objects)
    assert told(fleet).fixes == [fix]
    fleet.send(*mending)
    assert fleet.state() == ("Scheduled", "Scheduled")
