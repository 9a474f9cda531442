"""`dead-letters`: the records that the scheduler could not read."""

from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from subsched.cli.connection import open_log, run
from subsched.cli.errors import FAILED, Failure
from subsched.cli.options import Fleet, Kafka, Output, option
from subsched.cli.output import Format, count, date_time, note, say, write_objects
from subsched.cli.table import print_table
from subsched.model.dead_letter import DeadLetter
from subsched.model.errors import InvalidInput

if TYPE_CHECKING:
    from subsched.runtime.ports import Log, Record

app = typer.Typer(no_args_is_help=True, help="List or replay the records that were refused.")


@app.command("list")
def list_(output: Output = Format.TABLE, kafka: Kafka = None, fleet: Fleet = None) -> None:
    """List them. An ID is the record's partition and offset in the events topic."""

    async def read() -> dict[str, DeadLetter]:
        async with open_log(kafka, fleet) as log:
            return await _letters_by_id(log)

    letters = run(read)
    if output is Format.TABLE:
        rows = [
            (id_, date_time(letter.time), _text(letter.key) or "-", letter.cause) for id_, letter in letters.items()
        ]
        print_table(("ID", "TIME", "KEY", "CAUSE"), rows)
        note(count(len(rows), "dead letter"))
    else:
        listed = (
            {"id": id_, **msgspec.structs.asdict(letter), "key": _text(letter.key), "value": _text(letter.value)}
            for id_, letter in letters.items()
        )
        write_objects(listed, output)


@app.command()
def replay(
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="As `list` shows them.")] = None,
    everything: Annotated[bool, option("--all", help="Replay every dead letter.")] = False,
    force: Annotated[bool, option("--force", help="Replay a record even over a newer one for its key.")] = False,
    kafka: Kafka = None,
    fleet: Fleet = None,
) -> None:
    """Send them to the events topic again, as they were.

    A record is skipped if its key has a newer one, since replaying it would undo that update.
    """
    from subsched.runtime.ports import Message

    if bool(ids) == everything:
        raise InvalidInput("give either IDs or --all")

    async def work() -> None:
        async with open_log(kafka, fleet) as log:
            letters = await _letters_by_id(log)
            if unknown := sorted(set(ids or ()) - letters.keys()):
                raise Failure(f"there is no dead letter {unknown[0]}")
            chosen = {id_: letter for id_, letter in letters.items() if not ids or id_ in ids}
            newest = None if force else await _newest_offsets(log, chosen, letters)
            obstacles = {id_: _obstacle(letter, newest) for id_, letter in chosen.items()}
            replayed = {id_: letter for id_, letter in chosen.items() if not obstacles[id_]}
            async with log.producer() as producer:
                await producer.send([Message(letter.key, letter.value) for letter in replayed.values()])
        say(*(f"{id_} skipped: {why}" if why else f"{id_} replayed" for id_, why in obstacles.items()))
        note(f"Replayed {len(replayed):,} of {count(len(chosen), 'dead letter')}.")
        if ids and len(replayed) < len(chosen):
            raise typer.Exit(FAILED)

    run(work)


async def _letters_by_id(log: "Log") -> dict[str, DeadLetter]:
    from subsched.client.kafka import read_dead_letters

    letters, faults = await read_dead_letters(log)
    note(*(f"warning: {fault}" for fault in faults))
    letters.sort(key=lambda letter: (letter.time, letter.partition, letter.offset))
    return {f"{letter.partition}:{letter.offset}": letter for letter in letters}


async def _newest_offsets(
    log: "Log", chosen: Mapping[str, DeadLetter], refused_ids: Container[str]
) -> dict[tuple[int, bytes | None], int]:
    """By partition and key: the offset of the last event that was news, for the keys of the chosen letters.

    The last good version, which the scheduler puts back after a bad record, is no news.
    """
    from subsched.client.kafka import read_range
    from subsched.runtime.ports import Topic

    keys = {letter.key for letter in chosen.values() if letter.key}
    newest: dict[tuple[int, bytes | None], int] = {}
    good: dict[tuple[int, bytes | None], bytes | None] = {}
    async for partition, records in read_range(log, Topic.EVENTS):
        for record in (record for record in records if record.key in keys):
            place = partition, record.key
            if f"{partition}:{record.offset}" not in refused_ids:
                before, good[place] = good.get(place), _stated(record)
                if before and before == good[place]:
                    continue
            newest[place] = record.offset
    return newest


def _stated(record: "Record") -> bytes | None:
    """Its object, in the form that the scheduler keeps."""
    from subsched.model.decode import decode_record

    try:
        events = decode_record(record.key, record.value)
    except InvalidInput:
        return None
    return events[0].source if len(events) == 1 and events[0].object is not None else None


def _obstacle(letter: DeadLetter, newest: Mapping[tuple[int, bytes | None], int] | None) -> str:
    if letter.truncated:
        return "only its beginning was kept"
    if not letter.key and letter.value == b"":  # as for a batch that could not be read
        return "it holds nothing to send"
    if newest is None or not letter.key:
        return ""
    offset = newest.get((letter.partition, letter.key))
    if offset is None:  # a letter is kept for longer than the tombstone that followed its record
        return "its key is gone from the events topic, as after a delete (--force replays it anyway)"
    return "its key has a newer record (--force replays it anyway)" if offset > letter.offset else ""


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode(errors="backslashreplace")
