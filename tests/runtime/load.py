"""The cpu that decisions have taken on each cluster, through time."""

import math
from collections import Counter, defaultdict


class Load:
    def __init__(self):
        self.running, self.promised = Counter(), Counter()  # the latter with the room that is held for preemptors
        self._changes = defaultdict(lambda: [(-math.inf, 0, 0)])  # by cluster: time, running and promised

    def change(self, old, new, time):
        """From one decision of a subscription to the next. Either may be None."""
        touched = {}
        for decision, sign in ((old, -1), (new, 1)):
            for name in decision.held + decision.nominated if decision else ():
                self.running[name] += sign * decision.wish.cpu * decision.held[name]
                self.promised[name] += sign * decision.wish.cpu * (decision.held[name] + decision.nominated[name])
                touched[name] = None
        for name in touched:
            self._changes[name].append((time, self.running[name], self.promised[name]))

    def running_at(self, name, time):
        return next(running for since, running, _ in reversed(self._changes[name]) if since <= time)

    def most_promised(self, name, start, end):
        most = 0
        for since, _, promised in reversed(self._changes[name]):
            if since <= end:
                most = max(most, promised)
            if since < start:
                break
        return most
