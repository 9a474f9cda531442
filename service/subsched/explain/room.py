"""The room and quota that a subscription lacks: as little as could be found, and in as few places."""

from collections.abc import Callable, Iterator

import numpy as np
from msgspec import Struct

from subsched.fleet.accounts import CAPACITY, FOREIGN, FREE, UNLIMITED, reserved_amount, set_limits
from subsched.fleet.compiled import Ints
from subsched.fleet.fleet import Fleet
from subsched.fleet.placements import NO_NODE, Placement
from subsched.fleet.resources import SHARED
from subsched.model.limits import MAX_AMOUNT
from subsched.model.names import first_few
from subsched.model.quantity import readable_quantity
from subsched.placement.filters.places import Places, places_of
from subsched.placement.gap import Gap
from subsched.placement.problem import SCHEDULED, Outcome, Problem
from subsched.placement.solve import try_whole
from subsched.placement.tables.columns import DOMAINS

SINGLE_PLACES = 8  # that are tried alone
MAX_NAMED_PLACES = 16


class Lack(Struct):
    """What one account needs more of."""

    name: str
    accounts: list[int]  # a node's and its cluster's, a cluster's, or none for the quota
    amounts: dict[str, int]
    excused: dict[str, int] = {}  # a problem's quota may be above the cap, and a raise must make that up first

    def __str__(self) -> str:
        # Rounded up, so that adding as much is enough.
        whole = {name: amount + self.excused.get(name, 0) for name, amount in self.amounts.items()}
        amounts = (f"{readable_quantity(name, amount, round_up=True)} {name}" for name, amount in whole.items())
        return f"{self.name} is {' and '.join(amounts)} short"


def room_fix(problem: Problem, fits: Callable[[Problem], bool], has_time: Callable[[], bool]) -> str | None:
    """Some places are taken as unlimited, and the plan that then fits says what they lack. Raises PluginFailed."""
    unpaid = _unlimited(problem, np.zeros(0, np.int64))
    partial = try_whole(unpaid)
    starts = (
        [unpaid] if partial.reason is SCHEDULED else [unpaid.holding(partial.placement, partial.divided_by), unpaid]
    )
    if partial.shortfall is not None and partial.shortfall.outgrown:
        starts.reverse()
    for start in starts:
        for alternatives in _places_to_open(start, partial) if has_time() else ():
            plans = [try_whole(_unlimited(start, one)) for one in alternatives if has_time()]
            found = [_lacks(problem, plan.placement) for plan in plans if plan.reason is SCHEDULED]
            for lacks in sorted(found, key=lambda lacks: _size(problem, lacks)):
                if 0 < len(lacks) <= MAX_NAMED_PLACES and fits(_with_more(problem, lacks)):
                    return _unlisted(problem, lacks) or "; ".join(map(str, lacks))
            if not has_time():
                break
    return None


def _unlisted(problem: Problem, lacks: list[Lack]) -> str:
    """Of resources that share a column, only the names can be told."""
    if not any(SHARED in lack.amounts for lack in lacks):
        return ""
    shared = problem.profile.fleet.requests.shared
    names = sorted({name for one in problem.pod_sets for name in shared.get(one.request.id, ())})
    return f"no cluster or node lists {first_few(names)}"


def _places_to_open(problem: Problem, partial: Outcome) -> Iterator[list[Ints]]:
    """Lists of alternatives, with ever more accounts in each."""
    pod_set, candidates = partial.shortfall.pod_set if partial.shortfall else None, problem.candidates
    if pod_set is None or pod_set not in problem.pod_sets:
        yield [np.zeros(0, np.int64)]
        return
    number, gap, places = problem.pod_sets.index(pod_set), Gap(problem), places_of(problem, np.arange(candidates.size))
    places = places.only(np.flatnonzero(places.usable.any(axis=0)))
    amounts = problem.profile.fleet.requests.amounts[pod_set.request.id, :, None]
    free = problem.table[FREE][:, places.accounts]
    # In replicas' worth, what each place lacks for one more than it has room for.
    lack = (places.rooms[number] + 1 - free / np.maximum(1, amounts)).clip(0) * (free != UNLIMITED) * (amounts > 0)
    is_open = gap.lacking[number] > 0 if candidates.replicates else gap.open_to(number)
    takes_more = places.usable[number]
    if pod_set.request.needs.nodes.one_to_a_node:
        takes_more = takes_more & ((places.rooms[number] == 0) | (places.nodes == NO_NODE))
    places = places.only(np.lexsort((places.columns, lack.sum(axis=0), ~takes_more, ~is_open[places.columns])))
    yield [_accounts(problem, places, np.array([at])) for at in range(min(SINGLE_PLACES, len(places.columns)))]
    of_cluster = np.sort(np.unique(places.columns, return_index=True)[1])
    of_domain = np.unique(candidates.columns[DOMAINS:, places.columns], axis=1, return_index=True)[1]
    few = np.union1d(of_domain, of_cluster[: candidates.policy.min_clusters])
    yield [_accounts(problem, places, chosen) for chosen in (few, of_cluster, np.arange(len(places.columns)))]


def _accounts(problem: Problem, places: Places, chosen: Ints) -> Ints:
    return np.union1d(places.accounts[chosen], problem.candidates.rows[places.columns[chosen]])


def _unlimited(problem: Problem, accounts: Ints) -> Problem:
    opened = problem.edited()
    for plane in CAPACITY, FREE:
        opened.table[plane][:, accounts] = opened.quota[plane] = UNLIMITED
    return opened


def _lacks(problem: Problem, placement: Placement) -> list[Lack]:
    """What the accounts would be overdrawn by, where a placement takes more of them."""
    fleet, after = problem.profile.fleet, problem.holding(placement, "")
    overdrawn = np.flatnonzero(((after.table[FREE] < 0) & (after.table[FREE] < problem.table[FREE])).any(axis=0))
    lacks = []
    for account in overdrawn[: 2 * MAX_NAMED_PLACES + 2].tolist():
        node = account - fleet.ledger.first_node if account >= fleet.ledger.first_node else NO_NODE
        row, amounts = (
            account if node == NO_NODE else int(fleet.nodes.cluster[node]),
            _short(fleet, problem.table, after.table, account),
        )
        if node != NO_NODE:
            lacks.append(
                Lack(f"node {fleet.nodes.names[node]} of {fleet.clusters.names[row]}", [account, row], amounts)
            )
        elif not fleet.nodes.reported[row]:
            lacks.append(Lack(fleet.clusters.names[row], [row], amounts))
    lacks.sort(key=lambda lack: lack.name)
    if amounts := _short(fleet, problem.quota, after.quota, 0):
        above = (problem.quota[CAPACITY] - fleet.quotas[problem.spec.namespace][CAPACITY])[:, 0].tolist()
        excused = dict(zip(fleet.requests.resource_ids, above, strict=True))
        lacks.append(Lack(f"the quota of namespace {problem.spec.namespace}", [], amounts, excused))
    return lacks


def _short(fleet: Fleet, old: Ints, new: Ints, account: int) -> dict[str, int]:
    return {
        name: reserved_amount(new, at, account) + new.item(FOREIGN, at, account) - new.item(CAPACITY, at, account)
        for name, at in fleet.requests.resource_ids.items()
        if new[FREE, at, account] < min(0, old[FREE, at, account])
    }


def _size(problem: Problem, lacks: list[Lack]) -> tuple[int, float]:
    """The places, and then the replicas' worth."""
    requests = problem.profile.fleet.requests
    largest = requests.amounts[[pod_set.request.id for pod_set in problem.pod_sets]].max(axis=0, initial=1).tolist()
    shorts = (item for lack in lacks for item in lack.amounts.items())
    return len(lacks), sum(amount / largest[requests.resource_ids[name]] for name, amount in shorts)


def _with_more(problem: Problem, lacks: list[Lack]) -> Problem:
    changed, ids = problem.edited(), problem.profile.fleet.requests.resource_ids
    for lack in lacks:
        for table, account in [(changed.table, one) for one in lack.accounts] or [(changed.quota, 0)]:
            limits = table[: FOREIGN + 1, :, account].copy()
            for name, amount in lack.amounts.items():
                if limits[CAPACITY, ids[name]] != UNLIMITED:
                    limits[CAPACITY, ids[name]] = min(limits.item(CAPACITY, ids[name]) + amount, MAX_AMOUNT)
            set_limits(table[None], account, limits)
    return changed
