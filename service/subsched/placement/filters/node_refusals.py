"""Saying which node rule a named node breaks, for an agent's rejection."""

from collections.abc import Mapping

from subsched.fleet.fleet import Fleet
from subsched.fleet.node_rules import bars
from subsched.fleet.nodes import TAKES
from subsched.model.objects import Node, NodeRules


def node_refusal(fleet: Fleet, rules: NodeRules, added: Mapping[int, int], running: Mapping[int, int]) -> str | None:
    """Why a feed's rules do not let it add replicas to those that run. Both are by node row."""
    nodes = fleet.nodes
    for row, count in sorted(added.items()):
        if (node := nodes.objects[row]) is None:
            continue  # that is for the check of its room to say
        if nodes.verdicts(rules)[0, row] != TAKES:
            return f"node {node.name} {_why_not_taken(fleet, rules, row, node)}"
        if rules.one_to_a_node and count + running.get(row, 0) > 1:
            return f"node {node.name} may have only one replica"
    return None


def _why_not_taken(fleet: Fleet, rules: NodeRules, row: int, node: Node) -> str:
    index = fleet.nodes.index
    if not index.within_affinity(rules, index.selected(rules, fleet.nodes.present))[row]:
        return "does not match"
    key = next((taint.key for taint in node.taints if bars(taint, rules)), None)
    is_closed = key is None or (node.unschedulable and not rules.tolerates_unschedulable)
    return "is unschedulable" if is_closed else f"is tainted ({key})"
