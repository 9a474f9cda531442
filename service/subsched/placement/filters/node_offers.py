"""What the nodes offer one pod set of one problem, and which of its node rules stand in the way of more."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from subsched.fleet.compiled import Codes
from subsched.fleet.fleet import Fleet
from subsched.fleet.node_rules import bars
from subsched.fleet.nodes import KEEPS
from subsched.fleet.placements import NO_NODE, NODE, POD_SET, PodSet
from subsched.model.objects import NodeRules, Toleration
from subsched.placement.filters.candidates import Refusal
from subsched.placement.problem import Problem


class Obstacle(Struct, frozen=True):
    """A kind of node rule, as messages speak of it."""

    refusal: Refusal
    limits_room: str  # follows "room for 2 of 4 replicas"


TAINTS = Obstacle(
    Refusal("NodeRules", "has room only on tainted nodes", "have room only on tainted nodes"),
    "on the nodes whose taints it tolerates",
)
AFFINITY = Obstacle(
    Refusal("NodeRules", "has room only outside its node affinity", "have room only outside its node affinity"),
    "within its node affinity",
)
ONE_TO_A_NODE = Obstacle(
    Refusal("NodeRules", "has too few nodes for one replica on each", "have too few nodes for one replica on each"),
    "at one to a node",
)


def offers_to(problem: Problem, pod_set: PodSet) -> Codes:
    """A table of one line. For a feed that is one to a node it is a copy, in which its own nodes take no more."""
    rules = pod_set.request.needs.nodes
    offers = problem.profile.fleet.nodes.offers(rules)
    if not rules.one_to_a_node:
        return offers
    offers = offers.copy()
    for placement in problem.held, problem.candidates.own_replicas:
        for number, own in enumerate(placement.pod_sets):
            if own.feed == pod_set.feed:
                cells = placement.cells
                rows = cells[NODE, (cells[POD_SET] == number) & (cells[NODE] != NO_NODE)]
                offers[0, rows] = np.minimum(offers[0, rows], KEEPS)
    return offers


def under_rules(fleet: Fleet, pod_set: PodSet, rules: NodeRules) -> PodSet:
    needs = pod_set.request.needs
    return pod_set if needs.nodes == rules else replace(pod_set, request=fleet.request(replace(needs, nodes=rules)))


def under_rules_of(fleet: Fleet, held: Sequence[PodSet], wanted: Sequence[PodSet]) -> tuple[PodSet, ...]:
    """Pod sets that were read from a decision have no node rules, and others may have outdated ones."""
    rules = {one.feed: one.request.needs.nodes for one in wanted}
    return tuple([under_rules(fleet, one, rules[one.feed]) if one.feed in rules else one for one in held])


def without_obstacles(fleet: Fleet, rules: NodeRules) -> Iterator[tuple[Obstacle, NodeRules]]:
    """Each obstacle that these rules have, and what they would be without it."""
    if barring_taints(fleet, rules):
        yield TAINTS, tolerating(rules, "")
    if rules.terms is not None:
        yield AFFINITY, replace(rules, terms=None)
    if rules.one_to_a_node:
        yield ONE_TO_A_NODE, replace(rules, one_to_a_node=False)


def barring_taints(fleet: Fleet, rules: NodeRules) -> dict[str, set[int]]:
    """The rows of their nodes, by key."""
    rows_by_key: dict[str, set[int]] = {}
    for taint, rows in fleet.nodes.index.tainted.items():
        if bars(taint, rules):
            rows_by_key.setdefault(taint.key, set()).update(rows)
    return rows_by_key


def tolerating(rules: NodeRules, key: str) -> NodeRules:
    """An empty key stands for all."""
    return replace(rules, tolerations=(*rules.tolerations, Toleration(key)))
