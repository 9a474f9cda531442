"""Reads what stands behind a feed: workloads, their autoscalers, and priority classes."""

from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Struct

from subsched.model import wire
from subsched.model.config import WorkloadPaths
from subsched.model.errors import InvalidInput
from subsched.model.names import DEFAULT_NAMESPACE
from subsched.model.needs import read_pod_template, template_mistakes
from subsched.model.objects import Autoscaler, CustomResource, Needs, OtherWorkload, PriorityClass, Workload
from subsched.model.sharing import SharedValues
from subsched.model.typed_json import decode_as
from subsched.model.values import read_flag

# Kinds that are known to run pods, whether or not their manifest is there to show it.
POD_KINDS = frozenset((
    "CloneSet", "CronJob", "DaemonSet", "DeploymentConfig", "Job", "JobSet", "LeaderWorkerSet", "MPIJob", "Pod",
    "PyTorchJob", "RayCluster", "RayJob", "RayService", "ReplicationController", "Rollout", "SparkApplication", "TFJob",
    "TrainJob", "XGBoostJob",
))  # fmt: skip
# Common kinds that run none. Nothing is kept for their feeds, and their objects and deletes are skipped.
PODLESS_KINDS = frozenset((
    "ClusterRole", "ClusterRoleBinding", "ConfigMap", "CustomResourceDefinition", "Endpoints", "EndpointSlice", "Event",
    "HelmChart", "HorizontalPodAutoscaler", "Ingress", "Lease", "LimitRange", "Namespace", "NetworkPolicy",
    "PersistentVolume", "PersistentVolumeClaim", "PodDisruptionBudget", "PriorityClass", "ResourceQuota", "Role",
    "RoleBinding", "Secret", "Service", "ServiceAccount", "Status", "StorageClass",
))  # fmt: skip
NEVER_PREEMPTS = frozenset({"Never", "PreemptNever"})

_USUAL_PATHS = WorkloadPaths()
_ONE_BY_DEFAULT = ("Rollout", "ReplicationController")


class _PodClass(Struct, rename="camel"):
    priority_class_name: Any = None


def read_workload(workload: wire.Workload) -> Workload:
    spec = workload.spec or wire.WorkloadSpec()
    template, replicas = spec.template, spec.replicas
    needs, class_name = _read_template(template, workload.metadata.namespace or DEFAULT_NAMESPACE)
    return Workload(
        1 if replicas is None else replicas, needs, replicas is None, class_name, template_mistakes(template)
    )


def read_job(job: wire.Job) -> OtherWorkload:
    if not is_batch(job.api_version):
        raise InvalidInput("apiVersion: is not that of a Kubernetes Job")
    spec, conditions = job.spec or wire.JobSpec(), (job.status and job.status.conditions) or ()
    labelled_as = "" if read_flag(spec.manual_selector, "spec.manualSelector") else job.metadata.name
    needs, priority_class = _read_template(spec.template, job.metadata.namespace or DEFAULT_NAMESPACE, labelled_as)
    replicas = 1 if spec.parallelism is None else spec.parallelism
    is_finished = any(one.type in ("Complete", "Failed") and one.status in ("True", True) for one in conditions)
    return OtherWorkload(
        api_group(job.api_version),
        replicas if spec.completions is None else min(replicas, spec.completions),
        needs,
        priority_class=priority_class,
        is_finished=is_finished,
        is_suspended=read_flag(spec.suspend, "spec.suspend") and not is_finished,
        mistakes=template_mistakes(spec.template),
    )


def read_autoscaler(autoscaler: wire.HorizontalPodAutoscaler) -> Autoscaler:
    spec, namespace = autoscaler.spec, autoscaler.metadata.namespace or DEFAULT_NAMESPACE
    target = f"{spec.scale_target_ref.kind}/{namespace}/{spec.scale_target_ref.name}"
    return Autoscaler(target, 1 if spec.min_replicas is None else spec.min_replicas)


def read_priority_class(written: wire.PriorityClass) -> PriorityClass:
    return PriorityClass(written.value or 0, written.preemption_policy not in NEVER_PREEMPTS)


def read_class_name(written: object) -> str:
    return "" if written is None else str(written)


def api_group(api_version: str | None) -> str | None:
    return api_version.rpartition("/")[0] if api_version else None


def is_batch(api_version: str | None) -> bool:
    """Other projects have a kind that is named Job, too."""
    return "." not in (api_group(api_version) or "")


def read_custom(written: wire.CustomResource) -> CustomResource | None:
    """None unless it holds a pod template. That needs no configuration, so producers and the service agree on it."""
    spec, group = bytes(written.spec), api_group(written.api_version)
    if not may_hold_pod(spec):
        return None
    fields = decode_as(Any, spec, "spec")
    return CustomResource(group, spec) if _holds_pod(fields) or _template_of(written.kind, group, fields) else None


def may_hold_pod(written: bytes) -> bool:
    return b'"containers"' in written or b'"workloadRef"' in written


def count_custom(key: str, custom: CustomResource, paths: WorkloadPaths | None) -> OtherWorkload:
    """With no `paths`, it is read as a Deployment is."""
    kind, namespace, _ = key.split("/")
    fields, used = {"spec": decode_as(Any, custom.spec)}, paths or _USUAL_PATHS
    template, referred = _at(fields, used.template), _template_of(kind, custom.group, fields["spec"])
    if template is None and referred is None:
        return OtherWorkload(custom.group, problem=f"{used.template}: is not there" if paths else "")
    try:
        replicas = decode_as(wire.Replicas | None, msgspec.json.encode(_at(fields, used.replicas)), used.replicas)
        pod = decode_as(wire.PodTemplate | None, msgspec.json.encode(template), used.template)
        needs, priority_class = (None, "") if referred else _read_template(pod, namespace)
    except InvalidInput as error:
        return OtherWorkload(custom.group, problem=str(error).replace(_USUAL_PATHS.template, used.template, 1))
    is_unstated = replicas is None
    if is_unstated and (paths or kind in _ONE_BY_DEFAULT):
        replicas = 1
    template_of = f"{referred.kind}/{namespace}/{referred.name}" if referred else ""
    return OtherWorkload(custom.group, replicas, needs, is_unstated, priority_class, template_of)


def _read_template(template: wire.PodTemplate | None, namespace: str, job: str = "") -> tuple[Needs, str]:
    return read_pod_template(template, namespace, job), _shared_classes[b"" + template.spec] if template else ""


def _template_of(kind: str, group: str | None, spec: Any) -> wire.Reference | None:
    """An Argo Rollout may borrow its pod template. Other Rollouts have a `workloadRef` too, and run no pods."""
    if kind == "Rollout" and group in (None, "argoproj.io"):
        with suppress(msgspec.ValidationError):
            return msgspec.convert(_at(spec, "workloadRef"), wire.Reference)
    return None


def is_pod(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("containers"), list)


def _holds_pod(value: Any) -> bool:
    if isinstance(value, dict):
        return is_pod(value.get("spec")) or any(map(_holds_pod, value.values()))
    return isinstance(value, list) and any(map(_holds_pod, value))


def _at(value: Any, path: str) -> Any:
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _read_class(pod: bytes) -> str:
    return read_class_name(decode_as(_PodClass, pod).priority_class_name) if b"priorityClassName" in pod else ""


_shared_classes: SharedValues[bytes, str] = SharedValues(_read_class, len)
