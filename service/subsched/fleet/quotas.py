"""Caps on a namespace's reservations over the whole fleet."""

from subsched.fleet.ledger import Ledger
from subsched.model.objects import Amounts


class Quotas:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.by_namespace: dict[str, dict[str, Amounts]] = {}  # then by the quota's key

    def put(self, namespace: str, key: str, hard: Amounts | None) -> None:
        quotas = self.by_namespace.setdefault(namespace, {})
        if quotas.get(key) != hard:
            self._ledger.version += 1
            self._ledger.freed_namespaces.add(namespace)
        if hard is not None:
            quotas[key] = hard
        else:
            quotas.pop(key, None)
        if not quotas:
            del self.by_namespace[namespace]

    def headroom(self, namespace: str) -> dict[str, int]:
        """What the namespace may still reserve of each capped resource: below zero if a quota was lowered."""
        caps: dict[str, int] = {}
        for hard in self.by_namespace.get(namespace, {}).values():
            for resource, amount in hard:
                caps[resource] = min(amount, caps.get(resource, amount))
        return {resource: caps[resource] - self._ledger.reserved_by(namespace, resource) for resource in sorted(caps)}
