"""Tables. A terminal gets colour and wrapping; a pipe gets one line a row, which `grep` and `awk` can read."""

import sys
from collections.abc import Sequence

from subsched.cli.output import printable, say

Row = Sequence[str]
Columns = Sequence[Sequence[str]]  # each begins with its header

GAP = "  "
MAX_RICH_ROWS = 500  # rich is slow, so a longer table is plain on a terminal too
MAX_PADDED_WIDTH = 64  # one long cell does not widen every other row
STATE_COLUMNS = {"PHASE", "VERDICT", "CHANGE", "READY", "SCHEDULABLE"}
LIST_COLUMNS = {"PLACEMENT", "DIFF", "STRANDED", "TAINTS", "FREE"}
SENTENCE_COLUMNS = {"MESSAGE", "REASON", "CAUSE"}
COLOUR_BY_STATE = {
    **dict.fromkeys(["Scheduled", "Holds", "Placed", "yes"], "green"),
    **dict.fromkeys(["Fits", "Scaled"], "cyan"),
    **dict.fromkeys(["Partial", "Moved"], "yellow"),
    **dict.fromkeys(["Unschedulable", "Refused", "Preempted", "Waiting", "Stranded", "no", "silent"], "red"),
    "Deleted": "dim",
}


def print_table(headers: Row, rows: Sequence[Row]) -> None:
    """Print the rows, without the columns that are empty in all of them."""
    if not rows:
        return
    columns = [
        [header, *map(printable, cells)]
        for header, cells in zip(headers, zip(*rows, strict=True), strict=True)
        if any(cells)
    ]
    if sys.stdout.isatty() and len(rows) <= MAX_RICH_ROWS:
        _print_rich(columns)
    else:
        _print_plain(columns)


def aligned(row: Row, widths: Sequence[int]) -> str:
    return GAP.join(map(str.ljust, row, widths)).rstrip()


def _print_plain(columns: Columns) -> None:
    widths = [min(max(map(len, column)), MAX_PADDED_WIDTH) for column in columns]
    say(*(aligned(row, widths) for row in zip(*columns, strict=True)))


def _print_rich(columns: Columns) -> None:
    """Each row is a grid of its own, since rich has no cell that spans columns."""
    from rich.cells import cell_len
    from rich.console import Console
    from rich.padding import Padding
    from rich.table import Column, Table
    from rich.text import Text

    console = Console()

    def fit(widths: Sequence[int]) -> bool:
        return sum(widths) + len(GAP) * (len(widths) - 1) <= console.width

    headers = [column[0] for column in columns]
    widths = [max(map(cell_len, column)) for column in columns]
    if not fit(widths) and headers[-1] in SENTENCE_COLUMNS:
        widths.pop()  # squeezed into a narrow column a sentence cannot be read, so it goes below its row
    for index in reversed(range(len(widths))):
        if headers[index] in LIST_COLUMNS:
            longest_item = max(cell_len(item) for cell in columns[index] for item in cell.split(" "))
            while widths[index] > longest_item and not fit(widths):
                widths[index] -= 1
    if not fit(widths):  # a name that is folded cannot be copied
        _print_plain(columns)
        return
    with console:  # buffers, for one write
        for number, row in enumerate(zip(*columns, strict=True)):
            cells = [
                Text(cell, COLOUR_BY_STATE.get(cell, "") if header in STATE_COLUMNS else "")
                for header, cell in zip(headers, row, strict=True)
            ]
            grid = Table.grid(*(Column(width=width) for width in widths), padding=(0, len(GAP), 0, 0))
            grid.add_row(*cells[: len(widths)], style=None if number else "bold")
            console.print(grid)
            if number and len(widths) < len(row) and row[-1]:
                console.print(Padding.indent(cells[-1], 4), style="dim")
