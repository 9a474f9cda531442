"""Crash, pause and flush instances and servers under load, then check the topics. Exits with 1 on a violation."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from rich.console import Console

from chaos.faults import FAULTS
from chaos.run import run
from chaos.waiting import Failure
from chaos.world import open_world
from infra import KafkaServer, RedisServer, Unobtainable


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def main() -> int:
    parser = argparse.ArgumentParser("python -m chaos", description=__doc__)
    parser.add_argument("--faults", type=positive, default=2 * len(FAULTS), help="how many (%(default)s)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6), help="of faults and traffic (random)")
    parser.add_argument("--instances", type=int, choices=(2, 3), default=3, help="how many (%(default)s)")
    parser.add_argument("--rate", type=positive, default=100, help="events a second (%(default)s)")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended too
    console = Console(markup=False, highlight=False, soft_wrap=True, width=132)
    folder = Path(tempfile.mkdtemp(prefix="subsched-chaos-"))
    console.print(f"Seed {options.seed}. Logs and data are in {folder}, which is kept unless the run passes.")
    try:
        with (
            KafkaServer(folder / "kafka") as kafka,
            RedisServer(folder / "redis") as redis,
            open_world(folder, kafka, redis, options.instances, options.seed) as world,
        ):
            report = run(world, options.faults, options.rate, console.print)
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
