"""A decision beside the one before it, and what its leader may have believed."""

from collections import Counter

from tests.runtime.clusters import GONE


def bare(cluster):
    return cluster.removeprefix("fleet/")


def _by_cluster(rooms):
    return Counter({bare(name): count for room in rooms for name, count in room["clusters"].items()})


class Decision:
    """Of a subscription with one feed."""

    def __init__(self, body, wish):
        self.body, self.wish, self.time = body, wish, body["time"]
        self.bound = [bare(name) for name in body["bindingClusters"]]
        self.held = +Counter(dict(zip(self.bound, next(iter(body["replicas"].values()), []), strict=False)))
        self.nominated = _by_cluster(body.get("nomination", {}).get("room", ()))
        self.move = body.get("move", {})
        self.added, self.leaving = (_by_cluster(self.move.get(part, ())) for part in ("added", "leaving"))
        self.is_stepping = bool(self.move.get("added"))
        self.is_whole = body["phase"] == "Scheduled"
        self.replicates = wish.strategy == "Replication"

    @property
    def surplus(self):
        """Replicas, or a sub-group's copies, beyond what it asks for."""
        if self.replicates:
            return max(0, len(self.bound) - self.wish.group_size) if self.wish.group_size else 0
        return max(0, self.held.total() - self.wish.replicas)

    def __str__(self):
        shown = {
            key: self.body[key] for key in ("revision", "observedGeneration", "reason", "cause") if key in self.body
        }
        step = f" +{dict(self.added)} -{dict(self.leaving)}" if self.move else ""
        return f"{ {name: self.held[name] for name in self.bound} }{step} {shown}"


class Change:
    def __init__(self, old, new, traffic, config):
        self.old, self.new, self.wish, self.time = old, new, new.wish, new.time
        self.traffic, self.timeline, self.config = traffic, traffic.timeline, config
        self.cause = new.body.get("cause", {})
        self.what, self.named = self.cause.get("what"), bare(self.cause.get("cluster", ""))
        had, was_bound = (old.held, old.bound) if old else (Counter(), [])
        self.lost, self.gained = had - new.held, new.held - had
        self.left = [name for name in was_bound if name in self.lost or name not in new.bound]
        self.entered = [name for name in new.bound if name in self.gained or name not in was_bound]
        self.is_updated = bool(old) and old.wish != new.wish
        self.starts_step = new.is_stepping and not (old and old.is_stepping and old.move["since"] == new.move["since"])
        self.ends_step = bool(old) and old.is_stepping and (self.starts_step or not new.is_stepping)

    def reports(self, name, since=None):
        return [one or GONE for one in self.timeline.believed(("cluster", name), since or self.time, self.time)]

    def cordons(self, name, since=None):
        return self.timeline.believed(("cordon", name), since or self.time, self.time)

    def may_be(self, name, *states, since=None):
        return any(report.state in states for report in self.reports(name, since))

    def may_be_lost(self, name):
        return self.may_be(name, "gone", "tainted")

    def may_be_draining(self, name, since=None):
        return "drain" in self.cordons(name, since) or self.may_be(name, "draining", since=since)

    def may_be_open(self, name, since=None):
        return self.may_be(name, "ready", since=since) and None in self.cordons(name, since)

    def may_be_closed(self, name, since=None):
        return any(report.state != "ready" for report in self.reports(name, since)) or any(self.cordons(name, since))

    def may_be_overdue(self, name):
        earlier = self.timeline.believed(("cluster", name), self.time - self.config.failover_seconds + 1e-3)
        return self.may_be(name, "not ready") and any(one and one.state == "not ready" for one in earlier)

    def __str__(self):
        return f"{self.wish} went from {self.old} to {self.new}"
