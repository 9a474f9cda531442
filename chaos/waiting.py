"""Waiting for something that must come."""

import time
from collections.abc import Callable
from typing import TypeVar

PATIENCE_SECONDS = 90
POLL_SECONDS = 0.1

Found = TypeVar("Found")


class Failure(Exception):
    """The service stalled or ended, so the run cannot go on."""


def wait_for(what: str, find: Callable[[], Found | None], poll_seconds: float = POLL_SECONDS) -> Found:
    """The first true result of `find`."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        if time.monotonic() > deadline:
            raise Failure(f"waited {PATIENCE_SECONDS} s for {what}")
        time.sleep(poll_seconds)
    return found
