"""What came of a run, and its table."""

from bisect import bisect
from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import median

from rich import box
from rich.console import Console
from rich.table import Table

from chaos.checker import Kind, Violation
from chaos.faults import FAULTS
from chaos.history import History

MAX_SHOWN_VIOLATIONS = 20


@dataclass
class Blow:
    fault: str
    time: float
    seconds_to_decide: float | None = None  # None if no decision came


@dataclass
class Report:
    blows: list[Blow] = field(default_factory=list)
    histories: list[History] = field(default_factory=list)
    violations: list[Violation] = field(default_factory=list)
    failure: str = ""

    @property
    def passed(self) -> bool:
        return not self.violations and not self.failure

    def causes(self) -> Counter[str]:
        bodies = (record.body for history in self.histories for record in history.decisions)
        return Counter(body["cause"]["what"] for body in bodies if "cause" in body)

    def show(self, console: Console) -> None:
        console.print(self._table())
        console.print(self._totals())
        console.print("Causes: " + ", ".join(f"{count:,} {what}" for what, count in self.causes().most_common()))
        for violation in self.violations[:MAX_SHOWN_VIOLATIONS]:
            console.print(f"{violation.kind}: {violation.detail}")
        if self.failure:
            console.print(f"The run was cut short: {self.failure}")
        console.print("PASSED" if self.passed else "FAILED")

    def _table(self) -> Table:
        """A violation is put down to the last fault before it."""
        times = [blow.time for blow in self.blows]
        faults = [None, *(blow.fault for blow in self.blows)]
        counts = Counter((faults[bisect(times, each.time)], each.kind) for each in self.violations)
        table = Table("fault", box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
        for heading in ("times", "next decision:\nmedian, worst", *("\n".join(kind.rsplit(" ", 1)) for kind in Kind)):
            table.add_column(heading, justify="right")
        for fault in FAULTS:
            if blows := [blow for blow in self.blows if blow.fault == fault]:
                table.add_row(fault, str(len(blows)), _waits(blows), *(str(counts[fault, kind]) for kind in Kind))
        totals = Counter(violation.kind for violation in self.violations)
        table.add_row("all", str(len(self.blows)), "", *(str(totals[kind]) for kind in Kind), style="bold")
        return table

    def _totals(self) -> str:
        totals: Counter[str] = Counter()
        for history in self.histories:
            transactions = list(history.transactions())
            totals["events"] += len(history.events)
            totals["decisions"] += sum(bool(record.body) for record in history.decisions)
            totals["nominations"] += sum("nomination" in record.body for record in history.decisions)
            totals["dead letters"] += len(history.dead_letters)
            totals["transactions"] += len(transactions)
            # One offset between two transactions is a marker. More are records that were aborted.
            totals["aborted"] += sum(new[0].offset > old[-1].offset + 2 for old, new in pairwise(transactions))
        return ", ".join(f"{count:,} {what}" for what, count in totals.items())


def _waits(blows: list[Blow]) -> str:
    seconds = [blow.seconds_to_decide for blow in blows if blow.seconds_to_decide is not None]
    return f"{median(seconds):.1f} s, {max(seconds):4.1f} s" if len(seconds) == len(blows) else "never"
