"""The fields of a decision that the rules are about."""

from collections import Counter
from collections.abc import Iterable

from chaos.history import Json
from chaos.rules.facts import Wish


class Decision:
    def __init__(self, body: Json, wish: Wish) -> None:
        self.body, self.wish = body, wish
        self.time: float = body["time"]
        self.judged_at = self.time  # since when a change in its eligible clusters may be unanswered
        self.bound: list[str] = body["bindingClusters"]
        counts: list[int] = next(iter(body["replicas"].values()), [])
        self.held = +Counter(dict(zip(self.bound, counts, strict=False)))
        self.nominated = _by_cluster(body.get("nomination", {}).get("room", ()))
        self.move: Json = body.get("move", {})
        self.added, self.leaving = (_by_cluster(self.move.get(part, ())) for part in ("added", "leaving"))
        self.is_stepping = bool(self.move.get("added"))
        self.is_whole: bool = body["phase"] == "Scheduled"
        self.replicates = wish.strategy == "Replication"

    @property
    def surplus(self) -> int:
        """Replicas, or a sub-group's copies, beyond what it asks for."""
        if self.replicates:
            return max(0, len(self.bound) - self.wish.group_size) if self.wish.group_size else 0
        return max(0, self.held.total() - self.wish.replicas)

    def __str__(self) -> str:
        shown = {key: self.body.get(key) for key in ("revision", "observedGeneration", "reason", "cause")}
        step = f" +{dict(self.added)} -{dict(self.leaving)}" if self.move else ""
        return f"{ {name: self.held[name] for name in self.bound} }{step} {shown}"


def _by_cluster(rooms: Iterable[Json]) -> Counter[str]:
    return Counter({name: count for room in rooms for name, count in room["clusters"].items()})
