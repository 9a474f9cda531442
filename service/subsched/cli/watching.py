"""`watch`: decisions as they are made."""

from typing import Annotated

import typer

from subsched.cli.connection import open_client, run_until_stopped
from subsched.cli.decisions import DECISION_HEADERS, decision_row
from subsched.cli.options import Fleet, Kafka, Namespace, Output, PhaseFilter, Server, option
from subsched.cli.output import Format, clock_time, printable, say, write_object
from subsched.cli.table import aligned
from subsched.cli.views import Wanted
from subsched.model.decision import Decision
from subsched.model.selection import candidate_keys

WATCH_HEADERS = ("TIME", "REV", *DECISION_HEADERS)
WATCH_WIDTHS = (8, 3, 28, 13, 8, 32, 0)  # later rows are not known yet, so the columns are fixed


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
    wanted = Wanted(candidate_keys(name, namespace) if name else (), namespace, phase=phase)

    def show(decision: Decision) -> None:
        if not wanted.admits(decision):
            return
        if output is Format.TABLE:
            row = clock_time(decision.time), str(decision.revision)
            say(aligned([*row, *map(printable, decision_row(decision, whole=bool(name)))], WATCH_WIDTHS))
        else:
            write_object(decision, output)

    async def follow() -> None:
        async with open_client(kafka, server, fleet) as client, client.follow(*wanted.keys) as stream:
            if output is Format.TABLE:
                say(aligned(WATCH_HEADERS, WATCH_WIDTHS))
            if not watch_only:
                for decision in sorted(stream.current.values(), key=lambda decision: decision.time):
                    show(decision)
            async for decision in stream:
                show(decision)

    run_until_stopped(follow)
