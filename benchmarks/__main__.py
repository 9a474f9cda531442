"""Measure subsched against its targets. Run it on a quiet machine. Exits with 1 if a benchmark cannot finish."""

import argparse
import math
import os
import shlex
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import CalledProcessError

from confluent_kafka import KafkaException
from rich.console import Console

from benchmarks import (
    backup,
    change,
    checkpoint,
    failover,
    footprint,
    http_load,
    hub,
    latency,
    million,
    moves,
    parked,
    questions,
    report,
    service,
    simulate,
    stalls,
    teams,
    tight,
)
from benchmarks.figure import Figure
from benchmarks.lab import Lab
from benchmarks.rig.build import Build
from chaos.waiting import Failure
from infra import Unobtainable

# In the order of running: those that need no server come first, and so have the machine to themselves.
BENCHMARKS: dict[str, Callable[[Lab], Iterator[Figure]]] = {
    "running": simulate.running,
    "overloaded": simulate.overloaded,
    "simulate": simulate.standard,
    "wide": simulate.wide,
    "excess": simulate.excess,
    "nodes": simulate.nodes,
    "teams": teams.teams,
    "change": change.change,
    "parked": parked.parked,
    "drain": moves.drain,
    "failback": moves.failback,
    "tight": tight.tight,
    "compile": footprint.first_compile,
    "hub": hub.hub,
    "latency": latency.latency,
    "http": http_load.http_load,
    "dashboard": questions.dashboard,
    "what-if": questions.what_if,
    "service": service.service,
    "preemptors": stalls.preemptors,
    "giants": stalls.giants,
    "manifest": stalls.manifest,
    "memory": footprint.memory,
    "million": million.million,
    "checkpoint": checkpoint.checkpoint,
    "restart": checkpoint.restart,
    "backup": backup.backup,
    "failover": failover.failover,
}
MIN_SCALE = 0.001
PIPED_WIDTH = 200


def installed(command: str) -> Build:
    program, *arguments = shlex.split(command) or [""]
    if (found := shutil.which(program)) is None:
        raise argparse.ArgumentTypeError(f"there is no program {program!r}")
    return Build((os.path.abspath(found), *arguments))  # a service runs in a folder of its own


def parse_options() -> argparse.Namespace:
    listing = "\n".join(f"  {name:<12}{benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"benchmarks:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="which to run (all)")
    parser.add_argument(
        "--against", type=installed, metavar="COMMAND", help="another build's subsched, which some targets need"
    )
    parser.add_argument("--scale", type=float, default=1, metavar="F", help="multiplies the sizes; targets are for 1")
    parser.add_argument("--rounds", type=int, default=3, metavar="N", help="turns with the baseline (%(default)s)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="draw them against their targets: .png or .svg")
    options = parser.parse_intermixed_args()
    if unknown := [name for name in options.names if name not in BENCHMARKS]:
        parser.error(f"there is no benchmark {unknown[0]!r}: choose from {', '.join(BENCHMARKS)}")
    if not MIN_SCALE <= options.scale < math.inf or options.rounds < 1:
        parser.error(f"--scale must be at least {MIN_SCALE}, and --rounds at least 1")
    if options.plot and options.plot.suffix not in (".png", ".svg"):
        parser.error("--plot takes a .png or .svg file")
    for path in (options.json, options.plot):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return options


def measure(lab: Lab, names: list[str], figures: list[Figure], console: Console) -> bool:
    """Add to `figures`, and say whether every benchmark finished. One that fails does not stop the rest."""
    finished = True
    for name in names:
        started = time.perf_counter()
        try:
            for figure in BENCHMARKS[name](lab):
                figures.append(figure)
                console.print(f"{figure.name}: {figure.measured}")
        except (Failure, Unobtainable, CalledProcessError, KafkaException) as error:
            finished = False
            console.print(f"{name} failed: {error}", style="red")
        console.print(f"({name} took {time.perf_counter() - started:.0f} s)", style="dim")
    return finished


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended too
    progress = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    folder = Path(tempfile.mkdtemp(prefix="subsched-bench-"))
    figures: list[Figure] = []
    try:
        with Lab(folder, options.scale, options.rounds, options.against) as lab:
            names = [name for name in BENCHMARKS if name in (options.names or BENCHMARKS)]
            status = 0 if measure(lab, names, figures, progress) else 1
    except KeyboardInterrupt:
        status = 130
    if status == 1:
        progress.print(f"Logs and data are kept in {folder}.")
    else:
        shutil.rmtree(folder)
    if figures:
        Console(markup=False, width=None if sys.stdout.isatty() else PIPED_WIDTH).print(report.table(figures))
        if options.json:
            report.write_json(figures, options.scale, options.json)
        if options.plot:
            from benchmarks.plot import draw

            draw(figures, options.plot)
    return status


if __name__ == "__main__":
    sys.exit(main())
