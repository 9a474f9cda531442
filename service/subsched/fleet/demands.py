"""What one replica takes, in the form that kernels read, and the fleet's resource names."""

import weakref
from collections.abc import Iterable

import numpy as np

from subsched.fleet.books import BIND_IF_LISTED, CPU_ID, MEMORY_ID, PODS_ID, STORAGE_ID, UNLIMITED
from subsched.fleet.compiled import Ints, address
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_RESOURCE_NAMES
from subsched.model.objects import CPU, MEMORY, PODS, STORAGE, Amounts, Needs, NodeRules
from subsched.model.quantity import format_quantity


def needs_nodes(rules: NodeRules) -> bool:
    """Whether a cluster that reports no nodes cannot take such a replica."""
    return bool(rules.name or rules.label_in)


class Demand:
    """Shared by all feeds with equal needs, so `is` compares them."""

    __slots__ = (
        "__weakref__",
        "amounts",
        "id",
        "may_be_ignored",
        "needs",
        "only_on_nodes",
        "request",
        "request_address",
        "scoring",
        "shown",
    )

    def __init__(self, number: int, needs: Needs, amounts: dict[str, int], request: Ints) -> None:
        self.id = number
        self.needs = needs
        self.only_on_nodes = needs_nodes(needs.nodes)
        self.may_be_ignored = bool(needs.ignored or needs.nodes.selector)  # in part, which a message then says
        self.amounts = amounts  # all that is above zero, pods included
        self.request, self.request_address = request, address(request)
        self.shown = {name: format_quantity(name, amount) for name, amount in needs.requests}
        # By scorer. It is kept here so that it is freed with the demand.
        self.scoring: dict[object, tuple[Ints, tuple[int, ...]]] = {}

    def growth_over(self, smaller: "Demand") -> dict[str, int]:
        return {
            name: amount - smaller.amounts.get(name, 0)
            for name, amount in self.amounts.items()
            if amount > smaller.amounts.get(name, 0)
        }


class Demands:
    def __init__(self) -> None:
        self.resource_ids = {CPU: CPU_ID, MEMORY: MEMORY_ID, STORAGE: STORAGE_ID, PODS: PODS_ID}
        self.amounts: Ints = np.zeros((16, BIND_IF_LISTED), np.int64)  # by [demand id, resource]
        self._by_needs: dict[Needs, weakref.ref[Demand]] = {}
        self._spare_ids: list[int] = []
        self.nothing = self.exactly({})

    def admit(self, names: Iterable[str]) -> bool:
        """Number the new resource names, all or none. Returns whether there were any."""
        new = sorted(set(names) - self.resource_ids.keys())
        if len(self.resource_ids) + len(new) > MAX_RESOURCE_NAMES:
            raise InvalidInput(
                f"resource {new[-1]!r} is past the limit of {MAX_RESOURCE_NAMES} resource names in a fleet"
            )
        for name in new:
            self.resource_ids[name] = len(self.resource_ids)
        if new:
            self.amounts = np.pad(self.amounts, ((0, 0), (0, len(new))))
        return bool(new)

    def known(self, needs: Needs) -> Demand | None:
        reference = self._by_needs.get(needs)
        return None if reference is None else reference()

    def of(self, needs: Needs) -> Demand:
        """The demand of a replica, which is one pod unless it says otherwise. Its resources are admitted already."""
        return self.known(needs) or self._create(needs)

    def exactly(self, amounts: dict[str, int]) -> Demand:
        """A demand that is no replica, such as the difference between two."""
        return self.of(Needs(tuple(sorted(({PODS: 0} | amounts).items()))))

    def capacity(self, listed: Amounts) -> Ints:
        vector = np.full(len(self.resource_ids), UNLIMITED, np.int64)
        if listed:
            vector[BIND_IF_LISTED:] = 0
        return self._fill(vector, listed)

    def vector(self, amounts: Iterable[tuple[str, int]]) -> Ints:
        return self._fill(np.zeros(len(self.resource_ids), np.int64), amounts)

    def _fill(self, vector: Ints, amounts: Iterable[tuple[str, int]]) -> Ints:
        for name, amount in amounts:
            vector[self.resource_ids[name]] = amount
        return vector

    def _create(self, needs: Needs) -> Demand:
        amounts = {name: amount for name, amount in ({PODS: 1} | dict(needs.requests)).items() if amount}
        request = np.array([[self.resource_ids[name] for name in amounts], list(amounts.values())], np.int64)
        number = self._spare_ids.pop() if self._spare_ids else len(self._by_needs)
        if number == len(self.amounts):
            self.amounts = np.pad(self.amounts, ((0, number), (0, 0)))
        self.amounts[number] = self.vector(amounts.items())
        demand = Demand(number, needs, amounts, request)
        by_needs, spare_ids = self._by_needs, self._spare_ids

        def forget(_: object) -> None:
            del by_needs[needs]
            spare_ids.append(number)

        by_needs[needs] = weakref.ref(demand, forget)
        return demand
