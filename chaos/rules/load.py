"""The cpu that decisions have taken on each cluster, through time."""

import math
from collections import Counter, defaultdict

from chaos.rules.decision import Decision


class Load:
    def __init__(self) -> None:
        self.running: Counter[str] = Counter()
        self.promised: Counter[str] = Counter()  # with the room that is held for preemptors
        # By cluster: a time, and those two from then on.
        self._changes: dict[str, list[tuple[float, int, int]]] = defaultdict(lambda: [(-math.inf, 0, 0)])

    def change(self, old: Decision | None, new: Decision) -> None:
        touched = set()
        for decision, sign in [(old, -1), (new, 1)] if old else [(new, 1)]:
            for name, count in (decision.held + decision.nominated).items():
                self.running[name] += sign * decision.wish.cpu * decision.held[name]
                self.promised[name] += sign * decision.wish.cpu * count
                touched.add(name)
        for name in touched:
            self._changes[name].append((new.time, self.running[name], self.promised[name]))

    def running_at(self, name: str, time: float) -> int:
        return next(running for since, running, _ in reversed(self._changes[name]) if since <= time)

    def most_promised(self, name: str, start: float, end: float) -> int:
        most = 0
        for since, _, promised in reversed(self._changes[name]):
            if since <= end:
                most = max(most, promised)
            if since < start:
                break
        return most
