"""The process that works out one what-if.

It reads pickles from its parent: a Question, chunks of the snapshot, then None. It writes the reply's JSON.
"""

import os
import pickle
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import BinaryIO

import msgspec

from subsched.engine.whatif import what_if
from subsched.model.api import Problem
from subsched.model.config import Config
from subsched.model.decode import decode_record
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reports import WhatIf

REFUSED = 3
NICENESS = 5  # where cores are short, the scheduler goes first


class Question(msgspec.Struct):
    config: Config
    now: float
    documents: list[bytes]
    drain: tuple[str, ...]


def _events(documents: list[bytes]) -> Iterator[Event]:
    for index, document in enumerate(documents):
        try:
            yield from decode_record(None, document)
        except InvalidInput as error:
            raise InvalidInput(f"events[{index}]: {error}") from error


def _answer(source: BinaryIO) -> WhatIf | Problem:
    question: Question = pickle.load(source)
    snapshot: dict[str, dict[str, bytes]] = defaultdict(dict)
    for section, entries in iter(lambda: pickle.load(source), None):
        snapshot[section].update(entries)
    try:
        return what_if(question.config, snapshot, question.now, list(_events(question.documents)), question.drain)
    except InvalidInput as error:
        return Problem(str(error))


if __name__ == "__main__":
    os.nice(NICENESS)
    with redirect_stdout(sys.stderr):  # a plugin may print
        answer = _answer(sys.stdin.buffer)
    with open(sys.stdout.fileno(), "wb", closefd=False) as output:
        output.write(msgspec.json.encode(answer))
    sys.exit(REFUSED if isinstance(answer, Problem) else 0)
