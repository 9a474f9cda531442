"""What users have stored is never refused for a field that came later, and the commands still name the mistake."""

import msgspec
import pytest

from subsched.hub.objects import Outline, read_object
from subsched.hub.resources import MANIFESTS
from subsched.model.affinity import HOSTNAME_LABEL, REQUIRED
from subsched.model.mistakes import mistakes_in
from subsched.model.objects import Taint
from tests.commands import subsched, write_events
from tests.model.builders import encoded, event, events_in, manifest, node, read, subscription
from tests.model.test_fuzz import ODD_VALUES

GPU = {"key": "gpu", "effect": "NoSchedule"}
SCALER = manifest("HorizontalPodAutoscaler", spec={"minReplicas": "2", "scaleTargetRef": {"kind": "A", "name": "a"}})


def templated(kind="Deployment", **template):
    return manifest(kind, spec={"template": template})


def test_any_value_is_taken_in_a_field_that_came_later():
    for odd in filter(lambda value: value != "\ud800", ODD_VALUES):  # which is not valid JSON anywhere
        taints = odd, [odd], *([GPU | {key: odd}] for key in ("key", "effect", "value"))
        specs = [{key: odd} for key in ("guaranteed", "preemptWithin", "maxPriority")] + [{"guaranteed": {"cpu": odd}}]
        pod = {"priorityClassName": odd, "affinity": {"podAntiAffinity": odd}}
        workloads = [templated(metadata=metadata, spec=pod) for metadata in (odd, {"labels": odd})]
        for document in (
            *(node(taints=one) for one in taints),
            *(manifest("FleetQuota", spec=spec) for spec in specs),
            *workloads,
            *(manifest("Manifest", template=one) for one in workloads),
            subscription(priorityClassName=odd) | {"metadata": {"name": "web", "labels": odd}},
        ):
            found = event(document)
            assert found.object is not None and all(map(str.isprintable, mistakes_in(found)))


def test_a_bad_value_costs_only_itself():
    assert read(node(taints=["gpu:NoSchedule", GPU, GPU | {"effect": "Evict"}])).taints == (Taint(**GPU),)
    spec = {"guaranteed": {"cpu": 2, "memory": "lots", "limits.cpu": 3}, "preemptWithin": "maybe", "maxPriority": 5}
    quota = read(manifest("FleetQuota", spec=spec))
    assert (quota.guaranteed, quota.preempts_within, quota.max_priority) == ((("cpu", 2000),), False, 5)
    assert len(quota.mistakes) == 3


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (node(taints=[GPU | {"effect": "Evict"}]), "Node fleet/a/n1: taints[0].effect: 'Evict' is not one of"),
        (manifest("FleetQuota", spec={"maxPriority": "9"}), "FleetQuota shop/web: spec.maxPriority: expected int"),
        (templated(metadata=[]), "Deployment shop/web: spec.template.metadata: expected object"),
        (SCALER, "HorizontalPodAutoscaler web: spec.minReplicas: expected int"),
        (manifest("Manifest", template=SCALER), "HorizontalPodAutoscaler web: spec.minReplicas: expected int"),
        ({"kind": "List", "items": [node(), manifest("PriorityClass", value="1M")]}, "PriorityClass web: value: "),
        ({"kind": "Job", "metadata": {"generateName": "web-"}}, "Job: metadata.name: is required"),
    ],
)
def test_validate_gives_the_cause(document, said, tmp_path):
    path = write_events(tmp_path / "a.jsonl", document, {"kind": "Kustomization"})
    said = f"{path}: document 1, line 1: {said}"
    warned = subsched("validate", path).err
    assert warned.startswith(f"warning: {said}") and warned.count("warning") == 1
    assert subsched("validate", path, "--validate=strict", status=2).err.startswith(f"error: {said}")
    assert "warning" not in subsched("validate", path, "--validate=ignore").err


def test_a_hub_passes_on_only_the_labels_of_a_template():
    metadata = {"labels": {"app": "web"}, "annotations": {"token": "hunter2"}}
    body = encoded(manifest("Manifest", template=templated(metadata=metadata)))
    sent, _ = read_object(MANIFESTS, body, msgspec.json.decode(body, type=Outline))
    template = msgspec.json.decode(sent.source)["object"]["template"]["spec"]["template"]
    assert template["metadata"] == {"labels": {"app": "web"}}


@pytest.mark.parametrize(
    ("kind", "labels", "spec", "is_honoured"),
    [
        ("Job", {"job-name": "web"}, {}, True),
        ("Job", {"batch.kubernetes.io/job-name": "web"}, {}, True),
        ("Job", {"job-name": "other"}, {}, False),
        ("Job", {"job-name": "web"}, {"manualSelector": True}, False),
        ("Deployment", {"job-name": "web"}, {}, False),
    ],
)
def test_a_jobs_pods_have_the_labels_that_kubernetes_adds(kind, labels, spec, is_honoured):
    term = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": labels}}
    template = {"spec": {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}}
    needs = read(manifest(kind, spec=spec | {"template": template})).needs
    assert (needs.nodes.one_to_a_node, not needs.ignored) == (is_honoured, is_honoured)


@pytest.mark.parametrize(("written", "value"), [("True", True), ("False", False), ("yes", True), ("no", False)])
def test_yaml_spells_a_flag_in_many_ways(written, value):
    [job] = events_in("a.yaml", f"kind: Job\nmetadata: {{name: a}}\nspec:\n  suspend: {written}\n")
    assert (job.object.problem, job.object.is_suspended) == ("", value)
    assert read(subscription(policy={"gang": written})).policy.gang is value
