"""`python -m infra install|browser|up|down`: Kafka and Redis for development, kept in .infra/."""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from infra.chromium import find_chromium
from infra.kafka import fetch_jars
from infra.kafka_cluster import SIZES, KafkaCluster
from infra.kubernetes_programs import fetch_programs
from infra.process import Unobtainable, is_running, kill_detached
from infra.redis import RedisServer

STATE = Path(__file__).parent.parent / ".infra"
KAFKA, REDIS, ENV = STATE / "kafka", STATE / "redis", STATE / "env"
DEBIAN_PACKAGE_BY_PROGRAM = {"java": "default-jre-headless", "mvn": "maven", "redis-server": "redis-server"}


def install() -> None:
    """Fetch Kafka and Kubernetes. As root on Debian or Ubuntu, first install what is missing of Java, Maven, Redis."""
    _install_packages(DEBIAN_PACKAGE_BY_PROGRAM)
    fetch_jars()
    fetch_programs()


def browser() -> None:
    """As root on Debian, install Chromium if there is none."""
    try:
        find_chromium()
    except Unobtainable:
        _install_packages({"chromium": "chromium"})


def _install_packages(package_by_program: dict[str, str]) -> None:
    missing = [package for program, package in package_by_program.items() if not shutil.which(program)]
    if missing:
        if os.geteuid() != 0 or not shutil.which("apt-get"):
            raise Unobtainable(f"install these packages, or your system's equivalents: {' '.join(missing)}")
        for arguments in (["update"], ["install", "--no-install-recommends", *missing]):
            subprocess.run(["apt-get", "-qqy", *arguments], env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
        if not all(map(shutil.which, package_by_program)):
            raise Unobtainable(f"apt-get could not install {' '.join(missing)}")


def up(brokers: int | None) -> None:
    """Start Kafka and Redis, unless they run, and write their addresses to .infra/env."""
    folders = _broker_folders()
    if ENV.exists() and any(map(is_running, folders)) and is_running(REDIS):
        if brokers not in (None, running := sum(map(is_running, folders))):
            sys.exit(f"infra: the number of running brokers is {running}: `down` ends them, and deletes their data")
    else:
        down()
        kafka, redis = KafkaCluster(KAFKA, brokers or 1), RedisServer(REDIS, ["appendonly yes"])
        try:
            redis.start(detached=True)
            kafka.start(detached=True)
        except BaseException:
            redis.kill()
            raise
        ENV.write_text(f"export SUBSCHED_KAFKA={kafka.address}\nexport SUBSCHED_REDIS={redis.url}\n")
    print(ENV.read_text(), end="")


def down() -> None:
    """End the servers, and delete their data."""
    for folder in (*_broker_folders(), REDIS):
        kill_detached(folder)
    for folder in (KAFKA, REDIS):
        shutil.rmtree(folder, ignore_errors=True)
    ENV.unlink(missing_ok=True)


def _broker_folders() -> list[Path]:
    return [pid_file.parent for pid_file in KAFKA.rglob("pid")]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m infra", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for command in (install, browser, up, down):
        commands.add_parser(command.__name__, help=command.__doc__).set_defaults(run=command)
    commands.choices["up"].add_argument("--brokers", type=int, choices=SIZES, help="how many (1)")
    options = vars(parser.parse_args())
    try:
        options.pop("run")(**options)
    except Unobtainable as error:
        sys.exit(f"infra: {error}")


if __name__ == "__main__":
    main()
