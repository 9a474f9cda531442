"""Where a feed's count and needs come from: the subscription itself, its FeedInventory, or the manifest it names."""

from collections.abc import Iterable
from operator import attrgetter

from subsched.engine.subscription import Feeds
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import PodSet
from subsched.model.objects import DEFAULT_NEEDS, Feed, FeedInventory, Manifest, Strategy, Subscription, Workload

DEPLOYED_MANIFESTS = "Manifest/clusternet-reserved/"  # of several for one workload, a hub reads these

Source = FeedInventory | Workload | Manifest


class FeedSources:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._inventories: dict[str, dict[str, Feed]] = {}
        self._workloads: dict[str, Workload] = {}
        self._manifests: dict[str, dict[str, Workload]] = {}  # by a workload's key, then by their own
        self._workload_by_manifest: dict[str, str] = {}
        self._readers: dict[str, set[str]] = {}  # by a workload's key: the subscriptions that may read it

    def put(self, key: str, source: Source | None) -> Iterable[str]:
        """Store or delete a source. Returns the keys of the subscriptions that may read it."""
        kind, _, name = key.partition("/")
        if kind == "Manifest":
            return self._put_manifest(key, source if isinstance(source, Manifest) else None)
        if isinstance(source, FeedInventory):
            self._inventories[key] = {feed.key: feed for feed in source.feeds}
        elif isinstance(source, Workload):
            self._workloads[key] = source
        else:
            self._inventories.pop(key, None)
            self._workloads.pop(key, None)
        return [f"Subscription/{name}"] if kind == "FeedInventory" else self._readers.get(key, ())

    def resolve(self, key: str, spec: Subscription) -> Feeds:
        pod_sets, uncounted = [], []
        inventory = self._inventories.get("FeedInventory/" + key.partition("/")[2]) if self._inventories else None
        for feed in spec.feeds:
            replicas, needs = feed.replicas, feed.needs
            if (replicas is None or needs is None) and (inventory or feed.workload):
                for source in self._sources_of(feed, spec, inventory):
                    if source is not None:
                        replicas, needs = source.replicas if replicas is None else replicas, needs or source.needs
            if replicas is not None:
                pod_sets.append(PodSet(feed.key, self._fleet.request(needs or DEFAULT_NEEDS), replicas))
            elif feed.workload:
                uncounted.append(feed.key)
        if len(pod_sets) > 1:
            pod_sets.sort(key=attrgetter("feed"))
        return tuple(pod_sets), tuple(uncounted)

    def refile(self, key: str, old: Subscription | None, new: Subscription | None) -> None:
        for feed in () if old is None else old.feeds:
            if feed.workload and (readers := self._readers.get(feed.workload)):
                readers.discard(key)
                if not readers:
                    del self._readers[feed.workload]
        for feed in () if new is None else new.feeds:
            if feed.workload:
                self._readers.setdefault(feed.workload, set()).add(key)

    def _sources_of(
        self, feed: Feed, spec: Subscription, inventory: dict[str, Feed] | None
    ) -> tuple[Feed | Workload | None, ...]:
        sources = inventory.get(feed.key) if inventory else None, self._workloads.get(feed.workload)
        if not (manifests := self._manifests.get(feed.workload)):
            return sources
        manifest = manifests[min(manifests, key=lambda key: (not key.startswith(DEPLOYED_MANIFESTS), key))]
        if spec.policy.strategy is Strategy.REPLICATION:  # a hub does not keep up an inventory that it no longer needs
            return manifest, *sources
        # A hub deploys nothing that divides until it has an inventory, so no room is taken for it before.
        return sources if spec.is_from_hub and not spec.adopted else (*sources, manifest)

    def _put_manifest(self, key: str, manifest: Manifest | None) -> set[str]:
        if old := self._workload_by_manifest.pop(key, ""):
            del self._manifests[old][key]
            if not self._manifests[old]:
                del self._manifests[old]
        if manifest is None:
            return self._readers.get(old, set())
        self._workload_by_manifest[key] = manifest.workload_key
        self._manifests.setdefault(manifest.workload_key, {})[key] = manifest.workload
        return self._readers.get(old, set()) | self._readers.get(manifest.workload_key, set())
