"""`-n NS`: whatever an object would have in the namespace `default`, for want of naming one, is in NS instead.

The source is written anew, since that is what is sent.
"""

import msgspec

from subsched.model import wire
from subsched.model.decode import decode_document
from subsched.model.errors import InvalidInput
from subsched.model.kinds import naming_of
from subsched.model.names import printable, quoted
from subsched.model.objects import Event
from subsched.model.written import Fields, fields_of, items_of, text_of, unwrapped

# These belong to the whole fleet, so files may hold them beside the objects of any one team.
_OF_THE_FLEET = frozenset({"ManagedCluster", "Manifest"})
# Kubernetes' and Clusternet's kinds that have no namespace, besides those whose name begins with "Cluster".
_CLUSTER_SCOPED = frozenset(
    {
        *("Namespace", "Node", "PersistentVolume", "ComponentStatus", "CustomResourceDefinition", "APIService"),
        *("PriorityClass", "RuntimeClass", "IngressClass", "GatewayClass", "DeviceClass", "ResourceSlice"),
        *("StorageClass", "CSIDriver", "CSINode", "VolumeAttachment", "VolumeAttributesClass", "VolumeSnapshotClass"),
        *("MutatingWebhookConfiguration", "MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding"),
        *("ValidatingWebhookConfiguration", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"),
        *("FlowSchema", "PriorityLevelConfiguration", "CertificateSigningRequest", "IPAddress", "ServiceCIDR"),
        *("PodSecurityPolicy", "Globalization"),
    }
)


def in_namespace(event: Event, namespace: str, *, only: bool) -> Event:
    """With `only`, a team's object that states another namespace is refused. Without, it is left as it is."""
    kind = event.key.partition("/")[0]
    envelope, fields = unwrapped(event.source)
    shape = naming_of(kind).shape
    if shape in (wire.NodeName, wire.ClusterName, wire.RejectionName):
        fields["cluster"] = _qualified(text_of(fields["cluster"]), namespace)
        if shape is wire.RejectionName:
            fields["subscription"] = _qualified(text_of(fields["subscription"]), namespace)
    elif kind == "Rebalance" and text_of(fields.get("namespace")) == "" and _has_list(fields, "subscriptions"):
        fields["subscriptions"] = [_qualified(text_of(name), namespace) for name in items_of(fields["subscriptions"])]
    elif _is_cluster_scoped(kind):
        return event
    else:
        named = fields_of(fields["metadata"]) if shape is wire.Named else fields
        if (stated := text_of(named.get("namespace"))) not in ("", namespace) and kind not in _OF_THE_FLEET:
            if only:
                what = printable(event.key.replace("/", " ", 1))
                raise InvalidInput(f"{what}: its namespace is {quoted(stated)}, and -n gives {quoted(namespace)}")
            return event
        named["namespace"] = stated or namespace
        if named is not fields:
            fields["metadata"] = named
        if event.object is not None:
            _fill_references(kind, fields, namespace)
    [moved] = decode_document(msgspec.json.encode(fields if envelope is None else envelope | {"object": fields}))
    return moved


def _fill_references(kind: str, fields: Fields, namespace: str) -> None:
    if kind == "Manifest":
        template = fields["template"] = fields_of(fields["template"])
        template["metadata"] = _filled(fields_of(template["metadata"]), text_of(template["kind"]), namespace)
    elif kind in ("Subscription", "FeedInventory") and (spec := fields_of(fields.get("spec"))):
        fields["spec"] = spec
        renamed = _fill_feeds(spec, "feeds", namespace)
        if kind == "Subscription" and (status := fields_of(fields.get("status"))):
            fields["status"] = status
            _fill_status(status, renamed, namespace)


def _fill_status(status: Fields, renamed: dict[str, str], namespace: str) -> None:
    _fill_feeds(status, "aggregatedStatuses", namespace)
    if replicas := fields_of(status.get("replicas")):
        status["replicas"] = {renamed.get(feed, feed): counts for feed, counts in replicas.items()}
    if clusters := items_of(status.get("bindingClusters")):
        status["bindingClusters"] = [_qualified(text_of(name), namespace) for name in clusters]


def _fill_feeds(fields: Fields, name: str, namespace: str) -> dict[str, str]:
    """Gives the new key of each feed that had no namespace, by its old one."""
    renamed, feeds = {}, [fields_of(feed) for feed in items_of(fields.get(name))]
    for index, feed in enumerate(feeds):
        version, kind, feed_name = (text_of(feed.get(part)) for part in ("apiVersion", "kind", "name"))
        feeds[index] = _filled(feed, kind, namespace)
        if feeds[index] is not feed:
            renamed[f"{version}/{kind}/{feed_name}"] = f"{version}/{kind}/{namespace}/{feed_name}"
    if renamed:
        fields[name] = feeds
    return renamed


def _filled(named: Fields, kind: str, namespace: str) -> Fields:
    if text_of(named.get("namespace")) or _is_cluster_scoped(kind):
        return named
    return named | {"namespace": namespace}


def _is_cluster_scoped(kind: str) -> bool:
    return kind in _CLUSTER_SCOPED or kind.startswith("Cluster")


def _has_list(fields: Fields, name: str) -> bool:
    return bytes(fields.get(name, b"")).startswith(b"[")


def _qualified(name: str, namespace: str) -> str:
    return name if "/" in name or not name else f"{namespace}/{name}"
