"""A fleet's clusters in the simulation: their outages, sizes and usage reports, and an operator's cordons."""

import math
from dataclasses import replace

from chaos.rules.facts import GONE, Report
from tests.runtime.records import cluster, cordon, deleted_event, deletion
from tests.runtime.virtual_time import clock

NAMES = ("a", "b", "x", "y")
TAINT_BY_STATE = {
    "tainted": [{"key": "broken", "effect": "NoExecute"}],
    "draining": [{"key": "subsched/drain", "effect": "NoSchedule"}],
}
STATES = ("ready",) * 6 + ("not ready",) * 2 + ("tainted", "draining", "gone")


class Clusters:
    def __init__(self, outbox, judge, random, later):
        self._outbox, self._random, self._later = outbox, random, later
        self._reports, self._cordons, self._load = judge.facts.reports, judge.facts.cordons, judge.load
        self.foreign_cpu = {name: random.randint(0, 3) for name in NAMES if random.random() < 0.4}  # these report usage
        self._is_calm = False
        self._listed_among = {}  # how many partitions there were when each last listed its cpu
        for name in NAMES[: random.randint(2, 4)]:
            self._report(name, state="ready")

    def latest(self, name):
        return self._reports[name].latest

    def room(self, cpu):
        """By cluster, for replicas of this size."""
        taken = {name: self.foreign_cpu.get(name, 0) + self._load.running[name] for name in NAMES}
        return {name: max(0, self.latest(name).cpu - taken[name]) // cpu for name in NAMES}

    def change_state(self):
        self._report(self._random.choice(NAMES), state=self._random.choice(STATES))

    def resize(self):
        name = self._random.choice(NAMES)
        self._report(name, cpu=max(1, self.latest(name).cpu + self._random.choice((-6, -3, 2, 4))))

    def heartbeat(self):
        for name in self.foreign_cpu or NAMES[:1]:
            self._report(name)

    def change_foreign_load(self):
        if self.foreign_cpu:
            name = self._random.choice(list(self.foreign_cpu))
            self.foreign_cpu[name] = self._random.randint(0, 4)
            self._report(name)

    def black_out(self):
        """All fail at once, and return one by one."""
        seconds = self._random.uniform(0.5, 4)
        for name in NAMES:
            if self.latest(name).state == "ready":
                self._report(name, state="not ready")
                self._later(seconds + self._random.uniform(0, 1.5), self._return, name)

    def cordon(self):
        name, drain = self._random.choice(NAMES), self._random.random() < 0.75
        self._outbox.send(cordon(name, drain=drain), self._cordons[name], "drain" if drain else "cordon")
        if self._random.random() < 0.75:
            self._later(self._random.choice((0.3, 1, 3, 6)), self._uncordon, name)

    def calm_down(self):
        self._is_calm = True

    def grow(self):
        """A cluster that rejected a subscription, or was slow to start it, is avoided until it changes."""
        for name in NAMES:
            self._report(name, cpu=self.latest(name).cpu + 1)

    def report_true_usage(self):
        """Says how many clusters had changed since their last report."""
        changed = [name for name in self.foreign_cpu if self.latest(name).usage not in (None, self._usage(name))]
        for name in changed:
            self._report(name)
        return len(changed)

    def oldest_unrecorded(self, known_cpu):
        """When the oldest capacity was sent that a later report leaves out, and that no leader has recorded."""
        times = [math.inf]
        for name in NAMES:
            listed_at = math.inf
            for fact in self._reports[name][1:]:
                if fact.value.lists_cpu:
                    listed_at = fact.sent_at
                elif (fact is self._reports[name][-1] and known_cpu.get(name) != fact.value.cpu) or (
                    fact.read_by == math.inf and not self._is_calm
                ):
                    times.append(listed_at)
        return min(times)

    def _return(self, name):
        if self.latest(name).state == "not ready":
            self._report(name, state="ready")

    def _uncordon(self, name):
        self._outbox.send(deletion(cordon(name)), self._cordons[name], "")

    def _usage(self, name):
        if name in self.foreign_cpu:
            lag_seconds = 0 if self._is_calm else self._random.choice((0, 1, 2))
            return self.foreign_cpu[name] + self._load.running_at(name, clock() - lag_seconds)
        return None

    def _report(self, name, **changes):
        old = self.latest(name)
        if changes.get("state", old.state) == "gone":
            if old is not GONE:
                self._outbox.send(
                    self._random.choice((deletion, deleted_event))(cluster(name, 0)), self._reports[name], GONE
                )
            return
        new = replace(Report("ready", self._random.randint(4, 14)) if old is GONE else old, **changes)
        # Once its key has moved, a report may be read before the one that it leaves its capacity to.
        is_unread = any(fact.value.lists_cpu and fact.read_by == math.inf for fact in self._reports[name])
        must_list = new.cpu != old.cpu or (is_unread and self._listed_among.get(name) != self._outbox.partitions)
        new = replace(new, usage=self._usage(name), lists_cpu=must_list or self._random.random() < 0.8)
        if new.lists_cpu:
            self._listed_among[name] = self._outbox.partitions
        fields = {"ready": new.state != "not ready", "taints": TAINT_BY_STATE.get(new.state, ()), "usage": new.usage}
        self._outbox.send(cluster(name, new.cpu if new.lists_cpu else None, **fields), self._reports[name], new)
