"""`spec.policy`, its annotation, reported readiness, and what an operator asks for."""

import pytest

from subsched.model.encode import cordon_event, known_capacity_event, rebalance_event
from subsched.model.objects import Cordon, KnownCapacity, Rebalance
from tests.model.builders import dynamic, read, refusal, subscription

ANNOTATION = "metadata.annotations.subsched/policy"


def annotated(document, policy):
    return document | {"metadata": document["metadata"] | {"annotations": {"subsched/policy": policy, "other": 1}}}


def test_the_spec_holds_over_the_annotation_key_by_key():
    document = annotated(subscription(policy={"moves": "Never"}), '{"moves": "Auto", "surgePercent": 50}')
    policy = read(document).policy
    assert (policy.moves, policy.surge_percent) == ("Never", 50)


@pytest.mark.parametrize("written", ['{"apartGroup": "db"}', ' {"apartGroup": "db"}\n', {"apartGroup": "db"}])
def test_the_annotation_as_people_write_it(written):
    assert read(annotated(subscription(), written)).apart_group == "db"


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (subscription(policy={"move": "Auto"}), "spec.policy.move: is not one of the keys moves, surgePercent"),
        (subscription(policy={"moves": "auto"}), "spec.policy.moves: 'auto' is not one of"),
        (subscription(policy={"replicasPerCluster": {"min": 3, "max": 2}}), "min: 3 is above max, 2"),
        (annotated(subscription(), "{moves: Auto}"), f"{ANNOTATION}: not valid JSON"),
        (annotated(subscription(), '{"surge": 1}'), f"{ANNOTATION}.surge: is not one of the keys"),
        (annotated(subscription(), "[" * 5000), ANNOTATION),
        ({"kind": "Rebalance", "name": "x", "subscriptions": [], "namespace": "shop"}, "beside subscriptions"),
        ({"kind": "Rebalance", "name": "x", "namespaces": "shop"}, "namespaces: is not one of the keys"),
        ({"kind": "Cordon", "cluster": "a/b/c"}, "cluster"),
    ],
)
def test_refusals_name_the_field(document, cause):
    assert cause in refusal(document)


def test_bounds_that_have_no_effect_are_named():
    document = dynamic(strategy="Binpack")
    document["spec"]["policy"] = {"replicasPerCluster": {"min": 1, "max": 4}}
    policy = read(document).policy
    assert (policy.min_per_cluster, policy.max_per_cluster) == (0, 4)
    assert policy.ignored == ("spec.policy.replicasPerCluster.min",)


def test_ready_replicas_by_name_and_by_id():
    details = [{"clusterId": "7", "clusterName": "a", "replicaStatus": {"readyReplicas": 2}}, {"clusterName": "b"}]
    feed = {"apiVersion": "apps/v1", "kind": "Deployment", "namespace": "shop", "name": "web"}
    document = subscription() | {"status": {"aggregatedStatuses": [feed | {"feedStatusDetails": details}]}}
    assert read(document).ready == {"apps/v1/Deployment/shop/web": {"id/7": 2, "a": 2, "b": 0}}


@pytest.mark.parametrize(
    ("encode", "sent"),
    [
        (cordon_event, Cordon("fleet/a", True, "upgrade")),
        (rebalance_event, Rebalance("once", ("shop/web",))),
        (rebalance_event, Rebalance("none", ())),
        (known_capacity_event, KnownCapacity("fleet/a", (("cpu", 1500), ("memory", 1 << 30)))),
    ],
)
def test_what_the_project_sends_reads_back(encode, sent):
    assert encode(sent).object == sent
