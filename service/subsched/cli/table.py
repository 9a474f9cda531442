"""Tables. A terminal gets colour and wrapping; a pipe gets one line a row, which `grep` and `awk` can read."""

import sys
from collections.abc import Sequence

from subsched.cli.output import printable, say

Row = Sequence[str]

MAX_RICH_ROWS = 500  # rich takes about a millisecond a row, so a longer table is plain on a terminal too
MAX_PADDED_WIDTH = 64  # one long cell does not widen every other row
STATE_COLUMNS = {"PHASE", "VERDICT", "CHANGE", "READY"}
PROSE_COLUMNS = {"MESSAGE", "REASON", "PLACEMENT", "CAUSE", "DIFF", "TAINTS", "FREE"}
COLOUR_BY_STATE = {
    **dict.fromkeys(["Scheduled", "Holds", "Placed", "yes"], "green"),
    **dict.fromkeys(["Fits", "Scaled"], "cyan"),
    **dict.fromkeys(["Partial", "Moved"], "yellow"),
    **dict.fromkeys(["Unschedulable", "Refused", "Preempted", "Waiting", "no"], "red"),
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
        widths = [min(max(map(len, column)), MAX_PADDED_WIDTH) for column in columns]
        say(*(aligned(row, widths) for row in zip(*columns, strict=True)))


def aligned(row: Row, widths: Sequence[int]) -> str:
    return "  ".join(map(str.ljust, row, widths)).rstrip()


def _print_rich(columns: Sequence[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    headers, *rows = zip(*columns, strict=True)
    table = Table(box=None, pad_edge=False)
    for header in headers:
        # Names stay whole so that they can be copied, unless one would crowd out the rest of its row.
        max_width = None if header in PROSE_COLUMNS else console.width // 2
        table.add_column(header, overflow="fold", max_width=max_width)
    for row in rows:
        table.add_row(
            *(
                Text(cell, COLOUR_BY_STATE.get(cell, "") if header in STATE_COLUMNS else "")
                for header, cell in zip(headers, row, strict=True)
            )
        )
    console.print(table)
