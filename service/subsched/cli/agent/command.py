"""The command's options, and how it prints a verdict."""

import os
import time
from contextlib import closing
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from subsched.cli.connection import open_client, run_until_stopped
from subsched.cli.decisions import display_name
from subsched.cli.options import Fleet, Kafka, Output, Server, option
from subsched.cli.output import Format, clock_time, count, note, say, write_object
from subsched.cli.progress import LOADING_ENGINE, progress


def agent(
    cluster: Annotated[str, option("--cluster", metavar="NS/NAME", help="The cluster that it stands for.")],
    nodes: Annotated[Path, option("--nodes", metavar="FILE", help="The cluster's Nodes. Read again when it changes.")],
    state: Annotated[
        Path | None,
        option("--state", metavar="FILE", help="Where it keeps what it accepted, if not in ~/.local/state/subsched."),
    ] = None,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Check each placement on a cluster against its nodes, and reject what does not fit."""
    from subsched.cli.agent.node_file import NodeFile
    from subsched.cli.agent.state import AcceptedDecisions
    from subsched.client.transport import DEFAULT_FLEET
    from subsched.model.names import qualified_name

    cluster = qualified_name(cluster, "--cluster")
    node_file = NodeFile(nodes, cluster)
    with progress() as bar:
        bar.show(LOADING_ENGINE)
        from subsched.cli.agent.loop import Agent, Verdict

    def show(verdict: Verdict) -> None:
        if output is not Format.TABLE:
            return write_object(verdict, output)
        name = display_name(verdict.kind, verdict.subscription)
        detail = verdict.message or count(verdict.replicas, "replica")
        return say(f"{clock_time(time.time())}  {verdict.verdict:<8}  {name} revision {verdict.revision}: {detail}")

    async def work() -> None:
        async with open_client(kafka, server, fleet) as client:
            await Agent(client, node_file, accepted, on_verdict=show, on_remark=note).run()

    with closing(AcceptedDecisions(state or _default_state_file(fleet or DEFAULT_FLEET, cluster))) as accepted:
        run_until_stopped(work)


def _default_state_file(fleet: str, cluster: str) -> Path:
    folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return folder / "subsched" / f"agent-{quote(f'{fleet}/{cluster}', safe='')}.db"
