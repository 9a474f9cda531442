"""The workloads, autoscalers and priority classes that are known, whether sent bare or inside a hub's Manifest."""

from subsched.model.config import Config
from subsched.model.objects import (
    Autoscaler,
    CustomResource,
    Described,
    Manifest,
    OtherWorkload,
    PriorityClass,
    Workload,
)
from subsched.model.workloads import count_custom

DEPLOYED_MANIFESTS = "Manifest/clusternet-reserved/"  # of several for one workload, a hub reads these

Entry = Workload | OtherWorkload | Autoscaler | PriorityClass


class Catalog:
    def __init__(self, config: Config) -> None:
        self.paths = config.workload_kinds
        self.bare: dict[str, Entry] = {}
        self._manifests: dict[str, dict[str, Entry]] = {}  # by the key of what they hold, then by their own
        self._held_by_manifest: dict[str, str] = {}
        # By a workload's key: the autoscalers that scale it and the Rollouts that borrow its template.
        self._referrers: dict[str, set[str]] = {}

    def put(self, key: str, source: Described | Manifest | None) -> set[str]:
        """Store or delete one. Returns the keys of what may read otherwise now."""
        if type(source) is Workload:  # the usual case, and it refers to nothing
            self.bare[key] = source
            return {key, *self._referrers.get(key, ())}
        changed = {self._held_by_manifest.get(key, key)}
        if isinstance(source, Manifest):
            changed.add(source.workload_key)
        scaled = set[str]()
        for one in changed:
            scaled |= self._refer(one, is_stored=False)
        self._store(key, source)
        for one in changed:
            scaled |= self._refer(one, is_stored=True)
        return changed.union(scaled, *(self._referrers.get(one, ()) for one in changed))

    def plain(self, key: str) -> Workload | None:
        """A workload that nothing else has a say in."""
        found = self.bare.get(key)
        if type(found) is not Workload or found.is_count_unstated or found.priority_class or key in self._manifests:
            return None
        return found

    def in_manifest(self, key: str) -> Entry | None:
        if not (manifests := self._manifests.get(key)):
            return None
        return manifests[min(manifests, key=lambda key: (not key.startswith(DEPLOYED_MANIFESTS), key))]

    def get(self, key: str) -> Entry | None:
        return self.bare.get(key) or self.in_manifest(key)

    def min_replicas(self, workload: str) -> int | None:
        """Of several autoscalers for one workload, the largest."""
        found = map(self.get, self._referrers.get(workload, ()))
        counts = (one.min_replicas for one in found if isinstance(one, Autoscaler) and one.target == workload)
        return max(counts, default=None)

    def _store(self, key: str, source: Described | Manifest | None) -> None:
        self.bare.pop(key, None)
        if old := self._held_by_manifest.pop(key, ""):
            del self._manifests[old][key]
            if not self._manifests[old]:
                del self._manifests[old]
        if isinstance(source, Manifest):
            held = self._held_by_manifest[key] = source.workload_key
            self._manifests.setdefault(held, {})[key] = self._read(held, source.workload)
        elif source is not None:
            self.bare[key] = self._read(key, source)

    def _read(self, key: str, source: Described) -> Entry:
        if isinstance(source, CustomResource):
            return count_custom(key, source, self.paths.get(key.partition("/")[0]))
        return source

    def _refer(self, key: str, *, is_stored: bool) -> set[str]:
        """File or unfile an object under the workloads that it refers to. Returns those that it scales."""
        scaled = set()
        for entry in self.bare.get(key), self.in_manifest(key):
            if isinstance(entry, Autoscaler):
                scaled.add(target := entry.target)
            elif not (isinstance(entry, OtherWorkload) and (target := entry.template_of)):
                continue
            referrers = self._referrers.setdefault(target, set())
            (referrers.add if is_stored else referrers.discard)(key)
            if not referrers:
                del self._referrers[target]
        return scaled
