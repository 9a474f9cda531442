"""A set of candidates in one array: its columns, its rules, and each cluster's standing."""

import numpy as np

from subsched.fleet.compiled import Codes, Ints, subroutine
from subsched.placement.tables.columns import DOMAINS
from subsched.placement.tables.rules import SKEWS


@subroutine
def unpack_block(block: Ints, candidates: int, constraints: int, rows: int) -> tuple[Ints, Ints, Codes]:
    lines = DOMAINS + constraints
    rules, standing = lines * candidates, lines * candidates + SKEWS + constraints
    return block[:rules].reshape(lines, candidates), block[rules:standing], block[standing:].view(np.int8)[:rows]
