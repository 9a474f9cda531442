"""What one replica requests, in the form that kernels read."""

import weakref
from collections.abc import Iterable, Set
from functools import lru_cache

import numpy as np

from subsched.fleet.accounts import BIND_IF_LISTED, UNLIMITED, unlimited_table
from subsched.fleet.compiled import Ints
from subsched.fleet.resources import BUILT_IN, SHARED
from subsched.model.limits import MAX_AMOUNT
from subsched.model.objects import CPU, HUB_GPU, MEMORY, PODS, Amounts, Needs, NodeRules
from subsched.model.quantity import format_quantity, parse_quantity
from subsched.model.shown_rules import show_rules
from subsched.model.values import UNSCHEDULABLE_TAINT

ResourceIds = dict[str, int]  # each name's column. It is replaced and never changed, so `is` tells what is out of date.


class Request:
    """Shared by all feeds with equal needs, so `is` compares them."""

    __slots__ = (
        "__weakref__",
        "amounts",
        "id",
        "may_be_ignored",
        "needs",
        "needs_nodes_for",
        "only_on_nodes",
        "shown",
        "shown_rules",
        "unreported",
    )

    def __init__(self, number: int, needs: Needs, amounts: dict[str, int]) -> None:
        self.id = number  # its row in `Requests.amounts`
        self.needs = needs
        self.only_on_nodes = bool(needs.nodes.name or needs.nodes.label_in)  # no cluster without nodes can take it
        self.unreported = [name for name in amounts if name not in (CPU, MEMORY, PODS, HUB_GPU)]  # by a hub's agent
        self.needs_nodes_for = _settings_for_nodes(needs.nodes)  # these have no effect on a cluster that reports none
        # In part, which a message then says.
        self.may_be_ignored = bool(needs.ignored or self.needs_nodes_for or self.unreported)
        self.amounts = amounts  # all that is above zero, pods included
        self.shown = {name: format_quantity(name, amount) for name, amount in needs.requests}
        self.shown_rules = show_rules(needs.nodes)

    def growth_over(self, smaller: "Request") -> dict[str, int]:
        growth = {name: amount - smaller.amounts.get(name, 0) for name, amount in self.amounts.items()}
        return {name: amount for name, amount in growth.items() if amount > 0}


class Requests:
    def __init__(self) -> None:
        self.resource_ids: ResourceIds = {name: at for at, name in enumerate(BUILT_IN)}
        self.amounts: Ints = np.zeros((16, BIND_IF_LISTED), np.int64)  # by [request id, resource]
        self.by_needs: dict[Needs, weakref.ref[Request]] = {}
        self.shared: dict[int, dict[str, int]] = {}  # by request id: its amounts that have no column of their own
        self._spare_ids: list[int] = []
        self.nothing = self.exactly({})

    def in_use(self) -> list[Request]:
        return [request for reference in list(self.by_needs.values()) if (request := reference())]

    def asking_for(self, names: Set[str]) -> set[Request]:
        return {request for request in self.in_use() if not names.isdisjoint(request.amounts)}

    def renumber(self, names: list[str], affected: Iterable[Request]) -> None:
        """`affected` ask for a name that gains or loses its column."""
        old, amounts = self.resource_ids, np.zeros((len(self.amounts), len(names)), np.int64)
        self.resource_ids = {name: at for at, name in enumerate(names)}
        now, before = self._kept_since(old)
        amounts[:, now], self.amounts = self.amounts[:, before], amounts
        for request in affected:
            self._write(request)

    def renumbered(self, table: Ints, old: ResourceIds) -> Ints:
        """Accounts in today's columns. The new ones are unlimited."""
        (now, before), new = self._kept_since(old), unlimited_table(len(self.resource_ids), table.shape[2])
        new[:, now] = table[:, before]
        return new

    def columns_of(self, request: Request) -> list[int]:
        """For each of its amounts."""
        return [self.resource_ids[name if name in self.resource_ids else SHARED] for name in request.amounts]

    def of(self, needs: Needs) -> Request:
        """The request of a replica, which is one pod unless it says otherwise. Its resources are admitted already."""
        reference = self.by_needs.get(needs)
        return (reference and reference()) or self._create(needs)

    def exactly(self, amounts: dict[str, int]) -> Request:
        """A request that is no replica, such as the difference between two."""
        return self.of(Needs(tuple(sorted(({PODS: 0} | amounts).items()))))

    def seen_from(self, old: Request, new: Request) -> Request:
        """What stands for `old` in a kernel, which would miss growth from one shared name to another."""
        if self.shared.get(new.id, {}).keys().isdisjoint(new.growth_over(old)):
            return old
        return self.exactly({name: amount for name, amount in old.amounts.items() if name in self.resource_ids})

    def capacity(self, listed: Amounts, *, is_partial: bool = False) -> list[int]:
        others = [0 if listed and not is_partial else UNLIMITED] * (len(self.resource_ids) - BIND_IF_LISTED)
        return self._fill([UNLIMITED] * BIND_IF_LISTED + others, listed)

    def vector(self, amounts: Iterable[tuple[str, int]]) -> list[int]:
        return self._fill([0] * len(self.resource_ids), amounts)

    def _fill(self, vector: list[int], amounts: Iterable[tuple[str, int]]) -> list[int]:
        for name, amount in amounts:
            if (at := self.resource_ids.get(name)) is not None:
                vector[at] = amount
        return vector

    def _kept_since(self, old: ResourceIds) -> tuple[list[int], list[int]]:
        kept = [name for name in self.resource_ids if name in old]
        return [self.resource_ids[name] for name in kept], [old[name] for name in kept]

    def _write(self, request: Request) -> None:
        shared = {name: amount for name, amount in request.amounts.items() if name not in self.resource_ids}
        self.amounts[request.id] = self.vector(request.amounts.items())
        self.shared.pop(request.id, None)
        if shared:
            self.shared[request.id] = shared
            self.amounts[request.id, self.resource_ids[SHARED]] = min(MAX_AMOUNT, sum(shared.values()))

    def _create(self, needs: Needs) -> Request:
        amounts = {name: amount for name, amount in ({PODS: 1} | dict(needs.requests)).items() if amount}
        number = self._spare_ids.pop() if self._spare_ids else len(self.by_needs)
        if number == len(self.amounts):
            self.amounts = np.pad(self.amounts, ((0, number), (0, 0)))
        self._write(request := Request(number, needs, amounts))
        by_needs, spare_ids = self.by_needs, self._spare_ids

        def forget(_: object) -> None:
            del by_needs[needs]
            spare_ids.append(number)

        by_needs[needs] = weakref.ref(request, forget)
        return request


@lru_cache(maxsize=1024)
def _settings_for_nodes(rules: NodeRules) -> tuple[str, ...]:
    settings = {
        "nodeSelector": rules.selector,
        "nodeAffinity": rules.terms is not None,
        "podAntiAffinity": rules.one_to_a_node,
        "tolerations": not all(one.tolerates(UNSCHEDULABLE_TAINT) for one in rules.tolerations),
    }
    return tuple([name for name, is_set in settings.items() if is_set])


def needs_shown(requests: dict[str, str]) -> Needs:
    """The needs that a decision's `requests` stand for."""
    return _parsed(tuple(requests.items()))


@lru_cache(maxsize=4096)
def _parsed(requests: tuple[tuple[str, str], ...]) -> Needs:
    return Needs(tuple(sorted((name, parse_quantity(name, amount)) for name, amount in requests)))
