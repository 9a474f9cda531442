"""Decoding large files on a second core, while this process loads the scheduler and applies the events.

The other process runs the same reader, so the events and the errors are the same. They arrive pickled, in batches.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from queue import Queue
from typing import TYPE_CHECKING, Any

from msgspec.structs import astuple

from subsched.cli.errors import Failure
from subsched.model.errors import InvalidInput
from subsched.model.files import STANDARD_INPUT, list_files, read_paths
from subsched.model.objects import Event, Feed, Needs, Subscription, Terms
from subsched.model.sharing import SharedValues

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

SMALLEST_INPUT_BYTES = 8 << 20  # less does not repay the pages that a fork makes both processes copy
EVENTS_PER_BATCH = 1000
MAX_BATCHES_AHEAD = 100

Reader = Generator[Event, None, None]
Reduced = tuple[Callable[..., Any], tuple[Any, ...]]

_COMMONEST = Event, Subscription, Feed

# Equal terms and needs are one object, and must still be when they arrive in different batches.
_pickled: SharedValues[Terms | Needs, bytes] = SharedValues(pickle.dumps, lambda value: len(pickle.dumps(value)))
_unpickled: SharedValues[bytes, Terms | Needs] = SharedValues(pickle.loads, len)


@contextmanager
def reading(paths: Sequence[str], *, sources: bool = True) -> Iterator[Reader]:
    """As `read_paths`. Without `sources`, an event's `source` may be left empty."""
    if not _is_worth_a_process(paths):
        yield read_paths(paths)
        return
    import multiprocessing

    context = multiprocessing.get_context("fork")
    inbox, outbox = context.Pipe(duplex=False)
    process = context.Process(target=_send_events, args=(paths, sources, inbox, outbox), daemon=True)
    with inbox:
        with outbox:
            process.start()
        try:
            yield _receive_events(paths, inbox)
        finally:
            process.kill()
            process.join()


def _is_worth_a_process(paths: Sequence[str]) -> bool:
    if sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2 or threading.active_count() > 1:
        return False  # forking is safe only on Linux, and without threads
    files = list_files(paths)
    rereadable = STANDARD_INPUT not in files and all(map(os.path.isfile, files))
    return rereadable and sum(map(os.path.getsize, files)) >= SMALLEST_INPUT_BYTES


def _receive_events(paths: Sequence[str], inbox: "Connection") -> Reader:
    given = 0
    while True:
        try:
            batch = inbox.recv()
        except (EOFError, OSError):
            raise Failure("the process that reads the files ended before they did") from None
        if isinstance(batch, InvalidInput):
            raise batch
        if not batch:
            return
        for given, event in enumerate(batch, given + 1):  # noqa: B020
            try:
                yield event
            except InvalidInput as error:  # thrown in to learn where the event stands, which only a reader knows
                reader = read_paths(paths)
                next(islice(reader, given - 1, None))
                reader.throw(error)


def _send_events(paths: Sequence[str], sources: bool, inbox: "Connection", outbox: "Connection") -> None:
    inbox.close()  # or a write would never fail, and this process could outlive its parent
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends this one
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    batches: Queue[bytes] = Queue(MAX_BATCHES_AHEAD)

    def send() -> None:
        while True:
            outbox.send_bytes(batches.get())
            batches.task_done()

    threading.Thread(target=send, daemon=True).start()  # a pipe holds too little to work ahead
    for batch in _batches(paths):
        if not sources and isinstance(batch, list):
            for event in batch:
                event.source = b""
        batches.put(_pickle(batch))
    batches.join()


def _batches(paths: Sequence[str]) -> Iterator[list[Event] | InvalidInput]:
    """The last is an error, or empty."""
    batch: list[Event] = []
    end: list[Event] | InvalidInput = []
    try:
        for event in read_paths(paths):
            batch.append(event)
            if len(batch) == EVENTS_PER_BATCH:
                yield batch
                batch = []
    except InvalidInput as error:
        end = error
    yield from (batch, end) if batch else (end,)


def _pickle(batch: object) -> bytes:
    pickler = pickle.Pickler(buffer := BytesIO(), pickle.HIGHEST_PROTOCOL)
    pickler.dispatch_table = dict.fromkeys((Terms, Needs), _reduce_shared) | dict.fromkeys(_COMMONEST, _reduce_plainly)
    pickler.dump(batch)
    return buffer.getvalue()


def _reduce_plainly(value: Any) -> Reduced:
    """The same as a struct's own way, and faster."""
    return type(value), astuple(value)


def _reduce_shared(value: Any) -> Reduced:
    return _shared, (_pickled[value],)


def _shared(pickled: bytes) -> Terms | Needs:
    return _unpickled[pickled]
