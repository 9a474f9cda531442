"""Reads a subscription's `Policy`: which clusters it accepts, and how it is divided between them."""

from collections.abc import Iterator
from typing import Any

import msgspec

from subsched.model import wire
from subsched.model.errors import InvalidInput
from subsched.model.objects import Policy, Preference, Strategy, Subscriber, TopologySpread
from subsched.model.sharing import SharedValues
from subsched.model.typed_json import decode_as
from subsched.model.values import read_flag, read_selector, read_tolerations

# schedulerName, schedulingStrategy, schedulingBySubGroup, and the JSON of dividingScheduling, subscribers and
# clusterTolerations, joined by a byte that JSON cannot hold.
Written = tuple[str | None, str | None, wire.Flag, bytes]
PART_SEPARATOR = b"\0"

_DIVIDING = "spec.dividingScheduling"
_DYNAMIC = f"{_DIVIDING}.dynamicDividing"
_TOLERATIONS = "spec.clusterTolerations"
_SUBSCRIBERS = "spec.subscribers"


def _read_policy(written: Written) -> Policy:
    scheduler_name, scheduling_strategy, by_sub_group, parts = written
    dividing_json, subscribers_json, tolerations_json = parts.split(PART_SEPARATOR)
    dividing = decode_as(wire.DividingScheduling | None, dividing_json, _DIVIDING) or wire.DividingScheduling()
    subscribers = decode_as(wire.Subscribers, subscribers_json, _SUBSCRIBERS) or []
    tolerations = read_tolerations(decode_as(wire.Tolerations, tolerations_json, _TOLERATIONS), _TOLERATIONS)
    by_sub_group = read_flag(by_sub_group, "spec.schedulingBySubGroup")
    dynamic = dividing.dynamic_dividing or wire.DynamicDividing()
    limits = _read_limits(dynamic)  # a contradiction is refused even where it would have no effect

    ignored: list[str] = []
    if scheduling_strategy != "Dividing":
        strategy, limits = Strategy.REPLICATION, {}
        ignored += [_DIVIDING] * (dividing != wire.DividingScheduling())
    elif dividing.type != "Dynamic":
        strategy, limits = Strategy.STATIC, {}
        ignored += [_DYNAMIC] * (dynamic != wire.DynamicDividing())
    else:
        strategy = Strategy(dynamic.strategy or "Spread")
        ignored += _ignored_in_limits(dynamic)
    weighted = strategy is Strategy.STATIC
    ignored += _ignored_in_subscribers(subscribers, weighted, by_sub_group)
    if any(one.seconds is not None and one.effect not in (None, "NoExecute") for one in tolerations):
        ignored.append(f"{_TOLERATIONS}[].tolerationSeconds")
    return Policy(
        strategy,
        tuple([_read_subscriber(one, index, weighted, by_sub_group) for index, one in enumerate(subscribers)]),
        tolerations,
        scheduler_name or "default",
        ignored=tuple(dict.fromkeys(ignored)),
        **limits,
    )


def _read_subscriber(subscriber: wire.Subscriber, index: int, weighted: bool, by_sub_group: bool) -> Subscriber:
    field = f"{_SUBSCRIBERS}[{index}].clusterAffinity"
    # Guessing "every cluster" would turn a misspelled key into a rollout to the whole fleet.
    if subscriber.cluster_affinity is None:
        raise InvalidInput(f"{field}: is required; {{}} selects every cluster")
    group = subscriber.sub_group_strategy
    return Subscriber(
        read_selector(subscriber.cluster_affinity, field),
        weight=(subscriber.weight or 0) if weighted else 0,
        keep_clusters=(group.min_clusters or 0) if group and by_sub_group else 0,
    )


def _read_limits(dynamic: wire.DynamicDividing) -> dict[str, Any]:
    """The fields of `Policy` that only Spread and Binpack have."""
    fewest, most = dynamic.min_clusters or 0, dynamic.max_clusters or 0
    if fewest > most > 0:
        raise InvalidInput(f"{_DYNAMIC}.minClusters: {fewest} is above maxClusters, {most}")
    preferences = [
        Preference(
            read_selector(term.preference, f"{_DYNAMIC}.preferredClusters[{index}].preference"),
            1 if term.weight is None else term.weight,
        )
        for index, term in enumerate(dynamic.preferred_clusters or ())
    ]
    topology = [
        TopologySpread(one.topology_key, one.max_skew or 1, required=one.when_unsatisfiable != "ScheduleAnyway")
        for one in dynamic.topology_spread_constraints or ()
    ]
    return {"min_clusters": fewest, "max_clusters": most, "preferences": (*preferences,), "topology": (*topology,)}


def _ignored_in_limits(dynamic: wire.DynamicDividing) -> Iterator[str]:
    if any(term.preference.match_fields for term in dynamic.preferred_clusters or ()):
        yield f"{_DYNAMIC}.preferredClusters[].preference.matchFields"
    for constraint in dynamic.topology_spread_constraints or ():
        for name, value in msgspec.to_builtins(constraint).items():
            if value and name not in ("topologyKey", "maxSkew", "whenUnsatisfiable"):
                yield f"{_DYNAMIC}.topologySpreadConstraints[].{name}"


def _ignored_in_subscribers(subscribers: list[wire.Subscriber], weighted: bool, by_sub_group: bool) -> Iterator[str]:
    for subscriber in subscribers:
        if subscriber.weight and not weighted:
            yield f"{_SUBSCRIBERS}[].weight"
        if subscriber.sub_group_strategy and subscriber.sub_group_strategy.min_clusters and not by_sub_group:
            yield f"{_SUBSCRIBERS}[].subGroupStrategy"
        if subscriber.cluster_affinity and subscriber.cluster_affinity.match_fields:
            yield f"{_SUBSCRIBERS}[].clusterAffinity.matchFields"


shared_policies = SharedValues(_read_policy, lambda written: len(written[-1]))
