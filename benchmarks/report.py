"""The figures as a table and as JSON."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich import box
from rich.table import Table
from rich.text import Text

from benchmarks.figure import Figure

VERDICTS = {True: Text("met", "green"), False: Text("MISSED", "bold red"), None: Text()}


def table(figures: Sequence[Figure]) -> Table:
    rows = Table("figure", "measured", "target", "", "from", box=box.SIMPLE_HEAD)
    for figure in figures:
        rows.add_row(figure.name, figure.measured, figure.wanted, VERDICTS[figure.met], figure.detail)
    return rows


def write_json(figures: Sequence[Figure], scale: float, path: Path) -> None:
    machine = {"cores": os.cpu_count(), "platform": platform.platform(), "python": platform.python_version()}
    rows = [{**asdict(figure), "met": figure.met} for figure in figures]
    path.write_text(json.dumps({"scale": scale, "machine": machine, "figures": rows}, indent=2) + "\n")
