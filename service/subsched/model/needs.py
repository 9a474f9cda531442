"""Reads what one replica takes, from a feed's `replicaRequirements`, a pod template or a Task."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from subsched.model import wire
from subsched.model.affinity import Pod, job_labels, read_affinity
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_AMOUNT
from subsched.model.mistakes import noting
from subsched.model.names import printable
from subsched.model.objects import CPU, DEFAULT_NEEDS, MEMORY, PODS, Mistakes, Needs, NodeRules
from subsched.model.sharing import SharedValues
from subsched.model.typed_json import decode_as
from subsched.model.values import (
    UNSCHEDULABLE_TAINT,
    read_flag,
    read_labels_leniently,
    read_match_labels,
    read_resources,
    read_texts,
    read_tolerations,
    sorted_amounts,
)
from subsched.model.written import fields_of

# `tolerates_unschedulable` says all of such a toleration.
_OF_UNSCHEDULABLE = UNSCHEDULABLE_TAINT.key, None, UNSCHEDULABLE_TAINT.effect
_DEFAULT_REQUESTS = dict(DEFAULT_NEEDS.requests)


def _read_requirements(written: bytes) -> Needs | None:
    field = "replicaRequirements"
    requirements = decode_as(wire.ReplicaRequirements | None, written, field)
    if requirements is None:
        return None
    requests = _read_requests(requirements.resources, f"{field}.resources")
    return _needs(requests, f"{field}.resources", *_read_node_rules(requirements, field, None))


def _read_pod(written: bytes, own: Pod | None = None) -> Needs:
    field = "spec.template.spec"
    pod = decode_as(wire.PodSpec | None, written, field) or wire.PodSpec()
    requests = Counter(_DEFAULT_REQUESTS | _pod_requests(pod, field))
    requests.update(read_resources(pod.overhead, f"{field}.overhead"))
    rules, ignored = _read_node_rules(pod, field, own)
    return _needs(requests, field, rules, [*ignored, *_ignored_in_pod(pod, field)])


def read_pod_template(template: wire.PodTemplate | None, namespace: str, job: str = "") -> Needs:
    """`job` is the name of the Job whose labels Kubernetes adds to these pods."""
    spec = bytes(template.spec) if template else b""
    needs = shared_pod_needs[spec]
    # Only an anti-affinity depends on more than the spec.
    if template and (needs.nodes.one_to_a_node or any("podAntiAffinity" in field for field in needs.ignored)):
        return _labelled[spec, bytes(template.metadata), namespace, job]
    return needs


def template_mistakes(template: wire.PodTemplate | None) -> Mistakes:
    if template is None or (b"" + template.metadata)[:1] in (b"", b"{"):
        return ()
    mistakes: list[str] = []
    with noting(mistakes):
        decode_as(wire.PodMetadata | None, template.metadata, "spec.template.metadata")
    return tuple(mistakes)


def _read_labelled_pod(written: tuple[bytes, bytes, str, str]) -> Needs:
    spec, metadata, namespace, job = written
    labels = read_labels_leniently(bytes(fields_of(metadata).get("labels", b"")))
    return _read_pod(spec, Pod(namespace, job_labels(job) | labels if job else labels))


def read_task_needs(task: wire.Task) -> Needs:
    field = "requestedResource"
    requests = {name: amount for name, amount in read_resources(task.requested_resource, field).items() if amount}
    rules = NodeRules(
        label_in=read_texts(task.node_selectors, "nodeSelectors"),
        name=task.node_name or "",
        tolerates_unschedulable=read_flag(task.tolerates_unschedulable, "toleratesUnschedulable"),
    )
    return _needs(requests, field, rules, [])


def _needs(requests: dict[str, int], field: str, rules: NodeRules, ignored: list[str]) -> Needs:
    if requests.pop(PODS, 1) != 1:
        ignored.append(f"{field}.{PODS}")
    for name, amount in requests.items():
        if amount > MAX_AMOUNT:
            raise InvalidInput(f"{field}: the sum of {printable(name)} is over the limit: it must be below 2^63")
    kept = {name: amount for name, amount in requests.items() if amount or name in (CPU, MEMORY)}
    return _shared[Needs(sorted_amounts(_DEFAULT_REQUESTS | kept, field), rules, tuple(ignored))]


def _read_requests(resources: wire.ResourceRequirements | None, field: str) -> dict[str, int]:
    """A limit stands in for a missing request."""
    if resources is None:
        return {}
    return read_resources(resources.limits, f"{field}.limits") | read_resources(resources.requests, f"{field}.requests")


def _pod_requests(pod: wire.PodSpec, field: str) -> dict[str, int]:
    """The larger of the running pod and its start-up, when each init container runs beside the sidecars before it."""
    running: Counter[str] = Counter()
    starting: dict[str, int] = {}
    for index, container in enumerate(pod.init_containers or ()):
        requests = _read_requests(container.resources, f"{field}.initContainers[{index}].resources")
        if container.restart_policy == "Always":
            running.update(requests)
        else:
            for name, amount in requests.items():
                starting[name] = max(starting.get(name, 0), running[name] + amount)
    for index, container in enumerate(pod.containers or ()):
        running.update(_read_requests(container.resources, f"{field}.containers[{index}].resources"))
    total = {**running, **{name: max(amount, running[name]) for name, amount in starting.items()}}
    # The pod's own requests replace its containers'. Its own limits stand in only where nothing else is said.
    own = pod.resources or wire.ResourceRequirements()
    limits = read_resources(own.limits, f"{field}.resources.limits")
    return limits | total | read_resources(own.requests, f"{field}.resources.requests")


def _read_node_rules(
    requirements: wire.ReplicaRequirements, field: str, pod: Pod | None
) -> tuple[NodeRules, list[str]]:
    """The rules, and the fields beside them that have no effect."""
    tolerations = read_tolerations(requirements.tolerations, f"{field}.tolerations")
    affinity = read_affinity(requirements.affinity or {}, pod, is_pinned=bool(requirements.node_name))
    unsupported = {
        **dict.fromkeys(affinity.ignored, True),
        "topologySpreadConstraints": requirements.topology_spread_constraints,
        "resources.claims": requirements.resources and requirements.resources.claims,
        "tolerations[].tolerationSeconds": any(one.seconds is not None for one in tolerations),
    }
    others = (one for one in tolerations if (one.key, one.value, one.effect) != _OF_UNSCHEDULABLE)
    rules = NodeRules(
        selector=read_match_labels(requirements.node_selector, f"{field}.nodeSelector"),
        name=requirements.node_name or "",
        tolerates_unschedulable=any(one.tolerates(UNSCHEDULABLE_TAINT) for one in tolerations),
        tolerations=tuple(dict.fromkeys(replace(one, seconds=None) for one in others)),
        terms=affinity.terms,
        one_to_a_node=affinity.one_to_a_node,
    )
    return rules, [f"{field}.{name}" for name, value in unsupported.items() if value]


def _ignored_in_pod(pod: wire.PodSpec, field: str) -> Iterator[str]:
    if pod.resource_claims:
        yield f"{field}.resourceClaims"
    for name, containers in (("containers", pod.containers), ("initContainers", pod.init_containers)):
        if any(port.host_port for container in containers or () for port in container.ports or ()):
            yield f"{field}.{name}[].ports[].hostPort"


_shared: SharedValues[Needs, Needs] = SharedValues(lambda needs: needs, lambda needs: len(repr(needs)))
shared_requirements: SharedValues[bytes, Needs | None] = SharedValues(_read_requirements, len)
shared_pod_needs: SharedValues[bytes, Needs] = SharedValues(_read_pod, len)
_labelled: SharedValues[tuple[bytes, bytes, str, str], Needs] = SharedValues(
    _read_labelled_pod, lambda parts: sum(map(len, parts))
)
