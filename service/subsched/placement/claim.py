"""What the planner is asked, and what it answers."""

from enum import StrEnum

from msgspec import Struct

from subsched.fleet.cells import same_cells
from subsched.fleet.demands import Demand
from subsched.fleet.ledger import Share
from subsched.model.objects import Terms

NO_TERMS = Terms()


class Reason(StrEnum):
    SCHEDULED = "Scheduled"
    DELETED = "Deleted"
    NO_MATCH = "NoMatchingCluster"
    NO_ELIGIBLE = "NoEligibleCluster"
    CAPACITY = "InsufficientCapacity"
    FEEDS = "WaitingForFeeds"
    CONSTRAINT = "ConstraintUnsatisfiable"
    QUOTA = "QuotaExceeded"
    NOMINATED = "Nominated"
    PREEMPTED = "Preempted"
    REJECTED = "Rejected"
    PLUGIN = "PluginError"
    TOO_LARGE = "DecisionTooLarge"


SCHEDULED = Reason.SCHEDULED  # for the hot path: looking up a member of an enum is slow


class Want(Struct, frozen=True, gc=False):
    feed: str
    demand: Demand
    replicas: int


class Claim(Struct, eq=False, gc=False):
    """One subscription: what it asks for, and what it holds. Its `shares` are booked in the ledger."""

    key: str
    namespace: str
    seed: int  # a stable hash of the key, which breaks ties
    priority: int = 0
    terms: Terms = NO_TERMS
    wants: tuple[Want, ...] = ()  # the feeds that have a count
    uncounted: tuple[str, ...] = ()  # the workload feeds whose count is not known yet
    shares: tuple[Share, ...] = ()
    basis: str | None = ""  # that of the slate it was last divided on; None: adopted, to be taken as it stands
    avoided: frozenset[int] = frozenset()  # clusters whose agents rejected it


class Plan(Struct, gc=False):
    """A whole placement. Clusters that are bound and hold no replica are zero cells of its first share."""

    shares: tuple[Share, ...]
    basis: str | None
    reason: Reason = Reason.SCHEDULED
    short: Want | None = None  # the first feed that lacks something
    missing: int = 0  # replicas of that feed
    restless: bool = False  # it wants to change what it holds, so even room too small for a replica may help
    detail: str = ""
    crowded: bool = False  # divided afresh and shaped by load: another time could give another result
    diagnosis: str = ""  # why it is short, if that was worked out already

    @property
    def waiting(self) -> bool:
        return self.restless or self.reason is not Reason.SCHEDULED


def same_shares(left: tuple[Share, ...], right: tuple[Share, ...]) -> bool:
    ours = {share.feed: share for share in left if share.cells.size}
    theirs = [share for share in right if share.cells.size]
    return len(ours) == len(theirs) and all(
        (twin := ours.get(share.feed)) and twin.demand is share.demand and same_cells(twin.cells, share.cells)
        for share in theirs
    )
