"""`explain` and `what-if`, asked of a running scheduler or of files."""

from typing import Annotated, Any

import typer

from subsched.cli.connection import ask_api
from subsched.cli.decisions import display_name, placement, some, spread
from subsched.cli.errors import Failure
from subsched.cli.offline import planned
from subsched.cli.options import (
    ConfigFile,
    DefaultNamespace,
    Files,
    Fleet,
    OptionalPaths,
    Output,
    Recursive,
    Server,
    Validate,
    option,
    was_typed,
)
from subsched.cli.output import (
    Format,
    clock_time,
    count,
    date_time,
    duration,
    note,
    say,
    say_facts,
    write_object,
    write_objects,
)
from subsched.cli.sources import Sources, how_to_read
from subsched.cli.table import Row, print_table
from subsched.model.config import Config
from subsched.model.errors import InvalidInput
from subsched.model.reading import Validation
from subsched.model.reports import ClusterVerdict, Difference, Explanation, Line, QueueStatus, RefusedUpdate, WhatIf
from subsched.model.selection import candidate_keys

VERDICT_HEADERS = ("CLUSTER", "VERDICT", "HOLDS", "ROOM", "SCORE", "FREE", "REASON")
DIFFERENCE_HEADERS = ("SUBSCRIPTION", "CHANGE", "PHASE", "DIFF", "STRANDED", "MESSAGE")
QUEUE_NAMES = {"active": "activeQ", "backoff": "backoffQ", "unschedulable": "the unschedulable pool"}


def explain(
    name: Annotated[str, typer.Argument(metavar="NS/NAME", help="A subscription or a task.")],
    files: Files = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    validation: Validate = Validation.WARN,
    limit: Annotated[int, option("--limit", min=1, max=5000, metavar="N", help="How many clusters to list.")] = 20,
    config: ConfigFile = None,
    output: Output = Format.TABLE,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Say why a subscription is where it is, and what would fix it.

    With -f it answers for those files, and needs no service.
    """
    from subsched.model.files import load_config

    keys = candidate_keys(name, namespace)
    if files:
        simulation, _ = planned(
            files, load_config(config), how_to_read(recursive, namespace, validation, whole_fleet=True)
        )
        from subsched.explain.verdicts import explain as explain_key

        explanation = next(filter(None, (explain_key(simulation.engine, key, limit=limit) for key in keys)), None)
        if explanation is None:
            raise Failure(f"the files hold no subscription {name} for this scheduler")
    else:
        kind, _, path = keys[0].partition("/")
        explanation = ask_api(server, fleet, lambda api: api.explain(kind if len(keys) == 1 else None, path, limit))
    if output is Format.TABLE:
        _print_explanation(explanation)
    else:
        write_object(explanation, output)


def what_if(
    context: typer.Context,
    paths: OptionalPaths = None,
    files: Files = None,
    drain: Annotated[
        list[str] | None,
        option(
            "--drain", metavar="CLUSTER", help="A cluster to drain, or a selector such as region=us. May be repeated."
        ),
    ] = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    validation: Validate = Validation.WARN,
    config: ConfigFile = None,
    output: Output = Format.TABLE,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Show what the changes in -f, or a --drain, would move. It changes nothing.

    They are tried on a copy of the running service, or on the fleet in PATH if that is given. On the service, a
    --config is a change too.
    """
    from subsched.model.files import load_config

    # SUBSCHED_CONFIG is there for `serve` and for files, so only a flag that was typed asks for a change.
    new_config = load_config(config) if not paths and was_typed(context, "config") else None
    if not files and not drain and not new_config:
        raise InvalidInput("give the changes with -f PATH, --drain CLUSTER or, for a service, --config FILE")
    events = Sources(files or (), how_to_read(recursive, namespace, validation)).read_all()
    clusters = drain or []
    if paths:
        settings = load_config(config)  # once: it may be a pipe
        simulation, _ = planned(paths, settings, how_to_read(recursive, namespace, validation, whole_fleet=True))
        from subsched.explain import whatif

        outcome = whatif.what_if(settings, simulation.engine.snapshot(), simulation.now, events, clusters)
    else:
        outcome = ask_api(server, fleet, lambda api: api.what_if(events, clusters, new_config))
        if new_config:
            _warn_of_dropped_profiles(ask_api(server, fleet, lambda api: api.config()).config, new_config)
    print_what_if(outcome, output)


def _warn_of_dropped_profiles(in_force: dict[str, Any], new: Config) -> None:
    """A frozen subscription keeps its placement, so it is not among the differences."""
    kept = {profile.scheduler_name for profile in new.profiles}
    for name in sorted({profile["schedulerName"] for profile in in_force["profiles"]} - kept):
        note(f"warning: the new configuration lacks the profile {name!r}: subscriptions that use it would be frozen")


def print_what_if(outcome: WhatIf, output: Format) -> None:
    listed = outcome.differences + outcome.stranded_anyway
    if output is Format.TABLE:
        print_table(DIFFERENCE_HEADERS, [_difference_row(difference, whole=len(listed) == 1) for difference in listed])
        counts = ", ".join(f"{number:,} {change}" for change, number in outcome.counts.items() if number)
        note(counts or "Nothing would change.")
        if outcome.stranded_anyway:
            note(f"{len(outcome.stranded_anyway):,} Stranded with or without the change")
    elif output is Format.JSONL:
        write_objects(listed, output)
    else:
        write_object(outcome, output)


def _print_explanation(explanation: Explanation) -> None:
    report, decision = explanation.subscription, explanation.subscription.decision
    facts = [(report.kind, report.subscription)]
    if decision:
        reason = "" if decision.reason == decision.phase else f"{decision.reason}, "
        facts.append(("Phase", f"{decision.phase} ({reason}revision {decision.revision})"))
        if decision.binding_clusters:
            facts.append(("Placement", placement(decision, whole=True)))
    facts += [("Refused", _refusal(update)) for update in explanation.refused]
    if report.stranded:
        facts.append(("Stranded", spread(report.stranded, whole=True)))
    if report.queue:
        facts.append(("Queue", _queue_status(report.queue)))
    if explanation.line:
        facts += _line_facts(explanation.line)
    facts.append(("Why", explanation.summary))
    facts += [("Waits", wait.message) for wait in explanation.waits]
    facts += [("Fix", fix) for fix in explanation.fixes]
    say_facts(facts)
    say("")
    print_table(VERDICT_HEADERS, [_verdict_row(verdict) for verdict in explanation.clusters])
    # Without a profile no cluster is judged, so no limit would list one.
    if explanation.clusters and (unlisted := explanation.total_clusters - len(explanation.clusters)):
        note(f"{count(unlisted, 'more cluster')} not listed: raise --limit")


def _queue_status(status: QueueStatus) -> str:
    text = f"in {QUEUE_NAMES[status.queue]} after {count(status.attempts, 'attempt')}"
    if status.next_retry is not None:
        return f"{text}; next retry at {clock_time(status.next_retry)}"
    return f"{text}; tried again when a change could help" if status.queue == "unschedulable" else text


def _refusal(update: RefusedUpdate) -> str:
    when = "" if update.time is None else f", at {date_time(update.time)}"
    return f"the latest update of {update.key}{when}: {update.cause}"


def _line_facts(line: Line) -> list[tuple[str, str]]:
    facts = [("Line", f"place {line.place:,} of {line.length:,}; it has waited {duration(line.waited_seconds)}")]
    if line.held:
        room = f"room for {count(sum(line.held.values()), 'replica')} as it is freed, {line.held_now:,} so far"
        facts.append(("Held", f"{room}: {spread(line.held, whole=True)}"))
    return facts


def _verdict_row(verdict: ClusterVerdict) -> Row:
    scores = ", ".join(f"{plugin} {score}" for plugin, score in verdict.scores.items())
    return (
        verdict.cluster,
        verdict.verdict,
        str(verdict.replicas or ""),
        "any" if verdict.room is None else str(verdict.room),
        str(verdict.score) if scores else "",
        " ".join(f"{resource}={amount}" for resource, amount in verdict.free.items()),
        ": ".join(filter(None, (verdict.plugin, verdict.reason))) or scores,
    )


def _difference_row(difference: Difference, *, whole: bool) -> Row:
    before, after = difference.before, difference.after
    changed = sorted(cluster for cluster in before | after if before.get(cluster) != after.get(cluster))
    moves = (_move(cluster, before.get(cluster), after.get(cluster)) for cluster in changed)
    phases = dict.fromkeys(filter(None, (difference.phase_before, difference.phase_after)))
    return (
        display_name(difference.kind, difference.subscription),
        difference.label,
        "->".join(phases),
        some(moves, len(changed), whole=whole) or "-",
        spread(difference.stranded, whole=whole),
        difference.message,
    )


def _move(cluster: str, before: int | None, after: int | None) -> str:
    if before or after:
        return f"{cluster}={before or 0}->{after or 0}"
    return f"+{cluster}" if before is None else f"-{cluster}"  # bound or unbound, with no replica to count
