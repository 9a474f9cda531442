"""What each kind reads as, and what is refused in it."""

import pytest

from subsched.model.objects import (
    DEFAULT_NEEDS,
    Adopted,
    Cluster,
    Feed,
    FeedInventory,
    Needs,
    Node,
    NodeRules,
    Policy,
    Preference,
    Quota,
    Requirement,
    Strategy,
    Subscriber,
    Subscription,
    Taint,
    Toleration,
    TopologySpread,
    Workload,
)
from subsched.model.sharing import SharedValues
from tests.model.builders import (
    WEB,
    container,
    deployment,
    dynamic,
    manifest,
    node,
    read,
    refusal,
    requiring,
    selecting,
    subscription,
)

MI, GI = 1 << 20, 1 << 30
WEB_KEY = "apps/v1/Deployment/shop/web"
DYNAMIC = "spec.dividingScheduling.dynamicDividing"
NEEDS = "spec.feeds[0].replicaRequirements"


def needs_of(document):
    found = read(document)
    return found.needs if isinstance(found, Workload) else found.feeds[0].needs


def test_a_subscription_gets_its_defaults():
    terms = Policy(Strategy.REPLICATION, (Subscriber(),))
    assert read(subscription()) == Subscription("shop", terms, (Feed(WEB_KEY, None, None, "Deployment/shop/web"),))


def test_null_reads_as_absent():
    fields = ("priority", "schedulerName", "schedulingStrategy", "dividingScheduling", "clusterTolerations")
    feed = WEB | {"desiredReplicas": None, "replicaRequirements": None}
    assert read(subscription(**dict.fromkeys(fields), feeds=[feed]) | {"status": None}) == read(subscription())


def test_static_weights_and_sub_groups():
    subscriber = {"clusterAffinity": {"matchLabels": {"a": "b"}}, "weight": 2, "subGroupStrategy": {"minClusters": 3}}
    found = read(subscription(schedulingStrategy="Dividing", schedulingBySubGroup=True, subscribers=[subscriber]))
    assert found.policy == Policy(Strategy.STATIC, (Subscriber((Requirement("a", "In", ("b",)),), 2, 3),))


def test_dynamic_limits_preferences_and_topology():
    gold = {"matchExpressions": [{"key": "tier", "operator": "In", "values": ["gold"]}]}
    document = dynamic(
        minClusters=2,
        maxClusters=4,
        preferredClusters=[{"weight": 9, "preference": gold}, {"preference": {"matchLabels": {"tier": "gold"}}}],
        topologySpreadConstraints=[
            {"topologyKey": "zone"},
            {"topologyKey": "region", "maxSkew": 3, "whenUnsatisfiable": "ScheduleAnyway"},
        ],
    )
    selector = (Requirement("tier", "In", ("gold",)),)
    assert read(document).policy == Policy(
        Strategy.SPREAD,
        (Subscriber(),),
        min_clusters=2,
        max_clusters=4,
        preferences=(Preference(selector, 9), Preference(selector, 1)),
        topology=(TopologySpread("zone", 1, True), TopologySpread("region", 3, False)),
    )


def test_tolerations():
    written = [
        {"operator": "Exists"},
        {"key": "a", "operator": "", "effect": ""},
        {"key": "b", "value": True, "effect": "NoExecute", "tolerationSeconds": -5},
    ]
    expected = (Toleration(), Toleration("a", ""), Toleration("b", "true", "NoExecute", 0))
    assert read(subscription(clusterTolerations=written)).policy.tolerations == expected


@pytest.mark.parametrize(
    ("policy", "preempts"), [("PreemptLowerPriority", True), ("Never", False), ("PreemptNever", False)]
)
def test_priority_and_preemption(policy, preempts):
    found = read(subscription(priority=-7, preemptionPolicy=policy))
    assert (found.priority, found.preempts) == (-7, preempts)


def test_feeds_without_a_namespace():
    feeds = [{"apiVersion": "v1", "kind": "Namespace", "name": "shop"}, WEB | {"namespace": None, "desiredReplicas": 0}]
    expected = (Feed("v1/Namespace/shop"), Feed("apps/v1/Deployment/web", 0, None, "Deployment/default/web"))
    assert read(manifest("FeedInventory", spec={"feeds": feeds})) == FeedInventory(expected)


def test_status_is_adopted_only_with_clusters():
    status = {"bindingClusters": ["fleet/b", "fleet/a"], "replicas": {WEB_KEY: [1, 2], "v1/Namespace/shop": None}}
    expected = Adopted(("fleet/b", "fleet/a"), {WEB_KEY: (1, 2), "v1/Namespace/shop": ()})
    assert read(subscription() | {"status": status}).adopted == expected
    assert read(subscription() | {"status": {"specHash": 2**64 - 1}}).adopted is None


@pytest.mark.parametrize(
    ("resources", "requests"),
    [
        ({}, {"cpu": 100, "memory": 200 * MI}),
        ({"requests": {"cpu": 0, "memory": "0", "a.io/gpu": 0, "pods": 1}}, {"cpu": 0, "memory": 0}),
        (
            {"requests": {"cpu": 0.5, "memory": None}, "limits": {"cpu": 2, "memory": "1Gi", "a.io/gpu": 1}},
            {"a.io/gpu": 1, "cpu": 500, "memory": GI},
        ),
        ({"requests": {"ephemeral-storage": "1Gi"}}, {"cpu": 100, "memory": 200 * MI, "storage": GI}),
    ],
)
def test_requests(resources, requests):
    assert needs_of(requiring(resources=resources)) == Needs(tuple(requests.items()))


def sidecar(cpu):
    return container(cpu=cpu) | {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("pod", "cpu_millis"),
    [
        ({"containers": [container(cpu=1), {"resources": {"limits": {"cpu": 2}}}, {}]}, 3000),
        ({"containers": [container(cpu=1)], "initContainers": [container(cpu=3), container(cpu=2)]}, 3000),
        ({"containers": [container(cpu=4)], "initContainers": [sidecar(1), container(cpu=2)]}, 5000),
        ({"containers": [container(cpu=1)], "initContainers": [sidecar(2), container(cpu=4)]}, 6000),
        ({"containers": [container(cpu=1)], "initContainers": [container(cpu=4), sidecar(2)]}, 4000),
        ({"containers": [container(cpu=1)], "initContainers": [container(cpu=2)], "overhead": {"cpu": "5m"}}, 2005),
        ({"containers": [container(cpu=1)], "resources": {"requests": {"cpu": 3}}}, 3000),
        ({"containers": [container(cpu=1)], "resources": {"limits": {"cpu": 3}}}, 1000),
        ({"containers": [container(cpu=0), {}]}, 0),
        ({"containers": [{}, {}]}, 100),
    ],
)
def test_a_pod_is_counted_as_kubernetes_does(pod, cpu_millis):
    assert needs_of(deployment(**pod)).requests == (("cpu", cpu_millis), ("memory", 200 * MI))


def test_workload_replicas():
    assert read(manifest("StatefulSet")) == Workload(1, DEFAULT_NEEDS, is_count_unstated=True)
    assert read(manifest("ReplicaSet", spec={"replicas": 0})).replicas == 0


@pytest.mark.parametrize("build", [requiring, deployment])
def test_node_rules(build):
    toleration = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}
    rules = NodeRules((Requirement("disk", "In", ("ssd",)),), name="n1", tolerates_unschedulable=True)
    found = needs_of(build(nodeSelector={"disk": "ssd"}, nodeName="n1", tolerations=[toleration], affinity={}))
    assert found == Needs(DEFAULT_NEEDS.requests, rules)


def test_a_task_is_a_subscription_of_one_replica_where_zero_is_unset():
    task = {"kind": "Task", "name": "t", "priority": 3, "nodeName": "n1", "nodeSelectors": ["ssd"]}
    task |= {"requestedResource": {"milliCPU": 0, "memory": 5, "storage": 0}, "toleratesUnschedulable": True}
    needs = Needs((("cpu", 100), ("memory", 5)), NodeRules((), ("ssd",), "n1", True))
    terms = Policy(Strategy.SPREAD, (Subscriber(),))
    assert read(task) == Subscription("default", terms, (Feed("Task/default/t", 1, needs),), 3)


def test_a_cluster_rounds_capacity_down_and_usage_up():
    status = {"allocatable": {"cpu": "1500u", "ephemeral-storage": 7}, "resourceUsage": {"cpuUsage": "1500u"}}
    document = manifest("ManagedCluster", "a", spec={"taints": [{"key": "k", "effect": "NoExecute"}]}, status=status)
    document["metadata"]["labels"] = {"env": "prod", "gone": None}
    expected = Cluster(
        "shop/a", {"env": "prod"}, (Taint("k", "NoExecute"),), True, (("cpu", 1), ("storage", 7)), (("cpu", 2),)
    )
    assert read(document) == expected


@pytest.mark.parametrize(("status", "ready"), [("True", True), (True, True), ("False", False), ("Unknown", False)])
def test_readiness(status, ready):
    conditions = [{"type": "Other", "status": "False"}, {"type": "Ready", "status": status}]
    assert read(manifest("ManagedCluster", status={"conditions": conditions})).ready is ready


def test_a_node():
    room = {"milliCPU": 4000, "memory": "1Gi", "a.io/gpu": 0}
    found = read(node(host="h", label="ssd", allocatableResource=room, requestedResource={"milliCPU": 5}))
    amounts = (("a.io/gpu", 0), ("cpu", 4000), ("memory", GI))
    assert found == Node("fleet/a", "n1", "h", "ssd", allocatable=amounts, requested=(("cpu", 5),))


def test_a_quota_takes_the_names_of_a_resource_quota():
    hard = {"cpu": 3, "requests.cpu": 5, "requests.a.io/gpu": 0, "pods": 9}
    assert read(manifest("FleetQuota", spec={"hard": hard})) == Quota(
        "shop", (("a.io/gpu", 0), ("cpu", 3000), ("pods", 9))
    )


@pytest.mark.parametrize(
    ("document", "field"),
    [
        (subscription(subscribers=[{"clusterAffinity": {}, "weight": 1}] * 2), "spec.subscribers[].weight"),
        (
            subscription(subscribers=[{"clusterAffinity": {}, "subGroupStrategy": {"minClusters": 1}}]),
            "spec.subscribers[].subGroupStrategy",
        ),
        (subscription(dividingScheduling={"type": "Dynamic"}), "spec.dividingScheduling"),
        (
            subscription(schedulingStrategy="Dividing", dividingScheduling={"dynamicDividing": {"maxClusters": 1}}),
            DYNAMIC,
        ),
        (
            dynamic(preferredClusters=[{"preference": {"matchFields": [{"key": "metadata.name"}]}}]),
            f"{DYNAMIC}.preferredClusters[].preference.matchFields",
        ),
        (
            dynamic(topologySpreadConstraints=[{"topologyKey": "zone", "minDomains": 2}]),
            f"{DYNAMIC}.topologySpreadConstraints[].minDomains",
        ),
        (
            subscription(clusterTolerations=[{"key": "k", "effect": "NoSchedule", "tolerationSeconds": 1}]),
            "spec.clusterTolerations[].tolerationSeconds",
        ),
    ],
)
def test_terms_name_what_has_no_effect(document, field):
    terms = read(document).policy
    assert terms.ignored == (field,)
    assert (terms.max_clusters, terms.subscribers[0]) == (0, Subscriber())


@pytest.mark.parametrize(
    ("document", "field"),
    [
        (requiring(affinity={"podAffinity": {"required": [1]}}), "replicaRequirements.affinity.podAffinity"),
        (requiring(**container(pods=2)), "replicaRequirements.resources.pods"),
        (deployment(affinity={"nodeAffinity": {"required": [1]}}), "spec.template.spec.affinity.nodeAffinity"),
        (deployment(topologySpreadConstraints=[{"maxSkew": 1}]), "spec.template.spec.topologySpreadConstraints"),
        (deployment(containers=[{"ports": [{"hostPort": 80}]}]), "spec.template.spec.containers[].ports[].hostPort"),
        (deployment(resourceClaims=[{"name": "gpu"}]), "spec.template.spec.resourceClaims"),
    ],
)
def test_needs_name_what_has_no_effect(document, field):
    assert needs_of(document) == Needs(DEFAULT_NEEDS.requests, ignored=(field,))


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (dynamic(minClusters=3, maxClusters=2), f"{DYNAMIC}.minClusters: 3 is above maxClusters, 2"),
        (dynamic(strategy="Pack"), f"{DYNAMIC}.strategy: 'Pack' is not one of Binpack, Spread"),
        (dynamic(topologySpreadConstraints=[{}]), f"{DYNAMIC}.topologySpreadConstraints[0].topologyKey: is required"),
        (subscription(schedulingStrategy="x"), "spec.schedulingStrategy: 'x' is not one of Dividing, Replication"),
        (selecting(operator="Gt"), "Expressions[0].operator: 'Gt' is not one of DoesNotExist, Exists, In, NotIn"),
        (selecting(operator="In"), "matchExpressions[0].values: the operator In needs at least one value"),
        (selecting(operator="Exists", values=["a"]), "matchExpressions[0].values: the operator Exists takes no values"),
        (subscription(subscribers=[{}]), "spec.subscribers[0].clusterAffinity: is required; {} selects every cluster"),
        (subscription(subscribers=[{"weight": -1}]), "spec.subscribers[0].weight: expected int >= 0"),
        (
            subscription(subscribers=[{"weight": 2**31}]),
            "spec.subscribers[0].weight: is over the limit of 2,147,483,647",
        ),
        (subscription(priority=2**31), "spec.priority: is over the limit of 2,147,483,647"),
        (subscription(priority="high"), "spec.priority: expected int, got str"),
        (subscription(schedulingBySubGroup="maybe"), "spec.schedulingBySubGroup: 'maybe' is not true or false"),
        (subscription(clusterTolerations=[{}]), "Tolerations[0].key: is required, unless the operator is Exists"),
        (subscription(clusterTolerations=[{"operator": "Exists", "value": "v"}]), "Exists takes no value"),
        (subscription(feeds=[WEB, WEB]), f"spec.feeds[1]: '{WEB_KEY}' is listed twice"),
        (subscription(feeds=[WEB | {"name": "a/b"}]), "spec.feeds[0].name: 'a/b' may hold no '/'"),
        (subscription(feeds=[WEB | {"kind": ""}]), "spec.feeds[0].kind: is required"),
        (requiring(**container(cpu="-1")), f"{NEEDS}.resources.requests.cpu: '-1' is negative"),
        (requiring(**container(cpu=[1])), f"{NEEDS}.resources.requests.cpu: expected a single value, got an array"),
        (requiring(**container(CPU=1)), f"{NEEDS}.resources.requests.CPU: must be spelled cpu"),
        (node(allocatableResource={"milliCpu": 1}), "allocatableResource.milliCpu: must be spelled milliCPU"),
        (node(allocatableResource={"milliCPU": 1, "cpu": 1}), "cpu is given twice, with different amounts"),
        (
            deployment(containers=[container(memory="4Ei")] * 2),
            "the sum of memory is over the limit: it must be below 2^63",
        ),
        (subscription() | {"status": {"bindingClusters": ["f/a", "f/a"]}}, "bindingClusters: 'f/a' is listed twice"),
        (
            subscription() | {"status": {"bindingClusters": ["f/a"], "replicas": {"x": [1, 2]}}},
            "2 counts for 1 clusters",
        ),
        (
            manifest("FleetQuota", spec={"hard": {"limits.cpu": 1}}),
            "limits.cpu: only requests can be capped, not limits",
        ),
        (
            manifest("ManagedCluster", spec={"taints": [{"key": "k", "effect": "Evict"}]}),
            "spec.taints[0].effect: 'Evict' is not one of NoExecute, NoSchedule, PreferNoSchedule",
        ),
        (
            manifest("ManagedCluster", status={"conditions": [{"type": "Ready", "status": "Up"}]}),
            "status.conditions[0].status: 'Up' is not one of True, False, Unknown",
        ),
    ],
    ids=lambda value: value[-60:] if isinstance(value, str) else "",
)
def test_refuses_with_the_field_named(document, message):
    assert refusal(document).endswith(message)


def test_equal_terms_and_needs_are_one_object_however_they_were_written():
    assert read(subscription()).policy is read(subscription(schedulingStrategy="Replication")).policy
    assert needs_of(requiring(**container(cpu="500m"))) is needs_of(deployment(containers=[container(cpu=0.5)]))


def test_the_cache_is_bounded_in_bytes():
    cache = SharedValues(bytes.upper, len)
    for index in range(50):
        key = b"%d" % index + b"x" * MI
        assert cache[key] == key.upper()
        assert sum(map(len, cache)) <= 4 * MI
