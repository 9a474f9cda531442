"""Judges the rules for gangs and teams from decisions alone, with no code in common with the engine."""

from collections import Counter
from typing import NamedTuple


class Job(NamedTuple):
    namespace: str
    name: str
    replicas: int
    each: Counter  # by resource
    priority: int
    is_gang: bool


def replicas_of(decision):
    return sum(decision.by_cluster().values()) if decision else 0


def nominated(decision):
    return sum(sum(room.clusters.values()) for room in decision.nomination.room) if decision.nomination else 0


class Referee:
    def __init__(self):
        self.jobs, self.quotas, self.last = {}, {}, {}  # by name; by namespace; by name

    def priority(self, job):
        return min(job.priority, self.quotas.get(job.namespace, {}).get("maxPriority", job.priority))

    def used(self, namespace):
        used = Counter()
        for name, decision in self.last.items():
            if self.jobs[name].namespace == namespace:
                count = replicas_of(decision) + nominated(decision)
                used.update({resource: count * each for resource, each in self.jobs[name].each.items()})
        return used

    def see(self, decisions):
        """Victims come just before their preemptor."""
        victims = []
        for decision in decisions:
            job = self.jobs[name := decision.subscription.partition("/")[2]]
            old, before = self.last.get(name), self.used(job.namespace)
            self.last[name] = decision
            if job.is_gang:
                assert replicas_of(decision) in (0, replicas_of(old), job.replicas), f"a part of a gang: {decision}"
            if decision.cause and decision.cause.what == "Preempted":
                victims.append((job, replicas_of(old), decision))
                continue
            for victim in victims:
                self._check_eviction(job, *victim)
            victims = []
            after, caps = self.used(job.namespace), self.quotas.get(job.namespace, {}).get("hard", {})
            is_over = any(after[resource] > max(cap, before[resource]) for resource, cap in caps.items())
            assert not is_over or (old and (old.owed or old.nomination)), f"beyond its cap: {decision}"

    def _check_eviction(self, preemptor, victim, had, decision):
        assert decision.cause.subscription == f"{preemptor.namespace}/{preemptor.name}"
        is_higher = self.priority(preemptor) > self.priority(victim)
        if victim.namespace == preemptor.namespace:
            assert is_higher, f"evicted by its equal: {decision}"
            return
        own, used = self._guaranteed(preemptor), self.used(preemptor.namespace)
        reclaims = bool(own) and all(used[resource] <= amount for resource, amount in own.items())
        assert is_higher or reclaims, f"evicted without a right: {decision}"
        theirs, left = self._guaranteed(victim), self.used(victim.namespace)
        unit = had if victim.is_gang else 1
        if theirs and had > replicas_of(decision):
            is_borrowed = any(
                left[resource] + unit * victim.each[resource] > amount if reclaims else left[resource] >= amount
                for resource, amount in theirs.items()
            )
            assert is_borrowed, f"evicted within its guarantee: {decision}"

    def _guaranteed(self, job):
        guaranteed = self.quotas.get(job.namespace, {}).get("guaranteed", {})
        return {resource: amount for resource, amount in guaranteed.items() if job.each[resource]}
