"""Closing a gap, as an integer program: a variable for the new replicas of each pod set in each place."""

from collections import defaultdict
from collections.abc import Iterator
from math import gcd

import numpy as np

from subsched.fleet.accounts import FREE, PODS_ID, RESERVED, UNLIMITED
from subsched.fleet.compiled import Ints
from subsched.fleet.placements import NO_NODE, Cells, make_cells
from subsched.placement.exact.program import Program
from subsched.placement.filters.places import Places
from subsched.placement.gap import Gap
from subsched.placement.tables.columns import DOMAINS

MAX_GUIDED_VARIABLES = 40  # with more, leaning toward a suggestion doubles the time

Sum = list[tuple[int, float]]


class Model:
    def __init__(self, gap: Gap, missing: list[int], places: Places) -> None:
        self._gap, self._missing, self._places, self._program = gap, missing, places, Program()
        self._columns: list[int] = places.columns.tolist()
        self._variables = {
            (number, place): self._program.variable(min(room, missing[number]))
            for number, rooms in enumerate(places.rooms.tolist())
            for place, room in enumerate(rooms)
            if room and missing[number]
        }
        self._by_pod_set: dict[int, dict[int, Sum]] = defaultdict(lambda: defaultdict(list))  # then by candidate
        for (number, place), variable in self._variables.items():
            self._by_pod_set[number][self._columns[place]].append((variable, 1))

    def solve(self, former: Ints, suggested: Ints) -> Cells | None:
        """The new cells. They keep as many `former` replicas as can be, and lean toward those `suggested`."""
        for number, missing in enumerate(self._missing):
            if missing:
                terms = [term for terms in self._by_pod_set[number].values() for term in terms]
                self._program.require(terms, least=missing, most=missing)
                self._keep_skews(number)
                self._keep_most_per_cluster(number)
        self._keep_capacity()
        self._keep_cluster_counts()
        self._reward(former, 1.0)
        if len(self._variables) <= MAX_GUIDED_VARIABLES:
            self._reward(suggested, 0.4 / max(1, suggested.sum()))
        values = self._program.solve()
        if values is None:
            return None
        rows, nodes = self._gap.candidates.rows[self._columns].tolist(), self._places.nodes.tolist()
        return make_cells([(n, rows[at], nodes[at], values[variable]) for (n, at), variable in self._variables.items()])

    def _reward(self, replicas: Ints, each: float) -> None:
        for number, column in np.argwhere(replicas).tolist():
            if terms := self._by_pod_set[number].get(column):
                kept = self._program.variable(int(replicas[number, column]), reward=each, whole=False)
                self._program.require([*terms, (kept, -1)], least=0)

    def _keep_capacity(self) -> None:
        problem = self._gap.problem
        amounts = problem.profile.fleet.requests.amounts[[one.request.id for one in problem.pod_sets]].tolist()
        for account, places in self._accounts():
            for resource, free in enumerate(problem.table[FREE, :, account].tolist()):
                terms = [
                    (self._variables[number, place], amount[resource])
                    for place in places
                    for number, amount in enumerate(amounts)
                    if amount[resource] and (number, place) in self._variables
                ]
                if free != UNLIMITED and len(terms) > 1:
                    unit, largest = gcd(*(amount for _, amount in terms)), max(amount for _, amount in terms)
                    scaled = [(variable, amount / largest) for variable, amount in terms]
                    self._program.require(scaled, most=max(0, free) // unit * unit / largest)

    def _accounts(self) -> Iterator[tuple[int, list[int]]]:
        """Each account that binds, with its places. A cluster binds beside its nodes if some replicas name none."""
        fleet, pods = self._gap.problem.profile.fleet, self._gap.problem.table[RESERVED, PODS_ID]
        yield from ((account, [place]) for place, account in enumerate(self._places.accounts.tolist()))
        for column in sorted(set(self._places.columns[self._places.nodes != NO_NODE].tolist())):
            row = int(self._gap.candidates.rows[column])
            if pods[row] > pods[fleet.ledger.first_node + fleet.nodes.of_cluster(row)].sum():
                yield row, [place for place, other in enumerate(self._columns) if other == column]

    def _keep_skews(self, number: int) -> None:
        gap, program, missing = self._gap, self._program, self._missing[number]
        for domains, constraint in zip(gap.candidates.columns[DOMAINS:], gap.policy.topology, strict=True):
            if not constraint.required:
                continue
            held = np.bincount(domains, gap.held[number])
            added: dict[int, Sum] = defaultdict(list)
            for column, terms in self._by_pod_set[number].items():
                added[int(domains[column])] += terms
            others = np.setdiff1d(domains, list(added))
            least = held[domains].min()
            lowest = program.variable(held[others].min(initial=least + missing))
            for domain, terms in added.items():
                over_lowest = [*terms, (lowest, -1)]
                program.require(over_lowest, least=-held[domain])
                # A domain that is too far ahead already may stay so, if it gets nothing more.
                if (ahead := held[domain] - least - constraint.max_skew) > 0:
                    stays = program.variable(1)
                    program.require([*terms, (stays, missing)], most=missing)
                    over_lowest.append((stays, -ahead))
                program.require(over_lowest, most=constraint.max_skew - held[domain])

    def _keep_most_per_cluster(self, number: int) -> None:
        if most := self._gap.policy.max_per_cluster:
            for column, terms in self._by_pod_set[number].items():
                self._program.require(terms, most=max(0, most - int(self._gap.held[number, column])))

    def _keep_cluster_counts(self) -> None:
        gap, program, policy = self._gap, self._program, self._gap.policy
        if not (policy.min_clusters or policy.max_clusters):
            return
        rows, joins = gap.candidates.rows, {}
        for column in sorted(set(self._columns)):
            if not gap.bound[rows[column]]:
                joins[column] = program.variable(1)
                added = {number: terms[column] for number, terms in self._by_pod_set.items() if column in terms}
                program.require([*(term for terms in added.values() for term in terms), (joins[column], -1)], least=0)
                for number, terms in added.items():
                    most = min(self._missing[number], int(gap.rooms[number, column]))
                    program.require([*terms, (joins[column], -most)], most=0)
        replicas = sum(pod_set.replicas for pod_set in gap.problem.pod_sets)
        least = min(policy.min_clusters, replicas) - int(gap.bound.sum())
        program.require([(variable, 1) for variable in joins.values()], least=least, most=gap.free_slots)
