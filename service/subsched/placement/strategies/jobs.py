"""Problems as the numbers that the kernel reads. See `tables.jobs`."""

from array import array
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from subsched.fleet.compiled import Codes, Ints
from subsched.fleet.fleet import Fleet
from subsched.fleet.requests import Request
from subsched.model.objects import NodeRules
from subsched.placement.filters.node_offers import offers_to
from subsched.placement.problem import Problem
from subsched.placement.strategies.kernel import plan_jobs
from subsched.placement.tables.status import WORK_LEFT

MAX_CELLS = 1 << 20  # more than fit in a decision of 2 MiB
NO_NODES: Codes = np.zeros((1, 0), np.int8)


class OwnOffers(Struct, eq=False):
    """Those of a feed that is one to a node. The kernel writes to them, so no other pod set shares them."""

    line: Codes


Offers = dict[NodeRules | OwnOffers, int]


class Buffers:
    """Only the pages that are written to take memory."""

    def __init__(self) -> None:
        self.cells, self.out = np.empty((MAX_CELLS, 4), np.int64), np.empty((MAX_CELLS, 4), np.int32)
        self.out_bytes = self.out.data.cast("B")


class Jobs:
    """Problems of one profile. Each brings its own quota, unless `quotas` has one for its namespace."""

    def __init__(self, fleet: Fleet, problems: Sequence[Problem], quotas: dict[str, Ints] | None = None) -> None:
        self._fleet, self._count = fleet, len(problems)
        self.namespaces: dict[str, int] = {}
        self._stand_ins: list[Request] = []  # their ids last as long as they do
        offsets: dict[object, int] = {}
        offers: Offers | None = {} if fleet.nodes.names else None
        blocks, accounts, numbers, end = [], [], array("q"), 0
        for problem in problems:
            candidates, pod_sets, held = problem.candidates, problem.pod_sets, problem.held
            if (offset := offsets.get(candidates)) is None:
                offset = offsets[candidates] = end
                blocks.append(candidates.block)
                end += len(candidates.block)
            if (account := self.namespaces.get(namespace := problem.spec.namespace)) is None:
                account = self.namespaces[namespace] = len(self.namespaces)
                accounts.append(quotas.get(namespace, problem.quota) if quotas else problem.quota)
            job = [offset, candidates.size, len(candidates.policy.topology), account, problem.seed, len(pod_sets)]
            job += len(held.pod_sets), len(held.packed) // 4, *lines_of(problem, offers)
            if held.pod_sets:
                wanted = {pod_set.feed: number for number, pod_set in enumerate(pod_sets)}
                for pod_set in held.pod_sets:
                    number, request = wanted.get(pod_set.feed, -1), pod_set.request
                    if request.id in fleet.requests.shared and number >= 0:
                        self._stand_ins.append(request := fleet.requests.seen_from(request, pod_sets[number].request))
                    job += number, request.id
            numbers.fromlist(job)
        self.quotas: Ints = np.array(accounts)  # a copy
        self._blocks = blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
        self._numbers = np.frombuffer(numbers, np.int64)
        self._held = b"".join([problem.held.packed for problem in problems])
        self._fleet_tables = fleet.requests.amounts, fleet.layout, offers_table(fleet, offers)

    def run(self, table: Ints, weights: Ints, options: int, work: int, buffers: Buffers) -> Ints:
        """Gives a status for each. Their cells are in the buffer, one after another. They are run only once."""
        statuses, first_node = np.empty((self._count, WORK_LEFT + 1), np.int64), self._fleet.ledger.first_node
        arguments = *self._fleet_tables, weights, self._blocks, first_node, self._numbers, self._held, options, work
        plan_jobs(table, self.quotas, *arguments, buffers.cells, buffers.out, statuses)
        return statuses


def lines_of(problem: Problem, offers: Offers | None) -> list[int]:
    """The given fields of each pod set. Their lines of offers are numbered in `offers`."""
    lines: list[int] = []
    for pod_set in problem.pod_sets:
        request, line = pod_set.request, 0
        if offers is not None:
            rules = request.needs.nodes
            line = offers.setdefault(
                OwnOffers(offers_to(problem, pod_set)) if rules.one_to_a_node else rules, len(offers)
            )
        lines += request.id, pod_set.replicas, request.only_on_nodes, line
    return lines


def offers_table(fleet: Fleet, offers: Offers | None) -> Codes:
    if not offers:
        return NO_NODES
    lines = [one.line if isinstance(one, OwnOffers) else fleet.nodes.offers(one) for one in offers]
    return lines[0] if len(lines) == 1 else np.concatenate(lines)
