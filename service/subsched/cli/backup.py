"""`backup` and `restore`: a fleet's objects and placements in a file."""

import sys
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from subsched.cli.connection import run
from subsched.cli.errors import Failure
from subsched.cli.options import ConfigFile, Fleet, Kafka, option
from subsched.cli.output import count, date_time, note, say
from subsched.cli.private_file import check_destination, written_whole
from subsched.model.errors import InvalidInput

if TYPE_CHECKING:
    from subsched.runtime.backup.file import Backup
    from subsched.runtime.settings import KafkaSettings


def backup(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Where to write it; - is stdout.")],
    kafka: Kafka = None,
    redis: Annotated[
        str | None, option("--redis", metavar="URL", help="Start from the checkpoint there, if it is usable.")
    ] = None,
    config: ConfigFile = None,
    fleet: Fleet = None,
    accept_gap: Annotated[
        bool, option("--accept-gap", help="Back up what is left even if records were lost to retention.")
    ] = False,
) -> None:
    """Write a fleet's objects and placements to a file, also beside a running service."""
    from subsched.model.files import load_config
    from subsched.runtime.backup.file import BackupError, write_backup
    from subsched.runtime.backup.taking import take_backup
    from subsched.runtime.collector import sparing_old_objects
    from subsched.runtime.kafka import connect_kafka
    from subsched.runtime.redis import connect_redis
    from subsched.runtime.settings import RedisSettings

    (settings, name), configuration = _target(kafka, fleet), load_config(config)
    check_destination(file)

    async def take() -> "Backup":
        async with AsyncExitStack() as stack:
            broker = await stack.enter_async_context(connect_kafka(settings))
            await stack.enter_async_context(broker.naming_absence(name))
            stores = await stack.enter_async_context(connect_redis(RedisSettings.load(redis))) if redis else None
            store = stores.store(name) if stores else None
            return await take_backup(name, broker.log(name), store, configuration, _warn, accept_gap=accept_gap)

    try:
        with sparing_old_objects():
            taken = run(take)
    except BackupError as error:
        raise Failure(str(error)) from None
    with written_whole(file) as out:
        write_backup(taken, out)
    note(f"Backed up {_contents(taken)} of the fleet {name}")


def restore(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="A backup; - is stdin.")],
    kafka: Kafka = None,
    config: ConfigFile = None,
    fleet: Fleet = None,
    dry_run: Annotated[bool, option("--dry-run", help="Only check the file. It needs no Kafka.")] = False,
) -> None:
    """Put a backup into a fleet that is empty, and create its topics."""
    from subsched.model.files import load_config
    from subsched.runtime.backup.checking import check_contents
    from subsched.runtime.backup.file import BackupError, read_backup
    from subsched.runtime.collector import sparing_old_objects
    from subsched.runtime.kafka import restore as into_kafka

    target, configuration = None if dry_run else _target(kafka, fleet), load_config(config)
    with sparing_old_objects():
        saved, checksum = read_backup(file)
        check_contents(saved, configuration)
        described = f"{_contents(saved)} of the fleet {saved.fleet}, as of {date_time(saved.time)}"
        if target is None:
            return say(f"The backup is whole: {described}")
        settings, name = target
        try:
            is_new = run(lambda: into_kafka.restore(settings, name, saved, checksum))
        except BackupError as error:
            raise Failure(str(error)) from None
    if is_new:
        return say(f"Restored into the fleet {name}: {described}")
    return say(f"The fleet {name} was restored from this backup already. Nothing was written, and later changes stand.")


def _target(kafka: str | None, fleet: str | None) -> tuple["KafkaSettings", str]:
    import structlog

    from subsched.client.transport import DEFAULT_FLEET
    from subsched.runtime.settings import KafkaSettings

    if not kafka:
        raise InvalidInput("this command needs --kafka or SUBSCHED_KAFKA")
    # A warning about a topic's settings would otherwise land on standard output.
    structlog.configure(logger_factory=lambda *_: structlog.PrintLogger(sys.stderr))
    return KafkaSettings.load(kafka), fleet or DEFAULT_FLEET


def _warn(text: str) -> None:
    note(f"warning: {text}")


def _contents(saved: "Backup") -> str:
    from subsched.runtime.backup.file import Section

    objects, decisions = (len(saved.sections[section]) for section in (Section.OBJECTS, Section.DECISIONS))
    return f"{count(objects, 'object')} and {count(decisions, 'decision')}"
