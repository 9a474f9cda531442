"""Node taints, required node affinity, and one replica to a node."""

import pytest

from subsched.explain.verdicts import explain
from tests.placement.affinities import APART_ON_NODES, REQUIRED, apart, on_nodes, rule
from tests.scenario import (
    Scenario,
    binpack,
    cluster,
    cordon,
    deleted,
    events,
    feed,
    node,
    replicated,
    running,
    spread,
    static,
    task,
)

GPU_POOL = {"key": "gpu", "operator": "Exists"}
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def tainted(name, effect, cpu=4, **fields):
    return node(name, cpu, taints=[{"key": "gpu", "value": "yes", "effect": effect}], **fields)


def lonely(replicas, cpu=1, **more):
    return [feed(replicas, cpu, affinity=APART_ON_NODES, **more)]


def deployment(replicas=2, labels=None, **spec):
    template = {"metadata": {"labels": labels}, "spec": spec}
    named = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"namespace": "shop", "name": "web"}}
    return named | {"spec": {"replicas": replicas, "template": template}}


def needs_of(**template):
    return events(deployment(**template))[0].object.needs


def fixes(fleet):
    return explain(fleet.engine, "Subscription/shop/web").fixes


def most_on_a_node(fleet):
    """In any decision so far."""
    by_node = (nodes for one in fleet.history() for lists in (one.nodes or {}).values() for nodes in lists)
    return max(count for nodes in by_node for count in nodes.values())


@pytest.mark.parametrize(
    ("effect", "requirements", "is_taken"),
    [
        ("NoSchedule", {}, False),
        ("NoExecute", {}, False),
        ("PreferNoSchedule", {}, True),
        ("NoSchedule", {"tolerations": [GPU_POOL]}, True),
        ("NoExecute", {"tolerations": [{"operator": "Exists"}]}, True),
        ("NoExecute", {"tolerations": [GPU_POOL | {"effect": "NoExecute", "tolerationSeconds": 5}]}, True),
        ("NoSchedule", {"tolerations": [{"key": "gpu", "value": "yes"}]}, True),
        ("NoSchedule", {"tolerations": [{"key": "gpu", "value": "no"}]}, False),
        ("NoSchedule", {"tolerations": [GPU_POOL | {"effect": "NoExecute"}]}, False),
        ("NoSchedule", {"nodeName": "n1"}, True),
        ("NoExecute", {"nodeName": "n1"}, False),
    ],
)
def test_a_taint_bars_what_does_not_tolerate_it(effect, requirements, is_taken):
    fleet = Scenario(cluster("a"), tainted("n1", effect), spread([feed(1, **requirements)]))
    assert fleet.placed() == ({"a": 1} if is_taken else {})


def test_a_task_that_tolerates_unschedulable_nodes_tolerates_their_taint():
    taint = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    fleet = Scenario(
        cluster("a"), node("n1", unschedulable=True, taints=[taint]), task("web", toleratesUnschedulable=True)
    )
    assert fleet.nodes() == {"n1": 1}


def test_no_schedule_keeps_what_runs_and_no_execute_does_not():
    fleet = Scenario(cluster("a"), node("n1"), spread(2))
    assert fleet.send(tainted("n1", "NoSchedule"), node("n2")) + fleet.restart() == []
    fleet.send(spread(3))
    assert fleet.nodes() == {"n1": 2, "n2": 1}
    fleet.send(tainted("n1", "NoExecute"))
    assert (fleet.nodes(), fleet["web"].cause.what) == ({"n2": 3}, "NodesChanged")


@pytest.mark.parametrize("strategy", [spread, binpack])
def test_prefer_no_schedule_is_filled_last(strategy):
    fleet = Scenario(cluster("a"), tainted("n1", "PreferNoSchedule", 40, used=20), node("n2"), strategy(5))
    assert fleet.nodes() == {"n1": 1, "n2": 4}


def test_a_taint_is_named_as_the_cause_and_its_end_wakes_what_waits():
    fleet = Scenario(cluster("a"), tainted("n1", "NoSchedule"), spread(3))
    assert fleet["web"].message == "0 of 1 clusters fit: 1 has room only on tainted nodes"
    assert fixes(fleet) == ["try tolerating the node taint gpu, and it would then fit"]
    fleet.send(node("n2", 2))
    fleet.until(100)
    summary = explain(fleet.engine, "Subscription/shop/web").summary
    assert summary.startswith("room for 2 of 3 replicas, on the nodes whose taints it tolerates")
    fleet.send(node("n1"))
    assert fleet.placed() == {"a": 3}


def test_a_copy_whose_manifest_is_gone_stays_on_the_node_that_it_tolerated():
    manifest = deployment(tolerations=[GPU_POOL])
    fleet = Scenario(cluster("a"), tainted("n1", "NoExecute"), manifest, replicated([feed()]))
    fleet.send(deleted(manifest), cluster("b"), tainted("n2", "NoExecute", of="b"))
    assert fleet.nodes() == {"n1": 2}


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ([[rule("zone", "In", "x")]], "n1 n2"),
        ([[rule("zone", "In", "x"), rule("cores", "Gt", 8)]], "n2"),
        ([[rule("cores", "Lt", "16")], [rule("zone", "In", "y")]], "n1 n3"),
        ([[rule("zone", "NotIn", "x")]], "n3 n4"),
        ([[rule("zone", "DoesNotExist")], {}], "n4"),
        ([{"matchFields": [rule("metadata.name", "In", "n3")]}], "n3"),
        (
            [{"matchFields": [rule("metadata.name", "NotIn", "n3")], "matchExpressions": [rule("zone", "Exists")]}],
            "n1 n2",
        ),
        ([{}], ""),
        ([], ""),
    ],
)
def test_terms_are_alternatives_and_all_of_a_term_must_hold(terms, names):
    labels = {"zone": "x", "cores": 8}, {"zone": "x", "cores": 16}, {"zone": "y", "cores": "many"}, {}
    nodes = (node(f"n{number}", 1, labels=own) for number, own in enumerate(labels, 1))
    fleet = Scenario(cluster("a"), *nodes, spread([feed(1, affinity=on_nodes(*terms))]))
    fleet.send(spread([feed(4, affinity=on_nodes(*terms))]))
    assert " ".join(fleet.nodes() if fleet.placed() else ()) == names


def test_affinity_is_ignored_during_execution_and_named_as_the_cause():
    affinity = on_nodes([rule("zone", "In", "x")])
    fleet = Scenario(cluster("a"), node("n1", labels={"zone": "x"}), spread([feed(2, affinity=affinity)]))
    assert fleet.send(node("n1", labels={"zone": "y"})) + fleet.restart() == []
    fleet.send(spread([feed(3, affinity=affinity)]))
    assert (
        fleet["web"].message == "holds 2 of 3 replicas; 0 of 1 clusters fit: 1 has room only outside its node affinity"
    )
    assert fixes(fleet) == ["try relaxing its node affinity, and it would then fit"]


@pytest.mark.parametrize(
    ("affinity", "ignored"),
    [
        (on_nodes([rule("zone", "Near", "x")]), "nodeAffinity"),
        (on_nodes([rule("cores", "Gt", "many")]), "nodeAffinity"),
        (on_nodes({"matchExpression": [rule("zone", "Exists")]}), "nodeAffinity"),
        (on_nodes({"matchFields": [rule("spec.podCIDR", "In", "x")]}), "nodeAffinity"),
        ({"nodeAffinity": "anywhere"}, "nodeAffinity"),
        ({"nodeAffinity": {PREFERRED: [{"weight": 1}]}}, "nodeAffinity"),
        ({"podAntiAffinity": {REQUIRED: [1, None]}}, "podAntiAffinity"),
        (apart({"topologyKey": "topology.kubernetes.io/zone"}), "podAntiAffinity"),
        (apart({"labelSelector": {"matchLabels": {"app": "db"}}}), "podAntiAffinity"),
        (apart({"labelSelector": None}), "podAntiAffinity"),
        (apart({"namespaces": ["other"]}), "podAntiAffinity"),
        (apart({"namespaceSelector": {"matchLabels": {"team": "red"}}}), "podAntiAffinity"),
        (apart({"mismatchLabelKeys": ["app"]}), "podAntiAffinity"),
    ],
)
def test_an_affinity_that_is_not_honoured_is_accepted_and_named(affinity, ignored):
    needs = needs_of(labels={"app": "web"}, affinity=affinity)
    assert (needs.nodes.terms, needs.nodes.one_to_a_node) == (None, False)
    assert needs.ignored == (f"spec.template.spec.affinity.{ignored}",)


@pytest.mark.parametrize(
    ("affinity", "ignored"),
    [
        (APART_ON_NODES, ""),
        (apart({"namespaces": ["other", "shop"], "matchLabelKeys": ["pod-template-hash"]}), ""),
        (apart({"namespaces": ["other"], "namespaceSelector": {}}), ""),
        (apart({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "shop"}}}), ""),
        (apart({"labelSelector": {}}), f"{REQUIRED}[0] for other pods"),
        (apart({}, {"topologyKey": "zone"}), f"{REQUIRED}[1]"),
        ({"podAntiAffinity": APART_ON_NODES["podAntiAffinity"] | {PREFERRED: [{}]}}, PREFERRED),
    ],
)
def test_an_anti_affinity_to_its_own_pods_holds_and_the_rest_is_named(affinity, ignored):
    needs = needs_of(labels={"app": "web"}, affinity=affinity)
    assert needs.nodes.one_to_a_node
    assert needs.ignored == (f"spec.template.spec.affinity.podAntiAffinity.{ignored}",) * bool(ignored)


@pytest.mark.parametrize(
    "template", [{"labels": {"app": "db"}}, {"labels": ["app"]}, {"labels": {"app": "web"}, "nodeName": "n1"}]
)
def test_the_same_anti_affinity_is_none_with_other_labels_or_a_node_name(template):
    assert not needs_of(affinity=APART_ON_NODES, **template).nodes.one_to_a_node


def test_toleration_seconds_are_named():
    needs = needs_of(tolerations=[GPU_POOL | {"tolerationSeconds": 5}])
    assert needs.ignored == ("spec.template.spec.tolerations[].tolerationSeconds",)


@pytest.mark.parametrize("strategy", [spread, binpack, static, replicated])
def test_one_to_a_node_waits_for_enough_nodes(strategy):
    fleet = Scenario(cluster("a"), node("n1", 16), node("n2", 16), strategy(lonely(3)))
    assert fleet.placed() == {}
    assert "at one to a node" in fleet["web"].message or "too few nodes for one replica on each" in fleet["web"].message
    assert fixes(fleet) == ["try allowing several replicas on a node, and it would then fit"]
    fleet.until(100)
    fleet.send(node("n3", 1))
    assert fleet.nodes() == {"n1": 1, "n2": 1, "n3": 1}
    fleet.restart()
    fleet.send(strategy(lonely(4)), node("n4", 1))
    assert (fleet.placed(), most_on_a_node(fleet)) == ({"a": 4}, 1)


def test_the_node_that_lacks_room_for_the_last_replica_is_named():
    nodes = [node(f"n{number:02}", 16) for number in range(12)]
    fleet = Scenario(cluster("a"), *nodes, node("small", 1), spread(lonely(13, cpu=2)))
    assert fixes(fleet)[0] == "node small of fleet/a is 1 cpu short"


def test_two_feeds_that_are_each_one_to_a_node_share_nodes():
    fleet = Scenario(cluster("a"), node("n1", 2), node("n2", 2), spread(lonely(2) + lonely(2, name="db")))
    assert list(fleet["web"].nodes.values()) == [[{"n1": 1, "n2": 1}]] * 2


def test_replicas_that_share_a_node_already_stay():
    fleet = Scenario(cluster("a"), node("n1", 8), spread(3))
    assert fleet.send(node("n2", 8), spread(lonely(3))) + fleet.restart() == []
    fleet.send(spread(lonely(5)))
    assert (fleet.nodes(), fleet["web"].phase) == ({"n1": 3, "n2": 1}, "Partial")


def test_adopted_replicas_are_given_a_node_each_before_it_grows():
    fleet = Scenario(cluster("a"), node("n1", 8), node("n2", 8), node("n3", 1), running(binpack(lonely(4)), a=2))
    assert (fleet.placed(), most_on_a_node(fleet)) == ({"a": 3}, 1)


def test_subscriptions_that_are_planned_together_do_not_close_nodes_to_each_other():
    fleet = Scenario(cluster("a"), node("n1", 20), node("n2", 20), *(spread(lonely(2), f"s{n}") for n in range(20)))
    assert [fleet.nodes(f"s{n}") for n in range(20)] == [{"n1": 1, "n2": 1}] * 20


def test_a_drain_moves_only_to_nodes_without_a_replica():
    sources = node("a1", of="a"), node("a2", of="a")
    fleet = Scenario(cluster("a"), cluster("b"), *sources, node("b1", 50, of="b"), binpack(lonely(3)))
    fleet.send(node("b2", 1, of="b"), cordon("a", drain=True))
    fleet.until(1000)
    assert fleet.placed() == {"a": 1, "b": 2}
    fleet.send(node("b3", 1, of="b"))
    fleet.until(2000)
    assert (fleet.placed(), most_on_a_node(fleet)) == ({"b": 3}, 1)


def test_growth_during_a_step_keeps_off_the_nodes_of_the_added_replicas():
    fleet = Scenario(cluster("a"), node("a1"), binpack(lonely(1)))
    fleet.send(cluster("b"), node("b1", 50, of="b"), node("b2", 1, of="b"), cordon("a", drain=True))
    fleet.send(binpack(lonely(2)))
    assert fleet.nodes() == {"a1": 1, "b1": 1, "b2": 1}


def test_a_step_onto_a_tolerated_taint_outlasts_a_restart():
    fleet = Scenario(cluster("a"), node("a1"), spread([feed(1, tolerations=[GPU_POOL])]))
    fleet.send(cluster("b"), tainted("b1", "NoExecute", of="b"), cordon("a", drain=True))
    assert (fleet.placed(), fleet.restart()) == ({"a": 1, "b": 1}, [])


def test_a_preemptor_evicts_one_replica_on_each_node_that_it_needs():
    fleet = Scenario(cluster("a"), node("n1"), node("n2"), node("n3"), spread(12, "low"))
    assert [one.subscription for one in fleet.send(spread(lonely(4), priority=1))] == ["shop/web"]
    fleet.send(spread(lonely(3), priority=1))
    fleet.until(100)
    assert (fleet.nodes(), fleet.nodes("low")) == ({"n1": 1, "n2": 1, "n3": 1}, {"n1": 3, "n2": 3, "n3": 3})
