"""The rules for objects that have a `resourceVersion`, and for a hub's Manifests, however they arrive."""

import json

import pytest

from subsched.model.decode import decode_document
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_RECORD_BYTES
from tests.scenario import (
    WEB,
    Scenario,
    cluster,
    cordon,
    deleted,
    events,
    feed,
    node,
    rejection,
    replicated,
    running,
    spread,
    static,
)

NVIDIA, HUGE = "nvidia.com/gpu", "hugepages-2Mi"


def on_hub(document):
    return document | {"metadata": document["metadata"] | {"resourceVersion": "7"}}


def registered(name):
    return on_hub(cluster(name) | {"status": None})


def manifest(replicas, cpu=1, *, kind="Deployment", name="deployments.shop.web"):
    pod = {"containers": [{"resources": {"requests": {"cpu": cpu}}}]}
    spec = {"replicas": replicas, "template": {"spec": pod}}
    template = {"kind": kind, "metadata": {"namespace": "shop", "name": "web"}, "spec": spec}
    return {"kind": "Manifest", "metadata": {"namespace": "reserved", "name": name}, "template": template}


def inventory(replicas):
    metadata = {"namespace": "shop", "name": "web"}
    return {"kind": "FeedInventory", "metadata": metadata, "spec": {"feeds": [feed(replicas)]}}


def anothers(replicas, name="theirs", **placed):
    return on_hub(running(static(replicas, name, schedulerName="other"), **placed))


def test_a_cluster_has_no_room_until_it_reports():
    scene = Scenario(registered("a"), spread(2), spread([feed(1, 0, more={HUGE: "2Mi"})], "odd"))
    assert scene.placed() == scene.placed("odd") == {}
    scene.send(on_hub(cluster("a", 2)))
    scene.until(20)
    assert (scene.placed(), scene.placed("odd")) == ({"a": 2}, {"a": 1})


def test_what_runs_on_a_cluster_that_has_not_reported_is_not_shed():
    scene = Scenario(registered("a"), on_hub(cluster("b")), on_hub(running(spread(2), a=2)))
    scene.until(1000)
    assert scene.placed() == {"a": 2}


@pytest.mark.parametrize("crowded", [False, True])
def test_of_what_a_cluster_does_not_list_only_the_gpu_binds(crowded):
    junk = [spread([feed(1, 0, more={f"x/{at}": 1})], f"junk-{at}") for at in range(130 * crowded)]
    scene = Scenario(on_hub(cluster("a")), cluster("plain"), *junk)
    scene.send(spread([feed(2, more={HUGE: "2Mi", "ephemeral-storage": 1})]), spread([feed(1, more={NVIDIA: 1})], "ai"))
    assert (scene.placed(), scene.placed("ai")) == ({"a": 2}, {})
    assert f"{HUGE} on clusters that do not report it, storage on clusters" in scene["web"].message
    assert scene.restart() == []


@pytest.mark.parametrize("lists", [[on_hub(cluster("a", more={HUGE: "4Mi"}))], [node("n", more={HUGE: "4Mi"})]])
def test_what_it_or_its_nodes_list_binds(lists):
    scene = Scenario(on_hub(cluster("a")), *lists)
    scene.send(*(spread([feed(2, more={HUGE: "2Mi"})], name) for name in ("web", "more")))
    assert (scene.placed(), scene["web"].message, scene.placed("more")) == ({"a": 2}, "", {})


def test_a_report_of_usage_alone_does_not_lift_a_rejection():
    scene = Scenario(on_hub(cluster("a", used=1)), spread(2))
    scene.send(rejection("a", 1))
    scene.send(on_hub(cluster("a", used=2)))
    scene.until(60)
    assert scene.placed() == {}
    scene.send(on_hub(cluster("a", 9, used=2)))
    scene.until(120)
    assert scene.placed() == {"a": 2}


@pytest.mark.parametrize(
    ("bound", "replicas", "placed"),
    [
        (["fleet/a", "fleet/b", "fleet/a"], {WEB: [9, 1, 3]}, {"a": 3, "b": 1}),
        (["fleet/a", "fleet/b"], {WEB: [1, 3], "apps/v1/Deployment/shop/gone": [5]}, {"a": 1, "b": 3}),
        (["fleet/a"], {WEB: [4, 7]}, {"a": 4}),
        (["fleet/b", "fleet/a"], {WEB: [4]}, {"b": 4}),
        (["no/such/name", "fleet/b"], {WEB: [2, 4]}, {"b": 4}),
    ],
)
def test_what_makes_sense_of_an_odd_status_is_adopted(bound, replicas, placed):
    odd = on_hub(spread(4)) | {"status": {"bindingClusters": bound, "replicas": replicas}}
    assert Scenario(cluster("a"), cluster("b"), odd).placed() == placed


@pytest.mark.parametrize(("seconds", "leaves_at"), [((60, 10), 60), ((10, None), 10), ((None, 10), None)])
def test_the_first_toleration_that_matches_gives_the_time(seconds, leaves_at):
    tolerations = [{"key": "other", "operator": "Exists", "tolerationSeconds": 1}]
    tolerations += [{"key": "k", "operator": "Exists", "tolerationSeconds": one} for one in seconds]
    scene = Scenario(cluster("a"), spread(1, clusterTolerations=tolerations))
    scene.send(cluster("a", taints=["k:NoExecute"]))
    assert [decision.time for decision in scene.until(100)] == [leaves_at] * bool(leaves_at)


def preferring(operator, *values):
    expression = {"key": "version", "operator": operator, "values": values}
    return spread(2, limits={"preferredClusters": [{"preference": {"matchExpressions": [expression]}}]})


@pytest.mark.parametrize(("operator", "bound", "chosen"), [("Gt", "9", "b"), ("Lt", "10", "a"), ("Lt", 10, "a")])
def test_a_preference_compares_whole_numbers(operator, bound, chosen):
    fleet = [cluster(name, version=version) for name, version in zip("abcd", ["9", "10", "1_1", "1.5"], strict=True)]
    assert Scenario(*fleet, cluster("e"), preferring(operator, bound)).placed() == {chosen: 2}


@pytest.mark.parametrize("values", [(), ("1", "2"), ("1.5",), (str(2**63),)])
def test_a_comparison_needs_one_whole_number(values):
    with pytest.raises(InvalidInput, match="the operator Gt needs one whole number"):
        events(preferring("Gt", *values))


def test_a_manifest_gives_replication_its_count_over_an_inventory_that_was_left():
    scene = Scenario(cluster("a"), manifest(3), inventory(1), replicated([feed()]), spread(6, "more"))
    assert (scene.placed(), scene.placed("more")) == ({"a": 3}, {})
    scene.send(manifest(2))
    scene.until(20)
    assert (scene.placed(), scene.placed("more")) == ({"a": 2}, {"a": 6})
    assert scene.restart() == []


def test_a_dividing_subscription_follows_its_inventory_and_a_manifest_can_be_deleted_by_name():
    scene = Scenario(cluster("a"), manifest(3), inventory(1), spread([feed()]))
    assert scene.placed() == {"a": 1}
    scene.send(deleted(inventory(1)))
    assert scene.placed() == {"a": 3}
    scene.send(deleted({"kind": "Manifest", "metadata": manifest(3)["metadata"]}))
    assert scene.state() == ("Partial", "WaitingForFeeds")


def test_a_hubs_dividing_subscription_takes_no_room_before_it_has_an_inventory():
    scene = Scenario(cluster("a"), spread(8, "low"), manifest(3))
    scene.send(on_hub(spread([feed()], priority=9)))
    assert (scene.state(), scene.placed("low")) == (("Unschedulable", "WaitingForFeeds"), {"a": 8})


def test_of_two_manifests_for_one_workload_the_deployed_one_counts():
    deployed = manifest(3) | {"metadata": {"namespace": "clusternet-reserved", "name": "web"}}
    stray = manifest(1) | {"metadata": {"namespace": "aaa", "name": "web"}}
    assert Scenario(cluster("a"), stray, deployed, replicated([feed()])).placed() == {"a": 3}


@pytest.mark.parametrize(("ready_on_b", "placed"), [(0, {"a": 4, "b": 1}), (1, {"a": 3, "b": 2})])
def test_a_step_that_is_adopted_goes_on_waiting_for_readiness(ready_on_b, placed):
    web = on_hub(running(spread(4), a=4, b=1))
    ready = {"a": 4, "b": ready_on_b}
    details = [{"clusterName": name, "replicaStatus": {"readyReplicas": count}} for name, count in ready.items()]
    web["status"]["aggregatedStatuses"] = [feed() | {"feedStatusDetails": details}]
    scene = Scenario(cluster("a"), cluster("b"), cordon("a", drain=True), web)
    scene.until(100)
    assert scene.placed() == placed


def test_a_manifest_of_another_kind_is_skipped_and_a_bad_workload_is_refused():
    assert events(manifest("any", kind="ConfigMap")) == []
    with pytest.raises(InvalidInput, match=r"Manifest reserved/deployments\.shop\.web: template\.spec\.template"):
        events(manifest(1, "lots"))


@pytest.mark.parametrize("wrap", [lambda one: one, lambda one: {"object": one}, lambda one: [one]])
def test_indentation_and_managed_fields_do_not_count_toward_the_size(wrap):
    large = cluster("a")
    large["metadata"]["managedFields"] = ["x" * MAX_RECORD_BYTES]
    large["more"] = [[0]] * 50_000
    [event] = decode_document(json.dumps(wrap(large), indent=4).encode())
    assert event.object == events(cluster("a"))[0].object
    assert len(event.source) < MAX_RECORD_BYTES // 2
    with pytest.raises(InvalidInput, match="1 MiB a record"):
        decode_document(json.dumps(wrap(large | {"more": "x" * MAX_RECORD_BYTES})).encode())


def test_another_schedulers_placement_is_load_that_nothing_evicts():
    scene = Scenario(on_hub(cluster("a")), anothers(6, a=6), spread(4, priority=100))
    scene.until(100)
    assert (scene.placed(), scene.history("theirs"), scene.restart()) == ({}, [], [])
    scene.send(anothers(6, a=4), spread([feed(1, 0, more={HUGE: 1})], "new-name"))
    scene.until(120)
    assert scene.placed() == {"a": 4}
    scene.send(spread(8), deleted(anothers(6)))
    assert scene.placed() == {"a": 8}


def test_its_load_follows_its_manifest():
    theirs = on_hub(replicated([feed()], "theirs", schedulerName="other")) | {
        "status": {"bindingClusters": ["fleet/a"]}
    }
    scene = Scenario(cluster("a"), theirs, manifest(6), spread(4))
    assert scene.placed() == {}
    scene.send(manifest(4))
    scene.until(20)
    assert scene.placed() == {"a": 4}


def test_it_is_counted_once_when_it_becomes_ours_and_in_its_clusters_usage():
    scene = Scenario(on_hub(cluster("a", 10, used=6)), anothers(4, a=4), spread(5, "large"))
    scene.send(on_hub(running(static(4, "theirs"), a=4)), spread(4))
    scene.until(20)
    assert [scene.placed(name) for name in ("theirs", "web", "large")] == [{"a": 4}, {"a": 4}, {}]


def test_a_frozen_decision_is_not_counted_again_as_load():
    scene = Scenario(on_hub(cluster("a")), on_hub(static(4, "theirs")))
    scene.send(anothers(4, a=4))
    scene.restart()
    scene.send(spread(4))
    assert scene.placed() == {"a": 4}
