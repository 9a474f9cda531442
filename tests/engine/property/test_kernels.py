"""The compiled kernels against the one-at-a-time methods, and the accounts against Python's integers."""

import random
from collections import Counter
from fractions import Fraction

import numba
import numpy as np
import pytest

from subsched.fleet import accounts
from subsched.fleet.reservations import charge
from subsched.model.limits import MAX_AMOUNT, MAX_REPLICAS
from subsched.placement.strategies.limits import fill_within_limits
from subsched.placement.strategies.topology import GROUP_SIZE, ONE_BY_ONE
from subsched.placement.tables import MAX_ROOM
from subsched.placement.tables.columns import BY_DOMAIN, DOMAINS, TIER
from subsched.placement.tables.rules import BINPACK, SPREAD, STATIC
from subsched.placement.tables.seats import FORMER, LIMIT, PLACED, RANK, SEAT_FIELDS, WEIGHT
from subsched.placement.tables.status import WORK_LEFT
from tests.engine.property.methods import mixed, pack, skew, webster_add, webster_remove

MAX_WEIGHT = 2**31 - 1


@numba.njit
def fill(columns, rules, seats, replicas, status):
    return fill_within_limits(columns, rules, seats, replicas, 0, True, status)


class Division:
    """Random clusters, numbered from 0, both as the kernels read them and as dictionaries."""

    def __init__(self, rng, replicas, *, tiers=3, most_clusters=9, least_clusters=1):
        self.names, self.seed = range(rng.randint(least_clusters, most_clusters)), rng.getrandbits(32)
        heaviest = rng.choice((1, 4, 1000, MAX_WEIGHT))
        self.weights = {name: rng.randint(1, heaviest) for name in self.names}
        self.limits = {name: rng.choice((rng.randint(0, replicas), MAX_ROOM)) for name in self.names}
        self.held = Counter(
            {name: rng.choice((0, rng.randint(0, min(self.limits[name], replicas)))) for name in self.names}
        )
        self.tiers = {name: -rng.randrange(rng.choice((1, tiers))) for name in self.names}
        self.hashes = {name: rng.getrandbits(63) for name in self.names}
        self.ties = {name: (rng.randint(0, 2), mixed(self.hashes[name], self.seed)) for name in self.names}
        self.former = Counter()

    def add(self, replicas, packs=False):
        return self._fill(replicas, [BINPACK if packs else STATIC, 0, 0, 0, 0, 0, 0], [])

    def add_across(self, replicas, domains, skews, packs, required=True):
        skews = [skew if required else -skew for skew in skews]
        return self._fill(replicas, [BINPACK if packs else SPREAD, 0, 0, 0, 0, 0, 0, *skews], domains)

    def _fill(self, replicas, rules, domains):
        columns, seats = (
            np.zeros((lines, len(self.names)), np.int64) for lines in (DOMAINS + len(domains), SEAT_FIELDS)
        )
        for at in self.names:
            columns[TIER, at], columns[DOMAINS:, at] = -self.tiers[at], [domain[at] for domain in domains]
            score, tie = self.ties[at]
            seats[[LIMIT, RANK, PLACED], at] = self.limits[at], (score << 40) + tie, self.held[at]
            seats[[WEIGHT, FORMER], at] = self.weights[at], self.former[at]
        columns[BY_DOMAIN] = np.lexsort((self.names, *columns[DOMAINS:]))
        added = fill(columns, np.array(rules), seats, replicas, np.full(WORK_LEFT + 1, 1 << 60))
        placed = +Counter(dict(enumerate(seats[PLACED].tolist())))
        assert added == placed.total() - self.held.total()
        assert all(self.held[name] <= placed[name] <= self.limits[name] for name in self.names)
        return placed


def generators(count):
    return map(random.Random, range(count))


def test_webster_is_one_replica_at_a_time():
    for rng in generators(200):
        replicas = rng.randint(0, rng.choice((5, 30, 400)))
        one = Division(rng, replicas)
        one.former = Counter({name: rng.randint(0, replicas) for name in one.names if rng.random() < 0.3})
        order = one.weights, one.tiers, one.ties
        assert one.add(replicas) == webster_add(one.held, replicas, one.limits, *order, one.former)


def test_webster_with_far_more_clusters_than_replicas():
    for rng in generators(100):
        replicas = rng.randint(1, 12)
        one = Division(rng, replicas, most_clusters=150)
        assert one.add(replicas) == webster_add(one.held, replicas, one.limits, one.weights, one.tiers, one.ties)


def test_dividing_within_what_is_held_is_removal_backwards():
    for rng in generators(200):
        one = Division(rng, 60)
        held, one.limits, one.held = one.held, {name: one.held[name] for name in one.names}, Counter()
        removed = rng.randint(0, held.total())
        assert one.add(held.total() - removed) == webster_remove(held, removed, one.weights, one.tiers, one.ties)


def test_packing_is_the_plain_rule():
    for rng in generators(300):
        replicas = rng.randint(0, rng.choice((8, MAX_REPLICAS)))
        one = Division(rng, replicas)
        assert one.add(replicas, packs=True) == pack(one.held, replicas, one.limits, one.tiers, one.ties)


def test_in_bulk_every_seat_given_beats_every_seat_left():
    for rng in generators(500):
        replicas = rng.choice((MAX_REPLICAS, rng.randint(1000, MAX_REPLICAS)))
        one = Division(rng, replicas)
        placed = one.add(replicas)

        def merit(name, seat, one=one):
            return one.tiers[name], Fraction(one.weights[name], 2 * seat + 1), one.ties[name]

        given = [merit(name, placed[name] - 1) for name in placed - one.held]
        left = [merit(name, placed[name]) for name in one.names if placed[name] < one.limits[name]]
        assert placed.total() == min(one.held.total() + replicas, sum(one.limits.values()))
        assert not given or not left or min(given) > max(left)


def across_one_at_a_time(one, replicas, domain, max_skew):
    placed = Counter(one.held)
    for _ in range(replicas):
        totals = Counter(dict.fromkeys(domain.values(), 0))
        for name in one.names:
            totals[domain[name]] += placed[name]
        allowed = {
            name: one.limits[name] for name in one.names if totals[domain[name]] < min(totals.values()) + max_skew
        }
        placed = webster_add(placed, 1, allowed, one.weights, one.tiers, one.ties)
    return +placed


def test_topology_takes_the_best_seat_that_keeps_the_skew():
    for rng in generators(200):
        replicas, max_skew = rng.randint(0, 40), rng.randint(1, 3)
        one = Division(rng, replicas)
        domain = {name: rng.randrange(3) for name in one.names}
        expected = across_one_at_a_time(one, replicas, domain, max_skew)
        assert one.add_across(replicas, [domain], [max_skew], False) == expected


def across_many_one_at_a_time(one, replicas, domains, skews):
    """A negative skew is ScheduleAnyway."""
    placed = Counter(one.held)
    for _ in range(replicas):
        over, barred = Counter(), set()
        for domain, most in zip(domains, skews, strict=True):
            totals = Counter()
            for name in one.names:
                totals[domain[name]] += placed[name]
            allowed = min(totals.values()) + abs(most)
            broken = +Counter({name: totals[domain[name]] + 1 - allowed for name in one.names})
            over += broken
            barred |= broken.keys() if most > 0 else set()
        merits = {
            name: (placed[name] < one.former[name], -over[name], one.tiers[name], worth, one.ties[name])
            for name in one.names
            if placed[name] < one.limits[name] and name not in barred
            for worth in [Fraction(one.weights[name], 2 * placed[name] + 1)]
        }
        if merits:
            placed[max(merits, key=merits.get)] += 1
    return +placed


def test_constraints_with_many_domains_take_the_best_seat_too():
    for rng in generators(60):
        one = Division(rng, 2, least_clusters=GROUP_SIZE + 10, most_clusters=2 * GROUP_SIZE + 10)
        one.limits = {name: limit + rng.choice((0, 2, 2, 2)) for name, limit in one.limits.items()}
        one.former = Counter({name: rng.randint(1, 4) for name in one.names if rng.random() < 0.3})
        counts = [rng.choice((GROUP_SIZE + 5, len(one.names))), *rng.sample((2, 3, GROUP_SIZE + 2), rng.randint(0, 2))]
        rng.shuffle(counts)
        domains = [{name: name % count for name in one.names} for count in counts]
        skews = [rng.choice((1, 2, 3, -1, -2)) for _ in counts]
        assert one.add_across(200, domains, skews, False) == across_many_one_at_a_time(one, 200, domains, skews)


@pytest.mark.parametrize("packs", [False, True])
def test_topology_in_bulk_keeps_the_skew_and_places_all_that_it_allows(packs):
    for rng in generators(60):
        replicas, max_skew = rng.randint(2 * ONE_BY_ONE, rng.choice((5000, MAX_REPLICAS))), rng.choice((1, 2, 500))
        one = Division(rng, replicas)
        one.held, domain = Counter(), {name: rng.randrange(3) for name in one.names}
        rooms = [sum(one.limits[name] for name in domain if domain[name] == value) for value in set(domain.values())]
        placed = one.add_across(replicas, [domain], [max_skew], packs)
        assert skew(placed, domain) <= max_skew
        assert placed.total() == min(replicas, sum(min(room, min(rooms) + max_skew) for room in rooms))
        hoped = one.add_across(replicas, [domain], [max_skew], packs, required=False)
        assert hoped.total() == min(replicas, sum(rooms))
        assert placed.total() < replicas or skew(hoped, domain) <= max_skew


def test_two_topologies_in_bulk_both_hold():
    for rng in generators(60):
        replicas, skews = rng.randint(2 * ONE_BY_ONE, 100_000), [rng.randint(1, 3), rng.randint(1, 300)]
        one = Division(rng, replicas)
        one.held, domains = Counter(), [{name: rng.randrange(2) for name in one.names} for _ in skews]
        placed = one.add_across(replicas, domains, skews, rng.random() < 0.5)
        assert all(skew(placed, domain) <= most for domain, most in zip(domains, skews, strict=True))


def test_topology_in_bulk_gives_at_most_twice_websters_share():
    for rng in generators(100):
        one = Division(rng, 50_000, tiers=1)
        one.held = Counter()
        placed, exact = one.add_across(50_000, [dict.fromkeys(one.names, 0)], [1], False), one.add(50_000)
        assert all(placed[name] <= 2 * exact[name] + 2 for name in one.names), (placed, exact)


def test_reservations_past_64_bits_are_exact():
    for rng in generators(100):
        table, quota, booked = accounts.unlimited_table(1, 1), accounts.unlimited_table(1, 1), []
        for _ in range(40):
            if booked and rng.random() < 0.45:
                sign, (count, amount) = -1, booked.pop(rng.randrange(len(booked)))
            else:
                count = rng.choice((1, 2, MAX_REPLICAS, rng.randint(1, MAX_REPLICAS)))
                sign, amount = 1, rng.choice((1, 1 << 62, MAX_AMOUNT, rng.getrandbits(63)))
                booked.append((count, amount))
            charge(
                table,
                quota,
                np.array([[amount]]),
                1,
                np.array([0]),
                np.array([0, 0, -1, count], np.int32).tobytes(),
                sign,
                sign,
            )
            reserved, limited = sum(count * amount for count, amount in booked), table.copy()
            accounts.set_limits(limited[None], 0, np.array([[MAX_AMOUNT], [5]]))
            assert accounts.reserved_amount(table, 0, 0) == accounts.reserved_amount(quota, 0, 0) == reserved
            assert table[accounts.FREE, 0, 0] == accounts.UNLIMITED
            assert limited[accounts.FREE, 0, 0] == (
                MAX_AMOUNT - 5 - reserved if reserved <= MAX_AMOUNT else accounts.OVERDRAWN
            )
