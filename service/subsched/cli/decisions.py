"""Decisions in words, for tables."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice

from subsched.cli.output import Format, count, note, write_objects
from subsched.cli.table import print_table
from subsched.model.decision import Decision
from subsched.model.errors import InvalidInput

MAX_NAMES_SHOWN = 4
DECISION_HEADERS = ("SUBSCRIPTION", "PHASE", "REPLICAS", "PLACEMENT", "MESSAGE")


def display_name(kind: str, name: str) -> str:
    """As commands take it: a Subscription needs no kind."""
    return name if kind == "Subscription" else f"{kind}/{name}"


def candidate_keys(name: str) -> list[str]:
    """The keys that a person may mean by `web`, `shop/web` or `Task/shop/web`, the likelier first."""
    from subsched.model.kinds import canonical_kind
    from subsched.model.names import qualified_name

    kinds = ["Subscription", "Task"]
    if name.count("/") == 2:
        word, name = name.split("/", 1)
        if canonical_kind(word) not in kinds:
            raise InvalidInput(f"only a Subscription or a Task has decisions, and not a {canonical_kind(word)}")
        kinds = [canonical_kind(word)]
    return [f"{kind}/{qualified_name(name, 'NS/NAME')}" for kind in kinds]


def is_placed(decision: Decision) -> bool:
    return decision.phase == "Scheduled"


def some(names: Iterable[str], total: int) -> str:
    """The first few of `total` names."""
    shown = ", ".join(islice(names, MAX_NAMES_SHOWN))
    return shown if total <= MAX_NAMES_SHOWN else f"{shown}, +{total - MAX_NAMES_SHOWN:,} more"


def spread(replicas_by_place: Mapping[str, int]) -> str:
    return some((f"{place}={replicas}" for place, replicas in replicas_by_place.items()), len(replicas_by_place))


def placement(decision: Decision) -> str:
    clusters = decision.binding_clusters
    counted = [counts for counts in decision.replicas.values() if counts]
    if not counted:
        return some(clusters, len(clusters))
    replicas_by_place = dict(zip(clusters, map(sum, zip(*counted, strict=True)), strict=True))
    nodes = {node for by_cluster in (decision.nodes or {}).values() for held in by_cluster for node in held}
    if len(clusters) == len(nodes) == 1:
        return f"{spread(replicas_by_place)} on {nodes.pop()}"
    return spread(replicas_by_place)


def replica_count(decision: Decision) -> int:
    return sum(map(sum, decision.replicas.values()))


def cause(decision: Decision) -> str:
    reason = "" if decision.reason == decision.phase else decision.reason
    return ": ".join(filter(None, (reason, decision.message)))


def decision_row(decision: Decision) -> tuple[str, ...]:
    name = display_name(decision.kind, decision.subscription)
    return name, decision.phase, str(replica_count(decision)), placement(decision) or "-", cause(decision)


def tally(phases: Iterable[str]) -> str:
    counts = Counter(phases)
    parts = ", ".join(f"{number:,} {phase}" for phase, number in counts.most_common())
    return f"{count(counts.total(), 'subscription')}: {parts}" if counts else "No subscriptions."


def print_decisions(decisions: Iterable[Decision], form: Format) -> None:
    decisions = sorted(decisions, key=lambda decision: (decision.subscription, decision.kind))
    if form is Format.TABLE:
        print_table(DECISION_HEADERS, [decision_row(decision) for decision in decisions])
        note(tally(decision.phase for decision in decisions))
    else:
        write_objects(decisions, form)
