"""`get`: subscriptions, clusters, nodes and quotas, and any object as the scheduler holds it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from subsched.cli.connection import ask_api, fleet_for_api, open_client, run, service_if_any, uses_kafka
from subsched.cli.decisions import print_decisions, with_stranded
from subsched.cli.errors import Failure
from subsched.cli.offline import planned
from subsched.cli.options import Fleet, Kafka, Namespace, Output, PhaseFilter, Recursive, Server, Validate, option
from subsched.cli.output import Format, note, write_object, write_objects
from subsched.cli.sources import how_to_read
from subsched.cli.views import Decided, FilesView, ServiceView, View, Wanted, decisions_on_kafka, held_objects
from subsched.model.errors import InvalidInput
from subsched.model.reading import Validation
from subsched.model.selection import NothingMatches, candidate_keys, key_of, within

Answer = TypeVar("Answer")
Listed = TypeVar("Listed")

FILTERS_BY_KIND = {
    "Subscription": ("--cluster", "--selector", "--phase"),
    "Task": ("--cluster", "--selector", "--phase"),
    "ManagedCluster": ("--selector",),
    "Node": ("--cluster", "--selector"),
    "FleetQuota": (),
}


def get(
    what: Annotated[
        str, typer.Argument(metavar="KIND", help="subscriptions (and tasks), tasks, clusters, nodes or quotas.")
    ] = "subs",
    name: Annotated[str | None, typer.Argument(metavar="NS/NAME", help="Only this one, of any kind.")] = None,
    namespace: Namespace = None,
    cluster: Annotated[
        str | None,
        option("--cluster", metavar="CLUSTER", variable="SUBSCHED_GET_CLUSTER", help="Only what is on this cluster."),
    ] = None,
    selector: Annotated[
        str | None,
        option("--selector", "-l", metavar="LABELS", variable="SUBSCHED_GET_SELECTOR", help="By label: tier=web."),
    ] = None,
    phase: PhaseFilter = None,
    files: Annotated[
        list[str] | None,
        option("--filename", "-f", metavar="PATH", variable="SUBSCHED_GET_FILENAME", help="Ask files, not a service."),
    ] = None,
    recursive: Recursive = False,
    validation: Validate = Validation.WARN,
    config: Annotated[Path | None, option("--config", metavar="FILE", help="The configuration, with -f.")] = None,
    output: Output = Format.TABLE,
    kafka: Kafka = None,
    server: Server = None,
    fleet: Fleet = None,
) -> None:
    """List subscriptions with their last decisions, or clusters, nodes or quotas with their load.

    With -o yaml it shows the objects themselves, as the scheduler holds them.
    """
    from subsched.model.files import load_config

    kind, name = _kind_and_name(what, name)
    for flag, value in {"--cluster": cluster, "--selector": selector, "--phase": phase}.items():
        if value is not None and flag not in FILTERS_BY_KIND.get(kind, ()):
            kinds = "subscriptions" if flag == "--phase" else "subscriptions and nodes"
            raise InvalidInput(f"{flag} is for {'clusters, ' * (flag == '--selector')}{kinds}")
    if name is None and kind not in FILTERS_BY_KIND:
        raise InvalidInput(f"get lists nodes, quotas, subscriptions, tasks and clusters; of a {kind}, give the name")
    wanted = Wanted((), namespace, cluster, selector, phase)
    wanted.rules()  # a bad one is refused before anything is read

    source = Source(kafka, server, fleet_for_api(kafka, server, fleet) if kind in ("Subscription", "Task") else fleet)
    if files:
        how = how_to_read(recursive, namespace, validation, whole_fleet=True)
        simulation, decisions = planned(files, load_config(config), how)
        source.files = FilesView(simulation.engine, decisions)
    try:
        if kind in ("Subscription", "Task"):
            _get_subscriptions(source, kind, name, wanted, output)
        elif kind == "ManagedCluster":
            _get_clusters(source, name, wanted, output)
        elif kind == "Node":
            _get_nodes(source, name, wanted, output)
        elif kind == "FleetQuota" and "/" not in (name or ""):
            _get_quotas(source, name, wanted, output)
        else:
            _print_objects(source, [key_of(kind, name or "", namespace)], output, is_one=True)
    except NothingMatches as error:
        raise Failure(str(error)) from None


class Source:
    def __init__(self, kafka: str | None, server: str | None, fleet: str | None) -> None:
        self._kafka, self._server, self._fleet = kafka, server, fleet
        self.files: FilesView | None = None

    def ask(self, question: Callable[[View], Awaitable[Answer]]) -> Answer:
        if self.files:
            return run(partial(question, self.files))
        return ask_api(self._server, self._fleet, lambda api: question(ServiceView(api)))

    def decisions(self, wanted: Wanted) -> Decided:
        if self.files or wanted.selector or not uses_kafka(self._kafka, self._server):
            return self.ask(lambda view: view.decisions(wanted))
        return run(partial(self._decisions_beside_kafka, wanted))

    async def _decisions_beside_kafka(self, wanted: Wanted) -> Decided:
        from subsched.client import ClientError
        from subsched.client.http import NotFound

        try:
            async with service_if_any(self._kafka, self._server, self._fleet) as api:
                if api:
                    return await ServiceView(api).decisions(wanted)
        except NotFound:
            raise
        except ClientError as error:
            note(f"warning: reading the topics instead: {error}")
        async with open_client(self._kafka, None, self._fleet) as client:
            return await decisions_on_kafka(client, wanted)


def _kind_and_name(what: str, name: str | None) -> tuple[str, str | None]:
    """`shop/web` alone is a subscription, and a key such as `Deployment/shop/web` says its kind."""
    from subsched.model.kinds import canonical_kind

    if name is None and what.count("/") == 1:
        return "Subscription", what
    if name is None and "/" in what:
        word, _, name = what.partition("/")
        kind = canonical_kind(word)
        return kind, what if kind in ("Subscription", "Task") else name
    return canonical_kind(what), name


def _get_subscriptions(source: Source, kind: str, name: str | None, wanted: Wanted, form: Format) -> None:
    if name:
        name = within(wanted.namespace, name)
        keys = candidate_keys(name)
        wanted = replace(wanted, keys=[key for key in keys if kind != "Task" or key.startswith("Task/")] or keys)
        if form is Format.YAML:  # also of one that has no decision, such as another scheduler's
            return write_object(source.ask(partial(_first_held, keys=wanted.keys)), form)
    found, ready = source.decisions(wanted)
    decisions = sorted((one for one in found if kind in ("Subscription", one.kind)), key=lambda one: one.key)
    if name and not decisions:
        raise Failure(f"there is no decision for {name}")
    if form is Format.YAML:
        return _print_objects(source, [decision.key for decision in decisions], form, is_one=False)
    if name and form is Format.JSON:
        return write_object(with_stranded(decisions[0], ready), form)
    return print_decisions(decisions, form, ready)


async def _first_held(view: View, keys: Sequence[str]) -> object:
    from subsched.client.http import NotFound

    errors = []
    for key in keys:
        try:
            return await view.held_object(key)
        except (NotFound, Failure) as error:
            errors.append(error)
    raise errors[0]


def _get_clusters(source: Source, name: str | None, wanted: Wanted, form: Format) -> None:
    from subsched.cli.room_tables import print_clusters

    if name:
        wanted = replace(wanted, cluster=within(wanted.namespace, name), namespace=None)
    clusters = source.ask(lambda view: view.clusters(wanted))
    if name and not clusters:
        raise Failure(f"{name} does not match {wanted.selector}")
    if form is Format.YAML:
        return _print_objects(source, [f"ManagedCluster/{one.name}" for one in clusters], form, is_one=bool(name))
    return _print(clusters, print_clusters, form, is_one=bool(name))


def _get_nodes(source: Source, name: str | None, wanted: Wanted, form: Format) -> None:
    from subsched.cli.room_tables import print_nodes

    cluster, _, node = (name or "").rpartition("/")
    if cluster or wanted.cluster:
        wanted = replace(wanted, cluster=within(wanted.namespace, cluster or wanted.cluster or ""), namespace=None)
    nodes = [one for one in source.ask(lambda view: view.nodes(wanted)) if node in ("", one.name)]
    if name and not nodes:
        raise Failure(f"there is no node {name}")
    is_one = bool(node) and len(nodes) == 1
    if form is Format.YAML:
        return _print_objects(source, [f"Node/{one.cluster}/{one.name}" for one in nodes], form, is_one=is_one)
    return _print(nodes, print_nodes, form, is_one=is_one)


def _get_quotas(source: Source, namespace: str | None, wanted: Wanted, form: Format) -> None:
    from subsched.cli.room_tables import print_quotas

    if namespace and wanted.namespace not in (None, namespace):  # then it is the name of one FleetQuota there
        return _print_objects(source, [key_of("FleetQuota", namespace, wanted.namespace)], form, is_one=True)
    quotas = source.ask(lambda view: view.quotas(replace(wanted, namespace=namespace or wanted.namespace)))
    if namespace and not quotas:
        raise Failure(f"the namespace {namespace} has no quota, holds nothing and waits for nothing")
    return _print(quotas, print_quotas, form, is_one=bool(namespace))


def _print(items: list[Listed], as_table: Callable[[list[Listed]], None], form: Format, *, is_one: bool) -> None:
    if form is Format.TABLE:
        as_table(items)
    elif is_one:
        write_object(items[0], form)
    else:
        write_objects(items, form)


def _print_objects(source: Source, keys: Sequence[str], form: Format, *, is_one: bool) -> None:
    form = Format.YAML if form is Format.TABLE else form
    if is_one:
        write_object(source.ask(lambda view: view.held_object(keys[0])), form)
    else:
        items = source.ask(partial(held_objects, keys=keys))
        write_object({"apiVersion": "v1", "kind": "List", "items": items}, form)
