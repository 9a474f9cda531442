"""`apply` and `delete`: sending events."""

import time
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from subsched.cli.connection import open_client, run
from subsched.cli.decisions import is_placed, print_decisions
from subsched.cli.errors import Failure
from subsched.cli.options import DefaultNamespace, Files, Fleet, Kafka, Output, Recursive, Server, Validate, option
from subsched.cli.output import Format, count, note, say
from subsched.cli.progress import progress
from subsched.cli.sources import Sources, how_to_read, kinds_of
from subsched.model.decision import Decision
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reading import Validation

if TYPE_CHECKING:
    from subsched.client import Client

MAX_EVENTS_LISTED = 100
EVENTS_PER_STEP = 10_000

Wait = Annotated[bool, option("--wait", help="Wait until the scheduler has acted on it.")]
Timeout = Annotated[float, option("--timeout", metavar="SECONDS", min=0, help="How long to wait, once all is sent.")]


def apply(
    files: Files = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    validation: Validate = Validation.WARN,
    wait: Wait = False,
    wait_placed: Annotated[bool, option("--wait-placed", help="Wait until everything is placed in full.")] = False,
    timeout: Timeout = 60,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Send objects to the scheduler, and with --wait show their decisions.

    Files are checked first, and nothing is sent if one is bad. Standard input is sent as it comes.
    """
    if not files:
        raise InvalidInput("give the objects with -f PATH, or -f - for standard input")
    waits = wait or wait_placed
    sources = Sources(files, how_to_read(recursive, namespace, validation))
    streams = "-" in files
    events = [] if streams else sources.read_all()
    keys = {event.key for event in events}

    async def work() -> None:
        async with open_client(kafka, server, fleet) as client:
            if streams:
                async for batch in sources.batches():
                    await client.send(batch)
                    _report(batch, as_remark=waits or output is not Format.TABLE)
                    if waits:
                        keys.update(event.key for event in batch)
            else:
                await _send(client, events)
                _report(events, as_remark=waits or output is not Format.TABLE)
            if waits:
                await _show_outcome(client, keys, timeout, wait_placed, output)

    run(work)
    if streams:
        sources.finish()


def delete(
    kind: Annotated[str | None, typer.Argument(metavar="KIND", help="Such as subscription, task or cluster.")] = None,
    names: Annotated[list[str] | None, typer.Argument(metavar="NS/NAME...", help="A node is NS/CLUSTER/NAME.")] = None,
    files: Files = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    wait: Wait = False,
    timeout: Timeout = 60,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Delete objects, by name or as listed in files."""
    from subsched.model.decode import delete_event
    from subsched.model.kinds import canonical_kind

    if kind and names and not files:
        events = [delete_event(canonical_kind(kind), name) for name in names]
    elif files and not kind:
        sources = Sources(files, how_to_read(recursive, namespace, Validation.IGNORE))
        keys = dict.fromkeys(event.key for event in sources.read_all())
        events = [delete_event(*key.split("/", 1)) for key in keys]
    else:
        raise InvalidInput("give either a KIND and NS/NAME, or -f PATH")

    async def work() -> None:
        async with open_client(kafka, server, fleet) as client:
            await _send(client, events)
            if wait:
                await settled(client, (), timeout)
            _report(events, as_remark=False)

    run(work)


async def _send(client: "Client", events: Sequence[Event]) -> None:
    with progress() as bar:
        for done in range(0, len(events), EVENTS_PER_STEP):
            bar.show("Sending", done, len(events))
            await client.send(events[done : done + EVENTS_PER_STEP])


def _report(events: Sequence[Event], *, as_remark: bool) -> None:
    if len(events) > MAX_EVENTS_LISTED:
        lines = [f"Sent {kinds_of(events)}"]
    else:
        lines = [f"{event.key} {'deleted' if event.object is None else 'applied'}" for event in events]
    (note if as_remark else say)(*lines)


async def settled(client: "Client", keys: Collection[str], timeout_seconds: float) -> dict[str, Decision]:
    try:
        with progress() as bar:
            bar.show("Waiting for the scheduler")
            return await client.wait(*keys, timeout_seconds=timeout_seconds)
    except TimeoutError:
        raise Failure(
            f"all was sent, but no scheduler got through it in {timeout_seconds:g} s: is one running for this fleet?"
        ) from None


async def _show_outcome(
    client: "Client", keys: Collection[str], timeout_seconds: float, until_placed: bool, form: Format
) -> None:
    deadline = time.monotonic() + timeout_seconds
    decisions = await settled(client, keys, timeout_seconds)
    if until_placed and not all(map(is_placed, decisions.values())):
        try:
            with progress() as bar:
                bar.show("Waiting for everything to be placed")
                decisions = await client.wait(*decisions, until=is_placed, timeout_seconds=deadline - time.monotonic())
        except TimeoutError:
            decisions = await client.decisions(*decisions)
    if decisions or form is not Format.TABLE:
        print_decisions(decisions.values(), form)
    if until_placed and (waiting := sum(not is_placed(decision) for decision in decisions.values())):
        raise Failure(f"{count(waiting, 'subscription')} not placed in full after {timeout_seconds:g} s")
