"""The stages that a subscription passes through, and which may follow which."""

from enum import StrEnum


class Stage(StrEnum):
    UNMANAGED = "Unmanaged"  # it has no object that names a profile of ours, so any placement is kept as it is
    RECOVERED = "Recovered"  # as another leader decided; no attempt here has confirmed that
    QUEUED = "Queued"  # it is owed an attempt, now or after a backoff that nothing cuts short
    SEARCHING = "Searching"  # its search for victims goes on in slices
    NOMINATED = "Nominated"  # room is held for it while its victims stop
    WAITING = "Waiting"  # it has a shortfall, and is woken when that can shrink
    SETTLED = "Settled"  # it holds all that it asks for


UNMANAGED, RECOVERED, QUEUED, SEARCHING, NOMINATED, WAITING, SETTLED = Stage
_AFTER_AN_ATTEMPT = frozenset((UNMANAGED, QUEUED, SEARCHING, NOMINATED, WAITING, SETTLED))
TRANSITIONS: dict[Stage, frozenset[Stage]] = {
    UNMANAGED: frozenset((UNMANAGED, RECOVERED, QUEUED)),
    RECOVERED: frozenset((UNMANAGED, RECOVERED, QUEUED, NOMINATED, WAITING, SETTLED)),
    QUEUED: _AFTER_AN_ATTEMPT,
    SEARCHING: _AFTER_AN_ATTEMPT,
    WAITING: _AFTER_AN_ATTEMPT,
    NOMINATED: frozenset((UNMANAGED, QUEUED, NOMINATED)),
    SETTLED: frozenset((UNMANAGED, QUEUED, WAITING, SETTLED)),
}
