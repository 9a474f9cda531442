"""Which instance runs which fleet: as even as their offers allow, and otherwise as it was."""

from collections import deque
from collections.abc import Collection, Mapping


def balance(fleets_by_member: Mapping[str, Collection[str]], previous: Mapping[str, str]) -> dict[str, str]:
    """Give each fleet to one of the members that offer to run it. `previous` and the result map fleet to member."""
    takers: dict[str, list[str]] = {}
    for member in sorted(fleets_by_member):
        for fleet in fleets_by_member[member]:
            takers.setdefault(fleet, []).append(member)
    held: dict[str, list[str]] = {member: [] for member in sorted(fleets_by_member)}
    kept = {fleet for fleet in takers if previous.get(fleet) in takers[fleet]}
    for fleet in sorted(kept):
        held[previous[fleet]].append(fleet)
    for fleet in sorted(takers.keys() - kept, key=lambda fleet: (len(takers[fleet]), fleet)):
        held[min(takers[fleet], key=lambda member: len(held[member]))].append(fleet)
    while any(_shed(member, held, takers) for member in sorted(held, key=lambda member: -len(held[member]))):
        pass
    return {fleet: member for member, fleets in held.items() for fleet in fleets}


def _shed(busy: str, held: dict[str, list[str]], takers: Mapping[str, list[str]]) -> bool:
    """Pass one fleet's load to a member that has at least two fewer, by the shortest chain of hand-overs.

    When no member can, no assignment is more even.
    """
    handed: dict[str, tuple[str, str] | None] = {busy: None}  # to whom: which fleet, and by whom
    givers = deque([busy])
    while givers:
        giver = givers.popleft()
        for fleet in reversed(held[giver]):  # the newest first: they are not running there yet
            for taker in takers[fleet]:
                if taker not in handed:
                    handed[taker] = fleet, giver
                    givers.append(taker)
        idlest = min(handed, key=lambda member: len(held[member]))
        if len(held[idlest]) <= len(held[busy]) - 2:
            while step := handed[idlest]:
                fleet, giver = step
                held[giver].remove(fleet)
                held[idlest].append(fleet)
                idlest = giver
            return True
    return False
