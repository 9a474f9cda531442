"""The kinds that the bridge reads, the rights that it needs, and checking both before it starts."""

from collections.abc import Iterable, Iterator
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

import msgspec

from subsched.hub.api import Api, Refused
from subsched.model.brackets import cut_to_depth
from subsched.model.limits import MAX_NESTING
from subsched.runtime.bridging import BridgeError

Shape = TypeVar("Shape")

LEASE_NAMESPACE = "clusternet-system"
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Resource(NamedTuple):
    kind: str
    plural: str
    group: str
    version: str
    is_optional: bool = False

    @property
    def name(self) -> str:
        return f"{self.plural}.{self.group}".removesuffix(".")

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}"

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.version}"
        return "/".join(filter(None, (root, namespace and f"namespaces/{namespace}", self.plural, name)))


CLUSTERS = Resource("ManagedCluster", "managedclusters", "clusters.clusternet.io", "v1beta1")
SUBSCRIPTIONS = Resource("Subscription", "subscriptions", "apps.clusternet.io", "v1alpha1")
INVENTORIES = Resource("FeedInventory", "feedinventories", "apps.clusternet.io", "v1alpha1")
MANIFESTS = Resource("Manifest", "manifests", "apps.clusternet.io", "v1alpha1")
QUOTAS = Resource("FleetQuota", "fleetquotas", "subsched.io", "v1alpha1", is_optional=True)
LEASES = Resource("Lease", "leases", "coordination.k8s.io", "v1")
EVENTS = Resource("Event", "events", "", "v1")
WATCHED = CLUSTERS, SUBSCRIPTIONS, INVENTORIES, MANIFESTS, QUOTAS


class Right(NamedTuple):
    verb: str
    resource: Resource
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        named = f" {self.name}" * bool(self.name) + f" in {self.namespace}" * bool(self.namespace)
        return f"{self.verb} {self.resource.name}{self.subresource and '/'}{self.subresource}{named}"


def rights_to_serve(watched: Iterable[Resource], lease: str, *, writes_cordons: bool) -> Iterator[Right]:
    yield from (Right(verb, resource) for resource in watched for verb in ("list", "watch"))
    yield Right("patch", SUBSCRIPTIONS, "status")
    yield Right("create", EVENTS)
    yield Right("create", LEASES, namespace=LEASE_NAMESPACE)
    yield from (Right(verb, LEASES, namespace=LEASE_NAMESPACE, name=lease) for verb in ("get", "update"))
    if writes_cordons:
        yield Right("patch", CLUSTERS)


def answer_as(shape: type[Shape], api: Api, body: bytes) -> Shape:
    try:
        try:
            return msgspec.json.decode(body, type=shape)
        except RecursionError:  # one object of a page must not cost the others
            return msgspec.json.decode(cut_to_depth(body, MAX_NESTING), type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise BridgeError(f"{api.server} does not answer as a Kubernetes API server does") from None


class _Discovery(msgspec.Struct):
    resources: list[dict[str, Any]]


async def is_installed(api: Api, resource: Resource) -> bool:
    """Discovery needs no right, so it tells a missing CRD from a missing right."""
    try:
        body = await api.call(f"describe {resource.api_version}", "GET", f"/apis/{resource.api_version}")
    except Refused as error:
        if error.status == HTTPStatus.NOT_FOUND:
            return False
        raise
    return any(one.get("name") == resource.plural for one in answer_as(_Discovery, api, body).resources)


async def installed(api: Api) -> list[Resource]:
    """Those that are watched. Raises BridgeError if one that is needed is missing."""
    found = [resource for resource in WATCHED if await is_installed(api, resource)]
    if missing := [one.name for one in WATCHED if one not in found and not one.is_optional]:
        raise BridgeError(f"{api.server} is not a Clusternet hub: it has no CRD {', '.join(missing)}")
    return found


class _Review(msgspec.Struct):
    status: dict[str, Any]


async def check_rights(api: Api, rights: Iterable[Right]) -> None:
    missing = []
    for right in rights:
        attributes = right._asdict() | {"resource": right.resource.plural, "group": right.resource.group}
        body = await api.call("review its rights", "POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
        if not answer_as(_Review, api, body).status.get("allowed"):
            missing.append(str(right))
    if missing:
        raise BridgeError(f"the hub at {api.server} does not let this user {', '.join(missing)}: see deploy/hub.yaml")
