"""The `subsched` command.

Every module that defines a command is imported on every run, so each imports what is heavy (the engine, aiokafka,
redis, httpx, rich) inside the function that needs it.
"""

import os
from collections.abc import Sequence

from subsched.cli.app import app
from subsched.cli.errors import reported
from subsched.cli.streams import replace_closed_streams


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. It always ends in SystemExit."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # nothing here multiplies matrices, and its idle threads spin
    replace_closed_streams()
    with reported():
        app(arguments, prog_name="subsched")
