"""Standard streams that were closed before the command began, which Python leaves as None."""

import io
import os
import sys
from typing import NoReturn, TextIO, cast

from subsched.model.errors import InvalidInput


class _ClosedInput(io.TextIOBase):
    """A fault only for a command that is told to read it."""

    def fileno(self) -> NoReturn:
        raise InvalidInput("standard input is closed, so - cannot be read")

    buffer = property(fileno)


def replace_closed_streams() -> None:
    """Each takes its descriptor back too, or the next file or socket to be opened would get it."""
    if sys.stdin is None:
        os.open(os.devnull, os.O_RDONLY)
        sys.stdin = cast(TextIO, _ClosedInput())
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_WRONLY), "w", closefd=False))
