"""Replay a failure with `python -m tests.engine.oracle.run --replay STORY SHAPE SEED`."""

from collections import Counter
from functools import cache
from itertools import product

import pytest

from tests.engine.oracle import claims
from tests.engine.oracle.generate import ALL_SHAPES
from tests.engine.oracle.stories import STORIES, play

FEW_SEEDS, MORE_SEEDS = range(10), range(10, 50)
SAFETY = claims.VALID, claims.STAYS, claims.LOWER
EXACTNESS = claims.FOUND, claims.FULL, claims.MOVES
VICTIMS = claims.NOMINATED, claims.PLACED, claims.NEEDED, claims.LEVELS, claims.USED, claims.SPARED

verdicts = cache(play)


@pytest.fixture(params=[pytest.param(FEW_SEEDS, id="few"), pytest.param(MORE_SEEDS, id="more", marks=pytest.mark.slow)])
def seeds(request):
    return request.param


def broken(among, seeds, stories=STORIES, shapes=ALL_SHAPES):
    return "\n".join(
        f"{story} {shape} {seed}: {claim}: {complaint}"
        for story, shape, seed in product(stories, shapes, seeds)
        for claim, complaint in verdicts(story, shape, seed).items()
        if complaint and claim in among
    )


@pytest.mark.parametrize("story", STORIES)
def test_no_rule_is_broken(story, seeds):
    assert not broken(SAFETY, seeds, stories=[story])


def test_one_feed_without_limits_meets_every_claim(seeds):
    assert not broken(EXACTNESS + VICTIMS, seeds, shapes=["one-feed"])


@pytest.mark.parametrize("shape", [shape for shape in ALL_SHAPES if shape != "one-feed"])
def test_what_fits_is_placed(shape, seeds):
    assert not broken(EXACTNESS, seeds, shapes=[shape])


@pytest.mark.parametrize("claim", VICTIMS)
def test_preemption_is_exact(claim, seeds):
    assert not broken([claim], seeds, stories=["preempts", "preempts-to-grow"])


def test_the_seeds_put_every_claim_to_the_test():
    applied = Counter(claim for trial in product(STORIES, ALL_SHAPES, FEW_SEEDS) for claim in verdicts(*trial))
    enough = dict.fromkeys(SAFETY + EXACTNESS + VICTIMS, 20) | {claims.MOVES: 5}
    assert [claim for claim in enough if applied[claim] < enough[claim]] == []
