"""`--wait` and `--wait-placed`: what came of the events that were sent."""

import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING

from subsched.cli.connection import service_if_any
from subsched.cli.decisions import is_placed, print_decisions, some
from subsched.cli.errors import Failure
from subsched.cli.output import Format, count, note
from subsched.cli.progress import progress
from subsched.model.decision import Decision
from subsched.model.names import quoted
from subsched.model.objects import Event, Subscription

if TYPE_CHECKING:
    from subsched.client import Client

MAX_SCHEDULERS_NAMED = 10

Served = set[str] | None  # the `schedulerName`s that have a profile, if they are known


async def settled(client: "Client", keys: Collection[str], timeout_seconds: float) -> dict[str, Decision]:
    try:
        with progress() as bar:
            bar.show("Waiting for the scheduler")
            return await client.wait(*keys, timeout_seconds=timeout_seconds)
    except TimeoutError:
        raise Failure(
            f"all was sent, but no scheduler got through it in {timeout_seconds:g} s: is one running for this fleet?"
        ) from None


async def served_names(kafka: str | None, server: str | None, fleet: str | None) -> Served:
    from subsched.client import ClientError

    with suppress(ClientError):
        async with service_if_any(kafka, server, fleet) as api:
            return {one["schedulerName"] for one in (await api.config()).config["profiles"]} if api else None
    return None


async def show_outcome(
    client: "Client",
    sent: Mapping[str, Event],
    ask_served: Callable[[], Awaitable[Served]],
    timeout_seconds: float,
    until_placed: bool,
    form: Format,
) -> None:
    deadline = time.monotonic() + timeout_seconds
    decisions = answered = await settled(client, sent, timeout_seconds)
    has_subscriptions = any(type(event.object) is Subscription for event in sent.values())
    faults = _unserved(sent, answered, await ask_served()) if has_subscriptions else []
    if until_placed and not faults and not all(map(is_placed, decisions.values())):
        try:
            with progress() as bar:
                bar.show("Waiting for everything to be placed")
                decisions = await client.wait(*decisions, until=is_placed, timeout_seconds=deadline - time.monotonic())
        except TimeoutError:
            decisions = await client.decisions(*decisions)
        if waiting := sum(not is_placed(decision) for decision in decisions.values()):
            faults.append(f"{count(waiting, 'subscription')} not placed in full after {timeout_seconds:g} s")
        if gone := sorted(answered.keys() - decisions.keys()):
            faults.append(f"{_names(gone)}: deleted during the wait")
    if decisions or form is not Format.TABLE:
        print_decisions(decisions.values(), form)
    if until_placed and faults:
        raise Failure("; ".join(faults))
    note(*(f"warning: {fault}" for fault in faults))


def _unserved(sent: Mapping[str, Event], decisions: Mapping[str, Decision], served: Served) -> list[str]:
    """The scheduler has read all that was sent, and it decides at once on whatever is its own."""
    keys_by_cause: dict[str, list[str]] = {}
    for key, event in sent.items():
        if type(event.object) is Subscription and (
            cause := _cause(event.object.policy.scheduler_name, event.generation, decisions.get(key), served)
        ):
            keys_by_cause.setdefault(cause, []).append(key)
    return [f"{_names(keys)}: {cause}" for cause, keys in islice(keys_by_cause.items(), MAX_SCHEDULERS_NAMED)]


def _cause(scheduler: str, generation: int | None, decision: Decision | None, served: Served) -> str:
    """One that was placed keeps its last decision when it is given to another scheduler."""
    no_profile = f"no profile of this scheduler serves the schedulerName {quoted(scheduler)}"
    if served is not None:
        return no_profile if scheduler not in served else "" if decision else "deleted during the wait"
    if decision is None:
        return f"{no_profile}, unless it was deleted during the wait"
    seen = decision.observed_generation
    is_passed_over = scheduler != "default" and is_placed(decision) and seen is not None and seen < (generation or 0)
    return f"its decision is for an earlier generation, so it seems that {no_profile}" * is_passed_over


def _names(keys: Collection[str]) -> str:
    return some((key.removeprefix("Subscription/") for key in keys), len(keys))
