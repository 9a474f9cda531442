"""Write upgrade samples with the installed release: `python -m tests.engine.upgrade.record RELEASE`.

Seeded traffic rescales, reweighs and deletes, so that many placements are not what a fresh division would give.
"""

import argparse
import json
from random import Random

from subsched.model.decision import encode_decision
from tests.engine.upgrade.sample import SAMPLES, Sample, write
from tests.scenario import (
    Scenario,
    binpack,
    cluster,
    deleted,
    feed,
    identified,
    node,
    quota,
    replicated,
    running,
    spread,
    static,
    task,
    where,
)

CPU_BY_FLEET = {"roomy": 120, "busy": 55, "full": 38}  # of an average cluster
SUBSCRIPTIONS, CHANGES = 96, 130
NAMES, WITH_NODES = "abcdefghij", "abc"
SERVICE = {"apiVersion": "v1", "kind": "Service", "namespace": "shop", "name": "web"}


def across(*labels, **settings):
    return {"topologySpreadConstraints": [{"topologyKey": label} | settings for label in labels]}


def weighted(random):
    return [where(random.randint(1, 5), env="prod", zone=zone) for zone in random.sample("xyz", 2)]


def groups(random):
    subscribers = [where(keep=random.randint(1, 2), env="prod", provider=provider) for provider in "pq"]
    return {
        "on": random.choice([subscribers, [subscribers[0], where(keep=2, env="prod")]]),
        "schedulingBySubGroup": True,
    }


def preferred(random):
    return {"preferredClusters": [{"preference": {"matchLabels": {"zone": random.choice("xyz")}}}]}


# By the start of a subscription's name: its strategy and settings.
KINDS = {
    "replication": lambda random: (replicated, {"on": [where(env="prod", zone=random.choice("xyz"))]}),
    "static": lambda random: (static, {}),
    "weights": lambda random: (static, {"on": weighted(random)}),
    "spread": lambda random: (spread, {}),
    "binpack": lambda random: (binpack, {}),
    "preferred": lambda random: (spread, {"limits": preferred(random)}),
    "max": lambda random: (spread, {"limits": {"maxClusters": random.randint(1, 3)}}),
    "min": lambda random: (binpack, {"limits": {"minClusters": random.randint(2, 4), "maxClusters": 4}}),
    "zones": lambda random: (random.choice((spread, binpack)), {"limits": across("zone")}),
    "topologies": lambda random: (spread, {"limits": across("zone", "provider", maxSkew=random.randint(1, 2))}),
    "soft": lambda random: (binpack, {"limits": across("zone", whenUnsatisfiable="ScheduleAnyway")}),
    "groups": lambda random: (random.choice((spread, static)), groups(random)),
    "copies": lambda random: (replicated, groups(random)),
    "quota": lambda random: (spread, {"namespace": "capped"}),
    "adopted": lambda random: (random.choice((static, spread)), {}),
    "tolerant": lambda random: (static, {"clusterTolerations": [{"key": "repair", "operator": "Exists"}]}),
}


class Recording:
    def __init__(self, name):
        self.random, self.scenario, self.events = Random(name), Scenario(), []
        self.cpu = {each: round(CPU_BY_FLEET[name] * self.random.uniform(0.5, 1.5)) for each in NAMES}
        self.settings, self.feeds, self.documents = {}, {}, {}

    def play(self):
        random = self.random
        self.send(*map(self.cluster, NAMES[:-1]), quota("capped", cpu=20, pods=24))
        for name in WITH_NODES:
            size = {"cpu": self.cpu[name] // 4, "more": {"memory": self.cpu[name] << 29}}
            self.send(*(node(f"n{at}", of=name, labels={"disk": "ssd"} if at % 2 else {}, **size) for at in range(4)))
        self.send(
            *(task(f"task-{at}", more={"memory": 1 << 30}, **pin) for at, pin in enumerate(({}, {"nodeName": "n1"})))
        )
        for at in range(SUBSCRIPTIONS):
            self.create(f"{list(KINDS)[at % len(KINDS)]}-{at}")
        for at in range(CHANGES):
            self.change(random.choice(sorted(self.documents)))
            if at == CHANGES // 2:
                self.send(self.cluster(NAMES[-1]), self.cluster("e", used=self.cpu["e"] * 9 // 10))
        self.send(self.cluster("f", taints=["repair:NoSchedule"]), self.cluster("d", ready=False))
        self.scenario.until(self.scenario.simulation.now + 60)
        batch = {"on": [where(env="batch")]}
        self.send(cluster("y", 8, env="batch"), cluster("z", 4, env="batch"), spread(11, "victim", **batch))
        self.send(spread(5, "nominee", priority=10, **batch))
        return self

    def send(self, *documents):
        self.events += [json.dumps(document, separators=(",", ":")) for document in documents]
        self.scenario.send(*documents)
        self.scenario.until(self.scenario.simulation.now + 1)

    def cluster(self, name, **state):
        at = NAMES.index(name)
        labels = {"env": "prod", "zone": "xyz"[at % 3], "provider": "pq"[at % 2]}
        return cluster(name, self.cpu[name], more={"memory": f"{2 * self.cpu[name]}Gi"}, **state, **labels)

    def create(self, name):
        random, kind = self.random, name.partition("-")[0]
        self.settings[name] = KINDS[kind](random)
        parts = ["web"] if kind == "adopted" else ["web", "db", "cache"][: random.choice((1, 1, 2, 3))]
        self.feeds[name] = [
            {
                "name": part,
                "cpu": f"{250 * random.randint(1, 5)}m",
                "more": {"memory": f"{random.randint(1, 8) * 256}Mi"},
            }
            | ({"nodeSelector": {"disk": "ssd"}} if random.random() < 0.15 else {})
            for part in parts
        ]
        self.rescale(name)

    def change(self, name):
        roll = self.random.random()
        if roll < 0.08:
            self.send(deleted(self.documents.pop(name)))
            return
        if roll < 0.25:
            self.settings[name] = KINDS[name.partition("-")[0]](self.random)
        if not name.startswith("adopted"):
            self.rescale(name)

    def rescale(self, name):
        random, (build, settings) = self.random, self.settings[name]
        counts = [
            random.randint(0 if random.random() < 0.1 else 1, 3 if build is replicated else 7) for _ in self.feeds[name]
        ]
        counts = [6] if name.startswith("adopted") else counts
        feeds = [feed(count, **needs) for count, needs in zip(counts, self.feeds[name], strict=True)]
        # They never preempt: a better planner could otherwise evict for one that waits, and be right to.
        spec = {"on": [where(env="prod")], "priority": len(name) % 3, "preemptionPolicy": "Never"} | settings
        generation = self.documents[name]["metadata"]["generation"] + 1 if name in self.documents else 1
        document = identified(build(feeds + [SERVICE] * (len(name) % 2), name, **spec), f"uid-{name}", generation)
        if name.startswith("adopted"):
            document = running(document, **{random.choice("abcd"): 1, random.choice("efg"): 5})
        self.documents[name] = document
        self.send(document)

    def sample(self):
        decisions = []
        for decision in self.scenario.decisions:
            decisions.append((decision.key, encode_decision(decision).decode()))
            decisions += [(decision.key, None)] * (decision.phase == "Deleted")
        sections = self.scenario.engine.snapshot().items()
        snapshot = {section: {key: value.decode() for key, value in entries.items()} for section, entries in sections}
        return Sample(self.scenario.simulation.now, snapshot, self.events, decisions)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release", help="the commit or version that is installed")
    release = parser.parse_args().release
    for name in CPU_BY_FLEET:
        write(SAMPLES / f"upgrade-{release}-{name}.json.gz", Recording(name).play().sample())


if __name__ == "__main__":
    main()
