"""Which items have been promised room on which clusters."""

from typing import Generic

from subsched.queue.interface import Item


class Nominations(Generic[Item]):
    def __init__(self) -> None:
        self.clusters_by_key: dict[str, set[str]] = {}
        self._items_by_cluster: dict[str, dict[str, Item]] = {}

    def put(self, key: str, item: Item, clusters: set[str]) -> None:
        self.remove(key)
        self.clusters_by_key[key] = clusters
        self.refresh(key, item)

    def refresh(self, key: str, item: Item) -> None:
        for cluster in self.clusters_by_key.get(key, ()):
            self._items_by_cluster.setdefault(cluster, {})[key] = item

    def remove(self, key: str) -> None:
        for cluster in self.clusters_by_key.pop(key, ()):
            del self._items_by_cluster[cluster][key]
            if not self._items_by_cluster[cluster]:
                del self._items_by_cluster[cluster]

    def on(self, cluster: str) -> list[Item]:
        return list(self._items_by_cluster.get(cluster, {}).values())
