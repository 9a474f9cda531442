"""`plan` and `simulate`: the scheduler on files."""

import gc
import os
import sys
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from subsched.cli.decisions import DECISION_HEADERS, decision_row, display_name, print_decisions
from subsched.cli.errors import FAILED
from subsched.cli.options import (
    ConfigFile,
    Context,
    DefaultNamespace,
    OptionalPaths,
    Output,
    Paths,
    Recursive,
    Validate,
    option,
)
from subsched.cli.output import Format, write_lines, write_objects
from subsched.cli.progress import LOADING_ENGINE, Progress, progress
from subsched.cli.sources import how_to_read
from subsched.cli.table import Row, print_table
from subsched.model.config import Config, without_silence
from subsched.model.decision import Decision, decode_decision
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reading import Reading, Validation

if TYPE_CHECKING:
    from subsched.engine.simulation import Simulation


def plan(
    paths: OptionalPaths = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    validation: Validate = Validation.WARN,
    config: ConfigFile = None,
    strict: Annotated[
        bool,
        option("--strict", help="Exit with 1 unless everything is placed in full; with --hub, unless nothing changes."),
    ] = False,
    hub: Annotated[bool, option("--hub", help="Read the hub that kubectl would reach, in place of files.")] = False,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Show where the subscriptions in files would be placed, or what switching a hub over would change."""
    from subsched.model.files import load_config

    if not paths:
        if not hub:
            raise InvalidInput("give the files to plan (PATH...), or --hub")
        from subsched.cli.switching import print_switch

        return print_switch(load_config(config), context, output, strict=strict)
    if hub and "SUBSCHED_HUB" not in os.environ:  # the variable is there for `serve`
        raise InvalidInput("give either files or --hub")
    simulation, decisions = planned(paths, load_config(config), how_to_read(recursive, namespace, validation))
    from subsched.explain.listings import ready_clusters

    print_decisions(decisions, output, ready_clusters(simulation.engine))
    if strict and any(decision.phase in ("Partial", "Unschedulable") for decision in decisions):
        raise typer.Exit(FAILED)
    return None


def simulate(
    paths: Paths,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    validation: Validate = Validation.WARN,
    config: ConfigFile = None,
    trace: Annotated[bool, option("--trace", help="Show every attempt too.")] = False,
    output: Output = Format.TABLE,
) -> None:
    """Replay events on a virtual clock, and show every decision.

    An event may carry "time", in seconds. Without one it has the time of the event before it.
    """
    from subsched.cli.read_ahead import reading
    from subsched.model.files import load_config

    settings, streaming = load_config(config), output is Format.JSONL
    lines: list[bytes] = []
    with (
        reading(paths, how_to_read(recursive, namespace, validation), sources=False) as reader,
        progress() as bar,
        _simulation(settings, bar, trace=trace, snapshots=False) as simulation,
    ):
        if streaming and sys.stdout.isatty():
            bar.close()
        with _events(reader, bar) as events:
            for batch in simulation.run(events, on_progress=partial(bar.show, "Scheduling")):
                (write_lines if streaming else lines.extend)(batch)
    if output in (Format.JSON, Format.YAML):
        write_objects(map(msgspec.Raw, lines), output)
    elif output is Format.TABLE:
        print_table(("TIME", *DECISION_HEADERS), [_timeline_row(line) for line in lines])


def planned(paths: Sequence[str], config: Config, how: Reading | None = None) -> tuple["Simulation", list[Decision]]:
    """A scheduler that has been given the files and has come to rest, and its last decisions."""
    from subsched.cli.read_ahead import reading

    with (
        reading(paths, how) as reader,
        progress() as bar,
        _simulation(without_silence(config), bar) as simulation,
        _events(reader, bar) as events,
    ):
        return simulation, simulation.plan(events, on_progress=partial(bar.show, "Scheduling"))


@contextmanager
def _events(reader: Generator[Event, None, None], bar: Progress) -> Iterator[Iterable[Event]]:
    """The files' events. If the engine refuses one, the reader still stands at it, and adds its file and line."""
    try:
        yield bar.counting("Reading events", reader)
    except InvalidInput as error:
        reader.throw(error)


@contextmanager
def _simulation(
    config: Config, bar: Progress, *, trace: bool = False, snapshots: bool = True
) -> Iterator["Simulation"]:
    """Nearly all that a run allocates lives to its end, so collecting it, or freeing it at exit, is wasted time."""
    gc.disable()
    try:
        bar.show(LOADING_ENGINE)
        from subsched.cli.threads import in_a_thread
        from subsched.engine.checkpoint.store import Keeps
        from subsched.engine.simulation import Simulation

        keeps = Keeps.SNAPSHOT if snapshots else Keeps.DECISIONS
        simulation = Simulation(config, trace=trace, keeps=keeps, start=in_a_thread)
        # Only the collector can free a cycle, and it passes over what is frozen.
        cycle: list[object] = [simulation]
        cycle.append(cycle)
        yield simulation
    finally:
        gc.freeze()
        gc.enable()


def _timeline_row(line: bytes) -> Row:
    record = msgspec.json.decode(line)
    time = f"{record['time']:.3f}".rstrip("0").removesuffix(".")
    if "trace" not in record:
        return time, *decision_row(decode_decision(line))
    name = display_name(record.get("kind", "Subscription"), record["subscription"])
    return time, name, f"(attempt {record['attempt']})", "", "", ""
