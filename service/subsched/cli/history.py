"""`history`: when placements changed, why, and what went where."""

import re
import time
from datetime import datetime
from typing import Annotated

import typer

from subsched.cli.connection import run
from subsched.cli.decisions import display_name, some
from subsched.cli.maintenance import operating
from subsched.cli.options import Fleet, Kafka, Output, Server, option
from subsched.cli.output import Format, count, date_time, note, write_objects
from subsched.cli.table import Row, print_table
from subsched.model.errors import InvalidInput
from subsched.model.history import ClusterChange, HistoryEntry, HistoryPage
from subsched.model.names import qualified_name, quoted
from subsched.model.selection import candidate_keys, named

HEADERS = ("TIME", "SUBSCRIPTION", "REV", "PHASE", "CAUSE", "DIFF")
MAX_LIMIT = 100_000
SECONDS_BY_UNIT = {"d": 86400, "h": 3600, "m": 60, "s": 1}

_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d{1,9})?)([dhms])", re.ASCII)


def history(
    name: Annotated[str | None, typer.Argument(metavar="NS/NAME", help="Only this subscription.")] = None,
    cluster: Annotated[
        str | None, option("--cluster", metavar="NS/NAME", help="Only what changed on this cluster, or because of it.")
    ] = None,
    namespace: Annotated[str | None, option("--namespace", "-n", metavar="NS", help="Only this namespace.")] = None,
    since: Annotated[
        str | None, option("--since", metavar="WHEN", help="An age such as 90m, 24h or 7d, or an ISO 8601 time.")
    ] = None,
    limit: Annotated[int, option("--limit", min=1, max=MAX_LIMIT, help="Show this many of the latest.")] = 100,
    after: Annotated[
        int | None, option("--after", metavar="MARK", min=0, help="Go on to older ones, from where a listing ended.")
    ] = None,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Show when placements changed, why, and what went where."""
    kind = None
    if name is not None:
        keys = candidate_keys(name, namespace)
        kind, _, name = keys[0].partition("/")
        kind, namespace = kind if len(keys) == 1 else None, None
    bare = cluster if cluster and "/" not in cluster else None
    cluster = None if cluster is None else qualified_name(cluster, "--cluster")
    earliest = None if since is None else parse_since(since, time.time())

    async def read() -> HistoryPage:
        nonlocal cluster
        async with operating(kafka, server, fleet) as client:
            if bare:
                cluster = named({one.name: one.labels for one in await client.clusters()}, bare)
            return await client.history(
                name, kind=kind, cluster=cluster, namespace=namespace, since=earliest, limit=limit, after=after
            )

    page = run(read)
    entries = page.items[::-1]
    if output is Format.TABLE:
        print_table(HEADERS, [_row(entry, cluster, whole=name is not None) for entry in entries])
        note(f"{count(len(entries), 'change')}." if entries else "No changes.")
    else:
        write_objects(entries, output)
    if page.next is not None:
        note(f"There may be older ones: add --after {page.next}, or raise --limit.")
    if page.warning:
        note(f"warning: {page.warning}")


def parse_since(text: str, now: float) -> float:
    """Seconds since the epoch. A time without a zone is local."""
    if text and not _DURATION_PART.sub("", text):
        return now - sum(float(number) * SECONDS_BY_UNIT[unit] for number, unit in _DURATION_PART.findall(text))
    try:
        return datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        raise InvalidInput(
            f"--since: {quoted(text)} is neither an age such as 90m, 24h or 7d, nor a time such as 2026-03-01T03:00"
        ) from None


def _row(entry: HistoryEntry, cluster: str | None, *, whole: bool) -> Row:
    cause = entry.cause
    behind = ", ".join(filter(None, (cause.cluster, cause.subscription, cause.request)))
    changes = sorted(entry.clusters, key=lambda change: change.cluster != cluster)  # never among the "more"
    return (
        date_time(entry.time),
        display_name(entry.kind, entry.subscription),
        str(entry.revision) + (f"({entry.part}/{entry.parts})" if entry.parts > 1 else ""),
        entry.phase,
        f"{cause.what} ({behind})" if behind else cause.what,
        some(map(_diff, changes), len(changes), whole=whole) or "-",
    )


def _diff(change: ClusterChange) -> str:
    if not change.gained and not change.lost:
        return f"{change.cluster}={'unbound' if change.after is None else 'bound'}"
    both_ways = f"(+{change.gained}/-{change.lost})" if change.gained and change.lost else ""
    return f"{change.cluster}={change.before or 0}->{change.after or 0}{both_ways}"
