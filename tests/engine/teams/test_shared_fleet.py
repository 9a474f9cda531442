"""Seeded runs of three teams on a small fleet."""

from collections import Counter
from random import Random

import pytest

from subsched.placement import gangs, solve
from subsched.placement.preemption import claims
from subsched.placement.preemption.allowance import Allowance
from tests.engine.moves.scene import rebuild, restart
from tests.engine.teams.referee import Job, Referee, nominated, replicas_of
from tests.scenario import GPU, Scenario, binpack, cluster, deleted, feed, node, spread, static, where

TEAMS = "red", "blue", "green"
STEPS = 40
QUIET_SECONDS = 400


class Run:
    def __init__(self, seed):
        self.random = random = Random(seed)
        self.referee, self.documents = Referee(), {}
        self.reserves = random.random() < 0.5
        self.fleet = Scenario(queue={"reserveAfterSeconds": 20 * self.reserves})
        self.cpu = {"a": 8, "b": 6}
        self.send(*(cluster(name, cpu, more={GPU: 4}) for name, cpu in self.cpu.items()))
        if random.random() < 0.5:
            self.send(*(node(name, 4, more={GPU: 2}) for name in ("n1", "n2")))

    def play(self):
        for namespace in TEAMS:
            self.set_quota(namespace)
        actions = [self.add] * 6 + [self.remove] * 3 + [self.scale, self.set_quota, self.lose_cluster]
        for _ in range(STEPS):
            self.random.choice(actions)()
            self.wait(self.random.choice((0, 5, 40)))
            if self.random.random() < 0.15:
                self.check_at_rest()
        self.check_at_rest()

    def send(self, *documents):
        self.referee.see(self.fleet.send(*documents))

    def wait(self, seconds):
        self.referee.see(decisions := self.fleet.until(self.fleet.simulation.now + seconds))
        return decisions

    def set_quota(self, namespace=None):
        pick, namespace = self.random.choice, namespace or self.random.choice(TEAMS)
        spec = pick(({}, {"guaranteed": {"cpu": pick((3, 5))}}, {"guaranteed": pick(({GPU: 2}, {"cpu": 4, GPU: 3}))}))
        spec |= pick(({}, {}, {"hard": {"cpu": pick((4, 7))}, "preemptWithin": pick((True, False))}))
        self.referee.quotas[namespace] = spec = spec | pick(({}, {}, {}, {"maxPriority": 1}))
        self.send({"kind": "FleetQuota", "metadata": {"namespace": namespace, "name": "q"}, "spec": spec})

    def add(self):
        pick, name = self.random.choice, f"j{len(self.referee.jobs)}"
        each = Counter({"cpu": pick((1, 1, 2, 3)), GPU: pick((0, 1))})
        job = Job(pick(TEAMS), name, pick((1, 1, 2, 3, 4)), each, pick((0, 0, 1, 5)), pick((False, False, True)))
        strategy = pick((spread, binpack, static))
        spec = {"on": pick((None, None, [where(name=pick("ab"))])), "preemptionPolicy": pick(("", "", "", "Never"))}
        spec |= {"limits": {"maxClusters": 1}} if strategy is binpack and pick((True, False)) else {}
        self.documents[name] = lambda job: strategy(
            [feed(job.replicas, each["cpu"], more={GPU: each[GPU]})], name, namespace=job.namespace,
            priority=job.priority, policy={"gang": job.is_gang, "moves": "WhenNeeded"}, **spec,
        )  # fmt: skip
        self.put(job)

    def put(self, job):
        self.referee.jobs[job.name] = job
        self.send(self.documents[job.name](job))

    def scale(self):
        if self.documents:
            job = self.referee.jobs[self.random.choice(list(self.documents))]
            self.put(job._replace(replicas=self.random.randint(1, 5)))

    def remove(self):
        if self.documents:
            name = self.random.choice(list(self.documents))
            self.send(deleted(self.documents.pop(name)(self.referee.jobs[name])))

    def lose_cluster(self):
        self.send(deleted(cluster("b")))
        self.wait(self.random.choice((0, 30)))
        self.send(cluster("b", self.cpu["b"], more={GPU: 4}))

    def check_at_rest(self):
        self.wait(QUIET_SECONDS)
        assert not self.wait(QUIET_SECONDS), "it evicts in circles"
        promised = Counter()
        for name, decision in self.referee.last.items():
            assert not nominated(decision)
            promised.update({at: n * self.referee.jobs[name].each["cpu"] for at, n in decision.by_cluster().items()})
        assert all(promised[f"fleet/{name}"] <= cpu for name, cpu in self.cpu.items()), "over-committed"
        self.fleet.engine.sweep()
        self.wait(1)
        assert not self.fleet.engine.stats.missed_wakeups, "a wake-up was missed"
        before = {name: replicas_of(decision) for name, decision in self.referee.last.items()}
        self.referee.see(self.random.choice((restart, rebuild))(self.fleet))
        after = {name: replicas_of(decision) for name, decision in self.referee.last.items()}
        assert self.reserves or before == after, "a new leader changes something"  # it may hold other room


@pytest.mark.parametrize("seed", range(12))
def test_the_rules_hold(seed):
    Run(seed).play()


@pytest.mark.parametrize(
    ("owner", "name", "fault", "complaint"),
    [
        (solve, "whole_or_nothing", lambda problem, short, *_: short, "a part of a gang"),
        (gangs, "intact", lambda held, kept: kept, "a part of a gang"),
        (Allowance, "take", lambda self, slot, count: count, "within its guarantee|in circles"),
        (claims, "is_within_guarantee", lambda problem: True, "without a right|within its guarantee"),
    ],
)
def test_a_planted_fault_is_caught(monkeypatch, owner, name, fault, complaint):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(30):
            Run(seed).play()
