"""A seeded producer for one fleet, which remembers what it has said."""

from dataclasses import dataclass, replace

from subsched.runtime.ports import Topic
from tests.runtime.records import cluster, deletion, garbled, rejection, subscription

STEADY_CLUSTERS = ("a", "b")  # these only grow, so nothing has cause to leave them
FICKLE_CLUSTERS = ("x", "y")
SUBSCRIPTION_NAMES = [f"s{number}" for number in range(8)]


@dataclass(frozen=True)
class Wish:
    name: str
    replicas: int
    cpu: int
    strategy: str
    priority: int
    uid: str
    generation: int


class Traffic:
    def __init__(self, log, random):
        self.log, self.random = log, random
        self.cpu = {name: random.randint(3, 9) for name in STEADY_CLUSTERS + FICKLE_CLUSTERS}
        self.cluster_states = {}  # by name: "ready", "not ready" or "tainted"; absent once deleted
        self.wishes = {}  # by name
        self.history = {}  # every wish, by uid and generation
        self.refused = set()  # partition and offset of each bad record
        self._last_good = {}  # by key
        self._masked = {}  # keys whose last record is bad or stale
        for name in STEADY_CLUSTERS:
            self._set_cluster(name, "ready")

    def send_one(self):
        actions = (self._wish, self._withdraw, self._change_cluster, self._repeat, self._send_stale, self._send_bad)
        self.random.choices(actions, weights=(10, 3, 4, 2, 1, 2))[0]()

    def reject(self, decision):
        """As an agent would."""
        if decision["bindingClusters"]:
            self.log.append(Topic.EVENTS, [rejection(decision, self.random.choice(decision["bindingClusters"]))])

    def grow_clusters(self):
        """A cluster that rejected a subscription is avoided until it changes."""
        for name, state in self.cluster_states.items():
            self.cpu[name] += 1
            self._set_cluster(name, state)

    def mend(self):
        """What a producer owes after a bad or stale record: compaction may have left only that one."""
        for key in list(self._masked):
            self._send(self._last_good[key])

    def _send(self, message):
        self._last_good[message.key] = message
        self._masked.pop(message.key, None)
        self.log.append(Topic.EVENTS, [message])

    def _wish(self):
        pick = self.random.choice
        name, replicas = pick(SUBSCRIPTION_NAMES), self.random.randint(0, 5)
        if name in self.wishes and self.random.random() < 0.85:
            wish = replace(self.wishes[name], replicas=replicas, generation=self.wishes[name].generation + 1)
        else:
            strategy = pick(("Spread", "Spread", "Binpack", "Static", "Replication"))
            wish = Wish(name, replicas, pick((1, 1, 2)), strategy, pick((0, 0, 0, 5)), f"u{len(self.history)}", 1)
        self.wishes[name] = self.history[wish.uid, wish.generation] = wish
        self._send(subscription(**vars(wish)))

    def _withdraw(self):
        if wish := self.wishes.pop(self.random.choice(SUBSCRIPTION_NAMES), None):
            self._send(deletion(subscription(**vars(wish))))

    def _change_cluster(self):
        name = self.random.choice(STEADY_CLUSTERS + FICKLE_CLUSTERS * 2)
        self.cpu[name] += self.random.choice((0, 0, 2))
        states = ("ready",) if name in STEADY_CLUSTERS else ("ready", "ready", "not ready", "tainted", None)
        self._set_cluster(name, self.random.choice(states))

    def _set_cluster(self, name, state):
        taints = [{"key": "drain", "effect": "NoExecute"}] if state == "tainted" else []
        message = cluster(name, self.cpu[name], ready=state != "not ready", taints=taints)
        if state:
            self.cluster_states[name] = state
        else:
            self.cluster_states.pop(name, None)
        self._send(message if state else deletion(message))

    def _repeat(self):
        self._send(self.random.choice(list(self._last_good.values())))

    def _send_stale(self):
        wish = self.wishes.get(self.random.choice(SUBSCRIPTION_NAMES))
        if wish and wish.generation > 1:
            self._mask(subscription(**vars(self.history[wish.uid, wish.generation - 1])))

    def _send_bad(self):
        if wish := self.wishes.get(self.random.choice(SUBSCRIPTION_NAMES)):
            [(partition, end)] = self._mask(garbled(subscription(**vars(wish)))).items()
            self.refused.add((partition, end - 1))

    def _mask(self, message):
        self._masked[message.key] = None
        return self.log.append(Topic.EVENTS, [message])
