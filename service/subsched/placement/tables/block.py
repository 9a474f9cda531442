"""A set of candidates in one array: its columns, its rules, and each cluster's standing."""

import numpy as np

from subsched.fleet.compiled import Codes, Ints, subroutine
from subsched.placement.tables.columns import DOMAINS
from subsched.placement.tables.rules import SKEWS


def pack_block(columns: Ints, rules: Ints, standing: Codes) -> Ints:
    """The fleet's rows come in eights, so the standings fill whole numbers."""
    return np.concatenate((columns.ravel(), rules, standing.view(np.int64)))


@subroutine
def unpack_block(block: Ints, candidates: int, constraints: int, rows: int) -> tuple[Ints, Ints, Codes]:
    lines = DOMAINS + constraints
    rules, standing = lines * candidates, lines * candidates + SKEWS + constraints
    return block[:rules].reshape(lines, candidates), block[rules:standing], block[standing:].view(np.int8)[:rows]
