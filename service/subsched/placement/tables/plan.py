"""The working state for one problem."""

from typing import NamedTuple

from subsched.fleet.compiled import Codes, Ints


class Plan(NamedTuple):
    table: Ints  # the fleet's accounts, which it only reads
    free: Ints  # a copy of their FREE where it matters, with the namespace's quota as one more place
    amounts: Ints
    layout: Ints
    node_verdicts: Codes
    weights: Ints  # by resource, in the score
    pod_sets: Ints
    cells: Ints  # by [cell, field], in no order
    status: Ints
    first_node: int
    seed: int
    packs_nodes: bool
