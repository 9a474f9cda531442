"""Decoding large files on a second core, while this process loads the scheduler and applies the events.

The other process runs the same reader, so the events and the errors are the same.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from itertools import islice
from operator import length_hint
from queue import Queue
from typing import TYPE_CHECKING

from subsched.cli.errors import Failure
from subsched.cli.event_pickles import pickle_events, unpickle_events
from subsched.model.errors import InvalidInput
from subsched.model.files import STANDARD_INPUT, list_files, read_paths
from subsched.model.objects import Event
from subsched.model.reading import Reading, Warnings

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

SMALLEST_INPUT_BYTES = 8 << 20  # less does not repay the pages that a fork makes both processes copy
EVENTS_PER_BATCH, BYTES_PER_BATCH = 1000, 1 << 20
MAX_BATCHES_AHEAD = 100
END_OF_BATCHES = b""  # the next message has the reader's warnings, and its error or None

Reader = Generator[Event, None, None]


@contextmanager
def reading(paths: Sequence[str], how: Reading | None = None, *, sources: bool = True) -> Iterator[Reader]:
    """As `read_paths`. Without `sources`, an event's `source` may be left empty."""
    how = how or Reading()
    files = list_files(paths, how)
    with ExitStack() as stack:
        stack.callback(how.warnings.finish)
        reader = read_paths(files, how=how)
        with suppress(OSError):  # no process to be had, or a bad file, which that reader will name
            if _is_worth_a_process(files):
                reader = _receive_events(files, how, _start_process(stack, files, how, sources))
        yield reader


def _is_worth_a_process(files: Sequence[str]) -> bool:
    if sys.platform != "linux" or threading.active_count() > 1:  # only then is it safe to fork
        return False
    if STANDARD_INPUT in files or not all(map(os.path.isfile, files)):  # locating a refusal reads them again
        return False
    if len(os.sched_getaffinity(0)) < 2 or sum(map(os.path.getsize, files)) < SMALLEST_INPUT_BYTES:
        return False
    import multiprocessing

    return not multiprocessing.current_process().daemon  # which may have no children


def _start_process(stack: ExitStack, paths: Sequence[str], how: Reading, sources: bool) -> "Connection":
    import multiprocessing

    context = multiprocessing.get_context("fork")
    inbox, outbox = context.Pipe(duplex=False)
    stack.enter_context(inbox)
    with outbox:
        process = context.Process(target=_send_events, args=(paths, how, sources, inbox, outbox))
        process.start()
    stack.callback(process.join)
    stack.callback(process.kill)
    return inbox


def _receive_events(paths: Sequence[str], how: Reading, inbox: "Connection") -> Reader:
    given = 0
    while (batch := _receive(inbox)) != END_OF_BATCHES:
        events = iter(unpickle_events(batch))
        given += length_hint(events)
        try:
            yield from events
        except InvalidInput as refusal:  # thrown in to learn where the event stands, which only a reader knows
            reader = read_paths(paths, how=how)
            next(islice(reader, given - length_hint(events) - 1, None))
            reader.throw(refusal)
    warnings, error = pickle.loads(_receive(inbox))
    for line in warnings:
        how.warnings.tell(line)
    if error:
        raise error


def _receive(inbox: "Connection") -> bytes:
    try:
        return inbox.recv_bytes()
    except (EOFError, OSError):
        raise Failure("the process that reads the files ended before they did") from None


def _send_events(paths: Sequence[str], how: Reading, sources: bool, inbox: "Connection", outbox: "Connection") -> None:
    inbox.close()  # so that a write ends this process if its parent is gone
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends this one
    messages: Queue[bytes] = Queue(MAX_BATCHES_AHEAD)  # a pipe holds too little to work ahead

    def send() -> None:
        while True:
            outbox.send_bytes(messages.get())
            messages.task_done()

    threading.Thread(target=send, daemon=True).start()
    for message in _messages(paths, sources, how):
        messages.put(message)
    messages.join()


def _messages(paths: Sequence[str], sources: bool, how: Reading | None = None) -> Iterator[bytes]:
    warnings: list[str] = []  # the terminal is the other process's
    how = replace(how or Reading(), warnings=Warnings(warnings.append))
    batch, batch_bytes, failure = [], 0, None
    try:
        for event in read_paths(paths, how=how):
            batch.append(event)
            batch_bytes += len(event.source)
            if len(batch) == EVENTS_PER_BATCH or batch_bytes >= BYTES_PER_BATCH:
                yield pickle_events(batch, sources=sources)
                batch, batch_bytes = [], 0
    except InvalidInput as error:
        failure = error
    how.warnings.finish()
    yield from (pickle_events(batch, sources=sources), END_OF_BATCHES, pickle.dumps((warnings, failure)))
