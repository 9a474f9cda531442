"""What a fleet's topics hold, and the few fields of it that the checker needs."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

Json = dict[str, Any]
Place = tuple[str, str]  # a cluster and a node; without a node, the cluster as a whole


@dataclass(frozen=True)
class Record:
    offset: int
    time: float
    key: str
    value: bytes | None

    @cached_property
    def body(self) -> Json:
        """Empty for a tombstone, and for what is not JSON."""
        try:
            return dict(json.loads(self.value or b"{}"))
        except ValueError:
            return {}

    @property
    def is_unreadable(self) -> bool:
        return self.value is not None and not self.body


@dataclass(frozen=True)
class History:
    """The committed records of topics that have one partition each, and have not been compacted."""

    events: list[Record]  # that the traffic sent
    decisions: list[Record]
    dead_letters: list[Record]
    own_events: Sequence[Record] = ()  # that leaders wrote to the events topic

    def transactions(self) -> Iterator[list[Record]]:
        """A transaction's marker takes an offset that no reader sees, so each gap ends one."""
        transaction: list[Record] = []
        for record in self.decisions:
            if transaction and record.offset > transaction[-1].offset + 1:
                yield transaction
                transaction = []
            transaction.append(record)
        if transaction:
            yield transaction


def millis(cpu: str) -> int:
    return int(cpu.removesuffix("m")) if cpu.endswith("m") else int(cpu) * 1000


def running(decision: Json) -> Counter[Place]:
    """The replicas that a decision places, on each cluster and again on each node."""
    places: Counter[Place] = Counter()
    for feed, counts in decision.get("replicas", {}).items():
        on_nodes = decision.get("nodes", {}).get(feed)
        for index, count in enumerate(counts):
            cluster = decision["bindingClusters"][index]
            places[cluster, ""] += count
            places.update({(cluster, node): held for node, held in (on_nodes[index] if on_nodes else {}).items()})
    return +places


def promised(decision: Json) -> Counter[Place]:
    """The same, with the room that is held for a preemptor."""
    places = running(decision)
    for room in decision.get("nomination", {}).get("room", ()):
        places.update({(cluster, ""): count for cluster, count in room["clusters"].items()})
        for cluster, on_nodes in room.get("nodes", {}).items():
            places.update({(cluster, node): count for node, count in on_nodes.items()})
    return places
