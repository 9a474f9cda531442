"""The process that works out one what-if. It reads the arguments of `_answer`, and writes the reply's JSON."""

import pickle
import sys
from collections.abc import Iterator
from contextlib import redirect_stdout

import msgspec

from subsched.engine import Snapshot
from subsched.explain.whatif import what_if
from subsched.model.api import Problem
from subsched.model.config import Config
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event

REFUSED = 3


def read_events(documents: list[bytes]) -> Iterator[Event]:
    for index, document in enumerate(documents):
        try:
            yield from decode_record(None, document)
        except InvalidInput as error:
            raise InvalidInput(f"events[{index}]: {error}") from error


def _answer(
    config: Config, snapshot: Snapshot, now: float, documents: list[bytes], drain: tuple[str, ...], new: Config | None
) -> object:
    try:
        return what_if(config, snapshot, now, list(read_events(documents)), drain, new)
    except InvalidInput as error:
        return Problem(str(error))


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):  # a plugin may print
        answer = _answer(*pickle.load(sys.stdin.buffer))
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(msgspec.json.encode(answer))
    sys.exit(REFUSED if isinstance(answer, Problem) else 0)
