"""Reading the events that a command will send, and `validate`, which only reads them."""

import sys
import threading
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import suppress
from queue import Full, Queue
from typing import Any

import typer

from subsched.cli.errors import BAD_INPUT, note_error
from subsched.cli.manifest_checks import doubts
from subsched.cli.options import ConfigFile, DefaultNamespace, Files, OptionalPaths, Recursive, Validate
from subsched.cli.output import count, note, say
from subsched.cli.progress import LOADING_ENGINE, progress
from subsched.model.errors import InvalidInput
from subsched.model.objects import Event
from subsched.model.reading import Reading, Validation, Warnings

MAX_EVENTS_READ_AHEAD = 5000


def how_to_read(
    recursive: bool, namespace: str | None, validation: Validation, *, whole_fleet: bool = False
) -> Reading:
    """Files that stand for a `whole_fleet` may hold other namespaces too."""
    return Reading(recursive, namespace, not whole_fleet, validation, Warnings(note))


class Sources:
    """The events in files. A bad document is reported at once, and reading goes on where it can."""

    def __init__(self, paths: Sequence[str], how: Reading | None = None) -> None:
        from subsched.model.files import list_files

        self._how = how or Reading()
        self._files = list_files(paths, how)
        self._faults = 0
        self._skipped = 0

    def read_all(self) -> list[Event]:
        """Every event, unless any is bad."""
        with progress() as bar:
            events = list(bar.counting("Reading events", self))
        self.finish()
        return events

    async def batches(self) -> AsyncIterator[list[Event]]:
        """What has been read so far, as soon as there is any: one event from a slow pipe, thousands from a fast one."""
        from anyio import get_cancelled_exc_class, to_thread

        read: Queue[Event | Exception | None] = Queue(MAX_EVENTS_READ_AHEAD)

        def read_to_end() -> None:
            try:
                for event in self:
                    read.put(event)
                read.put(None)
            except Exception as error:
                read.put(error)

        # A daemon, since nothing can interrupt a read from a pipe that stays open.
        threading.Thread(target=read_to_end, daemon=True).start()
        while True:
            try:
                items = [await to_thread.run_sync(read.get, abandon_on_cancel=True)]
            except get_cancelled_exc_class():
                with suppress(Full):
                    read.put_nowait(None)  # frees the abandoned worker, which the process would wait for
                raise
            items += [read.get() for _ in range(read.qsize())]
            yield [item for item in items if isinstance(item, Event)]
            if isinstance(items[-1], Exception):
                raise items[-1]
            if items[-1] is None:
                return

    def finish(self) -> None:
        self._how.warnings.finish()
        if self._skipped:
            note(f"Skipped {count(self._skipped, 'document')} with nothing that the scheduler reads.")
        if self._faults:
            raise typer.Exit(BAD_INPUT)

    def __iter__(self) -> Iterator[Event]:
        from subsched.model.documents import read_events
        from subsched.model.files import STANDARD_INPUT, read_paths

        options: dict[str, Any] = {"on_skip": self._skip, "on_error": self._refuse, "how": self._how}
        for name in self._files:
            try:
                if name == STANDARD_INPUT:
                    # Not sys.stdin's own buffer: the interpreter aborts if a thread is reading that when it exits.
                    with open(sys.stdin.fileno(), "rb", closefd=False) as stream:
                        yield from read_events("standard input", stream, **options)
                else:
                    yield from read_paths([name], **options)
            except InvalidInput as error:
                self._refuse(error)

    def _skip(self) -> None:
        self._skipped += 1

    def _refuse(self, error: InvalidInput) -> None:
        self._faults += 1
        note_error(error)


def kinds_of(events: Iterable[Event]) -> str:
    kinds = Counter(event.key.partition("/")[0] for event in events)
    parts = ", ".join(f"{number:,} {kind}" for kind, number in sorted(kinds.items()))
    return count(kinds.total(), "event") + (f" ({parts})" if parts else "")


def validate(
    paths: OptionalPaths = None,
    files: Files = None,
    recursive: Recursive = False,
    namespace: DefaultNamespace = None,
    validation: Validate = Validation.WARN,
    config: ConfigFile = None,
) -> None:
    """Check files and a configuration, and name every fault. It sends nothing."""
    from subsched.model.files import load_config

    paths = [*(paths or ()), *(files or ())]
    if not paths and not config:
        raise InvalidInput("give a PATH or --config")
    settings = load_config(config)
    if config:
        with progress() as bar:
            bar.show(LOADING_ENGINE)
            from subsched.engine import Engine

        try:
            Engine(settings)  # each plugin checks its own settings
        except InvalidInput as error:
            raise InvalidInput(f"{config}: {error}") from None
        say(f"Valid: {config}")
    if paths:
        how = how_to_read(recursive, namespace, validation)
        events = Sources(paths, how).read_all()
        for key, remark in doubts(events, settings):
            how.warnings.add(f"{key.replace('/', ' ', 1)}: {remark}", remark.rpartition(": ")[2])
        how.warnings.finish()
        say(f"Valid: {kinds_of(events)}")
