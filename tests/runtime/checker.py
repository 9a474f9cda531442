"""Judges one fleet by its topics alone, with no code in common with the engine."""

import json
from collections import Counter

from subsched.runtime.ports import Topic
from tests.runtime.traffic import STEADY_CLUSTERS


class Violation(AssertionError):
    pass


def require(holds, what):
    if not holds:
        raise Violation(what)


def replicas_of(decision):
    clusters = [name.removeprefix("fleet/") for name in decision["bindingClusters"]]
    return Counter(dict(zip(clusters, next(iter(decision["replicas"].values()), []), strict=False)))


def substance(decision):
    return {field: value for field, value in decision.items() if field not in ("time", "message", "revision")}


class Checker:
    def __init__(self, traffic):
        self.traffic = traffic
        self.last = {}  # by subscription's name: its last decision, until its tombstone
        self.decisions_seen = 0
        self.lettered = set()
        self.compacted_unread = set()  # bad records that may have gone before any leader read them
        self._epoch_by_version = {}
        self._stored_epoch = 0

    def see(self, topic, messages):
        """Check safety as each transaction commits."""
        for message in messages:
            if topic is Topic.DECISIONS:
                self._see_decision(message.key.decode().rpartition("/")[2], message.value and json.loads(message.value))
            elif topic is Topic.DEAD_LETTERS:
                letter = json.loads(message.value)
                origin = letter["partition"], letter["offset"]
                require(origin in self.traffic.refused, f"a good record is a dead letter: {letter}")
                require(origin not in self.lettered, f"a dead letter is repeated: {letter}")
                self.lettered.add(origin)

    def see_checkpoint(self, head, epoch):
        require(epoch >= self._stored_epoch, "a deposed leader wrote over its successor's checkpoint")
        self._stored_epoch = self._epoch_by_version[head.version] = epoch

    def see_rollback(self, head):
        self._stored_epoch = self._epoch_by_version[head.version] if head else 0

    def check_progress(self):
        """Once faults and traffic have stopped, and every timer has run out."""
        traffic = self.traffic
        require(self.last.keys() == traffic.wishes.keys(), f"{[*self.last]} are decided, not {[*traffic.wishes]}")
        missing = traffic.refused - self.lettered - self.compacted_unread
        require(not missing, f"no dead letter for {missing}")
        used = self._cpu_used()
        ready = [name for name, state in traffic.cluster_states.items() if state == "ready"]
        for name, wish in traffic.wishes.items():
            decision = self.last[name]
            held = replicas_of(decision)
            require((decision["uid"], decision["observedGeneration"]) == (wish.uid, wish.generation), f"lost {wish}")
            for cluster in +held:
                require(traffic.cluster_states.get(cluster, "gone") not in ("gone", "tainted"), f"{name} on {cluster}")
            if wish.strategy == "Replication":
                continue
            require(held.total() <= wish.replicas, f"too many replicas for {wish}: {decision}")
            require(decision["phase"] != "Scheduled" or held.total() == wish.replicas, f"wrong phase: {decision}")
            room = sum((traffic.cpu[cluster] - used[cluster]) // wish.cpu for cluster in ready)
            needed = 1 if held.total() else wish.replicas
            require(held.total() == wish.replicas or room < needed, f"{wish} waits, though it fits: {decision}")

    def _see_decision(self, name, decision):
        self.decisions_seen += 1
        before = self.last.pop(name, None)
        if decision is None:
            require(before and before["phase"] == "Deleted", f"the tombstone of {name} follows {before}")
            return
        self.last[name] = decision
        if before and (before["uid"] != decision["uid"] or before["phase"] == "Deleted"):
            before = None
        expected = before["revision"] + 1 if before else 1
        require(decision["revision"] == expected, f"{name}: revision {decision['revision']} where {expected} is due")
        held, had = replicas_of(decision), replicas_of(before) if before else Counter()
        used = self._cpu_used()
        for cluster in held - had:
            require(used[cluster] <= self.traffic.cpu[cluster], f"{cluster} is over-committed by {decision}")
        if before and decision["phase"] != "Deleted":
            require(substance(decision) != substance(before), f"published twice: {decision}")
            require(decision["observedGeneration"] >= before["observedGeneration"], f"went back: {decision}")
            self._check_cause(decision, had, held)

    def _check_cause(self, decision, had, held):
        wish = self.traffic.history[decision["uid"], decision["observedGeneration"]]
        if wish.strategy == "Static" or decision["reason"] in ("Preempted", "Rejected"):
            return
        for cluster in STEADY_CLUSTERS:
            scaled_down = wish.replicas < (had[cluster] if wish.strategy == "Replication" else had.total())
            require(held[cluster] >= had[cluster] or scaled_down, f"moved off {cluster} from {had}: {decision}")

    def _cpu_used(self):
        used = Counter()
        for decision in self.last.values():
            for cluster, replicas in replicas_of(decision).items():
                used[cluster] += replicas * self.traffic.history[decision["uid"], 1].cpu
        return used
