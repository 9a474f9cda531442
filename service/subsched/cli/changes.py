"""`apply`: sending events."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from subsched.cli.connection import open_client, run
from subsched.cli.options import DefaultNamespace, Files, Fleet, Kafka, Output, Recursive, Server, Validate, option
from subsched.cli.outcome import served_names, show_outcome
from subsched.cli.output import Format, note, say
from subsched.cli.progress import progress
from subsched.cli.sources import Sources, how_to_read, kinds_of
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reading import Validation

if TYPE_CHECKING:
    from subsched.client import Client

MAX_EVENTS_LISTED = 100
EVENTS_PER_STEP = 10_000
# What is scheduled, and what refers to that. Decided before its Job has come, a Subscription is bound everywhere.
SENT_LAST = ("Subscription/", "Task/", "Rejection/", "Rebalance/")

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
    sent = {event.key: event for event in events}

    async def work() -> None:
        async with open_client(kafka, server, fleet) as client:
            if streams:
                async for batch in sources.batches():
                    await client.send(batch)
                    report_sent(batch, as_remark=waits or output is not Format.TABLE)
                    if waits:
                        sent.update((event.key, replace(event, source=b"")) for event in batch)
            else:
                await send_all(client, [event for event in events if not event.key.startswith(SENT_LAST)])
                await send_all(client, [event for event in events if event.key.startswith(SENT_LAST)])
                report_sent(events, as_remark=waits or output is not Format.TABLE)
            if waits:
                profiles = partial(served_names, kafka, server, fleet)
                await show_outcome(client, sent, profiles, timeout, wait_placed, output)

    run(work)
    if streams:
        sources.finish()


async def send_all(client: "Client", events: Sequence[Event]) -> None:
    with progress() as bar:
        for done in range(0, len(events), EVENTS_PER_STEP):
            bar.show("Sending", done, len(events))
            await client.send(events[done : done + EVENTS_PER_STEP])


def report_sent(events: Sequence[Event], *, as_remark: bool) -> None:
    if len(events) > MAX_EVENTS_LISTED:
        lines = [f"Sent {kinds_of(events)}"]
    else:
        lines = [f"{event.key} {'deleted' if event.object is None else 'applied'}" for event in events]
    (note if as_remark else say)(*lines)
