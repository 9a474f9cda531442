"""What one replica requests, in the form that kernels read, and the fleet's resource names."""

import weakref
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from subsched.fleet.accounts import BIND_IF_LISTED, CPU_ID, MEMORY_ID, PODS_ID, STORAGE_ID, UNLIMITED
from subsched.fleet.compiled import Ints
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_RESOURCE_NAMES
from subsched.model.objects import CPU, MEMORY, PODS, STORAGE, Amounts, Needs
from subsched.model.quantity import format_quantity, parse_quantity


class Request:
    """Shared by all feeds with equal needs, so `is` compares them."""

    __slots__ = ("__weakref__", "amounts", "id", "may_be_ignored", "needs", "only_on_nodes", "shown")

    def __init__(self, number: int, needs: Needs, amounts: dict[str, int]) -> None:
        self.id = number  # its row in `Requests.amounts`
        self.needs = needs
        self.only_on_nodes = bool(needs.nodes.name or needs.nodes.label_in)  # no cluster without nodes can take it
        self.may_be_ignored = bool(needs.ignored or needs.nodes.selector)  # in part, which a message then says
        self.amounts = amounts  # all that is above zero, pods included
        self.shown = {name: format_quantity(name, amount) for name, amount in needs.requests}

    def growth_over(self, smaller: "Request") -> dict[str, int]:
        growth = {name: amount - smaller.amounts.get(name, 0) for name, amount in self.amounts.items()}
        return {name: amount for name, amount in growth.items() if amount > 0}


class Requests:
    def __init__(self) -> None:
        self.resource_ids = {CPU: CPU_ID, MEMORY: MEMORY_ID, STORAGE: STORAGE_ID, PODS: PODS_ID}
        self.amounts: Ints = np.zeros((16, BIND_IF_LISTED), np.int64)  # by [request id, resource]
        self.by_needs: dict[Needs, weakref.ref[Request]] = {}
        self._spare_ids: list[int] = []
        self.nothing = self.exactly({})

    def admit(self, names: Iterable[str]) -> bool:
        """Number the new resource names, all or none. Returns whether there were any."""
        new = sorted({name for name in names if name not in self.resource_ids})
        if len(self.resource_ids) + len(new) > MAX_RESOURCE_NAMES:
            limit = f"the limit of {MAX_RESOURCE_NAMES} resource names in a fleet"
            raise InvalidInput(f"resource {new[-1]!r} is past {limit}")
        for name in new:
            self.resource_ids[name] = len(self.resource_ids)
        if new:
            self.amounts = np.pad(self.amounts, ((0, 0), (0, len(new))))
        return bool(new)

    def of(self, needs: Needs) -> Request:
        """The request of a replica, which is one pod unless it says otherwise. Its resources are admitted already."""
        reference = self.by_needs.get(needs)
        return (reference and reference()) or self._create(needs)

    def exactly(self, amounts: dict[str, int]) -> Request:
        """A request that is no replica, such as the difference between two."""
        return self.of(Needs(tuple(sorted(({PODS: 0} | amounts).items()))))

    def capacity(self, listed: Amounts) -> list[int]:
        others = [0 if listed else UNLIMITED] * (len(self.resource_ids) - BIND_IF_LISTED)
        return self._fill([UNLIMITED] * BIND_IF_LISTED + others, listed)

    def vector(self, amounts: Iterable[tuple[str, int]]) -> list[int]:
        return self._fill([0] * len(self.resource_ids), amounts)

    def _fill(self, vector: list[int], amounts: Iterable[tuple[str, int]]) -> list[int]:
        for name, amount in amounts:
            vector[self.resource_ids[name]] = amount
        return vector

    def _create(self, needs: Needs) -> Request:
        amounts = {name: amount for name, amount in ({PODS: 1} | dict(needs.requests)).items() if amount}
        number = self._spare_ids.pop() if self._spare_ids else len(self.by_needs)
        if number == len(self.amounts):
            self.amounts = np.pad(self.amounts, ((0, number), (0, 0)))
        self.amounts[number] = self.vector(amounts.items())
        request = Request(number, needs, amounts)
        by_needs, spare_ids = self.by_needs, self._spare_ids

        def forget(_: object) -> None:
            del by_needs[needs]
            spare_ids.append(number)

        by_needs[needs] = weakref.ref(request, forget)
        return request


def needs_shown(requests: dict[str, str]) -> Needs:
    """The needs that a decision's `requests` stand for."""
    return _parsed(tuple(requests.items()))


@lru_cache(maxsize=4096)
def _parsed(requests: tuple[tuple[str, str], ...]) -> Needs:
    return Needs(tuple(sorted((name, parse_quantity(name, amount)) for name, amount in requests)))
