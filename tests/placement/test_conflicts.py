"""The agent's check: of one Task on one Node, and of a cluster's decisions."""

import pytest

from subsched.cli.agent.checker import NodeChecker
from subsched.model.errors import InvalidInput
from subsched.placement.conflicts import check_conflicts
from tests.placement.affinities import APART_ON_NODES, on_nodes, rule
from tests.scenario import GI, GPU, WEB, Scenario, cluster, deleted, events, feed, node, spread, task

POOL = {"key": "pool", "value": "gpu", "effect": "NoSchedule"}


@pytest.mark.parametrize(
    ("host", "job", "cause"),
    [
        (node("n1", 4, used=1), task("job", 3), None),
        (node("n1", 4, used=2), task("job", 3), "node n1 lacks cpu"),
        (node("n1", more={"memory": GI}), task("job", more={"memory": GI + 1}), "node n1 lacks memory"),
        (node("n1"), task("job", more={GPU: 1}), f"node n1 lacks {GPU}"),
        (node("n1", more={GPU: 1}), task("job", more={GPU: 1}), None),
        (node("n1", 1, used=1), task("job", 0), "node n1 lacks cpu"),
        (node("n1", unschedulable=True), task("job"), "node n1 is unschedulable"),
        (node("n1", unschedulable=True), task("job", toleratesUnschedulable=True), None),
        (node("n1", taints=[POOL]), task("job"), "node n1 is tainted (pool)"),
        (node("n1", taints=[POOL]), task("job", nodeName="n1"), None),
        (node("n1", label="hdd"), task("job", nodeSelectors=["ssd"]), "node n1 does not match"),
        (node("n1"), task("job", nodeName="n2"), "node n1 does not match"),
        ({"name": "n1", "allocatableResource": {"milliCPU": 100}}, {"name": "job"}, None),
    ],
)
def test_one_task_on_one_node(host, job, cause):
    assert check_conflicts(host, job) == cause


def test_bad_objects_are_refused_by_name():
    with pytest.raises(InvalidInput, match=r"requestedResource\.milliCPU.*negative"):
        check_conflicts(node("n1"), task("job", -1))
    with pytest.raises(InvalidInput, match="expected a Node"):
        check_conflicts(task("job"), node("n1"))


def parsed(*nodes):
    return [event.object for event in events(*nodes)]


def test_accepted_decisions_take_room_until_they_are_deleted():
    fleet = Scenario(cluster("a"), node("n1", 8), spread(3, "first"), spread(3))
    agent = NodeChecker("fleet/a", parsed(node("n1", 8, used=3)))
    assert agent.check(fleet["first"]) is None
    refused = agent.check(fleet["web"])
    assert (refused.subscription, refused.cluster, refused.revision) == ("shop/web", "fleet/a", 1)
    assert refused.message == "node n1 lacks cpu"
    fleet.send(deleted(spread(3, "first")))
    assert (agent.check(fleet["first"]), agent.check(fleet["web"])) == (None, None)


def test_only_what_a_decision_adds_is_judged():
    fleet = Scenario(cluster("a"), node("n1", 8), spread(4))
    agent = NodeChecker("fleet/a", parsed(node("n1", 8)))
    assert agent.check(fleet["web"]) is None
    agent.set_nodes(parsed(node("n1", 1)))
    assert agent.check(*fleet.send(spread(3))) is None
    assert agent.check(*fleet.send(spread(5))).accepted == {WEB: 3}
    assert agent.check(*fleet.send(spread(3, cpu=2))).accepted == {}


def test_the_agent_finds_nodes_that_the_scheduler_does_not_know():
    fleet = Scenario(cluster("a", 100), spread(3, "wide", cpu=2), spread(2, cpu=2))
    agent = NodeChecker("fleet/a", parsed(node("n1", 3), node("n2", 3)))
    assert agent.check(fleet["wide"]).message == f"no node has room for 1 of 3 new replicas of {WEB}"
    assert agent.check(fleet["web"]) is None


@pytest.mark.parametrize(
    ("requirements", "fields", "cause"),
    [
        ({}, {"taints": [POOL]}, "node n1 is tainted (pool)"),
        ({"tolerations": [POOL]}, {"taints": [POOL]}, None),
        ({"tolerations": [POOL | {"value": "tpu"}]}, {"taints": [POOL]}, "node n1 is tainted (pool)"),
        ({"tolerations": [{"operator": "Exists"}]}, {"taints": [POOL], "unschedulable": True}, None),
        ({}, {"unschedulable": True}, "node n1 is unschedulable"),
        ({"nodeSelector": {"rack": "2"}}, {"labels": {"rack": 1}}, "node n1 does not match"),
        ({"affinity": on_nodes([rule("rack", "Gt", 1)])}, {"labels": {"rack": 1}}, "node n1 does not match"),
        ({"affinity": on_nodes([rule("rack", "Gt", 1)])}, {"labels": {"rack": 3}}, None),
    ],
)
def test_the_agent_checks_the_node_rules_whether_or_not_nodes_are_named(requirements, fields, cause):
    for known in [node("n1", labels={"rack": 2})], []:
        fleet = Scenario(cluster("a"), *known, spread([feed(2, **requirements)]))
        refused = NodeChecker("fleet/a", parsed(node("n1", **fields))).check(fleet["web"])
        unnamed = cause and f"no node has room for 2 of 2 new replicas of {WEB}"
        assert (refused and refused.message) == (cause if known else unnamed)


def test_the_agent_keeps_a_feed_one_to_a_node_as_it_grows():
    fleet = Scenario(cluster("a"), spread([feed(1, affinity=APART_ON_NODES)]))
    assert fleet["web"].message.endswith("podAntiAffinity on clusters that report no nodes")
    agent = NodeChecker("fleet/a", parsed(node("n1"), node("n2")))
    assert agent.check(fleet["web"]) is None
    assert agent.check(*fleet.send(spread([feed(2, affinity=APART_ON_NODES)]))) is None
    assert agent.check(*fleet.send(spread([feed(3, affinity=APART_ON_NODES)]))).accepted == {WEB: 2}


def test_no_node_rule_rejects_what_runs_or_grows_in_place():
    fleet = Scenario(cluster("a"), node("n1", 8), spread(2))
    agent = NodeChecker("fleet/a", parsed(node("n1", 8)))
    assert agent.check(fleet["web"]) is None
    agent.set_nodes(parsed(node("n1", 8, taints=[POOL])))
    assert agent.check(*fleet.send(spread([feed(2, 2, affinity=APART_ON_NODES)]))) is None
    assert agent.check(*fleet.send(spread(3, cpu=2))).message == "node n1 is tainted (pool)"


def test_a_node_that_is_gone_is_a_conflict_and_another_clusters_decision_is_none():
    fleet = Scenario(cluster("a"), node("n1"), spread(1))
    assert NodeChecker("fleet/a", parsed(node("n2"))).check(fleet["web"]).message == "node n1 does not exist"
    assert NodeChecker("fleet/b", []).check(fleet["web"]) is None


def test_an_adopted_decision_is_booked_even_if_it_does_not_fit():
    fleet = Scenario(cluster("a"), node("n1", 8), spread(4, "old"), spread(1))
    agent = NodeChecker("fleet/a", parsed(node("n1", 3)))
    agent.adopt(fleet["old"])
    assert (agent.check(fleet["old"]), agent.check(fleet["web"]).message) == (None, "node n1 lacks cpu")
    agent.forget(fleet["old"].key)
    assert agent.check(fleet["web"]) is None


def test_what_was_booked_under_a_name_without_a_column_counts_once_a_node_lists_it():
    gpus = node("n1", more={GPU: 4})
    fleet = Scenario(cluster("a"), gpus, task("first", more={GPU: 2}), task("second", more={GPU: 2}))
    agent = NodeChecker("fleet/a", parsed(node("n1", more={f"example.com/r{n}": 1 for n in range(124)})))
    agent.adopt(fleet["first"])
    agent.set_nodes(parsed(node("n1", more={GPU: 3})))
    assert agent.check(fleet["second"]).message == f"node n1 lacks {GPU}"
