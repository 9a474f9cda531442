"""The safe order of patches: one that frees room lands before one that uses it.

A crash between two patches then leaves the hub within capacity. Where a cluster has room for both, neither waits,
so a status that cannot be written holds up only those that need its room.
"""

from collections.abc import Callable, Iterable

from subsched.hub.status import Holdings

HasRoom = Callable[[str, Iterable[tuple[str, str, int]]], bool]  # on a cluster, for each key's replicas of a feed


class Order:
    def __init__(self, has_room: HasRoom) -> None:
        self.waits_for: dict[str, set[str]] = {}  # by the key of each that is waiting
        self._has_room = has_room
        self._unreleased: dict[str, dict[str, dict[str, int]]] = {}  # by cluster, key and feed
        self._clusters_by_key: dict[str, set[str]] = {}

    def put(self, key: str, unreleased: Holdings) -> list[str]:
        """Say what a status holds beyond its decision. Gives those that may no longer have to wait."""
        had = self._clusters_by_key.pop(key, set())
        for cluster in had:
            del self._unreleased[cluster][key]
            if not self._unreleased[cluster]:
                del self._unreleased[cluster]
        for (cluster, feed), count in unreleased.items():
            self._unreleased.setdefault(cluster, {}).setdefault(key, {})[feed] = count
            self._clusters_by_key.setdefault(key, set()).add(cluster)
        if had <= self._clusters_by_key.get(key, set()):
            return []
        woken = []
        for waiter, others in self.waits_for.items():
            others.discard(key)
            if not others:
                woken.append(waiter)
        return woken

    def must_wait(self, key: str, taken: Holdings) -> bool:
        others: set[str] = set()
        for cluster in {cluster for cluster, _ in taken} & self._unreleased.keys():
            there = {other: feeds for other, feeds in self._unreleased[cluster].items() if other != key}
            replicas = ((other, feed, count) for other, feeds in there.items() for feed, count in feeds.items())
            if there and not self._has_room(cluster, replicas):
                others.update(there)
        self.waits_for.pop(key, None)
        if others:
            self.waits_for[key] = others
        return bool(others)

    def waits_for_itself(self, key: str) -> bool:
        """Through others, as when two swap clusters. It must then give up its room before it takes any."""
        seen, unseen = set[str](), list(self.waits_for.get(key, ())) if key in self._clusters_by_key else []
        while unseen and key not in seen:
            if (other := unseen.pop()) not in seen:
                seen.add(other)
                unseen += self.waits_for.get(other, ())
        return key in seen
