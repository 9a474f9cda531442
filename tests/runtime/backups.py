"""Taking a backup of a world, and filling another world's topics as a restore does."""

import io

from subsched.runtime.backup.checking import check_contents
from subsched.runtime.backup.file import Section, read_backup, write_backup
from subsched.runtime.backup.taking import take_backup
from subsched.runtime.ports import Message, Topic
from tests.runtime.virtual_time import clock


async def backed_up(world, *, redis=False, warnings=None, **options):
    """It has been through a file, and is checked."""
    world.log.written_offsets = world.log.end_offsets  # no transaction is ever open there
    warn, out = ([] if warnings is None else warnings).append, io.BytesIO()
    store = world.store if redis else None
    write_backup(await take_backup("default", world.log, store, world.config, warn, clock=clock, **options), out)
    backup, _ = read_backup(io.BytesIO(out.getvalue()))
    check_contents(backup, world.config)
    return backup


def fill(world, backup):
    def append(topic, *sections):
        world.log.append(topic, [Message(*record) for record in backup.records(*sections)])

    append(Topic.DECISIONS, Section.PREVIOUS, Section.DECISIONS)
    append(Topic.EVENTS, Section.DELETES, Section.OBJECTS)
    world.log.consumed = {number: part.end for number, part in enumerate(world.log.topics[Topic.EVENTS])}
    append(Topic.EVENTS, Section.REQUESTS)
