"""The same random events on a roomier fleet, with cordons, drains and rebalances among them."""

from msgspec.structs import replace

from tests.engine.property.traffic import CLUSTERS, NAMESPACES, Traffic
from tests.engine.property.world import DRAIN_TAINT

LEFT_OUT = {"adoption", "strangers", "sources", "silence", "usage"}


class MoveTraffic(Traffic):
    def __init__(self, seed):
        super().__init__(f"moves {seed}")
        rng = self.random
        self.features = self.features - LEFT_OUT | ({"auto"} if rng.random() < 0.5 else set())
        pace = {"settle_seconds": rng.choice((0, 10, 10, 30)), "concurrent_moves": rng.choice((1, 2, 100))}
        self.config = replace(self.config, stale_seconds=0, **pace)
        self._requests = 0

    def opening(self):
        return [make() for make in (self.cluster, self.subscription) for _ in range(6)]

    def batch(self, decisions):
        rng = self.random
        others = super().batch(decisions) if rng.random() < 0.6 else []
        return others + [make() for make in (self.cordon, self.rebalance) if rng.random() < 0.3]

    def cluster(self):
        event = super().cluster()
        document = event["object"]
        if "cpu" in (allocatable := document["status"]["allocatable"]):
            allocatable["cpu"] *= 2
        if self._uses("taints", 0.1):
            document["spec"] = {"taints": [{"key": DRAIN_TAINT, "effect": "NoSchedule"}]}
        return event

    def cordon(self):
        rng = self.random
        document = {"kind": "Cordon", "cluster": f"fleet/{rng.choice(CLUSTERS)}", "drain": rng.random() < 0.8}
        return {"type": "DELETED" if rng.random() < 0.6 else "ADDED", "object": document}

    def rebalance(self, key=None):
        self._requests += 1
        some = {"subscriptions": [key]} if key else self.random.choice(({}, {"namespace": NAMESPACES[0]}))
        return {"kind": "Rebalance", "name": f"r{self._requests}"} | some

    def _policy(self):
        moves = {"moves": "Auto"} if self._uses("auto", 0.7) else {}
        return moves | {"surgePercent": self.random.choice((0, 25, 50, 100))} | super()._policy()
