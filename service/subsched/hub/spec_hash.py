"""`status.specHash` as Clusternet's scheduler works it out. With the same value, going back to it moves nothing.

It is 32-bit FNV-1a over a listing of the bytes of the spec as Go writes it in JSON: fields in the order of their
declaration, maps by key, and most empty fields left out.
"""

from typing import Any, NamedTuple

import msgspec

FNV_OFFSET, FNV_PRIME = 0x811C9DC5, 0x01000193
GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


class Always(NamedTuple):
    """A field that is written even when it is empty."""

    empty: object
    fields: "Fields | None" = None


class Pointer(NamedTuple):
    """A field that is left out only when it is absent."""

    fields: "Fields | None" = None


class Omitted(NamedTuple):
    """A field that is left out when it is empty."""

    fields: "Fields | None" = None


Fields = dict[str, Always | Pointer | Omitted]  # of a struct, or of each item of a list

_TEXT = Always("")
_REQUIREMENT: Fields = {"key": _TEXT, "operator": _TEXT, "values": Omitted()}
_SELECTOR: Fields = {"matchLabels": Omitted(), "matchExpressions": Omitted(_REQUIREMENT)}
_TERM: Fields = {"matchExpressions": Omitted(_REQUIREMENT), "matchFields": Omitted(_REQUIREMENT)}
_TOPOLOGY: Fields = {
    "maxSkew": Always(0),
    "topologyKey": _TEXT,
    "whenUnsatisfiable": _TEXT,
    "labelSelector": Pointer(_SELECTOR),
    "minDomains": Pointer(),
    "nodeAffinityPolicy": Pointer(),
    "nodeTaintsPolicy": Pointer(),
    "matchLabelKeys": Omitted(),
}
_DYNAMIC: Fields = {
    "strategy": _TEXT,
    "topologySpreadConstraints": Omitted(_TOPOLOGY),
    "preferredClusters": Omitted({"weight": Always(0), "preference": Always({}, _TERM)}),
    "minClusters": Pointer(),
    "maxClusters": Pointer(),
}
_SUBSCRIBER: Fields = {
    "clusterAffinity": Always(None, _SELECTOR),
    "weight": Omitted(),
    "subGroupStrategy": Pointer({"minClusters": Omitted()}),
}
_TOLERATION: Fields = {
    "key": Omitted(),
    "operator": Omitted(),
    "value": Omitted(),
    "effect": Omitted(),
    "tolerationSeconds": Pointer(),
}
_SPEC: Fields = {
    "schedulerName": Omitted(),
    "schedulingBySubGroup": Pointer(),
    "schedulingStrategy": Omitted(),
    "dividingScheduling": Pointer({"type": _TEXT, "dynamicDividing": Pointer(_DYNAMIC)}),
    "priority": Pointer(),
    "preemptionPolicy": Pointer(),
    "subscribers": Always(None, _SUBSCRIBER),
    "clusterTolerations": Omitted(_TOLERATION),
    "feeds": Always(None, {"kind": _TEXT, "apiVersion": _TEXT, "namespace": Omitted(), "name": _TEXT}),
}


def spec_hash(spec: object) -> int:
    written = msgspec.json.encode(_as_go(spec, _SPEC)).decode().translate(GO_ESCAPES).encode()
    digest = FNV_OFFSET
    for byte in f"([]uint8)[{' '.join(map(str, written))}]".encode():
        digest = (digest ^ byte) * FNV_PRIME & 0xFFFFFFFF
    return digest


def _as_go(value: Any, fields: Fields | None) -> Any:
    if isinstance(value, list):
        return [_as_go(item, fields) for item in value]
    if not isinstance(value, dict):
        return value
    if fields is None:
        return dict(sorted(value.items()))
    written = {}
    for name, field in fields.items():
        given = value.get(name)
        if isinstance(field, Always):
            written[name] = _as_go(field.empty if given is None else given, field.fields)
        elif given or (given is not None and isinstance(field, Pointer)):
            written[name] = _as_go(given, field.fields)
    return written
