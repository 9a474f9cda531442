"""`get` and `watch`: what a running scheduler has decided."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from subsched.cli.connection import ask_api, open_client, run, run_until_stopped, uses_kafka
from subsched.cli.decisions import DECISION_HEADERS, candidate_keys, decision_row, print_decisions, some, with_stranded
from subsched.cli.errors import Failure
from subsched.cli.options import Fleet, Kafka, Output, Server, option
from subsched.cli.output import Format, clock_time, count, note, printable, say, write_object, write_objects
from subsched.cli.table import Row, aligned, print_table
from subsched.model.decision import Decision, Phase
from subsched.model.errors import InvalidInput
from subsched.model.reports import ClusterReport

if TYPE_CHECKING:
    from subsched.client import Client

CLUSTER_HEADERS = (
    "CLUSTER",
    "READY",
    "CORDON",
    "NODES",
    "REPLICAS",
    "STRANDED",
    "LOAD",
    "FREE",
    "EXCESS",
    "TAINTS",
    "REASON",
)
WATCH_HEADERS = ("TIME", "REV", *DECISION_HEADERS)
WATCH_WIDTHS = (8, 3, 28, 13, 8, 32, 0)  # later rows are not known yet, so the columns are fixed

Namespace = Annotated[str | None, option("--namespace", "-n", metavar="NS", help="Only this namespace.")]
PhaseFilter = Annotated[Phase | None, option("--phase", help="Only subscriptions in this phase.")]


def get(
    what: Annotated[str, typer.Argument(metavar="KIND", help="subscriptions (and tasks), tasks or clusters.")] = "subs",
    name: Annotated[str | None, typer.Argument(metavar="NS/NAME", help="Only this one.")] = None,
    namespace: Namespace = None,
    phase: PhaseFilter = None,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """List subscriptions with their last decisions, or clusters with their load."""
    from subsched.model.kinds import canonical_kind

    if "/" in what and name is None:
        what, name = "subscriptions", what
    kind = canonical_kind(what)
    if name and namespace and "/" not in name:
        name = f"{namespace}/{name}"
    if kind == "ManagedCluster":
        if phase:
            raise InvalidInput("--phase is for subscriptions")
        return _get_clusters(name, namespace, output, server, fleet)
    if kind not in ("Subscription", "Task"):
        raise InvalidInput(f"get lists subscriptions, tasks and clusters, not {what}")
    keys = candidate_keys(name) if name else []

    async def read() -> tuple[dict[str, Decision], set[str] | None]:
        async with open_client(kafka, server, fleet) as client:
            found = await client.decisions(*keys)
            return found, await _ready_clusters(
                client, server if uses_kafka(kafka, server) else None, fleet
            ) if found else None

    found, ready = run(read)
    decisions = [
        decision
        for _, decision in sorted(found.items())
        if _selected(decision, namespace, phase) and kind in ("Subscription", decision.kind)
    ]
    if name and not decisions:
        raise Failure(f"there is no decision for {name}")
    if name and output is Format.JSON:
        return write_object(with_stranded(decisions[0], ready), output)
    return print_decisions(decisions, output, ready)


def watch(
    name: Annotated[str | None, typer.Argument(metavar="NS/NAME", help="Only this subscription.")] = None,
    namespace: Namespace = None,
    phase: PhaseFilter = None,
    watch_only: Annotated[bool, option("--watch-only", help="Do not start with the current decisions.")] = False,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Show the current decisions, and then each new one until you stop it."""
    if name and namespace and "/" not in name:
        name = f"{namespace}/{name}"
    keys = candidate_keys(name) if name else None

    def show(decision: Decision) -> None:
        if not _selected(decision, namespace, phase) or (keys and decision.key not in keys):
            return
        if output is Format.TABLE:
            row = clock_time(decision.time), str(decision.revision)
            say(aligned([*row, *map(printable, decision_row(decision))], WATCH_WIDTHS))
        else:
            write_object(decision, output)

    async def follow() -> None:
        async with open_client(kafka, server, fleet) as client, client.follow() as stream:
            if output is Format.TABLE:
                say(aligned(WATCH_HEADERS, WATCH_WIDTHS))
            if not watch_only:
                for decision in sorted(stream.current.values(), key=lambda decision: decision.time):
                    show(decision)
            async for decision in stream:
                show(decision)

    run_until_stopped(follow)


async def _ready_clusters(client: "Client", server: str | None, fleet: str | None) -> set[str] | None:
    """A `server` beside Kafka is asked first: it knows of silence too, and spares reading the events topic."""
    from subsched.client import ClientError, connect
    from subsched.client.transport import DEFAULT_FLEET

    if server:
        with suppress(ClientError, InvalidInput):
            async with connect(server=server, fleet=fleet or DEFAULT_FLEET) as service:
                return {cluster.name for cluster in await service.clusters() if cluster.ready}
    try:
        return {cluster.name for cluster in await client.clusters() if cluster.ready}
    except ClientError as error:  # a consumer may have no right to the events topic
        note(f"warning: stranded replicas are not shown: {error}")
        return None


def _selected(decision: Decision, namespace: str | None, phase: Phase | None) -> bool:
    return phase in (None, decision.phase) and namespace in (None, decision.subscription.partition("/")[0])


def _get_clusters(name: str | None, namespace: str | None, form: Format, server: str | None, fleet: str | None) -> None:
    from subsched.model.names import qualified_name

    clusters: Sequence[ClusterReport]
    if name:
        clusters = [ask_api(server, fleet, lambda api: api.cluster(qualified_name(name, "NS/NAME")))]
    else:
        clusters = ask_api(server, fleet, lambda api: api.clusters(namespace))
    if form is Format.TABLE:
        print_table(CLUSTER_HEADERS, [_cluster_row(cluster) for cluster in clusters])
        note(f"{count(len(clusters), 'cluster')}, {sum(cluster.ready for cluster in clusters):,} ready")
    elif name:
        write_object(clusters[0], form)
    else:
        write_objects(clusters, form)


def _cluster_row(cluster: ClusterReport) -> Row:
    from subsched.model.quantity import readable_quantity

    free = (f"{name}={readable_quantity(name, resource.free)}" for name, resource in cluster.resources.items())
    excess = (f"{name}={readable_quantity(name, over, round_up=True)}" for name, over in cluster.excess.items())
    return (
        cluster.name,
        "yes" if cluster.ready else "silent" if cluster.silent else "no",
        "draining" if cluster.draining_since is not None else "cordoned" if cluster.cordon else "",
        str(cluster.nodes or ""),
        str(cluster.replicas),
        str(cluster.stranded or ""),
        "-" if cluster.load is None else f"{cluster.load:.0%}",
        some(free, len(cluster.resources)) or "unlimited",
        some(excess, len(cluster.excess)),
        some(cluster.taints, len(cluster.taints)),
        cluster.cordon.reason if cluster.cordon else "",
    )
