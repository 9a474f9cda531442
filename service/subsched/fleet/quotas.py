"""Each namespace's account over the whole fleet. Its capacity is the lowest cap among its quotas."""

import numpy as np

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
from subsched.model.objects import Amounts


class Quotas(dict[str, Ints]):
    """By namespace, a table of one account. It is a dict so that finding one runs no Python code."""

    def __init__(self, requests: Requests) -> None:
        self.caps: dict[str, dict[str, Amounts]] = {}  # by namespace, then by the quota's key
        self.freed: set[str] = set()  # namespaces that gained room; emptied by whoever wakes the waiting
        self.maybe_overdrawn: set[str] = set()
        self.uncapped = unlimited_table(len(requests.resource_ids), 1)
        self._requests = requests
        self._outdated: dict[str, tuple[Ints, ResourceIds]] = {}  # accounts, with the columns that they still have

    def __missing__(self, namespace: str) -> Ints:
        old = self._outdated.pop(namespace, None)
        account = self[namespace] = self.uncapped.copy() if old is None else self._requests.renumbered(*old)
        self._cap(namespace)
        return account

    def put(self, namespace: str, key: str, hard: Amounts | None) -> bool:
        """Store or delete a quota. Returns whether it differs."""
        caps = self.caps.setdefault(namespace, {})
        differs = caps.pop(key, None) != hard
        if hard is not None:
            caps[key] = hard
        elif not caps:
            del self.caps[namespace]
        if differs:
            self.freed.add(namespace)
            self.maybe_overdrawn.add(namespace)
            self._cap(namespace)
        self.close_if_unused(namespace)
        return differs

    def renumber(self, old: ResourceIds) -> None:
        """The columns have changed. Each account gets the new ones when it is next used."""
        self.uncapped = unlimited_table(len(self._requests.resource_ids), 1)
        self._outdated |= {namespace: (account, old) for namespace, account in self.items()}
        self.clear()

    def close_if_unused(self, namespace: str) -> None:
        if namespace not in self.caps and not np.count_nonzero(self[namespace][RESERVED:FREE]):
            del self[namespace]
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
        ids, lowest = self._requests.resource_ids, dict[str, int]()
        for hard in self.caps.get(namespace, {}).values():
            for resource, amount in hard:
                lowest[resource] = min(amount, lowest.get(resource, amount))
        limits = [lowest.get(resource, UNLIMITED) for resource in ids], [0] * len(ids)
        set_limits(self[namespace][None], 0, np.array(limits, np.int64))
