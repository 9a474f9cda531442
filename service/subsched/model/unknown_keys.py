"""Finds the keys under a `spec` that nobody defines, which are most likely typos. The service never asks."""

from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec
from msgspec import Raw, Struct

from subsched.model import wire
from subsched.model.names import printable
from subsched.model.objects import Event, FeedInventory, Quota, Subscription
from subsched.model.written import fields_of, items_of, unwrapped

# What a mapping may hold, or each mapping in a list. Where it is empty, any key will do, as among labels.
Keys = dict[str, "Keys"]

_MAX_COMPARED_CHARACTERS = 64
_CLOSE_ELSEWHERE = 0.9  # how alike a key of another level must be: among so many, some are alike by chance


def _keys(*plain: str, **nested: Keys) -> Keys:
    return {name: {} for name in plain} | nested


# What Kubernetes and Clusternet define, where `wire` does not spell it out.
_REQUIREMENT = _keys("key", "operator", "values")
_SELECTOR = _keys("matchLabels", matchExpressions=_REQUIREMENT)
_NODE_TERM = _keys(matchExpressions=_REQUIREMENT, matchFields=_REQUIREMENT)
_POD_TERM = _keys(
    *("namespaces", "topologyKey", "matchLabelKeys", "mismatchLabelKeys"),
    labelSelector=_SELECTOR,
    namespaceSelector=_SELECTOR,
)
_POD_AFFINITY = _keys(
    requiredDuringSchedulingIgnoredDuringExecution=_POD_TERM,
    preferredDuringSchedulingIgnoredDuringExecution=_keys("weight", podAffinityTerm=_POD_TERM),
)
_NODE_AFFINITY = _keys(
    requiredDuringSchedulingIgnoredDuringExecution=_keys(nodeSelectorTerms=_NODE_TERM),
    preferredDuringSchedulingIgnoredDuringExecution=_keys("weight", preference=_NODE_TERM),
)
_UNREAD: dict[type, Keys] = {
    wire.LabelSelector: _NODE_TERM,
    wire.Preference: _NODE_TERM,
    wire.TopologySpreadConstraint: _keys(labelSelector=_SELECTOR),
    wire.ResourceRequirements: _keys(claims=_keys("name", "request")),
    wire.Feed: _keys("replicaJsonPath"),
}


class UnknownKey(NamedTuple):
    path: str  # as in spec.feeds[0].replicas
    advice: str

    def __str__(self) -> str:
        return f"{self.path}: is an unknown key; {self.advice}"


def unknown_keys(events: list[Event]) -> list[tuple[Event, list[UnknownKey]]]:
    """Those that have any. Nearly every object has none, which one typed pass over its source proves."""
    found = []
    for event in events:
        if decode_strictly := _STRICT_DECODERS.get(type(event.object)):
            try:
                decode_strictly(event.source)
            except msgspec.DecodeError:
                keys, (_, fields) = _SPEC_KEYS[type(event.object)], unwrapped(event.source)
                is_task = event.key.startswith("Task/")  # which is read as a subscription, and has no spec
                if not is_task and (unknown := list(_unknown(fields.get("spec"), keys, "spec", keys))):
                    found.append((event, unknown))
    return found


@cache
def _keys_of(shape: Any) -> Keys:
    if isinstance(shape, type) and issubclass(shape, Struct):
        read = {field.encode_name: _keys_of(field.type) for field in msgspec.structs.fields(shape)}
        return _merged(read, _unread_in(shape))
    if get_origin(shape) is dict:
        return {}
    parts = get_args(shape)[: 2 if get_origin(shape) is Annotated else None]
    return {name: keys for part in parts for name, keys in _keys_of(part).items()}


def _unread_in(shape: type) -> Keys:
    if shape is wire.ReplicaRequirements:
        affinity = _keys(nodeAffinity=_NODE_AFFINITY, podAffinity=_POD_AFFINITY, podAntiAffinity=_POD_AFFINITY)
        return _keys(affinity=affinity, topologySpreadConstraints=_keys_of(wire.TopologySpreadConstraint))
    return _UNREAD.get(shape, {})


def _merged(one: Keys, other: Keys) -> Keys:
    return {name: _merged(one.get(name, {}), other.get(name, {})) for name in one | other}


def _strict_decoder(keys: Keys) -> msgspec.json.Decoder[Any]:
    spec = ("spec", _strict_type(keys), None)
    inner = msgspec.defstruct("Object", [spec], gc=False)
    return msgspec.json.Decoder(msgspec.defstruct("Document", [spec, ("object", inner | None, None)], gc=False))


def _strict_type(keys: Keys) -> Any:
    if not keys:
        return Raw
    fields = [(name, _strict_type(inner), None) for name, inner in keys.items()]
    mapping = msgspec.defstruct("Mapping", fields, forbid_unknown_fields=True, gc=False)
    return mapping | list[mapping] | None  # type: ignore[valid-type]


def _unknown(written: Raw | None, keys: Keys, path: str, spec_keys: Keys) -> Iterator[UnknownKey]:
    if written and memoryview(written)[0] == ord("["):
        for index, item in enumerate(items_of(written)):
            yield from _unknown(item, keys, f"{path}[{index}]", spec_keys)
        return
    for name, value in fields_of(written).items():
        if name not in keys:
            yield UnknownKey(f"{path}.{printable(name)}", _advice(name, keys, spec_keys))
        elif keys[name]:
            yield from _unknown(value, keys[name], f"{path}.{name}", spec_keys)


def _advice(name: str, keys: Keys, spec_keys: Keys) -> str:
    compared = name[:_MAX_COMPARED_CHARACTERS].lower()
    nearest = _nearest(compared, tuple(keys))
    if nearest and nearest.lower().startswith(name.lower()):
        return f"did you mean {nearest}?"
    homes = list(_paths_to(name, spec_keys, "spec"))
    if len(homes) == 1:  # spelled right, and indented wrongly
        return f"did you mean {homes[0]}?"
    if nearest:
        return f"did you mean {nearest}?"
    elsewhere = _nearest(compared, tuple(_names_in(spec_keys)), _CLOSE_ELSEWHERE)
    homes = list(_paths_to(elsewhere or name, spec_keys, "spec"))
    return f"did you mean {homes[0]}?" if len(homes) == 1 else f"the keys here are {', '.join(keys)}"


def _names_in(keys: Keys) -> Iterator[str]:
    for name, inner in keys.items():
        yield name
        yield from _names_in(inner)


@lru_cache(1024)
def _nearest(name: str, known: tuple[str, ...], cutoff: float = 0.6) -> str | None:
    by_lower_case = {one.lower(): one for one in known}
    close = get_close_matches(name, by_lower_case, cutoff=cutoff)
    return by_lower_case[min(close, key=lambda one: name not in one)] if close else None


def _paths_to(name: str, keys: Keys, path: str) -> Iterator[str]:
    if name in keys:
        yield f"{path}.{name}"
    for step, inner in keys.items():
        if inner:
            yield from _paths_to(name, inner, f"{path}.{step}")


_SPEC_KEYS: dict[type, Keys] = {
    Subscription: _keys_of(wire.SubscriptionSpec),
    FeedInventory: _keys_of(wire.InventorySpec),
    Quota: _keys_of(wire.QuotaSpec),
}
_STRICT_DECODERS = {kind: _strict_decoder(keys).decode for kind, keys in _SPEC_KEYS.items()}
