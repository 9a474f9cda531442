"""The methods of division, one replica at a time. Every argument but the counts is a dictionary by cluster."""

import hashlib
from collections import Counter
from fractions import Fraction
from itertools import product
from zlib import crc32

WORD = (1 << 64) - 1


def mixed(left, right):
    value = ((left ^ right) & WORD) * 0xBF58476D1CE4E5B9 & WORD
    return ((value ^ value >> 31) * 0x94D049BB133111EB & WORD) >> 24


def tie_hash(key, cluster):
    """The stable hash of subscription and cluster. It is the one formula that the reference has from the product."""
    return mixed(
        int.from_bytes(hashlib.blake2b(cluster.encode(), digest_size=8).digest(), "little"), crc32(key.encode())
    )


def webster_add(held, replicas, limits, weights, tiers, ties, former=None):
    """Among equal seats, one that `former` has goes first."""
    held, former = Counter(held), Counter(former)

    def merit(name):
        return tiers[name], Fraction(weights[name], 2 * held[name] + 1), held[name] < former[name], ties[name]

    for _ in range(replicas):
        if roomy := [name for name in limits if held[name] < limits[name]]:
            held[max(roomy, key=merit)] += 1
    return +held


def webster_remove(held, replicas, weights, tiers, ties):
    held = Counter(held)
    for _ in range(replicas):
        held[min(+held, key=lambda name: (tiers[name], Fraction(weights[name], 2 * held[name] - 1), ties[name]))] -= 1
    return +held


def pack(held, replicas, limits, tiers, ties):
    held = Counter(held)
    while replicas and (rooms := {name: limits[name] - held[name] for name in limits if held[name] < limits[name]}):
        best = max(rooms, key=lambda name: (tiers[name], held[name] > 0, min(rooms[name], replicas), ties[name]))
        step = min(rooms[best], replicas)
        held[best] += step
        replicas -= step
    return +held


def skew(counts, domains):
    totals = Counter()
    for name, domain in domains.items():
        totals[domain] += counts.get(name, 0)
    return max(totals.values(), default=0) - min(totals.values(), default=0)


def divisions(replicas, limits):
    """Every way to divide so many replicas."""
    if limits:
        *others, last = limits
        for counts in product(*(range(min(limits[name], replicas) + 1) for name in others)):
            if 0 <= replicas - sum(counts) <= limits[last]:
                yield +Counter(dict(zip(limits, (*counts, replicas - sum(counts)), strict=True)))
