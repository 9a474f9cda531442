"""Orders for activeQ. An order gives each item a rank, and the lowest rank goes first."""

import inspect
from collections.abc import Callable, Sequence
from functools import cmp_to_key
from typing import Any

__all__ = [
    "Order",
    "by_affinity",
    "by_arrival",
    "by_fair_share",
    "by_greed",
    "by_priority",
    "by_toleration",
    "chain",
    "comparator",
    "named",
    "share",
]

Order = Callable[[Any], Any]
Less = Callable[[Any, Any], bool]
OrderLike = Order | Less | str | Sequence[str]
Totals = Callable[[], tuple[int, int]]
ShareOf = Callable[[str], float]


def by_priority(item: Any) -> int:
    """Higher `priority` first."""
    return -getattr(item, "priority", 0)


def by_arrival(item: Any) -> int:
    """Earlier arrival first: all items tie, and the queue ends ties on arrival."""
    return 0


def by_affinity(item: Any) -> bool:
    """Those with `has_affinity` first."""
    return not item.has_affinity


def by_toleration(item: Any) -> bool:
    """Those with `has_tolerations` first."""
    return not item.has_tolerations


def share(amount: float, total: float) -> float:
    """The part of `total` that `amount` is. Anything at all is the whole of nothing."""
    if total == 0:
        return 1.0 if amount else 0.0
    return amount / total


def by_greed(totals: Totals) -> Order:
    """`pinned` items first, then the largest share of `totals()` that `total_request` asks for.

    Both are (cpu_millis, memory_bytes). When the totals change, call the queue's `reorder`.
    """

    def greed(item: Any) -> tuple[bool, float]:
        return not item.pinned, -max(map(share, item.total_request, totals()))

    return greed


class _FairShare:
    def __init__(self, share_of: ShareOf) -> None:
        self._share_of = share_of

    def __call__(self, item: Any) -> float:
        return self._share_of(item.namespace)


def by_fair_share(share_of: ShareOf) -> Order:
    """The `namespace` with the smallest share first. When a share changes, call the queue's `share_changed`."""
    return _FairShare(share_of)


def comparator(less: Less) -> Order:
    """The order in which `a` goes before `b` if `less(a, b)`."""
    rank = cmp_to_key(lambda a, b: -1 if less(a, b) else int(less(b, a)))
    return lambda item: rank(item)  # `rank` itself raises when it is compared with another order


class _Chain:
    def __init__(self, links: list[Order]) -> None:
        self.links = links

    def __call__(self, item: Any) -> tuple[Any, ...]:
        return tuple([link(item) for link in self.links])


def _links(order: Order) -> list[Order]:
    return order.links if isinstance(order, _Chain) else [order]


def chain(*orders: OrderLike) -> Order:
    """Apply orders left to right: each decides only where those before it tie."""
    links = [link for order in orders for link in _links(as_order(order))]
    if by_arrival in links:
        del links[links.index(by_arrival) + 1 :]  # no two items arrive together, so later links never decide
    return links[0] if len(links) == 1 else _Chain(links)


def named(names: str | Sequence[str], *, totals: Totals | None = None, share_of: ShareOf | None = None) -> Order:
    """The order of that name, or the chain of several. `greed` needs `totals`, and `fair` needs `share_of`."""
    order_by_name: dict[str, Order | None] = {
        "priority": by_priority,
        "fifo": by_arrival,
        "greed": None if totals is None else by_greed(totals),
        "affinity": by_affinity,
        "toleration": by_toleration,
        "fair": None if share_of is None else by_fair_share(share_of),
    }
    links = []
    for name in [names] if isinstance(names, str) else names:
        if name not in order_by_name:
            raise ValueError(f"unknown order {name!r}: expected one of {', '.join(order_by_name)}")
        if (order := order_by_name[name]) is None:
            argument = "totals" if name == "greed" else "share_of"
            raise ValueError(f"the order {name!r} needs to see the fleet: use orders.named(..., {argument}=...)")
        links.append(order)
    return chain(*links)


def as_order(order: Any) -> Order:
    """A key function, from any of the ways to give an order."""
    if not callable(order):
        return named(order)
    key_function: Order = order
    try:
        inspect.signature(order).bind("one item")
    except TypeError:
        return comparator(order)
    except ValueError:  # attrgetter and its kin have no signature
        pass
    return key_function


def within_namespace(order: Order) -> Order | None:
    """What is left of an order between items of one namespace, or None if it does not depend on shares."""
    links = _links(order)
    fixed = [link for link in links if not isinstance(link, _FairShare)]
    return None if len(fixed) == len(links) else chain(*fixed)
