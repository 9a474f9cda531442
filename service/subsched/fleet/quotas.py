"""Each namespace's account over the whole fleet, and its terms. Of several quotas, the lowest figure holds."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from subsched.fleet.accounts import (
    CAPACITY,
    FOREIGN,
    FREE,
    RESERVED,
    UNLIMITED,
    reserved_amount,
    set_limits,
    unlimited_table,
)
from subsched.fleet.compiled import Ints
from subsched.fleet.requests import Requests, ResourceIds
from subsched.model.limits import MAX_AMOUNT
from subsched.model.objects import Amounts, Quota


class Terms(Struct, frozen=True):
    """What all quotas of one namespace come to."""

    hard: dict[str, int] = {}
    guaranteed: dict[str, int] = {}
    preempts_within: bool = False
    max_priority: int | None = None


NO_TERMS = Terms()


class Quotas(dict[str, Ints]):
    """By namespace, a table of one account. It is a dict so that finding one runs no Python code."""

    def __init__(self, requests: Requests) -> None:
        self.terms: dict[str, Terms] = {}  # of each namespace that has a quota
        self.guaranteed: set[str] = set()  # the namespaces that have a guarantee
        self.numbers: dict[str, int] = {}  # a small one for each account
        self.freed: set[str] = set()  # namespaces that gained room; emptied by whoever wakes the waiting
        self.may_have_borrowed = False  # these two are cleared by whoever wakes the waiting
        self.have_new_rights = False  # to evict
        self.maybe_overdrawn: set[str] = set()
        self.uncapped = unlimited_table(len(requests.resource_ids), 1)
        self._requests = requests
        self._objects: dict[str, dict[str, Quota]] = {}  # by namespace, then by key
        self._spare_numbers: list[int] = []
        self._outdated: dict[str, tuple[Ints, ResourceIds]] = {}  # accounts, with the columns that they still have

    def __missing__(self, namespace: str) -> Ints:
        old = self._outdated.pop(namespace, None)
        account = self[namespace] = self.uncapped.copy() if old is None else self._requests.renumbered(*old)
        self._cap(namespace)
        if old is None:
            self.numbers[namespace] = self._spare_numbers.pop() if self._spare_numbers else len(self.numbers)
        return account

    def put(self, namespace: str, key: str, quota: Quota | None) -> bool:
        """Store or delete a quota. Returns whether it differs."""
        quotas, before = self._objects.pop(namespace, {}), self.terms.pop(namespace, None)
        quotas.pop(key, None)
        if quota is not None:
            quotas[key] = quota
        if quotas:
            self._objects[namespace], self.terms[namespace] = quotas, _merged(list(quotas.values()))
        (self.guaranteed.add if self.terms_of(namespace).guaranteed else self.guaranteed.discard)(namespace)
        differs = self.terms.get(namespace) != before
        old, new = before or NO_TERMS, self.terms_of(namespace)
        self.have_new_rights |= (old.guaranteed, old.preempts_within) != (new.guaranteed, new.preempts_within)
        if differs:
            self.freed.add(namespace)
            self.maybe_overdrawn.add(namespace)
            self._cap(namespace)
        self.close_if_unused(namespace)
        return differs

    def terms_of(self, namespace: str) -> Terms:
        return self.terms.get(namespace, NO_TERMS)

    def headroom(self, namespace: str) -> dict[str, int]:
        """How much more it may hold within its guarantee."""
        guaranteed = self.terms_of(namespace).guaranteed
        return {name: amount - self.reserved(namespace, name) for name, amount in guaranteed.items()}

    def renumber(self, old: ResourceIds) -> None:
        """The columns have changed. Each account gets the new ones when it is next used."""
        self.uncapped = unlimited_table(len(self._requests.resource_ids), 1)
        self._outdated |= {namespace: (account, old) for namespace, account in self.items()}
        self.clear()

    def close_if_unused(self, namespace: str) -> None:
        if namespace not in self.terms and not np.count_nonzero(self[namespace][RESERVED:FREE]):
            del self[namespace]
            self._spare_numbers.append(self.numbers.pop(namespace))
            self.maybe_overdrawn.discard(namespace)

    def reserved(self, namespace: str, resource: str) -> int:
        at, known = self._requests.resource_ids.get(resource), namespace in self or namespace in self._outdated
        return reserved_amount(self[namespace], at, 0) if known and at is not None else 0

    def is_overdrawn(self, namespace: str) -> bool:
        if namespace in self.maybe_overdrawn and not any(
            UNLIMITED < left < 0 for left in self[namespace][FREE, :, 0].tolist()
        ):
            self.maybe_overdrawn.remove(namespace)
        return namespace in self.maybe_overdrawn

    def without_debt(self, account: Ints, owed: Amounts) -> Ints:
        """A copy that has room for all that is reserved, and for what is owed. So only growth is checked."""
        account, more = account.copy(), self._requests.vector(owed)
        limits = account[: FOREIGN + 1, :, 0].copy()
        for resource, cap in enumerate(limits[CAPACITY].tolist()):
            if cap != UNLIMITED:
                held = reserved_amount(account, resource, 0)
                limits[CAPACITY, resource] = min(MAX_AMOUNT, max(cap, held + more[resource]))
        set_limits(account[None], 0, limits)
        return account

    def _cap(self, namespace: str) -> None:
        ids, hard = self._requests.resource_ids, self.terms_of(namespace).hard
        limits = [hard.get(resource, UNLIMITED) for resource in ids], [0] * len(ids)
        set_limits(self[namespace][None], 0, np.array(limits, np.int64))


def _merged(quotas: list[Quota]) -> Terms:
    return Terms(
        _lowest(one.hard for one in quotas),
        _lowest(one.guaranteed for one in quotas),
        any(one.preempts_within for one in quotas),
        min((one.max_priority for one in quotas if one.max_priority is not None), default=None),
    )


def _lowest(several: Iterable[Amounts]) -> dict[str, int]:
    return dict(sorted((pair for amounts in several for pair in amounts), key=lambda pair: (pair[0], -pair[1])))
