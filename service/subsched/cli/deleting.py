"""`delete`, and finding out what a name means."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from subsched.cli.changes import Timeout, Wait, report_sent, send_all
from subsched.cli.connection import open_client, run, service_if_any
from subsched.cli.errors import Failure
from subsched.cli.options import DefaultNamespace, Files, Fleet, Kafka, Recursive, Server, option
from subsched.cli.outcome import settled
from subsched.cli.output import note
from subsched.cli.sources import Sources, how_to_read
from subsched.model.errors import InvalidInput
from subsched.model.names import first_few
from subsched.model.objects import Event
from subsched.model.reading import Validation

if TYPE_CHECKING:
    from subsched.client import Client

MAX_LOOKUPS = 100
NEVER_HELD = ("Rejection", "Rebalance")


def delete(
    kind: Annotated[str | None, typer.Argument(metavar="KIND", help="Such as subscription, task or cluster.")] = None,
    names: Annotated[list[str] | None, typer.Argument(metavar="NS/NAME...", help="A node is NS/CLUSTER/NAME.")] = None,
    files: Files = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    ignore_not_found: Annotated[bool, option("--ignore-not-found", help="Say nothing of what is not there.")] = False,
    wait: Wait = False,
    timeout: Timeout = 60,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """Delete objects, by name or as listed in files."""
    from subsched.model.decode import delete_event
    from subsched.model.kinds import canonical_kind
    from subsched.model.selection import key_of

    how = how_to_read(recursive, namespace, Validation.IGNORE)
    bare: dict[str, str] = {}  # the names that leave their namespace open, by their key in `default`
    if kind and names and not files:
        kind = canonical_kind(kind)
        keys = [key_of(kind, name, namespace) for name in names]
        is_open = namespace is None and kind not in NEVER_HELD
        bare = {key: name for key, name in zip(keys, names, strict=True) if is_open and key != f"{kind}/{name}"}
    elif files and not kind:
        keys = [event.key for event in Sources(files, how).read_all()]
    else:
        raise InvalidInput("give either a KIND and NS/NAME, or -f PATH")

    async def work() -> None:
        held = await _held(keys, kafka, server, fleet) if kind and kind not in NEVER_HELD else {}
        async with open_client(kafka, server, fleet) as client:
            unsure = {key: name for key, name in bare.items() if not held.get(key)}
            meant, unknown = await _resolve(client, kind or "", unsure) if unsure else ({}, {})
            absent = unknown.keys() | {key for key, is_held in held.items() if not is_held and key not in meant}
            # What was not found is sent too: it may be on its way, or be a record that was refused.
            events = [delete_event(*key.split("/", 1)) for key in dict.fromkeys(meant.get(key, key) for key in keys)]
            await send_all(client, events)
            if wait:
                await settled(client, (), timeout)
        _report(events, absent, unknown, quietly=ignore_not_found)

    run(work)


async def _held(keys: Sequence[str], kafka: str | None, server: str | None, fleet: str | None) -> dict[str, bool]:
    """Whether the scheduler holds each, as far as a service can say."""
    from subsched.client import ClientError

    with suppress(ClientError):
        async with service_if_any(kafka, server, fleet) as api:
            return {key: await api.holds(key) for key in keys[:MAX_LOOKUPS]} if api else {}
    return {}


async def _resolve(client: "Client", kind: str, bare: dict[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """By each name's key in `default`: the key that it means, or else why there is none.

    Only a cluster is looked for in other namespaces. A team's object there is somebody else's.
    """
    from subsched.client import ClientError
    from subsched.model.selection import OF_A_CLUSTER

    try:
        found = await client.namesakes(kind, *bare.values())
    except ClientError:  # a producer may have no right to read
        return {}, {}
    meant, unknown = {}, {}
    for key, name in bare.items():
        others = first_few([one.partition("/")[2] for one in found[name]])
        if key in found[name] or (kind in OF_A_CLUSTER and len(found[name]) == 1):
            meant[key] = key if key in found[name] else found[name][0]
        elif kind in OF_A_CLUSTER and others:
            raise InvalidInput(f"{name} may be any of {others}: give its namespace")
        else:
            unknown[key] = f"{key} was not found" + f"; did you mean {others}?" * bool(others)
    return meant, unknown


def _report(events: Sequence[Event], absent: set[str], unknown: dict[str, str], *, quietly: bool) -> None:
    report_sent([event for event in events if event.key not in absent], as_remark=False)
    if quietly:
        return
    note(*(f"warning: {key} was not found" for key in sorted(absent - unknown.keys())))
    if unknown:
        *first, last = unknown.values()
        note(*(f"error: {cause}" for cause in first))
        raise Failure(last)
