"""Where a feed's count and needs come from: the subscription itself, its FeedInventory, or the manifest it names.

A feed of a Deployment, StatefulSet or ReplicaSet waits for its count. Any other is bound uncounted until its manifest
has been seen, and a `Reading` remembers that it was.
"""

from collections.abc import Iterable, Iterator, Mapping
from operator import attrgetter

from msgspec.structs import replace

from subsched.engine.decisions import NO_REQUESTS, reserves_nothing
from subsched.engine.intake.catalog import Catalog, Entry
from subsched.engine.subscription import BY_MANIFESTS, UNREAD, Feeds, Reading
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import PodSet
from subsched.model.config import Config
from subsched.model.decision import Seen
from subsched.model.names import printable, quoted
from subsched.model.objects import (
    DEFAULT_NEEDS,
    Described,
    Event,
    Feed,
    FeedInventory,
    Manifest,
    Needs,
    OtherWorkload,
    PriorityClass,
    Strategy,
    Subscription,
    Workload,
)
from subsched.model.workloads import POD_KINDS

HELD_OVER = "for now, lest replicas that run be lost: change the subscription's spec to end that"
_UNKNOWN_CLASS = "the PriorityClass {} is not known"

Source = FeedInventory | Described | Manifest
Resolved = tuple[Subscription, Feeds, Reading]  # the subscription has the priority of its class
Count = tuple[int | None, Needs | None]


class _Findings:
    """What the manifests of one subscription say beside counts and needs."""

    __slots__ = ("classes", "holds_back", "past", "remarks", "seen")

    def __init__(self, past: Mapping[str, str] | None) -> None:
        self.past = past
        self.seen: dict[str, str] = {}
        self.classes: list[str] = []
        self.remarks: list[str] = []
        self.holds_back = False

    def hold_back(self, what: str) -> None:
        self.holds_back = True
        self.remarks.insert(0, f"{what} {HELD_OVER}")  # first, since a message has only a few


class FeedSources:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._catalog = fleet, Catalog(fleet.config)
        self._inventories: dict[str, dict[str, Feed]] = {}
        self._readers: dict[str, set[str]] = {}  # by the key of a workload or class: the subscriptions that may read it
        self._classes_by_reader: dict[str, list[str]] = {}

    def put(self, key: str, source: Source | None) -> Iterable[str]:
        """Store or delete a source. Returns the keys of the subscriptions that may read it."""
        kind, _, name = key.partition("/")
        if isinstance(source, FeedInventory):
            self._inventories[key] = {feed.key: feed for feed in source.feeds}
        elif kind == "FeedInventory":
            self._inventories.pop(key, None)
        else:
            return {reader for changed in self._catalog.put(key, source) for reader in self._readers.get(changed, ())}
        return [f"Subscription/{name}"]

    def resolve(self, key: str, spec: Subscription, past: Mapping[str, str] | None) -> Resolved:
        """`past` is the `manifests` of its last reading. With None, what runs was placed without today's sources."""
        pod_sets, uncounted, findings = [], [], _Findings(past) if spec.priority_class else None
        reading = UNREAD
        inventory = self._inventories.get("FeedInventory/" + key.partition("/")[2]) if self._inventories else None
        for feed in spec.feeds:
            replicas, needs = feed.replicas, feed.needs
            if feed.workload and not inventory and (workload := self._catalog.plain(feed.workload)):
                replicas, needs = workload.replicas if replicas is None else replicas, needs or workload.needs
                reading = UNREAD if past is None else BY_MANIFESTS
            elif feed.workload or feed.other_workload:
                findings = findings or _Findings(past)
                read = self._read_workload if feed.workload else self._read_other
                replicas, needs = read(feed, spec, inventory.get(feed.key) if inventory else None, findings)
            elif inventory and (replicas is None or needs is None):
                replicas, needs = _first_of(feed, inventory.get(feed.key))
            if replicas is not None:
                pod_sets.append(PodSet(feed.key, self._fleet.request(needs or DEFAULT_NEEDS), replicas))
            elif feed.workload or (findings and findings.seen.get(feed.key) == Seen.COUNTED):
                uncounted.append(feed.key)
        if len(pod_sets) > 1:
            pod_sets.sort(key=attrgetter("feed"))
        feeds = tuple(pod_sets), tuple(uncounted)
        return (spec, feeds, reading) if findings is None else self._conclude(spec, feeds, findings)

    def refile(self, key: str, old: Subscription | None, new: Subscription | None) -> None:
        for feed in () if old is None else old.feeds:
            if workload := feed.workload or feed.other_workload:
                self._unfile(key, workload)
        for feed in () if new is None else new.feeds:
            if workload := feed.workload or feed.other_workload:
                self._readers.setdefault(workload, set()).add(key)

    def refile_classes(self, key: str, classes: Iterable[str]) -> None:
        for class_key in self._classes_by_reader.pop(key, ()):
            self._unfile(key, class_key)
        for name in classes:
            self._classes_by_reader.setdefault(key, []).append(class_key := f"PriorityClass/{name}")
            self._readers.setdefault(class_key, set()).add(key)

    def _unfile(self, key: str, source: str) -> None:
        if readers := self._readers.get(source):
            readers.discard(key)
            if not readers:
                del self._readers[source]

    def _read_workload(self, feed: Feed, spec: Subscription, listed: Feed | None, findings: _Findings) -> Count:
        bare, manifest = self._catalog.bare.get(feed.workload), self._catalog.in_manifest(feed.workload)
        sources: tuple[Feed | Entry | None, ...]
        if spec.policy.strategy is Strategy.REPLICATION:  # a hub does not keep up an inventory that it no longer needs
            sources = manifest, listed, bare
        else:  # A hub deploys nothing that divides until it has an inventory, so no room is taken for it before.
            sources = listed, bare, None if spec.is_from_hub and not spec.adopted else manifest
        if isinstance(workload := bare or manifest, Workload) and workload.priority_class:
            findings.classes.append(workload.priority_class)
        replicas, needs = feed.replicas, feed.needs
        for source in sources:
            if isinstance(source, (Workload, Feed)):
                needs = needs or source.needs
                if replicas is None:
                    is_scaled = isinstance(source, Workload) and source.is_count_unstated
                    replicas = self._scaled(feed, source.replicas, findings) if is_scaled else source.replicas
        return replicas, needs

    def _scaled(self, feed: Feed, replicas: int | None, findings: _Findings) -> int | None:
        least = self._catalog.min_replicas(feed.workload)
        if findings.past is None and least not in (None, replicas):
            findings.hold_back(f"the autoscaler of {feed.key} has no effect")
            return replicas
        return replicas if least is None else least

    def _read_other(self, feed: Feed, spec: Subscription, listed: Feed | None, findings: _Findings) -> Count:
        stated = replicas, needs = _first_of(feed, listed)
        workload, past = self._other_workload(feed), (findings.past or {}).get(feed.key)
        if workload is None:
            if past in (Seen.FINISHED, Seen.UNCOUNTED):
                findings.seen[feed.key] = past
            if past == Seen.FINISHED:  # Kubernetes deletes a Job some time after its end
                return 0, needs
            kind = feed.other_workload.partition("/")[0]
            runs_pods = kind in POD_KINDS or kind in self._catalog.paths
            return _settled(feed, stated, NO_REQUESTS * runs_pods, findings)
        findings.classes += filter(None, [workload.priority_class])
        is_held = findings.past is None or past == Seen.UNCOUNTED
        # A hub runs the full count on each cluster, unless its inventory has one to divide.
        may_count = not spec.is_from_hub or spec.policy.strategy is Strategy.REPLICATION
        if replicas is None and may_count and (needs or workload.needs):
            replicas = workload.replicas
        if replicas is None:
            cause = workload.problem or ("its count is not known" if may_count else "its FeedInventory has no count")
            if not workload.problem:
                findings.seen[feed.key] = Seen.UNCOUNTED
            return _settled(feed, stated, cause, findings)
        found = 0 if workload.is_finished or workload.is_suspended else replicas, needs or workload.needs
        if is_held and found != stated:
            what = f"{feed.key} reserves nothing" if stated[0] is None else f"the manifest of {feed.key} has no effect"
            findings.hold_back(what)
            findings.seen[feed.key] = Seen.UNCOUNTED
            return stated
        if workload.is_finished or stated[0] is None:
            findings.seen[feed.key] = Seen.FINISHED if workload.is_finished else Seen.COUNTED
        if workload.is_suspended:
            findings.remarks.append(f"{feed.key} is suspended")
        return found

    def _other_workload(self, feed: Feed) -> OtherWorkload | None:
        """With the count of its autoscaler and the template that it borrows."""
        workload = self._catalog.get(feed.other_workload)
        if not isinstance(workload, OtherWorkload) or not _is_of_group(feed, workload.group):
            return None
        if workload.is_count_unstated and (least := self._catalog.min_replicas(feed.other_workload)) is not None:
            workload = replace(workload, replicas=least)
        return _with_template(workload, self._catalog.get(workload.template_of)) if workload.template_of else workload

    def _conclude(self, spec: Subscription, feeds: Feeds, findings: _Findings) -> Resolved:
        names = (
            [] if spec.priority_class is None else [spec.priority_class] if spec.priority_class else findings.classes
        )
        if not (names or findings.seen or findings.remarks):
            return spec, feeds, UNREAD if findings.past is None else BY_MANIFESTS
        classes, own_preempts = tuple(sorted(set(names))), None
        if found := self._highest_class(classes, findings):
            own_preempts = spec.preempts
            spec = replace(spec, priority=found.value, preempts=spec.preempts and found.preempts)
        is_finished = bool(feeds[0]) and all(findings.seen.get(one.feed) == Seen.FINISHED for one in feeds[0])
        manifests = None if findings.past is None else findings.seen
        remarks = tuple(findings.remarks)
        reading = Reading(manifests, is_finished and not feeds[1], remarks, classes, own_preempts, findings.holds_back)
        return spec, feeds, reading

    def _highest_class(self, names: tuple[str, ...], findings: _Findings) -> PriorityClass | None:
        known = []
        for name in names:
            if isinstance(found := self._catalog.get(f"PriorityClass/{name}"), PriorityClass):
                known.append(found)
            else:
                findings.remarks.append(_UNKNOWN_CLASS.format(quoted(name)))
        highest = max(known, key=attrgetter("value", "preempts"), default=None)
        if highest is None or findings.past is not None or not highest.value:
            return highest
        # A higher priority protects it at once, or those that have theirs would take it for one of 0.
        findings.hold_back("its PriorityClass " + ("preempts nothing" if highest.value > 0 else "has no effect"))
        return PriorityClass(highest.value, preempts=False) if highest.value > 0 else None


def reserving_nothing(
    events: Iterable[Event], config: Config, *, with_unknown_classes: bool = False
) -> Iterator[tuple[str, str]]:
    """If these were all the objects: the key of a subscription, and which of its feeds reserves nothing and why."""
    sources, objects = FeedSources(Fleet(config, 0.0)), {event.key: event.object for event in events}
    for key, found in objects.items():
        if isinstance(found, Source):
            sources.put(key, found)
    for key, found in objects.items():
        if isinstance(found, Subscription):
            _, (_, uncounted), reading = sources.resolve(key, found, {})
            openings = tuple(reserves_nothing(feed.key, "") for feed in found.feeds)
            if with_unknown_classes:
                openings += tuple(_UNKNOWN_CLASS.format(quoted(name)) for name in reading.classes)
            remarks = *map(reserves_nothing, uncounted), *reading.remarks
            yield from ((key, remark) for remark in remarks if remark.startswith(openings))


def _first_of(feed: Feed, listed: Feed | None) -> Count:
    if listed is None:
        return feed.replicas, feed.needs
    return listed.replicas if feed.replicas is None else feed.replicas, feed.needs or listed.needs


def _settled(feed: Feed, stated: Count, cause: str, findings: _Findings) -> Count:
    """Its manifest gives no count. If it once did, the feed waits: unbound from its count, it would run everywhere."""
    if stated[0] is None:
        if (findings.past or {}).get(feed.key) in (Seen.COUNTED, Seen.FINISHED):
            findings.seen[feed.key] = Seen.COUNTED
        elif cause:
            findings.remarks.append(reserves_nothing(feed.key, cause))
    return stated


def _is_of_group(feed: Feed, group: str | None) -> bool:
    """Kinds of different API groups may share a name, and so a key."""
    kind = feed.other_workload.partition("/")[0]
    return group in (None, feed.key.partition(f"/{kind}/")[0].rpartition("/")[0])


def _with_template(workload: OtherWorkload, lender: Entry | None) -> OtherWorkload:
    if isinstance(lender, Workload | OtherWorkload) and lender.needs:
        return replace(workload, needs=lender.needs, priority_class=lender.priority_class)
    return replace(workload, problem=f"its workloadRef, {printable(workload.template_of)}, is not known")
