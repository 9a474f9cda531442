"""Reads this scheduler's own settings of a subscription: `spec.policy`, and the annotation `subsched/policy`."""

from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from subsched.model import wire
from subsched.model.brackets import find_end
from subsched.model.errors import InvalidInput
from subsched.model.objects import Policy, Strategy, Subscription
from subsched.model.sharing import SharedValues
from subsched.model.typed_json import decode_as
from subsched.model.values import read_flag

_FIELD, _ANNOTATION = "spec.policy", "metadata.annotations.subsched/policy"


def with_own_policy(subscription: Subscription, written: bytes, annotation: Any) -> Subscription:
    """Where both give a key, `spec.policy` holds."""
    annotated = annotation.encode() if isinstance(annotation, str) else msgspec.json.encode(annotation)
    own = _shared_settings[written, annotated.strip()]
    bounds = own.replicas_per_cluster or wire.ReplicasPerCluster()
    settings = own.moves, own.surge_percent, bounds.min or 0, bounds.max or 0, bool(own.gang)
    policy = _shared_policies[subscription.policy, *settings]
    return replace(
        subscription, policy=policy, apart_group=own.apart_group or "", together_group=own.together_group or ""
    )


class _Settings(wire.SubscriptionPolicy, eq=False):
    """Compared by identity, so that the cache can hash it."""


def _read_settings(sources: tuple[bytes, bytes]) -> _Settings:
    settings = _read_one(sources[1], _ANNOTATION) | _read_one(sources[0], _FIELD)
    return _Settings(**settings)


def _read_one(written: bytes, field: str) -> dict[str, Any]:
    try:
        if written.startswith((b"{", b"[")):
            find_end(written)
        own = decode_as(wire.SubscriptionPolicy | None, written, field) or wire.SubscriptionPolicy()
    except InvalidInput as error:
        raise InvalidInput(str(error) if str(error).startswith(field) else f"{field}: {error}") from None
    if (bounds := own.replicas_per_cluster) and bounds.min and bounds.max and bounds.min > bounds.max:
        raise InvalidInput(f"{field}.replicasPerCluster.min: {bounds.min} is above max, {bounds.max}")
    if own.gang is not None:
        own.gang = read_flag(own.gang, f"{field}.gang")
    return {name: value for name, value in asdict(own).items() if value is not None}


def _with_settings(parts: tuple[Policy, Any, int | None, int, int, bool]) -> Policy:
    policy, moves, surge_percent, fewest, most, gang = parts
    policy = replace(policy, moves=moves, surge_percent=surge_percent, gang=gang)
    unused: tuple[str, ...] = ()
    if policy.strategy is Strategy.REPLICATION:
        unused = (f"{_FIELD}.replicasPerCluster",) * bool(fewest or most)
        fewest = most = 0
    elif policy.strategy is Strategy.BINPACK:
        unused, fewest = (f"{_FIELD}.replicasPerCluster.min",) * bool(fewest), 0
    return replace(policy, min_per_cluster=fewest, max_per_cluster=most, ignored=policy.ignored + unused)


_shared_settings = SharedValues(_read_settings, lambda sources: sum(map(len, sources)))
_shared_policies = SharedValues(_with_settings, lambda parts: len(repr(parts)))
