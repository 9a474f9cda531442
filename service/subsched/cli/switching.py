"""`plan --hub`: what switching a hub over would change."""

from collections.abc import Mapping

import typer

from subsched.cli.connection import run
from subsched.cli.decisions import some
from subsched.cli.errors import FAILED
from subsched.cli.output import Format, count, note, write_objects
from subsched.cli.table import print_table
from subsched.hub.api import Api
from subsched.hub.mirror import Mirror
from subsched.hub.plan import Change, SwitchPlan, plan_switch, read_hub
from subsched.model.config import Config

HEADERS = ("OBJECT", "CHANGE", "DIFF", "CAUSE")


def print_switch(config: Config, context: str | None, form: Format, *, strict: bool) -> None:
    async def read() -> Mirror:
        async with Api.open(context) as api:
            return await read_hub(api, config)

    plan = plan_switch(run(read), config)
    if form is Format.TABLE:
        rows = [
            (one.key.removeprefix("Subscription/"), one.change, _difference(one), one.cause) for one in plan.changes
        ]
        print_table(HEADERS, rows)
    else:
        write_objects(plan.changes, form)
    note(_summary(plan))
    if strict and plan.changes:
        raise typer.Exit(FAILED)


def _difference(change: Change) -> str:
    names = sorted(change.before.keys() | change.after.keys())
    pairs = ((name, _shown(change.before, name), _shown(change.after, name)) for name in names)
    differing = [f"{name}:{before}->{after}" for name, before, after in pairs if before != after]
    return some(differing, len(differing))


def _shown(replicas: Mapping[str, int | None], cluster: str) -> str:
    return "unbound" if cluster not in replicas else "bound" if replicas[cluster] is None else str(replicas[cluster])


def _summary(plan: SwitchPlan) -> str:
    parts = [
        count(len(plan.changes), "exception") if plan.changes else "Switching over changes nothing",
        f"unchanged: {count(plan.unchanged, 'subscription')}" + f" ({plan.waiting:,} not whole)" * bool(plan.waiting),
        f"left to other schedulers: {plan.others:,}" * bool(plan.others),
        f"promised more than they have: {count(plan.overcommitted_clusters, 'cluster')}"
        * bool(plan.overcommitted_clusters),
    ]
    return "; ".join(filter(None, parts)) + "."
