"""Decisions in words, for tables."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from itertools import islice

import msgspec

from subsched.cli.output import Format, count, note, write_objects
from subsched.cli.table import print_table
from subsched.model.decision import Decision

MAX_NAMES_SHOWN = 4
DECISION_HEADERS = ("SUBSCRIPTION", "PHASE", "REPLICAS", "PLACEMENT", "MESSAGE")


def display_name(kind: str, name: str) -> str:
    """As commands take it: a Subscription needs no kind."""
    return name if kind == "Subscription" else f"{kind}/{name}"


def is_placed(decision: Decision) -> bool:
    return decision.phase == "Scheduled"


def some(names: Iterable[str], total: int, *, whole: bool = False) -> str:
    """The first few of `total` names. What is said of one object alone is `whole`."""
    if whole or total <= MAX_NAMES_SHOWN:
        return ", ".join(names)
    return f"{', '.join(islice(names, MAX_NAMES_SHOWN))}, +{total - MAX_NAMES_SHOWN:,} more"


def spread(replicas_by_place: Mapping[str, int], *, whole: bool = False) -> str:
    places = (f"{place}={replicas}" for place, replicas in replicas_by_place.items())
    return some(places, len(replicas_by_place), whole=whole)


def placement(decision: Decision, *, whole: bool = False) -> str:
    clusters = decision.binding_clusters
    counted = [counts for counts in decision.replicas.values() if counts]
    if not counted:
        return some(clusters, len(clusters), whole=whole)
    replicas_by_place = dict(zip(clusters, map(sum, zip(*counted, strict=True)), strict=True))
    nodes = {node for by_cluster in (decision.nodes or {}).values() for held in by_cluster for node in held}
    if len(clusters) == len(nodes) == 1:
        return f"{spread(replicas_by_place)} on {nodes.pop()}"
    return spread(replicas_by_place, whole=whole)


def replica_count(decision: Decision) -> int:
    return sum(map(sum, decision.replicas.values()))


def cause(decision: Decision) -> str:
    reason = "" if decision.reason == decision.phase else decision.reason
    return ": ".join(filter(None, (reason, decision.message)))


def decision_row(decision: Decision, *, whole: bool = False) -> tuple[str, ...]:
    name = display_name(decision.kind, decision.subscription)
    return name, decision.phase, str(replica_count(decision)), placement(decision, whole=whole) or "-", cause(decision)


def tally(phases: Iterable[str]) -> str:
    counts = Counter(phases)
    parts = ", ".join(f"{number:,} {phase}" for phase, number in counts.most_common())
    return f"{count(counts.total(), 'subscription')}: {parts}" if counts else "No subscriptions."


def stranded(decision: Decision, ready: Set[str] | None) -> dict[str, int]:
    """Its replicas on each cluster that is not one of the ready, if those are known."""
    if ready is None or all(name in ready for name in decision.binding_clusters):
        return {}
    return {name: replicas for name, replicas in decision.by_cluster().items() if name not in ready}


def with_stranded(decision: Decision, ready: Set[str] | None) -> object:
    replicas = stranded(decision, ready)
    return msgspec.to_builtins(decision) | {"stranded": replicas} if replicas else decision


def print_decisions(decisions: Iterable[Decision], form: Format, ready: Set[str] | None = None) -> None:
    decisions = sorted(decisions, key=lambda decision: (decision.subscription, decision.kind))
    if form is Format.TABLE:
        whole = len({decision.subscription for decision in decisions}) == 1
        lost = [spread(stranded(decision, ready), whole=whole) for decision in decisions]
        cells = (decision_row(decision, whole=whole) for decision in decisions)
        rows = [(*row[:-1], cell, row[-1]) for row, cell in zip(cells, lost, strict=True)]
        print_table((*DECISION_HEADERS[:-1], "STRANDED", DECISION_HEADERS[-1]), rows)
        warning = f"; {sum(map(bool, lost)):,} stranded on clusters that are not ready" * any(lost)
        note(tally(decision.phase for decision in decisions) + warning)
    else:
        write_objects([with_stranded(decision, ready) for decision in decisions], form)
