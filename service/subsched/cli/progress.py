"""A progress line on standard error. It shows only on a terminal, and is wiped when the work ends."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import rich.progress

Item = TypeVar("Item")

ITEMS_PER_UPDATE = 1000
LONG_READ_SECONDS = 0.5
LOADING_ENGINE = "Loading the scheduler (compiled on its first run)"


class Progress:
    def __init__(self, display: "rich.progress.Progress | None") -> None:
        self._display = display
        self._stage = ""

    def show(self, stage: str, done: int | None = None, total: int | None = None) -> None:
        if self._display is None:
            return
        if stage != self._stage:
            self._stage = stage
            for task in self._display.task_ids:
                self._display.remove_task(task)
            self._display.add_task(stage, total=None, figures="")
        figures = " of ".join(f"{number:,}" for number in (done, total) if number is not None)
        self._display.update(self._display.task_ids[0], completed=done, total=total, figures=figures)

    def close(self) -> None:
        """Give the terminal back early."""
        if self._display is not None:
            self._display.stop()
            self._display = None

    def counting(self, stage: str, items: Iterable[Item]) -> Iterable[Item]:
        return items if self._display is None else self._counted(stage, items)

    def _counted(self, stage: str, items: Iterable[Item]) -> Iterator[Item]:
        for done, item in enumerate(items):
            if done % ITEMS_PER_UPDATE == 0:
                self.show(stage, done)
            yield item


@contextmanager
def progress() -> Iterator[Progress]:
    """Print nothing to the terminal inside this block: the line would be drawn over it."""
    if not sys.stderr.isatty():
        yield Progress(None)
        return
    from rich.console import Console
    from rich.progress import BarColumn, TimeElapsedColumn
    from rich.progress import Progress as Display

    columns = "{task.description}", BarColumn(20), "{task.fields[figures]}", TimeElapsedColumn()
    with Display(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        yield Progress(display)


class ReadProgress(ExitStack):
    """Hears how a client's reads go, and has a line for one only while it lasts, once it has proved long."""

    def __init__(self) -> None:
        super().__init__()
        self._began: float | None = None
        self._bar: Progress | None = None

    def __call__(self, what: str, done: int, total: int | None) -> None:
        if done == total:
            self.close()
            self._began = self._bar = None
        elif self._began is None:
            self._began = time.monotonic()
        elif time.monotonic() - self._began >= LONG_READ_SECONDS:
            self._bar = self._bar or self.enter_context(progress())
            self._bar.show(f"Reading {what}", done, total)
