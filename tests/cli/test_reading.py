"""`--validate`, `-R` and `-n`."""

import json

import pytest

from subsched.model import wire
from subsched.model.decode import decode_document
from subsched.model.namespacing import in_namespace
from subsched.model.unknown_keys import unknown_keys
from tests.commands import EXAMPLES, cluster, node, subsched, subscription, write_events
from tests.model.builders import EVERY_KIND

DYNAMIC = "spec.dividingScheduling.dynamicDividing"
TYPO = subscription("shop/web", dividingScheduling={"type": "Dynamic", "dynamicDividing": {"maxCluster": 1}})
FEED = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}
TERM = {"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]}
POD = {"spec": {"priorityClassName": "high", "containers": [{"resources": {"requests": {"cpu": 1}}}]}}
JOB, ROLLOUT = {"apiVersion": "batch/v1", "kind": "Job"}, {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
FURTHER_KINDS = [
    {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7},
    JOB | {"metadata": {"name": "train"}, "spec": {"parallelism": 2, "template": POD}},
    ROLLOUT | {"metadata": {"name": "web"}, "spec": {"template": POD}},
    {
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": "web"},
        "spec": {"minReplicas": 3, "scaleTargetRef": ROLLOUT | {"name": "web"}},
    },
    subscription("kinds/all", feeds=[JOB | {"name": "train"}, ROLLOUT | {"name": "web"}])
    | {"metadata": {"name": "all"}},
]


def event_of(document):
    [event] = decode_document(json.dumps(document).encode())
    return event


def unknown_in(document):
    return [tuple(key) for _, keys in unknown_keys([event_of(document)]) for key in keys]


def requiring(**requirements):
    return {"feeds": [FEED | {"replicaRequirements": requirements}]}


@pytest.mark.parametrize(
    ("spec", "path", "advice"),
    [
        ({"prority": 1}, "spec.prority", "did you mean priority?"),
        ({"SchedulerName": "x"}, "spec.SchedulerName", "did you mean schedulerName?"),
        ({"maxClusters": 1}, "spec.maxClusters", f"did you mean {DYNAMIC}.maxClusters?"),
        ({"maxCluster": 1}, "spec.maxCluster", f"did you mean {DYNAMIC}.maxClusters?"),
        ({"feeds": [FEED | {"replicas": 3}]}, "spec.feeds[0].replicas", "did you mean desiredReplicas?"),
        ({"subscribers": [{"clusterAffinity": {}}, {"clusterAffinity": {"matchLabel": {"a": "b"}}}]},
         "spec.subscribers[1].clusterAffinity.matchLabel", "did you mean matchLabels?"),
        (requiring(resources={"request": {"cpu": 1}}),
         "spec.feeds[0].replicaRequirements.resources.request", "did you mean requests?"),
        (requiring(affinity={"podAffinity": {"requiredDuringScheduling": []}}),
         "spec.feeds[0].replicaRequirements.affinity.podAffinity.requiredDuringScheduling",
         "did you mean requiredDuringSchedulingIgnoredDuringExecution?"),
        ({"dividingScheduling": {"zzz\n": 1}},
         "spec.dividingScheduling.zzz\\n", "the keys here are type, dynamicDividing"),
    ],
)  # fmt: skip
def test_an_unknown_key_is_found_at_any_depth(spec, path, advice):
    written = subscription("shop/web", **spec)
    assert unknown_in(written) == unknown_in({"type": "ADDED", "object": written}) == [(path, advice)]


def test_a_quota_and_an_inventory_are_checked_too():
    quota = {"kind": "FleetQuota", "metadata": {"name": "q"}, "spec": {"guarenteed": {"cpu": 1}}}
    inventory = {"kind": "FeedInventory", "metadata": {"name": "w"}, "spec": {"feeds": [FEED | {"desiredReplica": 1}]}}
    assert unknown_in(quota) == [("spec.guarenteed", "did you mean guaranteed?")]
    assert unknown_in(inventory) == [("spec.feeds[0].desiredReplica", "did you mean desiredReplicas?")]


def test_what_kubernetes_defines_and_labels_and_resources_are_no_typos():
    affinity = {
        "nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": TERM}]},
        "podAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "z", "labelSelector": TERM}]
        },
    }
    spread = [{"topologyKey": "z", "labelSelector": {"matchLabels": {"any": "thing"}}, "minDomains": 2}]
    resources = {"requests": {"example.com/thing": 1}, "claims": [{"name": "gpu"}]}
    spec = requiring(affinity=affinity, resources=resources, topologySpreadConstraints=spread, nodeSelector={"x": "y"})
    spec["dividingScheduling"] = {"dynamicDividing": {"topologySpreadConstraints": spread}}
    assert unknown_in(subscription("shop/web", **spec) | {"status": {"specHash": 1}}) == []
    assert unknown_in(subscription("shop/web", **dict.fromkeys(wire.SubscriptionSpec.__struct_encode_fields__))) == []
    assert [unknown_in(document) for document in EVERY_KIND] == [[]] * len(EVERY_KIND)
    assert subsched("validate", EXAMPLES / "fleet", "--validate=strict").err == ""


@pytest.mark.parametrize("command", ["validate", "plan", "simulate", "explain shop/web -f", "what-if --drain shop/a"])
def test_a_typo_is_a_warning_unless_told_otherwise(command, tmp_path):
    arguments = *command.split(), write_events(tmp_path / "a.jsonl", cluster("shop/a"), TYPO)
    said = (
        f"{tmp_path}/a.jsonl: document 2, line 2: Subscription shop/web: "
        f"{DYNAMIC}.maxCluster: is an unknown key; did you mean maxClusters?\n"
    )
    assert subsched(*arguments).err.startswith(f"warning: {said}")
    assert subsched(*arguments, "--validate=strict", status=2).err == f"error: {said}"
    assert "maxCluster" not in subsched(*arguments, "--validate=ignore").err


def test_one_typo_in_a_template_does_not_bury_another(tmp_path):
    path = write_events(tmp_path / "a.jsonl", *[TYPO] * 50, subscription("shop/db", prority=1))
    *alike, other, tally = subsched("validate", path).err.splitlines()
    assert (len(alike), "prority" in other, tally) == (5, True, "warning: 45 more like these")
    assert subsched("validate", path, "--validate=false").err == ""
    assert "strict, warn, ignore" in subsched("validate", path, "--validate=loose", status=2).err


def test_a_tree_is_read_in_order_and_each_folder_once(tmp_path):
    for replicas, name in enumerate(["a.json", "b/a.json", "b/c/a.json", "c.json", ".git/z.json"], 1):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write_events(tmp_path / name, subscription("shop/web", replicas), cluster("shop/a"))
    (tmp_path / "b/c/up").symlink_to(tmp_path)
    (tmp_path / "d").symlink_to(tmp_path / "b")
    (tmp_path / "knot").symlink_to(tmp_path / "knot")
    assert subsched("validate", "-R", tmp_path).out.startswith("Valid: 8 events")
    assert subsched("plan", "-R", tmp_path).out.splitlines()[1].split() == ["shop/web", "Scheduled", "4", "shop/a=4"]


def test_subfolders_are_not_passed_over_in_silence(tmp_path):
    for name in ("teams/shop", "notes"):
        (tmp_path / name).mkdir(parents=True)
    write_events(tmp_path / "teams/shop/a.json", subscription("shop/web"))
    assert "add -R to read its subfolders too (teams)" in subsched("validate", tmp_path, status=2).err
    write_events(tmp_path / "a.json", cluster("shop/a"))
    assert subsched("plan", tmp_path).err.count("add -R to read its subfolders too (teams)") == 1
    assert subsched("validate", tmp_path, tmp_path / "teams/shop").err == ""


def test_objects_with_no_namespace_find_each_other_in_the_given_one(tmp_path, monkeypatch):
    feeds = [FEED, FEED | {"kind": "ClusterRole"}, FEED | {"kind": "Namespace"}, FEED | {"kind": "Service"}]
    web = subscription("shop/web", feeds=feeds, subscribers=[{"clusterAffinity": {}}]) | {"metadata": {"name": "web"}}
    workload = {"kind": "Deployment", "metadata": {"name": "app", "namespace": ""}, "spec": {"replicas": 3}}
    objects = cluster("shop/a") | {"metadata": {"name": "a"}}, node("a", "n1", 8), workload, web
    path = write_events(tmp_path / "a.jsonl", {"kind": "List", "items": objects})
    [decision] = subsched("plan", path, "-n", "shop", "-o", "json").json
    assert (decision["subscription"], decision["bindingClusters"]) == ("shop/web", ["shop/a"])
    assert decision["nodes"] == {"apps/v1/Deployment/shop/app": [{"n1": 3}]}
    assert "shop/a=3" in subsched("explain", "web", "-f", path, "-n", "shop").out
    monkeypatch.setenv("SUBSCHED_NAMESPACE", "shop")  # which is a filter, for `get`
    assert subsched("plan", path, "-o", "json").json[0]["subscription"] == "default/web"


@pytest.mark.parametrize(
    ("document", "key"),
    [
        ({"kind": "Task", "name": "t"}, "Task/shop/t"),
        ({"type": "DELETED", "object": {"kind": "Subscription", "metadata": {"name": "w"}}}, "Subscription/shop/w"),
        ({"kind": "Cordon", "cluster": "a"}, "Cordon/shop/a"),
        ({"kind": "Cordon", "cluster": "fleet/a"}, "Cordon/fleet/a"),
        ({"kind": "Rejection", "cluster": "fleet/a", "subscription": "w", "revision": 1}, "Rejection/shop/w/fleet/a"),
        (cluster("fleet/a"), "ManagedCluster/fleet/a"),
    ],
)
def test_each_way_of_naming_takes_the_namespace(document, key):
    moved = in_namespace(event_of(document), "shop", only=True)
    assert (moved.key, decode_document(moved.source)) == (key, [moved])


def test_what_an_object_refers_to_moves_with_it_and_nothing_is_respelled():
    def moved(text):
        return in_namespace(*decode_document(text.encode()), "shop", only=True).object

    assert moved('{"kind": "ManagedCluster", "metadata": {"name": "a", "labels": {"v": 1.10}}}').labels == {"v": "1.10"}
    assert moved('{"kind": "Rebalance", "name": "r"}').namespace == "shop"
    assert moved('{"kind": "Rebalance", "name": "r", "subscriptions": ["w", "x/y"]}').subscriptions == ("shop/w", "x/y")
    feeds = [FEED, FEED | {"kind": "Namespace"}, FEED | {"kind": "ClusterRole"}, FEED | {"namespace": "x"}]
    status = {"bindingClusters": ["a"], "replicas": {"apps/v1/Deployment/app": [2]}}
    web = moved(json.dumps(subscription("shop/web", feeds=feeds) | {"status": status}))
    keys = [feed.key.removeprefix("apps/v1/") for feed in web.feeds]
    assert keys == ["Deployment/shop/app", "Namespace/app", "ClusterRole/app", "Deployment/x/app"]
    assert (web.adopted.clusters, web.adopted.replicas) == (("shop/a",), {"apps/v1/Deployment/shop/app": (2,)})


def test_further_kinds_take_the_namespace_but_a_class_has_none(tmp_path):
    path = write_events(tmp_path / "a.jsonl", cluster("kinds/a"), *FURTHER_KINDS)
    assert subsched("validate", path, "-n", "kinds", "--validate=strict").err == ""
    report = subsched("explain", "all", "-f", path, "-n", "kinds", "-o", "json").json["subscription"]
    assert (report["priority"], report["desiredReplicas"], report["decision"]["phase"]) == (7, 5, "Scheduled")


def test_validate_says_what_reserves_nothing_and_names_an_unknown_class(tmp_path):
    _, job, _, _, everything = FURTHER_KINDS
    broken = JOB | {"metadata": {"name": "broken"}, "spec": {"parallelism": "two"}}
    checked = subsched("validate", write_events(tmp_path / "a.jsonl", job, broken, everything), "-n", "kinds")
    unread, nothing, unknown = checked.err.splitlines()
    assert unread.startswith("warning: Job kinds/broken: cannot be counted: spec.parallelism")
    assert nothing.startswith(
        "warning: Subscription kinds/all: argoproj.io/v1alpha1/Rollout/kinds/web reserves nothing"
    )
    assert unknown == "warning: Subscription kinds/all: the PriorityClass 'high' is not known"
    assert checked.out.startswith("Valid: 3 events")


def test_another_stated_namespace_is_refused_except_in_a_whole_fleet(tmp_path):
    path = write_events(tmp_path / "a.jsonl", cluster("fleet/a"), subscription("shop/web"), subscription("ml/train"))
    refused = subsched("validate", path, "-n", "shop", status=2).err
    assert refused.endswith("line 3: Subscription ml/train: its namespace is 'ml', and -n gives 'shop'\n")
    assert "shop/web" in subsched("explain", "web", "-f", path, "-n", "shop").out
    assert "--namespace" in subsched("validate", path, "-n", "a/b", status=2).err
