"""What the waiting subscriptions lack, summed by namespace as they come and go."""

from collections import Counter


class Demand:
    def __init__(self) -> None:
        self.subscriptions = Counter[str]()
        self.amounts: dict[str, Counter[str]] = {}  # and then by resource

    def count(self, namespace: str, lack: Counter[str], sign: int) -> None:
        if not lack:
            return
        amounts = self.amounts.setdefault(namespace, Counter())
        for name, amount in lack.items():
            amounts[name] += sign * amount
            if not amounts[name]:
                del amounts[name]
        self.subscriptions[namespace] += sign
        if not amounts:
            del self.amounts[namespace], self.subscriptions[namespace]
