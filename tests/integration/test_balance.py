"""How fleets are spread over the members of the group."""

import itertools
import random
from collections import Counter

from subsched.runtime.kafka.balance import balance


def unevenness(members):
    return sum(count**2 for count in Counter(members).values())


def test_a_newcomer_takes_only_its_share():
    previous = dict(zip("uvwxyz", "aaabbb", strict=True))
    now = balance(dict.fromkeys("abc", "uvwxyz"), previous)
    assert Counter(now.values()) == {"a": 2, "b": 2, "c": 2}
    assert {member for fleet, member in now.items() if member != previous[fleet]} == {"c"}


def test_only_the_fleets_of_a_member_that_left_move():
    previous = dict(zip("uvwxyz", "aabbcc", strict=True))
    assert balance(dict.fromkeys("ab", "uvwxyz"), previous) == previous | {"y": "a", "z": "b"}


def test_load_is_passed_along_a_chain_where_no_single_move_helps():
    offers = {"a": "xy", "b": "yz", "c": "z"}
    assert balance(offers, {"x": "a", "y": "a", "z": "b"}) == {"x": "a", "y": "b", "z": "c"}


def test_any_offers_give_the_most_even_assignment_and_it_is_then_kept():
    chance = random.Random(0)
    for _ in range(300):
        offers = {member: chance.sample("uvwxyz", chance.randint(1, 6)) for member in "abcd"[: chance.randint(1, 4)]}
        takers = {fleet: [m for m in offers if fleet in offers[m]] for fleets in offers.values() for fleet in fleets}
        now = balance(offers, {fleet: chance.choice("abcde") for fleet in "tuvwx"})
        assert now.keys() == takers.keys()
        assert all(member in takers[fleet] for fleet, member in now.items())
        assert unevenness(now.values()) == min(map(unevenness, itertools.product(*takers.values())))
        assert balance(offers, now) == now
