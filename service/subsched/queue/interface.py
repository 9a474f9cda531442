"""What the queues promise, report and raise."""

from typing import Final, Literal, Protocol, TypeVar

from msgspec import Struct

Item = TypeVar("Item")
Place = Literal["active", "backoff", "unschedulable", "in-flight"]

ACTIVE: Final = "active"
BACKOFF: Final = "backoff"
UNSCHEDULABLE: Final = "unschedulable"
IN_FLIGHT: Final = "in-flight"


class QueueClosed(Exception):
    """`pop` was called on a closed queue, or was waiting when it closed."""


class QueueEmpty(Exception):
    """activeQ holds nothing."""


class NoMatchingItem(LookupError):
    """The queue knows no item with that key."""


class DifferentNames(ValueError):
    """A replacement has another key than the item that it replaces."""


class QueueState(Struct, frozen=True, gc=False):
    """All that the queue knows about one item. Times are on the queue's clock."""

    place: Place
    attempts: int
    deadline: float | None  # set in backoffQ only
    entered: float
    arrival: int
    insist: bool = False  # nothing cuts this backoff short


class QueueMetrics(Struct, frozen=True):
    active: int
    backoff: int
    unschedulable: int
    in_flight: int
    nominated: int


class SchedulingQueue(Protocol[Item]):
    """What a scheduling loop needs of its queue."""

    def add(self, item: Item) -> None: ...

    def update(self, old: Item, new: Item) -> None: ...

    def delete(self, item_or_key: Item | str) -> bool: ...

    def add_unschedulable_if_not_present(self, item: Item, *, insist: bool = False) -> None: ...

    def done(self, item_or_key: Item | str) -> None: ...

    async def pop(self) -> Item: ...

    async def run(self) -> None: ...

    def close(self) -> None: ...
