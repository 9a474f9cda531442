"""Which resource names have a column in the accounts.

Each gets one as it comes, until there are MAX_RESOURCE_NAMES. From then on the fleet is *crowded*, and columns go only
to names that can bind: those that a place lists, and those that a quota caps and something requests. All other names
share one column, of which a place has none unless it is unlimited. That is just what it has of each of them, so what
fits where does not depend on which names have a column, or on the order in which they came.
"""

from collections import Counter
from collections.abc import Hashable, Set
from itertools import chain

from subsched.fleet.capacity import BIND_IF_LISTED
from subsched.model.errors import InvalidInput
from subsched.model.limits import MAX_RESOURCE_NAMES
from subsched.model.objects import CPU, MEMORY, PODS, STORAGE, Amounts

BUILT_IN = CPU, MEMORY, STORAGE, PODS  # in the order of their ids
SHARED = ""  # no resource has this name
MAX_COLUMNS = 4 * MAX_RESOURCE_NAMES  # a replay may bring names together that the leader had one after the other


class Census:
    """The names that some objects state, beyond those that are built in."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self._by_object: dict[Hashable, list[str]] = {}

    def put(self, key: Hashable, amounts: Amounts) -> bool:
        """Returns whether a name came or went."""
        names, old = [name for name, _ in amounts if name not in BIND_IF_LISTED], self._by_object.pop(key, [])
        if names:
            self._by_object[key] = names
        if names == old:
            return False
        came = any(name not in self.counts for name in names)
        self.counts.update(names)
        self.counts.subtract(old)
        for name in (gone := [name for name in old if not self.counts[name]]):
            del self.counts[name]
        return came or bool(gone)

    def check(self, key: Hashable, amounts: Amounts) -> None:
        """Raises InvalidInput if these, in place of an object's present names, would pass the limit."""
        if new := [name for name, _ in amounts if name not in BIND_IF_LISTED and name not in self.counts]:
            left = {name for name in self._by_object.get(key, ()) if self.counts[name] == 1} - dict(amounts).keys()
            if len(BUILT_IN) + len(self.counts) - len(left) + len(new) > MAX_RESOURCE_NAMES:
                limit = f"the limit of {MAX_RESOURCE_NAMES} resource names that a fleet's clusters and nodes list"
                raise InvalidInput(f"resource {new[-1]!r} is past {limit}")


def by_claim(listed: Set[str], capped: Set[str], requested: Set[str]) -> list[str]:
    """The names that want a column in a crowded fleet, those that can least do without one first."""
    ranks = sorted(listed & requested), sorted(capped & requested), sorted(listed)
    return list(dict.fromkeys(chain(BUILT_IN, [SHARED], *ranks)))
