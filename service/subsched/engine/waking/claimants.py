"""Those that wait, and would be within their namespace's guarantee if that held less.

When it does, they are tested one at a time, since the first will mostly use up the difference.
"""

from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

from subsched.fleet.quotas import Quotas
from subsched.model.objects import Amounts

Waiter = TypeVar("Waiter", bound=Hashable)


class Claimants(Generic[Waiter]):
    def __init__(self, quotas: Quotas) -> None:
        self.may_fit: dict[str, set[Waiter]] = {}  # namespaces, and who has been tested since each gained
        self._quotas = quotas
        self._claims: dict[Waiter, Amounts] = {}
        self._by_namespace: dict[str, dict[Amounts, set[Waiter]]] = {}

    def put(self, waiter: Waiter, namespace: str, claim: Amounts) -> None:
        """With no claim it is forgotten."""
        if (old := self._claims.get(waiter, ())) == claim:
            return
        by_claim = self._by_namespace.setdefault(namespace, {})
        if old:
            del self._claims[waiter]
            by_claim[old].remove(waiter)
            if not by_claim[old]:
                del by_claim[old]
        if claim:
            self._claims[waiter] = claim
            by_claim.setdefault(claim, set()).add(waiter)
        elif not by_claim:
            del self._by_namespace[namespace]

    def gained(self, namespace: str) -> bool:
        """Says whether any of them is of that namespace."""
        if namespace in self._by_namespace:
            self.may_fit[namespace] = set()
        return namespace in self._by_namespace

    def firsts(self, turn: Callable[[Waiter], Any]) -> list[Waiter]:
        """Of each namespace that has gained, the next whose claim fits. Quota that is held may yet keep it out."""
        firsts = []
        for namespace, tested in sorted(self.may_fit.items()):
            left, claims = self._quotas.headroom(namespace), self._by_namespace.get(namespace, {}).items()
            fitting = [some for claim, some in claims if all(more <= left.get(name, -1) for name, more in claim)]
            if untested := [waiter for some in fitting for waiter in some - tested]:
                firsts.append(min(untested, key=turn))
                tested.add(firsts[-1])
            else:
                del self.may_fit[namespace]
        return firsts
