"""The kinds that producers sent while they were skipped: read where they can be, and never refused."""

from io import BytesIO

import msgspec
import pytest

from subsched.hub.objects import Outline, checked, read_object
from subsched.hub.resources import MANIFESTS
from subsched.model.config import WorkloadPaths
from subsched.model.config_text import read_config
from subsched.model.decode import decode_record, delete_event
from subsched.model.errors import InvalidInput
from subsched.model.kinds import canonical_kind
from subsched.model.objects import CustomResource
from subsched.model.workloads import count_custom
from tests.model.builders import container, encoded, event, manifest, read
from tests.model.test_formats import validator

SECRET = "hunter2"
POD = {"spec": {"priorityClassName": "high", "containers": [container(cpu=0.5) | {"env": [{"value": SECRET}]}]}}
BY_KEY = {
    "Job/shop/web": manifest("Job", apiVersion="batch/v1", spec={"parallelism": 2, "suspend": True, "template": POD}),
    "HorizontalPodAutoscaler/shop/web": manifest(
        "HorizontalPodAutoscaler", spec={"minReplicas": 2, "scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    ),
    "PriorityClass/high": {"kind": "PriorityClass", "metadata": {"name": "high"}, "value": 7},
    "Rollout/shop/web": manifest("Rollout", spec={"workloadRef": {"kind": "Deployment", "name": "web"}}),
    "CloneSet/shop/web": manifest("CloneSet", spec={"replicas": 3, "token": SECRET, "template": POD}),
}
each_kind = pytest.mark.parametrize(("key", "document"), BY_KEY.items())


@each_kind
def test_each_is_kept_under_its_key_until_it_is_deleted(key, document):
    [found] = decode_record(key.encode(), encoded(document))
    assert found.object is not None
    assert decode_record(None, found.source) == [found]
    item = {name: value for name, value in document.items() if name != "kind"}
    [listed] = decode_record(None, encoded({"kind": f"{document['kind']}List", "items": [item]}))
    assert (listed.key, listed.object) == (key, found.object)
    [tombstone] = decode_record(key.encode(), None)
    assert (tombstone.key, tombstone.object) == (key, None)
    assert decode_record(key.encode(), tombstone.source) == [tombstone]
    for written in document, manifest("Manifest", template=document), msgspec.json.decode(tombstone.source):
        validator("event").validate(written)


@each_kind
def test_under_another_key_it_is_skipped(key, document):
    assert decode_record(b"any/key", encoded(document)) == []
    assert decode_record(b"any/key", encoded(manifest("Manifest", template=document))) == []
    assert decode_record(f"{key}/more".encode(), None) == []


@pytest.mark.parametrize(
    "document",
    [
        {"kind": "Job", "metadata": {"generateName": "web-"}},
        manifest("job"),
        manifest("HorizontalPodAutoscaler", spec={"minReplicas": "two"}),
        manifest("PriorityClass", value="high"),
        manifest("Certificate", spec={"replicas": 3}),
        manifest("Pod", spec=POD["spec"]),
        manifest("Rollout", apiVersion="rollouts.kruise.io/v1beta1", spec=BY_KEY["Rollout/shop/web"]["spec"]),
        manifest("Manifest", template={"kind": "Job"}),
        manifest("Manifest", template=manifest("Secret")),
    ],
)
def test_what_says_nothing_of_use_is_skipped(document):
    assert decode_record(None, encoded(document)) == []


def test_names_for_deleting():
    words = "jobs", "hpa", "rollout", "CloneSet.apps.kruise.io"
    assert [delete_event(canonical_kind(word), "web").key.split("/")[0] for word in words] == [
        "Job", "HorizontalPodAutoscaler", "Rollout", "CloneSet",
    ]  # fmt: skip
    assert delete_event(canonical_kind("priorityclass"), "high").key == "PriorityClass/high"


@each_kind
def test_a_hub_passes_it_on_without_its_secrets(key, document):
    def counted(found):
        return count_custom(key, found, None) if isinstance(found, CustomResource) else found

    body = encoded(manifest("Manifest", template=document))
    sent, held = read_object(MANIFESTS, body, msgspec.json.decode(body, type=Outline))
    assert (held, counted(checked(sent).workload)) == (event(document).key, counted(read(document)))
    assert SECRET.encode() not in sent.source


def test_the_paths_of_further_kinds():
    config = read_config("c", BytesIO(b"workloadKinds: {CloneSet: , Job: {replicas: spec.tasks.0.replicas}}"))
    assert config.workload_kinds == {"CloneSet": WorkloadPaths(), "Job": WorkloadPaths("spec.tasks.0.replicas")}
    with pytest.raises(InvalidInput, match=r"workloadKinds\.Trainer\.template: '\.spec\.pod' is not a path"):
        read_config("c", BytesIO(b"workloadKinds: {Trainer: {template: .spec.pod}}"))
    with pytest.raises(InvalidInput, match="workloadKinds: 'Deployment' is not a kind that can be given paths"):
        read_config("c", BytesIO(b"workloadKinds: {Deployment: {}}"))
