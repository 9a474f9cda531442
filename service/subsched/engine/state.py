"""What the engine's stages share, and the problem that it poses for a subscription."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from subsched.engine.checkpoint.store import Keeps, Store
from subsched.engine.earmarks import Earmarks
from subsched.engine.groups import Groups
from subsched.engine.moves.outlook import Outlook
from subsched.engine.moves.turns import Turns
from subsched.engine.ordering import Ordering
from subsched.engine.subscription import Subscription
from subsched.fleet.fleet import Fleet
from subsched.fleet.ledger import Charge
from subsched.fleet.placements import Placement, bound_rows
from subsched.model import objects
from subsched.model.config import Config
from subsched.model.names import DEFAULT_NAMESPACE
from subsched.model.objects import Event, Strategy
from subsched.placement.filters.candidates import REJECTED, SLOW, CandidateSet, Refusal
from subsched.placement.preemption.search import VictimSearch
from subsched.placement.problem import Problem
from subsched.placement.profile import Profile

SLICE_WORK = 1 << 21  # with `short_steps`, a call starts nothing new after this much; see `strategies.planner`
RESULTS = "scheduled", "unschedulable", "nominated", "error"


class Stats(Struct):
    attempts: dict[str, int] = field(default_factory=lambda: dict.fromkeys(RESULTS, 0))
    decisions: int = 0
    preemptions: int = 0  # victims
    rejections: int = 0
    stale_events: int = 0
    missed_wakeups: int = 0


class State:
    def __init__(
        self, config: Config, clock: Callable[[], float], following: bool, keeps: Keeps, short_steps: bool
    ) -> None:
        self.config, self.clock, self.following, self.short_steps = config, clock, following, short_steps
        self.slice_work = SLICE_WORK if short_steps else math.inf
        self.stats, self.store = Stats(), Store(keeps is Keeps.CHANGES)
        self.keeps = keeps is not Keeps.DECISIONS  # objects and notes
        self.fleet = Fleet(config, clock())
        self.fleet.is_replaying, self.fleet.charges = following, self._charges
        self.profiles = {profile.scheduler_name: Profile(self.fleet, profile) for profile in config.profiles}
        self.ordering = Ordering(config.queue, clock, self.fleet)
        self.queue = self.ordering.queue
        self.turns, self.groups = Turns(config.concurrent_moves, self.queue), Groups(self.fleet)
        self.outlook, self.earmarks = Outlook(self.fleet), Earmarks(self.fleet)
        self.has_auto = False  # some subscription has had `moves: Auto`
        self.put_off: dict[Subscription, float] = {}  # since when a spike in usage has kept each from preempting
        self.subscriptions: dict[str, Subscription] = {}
        self.by_number: list[Subscription | None] = []
        self.events: dict[str, Event] = {}  # the last good one of each object that is not a subscription's `spec`
        self.own_events: dict[str, bytes | None] = {}  # see `Engine.take_events`
        self.others: dict[str, Placement] = {}  # what is reserved for the subscriptions of a hub's other schedulers
        self.orphans: set[str] = set()
        self.unmanaged: set[str] = set()  # those that have a decision, and no object that names a profile of ours
        self.searches: dict[Subscription, VictimSearch] = {}  # of those that are SEARCHING, the next to go on first
        self.to_note: set[str] = set()  # subscriptions whose note is out of date
        self.clusters_to_note: set[int] = set()
        # Subscriptions that are owed an attempt, or may be, while there is no queue to put them in. See `recovery`.
        self.doubtful: dict[str, Subscription] = {}
        self.unverified: dict[str, Subscription] = {}

    def describe(self, subscription: Subscription) -> Problem:
        """Room that is held for it counts as free, and room that is held against it as taken."""
        problem = self.describe_alone(subscription)
        if self.earmarks:
            return self.earmarks.apply(subscription, problem, is_excused=self.is_excused(subscription))
        return problem

    def describe_alone(self, subscription: Subscription) -> Problem:
        """As if nobody had an earmark."""
        spec, policy, ledger = subscription.spec, subscription.policy, self.fleet.ledger
        assert spec is not None
        profile, quotas, namespace = self.profiles[policy.scheduler_name], ledger.quotas, subscription.namespace
        problem = Problem(
            subscription.key, spec, subscription.seed, subscription.pod_sets, subscription.uncounted,
            subscription.placement, subscription.divided_by, profile, profile.candidates[policy],
            ledger.table, quotas[namespace] if namespace in quotas.terms else quotas.uncapped, (),
            subscription.priority,
        )  # fmt: skip
        if subscription.avoided:
            problem.candidates = avoiding(problem.candidates, subscription.avoided)
        if spec.apart_group or spec.together_group:
            problem.candidates = self.groups.narrow(subscription, problem.candidates)
        if subscription.nominated.packed:
            problem = problem.edited((subscription.nominated, -1))
        if self.is_excused(subscription):
            owed = Counter(dict(subscription.owed))
            if self.is_last_copy_draining(subscription):
                copies = len(bound_rows(subscription.placement))
                owed |= Counter({name: amount // copies for name, amount in subscription.placement.amounts().items()})
            problem.quota = quotas.without_debt(problem.quota, tuple(owed.items()))
        if subscription.move is not None:  # the ledger leaves out every surge, and a problem has all that is held
            problem.quota = problem.quota.copy()
            ledger.charge_quota(problem.quota, subscription.move.added, 1)
            if policy.max_clusters:  # a move may exceed it meanwhile, and returns within it by steps
                problem = problem.with_max_clusters(max(policy.max_clusters, len(bound_rows(subscription.placement))))
        return problem

    def place_in_line(self, subscription: Subscription) -> tuple[Any, float, float, str]:
        """It sorts as the queue does, but that its time of waiting outlasts a rebuild, and its arrival does not."""
        queued = self.queue.state(subscription.key)
        arrival = math.inf if queued is None else queued.arrival
        return self.queue.order(subscription), subscription.waiting_since, arrival, subscription.key

    def max_priority(self, namespace: str) -> int | None:
        terms = self.fleet.quotas.terms.get(namespace)
        return self.config.max_priority if terms is None or terms.max_priority is None else terms.max_priority

    def priority_of(self, spec: objects.Subscription) -> int:
        ceiling = self.max_priority(spec.namespace)
        return spec.priority if ceiling is None else min(spec.priority, ceiling)

    def is_excused(self, subscription: Subscription) -> bool:
        """Whether its quota would keep it from getting back to what it held."""
        quotas, namespace = self.fleet.quotas, subscription.namespace
        if namespace not in quotas.terms:
            return False
        return bool(subscription.owed) or quotas.is_overdrawn(namespace) or self.is_last_copy_draining(subscription)

    def is_last_copy_draining(self, subscription: Subscription) -> bool:
        draining, placement = self.fleet.clusters.draining, subscription.placement
        if not draining or subscription.policy.strategy is not Strategy.REPLICATION or subscription.moves == "Never":
            return False
        return bool(placement.pod_sets) and bound_rows(placement) <= draining.keys()

    def candidates(self, subscription: Subscription) -> CandidateSet:
        return self.profiles[subscription.policy.scheduler_name].candidates[subscription.policy]

    def version_of(self, key: str) -> Subscription | Event | None:
        """What holds an object's uid and generation, if the object is known."""
        subscription = self.subscriptions.get(key)
        return subscription if subscription is not None and subscription.spec is not None else self.events.get(key)

    def missing_profile(self, key: str) -> str | None:
        """The profile that a subscription names, if it is not configured."""
        event = self.events.get(key)
        return event.object.policy.scheduler_name if event and isinstance(event.object, objects.Subscription) else None

    def forget_object(self, key: str) -> None:
        self.events.pop(key, None)
        self.store.objects.remove(key)

    def work_done(self) -> int:
        return sum([profile.planner.work_done for profile in self.profiles.values()])

    def _charges(self) -> Iterator[Charge]:
        for one in self.subscriptions.values():
            yield one.namespace, one.placement, 1, 1
            if one.nominated.packed:
                yield one.namespace, one.nominated, 1, 1
            if one.move is not None:
                yield one.namespace, one.move.added, 0, -1  # a surge takes no quota
        for placement in self.others.values():
            yield DEFAULT_NAMESPACE, placement, 1, 0


def avoiding(candidates: CandidateSet, rows: frozenset[int], refusal: Refusal = REJECTED) -> CandidateSet:
    return candidates.narrowed(~np.isin(candidates.rows, list(rows)), refusal)


def for_steps(subscription: Subscription, problem: Problem) -> Problem:
    """Growth and failover may go to a cluster where a step did not start. Another step may not."""
    slow = subscription.slow
    return replace(problem, candidates=avoiding(problem.candidates, slow, SLOW)) if slow else problem
