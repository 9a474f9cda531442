"""A feed's node rules as a decision shows them, under Kubernetes' names, so that an agent can check them too."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct

from subsched.model.objects import Effect, NodeRules, NodeTerm, Requirement, Selector, Toleration


class ShownToleration(Struct, frozen=True, omit_defaults=True, gc=False):
    key: str = ""
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Effect | None = None


class ShownTerm(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    match_expressions: Selector = ()
    match_fields: Selector = ()


class ShownRules(Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Which nodes a feed's new replicas accept."""

    node_selector: dict[str, str] = {}
    node_selectors: tuple[str, ...] = ()  # a Task's
    node_name: str = ""
    tolerates_unschedulable: bool = False
    tolerations: tuple[ShownToleration, ...] = ()
    node_selector_terms: tuple[ShownTerm, ...] | None = None
    one_to_a_node: bool = False


@lru_cache(maxsize=1024)
def show_rules(rules: NodeRules) -> ShownRules | None:
    """None if there are none."""
    if rules == NodeRules():
        return None
    tolerations = (
        ShownToleration(one.key, "Exists" if one.value is None else "Equal", one.value or "", one.effect)
        for one in rules.tolerations
    )
    return ShownRules(
        {rule.key: rule.values[0] for rule in rules.selector},
        rules.label_in,
        rules.name,
        rules.tolerates_unschedulable,
        tuple(tolerations),
        None if rules.terms is None else tuple([ShownTerm(term.labels, term.names) for term in rules.terms]),
        rules.one_to_a_node,
    )


def rules_shown(shown: ShownRules | None) -> NodeRules:
    if shown is None:
        return NodeRules()
    terms = shown.node_selector_terms
    tolerations = (
        Toleration(one.key, None if one.operator == "Exists" else one.value, one.effect) for one in shown.tolerations
    )
    return NodeRules(
        tuple([Requirement(key, "In", (value,)) for key, value in shown.node_selector.items()]),
        shown.node_selectors,
        shown.node_name,
        shown.tolerates_unschedulable,
        tuple(tolerations),
        None if terms is None else tuple([NodeTerm(term.match_expressions, term.match_fields) for term in terms]),
        shown.one_to_a_node,
    )
