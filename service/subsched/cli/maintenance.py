"""`cordon`, `uncordon`, `drain` and `rebalance`."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from subsched.cli.changes import Timeout, Wait
from subsched.cli.connection import ask_api, fleet_for_api, open_client, run, uses_kafka
from subsched.cli.decisions import display_name, some, spread
from subsched.cli.errors import Failure
from subsched.cli.options import Fleet, Kafka, Output, Server, option
from subsched.cli.outcome import settled
from subsched.cli.output import Format, count, note, say, write_object
from subsched.cli.progress import progress
from subsched.cli.questions import print_what_if
from subsched.cli.table import print_table
from subsched.model.reports import DrainReport
from subsched.model.selection import candidate_keys

if TYPE_CHECKING:
    from subsched.client import Client, ClusterState

LEFTOVER_HEADERS = ("SUBSCRIPTION", "STRANDED", "WAITS FOR", "REASON")
ANSWER_SECONDS = 60

Names = Annotated[list[str] | None, typer.Argument(metavar="CLUSTER...", help="NS/NAME, or a name that only one has.")]
Selector = Annotated[str | None, option("--selector", "-l", metavar="LABELS", help="Clusters by label: region=us.")]
Reason = Annotated[str | None, option("--reason", metavar="TEXT", help="Shown by `get clusters`.")]
DryRun = Annotated[bool, option("--dry-run", help="Show what would move, and send nothing. It asks the HTTP API.")]


def cordon(
    names: Names = None,
    selector: Selector = None,
    reason: Reason = None,
    stop_drain: Annotated[bool, option("--stop-drain", help="Call off a drain, and keep the cordon.")] = False,
    wait: Wait = False,
    timeout: Timeout = 60,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Keep new replicas off clusters. Those that run there stay.

    A drain that is under way goes on, unless --stop-drain is given.
    """

    async def send(client: "Client") -> list["ClusterState"]:
        return await client.cordon(*names or (), selector=selector, reason=reason, stop_drain=stop_drain)

    _change(send, "cordoned", timeout if wait else None, kafka, server, fleet)


def uncordon(
    names: Names = None,
    selector: Selector = None,
    wait: Wait = False,
    timeout: Timeout = 60,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Let clusters take new replicas again, and end their drains."""

    async def send(client: "Client") -> list["ClusterState"]:
        return await client.uncordon(*names or (), selector=selector)

    _change(send, "uncordoned", timeout if wait else None, kafka, server, fleet)


def drain(
    names: Names = None,
    selector: Selector = None,
    reason: Reason = None,
    wait: Annotated[bool, option("--wait", help="Wait until all that can leave has left.")] = False,
    timeout: Timeout = 3600,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Cordon clusters, and move their replicas elsewhere by steps.

    With --wait it exits with 1 unless they end up empty, and lists what cannot leave.
    """

    from subsched.client import ClientError

    asked_fleet = fleet_for_api(kafka, server, fleet)

    async def predict() -> list[str]:
        async with operating(None, server, asked_fleet) as client:
            return [cluster.name for cluster in await client.find_clusters(*names or (), selector=selector)]

    async def work() -> DrainReport | None:
        async with operating(kafka, server, fleet) as client:
            clusters = [one.name for one in await client.drain(*names or (), selector=selector, reason=reason)]
            (note if wait or output is not Format.TABLE else say)(*(f"{name} draining" for name in clusters))
            if not wait:
                return None
            await settled(client, [f"Cordon/{name}" for name in clusters], min(timeout, ANSWER_SECONDS))
            deadline = time.monotonic() + timeout
            if server and uses_kafka(kafka, server):
                try:
                    async with operating(None, server, asked_fleet) as leader:  # unlike the topics, it knows why
                        return await _watch(leader, clusters, deadline)
                except ClientError as error:
                    note(f"warning: following the decisions instead: {error}")
            return await _watch(client, clusters, deadline)

    if dry_run:
        found = run(predict)
        print_what_if(ask_api(server, asked_fleet, lambda api: api.what_if([], found)), output)
    elif report := run(work):
        _print_end(report, output)


def rebalance(
    names: Annotated[list[str] | None, typer.Argument(metavar="NS/NAME...", help="Without any, all.")] = None,
    namespace: Annotated[str | None, option("--namespace", "-n", metavar="NS", help="Only this namespace.")] = None,
    dry_run: DryRun = False,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Move subscriptions, by steps, to where they would be placed if they were new."""
    from subsched.model.encode import rebalance_event, rebalance_of

    keys = [candidate_keys(name, namespace) for name in names or ()]
    paths = [each[0].partition("/")[2] for each in keys]
    event = rebalance_event(rebalance_of(paths, None if paths else namespace))

    if dry_run:
        kafka, fleet = None, fleet_for_api(kafka, server, fleet)

    async def work() -> None:
        async with open_client(kafka, server, fleet) as client:
            known = await client.decisions(*(key for each in keys for key in each)) if keys or namespace else {}
            if unknown := [path for path, each in zip(paths, keys, strict=True) if known.keys().isdisjoint(each)]:
                raise Failure(f"there is no decision for {some(unknown, len(unknown))}")
            if namespace and not keys and not any(key.split("/")[1] == namespace for key in known):
                raise Failure(f"there is no decision in namespace {namespace}")
            if not dry_run:
                await client.send([event])

    run(work)
    if dry_run:
        print_what_if(ask_api(server, fleet, lambda api: api.what_if([event], [])), output)
    else:
        scope = some(paths, len(paths)) or (f"namespace {namespace}" if namespace else "every subscription")
        (say if output is Format.TABLE else note)(f"{event.key} requested, for {scope}")


@asynccontextmanager
async def operating(kafka: str | None, server: str | None, fleet: str | None) -> AsyncIterator["Client"]:
    from subsched.model.selection import NothingMatches

    try:
        async with open_client(kafka, server, fleet) as client:
            yield client
    except NothingMatches as error:
        raise Failure(str(error)) from None


def _change(
    send: Callable[["Client"], Awaitable[Sequence["ClusterState"]]],
    done: str,
    timeout_seconds: float | None,
    kafka: str | None,
    server: str | None,
    fleet: str | None,
) -> None:
    async def work() -> None:
        async with operating(kafka, server, fleet) as client:
            clusters = await send(client)
            if timeout_seconds is not None:
                await settled(client, [f"Cordon/{cluster.name}" for cluster in clusters], timeout_seconds)
            say(*(f"{cluster.name} {done}{_still_draining(cluster)}" for cluster in clusters))

    run(work)


def _still_draining(cluster: "ClusterState") -> str:
    if cluster.has_drain_taint:
        return ", and still draining: it has the taint subsched/drain"
    return ", and still draining: --stop-drain or uncordon calls that off" * cluster.is_draining


async def _watch(client: "Client", clusters: list[str], deadline: float) -> DrainReport:
    most, last = 0, ""

    def show(report: DrainReport) -> None:
        nonlocal most, last
        most, last = max(most, report.replicas), f", with {_left(report)} left"
        bar.show("Replicas moved", most - report.replicas, most)

    try:
        with progress() as bar:
            return await client.wait_drained(*clusters, on_progress=show, timeout_seconds=deadline - time.monotonic())
    except TimeoutError:
        raise Failure(f"--timeout has passed{last}; the drain goes on") from None


def _left(report: DrainReport) -> str:
    return f"{count(report.replicas, 'replica')} of {count(report.subscriptions, 'subscription')}"


def _print_end(report: DrainReport, form: Format) -> None:
    if form is not Format.TABLE:
        write_object(report, form)
    else:
        rows = [
            (display_name(one.kind, one.subscription), spread(one.replicas))
            + ((one.wait.what, one.wait.message) if one.wait else ("", ""))
            for one in report.leftovers
        ]
        print_table(LEFTOVER_HEADERS, rows)
        if unlisted := report.stuck - len(rows):
            note(f"{count(unlisted, 'more subscription')} not listed")
    if report.not_draining:
        raise Failure(f"the drain of {some(report.not_draining, len(report.not_draining))} was called off")
    if report.stuck:
        hint = "; with SUBSCHED_SERVER set, or `subsched explain`, the leader says why" * (
            not any(o.wait for o in report.leftovers)
        )
        raise Failure(f"{_left(report)} cannot leave for now, and the drain stays on{hint}")
    if form is Format.TABLE:
        say(*(f"{name} drained" for name in report.clusters))
