"""The capacity in force on a cluster without nodes. What was once known does not become unlimited."""

from subsched.model.objects import CPU, MEMORY, PODS, STORAGE, Amounts

NO_ROOM: Amounts = ((CPU, 0), (MEMORY, 0), (PODS, 0))
BIND_IF_LISTED = frozenset((CPU, MEMORY, STORAGE, PODS))


class Capacities:
    """By cluster row."""

    def __init__(self, if_unreported: Amounts) -> None:
        self._if_unreported = if_unreported
        self._reported: dict[int, Amounts] = {}  # over all its reports; no amounts if it has only had nodes
        self._recorded: dict[int, Amounts] = {}  # by a KnownCapacity event

    def report(self, row: int, allocatable: Amounts) -> None:
        if allocatable:
            self._reported[row] = _over(allocatable, self._reported.get(row, ()))

    def had_nodes(self, row: int) -> None:
        self._reported.setdefault(row, ())

    def record(self, row: int, allocatable: Amounts | None) -> None:
        if allocatable is None:
            self._recorded.pop(row, None)
        else:
            self._recorded[row] = allocatable

    def forget(self, row: int) -> None:
        self._reported.pop(row, None)
        self._recorded.pop(row, None)

    def known(self, row: int) -> Amounts | None:
        """None if it has never had any."""
        reported = self._reported.get(row)
        return _over(reported or (), self._recorded[row]) if row in self._recorded else reported

    def in_force(self, row: int) -> Amounts:
        known = self.known(row)
        return self._if_unreported if known is None else known or NO_ROOM


def _over(new: Amounts, old: Amounts) -> Amounts:
    """Leaving out any other resource says that it is gone. Leaving out one of these would make it unlimited."""
    if not new or not old or new == old:
        return new or old
    return tuple(sorted(({name: amount for name, amount in old if name in BIND_IF_LISTED} | dict(new)).items()))
