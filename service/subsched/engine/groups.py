"""Where the members of each `apartGroup` and `togetherGroup` are, and what that leaves to one of them."""

from collections import Counter

import numpy as np
from msgspec import Struct

from subsched.engine.subscription import Subscription
from subsched.fleet.compiled import Mask
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import bound_rows
from subsched.placement.filters.candidates import CandidateSet, Refusal
from subsched.placement.tables.standing import LEAVE, OVERDUE, STAY

APART = Refusal("ApartGroup", "has a member of its apartGroup", "have a member of its apartGroup")
NOT_TOGETHER = Refusal("TogetherGroup", "has no member of its togetherGroup", "have no member of its togetherGroup")

GroupKey = tuple[Refusal, str, str]  # the kind, the namespace and the name


class Group(Struct):
    members: dict[Subscription, set[int]]  # with the clusters that each holds, or is nominated for
    holders: Counter[int]  # by cluster row


class Groups:
    def __init__(self, fleet: Fleet) -> None:
        self.keys: dict[Subscription, list[GroupKey]] = {}
        self.changed: set[GroupKey] = set()
        self._fleet, self._groups = fleet, dict[GroupKey, Group]()

    def refile(self, subscription: Subscription) -> None:
        spec, rows = subscription.spec, bound_rows(subscription.placement) | bound_rows(subscription.nominated)
        names = ((APART, spec.apart_group), (NOT_TOGETHER, spec.together_group)) if spec else ()
        keys = [(kind, subscription.namespace, name) for kind, name in names if name]
        for key in dict.fromkeys(self.keys.pop(subscription, []) + keys):
            group = self._groups.setdefault(key, Group({}, Counter()))
            old, new = group.members.pop(subscription, set()), rows if key in keys else set()
            group.holders.update(new - old)
            group.holders.subtract(old - new)
            # With more holders, each member sees another there, as before.
            if any(group.holders[row] <= 2 for row in old ^ new):
                self.changed.add(key)
            if key in keys:
                group.members[subscription] = new
            elif not group.members:
                del self._groups[key]
        if keys:
            self.keys[subscription] = keys

    def clusters_changed(self, rows: set[int]) -> None:
        for key, group in self._groups.items():
            if key[0] is NOT_TOGETHER and any(group.holders[row] for row in rows & group.holders.keys()):
                self.changed.add(key)

    def take_concerned(self) -> set[Subscription]:
        """The members of the groups that have changed."""
        changed, self.changed = self.changed, set()
        return {member for key in changed & self._groups.keys() for member in self._groups[key].members}

    def is_apart(self, subscription: Subscription) -> bool:
        """Whether it shares no cluster with a member of its `apartGroup`."""
        groups = (self._groups[key] for key in self.keys[subscription] if key[0] is APART)
        return all(group.holders[row] == 1 for group in groups for row in group.members[subscription])

    def narrow(self, subscription: Subscription, candidates: CandidateSet) -> CandidateSet:
        clusters = self._fleet.clusters
        for key in self.keys[subscription]:
            own = self._groups[key].members[subscription]
            others = clusters.mask([row for row, count in self._groups[key].holders.items() if count > (row in own)])
            if key[0] is APART:
                standing = STAY if candidates.moves == "Never" else LEAVE if candidates.replicates else OVERDUE
                candidates = candidates.barred(others, APART, standing)
            elif self._is_anchored(self._groups[key], subscription, others):
                candidates = candidates.without(~(others | clusters.mask([*own])), NOT_TOGETHER)
        return candidates

    def _is_anchored(self, group: Group, subscription: Subscription, others: Mask) -> bool:
        """Where the group is being taken away from counts for nothing, or none of it could go first."""
        fleet, clusters = self._fleet, self._fleet.clusters
        shedding = fleet.limits.shrunk_since.keys() - fleet.limits.shrunk_timers.times.keys()
        if np.count_nonzero(
            others & ~(fleet.overdue() | clusters.deleted | clusters.mask([*clusters.draining, *shedding]))
        ):
            return True
        staying = (
            rows for member, rows in group.members.items() if member.moves == "Never" and member is not subscription
        )
        return any(not clusters.deleted[row] for rows in staying for row in rows) if others.any() else False
