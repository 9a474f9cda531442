"""Crash, pause and flush instances and servers under load, then check the topics. Exits with 1 on a violation."""

import argparse
import random
import re
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from rich.console import Console

from chaos.faults import choose_faults, kinds_for
from chaos.run import run
from chaos.waiting import Failure
from chaos.world import make_kafka, open_world
from infra import RedisServer, Unobtainable
from infra.kafka import archive_classes
from infra.kafka_cluster import SIZES


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description=__doc__)
    parser.add_argument("--faults", type=positive, help="how many (two of each kind)")
    parser.add_argument("--only", type=pattern, default="", metavar="REGEX", help="the faults whose names match (all)")
    parser.add_argument("--brokers", type=int, choices=SIZES, default=1, help="how many (%(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of faults and traffic (random)")
    parser.add_argument("--instances", type=int, choices=(2, 3), default=3, help="how many (%(default)s)")
    parser.add_argument("--rate", type=positive, default=100, help="events a second (%(default)s)")
    options = parser.parse_args()
    kinds = [kind for kind in kinds_for(options.brokers) if options.only.search(kind)]
    if not kinds:
        parser.error(f"--only matches none of: {'; '.join(kinds_for(options.brokers))}")

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended too
    console = Console(markup=False, highlight=False, soft_wrap=True, width=132)
    folder = Path(tempfile.mkdtemp(prefix="subsched-chaos-"))
    console.print(f"Seed {options.seed}. Logs and data are in {folder}, which is kept unless the run passes.")
    try:
        archive_classes()
        with (
            make_kafka(folder / "kafka", options.brokers, options.instances) as kafka,
            RedisServer(folder / "redis") as redis,
            open_world(folder, kafka, redis, options.seed) as world,
        ):
            faults = choose_faults(kinds, options.faults or 2 * len(kinds), world.random)
            report = run(world, faults, options.rate, console.print)
    except (Failure, Unobtainable) as error:
        sys.exit(f"chaos: {error}")
    except KeyboardInterrupt:
        return 130
    report.show(console)
    if report.passed:
        shutil.rmtree(folder)
    return 0 if report.passed else 1


if __name__ == "__main__":
    sys.exit(main())
