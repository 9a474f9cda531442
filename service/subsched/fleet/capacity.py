"""The capacity in force on a cluster without nodes. What was once known does not become unlimited."""

from subsched.model.objects import CPU, MEMORY, PODS, STORAGE, Amounts, KnownCapacity

NO_ROOM: Amounts = ((CPU, 0), (MEMORY, 0), (PODS, 0))
BIND_IF_LISTED = frozenset((CPU, MEMORY, STORAGE, PODS))


class Capacities:
    """By cluster row."""

    def __init__(self, if_unreported: Amounts) -> None:
        self._if_unreported = if_unreported
        self.from_hub: set[int] = set()  # these are registered some time before their first report
        self._known: dict[int, Amounts] = {}  # over all its reports; no amounts if it has only had nodes
        self._listed: dict[int, Amounts] = {}  # by its last report
        self._reported_at: dict[int, float | None] = {}  # of the last report that changed what is known
        self._recorded: dict[int, KnownCapacity] = {}  # where that is not older

    def report(self, row: int, allocatable: Amounts, sent_at: float | None) -> None:
        self._listed[row] = allocatable
        recorded = self._recorded.get(row)
        if allocatable and not (recorded and _is_before(sent_at, recorded.reported_at)):
            self._known[row], self._reported_at[row] = _over(allocatable, self.known(row) or ()), sent_at
            self._recorded.pop(row, None)

    def had_nodes(self, row: int) -> None:
        self._known.setdefault(row, ())

    def record(self, row: int, known: KnownCapacity | None, *, is_replayed: bool) -> None:
        """A standby may have lost a report to compaction, and a deposed leader may write late: the newer one holds."""
        if known is None:
            if is_replayed:  # a leader only hears its own echo
                self._recorded.pop(row, None)
        elif (is_replayed or self.known(row) is None) and not _is_before(known.reported_at, self.reported_at(row)):
            self._recorded[row] = known

    def forget(self, row: int) -> None:
        for by_row in self._known, self._listed, self._reported_at, self._recorded:
            by_row.pop(row, None)

    def known(self, row: int) -> Amounts | None:
        """None if it has never had any."""
        if row not in self._recorded:
            return self._known.get(row)
        return _over(self._listed.get(row, ()), _over(self._recorded[row].allocatable, self._known.get(row, ())))

    def reported_at(self, row: int) -> float | None:
        return self._recorded[row].reported_at if row in self._recorded else self._reported_at.get(row)

    def in_force(self, row: int) -> Amounts:
        known = self.known(row)
        return self._if_unreported if known is None and row not in self.from_hub else known or NO_ROOM


def _is_before(time: float | None, other: float | None) -> bool:
    return time is not None and other is not None and time < other


def _over(new: Amounts, old: Amounts) -> Amounts:
    """Leaving out any other resource says that it is gone. Leaving out one of these would make it unlimited."""
    if not new or not old or new == old:
        return new or old
    return tuple(sorted(({name: amount for name, amount in old if name in BIND_IF_LISTED} | dict(new)).items()))
