"""`checkpoint`: the fleet's checkpoint in Redis."""

import shutil
import sys
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import TYPE_CHECKING, Annotated, BinaryIO, TypeVar

import typer

from subsched.cli.connection import open_log, run
from subsched.cli.errors import Failure
from subsched.cli.options import ConfigFile, Fleet, Kafka, Output, option
from subsched.cli.output import Format, date_time, note, say, say_facts, write_object

if TYPE_CHECKING:
    from subsched.runtime.checkpoint_tools import Summary
    from subsched.runtime.ports import CheckpointStore

Result = TypeVar("Result")

app = typer.Typer(no_args_is_help=True, help="Show, verify, export or import a fleet's checkpoint.")

Redis = Annotated[str, option("--redis", metavar="URL", help="Such as redis://localhost:6379.")]


@app.command()
def show(redis: Redis, output: Output = Format.TABLE, fleet: Fleet = None) -> None:
    """Show its age, its offsets and its size."""
    from subsched.runtime import checkpoint_tools

    summary = _with_store(redis, fleet, checkpoint_tools.show)
    if output is not Format.TABLE:
        return write_object(summary, output)
    head = summary.head
    return say_facts(
        [
            ("Version", f"{head.version} (format {head.format})"),
            ("Written", date_time(head.time)),
            ("Log", head.log),
            ("Events", _offsets(head.events)),
            ("Decisions", _offsets(head.decisions)),
            ("Entries", _entries(summary)),
        ]
    )


@app.command()
def verify(redis: Redis, kafka: Kafka = None, config: ConfigFile = None, fleet: Fleet = None) -> None:
    """Check that it is whole, loads, and matches the topics."""
    from subsched.model.files import load_config
    from subsched.runtime import checkpoint_tools

    settings = load_config(config)

    async def check(store: "CheckpointStore") -> list[str]:
        async with open_log(kafka, fleet) as log:
            return await checkpoint_tools.verify(store, log, settings)

    if problems := _with_store(redis, fleet, check):
        raise Failure("; ".join(problems))
    say("The checkpoint is whole, and a scheduler can start from it.")


@app.command()
def export(
    redis: Redis,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Where to write it; - is stdout.")] = "-",
    fleet: Fleet = None,
) -> None:
    """Write it out as JSON Lines."""
    from subsched.runtime import checkpoint_tools

    with _written(file) as out:
        summary = _with_store(redis, fleet, lambda store: checkpoint_tools.export(store, out))
    note(f"Exported {_entries(summary)}")


@app.command("import")
def import_(
    redis: Redis,
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="FILE", help="An export; - is stdin.")],
    overwrite: Annotated[bool, option("--overwrite", help="Replace the checkpoint that is stored.")] = False,
    config: ConfigFile = None,
    fleet: Fleet = None,
) -> None:
    """Store an export, once it is seen to load."""
    from subsched.model.files import load_config
    from subsched.runtime import checkpoint_tools

    settings = load_config(config)
    summary = _with_store(
        redis, fleet, lambda store: checkpoint_tools.import_(store, file, settings, overwrite=overwrite)
    )
    say(f"Imported {_entries(summary)}")


def _with_store(redis: str, fleet: str | None, work: Callable[["CheckpointStore"], Awaitable[Result]]) -> Result:
    from subsched.client.transport import DEFAULT_FLEET
    from subsched.runtime.redis import connect_redis
    from subsched.runtime.settings import RedisSettings

    async def connected() -> Result:
        async with connect_redis(RedisSettings.load(redis)) as checkpoints:
            return await work(checkpoints.store(fleet or DEFAULT_FLEET))

    return run(connected)


@contextmanager
def _written(file: str) -> Iterator[BinaryIO]:
    """The destination is opened only once the export is whole, so a failure leaves an earlier backup as it was."""
    with TemporaryFile() as staged:
        yield staged
        staged.seek(0)
        with open(sys.stdout.fileno() if file == "-" else file, "wb", closefd=file != "-") as out:
            shutil.copyfileobj(staged, out)


def _offsets(offsets: Mapping[int, int]) -> str:
    return ", ".join(f"{partition}:{offset}" for partition, offset in sorted(offsets.items()))


def _entries(summary: "Summary") -> str:
    return ", ".join(f"{number:,} {section}" for section, number in summary.entries.items()) or "no entries"
