"""Which nodes a replica's rules allow, as in Kubernetes. The scheduler, `explain` and the agent all ask here."""

import numpy as np
from msgspec import Struct

from subsched.fleet.compiled import Mask
from subsched.fleet.labels import LabelIndex
from subsched.model.objects import Labels, Node, NodeRules, Requirement, Taint, Toleration
from subsched.model.values import NODE_NAME_FIELD, UNSCHEDULABLE_TAINT

# For replicas whose rules are no longer known: they may have tolerated whatever taint their node has.
FORGOTTEN_RULES = NodeRules(tolerations=(Toleration(effect="NoExecute", seconds=0),))


class Judgement(Struct):
    """By node row. Each mask lies within the one before it."""

    keeps: Mask  # the replicas that are there
    takes: Mask  # more
    is_reluctant: Mask  # it takes them only once the others of its cluster are full


class NodeIndex:
    def __init__(self) -> None:
        self.tainted: dict[Taint, set[int]] = {}  # node rows
        self._labels = LabelIndex()
        self._identities = LabelIndex()

    def put(self, row: int, old: Node | None, new: Node | None) -> bool:
        """Returns whether the change bears on which replicas may be on that node."""
        if old and new and _as_rules_see(old) == _as_rules_see(new):
            return False
        self._labels.relabel(row, old.labels if old else {}, new.labels if new else {})
        self._identities.relabel(row, _identity(old), _identity(new))
        for taint in set(old.taints) if old else ():
            self.tainted[taint].remove(row)
            if not self.tainted[taint]:
                del self.tainted[taint]
        for taint in new.taints if new else ():
            self.tainted.setdefault(taint, set()).add(row)
        return True

    def judge(self, rules: NodeRules, present: Mask, schedulable: Mask) -> Judgement:
        keeps = self.selected(rules, present)
        takes, is_reluctant = self.within_affinity(rules, keeps), np.zeros_like(present)
        if not rules.tolerates_unschedulable:
            takes &= schedulable
        for taint, members in self.tainted.items():
            if taint.effect == "PreferNoSchedule":
                is_reluctant[list(members)] |= not any(one.tolerates(taint) for one in rules.tolerations)
            elif bars(taint, rules):
                takes[list(members)] = False
                if taint.effect == "NoExecute" and not any(one.tolerates(taint) for one in rules.tolerations):
                    keeps[list(members)] = False
        return Judgement(keeps, takes, is_reluctant & takes)

    def selected(self, rules: NodeRules, among: Mask) -> Mask:
        """Those that have the name and the labels that it asks for."""
        wanted = {NODE_NAME_FIELD: (rules.name,) if rules.name else (), "label": rules.label_in}
        identity = tuple(Requirement(key, "In", values) for key, values in wanted.items() if values)
        return self._identities.select(identity, self._labels.select(rules.selector, among))

    def within_affinity(self, rules: NodeRules, among: Mask) -> Mask:
        if rules.terms is None:
            return among.copy()
        matches = np.zeros_like(among)
        for term in rules.terms:
            if term.labels or term.names:  # an empty term matches nothing
                matches |= self._identities.select(term.names, self._labels.select(term.labels, among))
        return matches


def bars(taint: Taint, rules: NodeRules) -> bool:
    """Whether a taint keeps new replicas off its node. A pod that names its node passes by the cluster's scheduler."""
    if taint.effect == "PreferNoSchedule" or (taint.effect == "NoSchedule" and rules.name):
        return False
    if rules.tolerates_unschedulable and (taint.key, taint.effect) == (UNSCHEDULABLE_TAINT.key, "NoSchedule"):
        return False
    return not any(one.tolerates(taint) and one.seconds is None for one in rules.tolerations)


def _as_rules_see(node: Node) -> tuple[object, ...]:
    return node.label, node.labels, node.unschedulable, node.taints


def _identity(node: Node | None) -> Labels:
    return {NODE_NAME_FIELD: node.name, "label": node.label} if node else {}
