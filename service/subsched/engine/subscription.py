"""What the engine knows of one subscription. Only `commit` changes it."""

import math
from collections import Counter

from msgspec import Struct
from msgspec.structs import replace

from subsched.engine.stages import UNMANAGED, Stage
from subsched.fleet.placements import NOWHERE, Placement, PodSet, amounts_of
from subsched.model import objects
from subsched.model.decision import Cause, Reason
from subsched.model.objects import CPU, MEMORY, Amounts, Moves, Policy, Strategy
from subsched.placement.moves.steps import Move

STATIC = Strategy.STATIC
UNTOUCHABLE = (1 << 31) - 1  # the priority of what this scheduler may not move: nothing is strictly above it

Feeds = tuple[tuple[PodSet, ...], tuple[str, ...]]  # those that have a count, and those whose count is not known


class Reading(Struct, frozen=True, gc=False):
    """What its manifests say of a subscription, beside the counts and needs of its feeds."""

    manifests: dict[str, str] | None = None  # as in a decision
    is_finished: bool = False
    remarks: tuple[str, ...] = ()  # for its decision's message
    classes: tuple[str, ...] = ()  # the priority classes that it names
    own_preempts: bool | None = None  # as written, if a class has changed its `spec`
    holds_back: bool = False  # see `intake.held_over`


UNREAD, BY_MANIFESTS = Reading(), Reading({})


class Subscription(Struct, eq=False, gc=False):
    """It exists while there is an object or a decision. With a decision alone, it is an orphan."""

    key: str
    namespace: str
    seed: int  # a stable hash of the key, which breaks ties
    number: int  # the ledger knows its placement as owner 2 * number, and its nomination as the next
    stage: Stage = UNMANAGED

    # The object, if there is one and it names a profile of ours, with its feeds resolved.
    spec: objects.Subscription | None = None
    uid: str | None = None
    generation: int | None = None
    priority: int = UNTOUCHABLE
    policy: Policy = Policy()
    pod_sets: tuple[PodSet, ...] = ()  # by feed
    uncounted: tuple[str, ...] = ()  # the workload feeds whose count is not known yet
    reading: Reading = UNREAD
    must_restate: bool = False  # its last decision's message is out of date
    updated: bool = False  # any of that changed after its last attempt
    edited: bool = False  # it did so under this leader, and not merely in a replay
    moves: Moves = "Never"  # its policy's, or else the configuration's
    surge_percent: int = 0

    # What the ledger has for it.
    placement: Placement = NOWHERE
    divided_by: str = ""  # see `placement.problem`
    nominated: Placement = NOWHERE
    nominated_until: float | None = None
    move: Move | None = None
    rebalance: Cause | None = None  # one is asked for, and has not begun

    # The last decision; revision 0 means none.
    revision: int = 0
    decided_uid: str | None = None
    decided_generation: int | None = None
    decided_by: str = ""  # its `divided_by`
    decided_manifests: dict[str, str] | None = None
    phase: str = ""
    reason: str = ""
    owed: Amounts = ()  # what it has lost, and may take back whatever its quota says
    placed_at: float = math.inf  # since when it has held anything; minus infinity if that is not known
    waiting_since: float = math.inf  # its first decision of those that have lacked something, up to the last

    avoided: frozenset[int] = frozenset()  # clusters whose agents rejected it
    slow: frozenset[int] = frozenset()  # clusters where a step did not start; only voluntary moves avoid them
    slow_since: float = 0.0  # when the last of those steps was undone
    watched: Policy | None = None  # under which `Watchers` has it
    failed_at: int = 0  # the ledger's version when it began WAITING: until that moves, a retry is futile

    @property
    def is_current(self) -> bool:
        """Whether its last decision is about the object as it is now."""
        decided = self.decided_uid, self.decided_generation
        return bool(self.revision and self.spec) and (self.uid, self.generation) == decided

    @property
    def written(self) -> objects.Subscription | None:
        """Its `spec`, without the priority of a class."""
        preempts = self.reading.own_preempts
        return self.spec if self.spec is None or preempts is None else replace(self.spec, priority=0, preempts=preempts)

    @property
    def follows_openings(self) -> bool:
        """Static follows its weights, so it goes back to a cluster that was cordoned, as it does after an outage."""
        return self.moves == "Auto" or self.policy.strategy is STATIC

    @property
    def is_stepping(self) -> bool:
        return self.move is not None and bool(self.move.added.packed)

    def lack(self) -> Counter[str]:
        """By resource, what it asks for and does not hold. Under Replication that is one copy, unless it is whole."""
        if self.reason == Reason.SCHEDULED:
            return Counter()
        asked = amounts_of(self.pod_sets, {one.feed: one.replicas for one in self.pod_sets})
        is_additional = self.policy.strategy is Strategy.REPLICATION or not self.placement.pod_sets
        return asked if is_additional else asked - self.placement.amounts()

    # What the queue's orders read.

    @property
    def pinned(self) -> bool:
        return any(one.request.needs.nodes.name for one in self.pod_sets)

    @property
    def has_affinity(self) -> bool:
        rules = (one.request.needs.nodes for one in self.pod_sets)
        of_nodes = any(one.selector or one.label_in or one.terms for one in rules)
        return of_nodes or any(subscriber.selector for subscriber in self.policy.subscribers)

    @property
    def has_tolerations(self) -> bool:
        rules = (one.request.needs.nodes for one in self.pod_sets)
        return bool(self.policy.tolerations) or any(one.tolerates_unschedulable or one.tolerations for one in rules)

    @property
    def total_request(self) -> tuple[int, ...]:
        pod_sets = self.pod_sets
        return tuple(sum(one.replicas * one.request.amounts.get(name, 0) for one in pod_sets) for name in (CPU, MEMORY))


def same_identity(left: str | None, right: str | None) -> bool:
    """A uid is optional, so only two that are given can tell objects apart."""
    return left == right or left is None or right is None


def is_older(generation: int | None, than: int | None) -> bool:
    return generation is not None and than is not None and generation < than
