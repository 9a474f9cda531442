"""An installed subsched, run as whole processes."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from subsched.model.decision import Decision, decode_decision


@dataclass(frozen=True)
class Build:
    command: tuple[str, ...] = (sys.executable, "-m", "subsched")

    def seconds(self, verb: str, events: Path, output: Path, environment: Mapping[str, str] | None = None) -> float:
        """Of `plan` or `simulate`, start-up included, from a file of events to a file of decisions."""
        command = [*self.command, verb, str(events), "-o", "jsonl"]
        with output.open("wb") as file:
            started = time.perf_counter()
            subprocess.run(command, stdout=file, check=True, env={**os.environ, **(environment or {})})
            return time.perf_counter() - started


def decisions_in(output: Path) -> Iterator[Decision]:
    with output.open("rb") as lines:
        yield from map(decode_decision, lines)
