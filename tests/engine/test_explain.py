"""Each cluster's verdict, and the nearest fixes."""

import pytest

from subsched.explain.listings import cluster_report
from subsched.explain.verdicts import explain
from subsched.model.reports import QueueStatus
from tests.scenario import WEB, Scenario, cluster, feed, node, quota, rejection, replicated, spread, where


def explained(fleet, **options):
    return explain(fleet.engine, "Subscription/shop/web", **options)


def test_each_cluster_has_a_verdict_and_the_plugin_that_gave_it():
    fleet = Scenario(cluster("holder", 2, env="prod"), spread(1, cpu=2, on=[where(env="prod")]))
    fleet.send(
        cluster("elsewhere"),
        cluster("down", env="prod", ready=False),
        cluster("tainted", env="prod", taints=["repair:NoSchedule"]),
        cluster("small", 1, env="prod"),
        cluster("roomy", 10, more={"memory": "2Gi"}, used={"cpu": "2500m", "memory": "512Mi"}, env="prod"),
    )
    verdicts = explained(fleet).clusters
    assert [(v.cluster, v.verdict, v.plugin, v.reason) for v in verdicts] == [
        ("fleet/holder", "Holds", "ResourcesFit", "lacks cpu"),
        ("fleet/roomy", "Fits", "", ""),
        ("fleet/small", "Refused", "ResourcesFit", "lacks cpu"),
        ("fleet/down", "Refused", "Readiness", "is not ready"),
        ("fleet/tainted", "Refused", "TaintToleration", "is tainted (repair)"),
        ("fleet/elsewhere", "Refused", "Matching", "does not match"),
    ]
    roomy = verdicts[1]
    assert (roomy.room, roomy.free) == (3, {"cpu": "7.5", "memory": "1.5Gi"})
    assert (roomy.scores, roomy.score) == ({"ResourcesFit": 75, "TaintToleration": 100}, 75 + 3 * 100)
    assert (explained(fleet, limit=2).clusters, explained(fleet, limit=2).total_clusters) == (verdicts[:2], 6)


def test_it_gives_the_queue_the_attempts_and_the_next_retry():
    fleet = Scenario(spread(1))
    fleet.until(4)
    assert explained(fleet).subscription.queue == QueueStatus("backoff", 3, 7)
    fleet.until(100)
    assert explained(fleet).subscription.queue == QueueStatus("unschedulable", 6, None)
    assert explain(fleet.engine, "Subscription/shop/unknown") is None


def test_it_reserves_nothing_though_its_trials_fit():
    fleet = Scenario(cluster("a", 4), cluster("b", 6, taints=["repair:NoSchedule"]), spread(4, "low"))
    fleet.send(spread(4, priority=1, preemptionPolicy="Never"))
    before = fleet.engine.snapshot()
    assert len(explained(fleet).fixes) == 3
    assert (fleet.engine.snapshot(), fleet.send()) == (before, [])
    assert cluster_report(fleet.engine, "fleet/b").resources["cpu"].free == 6000


NO_SUCH_NODE = "no node of its clusters has the name or the labels that it asks for"
ZONES = {"topologySpreadConstraints": [{"topologyKey": "zone"}]}


@pytest.mark.parametrize(
    ("objects", "fix"),
    [
        ([cluster("a", 1), cluster("b", 3), spread(1, cpu="341500m")], "fleet/b is 338.5 cpu short"),
        ([cluster("a", 3), cluster("b", 2), spread(7)], "fleet/a is 2 cpu short"),
        ([cluster("a", 3), cluster("b", 9), replicated(5)], "fleet/a is 2 cpu short"),
        (
            [cluster("a", 1, more={"memory": "1Gi"}), spread([feed(1, cpu=2, more={"memory": "2560Mi"})])],
            "fleet/a is 1 cpu and 1.5Gi memory short",
        ),
        ([cluster("a"), node("n1", 2), node("n2", 3), spread(1, cpu=4)], "node n2 of fleet/a is 1 cpu short"),
        ([cluster("a", 6), spread([feed(3), feed(2, cpu=2, name="db")])], "fleet/a is 1 cpu short"),
        ([cluster("a", 6), replicated([feed(3), feed(3, cpu=2, name="db")])], "fleet/a is 3 cpu short"),
        ([cluster("a"), node("n1", unschedulable=True), spread(1)], "node n1 of fleet/a matches, but is unschedulable"),
        ([cluster("a"), node("n1"), spread([feed(1, nodeName="n2")])], NO_SUCH_NODE),
        ([cluster("a"), spread([feed(1, nodeName="n2")])], NO_SUCH_NODE),
        ([cluster("a"), node("n1"), spread([feed(1, nodeSelector={"disk": "ssd"})])], NO_SUCH_NODE),
        ([cluster("a"), quota(cpu="1500m"), spread(4)], "the quota of namespace shop is 2.5 cpu short"),
        (
            [cluster("a", taints=["repair:NoSchedule"]), cluster("b", taints=["repair:NoExecute"]), spread(9)],
            "tolerating repair would add 2 clusters, and it would then fit",
        ),
        ([cluster("a", taints=["repair:NoSchedule"]), spread(9)], "add a cluster that its subscribers select"),
        (
            [cluster("a"), spread(1, on=[where(env="prod")])],
            "not selecting on the label env would add 1 cluster, and it would then fit",
        ),
        (
            [cluster("a"), cluster("b"), spread(9, limits={"maxClusters": 1})],
            "try raising maxClusters, and it would then fit",
        ),
        ([cluster("a"), spread(2, limits={"minClusters": 2})], "try lowering minClusters, and it would then fit"),
        (
            [cluster("a", zone="x"), cluster("b", 1, zone="y"), spread(6, limits=ZONES)],
            "try relaxing the spread over zone, and it would then fit",
        ),
        (
            [cluster("a"), cluster("b"), spread(9, on=[where(keep=1)], schedulingBySubGroup=True)],
            "try turning off schedulingBySubGroup, and it would then fit",
        ),
        ([cluster("a", ready=False), spread(1)], "fleet/a matches, but is not ready"),
        ([spread([feed()])], f"send the manifest of {WEB}, or a FeedInventory, or set its desiredReplicas"),
        ([spread(1)], "add a cluster that its subscribers select"),
    ],
)
def test_the_nearest_fix(objects, fix):
    assert explained(Scenario(*objects)).fixes[0] == fix


@pytest.mark.parametrize("strategy", [spread, replicated])
def test_the_shortfall_of_larger_requests_counts_the_room_that_it_holds(strategy):
    fleet = Scenario(cluster("a", 4), strategy(2))
    fleet.send(strategy(2, cpu=3))
    assert explained(fleet).fixes == ["fleet/a is 2 cpu short"]
    assert cluster_report(fleet.engine, "fleet/a").resources["cpu"].reserved == 2000


def test_preemption_is_offered_only_where_it_would_work():
    fleet = Scenario(cluster("a", 4), spread(4, "low"))
    for priority, offered in (0, False), (1, True):
        fleet.send(spread(1, priority=priority, preemptionPolicy="Never"))
        assert any("PreemptLowerPriority" in fix for fix in explained(fleet).fixes) == offered


def test_a_rejecting_agent_is_named():
    fleet = Scenario(cluster("a"), spread(1))
    fleet.send(rejection("a", 1))
    assert explained(fleet).fixes[0].startswith("the agent of fleet/a rejected it")


def test_there_is_nothing_to_fix_for_a_nominee_or_once_it_is_placed():
    fleet = Scenario(cluster("a", 4), spread(4, "low"))
    fleet.send(spread(1, priority=1))
    fleet.until(10)
    assert (explained(fleet).summary.endswith("placed in 20 s"), explained(fleet).fixes) == (True, [])
    fleet.until(30)
    assert (explained(fleet).summary, explained(fleet).fixes) == ("it holds all that it asks for", [])
