"""Whether a scheduler can start from what a backup holds."""

import time

from subsched.engine import Engine
from subsched.engine.checkpoint.store import Keeps
from subsched.model.config import Config
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.names import quoted
from subsched.model.objects import Rebalance, Rejection
from subsched.runtime.backup.file import Backup, Section


def check_contents(backup: Backup, config: Config) -> None:
    """Raises InvalidInput unless an engine takes every record, in the order of a rebuild."""
    engine = Engine(config, time.time, following=True, keeps=Keeps.DECISIONS)
    for section in Section:
        for key, value in backup.records(section):
            try:
                _take(engine, section, key, value)
            except InvalidInput as error:
                raise InvalidInput(f"the entry {quoted(key.decode())} of the backup's {section}: {error}") from None


def _take(engine: Engine, section: Section, key: bytes, value: bytes | None) -> None:
    if section in (Section.PREVIOUS, Section.DECISIONS):
        engine.learn(key.decode(), value)
        return
    events = decode_record(key, value)
    if len(events) != 1 or events[0].key.encode() != key:
        raise InvalidInput("it is not one event of that key")
    held = events[0].object
    is_request = isinstance(held, Rebalance | Rejection)
    if section is not (Section.DELETES if held is None else Section.REQUESTS if is_request else Section.OBJECTS):
        raise InvalidInput("it belongs in another section")
    engine.apply(events[0])
