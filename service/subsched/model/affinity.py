"""Reads a pod's `affinity`. What cannot be read or honoured is named as having no effect, and never refused."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from subsched.model import wire
from subsched.model.errors import InvalidInput
from subsched.model.names import printable
from subsched.model.objects import Labels, NodeTerm, Selector
from subsched.model.values import NODE_NAME_FIELD, read_selector

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
HOSTNAME_LABEL = "kubernetes.io/hostname"
NAMESPACE_LABEL = "kubernetes.io/metadata.name"  # the one label that every namespace is known to have
REVISION_LABELS = frozenset(("pod-template-hash", "controller-revision-hash"))  # a controller adds one to its pods

Read = TypeVar("Read")


class Pod(Struct, frozen=True):
    """What an anti-affinity's selectors see of a feed's own pods."""

    namespace: str
    labels: Labels


class Affinity(Struct, frozen=True):
    terms: tuple[NodeTerm, ...] | None = None
    one_to_a_node: bool = False
    ignored: tuple[str, ...] = ()  # fields, from `affinity` on


class _NodeTerm(wire.Wire, forbid_unknown_fields=True):
    match_expressions: list[wire.Comparison] | None = None
    match_fields: list[wire.Expression] | None = None


class _NodeSelector(wire.Wire):
    node_selector_terms: list[_NodeTerm]


class _PodTerm(wire.Wire):
    topology_key: str
    label_selector: wire.LabelSelector | None = None
    namespaces: list[str] | None = None
    namespace_selector: wire.LabelSelector | None = None
    mismatch_label_keys: list[str] | None = None


def job_labels(name: str) -> Labels:
    """What Kubernetes adds to a Job's pods. Each cluster gives it another uid, which no selector can spell."""
    values = {"job-name": name, "controller-uid": "(uid)"}
    return {prefix + key: value for key, value in values.items() for prefix in ("", "batch.kubernetes.io/")}


def read_affinity(affinity: dict[str, Any], pod: Pod | None, *, is_pinned: bool) -> Affinity:
    """`pod` is None where there is no template. A pod that `is_pinned` by `nodeName` meets no anti-affinity."""
    of_nodes, of_pods = affinity.get("nodeAffinity"), affinity.get("podAntiAffinity")
    terms = _leniently(_node_terms, _required(of_nodes))
    ignored = _unused("nodeAffinity", of_nodes, is_read=terms is not None)
    ignored += _unused("podAffinity", affinity.get("podAffinity"), is_read=False)

    required = _required(of_pods)
    written = required if isinstance(required, list) and not is_pinned else []
    selectors = [_leniently(lambda term: _selector_of_own_pods(term, pod), term) for term in written]
    one_to_a_node = any(selector is not None for selector in selectors)
    ignored += _unused("podAntiAffinity", of_pods, is_read=one_to_a_node)
    for index, selector in enumerate(selectors if one_to_a_node else ()):
        if selector is None or _reaches_other_pods(selector, pod):
            ignored.append(f"affinity.podAntiAffinity.{REQUIRED}[{index}]{' for other pods' * (selector is not None)}")
    return Affinity(terms, one_to_a_node, tuple(ignored))


def _required(part: Any) -> Any:
    return part.get(REQUIRED) if isinstance(part, dict) else None


def _leniently(read: Callable[[Any], Read | None], written: Any) -> Read | None:
    try:
        return read(written) if written else None
    except (msgspec.ValidationError, InvalidInput):
        return None


def _unused(name: str, part: Any, *, is_read: bool) -> list[str]:
    if is_read:
        return [f"affinity.{name}.{printable(key)}" for key, value in part.items() if value and key != REQUIRED]
    return [f"affinity.{name}"] if part else []


def _node_terms(written: Any) -> tuple[NodeTerm, ...] | None:
    terms = [
        NodeTerm(
            read_selector(wire.Preference(match_expressions=term.match_expressions), ""),
            read_selector(wire.LabelSelector(match_expressions=term.match_fields), ""),
        )
        for term in msgspec.convert(written, _NodeSelector).node_selector_terms
    ]
    are_names = all(rule.key == NODE_NAME_FIELD and rule.values for term in terms for rule in term.names)
    return tuple(terms) if are_names else None


def _selector_of_own_pods(written: Any, pod: Pod | None) -> Selector | None:
    """None unless the term keeps a feed's own pods on different nodes."""
    term = msgspec.convert(written, _PodTerm)
    if term.topology_key != HOSTNAME_LABEL or not _covers_own_namespace(term, pod):
        return None
    selector = None if term.label_selector is None else read_selector(term.label_selector, "")
    if pod is None:  # there are no labels to go by, and this is what such a term is nearly always for
        return None if term.mismatch_label_keys else selector or ()
    if any(key in pod.labels or key in REVISION_LABELS for key in term.mismatch_label_keys or ()):
        return None
    return selector if selector is not None and all(rule.admits(pod.labels) for rule in selector) else None


def _covers_own_namespace(term: _PodTerm, pod: Pod | None) -> bool:
    if pod is not None and pod.namespace in (term.namespaces or ()):
        return True
    if term.namespace_selector is None:
        return not term.namespaces
    selector = read_selector(term.namespace_selector, "")
    return all(pod and rule.key == NAMESPACE_LABEL and rule.admits({rule.key: pod.namespace}) for rule in selector)


def _reaches_other_pods(selector: Selector, pod: Pod | None) -> bool:
    """Whether that is plain to see: it asks for no label to have one certain value."""
    is_specific = any(rule.operator == "In" and len(rule.values) == 1 for rule in selector)
    return not is_specific and (pod is not None or bool(selector))
