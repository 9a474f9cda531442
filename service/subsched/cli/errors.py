"""How a command ends badly: one line on standard error, and an exit status. Only our own bugs show a traceback."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from subsched.cli.output import note
from subsched.model.errors import InvalidInput

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


class Failure(Exception):
    """The input was fine, and the command could not do what it asked."""


def note_error(error: BaseException) -> None:
    note(f"error: {error}")


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (Exception, BaseExceptionGroup) as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):  # from a task group, whose first error ended the other tasks
            error = error.exceptions[0]
        if isinstance(error, KeyboardInterrupt):
            sys.exit(INTERRUPTED)
        if isinstance(error, BrokenPipeError):
            # Otherwise the interpreter flushes to the closed pipe as it exits, and complains.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(FAILED)
        if not isinstance(error, _expected_errors()):
            raise
        note_error(error)
        sys.exit(BAD_INPUT if isinstance(error, InvalidInput) else FAILED)


def _expected_errors() -> tuple[type[Exception], ...]:
    from subsched.client import ClientError
    from subsched.runtime.bridging import BridgeError
    from subsched.runtime.ports import CheckpointConflict, CheckpointDamaged, LogError, StoreError

    of_servers = ClientError, BridgeError, LogError, StoreError, CheckpointConflict, CheckpointDamaged
    return InvalidInput, Failure, OSError, *of_servers
