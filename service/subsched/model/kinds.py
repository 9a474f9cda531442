"""The kinds of object: how each is named in a key, and which function reads it."""

import re
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from subsched.model import wire
from subsched.model.capacity import read_cluster, read_known_capacity, read_node, read_quota, read_rejection
from subsched.model.errors import InvalidInput
from subsched.model.names import DEFAULT_NAMESPACE, checked_name, qualified_name, quoted
from subsched.model.objects import Object
from subsched.model.operations import read_cordon, read_rebalance
from subsched.model.subscriptions import read_inventory, read_manifest, read_subscription, read_task
from subsched.model.workloads import PODLESS_KINDS, read_autoscaler, read_job, read_priority_class, read_workload

_UNVERSIONED = wire.Version()


class Naming(Struct, frozen=True):
    """One way of naming an object. `locate` gives its key without the kind; `spell` turns that back into fields."""

    shape: type
    form: str
    locate: Callable[[Any], tuple[str, wire.Version]]
    spell: Callable[[list[str]], dict[str, Any]]


class Kind(Struct, frozen=True):
    shape: type
    naming: Naming
    read: Callable[[Any], Object]
    aliases: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.shape.__name__


def _locate(written: Any) -> tuple[str, wire.Version]:
    """By its `metadata`, or by its own fields if it is flat."""
    named = getattr(written, "metadata", written)
    namespace, name = named.namespace or DEFAULT_NAMESPACE, named.name
    path = f"{namespace}/{name}"
    if not name or "/" in name or "/" in namespace or not path.isprintable():
        prefix = "" if named is written else "metadata."
        checked_name(namespace, f"{prefix}namespace")
        checked_name(name, f"{prefix}name")
    return path, named


def _locate_node(node: wire.NodeName) -> tuple[str, wire.Version]:
    return f"{qualified_name(node.cluster, 'cluster')}/{checked_name(node.name, 'name')}", node


def _locate_rejection(rejection: wire.RejectionName) -> tuple[str, wire.Version]:
    subscription = qualified_name(rejection.subscription, "subscription")
    return f"{subscription}/{qualified_name(rejection.cluster, 'cluster')}", _UNVERSIONED


def _locate_cluster(named: wire.ClusterName) -> tuple[str, wire.Version]:
    return qualified_name(named.cluster, "cluster"), _UNVERSIONED


def _locate_request(request: wire.RequestName) -> tuple[str, wire.Version]:
    return checked_name(request.name, "name"), _UNVERSIONED


def _locate_global(named: wire.GlobalName) -> tuple[str, wire.Version]:
    return checked_name(named.metadata.name, "metadata.name"), named.metadata


_FLAT = Naming(wire.Metadata, "NAMESPACE/NAME", _locate, lambda parts: {"namespace": parts[0], "name": parts[1]})
_NAMED = Naming(wire.Named, _FLAT.form, _locate, lambda parts: {"metadata": _FLAT.spell(parts)})
_NODE = Naming(
    wire.NodeName,
    "NAMESPACE/CLUSTER/NAME",
    _locate_node,
    lambda parts: {"cluster": "/".join(parts[:2]), "name": parts[2]},
)
_REJECTION = Naming(
    wire.RejectionName,
    "NAMESPACE/SUBSCRIPTION/NAMESPACE/CLUSTER",
    _locate_rejection,
    lambda parts: {"subscription": "/".join(parts[:2]), "cluster": "/".join(parts[2:])},
)
_OF_CLUSTER = Naming(wire.ClusterName, "NAMESPACE/CLUSTER", _locate_cluster, lambda parts: {"cluster": "/".join(parts)})
_REQUEST = Naming(wire.RequestName, "NAME", _locate_request, lambda parts: {"name": parts[0]})
_GLOBAL = Naming(wire.GlobalName, "NAME", _locate_global, lambda parts: {"metadata": {"name": parts[0]}})

KINDS = {
    kind.name: kind
    for kind in (
        Kind(wire.Subscription, _NAMED, read_subscription, ("sub",)),
        Kind(wire.ManagedCluster, _NAMED, read_cluster, ("cluster", "mcls")),
        Kind(wire.FeedInventory, _NAMED, read_inventory, ("feedinventories", "finv")),
        Kind(wire.Deployment, _NAMED, read_workload, ("deploy",)),
        Kind(wire.StatefulSet, _NAMED, read_workload, ("sts",)),
        Kind(wire.ReplicaSet, _NAMED, read_workload, ("rs",)),
        Kind(wire.Manifest, _NAMED, read_manifest),
        Kind(wire.FleetQuota, _NAMED, read_quota, ("quota",)),
        Kind(wire.Node, _NODE, read_node),
        Kind(wire.Task, _FLAT, read_task),
        Kind(wire.Rejection, _REJECTION, read_rejection),
        Kind(wire.Cordon, _OF_CLUSTER, read_cordon),
        Kind(wire.Rebalance, _REQUEST, read_rebalance),
        Kind(wire.KnownCapacity, _OF_CLUSTER, read_known_capacity),
    )
}
# Producers sent these while they were skipped, under any key and in any form. So, like custom ones, none is refused.
LENIENT_KINDS = {
    kind.name: kind
    for kind in (
        Kind(wire.Job, _NAMED, read_job),
        Kind(wire.HorizontalPodAutoscaler, _NAMED, read_autoscaler, ("hpa",)),
        Kind(wire.PriorityClass, _GLOBAL, read_priority_class, ("priorityclasses", "pc")),
    )
}
ALL_KINDS = KINDS | LENIENT_KINDS
_NAMES_BY_WORD = {
    word + plural: name
    for name, kind in ALL_KINDS.items()
    for word in (name.lower(), *kind.aliases)
    for plural in ("", "s")
} | {name.lower() + plural: name for name in ("Rollout", "CronJob", "DaemonSet") for plural in ("", "s")}
_CUSTOM_KIND = re.compile(r"[A-Z][A-Za-z0-9]{0,62}")


def is_custom(kind: str) -> bool:
    """Whether objects of a kind that has no reader are kept, if they hold a pod template."""
    return kind not in ALL_KINDS and kind not in PODLESS_KINDS and kind != "Pod" and bool(_CUSTOM_KIND.fullmatch(kind))


def naming_of(kind: str) -> Naming:
    return ALL_KINDS[kind].naming if kind in ALL_KINDS else _NAMED


def canonical_kind(word: str) -> str:
    """The kind that a person means by `subscriptions`, `cluster`, `sts` or `CloneSet.apps.kruise.io`."""
    kind, _, group = word.partition(".")
    if group and is_custom(kind):
        return kind
    if word.lower() not in _NAMES_BY_WORD:
        raise InvalidInput(f"{quoted(word)} is not one of the kinds {', '.join(ALL_KINDS)}, Rollout or Kind.group")
    return _NAMES_BY_WORD[word.lower()]
