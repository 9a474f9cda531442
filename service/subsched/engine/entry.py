"""What the engine knows of one subscription."""

from subsched.model.objects import CPU, MEMORY, Subscription, Terms
from subsched.placement.preemption import Holder

UNTOUCHABLE = (1 << 31) - 1  # the priority of what this scheduler may not move: nothing is strictly above it


class Entry(Holder, eq=False, gc=False):
    """It exists while there is an object or a decision. With a decision alone, it is an orphan."""

    number: int = 0  # its owner number in the ledger

    # The object, if there is one and it names a profile of ours.
    spec: Subscription | None = None
    uid: str | None = None
    generation: int | None = None

    # The last decision; revision 0 means none.
    revision: int = 0
    decided_uid: str | None = None
    decided_generation: int | None = None
    decided_basis: str | None = ""
    phase: str = ""
    reason: str = ""

    nominated_until: float | None = None
    updated: bool = False  # its object or feeds changed after its last attempt
    failed_at: int = -1  # the ledger's version after its last attempt, if that failed: until then a retry is futile
    watched: Terms | None = None  # under which it is filed in `Watchers`

    # What the queue's orders read.

    @property
    def pinned(self) -> bool:
        return any(want.demand.needs.nodes.name for want in self.wants)

    @property
    def has_affinity(self) -> bool:
        rules = (want.demand.needs.nodes for want in self.wants)
        return any(s.selector for s in self.terms.subscribers) or any(r.selector or r.label_in for r in rules)

    @property
    def has_tolerations(self) -> bool:
        return bool(self.terms.tolerations) or any(w.demand.needs.nodes.tolerates_unschedulable for w in self.wants)

    @property
    def total_request(self) -> tuple[int, ...]:
        return tuple(sum(w.replicas * w.demand.amounts.get(name, 0) for w in self.wants) for name in (CPU, MEMORY))


def same_identity(left: str | None, right: str | None) -> bool:
    """A uid is optional, so only two that are given can tell objects apart."""
    return left == right or left is None or right is None


def is_older(generation: int | None, than: int | None) -> bool:
    return generation is not None and than is not None and generation < than
