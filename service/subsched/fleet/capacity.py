"""The capacity in force on a cluster without nodes. What was once known does not become unlimited."""

from subsched.model.objects import CPU, MEMORY, PODS, STORAGE, Amounts

NO_ROOM: Amounts = ((CPU, 0), (MEMORY, 0), (PODS, 0))
BIND_IF_LISTED = frozenset((CPU, MEMORY, STORAGE, PODS))


class Capacities:
    """By cluster row."""

    def __init__(self, if_unreported: Amounts) -> None:
        self._if_unreported = if_unreported
        self._known: dict[int, Amounts] = {}  # over all its reports; no amounts if it has only had nodes
        self._listed: dict[int, Amounts] = {}  # by its last report
        self._recorded: dict[int, Amounts] = {}  # by a KnownCapacity event that came after any report that lists some

    def report(self, row: int, allocatable: Amounts) -> None:
        self._listed[row] = allocatable
        if allocatable:
            self._known[row] = _over(allocatable, self.known(row) or ())
            self._recorded.pop(row, None)

    def had_nodes(self, row: int) -> None:
        self._known.setdefault(row, ())

    def record(self, row: int, allocatable: Amounts | None, *, is_replayed: bool) -> None:
        """A standby may have lost a report to compaction, so the record holds. A leader only hears its own echo."""
        if is_replayed and allocatable is None:
            self._recorded.pop(row, None)
        elif allocatable is not None and (is_replayed or self.known(row) is None):
            self._recorded[row] = allocatable

    def forget(self, row: int) -> None:
        for by_row in self._known, self._listed, self._recorded:
            by_row.pop(row, None)

    def known(self, row: int) -> Amounts | None:
        """None if it has never had any."""
        if row not in self._recorded:
            return self._known.get(row)
        return _over(self._listed.get(row, ()), _over(self._recorded[row], self._known.get(row, ())))

    def in_force(self, row: int) -> Amounts:
        known = self.known(row)
        return self._if_unreported if known is None else known or NO_ROOM


def _over(new: Amounts, old: Amounts) -> Amounts:
    """Leaving out any other resource says that it is gone. Leaving out one of these would make it unlimited."""
    if not new or not old or new == old:
        return new or old
    return tuple(sorted(({name: amount for name, amount in old if name in BIND_IF_LISTED} | dict(new)).items()))
